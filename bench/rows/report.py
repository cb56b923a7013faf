"""Reading large runs: the first time, again, as they grow, on many ranks and over many attempts."""

from __future__ import annotations

import json
import math
import os
import resource
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import wattspan
from harness import PROGRAMS, WATTSPAN, Finished, Row, median_ratio, paired, run

DENSE_TIMERS = "epoch step load forward backward"
TRAINING_TIMERS = "step data to_device forward model loss backward optimizer clip log"
GPU_WATTS, CPU_WATTS, RANKS_PER_HOST = 250, 100, 8
SPANS = 10_000_000
QUERY = """select name, count(*), avg(duration), quantile_cont(duration, 0.95)
           from read_parquet(?) group by name"""


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@contextmanager
def cache_in(folder: Path) -> Iterator[None]:
    with mock.patch.dict(os.environ, WATTSPAN_CACHE="on", XDG_CACHE_HOME=str(folder)):
        yield


class Generated:
    """A generated run, alone in a folder of runs, with a cache of its own."""

    def __init__(
        self, place: Path, kind: str, ranks: int, spans: int, *, parquet: bool = False
    ) -> None:
        place.mkdir()
        self.place, self.folder, self.cache = place, place / "run", place / "cache"
        self.training, self.ranks, self.spans = kind == "training", ranks, spans
        self.results: list[Finished] = []
        self.answers: dict[str, list[float]] = {}
        flags = ["--training"] if self.training else []
        durations = [place / "durations"] if parquet else []
        run(PROGRAMS / "bench_make_run", *flags, self.folder, ranks, spans, *durations)
        if parquet:
            timers, nanoseconds = np.fromfile(durations[0], np.int64).reshape(-1, 2).T
            known = (TRAINING_TIMERS if self.training else DENSE_TIMERS).split()
            names = pa.DictionaryArray.from_arrays(timers.astype(np.int8), known)
            table = pa.table({"name": names, "duration": nanoseconds / 1e9})
            pq.write_table(table, place / "spans.parquet")
            durations[0].unlink()

    def first(self, work: Callable[[], float]) -> Callable[[], float]:
        """The work on an empty cache, so that its time includes filling that."""

        def afresh() -> float:
            shutil.rmtree(self.cache, ignore_errors=True)
            return work()

        return afresh

    def command(self, *words: object) -> Finished:
        with cache_in(self.cache):
            return run(*words)

    def report(self, *prefix: object) -> float:
        self.results.append(self.command(*prefix, WATTSPAN, "report", self.folder, "--json"))
        return self.results[-1].seconds

    def ls(self) -> float:
        return self.command(WATTSPAN, "ls", self.place).seconds

    def diff(self) -> float:
        return self.command(WATTSPAN, "diff", self.folder, self.folder).seconds

    def scalar_names(self) -> float:
        with cache_in(self.cache):
            return seconds_of(lambda: wattspan.RunReader(self.folder).scalar_names())

    def cat(self) -> float:
        return run("sh", "-c", 'cat "$0"/* >/dev/null', self.folder).seconds

    def duckdb(self) -> float:
        start = time.perf_counter()
        rows = duckdb.execute(QUERY, [str(self.place / "spans.parquet")]).fetchall()
        self.answers = {name: figures for name, *figures in rows}
        return time.perf_counter() - start

    @property
    def peak_mib(self) -> float:
        return max(result.peak_mib for result in self.results)

    def checked(self) -> dict[str, Any]:
        assert len({result.output for result in self.results}) == 1
        report: dict[str, Any] = json.loads(self.results[-1].output)
        hosts = math.ceil(self.ranks / RANKS_PER_HOST)
        watts = self.ranks * GPU_WATTS + hosts * CPU_WATTS
        watts = hosts * 8 * GPU_WATTS if self.training else watts
        parts = sum(row["self_joules"] for row in report["timers"]) + report["untimed"]["joules"]
        assert report["ranks"] == self.ranks
        assert sum(row["calls"] for row in report["timers"]) == self.spans
        assert math.isclose(report["joules"], watts * report["seconds"], rel_tol=0.02)
        assert math.isclose(report["joules"], parts, rel_tol=1e-9)
        for row in report["timers"] if self.answers else []:
            calls, mean, p95 = self.answers[row["name"]]
            assert row["calls"] == calls and math.isclose(row["mean"], mean, rel_tol=1e-9)
            assert math.isclose(row["p95"], p95, rel_tol=0.01)
        return report


def ratio(work: str, top: list[float], bottom: list[float], **bound: Any) -> Row:
    detail = f"{statistics.median(top):.3g} s over {statistics.median(bottom):.3g} s"
    return Row(work, median_ratio(top, bottom), "×", detail=detail, **bound)


def first_reads(large: Generated, small: Generated) -> Iterator[Row]:
    contenders = {
        "report": large.first(large.report),
        "small": small.first(small.report),
        "ls": large.first(large.ls),
        "duckdb": large.duckdb,
        "cat": large.cat,
    }
    took = paired(contenders, rounds=9)
    small.checked()
    days = large.checked()["seconds"] / 86400
    yield ratio(
        "The training run, 10M spans: speed over DuckDB's",
        took["duckdb"],
        took["report"],
        at_least=0.6,
    )
    yield Row("  peak memory", large.peak_mib, "MiB", at_most=64)
    yield ratio("  time over that for 1M spans", took["report"], took["small"], at_most=12)
    yield Row("  memory over that for 1M spans", large.peak_mib / small.peak_mib, "×", at_most=1.5)
    yield ratio("  first ls, over cat", took["ls"], took["cat"], at_most=3)
    megabytes = sum(file.stat().st_size for file in large.folder.iterdir()) / 1e6
    yield Row("  on disk", megabytes / days, "MB a day")


