/* The part of CUDA's driver API that we call. A test checks it against NVIDIA's cuda.h. */
#pragma once

#include <stdbool.h>

#ifndef WS_VENDOR_TYPES /* that test gives NVIDIA's own */
typedef struct CUctx_st *ws_cuda_context;
typedef struct CUstream_st *ws_cuda_stream;
typedef struct CUevent_st *ws_cuda_event;
typedef struct ws_cuda_uuid {
    char bytes[16];
} ws_cuda_uuid;
typedef unsigned ws_cuda_result;
typedef unsigned ws_cuda_capture_status;
typedef unsigned ws_cuda_capture_mode;
#endif

enum {
    WS_CUDA_SUCCESS = 0,
    WS_CUDA_ERROR_NOT_READY = 600,
    WS_CU_STREAM_NON_BLOCKING = 1,
    WS_CU_STREAM_CAPTURE_STATUS_NONE = 0,
    WS_CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    WS_GPU_UUID_BYTES = 48
};

/* Our name, NVIDIA's, its other one, and the parameters. Under MIG the first cuDeviceGetUuid names
 * the card, as its energy channel does, and the second names the instance. */
#define WS_CUDA_FUNCTIONS(F) \
    F(init, cuInit, NULL, unsigned) \
    F(count, cuDeviceGetCount, NULL, int *) \
    F(device, cuDeviceGet, NULL, int *, int) \
    F(uuid, cuDeviceGetUuid, "cuDeviceGetUuid_v2", ws_cuda_uuid *, int) \
    F(context_state, cuDevicePrimaryCtxGetState, NULL, int, unsigned *, int *) \
    F(retain_context, cuDevicePrimaryCtxRetain, NULL, ws_cuda_context *, int) \
    F(get_context, cuCtxGetCurrent, NULL, ws_cuda_context *) \
    F(set_context, cuCtxSetCurrent, NULL, ws_cuda_context) \
    F(create_stream, cuStreamCreate, NULL, ws_cuda_stream *, unsigned) \
    F(is_capturing, cuStreamIsCapturing, NULL, ws_cuda_stream, ws_cuda_capture_status *) \
    F(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, NULL, ws_cuda_capture_mode *) \
    F(create_event, cuEventCreate, NULL, ws_cuda_event *, unsigned) \
    F(record, cuEventRecord, NULL, ws_cuda_event, ws_cuda_stream) \
    F(query, cuEventQuery, NULL, ws_cuda_event) \
    F(elapsed, cuEventElapsedTime, "cuEventElapsedTime_v2", float *, ws_cuda_event, ws_cuda_event)

/* A function that the driver lacks is NULL. */
typedef struct ws_cuda {
#define WS_CUDA_MEMBER(member, symbol, other, ...) ws_cuda_result (*(member))(__VA_ARGS__);
    WS_CUDA_FUNCTIONS(WS_CUDA_MEMBER)
#undef WS_CUDA_MEMBER
} ws_cuda;

/* Loads the driver, and does not initialise it. True if it has all that timing needs: every
 * function but `context_state`. */
bool ws_cuda_load(ws_cuda *cuda, bool only_if_loaded);

/* As NVML spells it, "GPU-" and hex digits; or "". */
void ws_cuda_uuid_text(const ws_cuda *cuda, int ordinal, char text[WS_GPU_UUID_BYTES]);
