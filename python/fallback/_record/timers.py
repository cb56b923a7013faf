"""wattspan.Timer. Times are nanoseconds until they are returned."""

from __future__ import annotations

import math
import operator
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from time import perf_counter_ns as now
from typing import Any, NamedTuple

from wattspan._interrupts import is_interrupt
from wattspan._values import metadata_json
from wattspan._warn import warn

from .text import name_fault

# It guards all the fallback's state, as there may be no GIL. A signal handler may take it again.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )

_queued_warnings: list[str] = []


def queue_warning(message: str, /) -> None:
    _queued_warnings.append(message)


def emit_warnings() -> None:
    if _queued_warnings:
        with lock:
            messages, _queued_warnings[:] = _queued_warnings[:], []
        for message in messages:
            warn(message)


def is_usable_step(step: Any) -> bool:
    """Frameworks hand out steps as floats and tensors too. TypeError if it is no number."""
    if step is None:
        return True
    try:
        number: float = operator.index(step)
    except TypeError as error:
        if is_interrupt(error):
            raise
        if not hasattr(step, "__float__"):
            raise TypeError(f"step must be a whole number, not {step!r}") from None
        number = math.fsum([step])
    return -(2**63) <= number < 2**63


def given_options(accumulate: object, all_ranks: object, sync: object) -> dict[str, Any]:
    if isinstance(sync, str) and sync != "event":
        raise ValueError(f'sync must be True, False or "event", not {sync!r}')
    options = {"accumulate": accumulate, "all_ranks": all_ranks, "sync": sync}
    return {
        key: "event" if key == "sync" and isinstance(value, str) else bool(value)
        for key, value in options.items()
        if value is not None
    }


def _caller() -> tuple[object, object]:
    """The running thread, and its asyncio task if it has one."""
    asyncio = sys.modules.get("asyncio")
    loop = getattr(asyncio, "_get_running_loop", bool)()
    return threading.current_thread(), asyncio.current_task(loop) if asyncio and loop else None


class _Ready(NamedTuple):
    """What `async with` awaits. The span has begun or ended by then."""

    value: object

    def __await__(self) -> Generator[None, None, object]:
        yield from ()
        return self.value


class _Span(NamedTuple):
    timer: Timer
    caller: tuple[object, object]
    frame: object  # that holds the block, which tells generators apart; None after start()
    start: int

    def is_on_this_thread(self) -> bool:
        return self.caller[0] is threading.current_thread()


