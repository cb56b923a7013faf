"""The GPU, through the torch that the user has imported, if any.

Nothing here may start CUDA, which breaks the program's later forks. `torch.cuda.is_available()`
does, and so does every question about a device until `is_initialized()` is true.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from wattspan._interrupts import is_interrupt
from wattspan._record import gpu_in_use


def _started(cuda: Any) -> Callable[[], bool]:
    return getattr(cuda, "is_initialized", lambda: True)


def synchronize() -> str | None:
    """Wait for the GPU's queued work. Returns what went wrong, if anything did."""
    try:
        cuda = getattr(sys.modules.get("torch"), "cuda", None)
        if cuda is None or not _started(cuda)():
            return None
        current = getattr(cuda, "current_device", int)()
        device = gpu_in_use(current)
        # With no context nothing is queued, and a wait would break a graph's capture.
        if device < 0 or getattr(cuda, "is_current_stream_capturing", bool)() is True:
            return None
        if device == current:
            cuda.synchronize()
        else:
            cuda.synchronize(device)
    except Exception as error:
        if is_interrupt(error):
            raise
        return ascii(error)
    return None


def stream_getters() -> tuple[Callable[[], bool], Callable[[], int], Callable[[int], int]] | None:
    """Functions for whether CUDA has started, the current device, and a device's current stream.

    None if torch is not built for CUDA.
    """
    torch = sys.modules["torch"]
    cuda = torch.cuda
    if getattr(getattr(torch, "version", None), "cuda", "unknown") is None:
        return None
    try:
        # These run no Python frame and make no object, unlike their public twins.
        return _started(cuda), torch._C._cuda_getDevice, torch._C._cuda_getCurrentRawStream
    except AttributeError as error:
        if is_interrupt(error):
            raise
        return _started(cuda), cuda.current_device, lambda gpu: cuda.current_stream(gpu).cuda_stream
