/* A thread wakes at random times, takes the GIL, and notes the main thread's innermost open timer
 * and its innermost line outside the libraries. That site gets the time since the sample before.
 * No signal is used, as one would interrupt the program's system calls. */
#include "ext/record/site_sampler.h"

#include "format/site_table.h"
#include "record/main_track.h"
#include "support/system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A short script gets enough samples, and a long one pays next to nothing: both the time between
 * samples and the time between writes are a fraction of the time so far, within these bounds. */
#define SHORTEST_PERIOD (5 * WS_MILLISECOND)
#define LONGEST_PERIOD (50 * WS_MILLISECOND)
#define SOONEST_WRITE (250 * WS_MILLISECOND)
#define LATEST_WRITE (30 * WS_SECOND)
enum { PERIODS_SO_FAR = 500, WRITES_SO_FAR = 20, HURRIED_SWITCH_MICROSECONDS = 100 };

atomic_bool ws_py_main_is_hooked;

static struct {
    bool running;
    atomic_bool stopping;
    atomic_bool sample_due;
    pthread_t thread;
    sem_t wake;
    PyThreadState *main;
    PyObject *library_folders; /* a list of bytes */
    PyObject *is_library;      /* by a code object's file name */
    int64_t began;
    _Atomic int64_t last_sample;
    int64_t write_due;
    ws_site_table sites; /* not yet in a run */
    wattspan_run *run;
    bool has_had_run;
    char *spool;
    char *script;
    int64_t stopped;
    char folder[PATH_MAX]; /* the working directory at the start, or empty */
} sampler;

/* Python makes a busy thread give up the GIL only after 5 ms. Shorter stretches of Python would
 * never be sampled, and their time would go to the next call that releases it. From Python 3.13
 * a pending call takes the sample at once. Before, a busy thread does not notice one that another
 * thread added. So 3.12 gets its private kind, and in 3.10 and 3.11 the 5 ms are cut for a moment.
 */
static int (*add_pending_call_312)(PyInterpreterState *, int (*)(void *), void *, int main_only);
static unsigned long (*get_switch_interval)(void);
static void (*set_switch_interval)(unsigned long);
static _Atomic unsigned long usual_switch_interval; /* 0 unless it is shortened now */

static void end_hurry(void) {
    unsigned long usual = atomic_exchange(&usual_switch_interval, 0);
    if (usual && get_switch_interval() == HURRIED_SWITCH_MICROSECONDS)
        set_switch_interval(usual);
}

/* The functions that look at frames run no Python code, so an error can only be a lack of memory.
 */

static PyObject *attribute(void *object, PyObject **interned, const char *name) {
    if (!*interned)
        *interned = PyUnicode_InternFromString(name);
    return object && *interned ? PyObject_GetAttr(object, *interned) : NULL;
}

static PyObject *file_of(PyFrameObject *frame) {
    static PyObject *name;
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    PyObject *file = attribute(code, &name, "co_filename");
    Py_DECREF(code);
    return file;
}

static PyObject *encoded(PyObject *text) {
    return text ? PyUnicode_AsEncodedString(text, "utf-8", "replace") : NULL;
}

/* Py_True or Py_False; Py_None for generated code, which has a name such as <string>. */
static PyObject *classify(PyObject *file) {
    PyObject *kind = file ? PyDict_GetItem(sampler.is_library, file) : Py_None;
    PyObject *bytes = kind ? NULL : encoded(file);
    if (!bytes)
        return kind ? kind : Py_None;
    const char *path = PyBytes_AsString(bytes);
    kind = *path == '<' ? Py_None : Py_False;
    for (Py_ssize_t i = 0; i < PyList_Size(sampler.library_folders); i++)
        if (strstr(path, PyBytes_AsString(PyList_GetItem(sampler.library_folders, i))))
            kind = Py_True;
    if (kind != Py_None)
        PyDict_SetItem(sampler.is_library, file, kind);
    Py_DECREF(bytes);
    return kind;
}

/* The innermost frame of the user's. Failing that, for `python -c` the innermost of the same name
 * as the outermost, and for an installed program the innermost that has a file. */
static PyObject *find_site(void) {
    static PyObject *back;
    PyObject *in_library = NULL;
    PyObject *generated = NULL;
    PyObject *frame = (PyObject *)PyThreadState_GetFrame(sampler.main);
    bool is_typed_in = false;
    while (frame && frame != Py_None) {
        PyObject *file = file_of((PyFrameObject *)frame);
        PyObject *kind = classify(file);
        is_typed_in = file && kind == Py_None &&
                      (PyUnicode_CompareWithASCIIString(file, "<string>") == 0 ||
                       PyUnicode_CompareWithASCIIString(file, "<stdin>") == 0);
        Py_XDECREF(file);
        if (kind == Py_False)
            break;
        if (kind == Py_True && !in_library)
            in_library = Py_NewRef(frame);
        if (is_typed_in && !generated)
            generated = Py_NewRef(frame);
        PyObject *outer = attribute(frame, &back, "f_back");
        Py_DECREF(frame);
        frame = outer;
    }
    PyObject *site = frame != Py_None ? frame : is_typed_in ? generated : in_library;
    Py_XINCREF(site);
    Py_XDECREF(frame);
    Py_XDECREF(in_library);
    Py_XDECREF(generated);
    return site;
}

