"""The base of wattspan.Run, which run is current, and the timers that follow it."""

from __future__ import annotations

import math
import os
import threading
import time
from collections import Counter
from collections.abc import Iterable
from time import perf_counter_ns as now
from typing import Any

from wattspan._interrupts import is_interrupt
from wattspan._warn import warn

from .missing import NO_CORE
from .text import name_fault
from .timers import Timer, emit_warnings, given_options, is_usable_step, lock

_MOST_TIMERS = 65_536
_MOST_UNITS = 256
_RANK_VARIABLES = ("RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")

_open_runs: list[Recorder] = []  # oldest first
_current_run_timers: dict[str, Timer] = {}
_has_warned = False

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open_runs.clear)


def is_disabled() -> bool:
    return os.environ.get("WATTSPAN_DISABLE", "").lower() not in ("", "0", "false", "no", "off")


def _remember(timers: dict[str, Timer], timer: Timer) -> Timer:
    """A program may make up a name for every request, so a full table forgets its idle timers."""
    if len(timers) >= _MOST_TIMERS:
        for name in [name for name, kept in timers.items() if not (kept.running or kept._sum)]:
            del timers[name]
    timers[timer.name] = timer
    return timer


def _part(argument: str, given: bytes | None, default: str) -> str:
    """One part of a path or of a scalar's key."""
    text = default if given is None else given.decode()
    if name_fault(text) or "/" in text or text != text.strip():
        raise ValueError(
            f"{argument} must not be empty, hold '/' or a control character, or begin or end with "
            f"a space: {text!r}"
        )
    return text


def _amount(value: Any) -> float:
    """NaN if it is not a number."""
    try:
        return math.fsum([value])
    except Exception as error:
        if is_interrupt(error):
            raise
        return math.nan


