"""The queries under /api. Each takes the folder and the URL's parameters, and gives JSON."""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Callable

from starlette.datastructures import QueryParams

from wattspan import _compare, _views
from wattspan._commands.tradeoff import tradeoff_json
from wattspan._viewer.folder import NoSuchRunError, RunFolder
from wattspan._viewer.replies import (
    MOST_REPLY_BYTES,
    Reply,
    encode,
    readable_changes,
    readable_summary,
    readable_timing,
    shortened,
)

ALL_RANKS = -1
AXES = {"step": 0, "time": 1, "number": 2}


Query = Callable[[RunFolder, QueryParams], str]
QUERIES: dict[str, Query] = {}


def _query(function: Query) -> Query:
    QUERIES[function.__name__] = function
    return function


class BadQueryError(Exception):
    pass


def _text(asked: QueryParams, name: str) -> str:
    if name not in asked:
        raise BadQueryError(f"{name} is missing")
    return asked[name]


def _number(
    asked: QueryParams, name: str, least: float, most: float, default: float = math.nan
) -> float:
    value = math.nan
    with contextlib.suppress(ValueError):
        value = float(asked.get(name, default))
    if not least <= value <= most:
        raise BadQueryError(f"{name} must be a number from {least:g} to {most:g}")
    return value


def _rank(asked: QueryParams) -> int:
    return int(_number(asked, "rank", ALL_RANKS, 2**31, ALL_RANKS))


def _smoothing(asked: QueryParams) -> float:
    return _number(asked, "smoothing", 0, 0.999, 0)


def _range(asked: QueryParams) -> tuple[int, float, float] | None:
    if "axis" not in asked:
        return None
    if asked["axis"] not in AXES:
        raise BadQueryError(f"axis must be one of {', '.join(AXES)}")
    start, end = (_number(asked, name, -1e19, 1e19) for name in ("start", "end"))
    return AXES[asked["axis"]], start, end


def _listed(folder: RunFolder, key: str) -> Reply:
    try:
        return {**readable_summary(folder.summary(key)[0], 4000), "key": key}
    except (OSError, ValueError) as error:
        return {"key": key, "id": key, "status": "damaged", "failure": describe(error)}


