"""The slowdown of a real training loop on a GPU, with ten timers a step."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import wattspan
from harness import Row, median_ratio, paired

ROUND_SECONDS = 0.6  # so that a slow card takes no longer than a fast one
ROUNDS = 21
LAYERS = 5


def training_step(torch: Any) -> Callable[[Callable[[str], Any]], None]:
    layers = torch.nn.ModuleList(
        torch.nn.TransformerEncoderLayer(512, 8, batch_first=True) for _ in range(LAYERS)
    ).cuda()
    optimizer = torch.optim.AdamW(layers.parameters())

    def step(timer: Callable[[str], Any]) -> None:
        with timer("step"):
            with timer("data"):
                hidden = torch.randn(32, 128, 512, device="cuda")
            with timer("forward"):
                for layer in layers:
                    with timer("layer"):
                        hidden = layer(hidden)
            with timer("backward"):
                hidden.square().mean().backward()
            with timer("optimizer"):
                optimizer.step()
                optimizer.zero_grad()

    return step


def measure(scratch: Path) -> Iterator[Row]:
    import torch

    if not torch.cuda.is_available():
        print("  skipped: torch sees no CUDA device")
        return
    step = training_step(torch)

    def train(timer: Callable[[str], Any], steps: int) -> float:
        step(timer)
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            step(timer)
        torch.cuda.synchronize()
        return time.perf_counter() - start

    untimed = contextlib.nullcontext()
    train(lambda name: untimed, 3)
    steps = max(2, round(10 * ROUND_SECONDS / train(lambda name: untimed, 10)))

    def recorded(sync: Any) -> float:
        with wattspan.init("bench", dir=scratch) as run:
            seconds = train(functools.partial(run.timer, sync=sync, accumulate=True), steps)
        timers = wattspan.RunReader(run.path).report()["timers"]
        assert sum(timer["calls"] for timer in timers) == 10 * (steps + 1)
        assert {timer["clock"] for timer in timers} == {"gpu" if sync else "host"}
        return seconds

    seconds = paired(
        {
            "plain": lambda: train(lambda name: untimed, steps),
            "host timers": lambda: recorded(False),
            "event timers": lambda: recorded("event"),
        },
        ROUNDS,
    )
    for name, bound in [("host timers", 0.2), ("event timers", 1)]:
        slowdown = 100 * (median_ratio(seconds[name], seconds["plain"]) - 1)
        detail = torch.cuda.get_device_name()
        yield Row(f"Training step with ten {name}", slowdown, "% slower", bound, detail=detail)
