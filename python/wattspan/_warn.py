"""Warnings that point at the user's line."""

from __future__ import annotations

import sys
import warnings


def warn(message: str) -> None:
    frame = sys._getframe()
    level = 1
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] == "wattspan":
        frame = frame.f_back
        level += 1
    warnings.warn(f"wattspan: {message}", RuntimeWarning, stacklevel=level)
