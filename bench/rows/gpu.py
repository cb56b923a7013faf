"""The slowdown of a real training loop on a GPU, with ten timers a step."""

from __future__ import annotations

import contextlib
import functools
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import wattspan
from harness import Row, median_ratio, paired

STEPS = 100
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
    if not shutil.which("nvidia-smi"):
        print("  skipped: no NVIDIA GPU (nvidia-smi is not installed)")
        return
    import torch

    if not torch.cuda.is_available():
        print("  skipped: torch sees no CUDA device")
        return
    step = training_step(torch)

    def train(timer: Callable[[str], Any]) -> float:
        step(timer)
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(STEPS):
            step(timer)
        torch.cuda.synchronize()
        return time.perf_counter() - start

    def recorded(sync: Any) -> float:
        with wattspan.init("bench", dir=scratch) as run:
            seconds = train(functools.partial(run.timer, sync=sync, accumulate=True))
        timers = wattspan.RunReader(run.path).report()["timers"]
        assert sum(timer["calls"] for timer in timers) == 10 * (STEPS + 1)
        assert {timer["clock"] for timer in timers} == {"gpu" if sync else "host"}
        return seconds

    untimed = contextlib.nullcontext()
    seconds = paired(
        {
            "plain": lambda: train(lambda name: untimed),
            "host timers": lambda: recorded(False),
            "event timers": lambda: recorded("event"),
        },
        ROUNDS,
    )
    for name, bound in [("host timers", 0.2), ("event timers", 1)]:
        slowdown = 100 * (median_ratio(seconds[name], seconds["plain"]) - 1)
        detail = torch.cuda.get_device_name()
        yield Row(f"Training step with ten {name}", slowdown, "% slower", bound, detail=detail)
