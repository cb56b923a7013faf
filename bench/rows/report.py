"""`wattspan report` on large runs: against DuckDB, on many ranks, and at ten times the size."""

from __future__ import annotations

import json
import math
import resource
import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness import PROGRAMS, WATTSPAN, Finished, Row, median_ratio, paired, run

TIMERS = ["epoch", "step", "load", "forward", "backward"]
GPU_WATTS, CPU_WATTS, RANKS_PER_HOST = 250, 100, 8
QUERY = """select name, count(*), avg(duration), quantile_cont(duration, 0.95)
           from read_parquet(?) group by name"""


class Report:
    """Generates a run. Each call reports on it, and gives the seconds that took."""

    def __init__(self, folder: Path, ranks: int, spans: int, *durations: Path) -> None:
        run(PROGRAMS / "bench_make_run", folder, ranks, spans, *durations)
        self.folder, self.ranks, self.spans = folder, ranks, spans
        self.results: list[Finished] = []

    def __call__(self) -> float:
        self.results.append(run(WATTSPAN, "report", self.folder, "--json"))
        return self.results[-1].seconds

    @property
    def peak_mib(self) -> float:
        return max(result.peak_mib for result in self.results)

    def checked(self) -> dict[str, Any]:
        report: dict[str, Any] = json.loads(self.results[-1].output)
        watts = self.ranks * GPU_WATTS + math.ceil(self.ranks / RANKS_PER_HOST) * CPU_WATTS
        parts = sum(row["self_joules"] for row in report["timers"]) + report["untimed"]["joules"]
        assert report["ranks"] == self.ranks
        assert sum(row["calls"] for row in report["timers"]) == self.spans
        assert math.isclose(report["joules"], watts * report["seconds"], rel_tol=0.02)
        assert math.isclose(report["joules"], parts, rel_tol=1e-9)
        return report


def write_parquet(durations: Path, path: Path) -> None:
    timers, nanoseconds = np.fromfile(durations, np.int64).reshape(-1, 2).T
    names = pa.DictionaryArray.from_arrays(timers.astype(np.int8), TIMERS)
    pq.write_table(pa.table({"name": names, "duration": nanoseconds / 1e9}), path)
    durations.unlink()


def against_duckdb(scratch: Path) -> Iterator[Row]:
    large = Report(scratch / "large", 1, 10_000_000, scratch / "durations")
    small = Report(scratch / "small", 1, 1_000_000)
    write_parquet(scratch / "durations", scratch / "spans.parquet")
    answers: dict[str, list[float]] = {}

    def query() -> float:
        start = time.perf_counter()
        rows = duckdb.execute(QUERY, [str(scratch / "spans.parquet")]).fetchall()
        answers.update({name: figures for name, *figures in rows})
        return time.perf_counter() - start

    seconds = paired({"large": large, "small": small, "duckdb": query}, rounds=9)
    small.checked()
    for row in large.checked()["timers"]:
        calls, mean, p95 = answers[row["name"]]
        assert row["calls"] == calls and math.isclose(row["mean"], mean, rel_tol=1e-9)
        assert math.isclose(row["p95"], p95, rel_tol=0.01)
    ours, theirs = statistics.median(seconds["large"]), statistics.median(seconds["duckdb"])
    yield Row(
        "10M nested spans with power: speed over DuckDB's",
        median_ratio(seconds["duckdb"], seconds["large"]),
        "×",
        at_least=2,
        detail=f"{ours:.3f} s; DuckDB's count, mean and p95 from Parquet {theirs:.3f} s",
    )
    yield Row("  peak memory", large.peak_mib, "MiB", at_most=64)
    yield Row(
        "  time over that for 1M spans",
        median_ratio(seconds["large"], seconds["small"]),
        "×",
        at_most=12,
    )
    yield Row("  memory over that for 1M spans", large.peak_mib / small.peak_mib, "×", at_most=1.5)
    shutil.rmtree(large.folder)


def many_ranks(scratch: Path) -> Iterator[Row]:
    full = Report(scratch / "full", 1024, 100_000)
    tenths = {
        "a tenth of the ranks": Report(scratch / "ranks", 102, 100_000),
        "a tenth of the spans": Report(scratch / "spans", 1024, 10_000),
    }
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        seconds = paired({"full": full, **tenths}, rounds=3)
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
        ratio = median_ratio(seconds["full"], seconds[name])
        yield Row(f"  time over that for {name}", ratio, "×", at_most=12)


def measure(scratch: Path) -> Iterator[Row]:
    yield from against_duckdb(scratch)
    yield from many_ranks(scratch)
