"""Time against energy, over batch sizes and power limits."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from wattspan._history import HistoryEntry
from wattspan._trials import Trial, weigh

__all__ = ["tradeoff"]
__dir__ = __all__.copy


def tradeoff(
    history: Iterable[HistoryEntry],
    *,
    eta: float = 0.5,
    max_power: float | None = None,
    baseline: tuple[int, float | None] | None = None,
) -> dict[str, Any]:
    """Return what `wattspan tradeoff --json` prints for these entries.

    Args:
        history: One entry for each training run.
        eta: `best` has the least `eta * energy + (1 - eta) * max_power * time`.
        max_power: Watts. By default the highest `pl`, which is right for one GPU.
        baseline: The batch size and power limit that `saving` is measured against.

    Raises:
        ValueError: No entry reached its target, or an entry or argument cannot be right.
    """
    trials = [Trial(entry) for entry in history]
    result: dict[str, Any] = json.loads(weigh(trials, eta, max_power, baseline)[0])
    if result["best"] is None:
        raise ValueError("no entry has a power limit, so max_power is required")
    return result
