"""What the benchmark's rows share. A row module has `measure(scratch) -> Iterator[Row]`."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

WATTSPAN = Path(sys.executable).with_name("wattspan")
PROGRAMS = Path(__file__).resolve().parents[1] / "build" / "bench"


@dataclass(frozen=True)
class Row:
    """One figure. A row with no bound is there for comparison."""

    work: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    detail: str = ""

    @property
    def met(self) -> bool:
        return (self.at_most is None or self.value <= self.at_most) and (
            self.at_least is None or self.value >= self.at_least
        )


def paired(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Each contender's seconds in each round. The order turns, so that drift favours none."""
    names = list(contenders)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            seconds[name].append(contenders[name]())
    return seconds


def median_ratio(top: list[float], bottom: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(top, bottom, strict=True))


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_mib: float
    output: str


def wait_for_quiet() -> None:
    """Call it after a peer, whose threads may work on after its answer and slow the next contender.
    pyarrow's hold a core for 0.1 s."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def run(*command: object) -> Finished:
    """Run a program to its end. GNU time reads its peak memory, as a child of ours would be
    charged with this interpreter's."""
    start = time.perf_counter()
    result = subprocess.run(
        ["/usr/bin/time", "--format=%M", *map(str, command)], capture_output=True, text=True
    )
    seconds = time.perf_counter() - start
    if result.returncode:
        raise RuntimeError(f"{command} failed:\n{result.stderr}")
    return Finished(seconds, int(result.stderr.split()[-1]) / 1024, result.stdout)


def background_share(step: Callable[[], object], seconds: float) -> float:
    """The CPU time of every other thread while `step` is repeated, as a share of one core."""
    start, process, trainer = time.perf_counter(), time.process_time(), time.thread_time()
    while time.perf_counter() < start + seconds:
        step()
    trainer = time.thread_time() - trainer
    return (time.process_time() - process - trainer) / (time.perf_counter() - start)
