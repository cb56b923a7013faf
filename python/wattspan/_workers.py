"""`init(workers=True)`: the timers that fire in a DataLoader's workers.

A worker opens no file. Its spans go to the trainer through the loader's own queue, hidden in the
number of each batch, and unpickling that number stores them.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

from wattspan import _record
from wattspan._after_import import after_import
from wattspan._auto.guard import Hook
from wattspan._run import Run

_WORKER = "torch.utils.data._utils.worker"

_runs: list[Run] = []  # that asked, oldest first
_hook: Hook | None = None


def record_workers(run: Run) -> None:
    global _hook
    _runs[:] = [*(earlier for earlier in _runs if not earlier.finished), run]
    if _hook is None:
        _hook = Hook("DataLoader workers")
        after_import(_WORKER, functools.partial(_hook, _install))


def _latest_run() -> Run | None:
    return next((run for run in reversed(_runs) if not run.finished), None)


def _install(worker: Any) -> None:
    if "data_queue" not in worker._worker_loop.__code__.co_varnames[3:4]:
        raise TypeError("torch starts its workers in an unknown way")
    worker._worker_loop = _WorkerLoop(worker._worker_loop)
    ForkingPickler.register(_record.Timer, _reduce_timer)


def _reduce_timer(timer: _record.Timer) -> Any:
    """A timer in the dataset of a spawned worker. An ordinary pickle would disable it."""
    if timer.key == timer.name or _latest_run() is None:  # it belongs to no run
        return timer.__reduce__()
    options: dict[str, Any] = {"accumulate": timer.accumulate, "all_ranks": timer.all_ranks}
    return functools.partial(_record.timer, **options), (timer.name,)


class _WorkerLoop:
    """Stands in for torch's main function of a worker."""

    def __init__(self, loop: Callable[..., None] | None = None) -> None:
        self._loop = loop

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _WorkerLoop, ()

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        __import__(_WORKER)
        loop = self._loop or sys.modules[_WORKER]._worker_loop
        _record.catch_worker_spans()
        loop(*arguments[:3], _Queue(arguments[3]), *arguments[4:], **keywords)


class _Queue:
    """The worker's end of the queue of (number, batch)."""

    def __init__(self, queue: Any) -> None:
        self._queue = queue

    def __getattr__(self, name: str) -> Any:
        return getattr(self._queue, name)

    def put(self, item: tuple[Any, Any]) -> None:
        worker = sys.modules[_WORKER].get_worker_info()
        if worker and (spans := _record.take_worker_spans()):
            item = _Parcel(item[0], worker.id, spans), item[1]
        self._queue.put(item)


class _Parcel:
    def __init__(self, *contents: object) -> None:
        self._contents = contents

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return _deliver, self._contents


def _deliver(number: object, worker: int, spans: bytes) -> object:
    if run := _latest_run():
        run._add_worker_spans(worker, spans)
    return number