class Timer:
    """A named timer: a context manager, a decorator, or a handle to start and stop.

    Get one from Run.timer(), wattspan.timer() or Timer.disabled().
    """

    __module__ = "wattspan"

    def __init__(self, name: str, options: dict[str, Any], run: Any = None) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a timer's name must be a string, not {name!r}")
        if fault := name_fault(name):
            raise ValueError(f"the timer name {name!r} {fault}")
        self.name = name
        self._options = {"accumulate": False, "all_ranks": False, "sync": False} | options
        self._run = run
        self._open: dict[object, list[_Span]] = {}  # by caller, oldest first
        self._sum = 0
        self._told: set[str] = set()

    @classmethod
    def disabled(
        cls,
        name: str = "timer",
        *,
        accumulate: object = None,
        all_ranks: object = None,
        sync: object = None,
    ) -> Timer:
        """A timer that measures and logs nothing."""
        return Timer(name, given_options(accumulate, all_ranks, sync))

    def _target(self) -> Timer:
        """The timer in which a span would begin now."""
        return self

    def _holders(self) -> Iterable[Timer]:
        """The timers in which its spans may be open."""
        return (self,)

    accumulate = property(lambda self: self._target()._options["accumulate"])
    all_ranks = property(lambda self: self._target()._options["all_ranks"])
    sync = property(lambda self: self._target()._options["sync"])

    @property
    def key(self) -> str:
        run = self._target()._run
        return f"{run.prefixes['timing']}/{self.name}" if run else self.name

    @property
    def running(self) -> bool:
        return any(holder._open for holder in self._holders())

    @property
    def elapsed(self) -> float:
        span = self._find(None, lambda span: True)
        return (now() - span.start) / 1e9 if span else 0.0

    def _tell(self, mistake: str, detail: str = "") -> None:
        if mistake not in self._told:
            self._told.add(mistake)
            warn(f"timer '{self.name}' {mistake}{detail}")

    def _check_step(self, step: object) -> None:
        if not is_usable_step(step):
            self._tell("ignores a step that is not a finite number of at most 64 bits: ", f"{step}")

    def _prepare(self, options: dict[str, Any], step: object, metadata: object) -> None:
        for key, value in options.items():
            if value != self._options[key]:
                self._tell("keeps the options of its first use, and ignores this ", key)
        self._check_step(step)
        if metadata is not None:
            metadata_json(metadata, None)  # for its TypeError
        emit_warnings()

    def _wait_for_gpu(self) -> None:
        if self._options["sync"] == "event":
            self._tell('has sync="event", which needs the C core, so it keeps host time')
        elif self._options["sync"] and "torch" in sys.modules:
            from wattspan._cuda import synchronize

            if fault := synchronize():
                self._tell("could not synchronize the GPU: ", fault)

    def _find(self, frame: object, may_borrow: Callable[[_Span], bool]) -> _Span | None:
        """The caller's own span, else one of another thread or task that it may borrow. Among
        them, the latest that began in this frame, else the latest."""
        caller = _caller()
        with lock:
            tables = [holder._open for holder in self._holders()]
            own = (span for table in tables for span in table.get(caller, ()))
            spans = [span for span in own if span.frame or not frame] or [
                span
                for table in tables
                for row in table.values()
                for span in row
                if may_borrow(span)
            ]
        return max(spans, key=lambda span: (span.frame is frame, span.start), default=None)

    def _take(self, span: _Span | None) -> bool:
        """False if the span is not open."""
        with lock:
            if span is None or span not in (spans := span.timer._open.get(span.caller, [])):
                return False
            spans.remove(span)
            if not spans:
                del span.timer._open[span.caller]
            return True

    def _begin(self, frame: object) -> _Span:
        timer, caller = self._target(), _caller()
        own = () if frame else timer._open.get(caller, ())
        restarts = self._take(next((span for span in own if not span.frame), None))
        timer._wait_for_gpu()
        emit_warnings()
        with lock:
            span = _Span(timer, caller, frame, now())
            timer._open.setdefault(caller, []).append(span)
        if restarts:
            timer._tell("was started while already running, so it restarts")
        return span

    def _end(self, span: _Span | None) -> float | None:
        if span is None or not self._take(span):
            return None
        timer = span.timer
        try:
            timer._wait_for_gpu()
        finally:
            duration = now() - span.start
            with lock:
                timer._sum += duration if timer._options["accumulate"] else 0
                if timer._run:
                    timer._run._add_time(timer.name, duration)
        return duration / 1e9

    def _close(self, tell: bool) -> None:
        """For a finish."""
        was_running, self._open, self._sum = bool(self._open), {}, 0
        if was_running:
            self._told.add("was stopped without being started")
        if was_running and tell:
            queue_warning(
                f"timer '{self.name}' was still running at finish(), so that span is dropped"
            )

    def start(self) -> Timer:
        """Start a span, and return the timer."""
        self._begin(None)
        return self

    def stop(self, step: object = None) -> float:
        """Stop this thread's span, else another thread's, and return its seconds."""
        self._check_step(step)
        seconds = self._end(self._find(None, lambda span: not span.frame))
        if seconds is None:
            self._target()._tell("was stopped without being started")
        return seconds or 0.0

    def flush(self, step: object = None) -> float:
        """Return the accumulated seconds, and reset them."""
        self._check_step(step)
        timer = self._target()
        with lock:
            total, timer._sum = timer._sum, 0
        return total / 1e9

    def cancel(self) -> bool:
        """Give up this thread's span. True if there was one."""
        return self._take(self._find(None, _Span.is_on_this_thread))

    def annotate(self, /, **values: object) -> None:
        """No span is stored, so neither are the values."""
        timer = self._target()
        if timer._run and not timer._run.finished and not self._find(None, _Span.is_on_this_thread):
            timer._tell("has no span open on this thread or task, so annotate() adds nothing")

    def __enter__(self) -> Timer:
        self._begin(sys._getframe(1))
        return self

    def __exit__(self, *exception: object) -> None:
        self._end(self._find(sys._getframe(1), lambda span: bool(span.frame)))

    def __aenter__(self) -> _Ready:
        self._begin(sys._getframe(1))
        return _Ready(self)

    def __aexit__(self, *exception: object) -> _Ready:
        self._end(self._find(sys._getframe(1), lambda span: bool(span.frame)))
        return _Ready(None)

    def __call__(self, function: Any) -> Any:
        from wattspan._decorate import decorate

        return decorate(self, function, None)  # type: ignore[arg-type]

    def __copy__(self) -> Timer:
        return self

    def __deepcopy__(self, memo: object) -> Timer:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        from wattspan._decorate import as_disabled

        return as_disabled(self)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"<Timer {self.name!r}, {'running' if self.running else 'stopped'}>"
