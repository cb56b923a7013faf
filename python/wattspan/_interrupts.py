"""Telling the program's own exceptions from failures that wattspan may absorb.

Python runs a signal handler between any two bytecodes, so what the handler raises can surface
inside wattspan: a `SystemExit`, or a plain `TimeoutError` from SIGALRM. It belongs to the program.
Each `except Exception` of wattspan's therefore begins with `if is_interrupt(error): raise`.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any


def is_interrupt(error: BaseException) -> bool:
    """Whether it is meant to stop the program, or a signal handler raised it."""
    if not isinstance(error, Exception):
        return True
    handlers = _code_of_handlers()
    entry = error.__traceback__
    while entry is not None:
        if entry.tb_frame.f_code in handlers or _was_given_its_caller(entry.tb_frame):
            return True
        entry = entry.tb_next
    return False


def _code_of_handlers() -> list[object]:
    signal = sys.modules["_signal"]
    found = []
    for number in range(1, signal.NSIG):
        handler: Any = signal.getsignal(number)
        handler = getattr(handler, "func", handler)  # of a functools.partial
        found += [getattr(each, "__code__", None) for each in (handler, type(handler).__call__)]
    return found


def _was_given_its_caller(frame: FrameType) -> bool:
    """A handler that has removed itself is still known by its argument: the interrupted frame."""
    values = list(frame.f_locals.values())
    values += [item for value in values if type(value) is tuple for item in value]
    return frame.f_back is not None and any(value is frame.f_back for value in values)
