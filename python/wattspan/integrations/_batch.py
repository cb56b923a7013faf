"""The samples and tokens in a training batch. Only shapes are read, so no GPU is waited for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

from wattspan._interrupts import is_interrupt

_MOST_DEPTH = 8
# Sequences packed into one row: their boundaries, one more than there are samples.
_BOUNDARIES = "cu_seq_lens_q"


def batch_work(batch: object) -> dict[str, int]:
    """`samples` and `tokens`, each only if the batch shows it.

    Tokens are the elements of `input_ids`, padding included. Samples are its rows; without it,
    the length of the first array, or list of examples, in the batch.
    """
    try:
        return _measure(batch)
    except Exception as error:  # a class of the user's may mean something else by `shape`
        if is_interrupt(error):
            raise
        return {}


def _measure(batch: object) -> dict[str, int]:
    samples = None
    encoded = []
    for fields, value in _leaves(batch, _MOST_DEPTH):
        if fields is not None:
            encoded.append(fields)
        elif samples is None:
            samples = value
    if not encoded:
        # A list of mappings may be a batch's examples, or the batches of several loaders.
        unclear = isinstance(batch, list | tuple) and all(isinstance(x, Mapping) for x in batch)
        return {} if samples is None or unclear else {"samples": samples}
    tokens = sum(_elements(fields["input_ids"]) for fields in encoded)
    boundaries = encoded[0].get(_BOUNDARIES)
    rows = _rows(encoded[0]["input_ids"]) if boundaries is None else len(boundaries) - 1
    return {"samples": len(encoded) if rows is None else rows, "tokens": tokens}


def _is_array(value: object) -> bool:
    return hasattr(type(value), "shape")


def _rows(ids: Any) -> int | None:
    """None for one sequence with no batch dimension."""
    if _is_array(ids):
        return int(ids.size(0) if _is_ragged(ids) else ids.shape[0]) if ids.ndim > 1 else None
    return None if ids and isinstance(ids[0], int) else len(ids)


def _is_ragged(array: object) -> bool:
    return getattr(array, "is_nested", False) is True


def _elements(ids: Any) -> int:
    if _is_array(ids):
        return int(ids.numel() if _is_ragged(ids) else prod(ids.shape))
    return sum(map(_elements, ids)) if isinstance(ids, list | tuple) else 1


def _leaves(value: Any, depth: int) -> Iterator[tuple[Mapping[Any, Any] | None, int]]:
    """In order, each mapping that holds `input_ids`, and the length of everything else."""
    if hasattr(type(value), "num_graphs"):  # PyTorch Geometric stacks the nodes of all graphs
        yield None, value.num_graphs
    elif _is_array(value):
        if _is_ragged(value):
            yield None, value.size(0)
        elif len(value.shape):
            yield None, int(value.shape[0])
    elif depth and (fields := _fields(value)) is not None:
        ids = fields.get("input_ids")
        if _is_array(ids) or isinstance(ids, list | tuple):
            yield fields, 0
        else:
            for item in fields.values():
                yield from _leaves(item, depth - 1)
    elif depth and isinstance(value, list | tuple) and value:
        if all(isinstance(item, str | bytes | int | float) for item in value):
            yield None, len(value)
        elif _is_for_detector(value):
            yield None, len(value[0])
        else:
            for item in value:
                yield from _leaves(item, depth - 1)


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    names = getattr(type(value), "__dataclass_fields__", None)
    return None if names is None else {name: getattr(value, name, None) for name in names}


def _is_for_detector(parts: list[Any] | tuple[Any, ...]) -> bool:
    """Images of different sizes are not stacked: a list of them, and a list of their targets."""
    return (
        len(parts) == 2
        and all(isinstance(part, list | tuple) for part in parts)
        and len(parts[0]) == len(parts[1])
        and all(isinstance(target, Mapping) for target in parts[1])
    )
