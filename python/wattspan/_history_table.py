"""History entries from CSV, as spreadsheets save it."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Iterable

from wattspan._history import FIELDS, HistoryEntry, checked_entry

_SEPARATORS = ",;\t|"
_TITLES = {"batchsize": "bs", "powerlimit": "pl"}
_NUMERIC = ("bs", "pl", "energy", "time")
_NO_LIMIT = {"", "none", "null", "nan", "na", "n/a", "#n/a", "-"}
# Spreadsheets write booleans in the language of their user.
_TRUE = "true 1 1.0 yes y t wahr vrai verdadero verdadeiro vero waar prawda sant истина"
_FALSE = "false 0 0.0 no n f falsch faux falso onwaar fałsz falskt ложь"
_BOOLEANS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(\d+|[1-9]\d{{0,2}}([{group}\s'’]\d{{3}})+|(?=[{mark}]\d))([{mark}]\d*)?(e[-+]?\d+)?",
        re.IGNORECASE,
    )
    for mark, group in (".,", ",.")
}

_Row = tuple[int, dict[str, str]]


def _field(title: str) -> str:
    title = re.sub(r"[\s_#-]", "", title.lower())
    return _TITLES.get(title, title)


def _find_header(lines: list[str]) -> tuple[int, str, list[str]] | None:
    """The header's line number, separator and fields."""
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            fields = [_field(title) for title in line.replace('"', "").split(separator)]
            if {"bs", "energy"} <= set(fields):
                return number, separator, fields
    return None


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that it allows."""
    return {
        mark: float(re.sub(rf"[^\deE+{mark}-]", "", cell).replace(mark, "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(cell)
    }


def _decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """Settled by the cells that can be read in one way only."""
    cells = list(cells)
    marks = {mark for found in map(_readings, cells) if len(found) == 1 for mark in found}
    if len(marks) == 1:
        return marks.pop()
    return "." if separator != ";" and not any("," in cell for cell in cells) else None


def _number(name: str, cell: str, mark: str | None) -> float:
    readings = _readings(cell)
    values = set(readings.values())
    if not values:
        raise ValueError(f"{name} must be a number, not {cell!r:.40}")
    if len(values) == 1:
        return values.pop()
    if mark is None:
        raise ValueError(
            f"{name} {cell!r} may be {min(values):g} or {max(values):g}: "
            "save the file without thousands separators, or with more decimals"
        )
    return readings[mark]


def _entry(cells: dict[str, str], mark: str | None) -> HistoryEntry:
    values: dict[str, object] = {"pl": None}
    for name in _NUMERIC:
        if name != "pl" or cells[name].lower() not in _NO_LIMIT:
            values[name] = _number(name, cells[name], mark)
    values["reached"] = _BOOLEANS.get(cells["reached"].lower(), cells["reached"])
    return checked_entry(values)


class _Table:
    """Keeps the line that is being read, for messages."""

    def __init__(self, text: str, header_line: int, separator: str, fields: list[str]) -> None:
        self.line = header_line
        self._text = text
        self._separator = separator
        self._fields = fields

    def _rows(self) -> list[_Row]:
        header_line = self.line
        body = self._text.split("\n", header_line)[header_line:]
        reader = csv.reader(
            io.StringIO("".join(body)), delimiter=self._separator, skipinitialspace=True
        )
        rows = []
        self.line += 1
        for row in reader:
            cells = [cell.strip() for cell in row]
            is_comment = any(cells) and cells[0].startswith("#") and not any(cells[1:])
            if any(cells) and not is_comment and [*map(_field, cells)] != self._fields:
                named = dict(zip(self._fields, cells, strict=False))
                if any(cells[len(self._fields) :]) or not named.keys() >= {*FIELDS}:
                    raise ValueError(f"{len(cells)} cells under a header of {len(self._fields)}")
                rows.append((self.line, named))
            self.line = header_line + reader.line_num + 1
        return rows

    def entries(self) -> list[HistoryEntry]:
        for name in FIELDS:
            if (count := self._fields.count(name)) != 1:
                raise ValueError(f"the header needs one column '{name}', and has {count}")
        rows = self._rows()
        numbers = (cells[name] for _, cells in rows for name in _NUMERIC)
        mark = _decimal_mark(numbers, self._separator)
        entries = []
        for line, cells in rows:
            self.line = line
            entries.append(_entry(cells, mark))
        return entries


def parse_table(text: str, path: str | os.PathLike[str]) -> list[HistoryEntry]:
    """The entries under the header, which may follow a title. `path` is for messages."""
    header = _find_header(text.split("\n"))
    if header is None:
        raise ValueError(
            f"{path}, line 1: expected the CSV header {','.join(FIELDS)}, "
            "or a list of HistoryEntry(...)"
        )
    table = _Table(text, *header)
    try:
        return table.entries()
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}, line {table.line}: {error}") from None
