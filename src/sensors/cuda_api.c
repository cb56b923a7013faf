#include "sensors/cuda_api.h"

#include "sensors/vendor_library.h"

#include <stdio.h>

bool ws_cuda_load(ws_cuda *cuda, bool only_if_loaded) {
    *cuda = (ws_cuda){0};
    void *library =
        dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL | (only_if_loaded ? RTLD_NOLOAD : 0));
    if (!library)
        return false;
    int missing = 0;
#define LOAD(member, symbol, other, ...) \
    missing += !ws_vendor_function(library, #symbol, other, &cuda->member);
    WS_CUDA_FUNCTIONS(LOAD)
#undef LOAD
    return missing == !cuda->context_state;
}

void ws_cuda_uuid_text(const ws_cuda *cuda, int ordinal, char text[WS_GPU_UUID_BYTES]) {
    int device = 0;
    ws_cuda_uuid uuid;
    text[0] = 0;
    if (!cuda->device || !cuda->uuid || cuda->device(&device, ordinal) || cuda->uuid(&uuid, device))
        return;
    char *end = stpcpy(text, "GPU");
    for (int i = 0; i < 16; i++) {
        bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
        end += snprintf(end, 4, "%s%02x", starts_group ? "-" : "", (unsigned char)uuid.bytes[i]);
    }
}