static const char *relative(const char *path) {
    size_t length = strlen(sampler.folder);
    bool is_inside = length && strncmp(path, sampler.folder, length) == 0 && path[length] == '/';
    return is_inside ? path + length + 1 : path;
}

/* torch.compile calls the part of `step` after a graph break torch_dynamo_resume_in_step_at_38. */
static const char *as_written(const char *function, char *room, size_t size) {
    static const char prefix[] = "torch_dynamo_resume_in_";
    const char *number = strrchr(function, '_');
    if (strncmp(function, prefix, strlen(prefix)) != 0)
        return function;
    function += strlen(prefix);
    int length = (int)(number - function) - (int)strlen("_at");
    snprintf(room, size, "%.*s", length, function);
    return room;
}

static void add_site(PyFrameObject *frame, ws_site_record site) {
    static PyObject *name;
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    PyObject *texts[] = {attribute(code, &name, "co_name"), file_of(frame)};
    PyObject *function = encoded(texts[0]);
    PyObject *file = encoded(texts[1]);
    if (function && file) {
        int line = PyFrame_GetLineNumber(frame);
        char room[WS_MAX_NAME_BYTES];
        site.function = as_written(PyBytes_AsString(function), room, sizeof room);
        site.file = relative(PyBytes_AsString(file));
        site.line = (uint64_t)WS_MAX(line, 0);
        ws_site_table_add(&sampler.sites, &site);
    }
    PyObject *owned[] = {code, texts[0], texts[1], function, file};
    for (size_t i = 0; i < WS_COUNT(owned); i++)
        Py_XDECREF(owned[i]);
}

static int take_sample(void *unused) {
    (void)unused;
    ws_main_position position = {.before_first_span = true};
    if (!atomic_exchange(&sampler.sample_due, false) ||
        (sampler.run && !ws_find_main_position(sampler.run, &position)))
        return 0;
    int64_t now = ws_now();
    ws_site_record site = {.place = position.place,
                           .early = position.before_first_span,
                           .total = (uint64_t)WS_MAX(now - sampler.last_sample, 0)};
    sampler.last_sample = now;
    if (sampler.has_had_run && !sampler.run)
        return 0;
    /* A collection would run the program's finalizers on this thread. */
    int collects = PyGC_Disable();
    PyObject *frame = find_site();
    if (frame)
        add_site((PyFrameObject *)frame, site);
    Py_XDECREF(frame);
    PyErr_Clear();
    if (collects)
        PyGC_Enable();
    return 0;
}

static void store_in_run(void) {
    for (size_t i = 0; i < sampler.sites.keys.count; i++)
        ws_run_put(sampler.run, sampler.sites.records[i]);
    ws_site_table_free(&sampler.sites);
}

/* Fills `spooled` with what the spool is to hold, if anything. */
static void store(ws_buffer *spooled) {
    if (sampler.run)
        store_in_run();
    else if (sampler.spool && !sampler.has_had_run)
        ws_site_table_put(&sampler.sites, spooled);
}

/* The table only grows, so each write covers the one before. A spool that is gone stays gone. */
static void write_spool(ws_buffer *spooled, int flags) {
    bool wanted = flags || (spooled->size && !spooled->failed);
    int descriptor = wanted ? open(sampler.spool, O_WRONLY | O_CLOEXEC | flags, 0666) : -1;
    if (descriptor >= 0 && write(descriptor, spooled->data, spooled->size) < 0)
        unlink(sampler.spool);
    if (descriptor >= 0)
        close(descriptor);
    ws_buffer_free(spooled);
}

/* Python can take a second to unload torch. No line runs then, and the run has ended. */
static void spool_exit(void) {
    if (!sampler.spool || !sampler.script || !sampler.stopped)
        return;
    ws_buffer spooled = {0};
    ws_record_put(&spooled, WS_RECORD_SITE,
                  &(ws_site_record){.total = (uint64_t)WS_MAX(ws_now() - sampler.stopped, 0),
                                    .function = "<exit>",
                                    .file = relative(sampler.script)});
    write_spool(&spooled, O_CREAT | O_APPEND);
}

static void hurry(void) {
    if (add_pending_call_312) {
        add_pending_call_312(PyThreadState_GetInterpreter(sampler.main), take_sample, NULL, false);
    } else if (!set_switch_interval) {
        Py_AddPendingCall(take_sample, NULL);
    } else if (get_switch_interval() > HURRIED_SWITCH_MICROSECONDS) {
        usual_switch_interval = get_switch_interval();
        set_switch_interval(HURRIED_SWITCH_MICROSECONDS);
    }
}

