"""Warnings that point at the user's line."""

from __future__ import annotations

import sys
import warnings
from types import FrameType

_NOT_THE_USERS = ("wattspan", "contextlib")


def warn(message: str) -> None:
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _NOT_THE_USERS:
        frame = frame.f_back
        level += 1
    warnings.warn(f"wattspan: {message}", RuntimeWarning, stacklevel=level)
