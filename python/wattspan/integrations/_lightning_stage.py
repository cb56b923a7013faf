"""The stages of one Lightning Trainer as spans, counts and scalars."""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Mapping
from typing import Any

from wattspan.integrations._batch import batch_work
from wattspan.integrations._lightning_actions import (
    SANITY_CHECK,
    STEP,
    VALIDATION,
    Action,
    interpret,
)
from wattspan.integrations._recording import Recording, Settings

_MOST_HELD_ROWS = 100


class _Depths(threading.local):
    """For each timer, its starts that found it running and so began no span."""

    def __init__(self) -> None:
        self.repeats: dict[str, int] = {}


class LightningRecording(Recording):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.trainer: Any = None  # only during a stage
        self._actions: dict[str, Action] = {}
        self._depths = _Depths()
        self._fitting = False
        self._epoch = 0
        self._gets_batches = False
        self._work: dict[str, int] | None = None
        self._steps_before = 0
        self._handled: BaseException | None = None
        self._held_rows: list[tuple[dict[str, Any], int]] = []

    def begin_stage(self, module: Any, stage: str) -> None:
        trainer = module.trainer
        defaults: dict[str, Any] = {"config": dict(module.hparams) or None}
        if trainer.world_size > 1:
            defaults |= {"rank": trainer.global_rank, "world_size": trainer.world_size}
        self.begin(module.__class__.__name__, defaults)
        self.trainer = trainer
        self._actions = {}
        self._depths = _Depths()
        self._fitting = stage == "fit"
        self._epoch = trainer.current_epoch
        # A step that takes the iterator fetches batches that no hook sees.
        takes = inspect.signature(module.training_step).parameters
        self._gets_batches = "dataloader_iter" not in takes
        self.open(f"trainer/{stage}")

    def end_stage(self, *, failed: bool) -> None:
        if self.trainer is not None:
            self.trainer = self._work = self._handled = None
            self._store_held_rows()
            self.end(self._epoch, failed=failed)

    def start(self, action_name: str) -> None:
        if self.trainer is None:
            return
        action = self._actions.get(action_name)
        if action is None:
            if action_name.endswith(".on_exception"):
                self._held_rows.clear()  # the GPU may be what failed, or hang
                self.end_stage(failed=True)
                return
            action = self._actions[action_name] = interpret(self.trainer, action_name)
        if action.closes_before:
            self.close(action.closes_before, self._epoch)
        if action.opens_before and self._fitting:
            self.open(SANITY_CHECK if self.trainer.sanity_checking else VALIDATION)
        if action.timer:
            self._follow_epoch()
            if not self.open(action.timer, on_gpu=action.on_gpu):
                repeats = self._depths.repeats
                repeats[action.timer] = repeats.get(action.timer, 0) + 1

    def stop(self, action_name: str) -> None:
        action = self._actions.get(action_name)
        if action is None or self.trainer is None:
            return
        if action.timer and self._depths.repeats.get(action.timer):
            self._depths.repeats[action.timer] -= 1
        elif action.timer:
            if action.timer == STEP:
                self._count_batch()
            self.close(action.timer, self._epoch)
        for name in action.closes_after:
            self.close(name, self._epoch)
        if action.opens_after:
            self.open(action.opens_after, on_gpu=True)

    def see_batch(self, batch: object) -> None:
        """Measured before the step, which may take the batch apart."""
        if self.trainer is not None:
            self._work = batch_work(batch) if self._gets_batches else {}
            self._steps_before = self.trainer.global_step
            self._handled = sys.exc_info()[1]

    def store_metrics(self, metrics: Mapping[str, Any], step: int | None) -> None:
        """Stores a row that Lightning has given its loggers, at the step that they got.

        A logger has already waited for the values. With none, values on a GPU are held, so that
        reading them costs one wait for many rows.
        """
        if not metrics:
            return
        row = dict(metrics)
        if step is None:
            own_step = row.pop("step", None)
            batches = self.trainer.fit_loop.epoch_loop._batches_that_stepped
            step = batches if own_step is None else own_step
        self._held_rows.append((row, step))
        on_cpu = all(getattr(value, "is_cpu", True) for value in metrics.values())
        if on_cpu or self.trainer.loggers or len(self._held_rows) >= _MOST_HELD_ROWS:
            self._store_held_rows()

    def _store_held_rows(self) -> None:
        rows, self._held_rows = self._held_rows, []
        if self.run is not None:
            for row, step in rows:
                self.run.add_scalar(row, step=int(step))

    def _count_batch(self) -> None:
        """Lightning also stops an action that an exception left. That batch trained nothing."""
        work, self._work = self._work, None
        if work is not None and sys.exc_info()[1] is self._handled:
            self.count(steps=self.trainer.global_step - self._steps_before, **work)

    def _follow_epoch(self) -> None:
        """The counter moves after the hooks that end an epoch, so they are summed with it."""
        epoch = self.trainer.current_epoch
        if epoch != self._epoch:
            self.flush(self._epoch)
            self._store_held_rows()
            self._epoch = epoch
