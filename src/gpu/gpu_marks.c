/* A mark is a CUDA event. The program's threads only record it; one collector thread asks after it.
 * They meet in two lock-free stacks, so no call into the driver makes another thread wait. */
#include "gpu/gpu_marks.h"

#include "gpu/gpu_anchor.h"
#include "sensors/cuda_order.h"
#include "support/buffer.h"
#include "support/clock.h"
#include "support/system.h"

#include <assert.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { MOST_MARKS = 1 << 16, MOST_BUSY_STREAMS = 32 };
#define COLLECT_EVERY (10 * WS_MILLISECOND)
#define SHUT_DOWN_PATIENCE WS_SECOND

typedef _Atomic(ws_gpu_mark *) mark_stack;

typedef struct gpu {
    ws_cuda_context context;
    char uuid[WS_GPU_UUID_BYTES];
    pthread_mutex_t taking; /* from `spare`: with one taker at a time, a stack needs no tags */
    mark_stack spare;
    mark_stack arrived;
    atomic_int marks;
    ws_gpu_anchor anchor; /* this and the next are the collector's */
    ws_gpu_mark *pending; /* oldest first */
} gpu;

struct ws_gpu_mark {
    ws_gpu_mark *next;
    gpu *gpu;
    ws_cuda_event event;
    ws_gpu_stream stream;
    ws_gpu_mark *start; /* of a pending stop, which holds it */
    int64_t time;       /* when it was put; once reached, when that was */
    int64_t elapsed;    /* of a reached stop: since its start, on the GPU's clock */
    _Atomic ws_mark_state state;
    atomic_int holders; /* callers, the collector, and a pending stop */
};

static struct {
    ws_cuda cuda;
    bool loaded;
    pthread_mutex_t opening;
    atomic_bool collecting;
    atomic_bool in_use;
    atomic_bool ended; /* at exit, and in a child: CUDA does not work there once it is in use */
    _Atomic(gpu *) gpus[WS_MOST_GPUS];
    bool unusable[WS_MOST_GPUS];
    atomic_int pending;
    sem_t wake;
    sem_t collector_left;
} marks = {.opening = PTHREAD_MUTEX_INITIALIZER};

static void push(mark_stack *stack, ws_gpu_mark *mark) {
    ws_gpu_mark *top = atomic_load(stack);
    do
        mark->next = top;
    while (!atomic_compare_exchange_weak(stack, &top, mark));
}

static void let_go(ws_gpu_mark *mark) {
    if (atomic_fetch_sub(&mark->holders, 1) == 1)
        push(&mark->gpu->spare, mark);
}

static void queue_arrivals(gpu *device) {
    ws_gpu_mark **end = &device->pending;
    while (*end)
        end = &(*end)->next;
    for (ws_gpu_mark *mark = atomic_exchange(&device->arrived, NULL), *older; mark; mark = older) {
        older = mark->next;
        mark->next = *end;
        *end = mark;
    }
}

static ws_mark_state ask_after(gpu *device, ws_gpu_mark *mark) {
    ws_cuda_result result = marks.cuda.query(mark->event);
    if (result == WS_CUDA_ERROR_NOT_READY)
        return WS_MARK_PENDING;
    ws_time_bounds reached = {mark->time, ws_now()};
    bool timed =
        result == WS_CUDA_SUCCESS &&
        ws_gpu_anchor_time_of(&marks.cuda, &device->anchor, mark->event, reached, &mark->time) &&
        (!mark->start ||
         ws_gpu_elapsed(&marks.cuda, mark->start->event, mark->event, &mark->elapsed));
    return timed ? WS_MARK_REACHED : WS_MARK_LOST;
}

/* A stream reaches its marks in order, so the rest of a busy one's need no asking. */
typedef struct busy_streams {
    uintptr_t handles[MOST_BUSY_STREAMS];
    size_t count;
} busy_streams;

static ws_mark_state state_of(gpu *device, ws_gpu_mark *mark, busy_streams *busy) {
    for (size_t i = 0; i < busy->count; i++)
        if (busy->handles[i] == mark->stream.handle)
            return WS_MARK_PENDING;
    ws_mark_state state = ask_after(device, mark);
    if (state == WS_MARK_PENDING && busy->count < MOST_BUSY_STREAMS)
        busy->handles[busy->count++] = mark->stream.handle;
    return state;
}

static void collect_from(gpu *device) {
    queue_arrivals(device);
    if (!device->pending)
        return;
    bool working = marks.cuda.set_context(device->context) == WS_CUDA_SUCCESS &&
                   ws_gpu_anchor_tend(&marks.cuda, &device->anchor);
    if (working && !device->anchor.reached.latest)
        return;
    busy_streams busy = {.count = 0};
    for (ws_gpu_mark **link = &device->pending, *mark; (mark = *link) && !marks.ended;) {
        ws_mark_state state = working ? state_of(device, mark, &busy) : WS_MARK_LOST;
        if (state == WS_MARK_PENDING) {
            link = &mark->next;
            continue;
        }
        *link = mark->next;
        ws_gpu_mark_release(mark->start);
        atomic_store(&mark->state, state);
        let_go(mark);
        atomic_fetch_sub(&marks.pending, 1);
    }
}

