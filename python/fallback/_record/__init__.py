"""`wattspan._record` in pure Python, for where the C core does not run. It measures, and stores
nothing. `_record.pyi` is the interface of both. Nothing here may need POSIX."""

import signal  # noqa: F401  (`_interrupts` looks for it, and not every Python loads it by itself)

from .missing import stand_in_for_extensions
from .recorder import (
    CurrentRunTimer,
    Recorder,
    count,
    current_run,
    is_disabled,
    runs_of_this_thread,
    timer,
)
from .stack import Block, NestedTimer
from .text import csv_cell
from .timers import Timer, queue_warning

__all__ = [
    "Block",
    "CurrentRunTimer",
    "NestedTimer",
    "Recorder",
    "Timer",
    "count",
    "csv_cell",
    "current_run",
    "is_disabled",
    "queue_warning",
    "runs_of_this_thread",
    "timer",
]

VERSION = "0.1.0"
HAS_CORE = False


def gpu_in_use(current: int, /) -> int:
    return current


stand_in_for_extensions()