class Recorder:
    # In slots, so that a pickled Run leaves them behind.
    __slots__ = (
        "_all_ranks",
        "_description",
        "_said",
        "_seconds",
        "_since",
        "_thread",
        "_timers",
        "_until",
        "_users_units",
        "_work",
    )

    def __init__(self) -> None:
        raise TypeError("a Run comes from wattspan.init()")

    def __new__(cls) -> Any:
        self = super().__new__(cls)
        self._clear()
        return self

    def _clear(self) -> None:
        self._timers: dict[str, Timer] = {}
        self._all_ranks = False
        self._description: dict[str, object] = {}
        self._since: int | None = None  # the start of the interval that metrics() will give
        self._until: int | None = None
        self._seconds: Counter[str] = Counter()
        self._work: dict[tuple[str, bool], float] = {}  # by unit, and whether the user counted it
        self._users_units: set[str] = set()
        self._said: set[str] = set()

    def _open(self, **options: Any) -> None:
        global _has_warned
        ranks = (os.environ.get(name, "") for name in _RANK_VARIABLES)
        rank = (
            options["rank"] if options["has_rank"] else int(next(filter(str.isdecimal, ranks), 0))
        )
        if options["has_rank"] and not 0 <= rank < (options["world_size"] or math.inf):
            raise ValueError(f"rank must be from 0 up, and below world_size, not {rank}")
        if options["project"] == b"":
            raise ValueError("project must not be empty")
        made_id = time.strftime("%Y%m%d-%H%M%S-") + os.urandom(4).hex()
        run_id = _part("run_id", options["run_id"], os.environ.get("WATTSPAN_RUN_ID") or made_id)
        folder = os.fsdecode(options["dir"] or os.environ.get("WATTSPAN_DIR") or "wattspan-runs")
        self._description = {
            "id": run_id,
            "project": (options["project"] or b"default").decode(),
            "prefixes": {
                kind: _part(f"{kind}_prefix", options[f"{kind}_prefix"], kind)
                for kind in ("timing", "system")
            },
            "rank": rank,
            "_folder": os.path.abspath(os.path.join(folder, run_id)),
            "_stored": False,
            "_stores_scalars": rank == 0,
        }
        if not _has_warned and not is_disabled():
            _has_warned = True
            warn(f"timers measure, but no run is recorded: {NO_CORE}")
        self._all_ranks = bool(options["all_ranks"])
        self._thread = threading.current_thread()
        self._since = now()
        _open_runs.append(self)

    def _describe(self) -> dict[str, object]:
        return self._description

    @property
    def finished(self) -> bool:
        return self not in _open_runs

    def _end(self, failed: bool, at_exit: bool, /) -> None:
        with lock:
            if self.finished:
                return
            _open_runs.remove(self)
            self._until = now()
            for timer in self._timers.values():
                timer._close(tell=not failed)
            if not _open_runs:  # so that a name's options in one run do not bind the next
                _current_run_timers.clear()
                _no_run._timers.clear()
        emit_warnings()

    def flush(self) -> None:
        """There is nothing to write."""
        emit_warnings()

    def timer(
        self,
        name: str,
        step: object = None,
        *,
        accumulate: object = None,
        all_ranks: object = None,
        sync: object = None,
        metadata: object = None,
    ) -> Timer:
        """The timer of this name: the same object every time."""
        options = given_options(accumulate, all_ranks, sync)
        timer = self._timer(name, options)
        timer._prepare(options, step, metadata)
        return timer

    def _timer(self, name: str, options: dict[str, Any]) -> Timer:
        with lock:
            if isinstance(name, str) and name in self._timers:
                return self._timers[name]
            run = self if self._description else None
            return _remember(
                self._timers, Timer(name, {"all_ranks": self._all_ranks} | options, run)
            )

    def _add_time(self, name: str, nanoseconds: int) -> None:
        if not self.finished:
            has_room = name in self._seconds or len(self._seconds) < _MOST_TIMERS
            self._seconds[name if has_room else "(other)"] += nanoseconds

    def _say(self, message: str, detail: str = "") -> None:
        if message not in self._said:
            self._said.add(message)
            warn(message + detail)

    def count(self, /, *mistaken: object, **amounts: object) -> None:
        """Add work done, such as tokens=512, to the run."""
        if mistaken:
            raise TypeError("count() takes only keywords: count(tokens=512)")
        self._count(amounts, True)

    def _count_automatic(self, /, **amounts: object) -> None:
        self._count(amounts, False)

    def _count(self, amounts: dict[str, object], is_users: bool) -> None:
        for unit, value in () if self.finished else amounts.items():
            if fault := name_fault(unit):
                self._say("the name of a unit ", f"{fault}, so it is not counted")
            elif not 0 <= (amount := _amount(value)) < math.inf:
                self._say(
                    f"an amount of '{unit}' must be a finite number from 0 up, ",
                    f"so {value!a:.80} is not counted",
                )
            elif unit not in self._users_units and len(self._users_units) >= _MOST_UNITS:
                self._say(
                    f"there are over {_MOST_UNITS} distinct units, so further ones are not counted"
                )
            else:
                with lock:
                    self._users_units.update([unit] * is_users)
                    self._work[unit, is_users] = self._work.get((unit, is_users), 0) + amount

    def _take_interval(self) -> tuple[float, float, dict[str, float], dict[str, float]] | None:
        with lock:
            if self._since is None:
                return None
            end = self._until or now()
            seconds, self._since = (end - self._since) / 1e9, None if self._until else end
            timers = {name: total / 1e9 for name, total in self._seconds.items()}
            work = {
                unit: amount
                for (unit, is_users), amount in self._work.items()
                if is_users or unit not in self._users_units
            }
            self._seconds, self._work = Counter(), {}
        return seconds, math.nan, timers, work

    def _take_step(self, step: object, /) -> int:
        if (
            isinstance(step, str)
            or not math.isfinite(_amount(step or 0))
            or not is_usable_step(step)
        ):
            self._say("the step ", f"{step!a:.80} is not a finite number of at most 64 bits")
        return 0

    def _put_scalar(self, key: bytes, value: float, step: int, /) -> None:
        """`add_scalar` has checked it, and there is nowhere to store it."""


_no_run = Recorder.__new__(Recorder)


def runs_of_this_thread() -> list[Recorder]:
    return [run for run in _open_runs[::-1] if run._thread is threading.current_thread()]


def current_run() -> Recorder | None:
    return next(iter(runs_of_this_thread() or _open_runs[-1:]), None)


def count(*mistaken: object, **amounts: object) -> None:
    """Run.count() on current_run(). With no run it does nothing."""
    (current_run() or _no_run).count(*mistaken, **amounts)


class CurrentRunTimer(Timer):
    """Stands for the current run's timer of its name. A span ends in the run where it began."""

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        super().__init__(name, options)
        self._given = options
        self._targets: list[Timer] = []

    def _target(self) -> Timer:
        with lock:
            target = (current_run() or _no_run)._timer(self.name, self._given)
            self._targets = [target, *(t for t in self._targets if t._open and t is not target)]
        return target

    def _holders(self) -> Iterable[Timer]:
        self._target()
        return self._targets


def timer(
    name: str,
    step: object = None,
    *,
    accumulate: object = None,
    all_ranks: object = None,
    sync: object = None,
    metadata: object = None,
) -> Timer:
    """A timer that finds current_run() at each start. With no run it only measures."""
    options = given_options(accumulate, all_ranks, sync)
    with lock:
        found = _current_run_timers.get(name) if isinstance(name, str) else None
        if not isinstance(found, CurrentRunTimer) or not options.items() <= found._given.items():
            found = _remember(_current_run_timers, CurrentRunTimer(name, options))
    found._target()._prepare(options, step, metadata)
    return found
