"""Names, cells and tables, by the rules of the C core."""

import re
import unicodedata

_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff]")
_FORMULA = re.compile("[\t\r]|[ \t\r\n]*[=+@＝＋－＠-]")


def name_fault(name: str) -> str | None:
    if not name.strip("/"):
        return "is only slashes" if name else "is empty"
    return "holds a control character" if _CONTROL.search(name) else None


def csv_cell(text: str, /) -> str:
    guard = "'" if _FORMULA.match(text) else ""
    return '"' + guard + text.encode(errors="replace").decode().replace('"', '""') + '"'


def show_seconds(seconds: float) -> str:
    if seconds >= 3599.5:
        return "{}h {:02}m".format(*divmod((round(seconds) + 30) // 60, 60))
    if seconds >= 59.95:
        return "{}m {:02}s".format(*divmod(round(seconds), 60))
    for scale, unit in ((1, "s"), (1e3, "ms"), (1e6, "µs"), (1e9, "ns")):
        if (value := seconds * scale) >= 0.9995:
            return f"{value:.{(value < 9.995) + (value < 99.95)}f} {unit}"
    return "0 s"


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def span_table(rows: list[tuple[str, str, str]]) -> str:
    cells = [("span", "duration", "metadata"), *rows]
    safe = [
        ["".join(c if c.isprintable() else ascii(c)[1:-1] for c in s) for s in r] for r in cells
    ]
    left, right = (max(_width(row[column]) for row in safe) for column in (0, 1))
    return "\n".join(
        f"{name}{' ' * (left - _width(name))}  {duration:>{right}}  {metadata}".rstrip()
        for name, duration, metadata in safe
    )
