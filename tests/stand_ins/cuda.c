/* libcuda.so.1, with streams that work through what is queued, contexts, and graph capture. It has
 * no function that waits. Its clock runs 20 parts in a million fast. STAND_IN_CUDA_ORDER gives,
 * as digits, the NVML index of each GPU that it shows. With CUDA_DEVICE_MAX_CONNECTIONS=1 all
 * streams share one queue. Once its exit handler has run, a call about an event aborts. */
#include "stand_in.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { NOT_INITIALISED = 3, NO_DEVICE = 101, NO_CONTEXT = 201, BAD_HANDLE = 400, NOT_READY = 600 };
enum { FAILED = 719, IN_CAPTURE = 900, CAPTURE_IMPLICIT = 906, GLOBAL_MODE = 0 };
enum { MOST_STREAMS = 64, FIRST_CREATED_STREAM = 32, MOST_EVENTS = 1 << 18 };
#define CLOCK_RATE (1 + 20e-6)

typedef struct event {
    void *context;
    double time;
} event;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static double busy_until[MOST_STREAMS];
static event events[MOST_EVENTS];
static atomic_int event_count, queries, created_streams;
static atomic_bool initialised, broken, capturing, capture_broken, one_queue, torn_down;
static atomic_uint active_contexts; /* a bit for each GPU */
static atomic_uintptr_t captured_stream;
static _Thread_local void *context;
static _Thread_local unsigned capture_mode;
static _Thread_local double last_recorded;

static const char *order(void) { return stand_in_text("STAND_IN_CUDA_ORDER", "0"); }

static int break_capture(void) {
    capture_broken = true;
    return IN_CAPTURE;
}

/* Lasts long enough for a thread that still polls to be caught. */
static void tear_down(void) {
    torn_down = true;
    usleep(50000);
}

static int check_unsafe_call(void) {
    if (torn_down)
        abort();
    return broken ? FAILED : capturing && capture_mode == GLOBAL_MODE ? break_capture() : 0;
}

double stand_in_cuda_launch(uintptr_t stream, double seconds) {
    pthread_mutex_lock(&lock);
    double *queue = &busy_until[one_queue ? 0 : stream];
    double start = fmax(*queue, stand_in_now());
    *queue = start + seconds;
    pthread_mutex_unlock(&lock);
    return start;
}

void stand_in_cuda_begin_capture(uintptr_t stream) {
    captured_stream = stream;
    capture_broken = false;
    capturing = true;
}

bool stand_in_cuda_end_capture(void) {
    capturing = false;
    return !capture_broken;
}

void stand_in_cuda_break(bool now_broken) { broken = now_broken; }
int stand_in_cuda_events(void) { return event_count; }
int stand_in_cuda_queries(void) { return queries; }
bool stand_in_cuda_is_initialised(void) { return initialised; }

/* When the GPU reaches the event that this thread recorded last. */
EXPORTED double stand_in_cuda_last_recorded(void) { return last_recorded; }

EXPORTED unsigned stand_in_cuda_contexts(void) { return active_contexts; }

EXPORTED int cuInit(unsigned flags) {
    one_queue = strcmp(stand_in_text("CUDA_DEVICE_MAX_CONNECTIONS", ""), "1") == 0;
    if (flags == 0 && !atomic_exchange(&initialised, true))
        atexit(tear_down);
    return order()[0] ? 0 : NO_DEVICE;
}

EXPORTED int cuDeviceGetCount(int *count) {
    *count = (int)strlen(order());
    return initialised ? 0 : NOT_INITIALISED;
}

EXPORTED int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return !initialised ? NOT_INITIALISED : ordinal < (int)strlen(order()) ? 0 : NO_DEVICE;
}

EXPORTED int cuDeviceGetUuid(unsigned char *bytes, int device) {
    memset(bytes, 0, 16);
    bytes[0] = (unsigned char)(0xa0 + order()[device] - '0');
    bytes[15] = 0xff;
    return 0;
}

EXPORTED int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    *flags = 0;
    *active = (active_contexts >> device & 1) != 0;
    return initialised ? 0 : NOT_INITIALISED;
}

EXPORTED int cuDevicePrimaryCtxRetain(void **primary, int device) {
    if (!initialised)
        return NOT_INITIALISED;
    active_contexts |= 1U << device;
    *primary = (void *)(uintptr_t)(device + 1);
    return check_unsafe_call();
}

EXPORTED int cuCtxGetCurrent(void **current) {
    *current = context;
    return 0;
}

EXPORTED int cuCtxSetCurrent(void *current) {
    context = current;
    return 0;
}

EXPORTED int cuStreamCreate(uintptr_t *stream, unsigned non_blocking) {
    *stream = non_blocking ? (uintptr_t)(FIRST_CREATED_STREAM + created_streams++) : 0;
    return context ? 0 : NO_CONTEXT;
}

EXPORTED int cuStreamIsCapturing(uintptr_t stream, unsigned *status) {
    *status = capturing && stream == captured_stream;
    return capturing && stream == 0 ? CAPTURE_IMPLICIT : 0;
}

EXPORTED int cuThreadExchangeStreamCaptureMode(unsigned *mode) {
    unsigned before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return 0;
}

EXPORTED int cuEventCreate(event **created, unsigned flags) {
    if (!context || flags)
        return NO_CONTEXT;
    *created = &events[event_count++];
    (*created)->context = context;
    return 0;
}

EXPORTED int cuEventRecord(event *recorded, uintptr_t stream) {
    if (capturing && (stream == captured_stream || stream == 0))
        return break_capture();
    if (broken || recorded->context != context)
        return broken ? FAILED : BAD_HANDLE;
    last_recorded = recorded->time = stand_in_cuda_launch(stream, 0);
    return 0;
}

EXPORTED int cuEventQuery(const event *asked) {
    queries++;
    int failure = check_unsafe_call();
    return failure ? failure : stand_in_now() < asked->time ? NOT_READY : 0;
}

EXPORTED int cuEventElapsedTime(float *milliseconds, const event *start, const event *end) {
    if (start->context != end->context || start->time == 0 || end->time == 0)
        return BAD_HANDLE;
    *milliseconds = (float)(fmax(0, end->time - start->time) * CLOCK_RATE * 1e3);
    int failure = check_unsafe_call();
    return failure ? failure : stand_in_now() < fmax(start->time, end->time) ? NOT_READY : 0;
}
