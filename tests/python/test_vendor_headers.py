"""Our own declarations of NVIDIA's interfaces, against NVIDIA's headers."""

import importlib.metadata
import os
import re

import pytest

from programs import ROOT, checked, python

pytestmark = pytest.mark.extended

NVML = """
#include <nvml.h>
typedef nvmlDevice_t ws_nvml_device;
typedef nvmlReturn_t ws_nvml_result;
typedef nvmlFieldValue_t ws_nvml_field_value;
typedef nvmlUtilization_t ws_nvml_utilization;
typedef nvmlMemory_t ws_nvml_memory;
typedef nvmlTemperature_t ws_nvml_temperature;
typedef nvmlClockType_t ws_nvml_clock_type;
typedef nvmlTemperatureSensors_t ws_nvml_temperature_sensor;
#include "sensors/nvml_api.h"
#include "format/gauges.h"
#define CHECK(member, symbol, ...) SAME(((ws_nvml *)0)->member, &symbol);
WS_NVML_FUNCTIONS(CHECK)
SAME((nvmlReturn_t)0, 0U);
#define FIELD(ours, theirs) \\
    HOLDS(offsetof(struct ws_nvml_field, ours) == offsetof(nvmlFieldValue_t, theirs)); \\
    SAME(((struct ws_nvml_field *)0)->ours, ((nvmlFieldValue_t *)0)->theirs)
FIELD(id, fieldId);
FIELD(scope, scopeId);
FIELD(type, valueType);
FIELD(result, nvmlReturn);
FIELD(value.as_unsigned, value.uiVal);
HOLDS(sizeof(struct ws_nvml_field) == sizeof(nvmlFieldValue_t));
#define USED_FIELD(ours, field, theirs, their_field) \\
    HOLDS(offsetof(struct ours, field) == offsetof(theirs, their_field)); \\
    HOLDS(sizeof(struct ours) == sizeof(theirs))
USED_FIELD(ws_nvml_percentages, gpu, nvmlUtilization_t, gpu);
USED_FIELD(ws_nvml_bytes, used, nvmlMemory_t, used);
USED_FIELD(ws_nvml_degrees, celsius, nvmlTemperature_t, temperature);
HOLDS(WS_NVML_DEGREES_VERSION == nvmlTemperature_v1);
HOLDS(WS_THROTTLE_POWER_LIMIT == nvmlClocksEventReasonSwPowerCap);
HOLDS(WS_THROTTLE_HEAT ==
      (nvmlClocksEventReasonSwThermalSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown));
HOLDS(WS_THROTTLE_HARDWARE ==
      (nvmlClocksThrottleReasonHwSlowdown | nvmlClocksThrottleReasonHwPowerBrakeSlowdown));
"""

CUDA = """
#include <cuda.h>
typedef CUcontext ws_cuda_context;
typedef CUstream ws_cuda_stream;
typedef CUevent ws_cuda_event;
typedef CUuuid ws_cuda_uuid;
typedef CUresult ws_cuda_result;
typedef CUstreamCaptureStatus ws_cuda_capture_status;
typedef CUstreamCaptureMode ws_cuda_capture_mode;
#include "sensors/cuda_api.h"
#define CHECK(member, symbol, ...) SAME(((ws_cuda *)0)->member, &symbol);
WS_CUDA_FUNCTIONS(CHECK)
SAME((CUresult)0, 0U);
SAME((CUstreamCaptureStatus)0, 0U);
SAME((CUstreamCaptureMode)0, 0U);
HOLDS(sizeof(CUuuid) == 16);
"""

CHECKS = """
#include <stddef.h>
#define WS_VENDOR_TYPES
#define HOLDS(condition) _Static_assert(condition, #condition)
#define SAME(a, b) HOLDS(__builtin_types_compatible_p(__typeof__(a), __typeof__(b)))
"""

