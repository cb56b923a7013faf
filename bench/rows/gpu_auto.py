"""The slowdown of a training loop on a GPU under `--auto`, with sampling at its highest rate."""

from __future__ import annotations

import contextlib
import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from auto_switch import Switch
from harness import Row, median_ratio, paired
from rows.gpu import ROUND_SECONDS, ROUNDS, training_step


def experiment(scratch: Path) -> Row:
    step = training_step(torch)
    untimed = contextlib.nullcontext()

    def train(steps: int) -> float:
        step(lambda name: untimed)
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            step(lambda name: untimed)
        torch.cuda.synchronize()
        return time.perf_counter() - start

    steps = max(round(5 * ROUND_SECONDS / train(5)), 1)
    switch = Switch(scratch)
    seconds = paired(
        {
            "plain": switch.contender(lambda: train(steps), hooks=False, sampling=False),
            "auto": switch.contender(lambda: train(steps), hooks=True, sampling=True),
        },
        ROUNDS,
    )
    switch.run.finish()
    rows = {row["name"]: row for row in switch.run.report()["timers"]}
    assert rows["train/optimizer"]["calls"] == ROUNDS * (steps + 1)
    assert {row["clock"] for name, row in rows.items() if name != "startup"} == {"gpu"}
    slowdown = 100 * (median_ratio(seconds["auto"], seconds["plain"]) - 1)
    detail = torch.cuda.get_device_name()
    return Row("Training step under --auto", slowdown, "% slower", 1, detail=detail)


def measure(scratch: Path) -> Iterator[Row]:
    if not torch.cuda.is_available():
        print("  skipped: torch sees no CUDA device")
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
        yield fresh_process.submit(experiment, scratch).result()
