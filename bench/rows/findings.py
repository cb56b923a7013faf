"""How often the findings are right about the tests' table of seeded runs."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import Row

TESTS = Path(__file__).resolve().parents[2] / "tests" / "python"
FIRST_SEED = 1000  # the rules were tuned on lower ones
TROUBLED_RUNS = 20
HEALTHY_RUNS = 100


def measure(scratch: Path) -> Iterator[Row]:
    sys.path.append(str(TESTS))
    table = importlib.import_module("job_table")

    def count_right(row: str, runs: int) -> int:
        seeds = range(FIRST_SEED, FIRST_SEED + runs)
        return sum(table.is_right(scratch, row, seed) for seed in seeds)

    named = {row: count_right(row, TROUBLED_RUNS) for row in table.TROUBLES}
    false = {row: HEALTHY_RUNS - count_right(row, HEALTHY_RUNS) for row in table.HEALTHY}
    for row, count in named.items():
        yield Row(f"Named: {row}", count, f"of {TROUBLED_RUNS}")
    for row, count in false.items():
        yield Row(f"Healthy, with a finding: {row}", count, f"of {HEALTHY_RUNS}")
    named_share = 100 * sum(named.values()) / (TROUBLED_RUNS * len(named))
    false_share = 100 * sum(false.values()) / (HEALTHY_RUNS * len(false))
    yield Row("Troubles named", named_share, "%", at_least=95)
    yield Row("Healthy runs with a finding", false_share, "%", at_most=2)