static void *collect(void *unused) {
    /* In the default mode, a query from here would break a graph capture on any thread. */
    marks.cuda.exchange_capture_mode(&(ws_cuda_capture_mode){WS_CU_STREAM_CAPTURE_MODE_RELAXED});
    while (!marks.ended) {
        if (atomic_load(&marks.pending) == 0) {
            sem_wait(&marks.wake);
            continue;
        }
        nanosleep(&(struct timespec){.tv_nsec = COLLECT_EVERY}, NULL);
        for (size_t i = 0; i < WS_MOST_GPUS && !marks.ended; i++) {
            gpu *device = atomic_load(&marks.gpus[i]);
            if (device)
                collect_from(device);
        }
    }
    sem_post(&marks.collector_left);
    return unused;
}

void ws_gpu_marks_shut_down(void) {
    if (atomic_exchange(&marks.ended, true) || !marks.collecting)
        return;
    sem_post(&marks.wake);
    /* A collector that is stuck in the driver must not keep the process alive. */
    ws_semaphore_wait_until(&marks.collector_left,
                            ws_system_time(CLOCK_MONOTONIC) + SHUT_DOWN_PATIENCE);
}

static void disarm_in_child(void) {
    if (atomic_load(&marks.in_use))
        atomic_store(&marks.ended, true);
}

static void load(void) {
    ws_clock_init();
    marks.loaded = ws_cuda_load(&marks.cuda, false) && sem_init(&marks.wake, 0, 0) == 0 &&
                   sem_init(&marks.collector_left, 0, 0) == 0 &&
                   pthread_atfork(NULL, NULL, disarm_in_child) == 0;
}

bool ws_gpu_marks_available(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return marks.loaded && !atomic_load(&marks.ended);
}

/* The primary context is the one that the CUDA runtime, and so torch, uses. False if the driver
 * does not tell, as under a torch that runs on another vendor's GPUs. */
static bool lacks_context(int ordinal) {
    int handle = 0;
    int active = 0;
    unsigned flags = 0;
    return !atomic_load(&marks.gpus[ordinal]) && marks.cuda.context_state &&
           marks.cuda.device(&handle, ordinal) == WS_CUDA_SUCCESS &&
           marks.cuda.context_state(handle, &flags, &active) == WS_CUDA_SUCCESS && !active;
}

int ws_gpu_in_use(int current) {
    if (current < 0 || current >= WS_MOST_GPUS || !ws_gpu_marks_available() ||
        !lacks_context(current))
        return current;
    int count = 0;
    int only = -1;
    marks.cuda.count(&count);
    for (int ordinal = 0; ordinal < WS_MIN(count, WS_MOST_GPUS); ordinal++) {
        if (lacks_context(ordinal))
            continue;
        if (only >= 0)
            return -1;
        only = ordinal;
    }
    return only;
}

/* Makes the device's context current, and returns the one to restore. */
static ws_cuda_context enter(const gpu *device) {
    ws_cuda_context before = NULL;
    marks.cuda.get_context(&before);
    if (before != device->context)
        marks.cuda.set_context(device->context);
    return before;
}

static void leave(const gpu *device, ws_cuda_context before) {
    if (before != device->context)
        marks.cuda.set_context(before);
}

/* Exit handlers run last first, so ours runs before those that CUDA set when it started. */
static bool start_collector(void) {
    pthread_t thread;
    if (!marks.collecting && atexit(ws_gpu_marks_shut_down) == 0 &&
        ws_thread_start(&thread, "wattspan-gpu", collect, NULL))
        marks.collecting = pthread_detach(thread) == 0;
    return marks.collecting;
}

static gpu *open_gpu(int ordinal, int handle) {
    const ws_cuda *cuda = &marks.cuda;
    gpu *device = calloc(1, sizeof *device);
    ws_cuda_capture_mode mode = WS_CU_STREAM_CAPTURE_MODE_RELAXED;
    cuda->exchange_capture_mode(&mode);
    bool opened = device && cuda->retain_context(&device->context, handle) == WS_CUDA_SUCCESS;
    if (opened) {
        ws_cuda_context before = enter(device);
        opened = ws_gpu_anchor_create(cuda, &device->anchor) && start_collector();
        leave(device, before);
    }
    cuda->exchange_capture_mode(&mode);
    if (!opened) {
        free(device);
        return NULL;
    }
    ws_cuda_uuid_text(cuda, ordinal, device->uuid);
    pthread_mutex_init(&device->taking, NULL);
    return device;
}

