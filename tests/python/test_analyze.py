"""wattspan.analyze."""

import os
import random
import warnings
from datetime import datetime, timedelta
from itertools import pairwise

import pytest
from pytest import approx

from power_logs import EPOCH, SAMPLES, table, timed
from programs import python
from wattspan.analyze import HistoryEntry, PowerLog, avg_power, energy, read_history


@pytest.fixture
def samples():
    """Seconds and watts, at uneven times."""
    chance = random.Random(5)
    return [
        (i / 10 + chance.randrange(50) / 1000 * (i > 0), chance.randrange(30, 300))
        for i in range(200)
    ]


@pytest.fixture
def zeus_log(tmp_path, samples):
    start = datetime(2026, 1, 1, 23, 59, 55)
    rows = [
        (f"{start + timedelta(seconds=t):%F %T.%f}000", watts * 1000, 55) for t, watts in samples
    ]
    (tmp_path / "zeus.csv").write_text(table("Time,Power,Temperature", rows))
    return tmp_path / "zeus.csv"


def trapezoid(samples):
    return sum((t1 - t0) * (w0 + w1) / 2 for (t0, w0), (t1, w1) in pairwise(samples))


@pytest.mark.parametrize(
    ("start", "end"), [(None, None), (3.06, None), (None, 7.07), (-5.06, -1.06)]
)
def test_the_zeus_rule(zeus_log, samples, start, end):
    last = samples[-2][0]
    low, high = (edge + last if edge < 0 else edge for edge in (start or 0, end or last))
    inside = [(t, watts) for t, watts in samples[:-1] if low <= t <= high]
    assert energy(zeus_log, start, end) == approx(trapezoid(inside))
    assert avg_power(str(zeus_log), start, end) == approx(
        trapezoid(inside) / (inside[-1][0] - inside[0][0])
    )


def test_a_torn_row_is_the_last_row(zeus_log, samples):
    zeus_log.write_text(zeus_log.read_text() + "2026-01-02 00:0")
    assert energy(zeus_log) == approx(trapezoid(samples))


def test_zeus_own_figures(shared):
    log = shared / "power-logs" / "public" / "zeus-monitor-milliwatts.csv"
    ours = [
        energy(log),
        energy(log, 0.2, 0.7),
        energy(log, -0.5, -0.1),
        avg_power(log),
        avg_power(log, 0.3),
    ]
    assert ours == approx([29.2510219, 15.5435156, 12.1038140, 32.3498070, 32.3602442], rel=1e-5)


def test_the_window_that_zeus_reads_otherwise_warns_once(zeus_log):
    source = """
        import sys, warnings
        from wattspan.analyze import avg_power
        warnings.simplefilter("always")
        avg_power(sys.argv[1], 1, -1)
        print("quiet so far", file=sys.stderr)
        avg_power(sys.argv[1], 1, 3)
        avg_power(sys.argv[1], 2, 4)
    """
    told = python(source, zeus_log).stderr
    assert told.startswith("quiet so far") and told.count("RuntimeWarning") == 1


def test_adjacent_windows_add_up_after_one_reading(zeus_log, samples):
    log = PowerLog(zeus_log)
    zeus_log.unlink()
    edges = [None, 0.03, 4.44, 4.45, -2.5, None]
    assert sum(log.energy(*window) for window in pairwise(edges)) == approx(trapezoid(samples))
    assert log.avg_power() == approx(trapezoid(samples) / samples[-1][0])
    assert [(c["name"], c["counted"], c["samples"]) for c in log.channels] == [("Power", True, 200)]


def test_gaps_are_bridged_only_by_the_zeus_rule(tmp_path):
    (tmp_path / "log").write_text(
        table("time,watts", [(EPOCH + t, 10) for t in (0, 1, 2, 100, 101)])
    )
    with pytest.warns(RuntimeWarning, match="bridges"):
        assert energy(tmp_path / "log") == 1000
    with pytest.warns(RuntimeWarning, match="gap") as caught:
        log = PowerLog(tmp_path / "log")
    assert caught[0].filename == __file__ and "gap" in log.warnings[0]
    assert (log.energy(), log.avg_power(), log.energy(10, 20)) == (30, 10, 0)
    with pytest.raises(ValueError, match="no readings"):
        log.avg_power(10, 20)


def test_options(tmp_path):
    assert PowerLog(SAMPLES / "nvidia-smi.csv", channel=1).energy() == 140
    assert PowerLog(SAMPLES / "nvidia-smi.csv", channel="GPU-0a1b2c3d-0000").energy() == 100
    assert PowerLog(SAMPLES / "powerjoular.csv", column="GPU Power", unit="kW").energy() == 40_000
    (tmp_path / "log").write_text(table("watts", ["10", "20"] * 3))
    assert PowerLog(tmp_path / "log", period=2, devices=2).energy() == 120
    with pytest.raises(ValueError, match="with period="):
        PowerLog(tmp_path / "log")


def test_zones_leave_the_environment_alone(tmp_path):
    (tmp_path / "log").write_text(
        table("time,watts", ["2026-03-08 01:59:59,1", "2026-03-08 03:00:01,1"])
    )
    before = dict(os.environ)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert PowerLog(tmp_path / "log", tz="America/New_York").energy() == 2
    assert dict(os.environ) == before
    with pytest.raises(ValueError, match="Mars/Olympus"):
        PowerLog(tmp_path / "log", tz="Mars/Olympus")


def test_errors(tmp_path, zeus_log):
    with pytest.raises(FileNotFoundError):
        energy(tmp_path / "none")
    for window in [(100, None), (1.051, 1.099), (float("nan"), None)]:
        with pytest.raises(ValueError):
            energy(zeus_log, *window)
    (tmp_path / "losses").write_text(timed("loss", [1, 2]))
    with pytest.raises(ValueError, match="losses"):
        PowerLog(tmp_path / "losses")


def test_the_history_is_here_too(tmp_path):
    entries = [HistoryEntry(32, 250, 1e4, True, 60.0)]
    (tmp_path / "history.py").write_text(repr(entries))
    assert read_history(tmp_path / "history.py") == entries
