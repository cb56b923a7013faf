"""How much slower a PyTorch loop with a model of 100 modules trains under `--auto`.

Short rounds take turns with nothing on, with the hooks, and with the hooks and the sampling of
sites at the rate of a run's first seconds. After 25 s that rate is a tenth, and so is its cost. The
run's own threads are measured apart, and added as though they ran on the trainer's core.
"""

from __future__ import annotations

import multiprocessing
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from torch import nn

from auto_switch import Switch
from harness import Row, background_share, median_ratio, paired

STEP_SECONDS = 0.008
STEPS_A_ROUND = 4
PAIRED_SECONDS = 40
BACKGROUND_SECONDS = 5
WIDTH = 64


class Batches(torch.utils.data.IterableDataset[list[torch.Tensor]]):
    def __init__(self, size: int) -> None:
        self.batch = [torch.randn(size, WIDTH), torch.randint(WIDTH, (size,))]

    def __iter__(self) -> Iterator[list[torch.Tensor]]:
        while True:
            yield self.batch


class Job:
    def __init__(self, batch_size: int) -> None:
        torch.manual_seed(0)
        blocks = [nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU()) for _ in range(33)]
        self.model = nn.Sequential(*blocks)
        assert len(list(self.model.modules())) == 100
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-3)
        self.batches = iter(torch.utils.data.DataLoader(Batches(batch_size), batch_size=None))

    def step(self) -> None:
        inputs, labels = next(self.batches)
        self.optimizer.zero_grad()
        nn.functional.cross_entropy(self.model(inputs), labels).backward()
        self.optimizer.step()

    def round(self) -> float:
        self.step()  # a switch empties Python's caches of attributes
        start = time.perf_counter()
        for _ in range(STEPS_A_ROUND):
            self.step()
        return (time.perf_counter() - start) / STEPS_A_ROUND


def fitted_job() -> Job:
    size = 128
    for _ in range(6):
        job = Job(size)
        size = max(1, round(size * STEP_SECONDS / min(job.round() for _ in range(4))))
    return job


def experiment(scratch: Path) -> list[Row]:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    job = fitted_job()
    switch = Switch(scratch)
    contenders = {
        "plain": switch.contender(job.round, hooks=False, sampling=False),
        "hooks": switch.contender(job.round, hooks=True, sampling=False),
        "sampled": switch.contender(job.round, hooks=True, sampling=True),
    }
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    deadline = time.monotonic() + PAIRED_SECONDS
    while time.monotonic() < deadline:
        for name, more in paired(contenders, rounds=6).items():
            seconds[name] += more
    steps = 2 * len(seconds["plain"]) * (STEPS_A_ROUND + 1)
    calls = {row["name"]: row["calls"] for row in switch.run.report()["timers"]}
    passes = ("data/wait", "train/forward", "train/backward", "train/optimizer")
    assert calls == {"startup": 1} | dict.fromkeys(passes, steps)
    switch.set(hooks=True, sampling=False)
    threads = 100 * background_share(job.step, BACKGROUND_SECONDS)

    hooks = 100 * (median_ratio(seconds["hooks"], seconds["plain"]) - 1)
    sampling = 100 * (median_ratio(seconds["sampled"], seconds["hooks"]) - 1)
    whole = hooks + threads + max(sampling, 0) / 10
    return [
        Row("a step of 100 modules", 1000 * statistics.median(seconds["plain"]), "ms", at_most=10),
        Row("the hooks of --auto", hooks, "% slower", detail=f"{len(seconds['plain'])} rounds"),
        Row("sampling sites, in a run's first seconds", sampling, "% slower"),
        Row("the run's own threads", threads, "% slower"),
        Row("the whole job under --auto", whole, "% slower", at_most=1),
    ]


def measure(scratch: Path) -> Iterator[Row]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
        yield from fresh_process.submit(experiment, scratch).result()
