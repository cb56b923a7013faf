"""(samples, tokens) of a batch. Either is 0 where it cannot be told."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator, Mapping

import torch

from wattspan.integrations._batch import batch_work

# By id, as a module's class may define equality.
_time_first: weakref.WeakValueDictionary[int, torch.nn.Module] = weakref.WeakValueDictionary()
_batch_first: weakref.WeakValueDictionary[int, torch.nn.Module] = weakref.WeakValueDictionary()


def of_batch(batch: object) -> tuple[int, int]:
    work = batch_work(batch)
    return work.get("samples", 0), work.get("tokens", 0)


def _shapes(batch: object) -> Iterator[torch.Size]:
    parts = batch if isinstance(batch, list | tuple) else (batch,)
    for part in batch.values() if isinstance(batch, Mapping) else parts:
        if isinstance(part, torch.Tensor) and not part.is_nested:
            yield part.shape


class Collated:
    """For one pass over a loader whose own `collate_fn` may put time first, as `pad_sequence` does.

    The first batch tells, as it is a full one.
    """

    def __init__(self, batch_size: int) -> None:
        self._batch_size = batch_size
        self._time_first: bool | None = None

    def __call__(self, batch: object) -> tuple[int, int]:
        samples, tokens = of_batch(batch)
        shape = next((each for each in _shapes(batch) if len(each) > 1), (0, 0))
        if self._time_first is None:
            self._time_first = samples == shape[0] != shape[1] == self._batch_size
        return shape[1] if self._time_first else samples, tokens


def _is_tracing() -> bool:
    """A tracer would record that a shape was read, and `vmap` hides the batch's dimension."""
    return (
        torch._C._get_tracing_state() is not None
        or getattr(sys.modules.get("torch.fx._symbolic_trace"), "_is_fx_tracing_flag", False)
        or torch._C._are_functorch_transforms_active()
    )


def _has_time_first_layer(module: torch.nn.Module) -> bool:
    if id(module) not in _batch_first and id(module) not in _time_first:
        found = any(vars(each).get("batch_first") is False for each in module.modules())
        (_time_first if found else _batch_first)[id(module)] = module
    return id(module) in _time_first


def of_inputs(module: torch.nn.Module, inputs: object) -> tuple[int, int]:
    """For a model's call on what came from no DataLoader."""
    if _is_tracing():
        return 0, 0
    samples, tokens = of_batch(inputs)
    # A vector may be one example, or a batch of numbers.
    is_flat = not tokens and max(map(len, _shapes(inputs)), default=2) < 2
    return 0 if is_flat or _has_time_first_layer(module) else samples, tokens
