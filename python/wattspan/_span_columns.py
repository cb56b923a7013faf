"""A run's spans as columns, for `RunReader.spans()` and the Parquet export."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattspan import _export

ALL_RANKS = -1
_BATCH_ROWS = 1 << 16
_COLUMNS = "id parent_id name rank attempt track clock step start duration calls joules metadata"
_REALS = ("start", "duration", "joules")
_ROW = np.dtype([(name, "f8" if name in _REALS else "i8") for name in _COLUMNS.split()])


@dataclass(frozen=True)
class Batch:
    """A column of text holds indices into its entry in `texts`. Metadata is JSON or None."""

    run_id: str
    columns: dict[str, NDArray[Any]]
    texts: dict[str, Sequence[str | None]]


def each_batch(folder: str | PathLike[str], rank: int, consume: Callable[[Batch], object]) -> None:
    """There is at least one batch, though it may be empty."""

    def unpack(
        run_id: str, packed: bytearray, names: list[str], metadata: list[str | None]
    ) -> None:
        rows = np.frombuffer(packed, _ROW)
        columns = {name: rows[name].copy() for name in _COLUMNS.split()}
        consume(
            Batch(run_id, columns, {"name": names, "clock": ("host", "gpu"), "metadata": metadata})
        )

    _export.spans(folder, rank, _BATCH_ROWS, unpack)


def _parse_metadata(text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError):  # a C program may have passed any text
        return text


def read_spans(folder: str | PathLike[str], rank: int | None) -> dict[str, NDArray[Any]]:
    parts: dict[str, list[NDArray[Any]]] = {name: [] for name in _COLUMNS.split()}

    def collect(batch: Batch) -> None:
        for name, column in batch.columns.items():
            if texts := batch.texts.get(name):
                values = map(_parse_metadata, texts) if name == "metadata" else texts
                objects = np.empty(len(texts), object)
                for index, value in enumerate(values):
                    objects[index] = value
                column = objects[column]
            parts[name].append(column)

    each_batch(folder, ALL_RANKS if rank is None else rank, collect)
    return {name: np.concatenate(parts.pop(name)) for name in list(parts)}
