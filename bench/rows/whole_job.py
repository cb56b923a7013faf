"""How much slower a PyTorch loop trains with ten timers a step.

Steps with and without timers take turns in one process, as two processes differ by more than the
target. The run's own threads would slow both alike, so their CPU time is measured apart, while
every step is timed, and added as though all of it were taken from the trainer's core.

The run has the default settings, so it samples only on a machine that has sensors. The row for
the estimate shows what the threads cost with a sampler on.
"""

from __future__ import annotations

import math
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from torch import nn

import wattspan
from harness import Row, background_share, paired

STEP_SECONDS = 0.008
PAIRED_SECONDS = 90
BACKGROUND_SECONDS = 10
TIMERS = ("step", "data", "zero", "forward", "body", "head", "loss", "backward", "clip", "update")


class Job:
    def __init__(self, batch_size: int, run: wattspan.Run) -> None:
        torch.manual_seed(0)
        self.batch_size = batch_size
        self.points = torch.randn(8192, 256)
        self.labels = torch.randint(10, (8192,))
        self.body = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU())
        self.head = nn.Linear(256, 10)
        self.parameters = [*self.body.parameters(), *self.head.parameters()]
        self.optimizer = torch.optim.SGD(self.parameters, lr=1e-3)
        self.timers = [run.timer(name, accumulate=True) for name in TIMERS]
        self.timed_steps = 0

    def batch(self) -> tuple[torch.Tensor, torch.Tensor]:
        rows = torch.randint(len(self.points), (self.batch_size,))
        return self.points[rows], self.labels[rows]

    def plain_step(self) -> torch.Tensor:
        inputs, labels = self.batch()
        self.optimizer.zero_grad()
        features = self.body(inputs)
        scores = self.head(features)
        error = nn.functional.cross_entropy(scores, labels)
        error.backward()
        nn.utils.clip_grad_norm_(self.parameters, 1.0)
        self.optimizer.step()
        return error

    def timed_step(self) -> torch.Tensor:
        step, data, zero, forward, body, head, loss, backward, clip, update = self.timers
        with step:
            with data:
                inputs, labels = self.batch()
            with zero:
                self.optimizer.zero_grad()
            with forward:
                with body:
                    features = self.body(inputs)
                with head:
                    scores = self.head(features)
                with loss:
                    error = nn.functional.cross_entropy(scores, labels)
            with backward:
                error.backward()
            with clip:
                nn.utils.clip_grad_norm_(self.parameters, 1.0)
            with update:
                self.optimizer.step()
        self.timed_steps += 1
        return error


def seconds_of(step: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    step()
    return clock() - start


def fit_batch_size(job: Job) -> None:
    """By CPU time, which other work on the machine does not stretch."""
    for _ in range(5):
        seconds = statistics.median(seconds_of(job.plain_step, time.thread_time) for _ in range(15))
        job.batch_size = max(1, round(job.batch_size * STEP_SECONDS / seconds))


def take_turns(job: Job) -> dict[str, list[float]]:
    steps = {
        "plain": lambda: seconds_of(job.plain_step),
        "timed": lambda: seconds_of(job.timed_step),
    }
    seconds: dict[str, list[float]] = {name: [] for name in steps}
    deadline = time.monotonic() + PAIRED_SECONDS
    while time.monotonic() < deadline:
        for name, more in paired(steps, rounds=20).items():
            seconds[name] += more
    return seconds


def upper_bound_of_median(values: list[float]) -> float:
    """One-sided, at 95%, by the sign test."""
    return sorted(values)[math.ceil(len(values) / 2 + 1.645 * math.sqrt(len(values)) / 2)]


def experiment(scratch: Path) -> list[Row]:
    torch.set_num_threads(1)
    with wattspan.init("whole-job", dir=scratch) as run:
        job = Job(256, run)
        plain_losses = [job.plain_step().item() for _ in range(5)]
        job = Job(256, run)
        assert [job.timed_step().item() for _ in range(5)] == plain_losses
        fit_batch_size(job)
        seconds = take_turns(job)
        background = background_share(job.timed_step, BACKGROUND_SECONDS)
    calls = {row["name"]: row["calls"] for row in wattspan.RunReader(run.path).report()["timers"]}
    assert calls == dict.fromkeys(TIMERS, job.timed_steps)
    with wattspan.init("whole-job", dir=scratch, energy="estimate") as run:
        estimating = background_share(Job(job.batch_size, run).timed_step, BACKGROUND_SECONDS)

    slower = [a / b - 1 for a, b in zip(seconds["timed"], seconds["plain"], strict=True)]
    median, bound = statistics.median(slower), upper_bound_of_median(slower)
    step = 1000 * statistics.median(seconds["plain"])
    return [
        Row("a step without timers", step, "ms", at_most=10),
        Row("ten timers a step", 100 * median, "% slower", detail=f"{len(slower)} pairs"),
        Row("the run's own threads", 100 * background, "% slower"),
        Row('the same with energy="estimate"', 100 * estimating, "% slower"),
        Row("the whole job", 100 * (median + background), "% slower", at_most=0.5),
        Row("the whole job, upper 95% bound", 100 * (bound + background), "% slower", at_most=0.5),
    ]


def measure(scratch: Path) -> Iterator[Row]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
        yield from fresh_process.submit(experiment, scratch).result()
