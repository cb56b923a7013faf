"""Which timers Lightning's profiler actions stand for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

_EPOCH = "train/epoch"
STEP = "train/step"
_OPTIMIZER = "train/optimizer"
_BACKWARD = "train/backward"
VALIDATION = "val/epoch"
SANITY_CHECK = "val/sanity_check"


class BatchCallbackMixin:
    """Shows the profiler each training batch. Lightning also tells a profiler of an exception only
    by way of a callback."""

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, index: int) -> None:
        if see_batch := getattr(trainer.profiler, "_see_batch", None):
            see_batch(batch)


@dataclass(frozen=True)
class Action:
    """What one of Lightning's actions means. Some spans have no action, and lie between two."""

    timer: str | None = None
    on_gpu: bool = False
    opens_before: str | None = None
    closes_before: str | None = None
    opens_after: str | None = None
    closes_after: tuple[str, ...] = ()


_LOOP_ACTIONS = {
    "run_training_epoch": Action(_EPOCH),
    "run_training_batch": Action(STEP, on_gpu=True),
    "save_checkpoint": Action("checkpoint"),
    "optimizer_step": Action(closes_after=(_OPTIMIZER,)),  # manual optimization
    "train_dataloader_next": Action("train/data_wait"),
    "val_next": Action("val/data_wait"),
    "test_next": Action("test/data_wait"),
    "predict_next": Action("predict/data_wait"),
}

_STRATEGY_ACTIONS = {
    # An optimizer such as L-BFGS comes back for more forward passes in the middle of its step.
    "training_step": Action("train/forward", on_gpu=True, closes_before=_OPTIMIZER),
    "backward": Action(_BACKWARD, on_gpu=True),
    "validation_step": Action("val/step", on_gpu=True),
    "test_step": Action("test/step", on_gpu=True),
    "predict_step": Action("predict/step", on_gpu=True),
    "batch_to_device": Action("to_device", on_gpu=True),
    "on_validation_end": Action(closes_after=(VALIDATION, SANITY_CHECK)),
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


def _callback_action(trainer: Any, state_key: str, hook: str) -> Action:
    """A state key holds the callback's settings. Those of one class are numbered instead."""
    matches = [callback for callback in trainer.callbacks if callback.state_key == state_key]
    theirs = [callback for callback in matches if not isinstance(callback, BatchCallbackMixin)]
    if not any(_is_overridden(callback, hook) for callback in theirs):
        return Action()
    kind = type(matches[0]).__name__
    keys = list(dict.fromkeys(c.state_key for c in trainer.callbacks if type(c).__name__ == kind))
    number = f"#{keys.index(state_key) + 1}" if len(keys) > 1 else ""
    return Action(f"callback/{kind}{number}.{hook}")


def _module_action(module: Any, hook: str) -> Action:
    if hook == "optimizer_step":
        # It encloses forward and backward. The optimizer's own work follows the hook below.
        return Action(closes_after=(_OPTIMIZER,))
    timer = f"module/{hook}" if _is_overridden(module, hook) else None
    if hook == "on_before_optimizer_step":
        return Action(timer, opens_after=_OPTIMIZER)
    if hook == "on_validation_model_eval":
        return Action(timer, opens_before=VALIDATION)
    if hook == "on_before_backward" and not module.automatic_optimization:
        return Action(timer, opens_after=_BACKWARD)
    if hook == "on_after_backward" and not module.automatic_optimization:
        return Action(timer, closes_before=_BACKWARD)
    return Action(timer)


def interpret(trainer: Any, action: str) -> Action:
    """Lightning's hooks are "[Kind]Owner.hook". What is not Lightning's keeps its name."""
    kind, _, rest = action.partition("]")
    owner, _, hook = rest.rpartition(".")
    if kind == "[Callback":
        return _callback_action(trainer, owner, hook)
    if kind == "[Strategy":
        return _STRATEGY_ACTIONS.get(hook, Action())
    if kind == "[LightningModule":
        return _module_action(trainer.lightning_module, hook)
    if kind == "[LightningDataModule":
        return Action(f"datamodule/{hook}" if _is_overridden(trainer.datamodule, hook) else None)
    known = _LOOP_ACTIONS.get(hook if kind.startswith("[_") else action)
    return known or Action(_readable(action))