def describe(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


@_query
def runs(folder: RunFolder, asked: QueryParams) -> str:
    """As many as fit. If there are more, ask again with `after` set to the reply's `next`."""
    after = asked.get("after", "")
    rows: list[str] = []
    size, last, more = 0, None, False
    for key in folder.keys():  # noqa: SIM118
        if key <= after:
            continue
        row = encode(_listed(folder, key))
        size += len(row) + 1
        if more := size > MOST_REPLY_BYTES:
            break
        rows.append(row)
        last = key
    head = encode({"folder": str(folder.path), "next": last if more else None})
    return f'{head[:-1]},"runs":[{",".join(rows)}]}}'


@_query
def version(folder: RunFolder, asked: QueryParams) -> str:
    """A word that changes when one of the runs does, and those that are not in the folder."""
    words, missing = [], []
    for key in asked.getlist("run"):
        try:
            words.append(folder.summary(key)[1])
        except NoSuchRunError:
            missing.append(key)
        except (OSError, ValueError):
            continue  # the page's own query shows why
    return encode({"version": "".join(words), "missing": missing})


@_query
def timing(folder: RunFolder, asked: QueryParams) -> str:
    rank = _rank(asked)
    with folder.view(_text(asked, "run")) as view:
        text = _views.timing(view, rank)
    return encode(readable_timing(json.loads(text)))


def prepare_timing(folder: RunFolder, asked: QueryParams) -> None:
    """Reads the run that a Timing page's URL names, while the browser still loads the scripts.
    The page's own query meets any failure again, and shows it."""
    key = asked.get("of") or next(iter(asked.getlist("run")), "")
    with contextlib.suppress(OSError, ValueError, BadQueryError):
        folder.summary(key)
        with folder.view(key) as view:
            _views.timing(view, _rank(asked))


@_query
def epochs(folder: RunFolder, asked: QueryParams) -> str:
    rank, depth = _rank(asked), int(_number(asked, "per", 0, 2**31, 0))
    with folder.view(_text(asked, "run")) as view:
        return _views.epochs(view, rank, asked.getlist("timer"), depth)


@_query
def metadata(folder: RunFolder, asked: QueryParams) -> str:
    rank = _rank(asked)
    with folder.view(_text(asked, "run")) as view:
        return encode({"keys": json.loads(_views.metadata_keys(view, rank))})


@_query
def groups(folder: RunFolder, asked: QueryParams) -> str:
    rank, key = _rank(asked), _text(asked, "by")
    with folder.view(_text(asked, "run")) as view:
        return _views.groups(view, rank, key)


@_query
def timeline(folder: RunFolder, asked: QueryParams) -> str:
    start, end = (_number(asked, name, -1e9, 1e9) for name in ("start", "end"))
    pixels = int(_number(asked, "pixels", 1, 16384))
    first = int(_number(asked, "first", 0, 2**31, 0))
    with folder.view(_text(asked, "run")) as view:
        return _views.timeline(view, start, end, pixels, first)


@_query
def charts(folder: RunFolder, asked: QueryParams) -> str:
    rank = _rank(asked)
    with folder.view(_text(asked, "run")) as view:
        reply = json.loads(_views.charts(view, rank))
    return encode(shortened({**reply, "summary": readable_summary(reply["summary"], 0)}))


@_query
def scalar(folder: RunFolder, asked: QueryParams) -> str:
    arguments = _rank(asked), _text(asked, "key"), _smoothing(asked), _range(asked)
    with folder.view(_text(asked, "run")) as view:
        return _views.scalar(view, *arguments)


@_query
def power(folder: RunFolder, asked: QueryParams) -> str:
    arguments = int(_number(asked, "channel", 0, 2**31)), _smoothing(asked), _range(asked)
    with folder.view(_text(asked, "run")) as view:
        return _views.power(view, *arguments)


@_query
def joules(folder: RunFolder, asked: QueryParams) -> str:
    rank, smoothing = _rank(asked), _smoothing(asked)
    with folder.view(_text(asked, "run")) as view:
        return _views.joules(view, rank, asked.getlist("timer"), smoothing)


@_query
def diff(folder: RunFolder, asked: QueryParams) -> str:
    keys = {side: _text(asked, side) for side in ("base", "new")}
    base, new = map(folder.checked_path, keys.values())
    reply = json.loads(_compare.diff(base, new, asked.get("per")))
    reply["config"] = readable_changes(reply["config"])
    for side, key in keys.items():
        reply[side]["estimated"] = folder.summary(key)[0]["run"]["estimated"]
    return encode(shortened(reply))


@_query
def tradeoff(folder: RunFolder, asked: QueryParams) -> str:
    keys, eta = asked.getlist("run"), _number(asked, "eta", 0, 1, 0.5)
    paths = [folder.checked_path(key) for key in keys]
    reply = json.loads(tradeoff_json(paths, eta, by=asked.getlist("by")))
    reply["unused"] = reply.pop("left_out")  # `left_out` is what a reply loses to fit
    reply["estimated"] = any(_listed(folder, key).get("estimated") for key in keys)
    return encode(shortened(reply))


@_query
def matching(folder: RunFolder, asked: QueryParams) -> str:
    paths = {}
    for key in folder.keys():  # noqa: SIM118
        with contextlib.suppress(OSError, ValueError):
            paths[key] = folder.checked_path(key)
    keys = list(paths)
    found = _compare.matching(list(paths.values()), asked.getlist("where"))
    return encode({"runs": [keys[index] for index in found]})


@_query
def total(folder: RunFolder, asked: QueryParams) -> str:
    paths = [folder.checked_path(key) for key in asked.getlist("run")]
    return encode(shortened(json.loads(_compare.total(paths, math.nan, math.nan, math.nan))))
