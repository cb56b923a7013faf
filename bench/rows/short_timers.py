"""A first `wattspan report` with short timers resolved, against one without."""

from __future__ import annotations

import json
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

from harness import PROGRAMS, WATTSPAN, Finished, Row, median_ratio, paired, run

BACKWARD_WATTS, GPUS = 320, 8


class FirstReport:
    """Generates a training run. Each call reports on it with an empty cache."""

    def __init__(self, folder: Path, kind: str, ranks: int, spans: int) -> None:
        run(PROGRAMS / "bench_make_run", kind, folder, ranks, spans // ranks)
        self.folder = folder
        self.last = Finished(0, 0, "")

    def __call__(self) -> float:
        cache = self.folder.with_name("cache")
        shutil.rmtree(cache, ignore_errors=True)
        self.last = run("env", f"XDG_CACHE_HOME={cache}", WATTSPAN, "report", self.folder, "--json")
        return self.last.seconds

    def backward(self) -> dict[str, float] | None:
        timers = json.loads(self.last.output)["timers"]
        resolved: dict[str, float] | None
        [resolved] = (row["resolved"] for row in timers if row["name"] == "backward")
        return resolved


def against_unresolved(scratch: Path, ranks: int) -> tuple[Row, float]:
    """The row, and the resolved report's peak memory."""
    resolved = FirstReport(scratch / "resolved", "--resolvable", ranks, 10_000_000)
    plain = FirstReport(scratch / "plain", "--training", ranks, 10_000_000)
    seconds = paired({"resolved": resolved, "plain": plain}, rounds=9)
    found = resolved.backward()
    assert found and abs(found["watts"] - BACKWARD_WATTS * max(GPUS // ranks, 1)) < found["margin"]
    assert plain.backward() is None
    shutil.rmtree(resolved.folder)
    shutil.rmtree(plain.folder)
    medians = {name: statistics.median(each) for name, each in seconds.items()}
    row = Row(
        f"10M spans on {ranks} rank{'s' * (ranks > 1)}, resolved: time over unresolved",
        median_ratio(seconds["resolved"], seconds["plain"]),
        "×",
        at_most=1.5,
        detail=f"{medians['resolved']:.3f} s against {medians['plain']:.3f} s",
    )
    return row, resolved.last.peak_mib


def measure(scratch: Path) -> Iterator[Row]:
    row, peak_mib = against_unresolved(scratch, 1)
    yield row
    tenth = FirstReport(scratch / "tenth", "--resolvable", 1, 1_000_000)
    tenth()
    ratio = peak_mib / tenth.last.peak_mib
    yield Row(
        "  memory over that for 1M spans", ratio, "×", at_most=1.5, detail=f"{peak_mib:.1f} MiB"
    )
    yield against_unresolved(scratch, 64)[0]
    short = FirstReport(scratch / "short", "--resolvable", 1, 20_000)
    yield Row(
        "A run of two minutes on 8 GPUs, resolved", 1e3 * min(short() for _ in range(5)), "ms"
    )
