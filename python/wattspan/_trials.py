"""The inputs of a trade-off, from files and runs, in the form that the C arithmetic takes."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from wattspan import _compare
from wattspan._history import FIELDS, HistoryEntry, checked_entry, parse_history, read_text
from wattspan._history_table import parse_table


class Trial(NamedTuple):
    entry: HistoryEntry
    gpus: int = 1


class _Outcome(NamedTuple):
    """NaN stands for unknown."""

    id: str
    config_json: str
    status: str
    source: str | None
    joules: float
    seconds: float
    limit: float
    gpus: int
    reached: float


def _file_trials(path: Path) -> list[Trial]:
    text = read_text(path)
    is_list = path.suffix == ".py" or "HistoryEntry(" in text or text.strip() == "[]"
    return [Trial(entry) for entry in (parse_history if is_list else parse_table)(text, path)]


def _run_trial(run: _Outcome, any_marked: bool) -> Trial:
    try:
        config = json.loads(run.config_json or "{}")
        if not isinstance(config, dict) or config.get("batch_size") is None:
            raise ValueError('its config has no "batch_size"; pass one to init(config=...)')
        if math.isnan(run.joules):
            raise ValueError("it has no energy; see 'wattspan sensors', or attach a power log")
        values = {
            "bs": config["batch_size"],
            "pl": config.get("power_limit") if math.isnan(run.limit) else run.limit,
            "energy": run.joules,
            "reached": run.reached > 0 if any_marked else run.status == "finished",
            "time": run.seconds,
        }
        return Trial(checked_entry(values), run.gpus)
    except ValueError as error:
        raise ValueError(f"run {run.id}: {error}") from None


def read_trials(inputs: Iterable[str | os.PathLike[str]]) -> tuple[list[Trial], list[str]]:
    """The trials in these files, runs and folders of runs; and warnings about them."""
    trials: list[Trial] = []
    runs: list[_Outcome] = []
    for name in inputs:
        path = Path(name)
        if path.exists() and not path.is_dir():
            trials += _file_trials(path)
        elif path.suffix in (".csv", ".py") and not path.exists():
            raise FileNotFoundError(f"{path}: no such file")
        else:
            runs += [_Outcome(*fields) for fields in _compare.outcomes(name)]
    any_marked = any(not math.isnan(run.reached) for run in runs)
    trials += [_run_trial(run, any_marked) for run in runs]

    warnings = []
    if runs and not any_marked:
        warnings.append(
            'no run logs the scalar "reached", so each that finished is taken to have reached '
            "its target"
        )
    sources = sorted({str(run.source) for run in runs})
    if len(sources) > 1:
        warnings.append(f"the runs' energies are from different sources: {', '.join(sources)}")
    elif sources == ["estimated"]:
        warnings.append("the runs' energies are estimated, not measured")
    if len({run.gpus for run in runs}) > 1:
        warnings.append("the runs differ in their number of GPUs, which a configuration ignores")
    return trials, warnings


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value


def weigh(
    trials: Iterable[Trial],
    eta: float,
    max_power: float | None,
    baseline: tuple[int, float | None] | None,
) -> tuple[str, str]:
    """The JSON and the terminal's text. `best` is null if it needs a `max_power`."""
    rows = []
    for index, (given, gpus) in enumerate(trials):
        try:
            entry = checked_entry({name: getattr(given, name) for name in FIELDS})
        except ValueError as error:
            raise ValueError(f"entry {index}: {error}") from None
        rows.append((entry.bs, _or_nan(entry.pl), entry.energy, entry.reached, entry.time, gpus))
    setting = None if baseline is None else (baseline[0], _or_nan(baseline[1]))
    return _compare.tradeoff(rows, eta, _or_nan(max_power), setting)
