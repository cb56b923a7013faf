"""Shapes the analysis's JSON for the page. No figure is worked out here."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from typing import Any

Reply = dict[str, Any]

MOST_REPLY_BYTES = 1_900_000
LONGEST_VALUE = 2000
SUMMARY_FIGURES = ["status", "start", "seconds", "ranks", "attempts", "joules", "estimated"]


def encode(reply: object) -> str:
    return json.dumps(reply, separators=(",", ":"), allow_nan=False)


def _clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _flatten(value: object, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and (value or not name):
        for key, item in value.items():
            yield from _flatten(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list) and not name:
        yield from (("", _as_text(item)) for item in value)
    else:
        yield name, _as_text(value)


def _entries(stored: str | None, room: int) -> list[tuple[str, str]]:
    """Stored JSON as names and texts, so that the browser rounds no seed. A C program may have
    stored anything, and what is not JSON is shown as it is."""
    try:
        entries = list(_flatten(json.loads(stored))) if stored else []
    except (ValueError, RecursionError):
        entries = [("", stored or "")]
    kept: list[tuple[str, str]] = []
    for name, text in entries:
        if room <= 0:
            return [*kept, ("", f"… and {len(entries) - len(kept)} more")]
        kept.append((_clip(name, 200), _clip(text, min(room, LONGEST_VALUE))))
        room -= sum(map(len, kept[-1])) + 8
    return kept


def readable_summary(viewed: Reply, room: int) -> Reply:
    """From ws_json_viewed_run, with config, tags and notes each cut to about `room` characters."""
    summary = viewed["run"]
    short = {name: summary[name] for name in SUMMARY_FIGURES}
    short |= {name: _clip(summary[name] or "", LONGEST_VALUE) for name in ("id", "project", "name")}
    return short | {
        "config": _entries(summary["config_json"], room),
        "tags": [text for _, text in _entries(summary["tags_json"], min(room, LONGEST_VALUE))],
        "damaged": viewed["damaged"],
        "notes": _clip(summary["notes"] or "", room),
    }


def readable_changes(config: Reply) -> Reply:
    """A diff's settings as texts, so that the browser rounds no seed."""
    return {
        key: {side: "–" if it is None else _clip(_as_text(it), 200) for side, it in sides.items()}
        for key, sides in itertools.islice(config.items(), 1000)
    }


def _larger_half(timers: list[Reply]) -> list[Reply]:
    """In their order, and none without its parent."""
    by_share = sorted(timers, key=lambda timer: -(timer["share"] or 0))
    wanted = {id(timer) for timer in by_share[: len(timers) // 2]}
    paths: set[tuple[str, ...]] = {()}
    kept = []
    for timer in timers:
        if id(timer) in wanted and tuple(timer["path"][:-1]) in paths:
            paths.add(tuple(timer["path"]))
            kept.append(timer)
    return kept


def shortened(reply: Reply, most_bytes: int = MOST_REPLY_BYTES, most_items: int = 2000) -> Reply:
    """Halves the longest lists until the reply fits, and counts in `left_out` what they lost."""
    reply = {**reply, "left_out": {}}
    lists = [name for name, value in reply.items() if isinstance(value, list)]
    while lists:
        name = max(lists, key=lambda each: len(reply[each]))
        if len(reply[name]) <= most_items:
            if len(encode(reply)) <= most_bytes:
                break
            name = max(lists, key=lambda each: len(encode(reply[each])))
        items = reply[name]
        if not items:
            break
        is_tree = name == "timers" and "share" in items[0]
        reply[name] = _larger_half(items) if is_tree else items[: len(items) // 2]
        reply["left_out"][name] = reply["left_out"].get(name, 0) + len(items) - len(reply[name])
    return reply


def readable_timing(timing: Reply) -> Reply:
    summary = readable_summary(timing["summary"], 20_000)
    rest = {**timing, "summary": summary, "report": None}
    room = MOST_REPLY_BYTES - len(encode(rest))
    return {**rest, "report": shortened(timing["report"], room)}
