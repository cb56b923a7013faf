"""The GPU, through the torch that the user has imported, if any."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any


def _cuda() -> Any:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda if cuda is not None and cuda.is_available() else None


def synchronize() -> str | None:
    """Wait for the GPU's queued work. Returns what went wrong, if anything did."""
    try:
        cuda = _cuda()
        # Before CUDA is set up nothing is queued, and a wait would break a graph's capture.
        if cuda is None or not getattr(cuda, "is_initialized", lambda: True)():
            return None
        if getattr(cuda, "is_current_stream_capturing", bool)() is not True:
            cuda.synchronize()
    except Exception as error:
        return ascii(error)
    return None


def stream_getters() -> tuple[Callable[[], int], Callable[[int], int]] | None:
    """Functions for the current device, and for its current stream's handle."""
    cuda = _cuda()
    if cuda is None:
        return None
    try:
        # These run no Python frame and make no object, unlike their public twins.
        native = sys.modules["torch"]._C
        return native._cuda_getDevice, native._cuda_getCurrentRawStream
    except AttributeError:
        return cuda.current_device, lambda device: cuda.current_stream(device).cuda_stream
