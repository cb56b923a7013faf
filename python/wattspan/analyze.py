"""Energy and power from power logs: Zeus's, nvidia-smi's and the others of docs/power-logs.md.

`start` and `end` are seconds from the first sample; a negative one counts back from the last.
A window that overruns the log is cut to it, and one wholly outside it is a ValueError.
"""

from __future__ import annotations

import json
import math
import os
import warnings
from datetime import datetime, timedelta
from typing import TypedDict, cast
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from wattspan import _powerlog
from wattspan._history import HistoryEntry, read_history

__all__ = ["Channel", "HistoryEntry", "PowerLog", "avg_power", "energy", "read_history"]
__dir__ = __all__.copy

HistoryEntry.__module__ = __name__  # as pickles will name it


class Channel(TypedDict):
    """One source of readings, as `wattspan energy --json` lists it."""

    name: str
    counted: bool
    samples: int
    seconds: float
    joules: float
    watts: float | None
    reason: str | None
    log: str
    format: str


class _Energy(TypedDict):
    joules: float
    watts: float | None
    seconds: float
    channels: list[Channel]
    warnings: list[str]


def _utc_offset(zone: str, unix_seconds: int) -> int | None:
    try:
        offset = datetime.fromtimestamp(unix_seconds, ZoneInfo(zone)).utcoffset()
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None
    return None if offset is None else offset // timedelta(seconds=1)


def _integrate(log: object, start: float | None, end: float | None) -> _Energy:
    if any(edge is not None and math.isnan(edge) for edge in (start, end)):
        raise ValueError("start and end must be seconds or None, not NaN")
    edges = (math.nan if edge is None else edge for edge in (start, end))
    return cast(_Energy, json.loads(_powerlog.integrate(log, *edges)))


def _mean_watts(result: _Energy) -> float:
    if result["watts"] is None:
        raise ValueError(f"{result['channels'][0]['log']}: the window holds no readings")
    return result["watts"]


def _pass_on_warnings(result: _Energy, stacklevel: int) -> None:
    for text in result["warnings"]:
        warnings.warn(f"{result['channels'][0]['log']}: {text}", RuntimeWarning, stacklevel + 1)


def _by_zeus_rule(
    logfile: str | os.PathLike[str], start: float | None, end: float | None
) -> _Energy:
    whole = start is None and end is None
    log = _powerlog.read(os.fsencode(logfile), _utc_offset, zeus_rule=True, totals_only=whole)
    result = _integrate(log, start, end)
    _pass_on_warnings(result, stacklevel=3)
    return result


def energy(
    logfile: str | os.PathLike[str], start: float | None = None, end: float | None = None
) -> float:
    """Joules by Zeus's rule: the samples inside the window, less the log's last row."""
    return _by_zeus_rule(logfile, start, end)["joules"]


_told_of_window = False


def avg_power(
    logfile: str | os.PathLike[str], start: float | None = None, end: float | None = None
) -> float:
    """Watts by Zeus's rule, over the same window as `energy`."""
    global _told_of_window
    watts = _mean_watts(_by_zeus_rule(logfile, start, end))
    if start is not None and end is not None and start > 0 and end > 0 and not _told_of_window:
        _told_of_window = True
        warnings.warn(
            "avg_power counts `end` from the log's first sample, as Zeus documents. Zeus's own "
            "avg_power counts it from `start`, so its figure differs: pass end=start + end for it",
            RuntimeWarning,
            stacklevel=2,
        )
    return watts


class PowerLog:
    """A log that is read once, and then integrated over any window by the exact rule.

    The options are those of `wattspan energy`. What was assumed or left out is in `warnings`, and
    is also issued as RuntimeWarning.
    """

    channels: list[Channel]
    warnings: list[str]

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        column: str | int | None = None,
        channel: str | int | None = None,
        unit: str | None = None,
        period: float | None = None,
        devices: int | None = None,
        tz: str | None = None,
        dates: str | None = None,
        energy: str | None = None,
    ) -> None:
        for name, value in (("period", period), ("devices", devices)):
            if value is not None and not value > 0:
                raise ValueError(f"{name} must be above 0, not {value}")
        self._log = _powerlog.read(
            os.fsencode(path),
            _utc_offset,
            column=None if column is None else str(column),
            channel=None if channel is None else str(channel),
            unit=unit,
            period=period or 0.0,
            devices=devices or 0,
            tz=None if tz is None else str(tz),
            dates=dates,
            energy=energy,
        )
        self._whole = _integrate(self._log, None, None)
        self.channels = self._whole["channels"]
        self.warnings = self._whole["warnings"]
        _pass_on_warnings(self._whole, stacklevel=2)

    def _window(self, start: float | None, end: float | None) -> _Energy:
        return self._whole if start is None and end is None else _integrate(self._log, start, end)

    def energy(self, start: float | None = None, end: float | None = None) -> float:
        """Joules. The edges are interpolated, so adjacent windows add up to the whole."""
        return self._window(start, end)["joules"]

    def avg_power(self, start: float | None = None, end: float | None = None) -> float:
        """Watts: the joules over the seconds that were integrated, which gaps are not."""
        return _mean_watts(self._window(start, end))

    def __repr__(self) -> str:
        return f"<PowerLog {self.channels[0]['log']!r}: {self._whole['joules']:.6g} J>"
