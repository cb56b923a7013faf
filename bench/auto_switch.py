"""Turns the automatic timers on and off in one process, as two processes differ by more than the
timers cost."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import wattspan
from wattspan import _record
from wattspan._auto import process

_OPTIMIZER = importlib.import_module("torch.optim.optimizer")
_HOOKED: list[tuple[Any, str]] = [
    (torch.nn.Module, "_compiled_call_impl"),
    (torch.autograd, "_engine_run_backward"),
    (torch.utils.data.DataLoader, "__iter__"),
    (torch.utils.data.dataloader._BaseDataLoaderIter, "__next__"),
    (_OPTIMIZER, "_global_optimizer_pre_hooks"),
    (_OPTIMIZER, "_global_optimizer_post_hooks"),
]


class Switch:
    """Make one in a process that has had no automatic timers."""

    def __init__(self, scratch: Path) -> None:
        self._plain = [vars(owner)[name] for owner, name in _HOOKED[:-2]] + [{}, {}]
        self.run = wattspan.init("auto", dir=scratch, auto=True)
        self._hooked = [vars(owner)[name] for owner, name in _HOOKED]
        assert all(a != b for a, b in zip(self._plain, self._hooked, strict=True))

    def set(self, *, hooks: bool, sampling: bool) -> None:
        """Sampling starts anew, and so at its highest rate."""
        for (owner, name), value in zip(
            _HOOKED, self._hooked if hooks else self._plain, strict=True
        ):
            setattr(owner, name, value)
        _record.stop_sampling_sites()
        if sampling:
            _record.sample_sites(process.library_folders(), b"", b"")

    def contender(
        self, measure: Callable[[], float], *, hooks: bool, sampling: bool
    ) -> Callable[[], float]:
        def switched() -> float:
            self.set(hooks=hooks, sampling=sampling)
            return measure()

        return switched
