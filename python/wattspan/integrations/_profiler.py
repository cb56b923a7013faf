"""Lightning's profiler actions as timers. It imports neither of Lightning's two packages."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import Any

import wattspan
from wattspan.integrations._recording import Recording, Sync

_EPOCH = "train/epoch"
_STEP = "train/step"
_OPTIMIZER = "train/optimizer"
_BACKWARD = "train/backward"
_VALIDATION = "val/epoch"
_SANITY_CHECK = "val/sanity_check"


@dataclass(frozen=True)
class _Action:
    """What one of Lightning's actions means. Some spans have no action, and lie between two."""

    timer: str | None = None
    on_gpu: bool = False
    opens_before: str | None = None
    closes_before: str | None = None
    opens_after: str | None = None
    closes_after: tuple[str, ...] = ()


_LOOP_ACTIONS = {
    "run_training_epoch": _Action(_EPOCH),
    "run_training_batch": _Action(_STEP, on_gpu=True),
    "save_checkpoint": _Action("checkpoint"),
    "optimizer_step": _Action(closes_after=(_OPTIMIZER,)),  # manual optimization
    "train_dataloader_next": _Action("train/data_wait"),
    "val_next": _Action("val/data_wait"),
    "test_next": _Action("test/data_wait"),
    "predict_next": _Action("predict/data_wait"),
}

_STRATEGY_ACTIONS = {
    # An optimizer such as L-BFGS comes back for more forward passes in the middle of its step.
    "training_step": _Action("train/forward", on_gpu=True, closes_before=_OPTIMIZER),
    "backward": _Action(_BACKWARD, on_gpu=True),
    "validation_step": _Action("val/step", on_gpu=True),
    "test_step": _Action("test/step", on_gpu=True),
    "predict_step": _Action("predict/step", on_gpu=True),
    "batch_to_device": _Action("to_device", on_gpu=True),
    "on_validation_end": _Action(closes_after=(_VALIDATION, _SANITY_CHECK)),
}

# Where the hooks that nobody has overridden are defined.
_BASE_MODULES = (".callbacks.callback", ".core.datamodule", ".core.hooks", ".core.module")


def _is_overridden(owner: object, hook: str) -> bool:
    module = getattr(getattr(owner, hook, None), "__module__", None) or ""
    return not (
        module.startswith(("lightning.", "pytorch_lightning.")) and module.endswith(_BASE_MODULES)
    )


def _readable(name: str) -> str:
    return "".join(c if c.isprintable() else " " for c in name).strip("/ ") or "action"


def _callback_action(trainer: Any, state_key: str, hook: str) -> _Action:
    """A state key holds the callback's settings. Those of one class are numbered instead."""
    matches = [callback for callback in trainer.callbacks if callback.state_key == state_key]
    if not any(_is_overridden(callback, hook) for callback in matches):
        return _Action()
    kind = type(matches[0]).__name__
    keys = list(dict.fromkeys(c.state_key for c in trainer.callbacks if type(c).__name__ == kind))
    number = f"#{keys.index(state_key) + 1}" if len(keys) > 1 else ""
    return _Action(f"callback/{kind}{number}.{hook}")


def _module_action(module: Any, hook: str) -> _Action:
    if hook == "optimizer_step":
        # It encloses forward and backward. The optimizer's own work follows the hook below.
        return _Action(closes_after=(_OPTIMIZER,))
    timer = f"module/{hook}" if _is_overridden(module, hook) else None
    if hook == "on_before_optimizer_step":
        return _Action(timer, opens_after=_OPTIMIZER)
    if hook == "on_validation_model_eval":
        return _Action(timer, opens_before=_VALIDATION)
    if hook == "on_before_backward" and not module.automatic_optimization:
        return _Action(timer, opens_after=_BACKWARD)
    if hook == "on_after_backward" and not module.automatic_optimization:
        return _Action(timer, closes_before=_BACKWARD)
    return _Action(timer)


