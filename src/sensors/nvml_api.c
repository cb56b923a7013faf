#include "sensors/nvml_api.h"

#include "sensors/vendor_library.h"

bool ws_nvml_load(ws_nvml *nvml) {
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return false;
#define LOAD(member, symbol, older, ...) ws_vendor_function(library, #symbol, older, &nvml->member);
    WS_NVML_FUNCTIONS(LOAD)
#undef LOAD
    return nvml->init && nvml->count && nvml->by_index;
}

const char *ws_nvml_explain(ws_nvml_result result) {
    switch (result) {
    case WS_NVML_ERROR_NOT_SUPPORTED:
        return "power readings are not supported on this GPU";
    case WS_NVML_ERROR_NO_PERMISSION:
        return "this user has no permission for the GPU";
    case WS_NVML_ERROR_DRIVER_NOT_LOADED:
        return "the NVIDIA driver is not loaded";
    case WS_NVML_ERROR_GPU_IS_LOST:
        return "the GPU is lost (it has fallen off the bus)";
    case WS_NVML_ERROR_OPERATING_SYSTEM:
        return "a cgroup or container blocks the GPU";
    case WS_NVML_ERROR_LIB_RM_VERSION_MISMATCH:
        return "the NVIDIA driver and its library are of different versions, until a reboot";
    default:
        return "NVML gave an error";
    }
}
