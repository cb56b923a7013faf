"""How often `diff --fail-above 5` is right about separately launched real runs."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import WATTSPAN, Row

ROUNDS = 100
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


def trips(base: Path, new: Path) -> bool:
    result = subprocess.run([WATTSPAN, "diff", base, new, "--fail-above", "5"], capture_output=True)
    if result.returncode not in (0, 1):
        raise RuntimeError(result.stderr.decode())
    return result.returncode == 1


def measure(scratch: Path) -> Iterator[Row]:
    caught = tripped = 0
    sizes = [("base", ROWS), ("same", ROWS), ("slower", round(1.15 * ROWS))]
    for turn in range(ROUNDS):
        order = sizes[turn % 3 :] + sizes[: turn % 3]
        runs = {name: train(scratch, f"{name}-{turn}", rows) for name, rows in order}
        caught += trips(runs["base"], runs["slower"])
        tripped += trips(runs["base"], runs["same"])
    detail = "a NumPy network, 100 steps a launch"
    yield Row("Gate trips on 15% more work", caught, f"of {ROUNDS}", detail=detail)
    yield Row("Gate trips on an unchanged program", tripped, f"of {ROUNDS}", detail=detail)
