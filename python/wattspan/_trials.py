"""The inputs of a trade-off, from files and runs, in the form that the C arithmetic takes."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from wattspan import _compare
from wattspan._history import Row, parse_history, read_text
from wattspan._history_table import parse_table

_MOST_REASONS = 5


class Inputs:
    """The rows of these files, and the folders of these runs and folders of runs."""

    def __init__(self, names: Iterable[str | os.PathLike[str]] = ()) -> None:
        self.rows: list[Row] = []
        self.folders: list[str] = []
        self.left_out: list[tuple[str, str]] = []
        self.notices: list[str] = []
        for name in names:
            path = Path(name)
            if path.exists() and not path.is_dir():
                self._read(path)
            elif path.suffix in (".csv", ".py") and not path.exists():
                raise FileNotFoundError(f"{path}: no such file")
            else:
                folders, notices = _compare.gather(name)
                self.folders += folders
                self.notices += notices

    def _read(self, path: Path) -> None:
        text = read_text(path)
        is_list = path.suffix == ".py" or "HistoryEntry(" in text or text.strip() == "[]"
        parse = parse_history if is_list else parse_table
        self.rows += parse(text, path, lambda place, reason: self.left_out.append((place, reason)))


class Weighed(NamedTuple):
    json: str
    text: str
    by: list[str]
    differing: list[str]
    left_out: list[tuple[str, str]]  # each a run or a row, and the reason
    warnings: list[str]


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value


def _fields_of(row: Row) -> tuple[int, float, float, bool, float, bytes, bytes]:
    entry = row.entry
    config = json.dumps({"batch_size": entry.bs, "bs": entry.bs, "pl": entry.pl, **row.cells})
    texts = os.fsencode(row.place), config.encode()
    return entry.bs, _or_nan(entry.pl), entry.energy, entry.reached, entry.time, *texts


def weigh(
    inputs: Inputs,
    eta: float,
    max_power: float | None,
    by: Sequence[str] = (),
    baseline: Sequence[str] = (),
) -> Weighed:
    """`baseline` has a value for each key. `best` is null if it needs a `max_power`."""
    rows = [*map(_fields_of, inputs.rows)]
    found = Weighed(
        *_compare.tradeoff(inputs.folders, rows, [*by], [*baseline], eta, _or_nan(max_power))
    )
    left_out = inputs.left_out + found.left_out
    if not found.json:
        reasons = [f"{place}: {reason}" for place, reason in left_out[:_MOST_REASONS]]
        if len(left_out) > _MOST_REASONS:
            reasons.append(f"and {len(left_out) - _MOST_REASONS} more")
        raise ValueError(found.text + (". Left out: " if reasons else "") + "; ".join(reasons))
    return found._replace(left_out=left_out, warnings=found.warnings + inputs.notices)
