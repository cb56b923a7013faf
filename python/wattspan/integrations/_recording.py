"""What the frameworks' adapters share: a trainer's run, and the spans that its hooks opened."""

from __future__ import annotations

import atexit
import inspect
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, Generic, Literal, TypeVar
from weakref import WeakKeyDictionary

import wattspan

Sync = bool | Literal["event"] | None

# The thread that opened each run that an adapter opened. Any other run is the user's.
_openers: WeakKeyDictionary[wattspan.Run, threading.Thread] = WeakKeyDictionary()
_opening = threading.RLock()


def _renew_lock() -> None:
    global _opening
    _opening = threading.RLock()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_renew_lock)


def _run_to_share() -> wattspan.Run | None:
    """The open run, unless it is that of a trainer on another thread, as in a sweep."""
    run = wattspan.current_run()
    here = threading.current_thread()
    return run if run is None or _openers.get(run, here) is here else None


def _arguments_to_continue(run: wattspan.Run | None) -> dict[str, Any]:
    if run is None:
        return {}
    return {"project": run.project, "dir": run.path.parent, "run_id": run.id, "resume": "auto"}


class Settings:
    """What the user gave a profiler or callback. It holds for every trainer that uses it."""

    def __init__(self, project: str | None, sync: Sync, log: bool, options: dict[str, Any]) -> None:
        # Now, rather than when the model has been loaded and training begins.
        if unknown := options.keys() - inspect.signature(wattspan.init).parameters.keys():
            raise TypeError(f"wattspan.init takes no argument {min(unknown)!r}")
        self.project = project
        self.sync = sync
        self.log = log
        self.options = options
        self._named_run: dict[str, Any] = {}
        self._pid = os.getpid()
        self._parents_run = _arguments_to_continue(_run_to_share())

    def __getstate__(self) -> dict[str, Any]:
        """A spawned rank continues the run that was open in its parent."""
        parents_run = _arguments_to_continue(_run_to_share())
        return vars(self) | {"_pid": os.getpid(), "_parents_run": parents_run}

    def open_run(self, project: str, defaults: dict[str, Any], /, **fixed: Any) -> wattspan.Run:
        """`defaults` give way to the user's arguments, and those to `fixed`."""
        inherited = self._parents_run if os.getpid() != self._pid else {}
        arguments = {"project": self.project or project, **defaults, **self.options}
        run = wattspan.init(**arguments | inherited | self._named_run | fixed)
        if self.options.get("run_id"):
            self._named_run = _arguments_to_continue(run)
        return run


class _Open(threading.local):
    def __init__(self) -> None:
        self.names: list[str] = []


class Recording:
    """Records each stage of one trainer (a fit, a test) in the user's run, else in one of its own.

    Every timer accumulates, so that however short an epoch or frequent a hook, the points stay few.
    """

    def __init__(self, settings: Settings) -> None:
        self.run: wattspan.Run | None = None
        self.active = False
        self.settings = settings
        self._owns_run = False
        self._continues: dict[str, Any] = {}
        self._timers: dict[str, wattspan.Timer] = {}
        self._open = _Open()

    def begin(self, project: str, defaults: dict[str, Any], /, **fixed: Any) -> None:
        """The arguments are those of `Settings.open_run`."""
        self._cancel_all()  # left by an exception that the framework did not report
        with _opening:
            run = _run_to_share()
            if run is not None and run._awaits_init:  # `wattspan run --auto` opened it
                if self.settings.project or self.settings.options:
                    run = None  # so that `init` takes it over
                elif config := (defaults | fixed).get("config"):
                    from wattspan._auto.session import session

                    session.describe(run, config)
            if run is None:
                run = self.settings.open_run(project, defaults, **fixed | self._continues)
                _openers[run] = threading.current_thread()
                self._continues = _arguments_to_continue(run)
                self._owns_run = True
            elif run is not self.run:
                self._owns_run = False
        if run is not self.run:
            self._timers = {}
        self.run = run
        self.active = True
        atexit.unregister(self._at_exit)
        atexit.register(self._at_exit)

    def has_own_run(self) -> bool:
        """Whether the next stage would continue a run that an earlier one opened."""
        return bool(self._continues)

    def forget_own_run(self) -> None:
        self._continues = {}

    def end(self, step: int, *, failed: bool = False) -> None:
        if self.run is None or not self.active:
            return
        self.active = False
        atexit.unregister(self._at_exit)
        if self._open.names:
            self.close(self._open.names[0], step)
        self.flush(step)
        if self._owns_run and failed:
            self.run.fail()
        elif self._owns_run:
            self.run.finish()

    def is_open(self, name: str) -> bool:
        return name in self._open.names

    def open(self, name: str, *, on_gpu: bool = False) -> bool:
        """False, with nothing done, between stages or if this thread has that span open already."""
        if self.run is None or not self.active or name in self._open.names:
            return False
        timer = self._timers.get(name)
        if timer is None:
            sync = self.settings.sync if on_gpu else None
            timer = self._timers[name] = self.run.timer(name, accumulate=True, sync=sync)
        self._open.names.append(name)
        timer.start()
        return True

    def close(self, name: str, step: int) -> None:
        """End the span, if it is open, after those inside it."""
        names = self._open.names
        while name in names:
            timer = self._timers[names.pop()]
            if timer.running:  # not if a signal handler raised between the append and the start
                timer.stop(step)

    def cancel(self, name: str) -> None:
        """Give up the span, if it is open, with those inside it. They count as no call."""
        names = self._open.names
        while name in names:
            self._timers[names.pop()].cancel()

    def count(self, **amounts: int) -> None:
        if self.run is not None and self.active:
            self.run._count_automatic(**amounts)

    def metrics_to_log(self) -> dict[str, float]:
        if self.run is None or not self.active or not self.settings.log:
            return {}
        return self.run.metrics()

    def flush(self, step: int) -> None:
        for timer in list(self._timers.values()):
            timer.flush(step)

    def abandon(self, step: int) -> None:
        """End a stage that an exception left long ago."""
        self._cancel_all()
        self.end(step, failed=True)

    def _at_exit(self) -> None:
        """After an uncaught exception the spans stay open, to show where it came from."""
        if not hasattr(sys, "last_value") or hasattr(sys, "ps1"):
            self._cancel_all()

    def _cancel_all(self) -> None:
        if self._open.names:
            self.cancel(self._open.names[0])


_Kind = TypeVar("_Kind", bound=Recording)


class Recordings(Generic[_Kind]):
    """A recording for each trainer that one profiler or callback serves, in turn or on threads."""

    def __init__(self, kind: Callable[[Settings], _Kind], settings: Settings) -> None:
        self._kind = kind
        self._settings = settings
        self._by_trainer: WeakKeyDictionary[object, _Kind] = WeakKeyDictionary()
        self._latest = kind(settings)
        self._thread = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Recordings, (self._kind, self._settings)

    @property
    def current(self) -> _Kind:
        """That of the trainer which this thread last ran, else which any thread did."""
        return getattr(self._thread, "recording", self._latest)

    def switch_to(self, trainer: object) -> _Kind:
        recording = self._by_trainer.get(trainer)
        if recording is None:
            recording = self._by_trainer[trainer] = self._kind(self._settings)
        self._thread.recording = self._latest = recording
        return recording
