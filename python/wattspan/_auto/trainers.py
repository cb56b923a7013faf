"""Attaches wattspan's integrations to Lightning's and Hugging Face's trainers."""

from __future__ import annotations

import functools
import importlib
import threading
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any, Literal

import torch

from wattspan import _record
from wattspan._auto.guard import Hook
from wattspan._auto.session import session
from wattspan._auto.torch_hooks import find_timers

# What `attach` gives: None if no integration is attached. Else False, or a function that says when
# the plain hooks are to time the forward and backward passes all the same.
_Check = Callable[[], bool | None] | Literal[False]
_Attach = Callable[[Any, dict[str, Any]], _Check | None]

_ours: weakref.WeakSet[object] = weakref.WeakSet()  # the profilers and callbacks that we attached
_trained: weakref.WeakSet[object] = weakref.WeakSet()
_has_trained = False
_threads_in_trainers: list[int] = []


def _around(hook: Hook, owner: type, method: str, attach: _Attach) -> None:
    function = getattr(owner, method)

    @functools.wraps(function)
    def attached(trainer: Any, *arguments: Any, **keywords: Any) -> Any:
        outer = _record.swap_trainer(None)
        _threads_in_trainers.append(threading.get_ident())
        try:
            _record.swap_trainer(hook(attach, trainer, keywords))
            return function(trainer, *arguments, **keywords)
        finally:
            _record.swap_trainer(outer)
            _threads_in_trainers.remove(threading.get_ident())

    setattr(owner, method, attached)


def _prepare_to_train(trainer: object, *, is_trial: bool = False) -> None:
    """Each trial, and each new trainer, gets a run of its own."""
    global _has_trained
    had_trained, _has_trained = _has_trained, True
    is_nested = _threads_in_trainers.count(threading.get_ident()) > 1
    if had_trained and (is_trial or trainer not in _trained) and not is_nested:
        session.begin_anew(others_train=len(_threads_in_trainers) > 1)
    _trained.add(trainer)


def _sync(device: torch.device) -> Any:
    return "event" if device.type == "cuda" and not torch.version.hip else None


def attach_to_lightning(hook: Hook, package: ModuleType) -> None:
    integration = f"wattspan.integrations.{package.__name__.partition('.')[0]}"

    def attach(trainer: Any, _: object) -> _Check | None:
        profiler_type = importlib.import_module(integration).WattspanProfiler
        is_attached = isinstance(trainer.profiler, profiler_type)
        if is_attached and trainer.profiler not in _ours:
            return False
        # A trainer has one profiler. Beside another, the plain hooks do the timing.
        is_free = type(trainer.profiler) is package.profilers.PassThroughProfiler
        if not (is_free or is_attached) or not find_timers(trains=True):
            return False if is_attached else None
        if trainer.state.fn == "fit":
            _prepare_to_train(trainer)
        if is_free:
            trainer.profiler = profiler_type(sync=_sync(trainer.strategy.root_device))
            _ours.add(trainer.profiler)
        return False

    # The one method that every stage goes through, in the rank's own process.
    _around(hook, package.Trainer, "_run", attach)


def attach_to_hugging_face(hook: Hook, module: ModuleType) -> None:
    def attach(trainer: Any, keywords: dict[str, Any], *, fits: bool) -> _Check | None:
        from wattspan.integrations.huggingface import WattspanCallback

        callbacks = trainer.callback_handler.callbacks
        callback = next((each for each in callbacks if isinstance(each, WattspanCallback)), None)
        if callback is None:
            if not find_timers(trains=True):
                return None
            callback = WattspanCallback(sync=_sync(trainer.args.device))
            trainer.add_callback(callback)
            _ours.add(callback)
        if fits and callback in _ours:
            _prepare_to_train(trainer, is_trial=keywords.get("trial") is not None)
        recording = callback._recordings.switch_to(trainer.callback_handler)
        return functools.partial(hook, recording.is_open, "train/forward_backward")

    for method in ("train", "evaluate", "predict"):
        _around(hook, module.Trainer, method, functools.partial(attach, fits=method == "train"))