static int64_t fraction_so_far(int parts, int64_t least, int64_t most) {
    int64_t part = (ws_now() - sampler.began) / parts;
    return WS_MIN(WS_MAX(part, least), most);
}

/* The times are random, or the samples could keep in step with the training loop. */
static bool wait_for_next_sample(unsigned *seed) {
    int64_t period = fraction_so_far(PERIODS_SO_FAR, SHORTEST_PERIOD, LONGEST_PERIOD);
    int64_t pause = period / 2 + period * (rand_r(seed) % 1024) / 1024;
    ws_semaphore_wait_until(&sampler.wake, ws_system_time(CLOCK_MONOTONIC) + pause);
    return !sampler.stopping;
}

static void *sampler_main(void *unused) {
    (void)unused;
    PyGILState_STATE state = PyGILState_Ensure();
    PyThreadState *thread = PyEval_SaveThread();
    for (unsigned seed = (unsigned)sampler.began; wait_for_next_sample(&seed);) {
        if (ws_py_main_is_hooked && ws_now() < sampler.write_due) {
            sampler.last_sample = ws_now();
            continue;
        }
        ws_buffer spooled = {0};
        sampler.sample_due = true;
        hurry();
        PyEval_RestoreThread(thread);
        end_hurry();
        take_sample(NULL);
        if (sampler.last_sample >= sampler.write_due) {
            sampler.write_due =
                sampler.last_sample + fraction_so_far(WRITES_SO_FAR, SOONEST_WRITE, LATEST_WRITE);
            store(&spooled);
        }
        PyEval_SaveThread();
        write_spool(&spooled, 0);
    }
    PyEval_RestoreThread(thread);
    PyGILState_Release(state);
    return NULL;
}

/* The GIL was held across the fork, so the table is whole. */
static void after_fork_in_child(void) {
    end_hurry();
    sampler.running = sampler.has_had_run = false;
    sampler.sample_due = ws_py_main_is_hooked = false;
    sampler.run = NULL;
    sampler.spool = NULL;
    sampler.sites = (ws_site_table){0};
}

static void prepare_once(void) {
    const char *version = Py_GetVersion();
    if (strncmp(version, "3.12.", 5) == 0)
        add_pending_call_312 = dlsym(RTLD_DEFAULT, "_PyEval_AddPendingCall");
    if (strncmp(version, "3.10.", 5) == 0 || strncmp(version, "3.11.", 5) == 0)
        get_switch_interval = dlsym(RTLD_DEFAULT, "_PyEval_GetSwitchInterval");
    if (get_switch_interval)
        set_switch_interval = dlsym(RTLD_DEFAULT, "_PyEval_SetSwitchInterval");
    pthread_atfork(NULL, NULL, after_fork_in_child);
    atexit(spool_exit);
    ws_clock_init();
}

PyObject *ws_py_sample_sites(PyObject *Py_UNUSED(module), PyObject *args) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    PyObject *folders;
    const char *spool;
    const char *script;
    if (!PyArg_ParseTuple(args, "O!yy", &PyList_Type, &folders, &spool, &script))
        return NULL;
    /* Only the main thread can name itself to the sampler. */
    if (sampler.running || syscall(SYS_gettid) != getpid())
        Py_RETURN_NONE;
    pthread_once(&once, prepare_once);
    if (!sampler.is_library && !(sampler.is_library = PyDict_New()))
        return NULL;
    Py_XDECREF(sampler.library_folders);
    sampler.library_folders = Py_NewRef(folders);
    sampler.main = PyThreadState_Get();
    sampler.began = ws_now();
    sampler.last_sample = sampler.began;
    sampler.stopping = false;
    if (!getcwd(sampler.folder, sizeof sampler.folder))
        sampler.folder[0] = 0;
    if (*spool && (sampler.script = strdup(script)) && (sampler.spool = strdup(spool)))
        write_spool(&(ws_buffer){0}, O_CREAT);
    sem_init(&sampler.wake, 0, 0);
    sampler.running = ws_thread_start(&sampler.thread, "wattspan-sites", sampler_main, NULL);
    Py_RETURN_NONE;
}

PyObject *ws_py_stop_sampling_sites(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    if (!sampler.running)
        Py_RETURN_NONE;
    sampler.running = false;
    sampler.stopping = true;
    sampler.stopped = ws_now();
    sem_post(&sampler.wake);
    PyThreadState *thread = PyEval_SaveThread();
    pthread_join(sampler.thread, NULL);
    PyEval_RestoreThread(thread);
    ws_buffer spooled = {0};
    store(&spooled);
    write_spool(&spooled, 0);
    Py_RETURN_NONE;
}

void ws_py_sites_follow(wattspan_run *run) {
    ws_py_sites_leave(sampler.run);
    sampler.run = run;
    sampler.has_had_run = true;
}

void ws_py_sites_leave(wattspan_run *run) {
    if (run && run == sampler.run) {
        store_in_run();
        sampler.run = NULL;
    }
}
