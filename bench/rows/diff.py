"""How often `diff --fail-above 5` is right about separately launched real runs."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import WATTSPAN, Row

TURNS = 200  # of three launches
LAUNCHES = 5  # a side
ROWS = 300

# 100 steps of gradient descent on a small network. The regression is 15% more rows in a batch.
TRAIN = """
import sys
import numpy as np
import wattspan

folder, run_id, rows = sys.argv[1:]
rng = np.random.default_rng(0)
inputs, targets = rng.normal(size=(int(rows), 128)), rng.normal(size=(int(rows), 8))
first, second = rng.normal(size=(128, 128)) / 12, rng.normal(size=(128, 8)) / 12
with wattspan.init("bench", dir=folder, run_id=run_id, energy="off") as run:
    for _ in range(100):
        with run.timer("step", accumulate=True):
            hidden = np.tanh(inputs @ first)
            error = (hidden @ second - targets) / len(inputs)
            first -= 0.01 * inputs.T @ (error @ second.T * (1 - hidden**2))
            second -= 0.01 * hidden.T @ error
"""


def train(folder: Path, run_id: str, rows: int) -> Path:
    command = [sys.executable, "-c", TRAIN, folder, run_id, str(rows)]
    subprocess.run(command, check=True, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"})
    return folder / run_id


def trips(base: list[Path], new: list[Path]) -> bool:
    sides = [f"--base={run}" for run in base] + [f"--new={run}" for run in new]
    result = subprocess.run([str(WATTSPAN), "diff", *sides, "--fail-above=5"], capture_output=True)
    if result.returncode not in (0, 1):
        raise RuntimeError(result.stderr.decode())
    return result.returncode == 1


def trips_in_100(base: list[Path], new: list[Path], launches: int) -> float:
    """Over every stretch of that many turns. Stretches overlap, which saves launches."""
    stretches = [slice(first, first + launches) for first in range(TURNS - launches + 1)]
    return 100 * sum(trips(base[turns], new[turns]) for turns in stretches) / len(stretches)


def measure(scratch: Path) -> Iterator[Row]:
    # The base is launched between the other two, so that each is its neighbour.
    sizes = {"same": ROWS, "base": ROWS, "slower": round(1.15 * ROWS)}
    runs: dict[str, list[Path]] = {name: [] for name in sizes}
    for turn in range(TURNS):
        for name, rows in sizes.items():
            runs[name].append(train(scratch, f"{name}-{turn}", rows))
    detail = f"a NumPy network, 100 steps a launch, {TURNS} turns"
    for launches, least, most in ((1, None, None), (LAUNCHES, 90, 3)):
        gate = f"Gate with {launches} a side trips on"
        caught = trips_in_100(runs["base"], runs["slower"], launches)
        tripped = trips_in_100(runs["base"], runs["same"], launches)
        yield Row(f"{gate} 15% more work", caught, "of 100", at_least=least, detail=detail)
        yield Row(f"{gate} an unchanged program", tripped, "of 100", at_most=most, detail=detail)
