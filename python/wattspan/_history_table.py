"""History entries from CSV, as spreadsheets save it."""

from __future__ import annotations

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterable

from wattspan._history import FIELDS, HistoryEntry, LeaveOut, Row, checked_entry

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

_UNITS = {
    "pl": {"W": 1, "mW": 1e-3, "kW": 1e3},
    "energy": {"J": 1, "mJ": 1e-3, "kJ": 1e3, "MJ": 1e6, "Wh": 3600, "kWh": 3.6e6},
    "time": {"s": 1, "ms": 1e-3, "min": 60, "h": 3600},
}
_UNIT_WORDS = {
    "watt": "W",
    "joule": "J",
    "kilojoule": "kJ",
    "sec": "s",
    "second": "s",
    "millisecond": "ms",
    "minute": "min",
    "min": "min",
    "hr": "h",
    "hour": "h",
}
_TITLE_AND_UNIT = re.compile(r"(.*?)\s*(?:[(\[]([^()\[\]]*)[)\]])?", re.DOTALL)


def _split_title(title: str) -> tuple[str, str]:
    """The field that a title such as "Energy (kWh)" names, and its unit."""
    match = _TITLE_AND_UNIT.fullmatch(title.strip())
    assert match
    field = re.sub(r"[\s_#-]", "", match[1].lower())
    return _TITLES.get(field, field), match[2] or ""


def _fields(titles: Iterable[str]) -> list[str]:
    return [_split_title(title)[0] for title in titles]


def _find_header(lines: list[str]) -> tuple[int, str] | None:
    """The header's line number and separator."""
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            if {"bs", "energy"} <= set(_fields(line.replace('"', "").split(separator))):
                return number, separator
    return None


def _factor(name: str, unit: str) -> float | None:
    """From this unit of a column to watts, joules or seconds."""
    known = _UNITS[name]
    unit = unit.strip("()[] ").removeprefix("in ")
    unit = _UNIT_WORDS.get(unit.lower().removesuffix("s"), unit)
    alike = [factor for other, factor in known.items() if other.lower() == unit.lower()]
    return known.get(unit, alike[0] if len(alike) == 1 else None)


def _is_units_row(cells: dict[str, str]) -> bool:
    if all(cells.get(name, "").lower() in _NO_LIMIT for name in _NUMERIC):
        return True
    if any(re.search(r"\d", cells.get(name, "")) for name in ("energy", "time")):
        return False
    units = ((name, cells.get(name, "")) for name in _UNITS)
    return any(_factor(name, unit) or unit[:1] in ("(", "[") for name, unit in units)


def _factors(units: dict[str, str]) -> dict[str, float]:
    factors = {}
    for name, known in _UNITS.items():
        unit = units.get(name, "")
        if unit.strip("()[] ").lower() in _NO_LIMIT:
            continue
        if (factor := _factor(name, unit)) is None:
            raise ValueError(f"unknown unit {unit!r:.40} of {name}: use {', '.join(known)}")
        factors[name] = factor
    return factors


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that it allows."""
    cell = unicodedata.normalize("NFKC", cell)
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


def _entry(cells: dict[str, str], mark: str | None, factors: dict[str, float]) -> HistoryEntry:
    values: dict[str, object] = {"pl": None}
    for name in _NUMERIC:
        if name != "pl" or cells[name].lower() not in _NO_LIMIT:
            values[name] = _number(name, cells[name], mark) * factors.get(name, 1)
    values["reached"] = _BOOLEANS.get(cells["reached"].lower(), cells["reached"])
    return checked_entry(values)


def _setting(cell: str, mark: str | None) -> object:
    """A cell of another column, as a number where it is one."""
    if cell.isascii() and cell.isdecimal() and len(cell) < 40:
        return int(cell)
    try:
        return _number("", cell, mark)
    except ValueError:
        return cell or None


class _Table:
    """Keeps the line that is being read, for messages."""

    def __init__(self, path: str | os.PathLike[str], line: int, separator: str) -> None:
        self._path = path
        self._line = line
        self._separator = separator

    @property
    def place(self) -> str:
        return f"{self._path}, line {self._line}"

    def _lines(self, text: str) -> list[tuple[int, list[str]]]:
        """The header and the rows under it, less those that are empty or comments."""
        first = self._line
        body = text.split("\n", first - 1)[-1]
        reader = csv.reader(io.StringIO(body), delimiter=self._separator, skipinitialspace=True)
        lines = []
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[1:]) or (any(cells) and not cells[0].startswith("#")):
                lines.append((self._line, cells))
            self._line = first + reader.line_num
        self._line = first
        return lines

    def rows(self, text: str, leave_out: LeaveOut) -> list[Row]:
        (_, titles), *lines = self._lines(text) or [(0, [])]
        fields = _fields(titles)
        for name in FIELDS:
            if (count := fields.count(name)) != 1:
                raise ValueError(f"the header needs one column '{name}', and has {count}")
        factors = _factors(dict(map(_split_title, titles)))
        lines = [(line, cells) for line, cells in lines if _fields(cells) != fields]
        by_field = [dict(zip(fields, cells, strict=False)) for _, cells in lines]
        numbers = (named.get(name, "") for named in by_field for name in _NUMERIC)
        mark = _decimal_mark(numbers, self._separator)
        rows = []
        for (line, cells), named in zip(lines, by_field, strict=True):
            self._line = line
            if _is_units_row(named):
                factors |= _factors(named)
                continue
            try:
                if any(cells[len(fields) :]) or not named.keys() >= {*FIELDS}:
                    raise ValueError(f"{len(cells)} cells under a header of {len(fields)}")
                others = {
                    title: _setting(cell, mark)
                    for title, field, cell in zip(titles, fields, cells, strict=False)
                    if title and field not in FIELDS
                }
                rows.append(Row(_entry(named, mark, factors), self.place, others))
            except ValueError as error:
                leave_out(self.place, str(error))
        return rows


def parse_table(text: str, path: str | os.PathLike[str], leave_out: LeaveOut) -> list[Row]:
    """The rows under the header, which may follow a title. `path` is for messages."""
    header = _find_header(text.split("\n"))
    if header is None:
        raise ValueError(
            f"{path}, line 1: expected the CSV header {','.join(FIELDS)}, "
            "or a list of HistoryEntry(...)"
        )
    table = _Table(path, *header)
    try:
        return table.rows(text, leave_out)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{table.place}: {error}") from None
