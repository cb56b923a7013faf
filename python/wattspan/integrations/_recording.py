"""What the frameworks' adapters share: a run, and the spans that their hooks have opened in it."""

from __future__ import annotations

import atexit
import inspect
import os
import sys
import threading
from typing import Any, Literal

import wattspan

Sync = bool | Literal["event"] | None


class _Open(threading.local):
    def __init__(self) -> None:
        self.names: list[str] = []


class Recording:
    """Records each stage of a trainer (a fit, a test) in the user's run, else in one of its own.

    Every timer accumulates, so that however short an epoch or frequent a hook, the points stay few.
    """

    def __init__(self, project: str | None, sync: Sync, options: dict[str, Any]) -> None:
        # Now, rather than when the model has been loaded and training begins.
        if unknown := options.keys() - inspect.signature(wattspan.init).parameters.keys():
            raise TypeError(f"wattspan.init takes no argument {min(unknown)!r}")
        self.run: wattspan.Run | None = None
        self.active = False
        self._project = project
        self._sync = sync
        self._options = options
        self._owns_run = False
        self._continues: dict[str, Any] = {}
        self._pid = os.getpid()
        self._run_at_fork = _arguments_to_continue(wattspan.current_run())
        self._timers: dict[str, wattspan.Timer] = {}
        self._open = _Open()

    def __getstate__(self) -> dict[str, Any]:
        """A spawned rank continues the run that was open in its parent."""
        continues = _arguments_to_continue(wattspan.current_run()) or self._continues
        return {
            "arguments": (self._project, self._sync, self._options),
            "continues": continues,
            "pid": os.getpid(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Recording.__init__(self, *state["arguments"])
        if state["pid"] != os.getpid():
            self._continues = state["continues"]

    def begin(self, project: str, **defaults: Any) -> None:
        """The arguments are for `init`, and give way to the user's."""
        self._cancel_all()  # left by an exception that the framework did not report
        run = wattspan.current_run()
        if run is None:
            inherited = self._run_at_fork if os.getpid() != self._pid else {}
            arguments = {"project": self._project or project, **defaults, **self._options}
            run = wattspan.init(**arguments | inherited | self._continues)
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
            timer = self.run.timer(name, accumulate=True, sync=self._sync if on_gpu else None)
            self._timers[name] = timer
        self._open.names.append(name)
        timer.start()
        return True

    def close(self, name: str, step: int) -> None:
        """End the span, if it is open, after those inside it."""
        names = self._open.names
        while name in names:
            self._timers[names.pop()].stop(step)

    def cancel(self, name: str) -> None:
        """Give up the span, if it is open, with those inside it. They count as no call."""
        names = self._open.names
        while name in names:
            self._timers[names.pop()].cancel()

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


def _arguments_to_continue(run: wattspan.Run | None) -> dict[str, Any]:
    if run is None:
        return {}
    return {"project": run.project, "dir": run.path.parent, "run_id": run.id, "resume": "auto"}