def _interpret(trainer: Any, action: str) -> _Action:
    """Lightning's hooks are "[Kind]Owner.hook". What is not Lightning's keeps its name."""
    kind, _, rest = action.partition("]")
    owner, _, hook = rest.rpartition(".")
    if kind == "[Callback":
        return _callback_action(trainer, owner, hook)
    if kind == "[Strategy":
        return _STRATEGY_ACTIONS.get(hook, _Action())
    if kind == "[LightningModule":
        return _module_action(trainer.lightning_module, hook)
    if kind == "[LightningDataModule":
        return _Action(f"datamodule/{hook}" if _is_overridden(trainer.datamodule, hook) else None)
    known = _LOOP_ACTIONS.get(hook if kind.startswith("[_") else action)
    return known or _Action(_readable(action))


class _Depths(threading.local):
    """For each timer, its starts that found it running and so began no span."""

    def __init__(self) -> None:
        self.repeats: dict[str, int] = {}


class ProfilerMixin:
    """Times epochs, data loading, forward, backward, the optimizer, checkpoints and callbacks.

    It records in the open run. With none, it opens one by `wattspan.init(project, **options)`.
    `sync` is that of `Run.timer`, for the timers of work on the GPU.
    """

    _lightning_module: Any  # set by the Trainer before each setup
    _callback_type: type  # of the same package as the profiler

    def __init__(self, project: str | None = None, *, sync: Sync = None, **options: Any) -> None:
        self._trainer: Any = None
        super().__init__()
        self._recording = Recording(project, sync, options)
        self._actions: dict[str, _Action] = {}
        self._depths = _Depths()
        self._fitting = False
        self._epoch = 0

    @property
    def run(self) -> wattspan.Run | None:
        """The run of the latest fit, validation, test or prediction in this process."""
        return self._recording.run

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_trainer": None, "_lightning_module": None, "_depths": None}

    def setup(self, stage: str, local_rank: int | None = None, log_dir: str | None = None) -> None:
        super().setup(stage, local_rank, log_dir)  # type: ignore[misc]
        module = self._lightning_module
        trainer = module.trainer
        if not trainer.callbacks:  # we hear of an exception only when a callback is told
            trainer.callbacks.append(self._callback_type())
        self._recording.begin(
            module.__class__.__name__,
            config=dict(module.hparams) or None,
            **(
                {"rank": trainer.global_rank, "world_size": trainer.world_size}
                if trainer.world_size > 1
                else {}
            ),
        )
        stage = getattr(stage, "value", stage)
        self._trainer = trainer
        self._actions = {}
        self._depths = _Depths()
        self._fitting = stage == "fit"
        self._epoch = trainer.current_epoch
        self._recording.open(f"trainer/{stage}")

    def teardown(self, stage: str | None) -> None:
        self._end(failed=False)
        super().teardown(stage)  # type: ignore[misc]

    def __del__(self) -> None:
        """Unlike the base class's, this ends nothing: the collector may run on any thread."""

    def start(self, action_name: str) -> None:
        if self._trainer is None:
            return
        action = self._actions.get(action_name)
        if action is None:
            if action_name.endswith(".on_exception"):
                self._end(failed=True)
                return
            action = self._actions[action_name] = _interpret(self._trainer, action_name)
        if action.closes_before:
            self._recording.close(action.closes_before, self._epoch)
        if action.opens_before and self._fitting:
            self._recording.open(_SANITY_CHECK if self._trainer.sanity_checking else _VALIDATION)
        if action.timer:
            self._follow_epoch()
            if not self._recording.open(action.timer, on_gpu=action.on_gpu):
                repeats = self._depths.repeats
                repeats[action.timer] = repeats.get(action.timer, 0) + 1

    def stop(self, action_name: str) -> None:
        action = self._actions.get(action_name)
        if action is None or self._trainer is None:
            return
        if action.timer and self._depths.repeats.get(action.timer):
            self._depths.repeats[action.timer] -= 1
        elif action.timer:
            self._recording.close(action.timer, self._epoch)
        for name in action.closes_after:
            self._recording.close(name, self._epoch)
        if action.opens_after:
            self._recording.open(action.opens_after, on_gpu=True)

    def _follow_epoch(self) -> None:
        """The counter moves after the hooks that end an epoch, so they are summed with it."""
        epoch = self._trainer.current_epoch
        if epoch != self._epoch:
            self._recording.flush(self._epoch)
            self._epoch = epoch

    def _end(self, *, failed: bool) -> None:
        if self._trainer is not None:
            self._trainer = None
            self._recording.end(self._epoch, failed=failed)
