"""Each export's time and memory at ten times the spans."""

from __future__ import annotations

import math
import re
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import duckdb
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import wattspan
from harness import WATTSPAN, Row, median_ratio, paired, run

# The smaller run's spans. TensorBoard's writer is pure Python, and gets fewer.
SPANS = {"trace": 300_000, "csv": 300_000, "parquet": 300_000, "tensorboard": 20_000}
ROUNDS = 3


def record(scratch: Path, spans: int) -> Path:
    with warnings.catch_warnings(), wattspan.init("export", dir=scratch, energy="estimate") as job:
        warnings.filterwarnings("ignore", ".*accumulate=True")
        outer, first, second, third = map(job.timer, ["step", "load", "forward", "backward"])
        for step in range(spans // 4):
            outer.start()
            for inner in (first, second, third):
                inner.start().stop(step)
            outer.stop(step)
            if step % 5000 == 0:
                job.flush()
    return job.path


def seconds_in(kind: str, output: Path) -> float:
    """The sum of all durations, as the export gives it."""
    if kind == "trace":
        with output.open() as lines:
            durations = (re.search(r'"dur":([\d.]+)', line) for line in lines)
            return sum(float(found[1]) for found in durations if found) / 1e6
    if kind == "tensorboard":
        events = LegacyEventFileLoader(str(next(output.iterdir()))).Load()
        values = (value for event in events for value in event.summary.value)
        return sum(value.simple_value for value in values if value.tag.startswith("timing/"))
    return float(duckdb.sql(f"SELECT sum(duration) FROM '{output}'").fetchall()[0][0])


class Export:
    def __init__(self, kind: str, folder: Path) -> None:
        self.kind = kind
        self.folder = folder
        self.output = folder.with_name(f"{folder.name}.{kind}")
        self.peak_mib = 0.0

    def __call__(self) -> float:
        finished = run(WATTSPAN, "export", self.folder, "--format", self.kind, "-o", self.output)
        self.peak_mib = max(self.peak_mib, finished.peak_mib)
        return finished.seconds

    def check(self) -> None:
        total = sum(row["total"] for row in wattspan.RunReader(self.folder).report()["timers"])
        assert math.isclose(seconds_in(self.kind, self.output), total, rel_tol=1e-6), self.output


def duckdb_to_csv(parquet: Path) -> float:
    start = time.perf_counter()
    duckdb.sql(f"COPY (FROM '{parquet}') TO '{parquet}.csv'")
    return time.perf_counter() - start


def measure(scratch: Path) -> Iterator[Row]:
    sizes = {factor * spans for spans in SPANS.values() for factor in (1, 10)}
    folders = {spans: record(scratch, spans) for spans in sizes}
    for kind, spans in SPANS.items():
        small, large = Export(kind, folders[spans]), Export(kind, folders[10 * spans])
        seconds = paired({"small": small, "large": large}, ROUNDS)
        small.check()
        large.check()
        ratio = median_ratio(seconds["large"], seconds["small"])
        rate = f"{10 * spans / min(seconds['large']):,.0f} spans/s"
        yield Row(f"{kind}: time for {10 * spans:,} spans", ratio, "× a tenth's", 12, detail=rate)
        growth, peak = large.peak_mib / small.peak_mib, f"{large.peak_mib:.0f} MiB"
        yield Row(f"{kind}: memory", growth, "× a tenth's", 1.25, detail=peak)

    folder = folders[10 * SPANS["csv"]]
    peer = partial(duckdb_to_csv, Export("parquet", folder).output)
    seconds = paired({"ours": Export("csv", folder), "peer": peer}, ROUNDS)
    speed = median_ratio(seconds["peer"], seconds["ours"])
    yield Row("csv: speed, beside the same rows from Parquet", speed, "× DuckDB")
