"""Reading a stored run from Python."""

from __future__ import annotations

import html
import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattspan import _analysis
from wattspan._warn import warn

_EARLIEST_UNIX_TIME = 1e8  # 1973: more seconds than any run lasts


class RunReader:
    """Reads a finished, running or crashed run. Every call sees what has been written by then.

    `path` is the run's folder, or the id or name of a run in `$WATTSPAN_DIR`.
    """

    __module__ = "wattspan"  # as pickles will name it

    def __init__(self, path: str | os.PathLike[str]) -> None:
        folder, notice = _analysis.find(os.fsencode(path))
        if notice:
            warn(notice)
        self.path = Path(folder).absolute()
        self._summary = json.loads(_analysis.summary(bytes(self.path)))

    @property
    def id(self) -> str:
        return str(self._summary["id"])

    @property
    def config(self) -> dict[str, Any]:
        """The settings that were given to `init`."""
        config = json.loads(self._summary["config_json"] or "{}")
        return config if isinstance(config, dict) else {}

    def scalar_names(self, rank: int = 0) -> list[str]:
        """The keys that have points, sorted. Timer `x` is the scalar `timing/x`."""
        return sorted(json.loads(_analysis.scalar_names(bytes(self.path), rank)))

    def scalars(
        self, key: str, rank: int = 0
    ) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]:
        """Steps, Unix times and values. A timer's values are seconds, at its spans' starts."""
        steps, times, values, _ = self._points(key, rank)
        return np.frombuffer(steps, np.int64), np.frombuffer(times), np.frombuffer(values)

    def counts(self, key: str, rank: int = 0) -> NDArray[np.int64]:
        """How many spans were summed in each point of a timer's scalar."""
        counts = np.frombuffer(self._points(key, rank)[3], np.int64)
        if not counts.any():
            raise KeyError(f"{key!r} is not a timer, so it has no counts")
        return counts

    def spans(
        self,
        rank: int | None = None,
        *,
        name: str | None = None,
        start: float | None = None,
        end: float | None = None,
    ) -> dict[str, Any]:
        """A row for each span, or each group of folded calls, as columns for `pandas.DataFrame`.

        `name` keeps one timer's rows. `start` and `end` keep the rows that start in that range, and
        little else is read. They are Unix times, as in the column `start`; `end` is left out.
        """
        from wattspan._span_columns import ALL_RANKS, Selection, read_spans

        first = -math.inf if start is None else float(start)
        last = math.inf if end is None else float(end)
        if not first <= last:
            raise ValueError(f"start ({start}) must not be after end ({end})")
        if last < _EARLIEST_UNIX_TIME:
            raise ValueError(f"end ({end}) must be a Unix time, not seconds since the run began")
        selection = Selection(name, first, last)
        return read_spans(self.path, ALL_RANKS if rank is None else rank, selection)

    def report(self, rank: int | None = None) -> dict[str, Any]:
        """What `wattspan report --json` prints."""
        text = _analysis.report_json(bytes(self.path), -1 if rank is None else rank)
        report: dict[str, Any] = json.loads(text)
        return report

    def _points(self, key: str, rank: int) -> tuple[bytearray, bytearray, bytearray, bytearray]:
        columns = _analysis.points(bytes(self.path), rank, key)
        if not columns[0]:
            raise KeyError(f"rank {rank} has no scalar {key!r}; see scalar_names()")
        return columns

    def __repr__(self) -> str:
        return f"RunReader({str(self.path)!r})"

    def __str__(self) -> str:
        return _analysis.report_text(bytes(self.path))

    def _repr_html_(self) -> str:
        from wattspan._commands import CommandError

        try:
            from wattspan._viewer.page import report_html

            return report_html(self.path)
        except (ImportError, CommandError):
            return f"<pre>{html.escape(str(self))}</pre>"
