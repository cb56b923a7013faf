/* A mark is a CUDA event. The program's threads only record it; one collector thread asks after it.
 * They meet in two lock-free stacks, so no call into the driver makes another thread wait. */
#include "gpu/gpu_marks.h"

#include "gpu/gpu_anchor.h"
#include "sensors/cuda_order.h"
#include "support/buffer.h"
#include "support/clock.h"
#include "support/system.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { MOST_MARKS = 1 << 16, MOST_BUSY_STREAMS = 32 };
#define COLLECT_EVERY (10 * WS_MILLISECOND)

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
    int64_t time; /* when it was put; once reached, when that was */
    _Atomic ws_mark_state state;
    atomic_int holders; /* the caller and the collector */
};

static struct {
    ws_cuda cuda;
    bool loaded;
    pthread_mutex_t opening;
    bool collecting;
    atomic_bool in_use;
    atomic_bool forked; /* CUDA does not work in the child of a process that has used it */
    _Atomic(gpu *) gpus[WS_MOST_GPUS];
    bool unusable[WS_MOST_GPUS];
    atomic_int pending;
    sem_t wake;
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

static ws_mark_state ask_after(const gpu *device, ws_gpu_mark *mark) {
    ws_cuda_result result = marks.cuda.query(mark->event);
    int64_t time = 0;
    if (result == WS_CUDA_ERROR_NOT_READY)
        return WS_MARK_PENDING;
    if (result || !ws_gpu_anchor_time_of(&marks.cuda, &device->anchor, mark->event, &time))
        return WS_MARK_LOST;
    int64_t now = ws_now();
    mark->time = WS_MIN(WS_MAX(time, mark->time), now);
    return WS_MARK_REACHED;
}

/* A stream reaches its marks in order, so the rest of a busy one's need no asking. */
typedef struct busy_streams {
    uintptr_t handles[MOST_BUSY_STREAMS];
    size_t count;
} busy_streams;

static ws_mark_state state_of(const gpu *device, ws_gpu_mark *mark, busy_streams *busy) {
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
    if (working && !device->anchor.time)
        return;
    busy_streams busy = {.count = 0};
    for (ws_gpu_mark **link = &device->pending, *mark; (mark = *link);) {
        ws_mark_state state = working ? state_of(device, mark, &busy) : WS_MARK_LOST;
        if (state == WS_MARK_PENDING) {
            link = &mark->next;
            continue;
        }
        *link = mark->next;
        atomic_store(&mark->state, state);
        let_go(mark);
        atomic_fetch_sub(&marks.pending, 1);
    }
}

static void *collect(void *unused) {
    /* In the default mode, a query from here would break a graph capture on any thread. */
    marks.cuda.exchange_capture_mode(&(ws_cuda_capture_mode){WS_CU_STREAM_CAPTURE_MODE_RELAXED});
    for (;;) {
        while (atomic_load(&marks.pending) == 0)
            sem_wait(&marks.wake);
        nanosleep(&(struct timespec){.tv_nsec = COLLECT_EVERY}, NULL);
        for (size_t i = 0; i < WS_MOST_GPUS; i++) {
            gpu *device = atomic_load(&marks.gpus[i]);
            if (device)
                collect_from(device);
        }
    }
    return unused;
}

static void disarm_in_child(void) {
    if (atomic_load(&marks.in_use))
        atomic_store(&marks.forked, true);
}

static void load(void) {
    ws_clock_init();
    marks.loaded = ws_cuda_load(&marks.cuda, false) && sem_init(&marks.wake, 0, 0) == 0 &&
                   pthread_atfork(NULL, NULL, disarm_in_child) == 0;
}

bool ws_gpu_marks_available(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return marks.loaded && !atomic_load(&marks.forked);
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

static bool start_collector(void) {
    pthread_t thread;
    if (!marks.collecting && ws_thread_start(&thread, "wattspan-gpu", collect, NULL))
        marks.collecting = pthread_detach(thread) == 0;
    return marks.collecting;
}

/* The primary context is the one that the CUDA runtime, and so torch, uses. */
static gpu *open_gpu(int ordinal) {
    const ws_cuda *cuda = &marks.cuda;
    gpu *device = calloc(1, sizeof *device);
    int handle = 0;
    bool opened = device && cuda->init(0) == WS_CUDA_SUCCESS;
    if (opened) {
        ws_cuda_capture_mode mode = WS_CU_STREAM_CAPTURE_MODE_RELAXED;
        cuda->exchange_capture_mode(&mode);
        opened = cuda->device(&handle, ordinal) == WS_CUDA_SUCCESS &&
                 cuda->retain_context(&device->context, handle) == WS_CUDA_SUCCESS;
        if (opened) {
            ws_cuda_context before = enter(device);
            opened = ws_gpu_anchor_create(cuda, &device->anchor) && start_collector();
            leave(device, before);
        }
        cuda->exchange_capture_mode(&mode);
    }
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
    if (!atomic_load(&marks.gpus[ordinal])) {
        atomic_store(&marks.in_use, true);
        pthread_mutex_lock(&marks.opening);
        if (!atomic_load(&marks.gpus[ordinal]) && !marks.unusable[ordinal])
            atomic_store(&marks.gpus[ordinal], open_gpu(ordinal));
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

ws_gpu_mark *ws_gpu_mark_put(ws_gpu_stream stream) {
    gpu *device = gpu_numbered(stream.device);
    if (!device)
        return NULL;
    ws_cuda_context before = enter(device);
    ws_gpu_mark *mark = record_mark(device, (ws_cuda_stream)stream.handle);
    leave(device, before);
    if (!mark)
        return NULL;
    mark->stream = stream;
    atomic_store(&mark->state, WS_MARK_PENDING);
    atomic_store(&mark->holders, 2);
    bool collector_sleeps = atomic_fetch_add(&marks.pending, 1) == 0;
    push(&device->arrived, mark);
    if (collector_sleeps)
        sem_post(&marks.wake);
    return mark;
}

ws_mark_state ws_gpu_mark_poll(const ws_gpu_mark *mark, int64_t *time) {
    ws_mark_state state = atomic_load(&mark->state);
    if (state == WS_MARK_REACHED)
        *time = mark->time;
    return state == WS_MARK_PENDING && atomic_load(&marks.forked) ? WS_MARK_LOST : state;
}

ws_gpu_stream ws_gpu_mark_stream(const ws_gpu_mark *mark) { return mark->stream; }

const char *ws_gpu_mark_device(const ws_gpu_mark *mark) { return mark->gpu->uuid; }

void ws_gpu_mark_release(ws_gpu_mark *mark) {
    if (mark)
        let_go(mark);
}
