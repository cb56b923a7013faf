"""Time against energy, over batch sizes and power limits."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from typing import Any

from wattspan._history import FIELDS, HistoryEntry, Row, checked_entry
from wattspan._trials import Inputs, weigh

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
        ValueError: No entry reached its target, an entry or argument cannot be right, or
            `best` needs a `max_power`.
    """
    inputs = Inputs()
    for index, given in enumerate(history):
        try:
            entry = checked_entry({name: getattr(given, name) for name in FIELDS})
        except ValueError as error:
            raise ValueError(f"entry {index}: {error}") from None
        inputs.rows.append(Row(entry, f"entry {index}", {}))
    values = [] if baseline is None else [baseline[0], baseline[1]]
    typed = ["" if value is None or math.isnan(value) else repr(float(value)) for value in values]
    result: dict[str, Any] = json.loads(weigh(inputs, eta, max_power, baseline=typed).json)
    if result["best"] is None:
        raise ValueError("no entry has a power limit, so max_power is required")
    return result
