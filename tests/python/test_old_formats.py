"""A run stored by any release opens, whole, in this one. Never record a fixture anew."""

import json

import pytest

import wattspan
from programs import ROOT

FIXTURES = sorted((ROOT / "tests" / "fixtures").glob("format-*"))
RUN_KEYS = ("project", "name", "status", "ranks", "seconds", "joules", "energy_source", "damaged")
TIMER_KEYS = ("clock", "calls", "total", "self", "p95", "joules", "self_joules")


def figures(report):
    timers = {(*row["path"], key): row[key] for row in report["timers"] for key in TIMER_KEYS}
    return timers | {key: report[key] for key in RUN_KEYS}


def test_the_current_format_has_a_fixture():
    assert f"WS_FORMAT_VERSION = {len(FIXTURES)}," in (ROOT / "src/format/frame.h").read_text()


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_a_stored_run_reads_as_it_did(fixture):
    expected = json.loads((fixture / "expected.json").read_text())
    reader = wattspan.RunReader(fixture / "run")
    assert figures(reader.report()) == pytest.approx(figures(expected["report"]))
    for key, seconds in expected["seconds"].items():
        assert list(reader.scalars(key)[2]) == pytest.approx(seconds)
    assert list(reader.scalars("loss")[0]) == [0, 1, 2, 3]
    assert list(reader.counts("timing/hot")) == [30_000]
    assert reader.config == {"batch_size": 8}
    assert [m for m in reader.spans()["metadata"] if m] == [{"shard": n} for n in range(3)]
