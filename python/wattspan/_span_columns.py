"""A run's spans as columns, for `RunReader.spans()` and the Parquet export."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattspan import _export

ALL_RANKS = -1
_BATCH_ROWS = 1 << 16
_SMALL_BATCH_ROWS = 1 << 13
_FIRST_TIMER = 2  # among the names, after those of the root and of lost timers
_COLUMNS = "id parent_id name rank attempt track clock step start duration calls joules metadata"
_REALS = ("start", "duration", "joules")
_FIELDS = [(name, "f8" if name in _REALS else "i8") for name in _COLUMNS.split()]


@dataclass(frozen=True)
class Batch:
    """A column of text holds indices into its entry in `texts`. Metadata is JSON or None."""

    run_id: str
    columns: dict[str, NDArray[Any]]
    texts: dict[str, Sequence[str | None]]


@dataclass(frozen=True)
class Selection:
    """The rows of one timer, or of all, that start from `start` until before `end`."""

    name: str | None = None
    start: float = -math.inf
    end: float = math.inf


_ALL_ROWS = Selection()


def each_batch(
    folder: str | PathLike[str],
    rank: int,
    consume: Callable[[Batch], object],
    selection: Selection = _ALL_ROWS,
    batch_rows: int = _BATCH_ROWS,
) -> None:
    """There is at least one batch, though it may be empty."""

    def unpack(
        run_id: str,
        packed: bytearray,
        names: list[str],
        metadata: list[str | None],
        units: list[str],
    ) -> None:
        fields = _FIELDS + [(f"work/{unit}", "f8") for unit in units]
        rows = np.frombuffer(packed, np.dtype(fields))
        columns = {name: rows[name].copy() for name, _ in fields}
        consume(
            Batch(run_id, columns, {"name": names, "clock": ("host", "gpu"), "metadata": metadata})
        )

    _export.spans(folder, rank, batch_rows, unpack, selection.name, selection.start, selection.end)


def _parse_metadata(text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError):  # a C program may have passed any text
        return text


def _objects(values: Sequence[Any]) -> NDArray[Any]:
    objects = np.empty(len(values), object)
    for index, value in enumerate(values):
        objects[index] = value
    return objects


def read_spans(
    folder: str | PathLike[str], rank: int, selection: Selection
) -> dict[str, NDArray[Any]]:
    """The columns grow in place, as joining batches at the end would need their memory twice."""
    columns: dict[str, NDArray[Any]] = {}
    objects: dict[str, NDArray[Any]] = {}

    def collect(batch: Batch) -> None:
        if not objects:
            objects.update((name, _objects(batch.texts[name])) for name in ("name", "clock"))
        objects["metadata"] = _objects([*map(_parse_metadata, batch.texts["metadata"])])
        for name, numbers in batch.columns.items():
            more = objects[name][numbers] if name in objects else numbers
            column = columns.setdefault(name, np.empty(0, more.dtype))
            size = len(column)
            column.resize(size + len(more), refcheck=False)
            column[size:] = more

    each_batch(folder, rank, collect, selection, _SMALL_BATCH_ROWS)
    if selection.name is not None and selection.name not in objects["name"].tolist():
        timers = ", ".join(map(repr, sorted(objects["name"][_FIRST_TIMER:])[:20])) or "none"
        raise KeyError(f"the run has no timer {selection.name!r}; its timers include: {timers}")
    return columns
