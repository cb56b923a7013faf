"""The outcomes of whole training runs, and Zeus's printed list of them."""

from __future__ import annotations

import ast
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple


@dataclass
class HistoryEntry:
    """The configuration and outcome of one training run.

    Attributes:
        bs: Batch size.
        pl: Power limit of one GPU in watts, or None if unknown.
        energy: Joules.
        reached: Whether the target metric was reached.
        time: Seconds.
    """

    bs: int
    pl: float | None
    energy: float
    reached: bool
    time: float


class Row(NamedTuple):
    """An entry, where it was read, and the other cells of its row by their titles."""

    entry: HistoryEntry
    place: str
    cells: Mapping[str, object]


# Takes the place of a row that is unusable, and the reason.
LeaveOut = Callable[[str, str], None]

FIELDS = tuple(field.name for field in fields(HistoryEntry))
_LARGEST = 2**53


def _amount(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, not {value!r:.40}")
    return int(value) if isinstance(value, Integral) else float(value)


def checked_entry(values: Mapping[str, Any]) -> HistoryEntry:
    """An entry of these fields. ValueError names the one that cannot be right."""
    bs, pl, energy, reached, time = (values[name] for name in FIELDS)
    if not 1 <= _amount("bs", bs) < _LARGEST or bs != int(bs):
        raise ValueError(f"bs must be a whole number of at least 1, not {bs!r:.40}")
    if reached not in (True, False):
        raise ValueError(f"reached must be True or False, not {reached!r:.40}")
    limit = None if pl is None else _amount("pl", pl)
    return HistoryEntry(
        int(bs), limit, _amount("energy", energy), bool(reached), _amount("time", time)
    )


def read_text(path: str | os.PathLike[str]) -> str:
    """A file's text with plain line ends. Only ASCII matters to its readers."""
    data = Path(path).read_bytes()
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return data.decode(encoding, "replace").replace("\r\n", "\n").replace("\r", "\n")


def _name_of(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _literal(node: ast.expr) -> Any:
    # NumPy 2 prints its scalars as np.float64(1.5) and np.True_.
    if isinstance(node, ast.Attribute) and node.attr in ("True_", "False_"):
        return node.attr == "True_"
    if isinstance(node, ast.Call) and len(node.args) == 1 and not node.keywords:
        kind = _name_of(node.func).rstrip("0123456789")
        if isinstance(node.func, ast.Attribute) and kind in ("float", "int", "uint"):
            node = node.args[0]
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise ValueError(f"{ast.unparse(node):.40} is not a plain value") from None


def _entry(node: ast.expr) -> HistoryEntry:
    if not isinstance(node, ast.Call) or _name_of(node.func) != "HistoryEntry":
        raise ValueError(f"expected HistoryEntry(...), not {ast.unparse(node):.40}")
    names = [*FIELDS[: len(node.args)], *(keyword.arg or "**" for keyword in node.keywords)]
    values = [*node.args, *(keyword.value for keyword in node.keywords)]
    if sorted(names) != sorted(FIELDS) or len(values) != len(FIELDS):
        raise ValueError(f"HistoryEntry takes {', '.join(FIELDS)}; this has {', '.join(names)}")
    return checked_entry(dict(zip(names, map(_literal, values), strict=True)))


def parse_history(
    text: str, path: str | os.PathLike[str], leave_out: LeaveOut | None = None
) -> list[Row]:
    """The entries of a printed list. Without `leave_out`, an unusable one is an error."""
    line = text.count("\n", 0, max(text.find("\0"), 0)) + 1
    try:
        body = ast.parse(text).body
        for statement in body:
            line = statement.lineno
            listed = statement.value if isinstance(statement, ast.Expr | ast.Assign) else None
            if len(body) == 1 and isinstance(listed, ast.List):
                break
        else:
            raise ValueError("expected one list of HistoryEntry(...) and nothing else")
        entries = []
        for node in listed.elts:
            line = node.lineno
            try:
                entries.append(Row(_entry(node), f"{path}, line {line}", {}))
            except (ValueError, OverflowError) as error:
                if leave_out is None:
                    raise
                leave_out(f"{path}, line {line}", str(error))
    except SyntaxError as error:
        raise ValueError(f"{path}, line {error.lineno or line}: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise ValueError(f"{path}, line {line}: nested too deeply") from None
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{path}, line {line}: {error}") from None
    return entries


def read_history(path: str | os.PathLike[str]) -> list[HistoryEntry]:
    """Read a printed list of `HistoryEntry` (Zeus's `history.py`) without executing it.

    Raises:
        ValueError: The file holds anything else. The message names the line.
    """
    return [row.entry for row in parse_history(read_text(path), path)]
