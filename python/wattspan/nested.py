"""The stack timer: start() opens a span inside the innermost one, and stop() ends it."""

from __future__ import annotations

import os
from abc import ABCMeta
from typing import TYPE_CHECKING, Any, SupportsIndex

from . import _record
from ._values import snapshot, to_json
from ._warn import warn

if TYPE_CHECKING:
    import pandas

__all__ = ["Timer", "getTimer"]
__dir__ = __all__.copy

_COLUMNS = ("id", "name", "start", "end", "duration", "metadata")
_State = tuple[int, list[tuple[int, str, float, float | None, Any]], dict[str, Any]]


def _write(path: str | os.PathLike[str], text: str) -> None:
    with open(path, "w", encoding="utf-8", newline="") as file:
        file.write(text)


def _csv_cell(value: object) -> str:
    if isinstance(value, str):
        return _record.csv_cell(value)
    return "" if value is None else repr(value)


class _TimerClass(ABCMeta):
    """globaler also takes `Timer.enabled = False`. Here that would hide each timer's own switch."""

    def __setattr__(cls, name: str, value: object) -> None:
        if name != "enabled":
            super().__setattr__(name, value)
        elif not value:
            warn("`enabled` is ignored on the class Timer. Set it on a timer, such as getTimer()")


class Timer(_record.NestedTimer, metaclass=_TimerClass):
    """Nested spans, kept in memory. Each thread has its own stack. It needs no run."""

    def to_json(self) -> str:
        """A list of the root spans, each with its `childs`. Times are Unix seconds."""
        # Put together as text, since json recurses, and spans may nest deeper than Python can.
        parts = ["["]
        open_lists = 0
        for depth, *values in self._rows():
            parts.append("]}" * (open_lists - depth) + ("," if depth < open_lists else ""))
            span = to_json(dict(zip(_COLUMNS, values, strict=True)))
            parts.append(f'\n{"  " * min(depth + 1, 40)}{span[:-1]}, "childs": [')
            open_lists = depth + 1
        return "".join([*parts, "]}" * open_lists, "\n]" if open_lists else "]"])

    def to_list(self) -> list[dict[Any, Any]]:
        """A row for each span, parents first, with its metadata's keys beside its own."""
        rows = []
        for _, *values, kept in self._rows():
            metadata = snapshot(kept)
            row = dict(zip(_COLUMNS, (*values, metadata), strict=True))
            if isinstance(metadata, dict):
                row.update({key: item for key, item in metadata.items() if key not in row})
            rows.append(row)
        return rows

    def to_csv(self) -> dict[str, list[Any]]:
        """The spans as columns, with metadata as text."""
        rows = self._rows()
        columns: dict[str, list[Any]] = {
            name: [row[index] for row in rows] for index, name in enumerate(_COLUMNS, 1)
        }
        columns["metadata"] = [str(metadata) for metadata in columns["metadata"]]
        return columns

    def to_dataframe(self) -> pandas.DataFrame:
        """The columns of `to_csv` as a pandas frame."""
        import pandas

        return pandas.DataFrame(self.to_csv())

    def save_json(self, path: str | os.PathLike[str]) -> str:
        """Write and return `to_json`."""
        text = self.to_json()
        _write(path, text)
        return text

    def save_list(self, path: str | os.PathLike[str]) -> list[dict[Any, Any]]:
        """Write `to_list` as JSON, and return it."""
        rows = self.to_list()
        _write(path, "[\n" + ",\n".join(f"  {to_json(row)}" for row in rows) + "\n]\n")
        return rows

    def save_csv(self, path: str | os.PathLike[str]) -> dict[str, list[Any]]:
        """Write `to_csv` as CSV with a header, and return it."""
        columns = self.to_csv()
        lines = (",".join(map(_csv_cell, row)) for row in zip(*columns.values(), strict=True))
        _write(path, "".join(f"{line}\n" for line in (",".join(columns), *lines)))
        return columns

    def __getstate__(self) -> _State:
        spans, lineage = {}, [0]
        for depth, number, name, start, _, duration, metadata in self._rows():
            lineage[depth + 1 :] = [number]
            spans[number] = (lineage[depth], name, start, duration, metadata)
        attributes = vars(self) | {"enabled": self.enabled}
        return self.max_spans, [spans[number] for number in sorted(spans)], attributes

    def __setstate__(self, state: _State) -> None:
        max_spans, spans, attributes = state
        self.max_spans = len(spans)
        for span in spans:
            self._adopt(*span)
        self.max_spans = max_spans
        vars(self).update(attributes)
        self.enabled = vars(self).pop("enabled", True)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        # Protocols 0 and 1 refuse a base that is written in C.
        return super().__reduce_ex__(2)


_global_timer = Timer()
_global_timer._feed_run()


def getTimer() -> Timer:
    """The one global Timer. While a run is open, its spans also go to that run."""
    return _global_timer
