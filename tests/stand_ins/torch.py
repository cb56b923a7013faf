"""As much of torch as wattspan looks at, over the stand-in libcuda.so.1.

Like the real one it starts CUDA, and makes a context, at the first call that needs either.
"""

import ctypes
import time
import types

driver = ctypes.CDLL("libcuda.so.1")
driver.stand_in_cuda_launch.argtypes = [ctypes.c_size_t, ctypes.c_double]
driver.stand_in_cuda_launch.restype = ctypes.c_double
driver.stand_in_cuda_last_recorded.restype = ctypes.c_double
driver.stand_in_cuda_begin_capture.argtypes = [ctypes.c_size_t]
driver.stand_in_cuda_end_capture.restype = ctypes.c_bool
driver.stand_in_cuda_is_initialised.restype = ctypes.c_bool

stream = 1
current_device = 0
waits = []  # the device of each synchronize()
_initialized = False


def _start():
    global _initialized
    _initialized = driver.cuInit(0) == 0
    return current_device


def use(device=0):
    """What a first tensor on the device does."""
    _start()
    if not driver.stand_in_cuda_contexts() >> device & 1:
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), device)


def launch(seconds):
    """Queues a kernel, and returns when it will begin."""
    use(current_device)
    return driver.stand_in_cuda_launch(stream, seconds)


def sleep_until(moment):
    time.sleep(max(0, moment - time.monotonic()))


def _synchronize(device=None):
    waits.append(current_device if device is None else device)
    use(waits[-1])
    sleep_until(driver.stand_in_cuda_launch(stream, 0))


def _stream_of(device):
    use(device)
    return stream


cuda = types.SimpleNamespace(
    is_available=lambda: driver.cuInit(0) == 0,
    is_initialized=lambda: _initialized,
    current_device=_start,
    synchronize=_synchronize,
)
_C = types.SimpleNamespace(_cuda_getDevice=_start, _cuda_getCurrentRawStream=_stream_of)
