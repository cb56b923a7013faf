"""Attaches wattspan's integrations to Lightning's and Hugging Face's trainers."""

from __future__ import annotations

import functools
import importlib
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from wattspan._auto.guard import Hook
from wattspan._auto.session import session
from wattspan._auto.torch_hooks import state, uses_cuda

_Check = Callable[[], bool]

_trained: weakref.WeakSet[object] = weakref.WeakSet()
_ours: weakref.WeakSet[object] = weakref.WeakSet()  # the profilers and callbacks that we attached
_has_trained = False


def _around(hook: Hook, owner: type, method: str, attach: Callable[..., _Check | None]) -> None:
    """While the method runs with an integration attached, the other hooks time nothing."""
    function = getattr(owner, method)

    @functools.wraps(function)
    def attached(trainer: Any, *arguments: Any, **keywords: Any) -> Any:
        outer = state.trainer
        try:
            state.trainer = hook(attach, trainer, arguments, keywords)
            return function(trainer, *arguments, **keywords)
        finally:
            state.trainer = outer

    setattr(owner, method, attached)


def _prepare_to_train(trainer: object, config: object, *, is_trial: bool = False) -> None:
    """Each trial, and each new trainer, gets a run of its own, with its settings."""
    global _has_trained
    if _has_trained and (is_trial or trainer not in _trained):
        session.begin_anew()
    _has_trained = True
    _trained.add(trainer)
    session.describe(config or None)


def attach_to_lightning(hook: Hook, package: ModuleType) -> None:
    integration = f"wattspan.integrations.{package.__name__.partition('.')[0]}"

    def attach(trainer: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> _Check | None:
        profiler_type = importlib.import_module(integration).WattspanProfiler
        if isinstance(trainer.profiler, profiler_type) and trainer.profiler not in _ours:
            return bool
        # A trainer has one profiler. Beside the script's own, the plain hooks do the timing.
        is_free = type(trainer.profiler) is package.profilers.PassThroughProfiler
        if not (is_free or trainer.profiler in _ours) or session.timers(trains=True) is None:
            return None
        if trainer.state.fn == "fit":
            _prepare_to_train(trainer, dict((arguments or [keywords["model"]])[0].hparams))
        if is_free:
            on_gpu = trainer.strategy.root_device.type == "cuda" and not torch.version.hip
            trainer.profiler = profiler_type(sync="event" if on_gpu else None)
            _ours.add(trainer.profiler)
        return bool

    # The one method that every stage goes through, in the rank's own process.
    _around(hook, package.Trainer, "_run", attach)


def attach_to_hugging_face(hook: Hook, module: ModuleType) -> None:
    def attach(trainer: Any, *_: object) -> _Check | None:
        from wattspan.integrations.huggingface import WattspanCallback

        callbacks = trainer.callback_handler.callbacks
        callback = next((each for each in callbacks if isinstance(each, WattspanCallback)), None)
        if callback is None:
            if session.timers(trains=True) is None:
                return None
            callback = WattspanCallback(sync="event" if uses_cuda() else None)
            trainer.add_callback(callback)
            _ours.add(callback)
        recording = callback._recordings.switch_to(trainer.callback_handler)
        return functools.partial(recording.is_open, "train/forward_backward")

    def attach_to_train(trainer: Any, _: object, keywords: dict[str, Any]) -> _Check | None:
        check = attach(trainer)
        if any(callback in _ours for callback in trainer.callback_handler.callbacks):
            is_trial = keywords.get("trial") is not None
            _prepare_to_train(trainer, trainer.args.to_dict(), is_trial=is_trial)
        return check

    _around(hook, module.Trainer, "train", attach_to_train)
    _around(hook, module.Trainer, "evaluate", attach)
    _around(hook, module.Trainer, "predict", attach)