static gpu *gpu_numbered(int ordinal) {
    if (ordinal < 0 || ordinal >= WS_MOST_GPUS || !ws_gpu_marks_available())
        return NULL;
    int handle = 0;
    if (!atomic_load(&marks.gpus[ordinal]) &&
        marks.cuda.device(&handle, ordinal) == WS_CUDA_SUCCESS && !lacks_context(ordinal)) {
        atomic_store(&marks.in_use, true);
        pthread_mutex_lock(&marks.opening);
        if (!atomic_load(&marks.gpus[ordinal]) && !marks.unusable[ordinal])
            atomic_store(&marks.gpus[ordinal], open_gpu(ordinal, handle));
        marks.unusable[ordinal] = !atomic_load(&marks.gpus[ordinal]);
        pthread_mutex_unlock(&marks.opening);
    }
    return atomic_load(&marks.gpus[ordinal]);
}

static ws_gpu_mark *spare_or_new_mark(gpu *device) {
    pthread_mutex_lock(&device->taking);
    ws_gpu_mark *mark = atomic_load(&device->spare);
    while (mark && !atomic_compare_exchange_weak(&device->spare, &mark, mark->next))
        continue;
    pthread_mutex_unlock(&device->taking);
    if (mark || atomic_load(&device->marks) >= MOST_MARKS)
        return mark;
    mark = calloc(1, sizeof *mark);
    if (!mark || marks.cuda.create_event(&mark->event, 0) != WS_CUDA_SUCCESS) {
        free(mark);
        return NULL;
    }
    mark->gpu = device;
    atomic_fetch_add(&device->marks, 1);
    return mark;
}

static ws_gpu_mark *record_mark(gpu *device, ws_cuda_stream stream) {
    /* For the default stream this is an error while any stream that it would join is captured. */
    ws_cuda_capture_status capture = WS_CU_STREAM_CAPTURE_STATUS_NONE;
    if (marks.cuda.is_capturing(stream, &capture) || capture != WS_CU_STREAM_CAPTURE_STATUS_NONE)
        return NULL;
    ws_gpu_mark *mark = spare_or_new_mark(device);
    if (!mark)
        return NULL;
    mark->time = ws_now();
    if (marks.cuda.record(mark->event, stream) == WS_CUDA_SUCCESS)
        return mark;
    push(&device->spare, mark);
    return NULL;
}

static ws_gpu_mark *put(ws_gpu_stream stream, ws_gpu_mark *start) {
    gpu *device = gpu_numbered(stream.device);
    if (!device)
        return NULL;
    ws_cuda_context before = enter(device);
    ws_gpu_mark *mark = record_mark(device, (ws_cuda_stream)stream.handle);
    leave(device, before);
    if (!mark)
        return NULL;
    mark->stream = stream;
    mark->start = ws_gpu_mark_retain(start);
    atomic_store(&mark->state, WS_MARK_PENDING);
    atomic_store(&mark->holders, 2);
    bool collector_sleeps = atomic_fetch_add(&marks.pending, 1) == 0;
    push(&device->arrived, mark);
    if (collector_sleeps)
        sem_post(&marks.wake);
    return mark;
}

ws_gpu_mark *ws_gpu_mark_put(ws_gpu_stream stream) { return put(stream, NULL); }

ws_gpu_mark *ws_gpu_mark_put_stop(ws_gpu_mark *start) { return put(start->stream, start); }

ws_mark_state ws_gpu_mark_poll(const ws_gpu_mark *mark, int64_t *time) {
    ws_mark_state state = atomic_load(&mark->state);
    if (state == WS_MARK_REACHED)
        *time = mark->time;
    return state == WS_MARK_PENDING && atomic_load(&marks.ended) ? WS_MARK_LOST : state;
}

/* Within the clocks' drift the stop keeps its own time, or a GPU that is never idle would have its
 * spans pushed ever later. */
int64_t ws_gpu_mark_span_end(const ws_gpu_mark *stop, int64_t start) {
    assert(atomic_load(&stop->state) == WS_MARK_REACHED);
    int64_t elapsed = WS_MAX(stop->elapsed, 0);
    int64_t drift = ws_gpu_drift(elapsed);
    return WS_MIN(WS_MAX(stop->time, start + elapsed - drift), start + elapsed + drift);
}

ws_gpu_stream ws_gpu_mark_stream(const ws_gpu_mark *mark) { return mark->stream; }

const char *ws_gpu_mark_device(const ws_gpu_mark *mark) { return mark->gpu->uuid; }

ws_gpu_mark *ws_gpu_mark_retain(ws_gpu_mark *mark) {
    if (mark)
        atomic_fetch_add(&mark->holders, 1);
    return mark;
}

void ws_gpu_mark_release(ws_gpu_mark *mark) {
    if (mark)
        let_go(mark);
}
