"""A report as a piece of plain HTML, for a notebook. It has no script and no style sheet, takes the
colours around it, and needs no extra."""

from __future__ import annotations

import json
import os
from html import escape

from wattspan import _views
from wattspan._viewer.replies import Reply, shortened
from wattspan._views import show_joules, show_percent, show_seconds

MOST_ROWS = 100
HEADINGS = ["Timer", "Calls", "Mean", "p95", "Total", "Self", "Share", "Joules"]
LEFT = "text-align:left;white-space:nowrap"
RIGHT = "text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums"
BAR = "background:linear-gradient(to right,#4a7fe840 {:.0%},transparent 0);min-width:6em"


def _text(text: str) -> str:
    """Notebooks typeset what lies between dollars or brackets, unless an element divides it."""
    return escape(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def _joules(value: float | None, estimated: bool, coarse: bool = False) -> str:
    return "-" if value is None else "~" * estimated + show_joules(value) + "*" * coarse


def _cells(timer: Reply, estimated: bool) -> list[str]:
    name = _text(timer["name"]) + " [gpu]" * (timer["clock"] == "gpu")
    return [
        "&emsp;" * (len(timer["path"]) - 1) + name,
        f"{timer['calls']:,}",
        *(show_seconds(timer[figure]) for figure in ("mean", "p95", "total", "self")),
        show_percent(timer["share"]),
        _joules(timer["joules"], estimated, timer["coarse"]),
    ]


def _row(tag: str, cells: list[str], share: float | None, styled: bool) -> str:
    styles = [LEFT, *[RIGHT] * 7]
    if share is not None:
        styles[6] += ";" + BAR.format(share)
    tags = [f'<{tag} style="{style}">' if styled else f"<{tag}>" for style in styles]
    return f"<tr>{''.join(f'{a}{b}</{tag}>' for a, b in zip(tags, cells, strict=True))}</tr>"


def _table(report: Reply, styled: bool) -> str:
    estimated = report["estimated"]
    untimed = report["untimed"]
    rest = show_seconds(untimed["seconds"])
    rows = [_row("td", _cells(t, estimated), t["share"], styled) for t in report["timers"]]
    last = ["<i>untimed</i>", "", "", "", rest, rest, "", _joules(untimed["joules"], estimated)]
    rows.append(_row("td", last, None, styled))
    head = _row("th", HEADINGS, None, styled)
    return f"<table><thead>{head}</thead><tbody>{''.join(rows)}</tbody></table>"


def static_report(report: Reply, styled: bool = True) -> str:
    report = shortened(report, most_items=MOST_ROWS)
    facts = [report["status"], show_seconds(report["seconds"])]
    if report["joules"] is not None:
        facts.append(
            f"{_joules(report['joules'], report['estimated'])} ({report['energy_source']})"
        )
    if report["ranks"] > 1:
        facts.append(f"{report['ranks']} ranks")
    title = _text(f"{report['project']} / {report['name'] or report['id']}")
    first = [finding["message"] for finding in report["findings"]]
    first += [
        f"Rank {span['rank']} is inside {span['name']}, for {show_seconds(span['seconds'])}."
        for span in report["open"][:12]
    ]
    last = report["warnings"] + report["notes"]
    if "timers" in report["left_out"]:
        last.append(f"{report['left_out']['timers']:,} smaller timers are left out.")
    above = "".join(f"<li>{_text(line)}</li>" for line in first)
    below = "".join(f"<p><small>{_text(line)}</small></p>" for line in last)
    return (
        f"<div><p><b>{title}</b> · {' · '.join(facts)}</p>"
        f"{above and f'<ul>{above}</ul>'}{_table(report, styled)}{below}</div>"
    )


def report_html(path: str | os.PathLike[str]) -> str:
    view = _views.open(os.fsencode(path), True)
    return static_report(json.loads(_views.timing(view, -1))["report"])