def later_reads(scratch: Path, large: Generated) -> Iterator[Row]:
    week = Generated(scratch / "week", "training", 1, 10 * SPANS)
    large.report()
    week.report()
    for work in ("report", "ls", "diff", "scalar_names"):
        contenders = {"large": getattr(large, work), "week": getattr(week, work)}
        took = paired(contenders, rounds=25)
        duck = [large.duckdb() for _ in range(5)] * 5
        yield ratio(f"  later {work}: speed over DuckDB's", duck, took["large"], at_least=10)
        yield ratio("    time at ten times the length", took["week"], took["large"], at_most=1.5)
    week.checked()
    shutil.rmtree(week.place)


def growth(large: Generated) -> Iterator[Row]:
    (file,) = large.folder.iterdir()
    size = file.stat().st_size
    with file.open("rb") as whole:
        whole.seek(size - size // 50)
        tail = whole.read(size // 100)
    first, grown = [], []
    for _ in range(5):
        os.truncate(file, size - size // 50)
        first.append(large.first(large.report)())
        with file.open("ab") as live:
            live.write(tail)
        grown.append(large.report())
    cached = large.results[-1].output
    large.first(large.report)()
    assert large.results[-1].output == cached
    yield ratio("  report after growing by 1%, over the first", grown, first, at_most=0.1)


def span_memory(small: Generated) -> Iterator[Row]:
    program = (
        "import sys, wattspan; wattspan.RunReader(sys.argv[1]).spans(name=sys.argv[2] or None)"
    )
    few, every = (
        small.command(sys.executable, "-c", program, small.folder, name).peak_mib
        for name in ("step", "")
    )
    per_span = (every - few) * 2**20 / (0.9 * small.spans)
    yield Row("RunReader.spans(): memory", per_span, "B a span", at_most=110)


def training(scratch: Path) -> Iterator[Row]:
    large = Generated(scratch / "large", "training", 1, SPANS, parquet=True)
    small = Generated(scratch / "small", "training", 1, SPANS // 10)
    yield from first_reads(large, small)
    yield from later_reads(scratch, large)
    yield from growth(large)
    yield from span_memory(small)
    shutil.rmtree(large.place)


def dense(scratch: Path) -> Iterator[Row]:
    made = Generated(scratch / "dense", "dense", 1, SPANS, parquet=True)
    took = paired({"report": made.first(made.report), "duckdb": made.duckdb}, rounds=9)
    made.checked()
    yield ratio(
        "The dense run, 10M spans: speed over DuckDB's", took["duckdb"], took["report"], at_least=1
    )


def two_cores(scratch: Path) -> Iterator[Row]:
    made = Generated(scratch / "cores", "training", 64, SPANS // 64)
    cpus = sorted(os.sched_getaffinity(0))[:2]
    contenders = {
        name: made.first(partial(made.report, "taskset", "-c", ",".join(map(str, allowed))))
        for name, allowed in (("one", cpus[:1]), ("two", cpus))
    }
    took = paired(contenders, rounds=9)
    made.checked()
    yield ratio("64 ranks: speed on two cores over one", took["one"], took["two"], at_least=1.6)
    shutil.rmtree(made.place)


def many_ranks(scratch: Path) -> Iterator[Row]:
    full = Generated(scratch / "full", "dense", 1024, 100_000)
    tenths = {
        "a tenth of the ranks": Generated(scratch / "ranks", "dense", 102, 100_000),
        "a tenth of the spans": Generated(scratch / "spans", "dense", 1024, 10_000),
    }
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        runs = {"full": full, **tenths}
        seconds = paired({name: one.first(one.report) for name, one in runs.items()}, rounds=3)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    full.checked()
    yield Row(
        "1,024 ranks of 100,000 spans, 256 open files: memory",
        full.peak_mib,
        "MiB",
        at_most=512,
        detail=f"{statistics.median(seconds['full']):.2f} s",
    )
    for name, tenth in tenths.items():
        tenth.checked()
        yield ratio(f"  time over that for {name}", seconds["full"], seconds[name], at_most=12)


def many_attempts(scratch: Path) -> Iterator[Row]:
    readers = {}
    for attempts in (2000, 200):
        folder = scratch / f"attempts-{attempts}"
        run(PROGRAMS / "bench_make_run", "--attempts", folder, attempts, 1000)
        readers[str(attempts)] = wattspan.RunReader(folder)
        assert readers[str(attempts)].report()["attempts"] == attempts
        assert len(readers[str(attempts)].scalars("loss")[0]) == 90 * attempts + 10
    works: dict[str, Callable[[wattspan.RunReader], object]] = {
        "scalars()": lambda reader: reader.scalars("loss"),
        "report": wattspan.RunReader.report,
    }
    for name, work in works.items():
        took = paired(
            {key: partial(seconds_of, partial(work, reader)) for key, reader in readers.items()},
            rounds=7,
        )
        yield ratio(f"{name} on 2,000 attempts, over 200", took["2000"], took["200"], at_most=12)


def measure(scratch: Path) -> Iterator[Row]:
    for rows in (training, dense, two_cores, many_ranks, many_attempts):
        yield from rows(scratch)