# Prints the tables that it is given, and the ranges.
NVTX_TOOL = r"""
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static nvtxRangeId_t start(const char *name) {
    static nvtxRangeId_t id;
    fprintf(stderr, "start %d %s\n", (int)++id, name);
    return id;
}

static void end(nvtxRangeId_t id) { fprintf(stderr, "end %d\n", (int)id); }

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get) {
    const NvtxExportTableCallbacks *callbacks = get(NVTX_ETID_CALLBACKS);
    const NvtxExportTableVersionInfo *version = get(NVTX_ETID_VERSIONINFO);
    version->SetInjectionNvtxVersion(NVTX_VERSION);
    fprintf(stderr, "%zu %zu %u\n", callbacks->struct_size, version->struct_size, version->version);
    for (int module = NVTX_CB_MODULE_SIZE; module >= NVTX_CB_MODULE_CORE; module--) {
        NvtxFunctionTable table = NULL;
        unsigned size = 0;
        int known = callbacks->GetModuleFunctionTable(module, &table, &size);
        fprintf(stderr, "module %d: %d %u\n", module, known, size);
        for (unsigned slot = 1; slot < size; slot++)
            *table[slot] = NULL;
        if (module == NVTX_CB_MODULE_CORE) {
            *table[NVTX_CBID_CORE_RangeStartA] = (NvtxFunctionPointer)start;
            *table[NVTX_CBID_CORE_RangeEnd] = (NvtxFunctionPointer)end;
        }
    }
    return 1;
}
"""

NVTX_PROGRAM = """
#include <nvtx3/nvToolsExt.h>
int main(void) {
    nvtxRangeId_t load = nvtxRangeStartA("load"), step = nvtxRangeStartA("train/step");
    nvtxRangeEnd(load);
    nvtxRangeEnd(nvtxRangeStartA("forward"));
    nvtxRangeEnd(step);
}
"""

SAME_RANGES = """
    import sys, wattspan
    run = wattspan.init("nvtx", nvtx=sys.argv[1] == "argument")
    load, step = run.timer("load").start(), run.timer("train/step").start()
    load.stop()
    with run.timer("forward"):
        pass
    step.stop()
"""


def compile_with(package, header, source, *flags):
    [file] = [file for file in importlib.metadata.files(package) if file.match(header)]
    folder = str(file.locate()).removesuffix(header)
    includes = [f"-isystem{folder}", f"-I{ROOT}/src", f"-I{ROOT}/include"]
    checked(["cc", *includes, "-xc", "-", *flags], input=source)


@pytest.mark.parametrize(
    ("package", "name", "source"),
    [("nvidia-nvml-dev", "nvml", NVML), ("nvidia-cuda-runtime", "cuda", CUDA)],
    ids=["nvml", "cuda"],
)
def test_functions_constants_and_layouts_are_nvidias(package, name, source):
    ours = (ROOT / "src" / "sensors" / f"{name}_api.h").read_text()
    constants = re.findall(r"WS_((?:NVML|CUDA|CU)_\w+) = ", ours)
    assert len(constants) >= 5
    same_values = "".join(f"HOLDS((long)WS_{word} == (long){word});\n" for word in constants)
    compile_with(package, f"{name}.h", CHECKS + source + same_values, "-fsyntax-only")


def test_a_tool_sees_from_timers_what_it_sees_from_nvidias_nvtx(tmp_path):
    tool, program = tmp_path / "tool.so", tmp_path / "program"
    header = ("nvidia-nvtx", "nvtx3/nvToolsExt.h")
    compile_with(*header, NVTX_TOOL, "-shared", "-fPIC", "-o", tool)
    compile_with(*header, NVTX_PROGRAM, "-ldl", "-o", program)
    attached = os.environ | {"NVTX_INJECTION64_PATH": str(tool)}
    expected = checked([program], env=attached).stderr
    assert "start 2 train/step\nend 1\n" in expected
    assert python(SAME_RANGES, "argument", env=attached).stderr == expected
    assert python(SAME_RANGES, "", env=attached | {"WATTSPAN_NVTX": "1"}).stderr == expected
    assert python(SAME_RANGES, "", env=attached).stderr == ""
    assert python(SAME_RANGES, "argument").stderr == ""
