"""The automatic timers and counts of one run."""

from __future__ import annotations

import time

from wattspan._auto.batches import Batches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from wattspan import Run, Timer

DATA_WAIT = "data/wait"
TRAIN_FORWARD = "train/forward"
EVAL_FORWARD = "eval/forward"
BACKWARD = "train/backward"
OPTIMIZER = "train/optimizer"
CHECKPOINT = "checkpoint"

_SECONDS_BETWEEN_POINTS = 1.0


class SharedTimer:
    """A timer whose name the script may use too, as `timed(loader)` does."""

    def __init__(self, timer: Timer) -> None:
        self.timer = timer
        self.on_gpu = False
        self.used = False
        self._open = 0  # spans of ours, on all threads

    def start(self, seconds_ago: float = 0.0) -> bool:
        """False, with nothing done, if the script is timing the same thing itself."""
        if not self._open and self.timer.running:
            return False
        self._open += 1
        self.used = True
        self.timer._start_ago(seconds_ago)
        return True

    def stop(self) -> None:
        self._open -= 1
        if self.timer.running:  # a forked child, or a run that has ended, has no spans
            self.timer.stop()

    def cancel(self) -> None:
        self._open -= 1
        self.timer.cancel()


class Timers(dict[str, SharedTimer]):
    def __init__(self, run: Run) -> None:
        self.run = run
        self.batches = Batches()
        self._loader: dict[str, object] | None = None
        self._steps = 0
        self._point_due = time.monotonic() + _SECONDS_BETWEEN_POINTS

    def __missing__(self, name: str) -> SharedTimer:
        return self.setdefault(name, SharedTimer(self.run._automatic_timer(name)))

    def count_batches(self, *, counted_elsewhere: bool) -> None:
        trained = self.batches.backward()
        if not counted_elsewhere:
            for work in trained:
                self.run._count_automatic(**work)
        source = self.batches.trained_from
        if source and source.settings is not self._loader:
            earlier, self._loader = self._loader, source.settings
            for key, value in source.settings.items() if source.settings != earlier else ():
                if isinstance(value, int):
                    self.run._put_fact(f"loader/{key}", f"{value:d}")

    def count_step(self) -> None:
        self.run._count_automatic(steps=1)
        self._steps += 1
        if (now := time.monotonic()) >= self._point_due:
            self._point_due = now + _SECONDS_BETWEEN_POINTS
            for shared in list(self.values()):
                if shared.used:
                    shared.timer.flush(self._steps)
