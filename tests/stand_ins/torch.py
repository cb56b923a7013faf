"""As much of torch as wattspan looks at, over the stand-in libcuda.so.1."""

import ctypes
import types

driver = ctypes.CDLL("libcuda.so.1")
driver.stand_in_cuda_launch.argtypes = [ctypes.c_size_t, ctypes.c_double]
driver.stand_in_cuda_launch.restype = ctypes.c_double
driver.stand_in_cuda_begin_capture.argtypes = [ctypes.c_size_t]
driver.stand_in_cuda_end_capture.restype = ctypes.c_bool

stream = 1


def launch(seconds):
    return driver.stand_in_cuda_launch(stream, seconds)


def _refuse_to_wait():
    raise SystemExit("something waited for the GPU")


cuda = types.SimpleNamespace(is_available=lambda: True, synchronize=_refuse_to_wait)
_C = types.SimpleNamespace(_cuda_getDevice=lambda: 0, _cuda_getCurrentRawStream=lambda _: stream)
