"""The recorder's intervals as the flat dicts that experiment trackers take."""

from __future__ import annotations

import functools
import math
import re

_MOST_KEY_LENGTH = 250


@functools.lru_cache(maxsize=4096)
def _key(figure: str, name: str) -> str:
    """MLflow raises on most punctuation, on a long key, and on one that is no clean path."""
    key = re.sub(r"[^\w./: -]", "_", f"wattspan/{figure}/{name}")[:_MOST_KEY_LENGTH]
    return "/".join(part for part in key.split("/") if part.strip("."))


def _add(sums: dict[str, float], key: str, value: float) -> None:
    sums[key] = sums.get(key, 0.0) + value


class Metrics:
    """A sensor is read some ten times a second, so a short interval may have no reading. Its
    energy then comes with a later one's, and is divided by the time and work of both."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._work: dict[str, float] = {}

    def flatten(
        self, seconds: float, joules: float, timers: dict[str, float], work: dict[str, float]
    ) -> dict[str, float]:
        """`joules` is NaN if no reading came."""
        figures = {"wattspan/seconds": seconds}
        for name, total in timers.items():
            _add(figures, _key("timer_seconds", name), total)
        self._seconds += seconds
        for unit, amount in work.items():
            _add(self._work, unit, amount)
            if seconds:
                _add(figures, _key("per_second", unit), amount / seconds)
        if not math.isnan(joules):
            figures["wattspan/joules"] = joules
            if self._seconds:
                figures["wattspan/watts"] = joules / self._seconds
            for unit, amount in self._work.items():
                if amount:
                    figures[_key("joules_per", unit)] = joules / amount
            self._seconds, self._work = 0.0, {}
        return {key: value for key, value in figures.items() if math.isfinite(value)}
