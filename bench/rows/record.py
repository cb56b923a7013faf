"""The C recorder: cost, rate, size on disk, the tail of a stop, and memory over time."""

from __future__ import annotations

import json
import shutil
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import PROGRAMS, WATTSPAN, Row, median_ratio, run


@dataclass(frozen=True)
class Recorded:
    numbers: list[float]
    size: int
    dropped: int


def record(scratch: Path, mode: str, calls: int) -> Recorded:
    program = [PROGRAMS / "bench_pairs"] if mode == "pairs" else [PROGRAMS / "bench_record", mode]
    output = run(*program, scratch / mode).output
    (folder,) = (scratch / mode).iterdir()
    report = json.loads(run(WATTSPAN, "report", folder, "--json").output)
    assert sum(timer["calls"] for timer in report["timers"]) == calls
    size = sum(file.stat().st_size for file in folder.iterdir())
    shutil.rmtree(folder)
    return Recorded([float(word) for word in output.split()], size, report["dropped"])


def measure(scratch: Path) -> Iterator[Row]:
    numbers = record(scratch, "pairs", 200 * 5000).numbers
    floor, spans = numbers[::2], numbers[1::2]
    each = f"{statistics.median(spans) / 5e-6:.0f} ns, floor {statistics.median(floor) / 5e-6:.0f}"
    ratio = median_ratio(spans, floor)
    yield Row("C start and stop, shared library", ratio, "× floor", at_most=1.4, detail=each)

    sustained = record(scratch, "sustained", 100_000_000)
    floor, spans = sustained.numbers[::2], sustained.numbers[1::2]
    rate = f"{20 / statistics.median(spans):.1f}M spans/s, to the file"
    yield Row("Sustained rate", median_ratio(floor, spans), "× floor", at_least=0.5, detail=rate)
    yield Row("  spans dropped", sustained.dropped, "", at_most=0)

    size = record(scratch, "sizes", 4000).size
    yield Row("File size, spans of 10 µs to 10 ms", size / 4000, "B a span", at_most=10)
    size = record(scratch, "accumulate", 100_000_000).size
    yield Row("Accumulating timer, 10^8 calls", size / 1e6, "MB", at_most=1)

    for mode, work in (
        ("tail", "one thread"),
        ("tail-stalled", "disk stalled"),
        ("tail-threads", "eight threads"),
    ):
        tail = record(scratch, mode, 8_000_000)
        stop, empty = tail.numbers
        detail = f"an empty stretch {empty / 1000:.2f} µs; {tail.dropped:,} dropped"
        yield Row(f"99.99th percentile of a stop, {work}", stop / 1000, "µs", detail=detail)

    hour = record(scratch, "hour", 36_000_000)
    first, last = hour.numbers[0], hour.numbers[-1]
    detail = f"{first:.1f} MiB after a tenth, {last:.1f} at the end; {hour.dropped} dropped"
    yield Row("An hour at 10,000 spans a second", max(hour.numbers), "MiB", 16, detail=detail)
