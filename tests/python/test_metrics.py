"""run.metrics() and run.report(), which are up to date while the run goes on."""

import json
import math
import pickle
import random
import threading
import time

import numpy as np
import pytest

import wattspan
from programs import python
from stand_ins import with_gpus
from wattspan._metrics import Metrics

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*points a second")


@pytest.fixture
def run():
    with wattspan.init("test", energy="off") as opened:
        yield opened


def counted(figures):
    """The interval's amounts, by unit."""
    return {
        key.removeprefix("wattspan/per_second/"): round(rate * figures["wattspan/seconds"], 6)
        for key, rate in figures.items()
        if key.startswith("wattspan/per_second/")
    }


def test_an_interval_holds_what_ended_in_it(run):
    with run.timer("epoch"):
        seconds = run.timer("train/step").start().stop()
        run.count(tokens=512, samples=np.int64(4))
        wattspan.count(tokens=0.5)
        first = run.metrics()
    second = run.metrics()
    assert first.pop("wattspan/timer_seconds/train/step") == seconds
    assert counted(first) == {"tokens": 512.5, "samples": 4}
    assert len(first) == 3
    assert set(second) == {"wattspan/seconds", "wattspan/timer_seconds/epoch"}
    assert {type(value) for value in (first | second).values()} == {float}


@pytest.mark.needs_core
def test_intervals_add_up_to_the_report(run):
    chance = random.Random(14)
    hot = run.timer("hot", accumulate=True)

    def work(calls):
        with run.timer("outer"), run.timer("outer"):
            for _ in range(calls):
                with hot:
                    run.count(tokens=3)

    intervals, tokens = [], 0
    for _ in range(30):
        calls = chance.choice([0, 1, 5000])
        thread = threading.Thread(target=work, args=(calls,))
        thread.start()
        work(calls)
        intervals.append(run.metrics())
        thread.join()
        tokens += 6 * calls
    work(7)
    run.finish()
    intervals.append(run.metrics())
    assert run.metrics() == {}
    report = run.report()

    def total(key):
        return math.fsum(interval.get(key, 0) for interval in intervals)

    assert total("wattspan/seconds") == pytest.approx(report["seconds"], rel=1e-8)
    for name in ("outer", "hot"):
        seconds = sum(row["total"] for row in report["timers"] if row["name"] == name)
        assert total(f"wattspan/timer_seconds/{name}") == pytest.approx(seconds, rel=1e-8)
    assert sum(counted(interval).get("tokens", 0) for interval in intervals) == tokens + 21


def test_the_users_count_replaces_the_automatic_one(run):
    run._count_automatic(tokens=100, steps=1)
    run.count(tokens=60)
    assert counted(run.metrics()) == {"tokens": 60, "steps": 1}
    run._count_automatic(tokens=100, steps=1)
    assert counted(run.metrics()) == {"steps": 1}


def test_keys_are_ones_that_trackers_accept(run):
    names = ["[Model]Net.step", "(Model)Net.step", "a//b/../c/", "größe 1", "x" * 300]
    seconds = [run.timer(name).start().stop() for name in names]
    figures = run.metrics()
    del figures["wattspan/seconds"]
    assert {key.removeprefix("wattspan/timer_seconds/"): s for key, s in figures.items()} == {
        "_Model_Net.step": seconds[0] + seconds[1],
        "a/b/c": seconds[2],
        "größe 1": seconds[3],
        "x" * 227: seconds[4],
    }


@pytest.mark.needs_core
def test_the_report_needs_no_flush(run):
    for calls in (1, 2):
        before = time.time()
        run.timer("step").start().stop()
        report = run.report()
        assert [row["calls"] for row in report["timers"]] == [calls]
        assert report["status"] == "running"
        assert report["start"] + report["seconds"] >= before - 0.001


def test_a_disabled_run_still_answers(monkeypatch):
    monkeypatch.setenv("WATTSPAN_DISABLE", "1")
    with wattspan.init("test") as run:
        run.count(tokens=2)
        assert counted(run.metrics()) == {"tokens": 2}
        assert (run.report()["timers"], run.report()["joules"]) == ([], None)


def test_a_copy_of_the_run_has_no_metrics(run):
    run.metrics()
    copy = pickle.loads(pickle.dumps(run))
    copy.count(tokens=1)
    assert copy.metrics() == {}
    assert counted(run.metrics()) == {}


@pytest.mark.parametrize(
    "bad", [-1, math.nan, math.inf, "3", None, [1], 10**400, 1j, np.ones(2)], ids=type
)
def test_a_bad_amount_warns_once_and_is_skipped(run, bad):
    with pytest.warns(RuntimeWarning, match="'tokens' must be a finite number") as caught:
        for _ in range(3):
            run.count(tokens=bad, samples=1)
    assert [warning.filename for warning in caught] == [__file__]
    run.count(tokens=True)
    assert counted(run.metrics()) == {"tokens": 1, "samples": 3}


@pytest.mark.parametrize("unit", ["", "a\nb", "a\0b", "\ud800"], ids=ascii)
def test_a_bad_unit_warns_once_and_is_skipped(run, unit):
    with pytest.warns(RuntimeWarning, match="name of a unit") as caught:
        for _ in range(3):
            run.count(**{unit: 1, "samples": 1})
    assert len(caught) == 1
    assert counted(run.metrics()) == {"samples": 3}


def test_units_past_the_limit_warn_once(run):
    with pytest.warns(RuntimeWarning, match="256 distinct units") as caught:
        for index in range(300):
            run.count(**{f"unit{index}": 1})
    run.count(unit0=1)
    assert len(caught) == 1
    assert counted(run.metrics()) == {f"unit{index}": 1 + (index == 0) for index in range(256)}


def test_counting_with_no_run_does_nothing():
    assert wattspan.current_run() is None
    assert wattspan.count(tokens=object()) is None
    with pytest.raises(TypeError, match="keywords"):
        wattspan.count(5)


@pytest.mark.needs_core
@pytest.mark.parametrize("pause", [0.003, 0.07, 0.11, 0.19, 0.25])
def test_joules_add_up_to_the_report(clock, pause):
    done = clock.python(
        """
        import json, sys, time, wattspan
        intervals = []
        with wattspan.init("test") as run:
            end = time.monotonic() + 1
            while time.monotonic() < end:
                time.sleep(float(sys.argv[1]))
                run.count(tokens=10)
                intervals.append(run.metrics())
        print(json.dumps([[*intervals, run.metrics()], run.report()["joules"]]))
        """,
        pause,
        env=with_gpus(),
    )
    intervals, joules = json.loads(done.stdout)
    measured = [figures for figures in intervals if "wattspan/joules" in figures]
    assert sum(figures["wattspan/joules"] for figures in measured) == pytest.approx(
        joules, rel=0.01
    )
    seconds = sum(figures["wattspan/joules"] / figures["wattspan/watts"] for figures in measured)
    assert seconds == pytest.approx(sum(each["wattspan/seconds"] for each in intervals), rel=0.2)
    assert any("wattspan/joules_per/tokens" in figures for figures in measured)


def test_a_late_reading_is_divided_by_all_the_work_that_it_covers():
    metrics = Metrics()
    assert metrics.flatten(1.0, math.nan, {}, {"tokens": 10}) == {
        "wattspan/seconds": 1,
        "wattspan/per_second/tokens": 10,
    }
    for expected in ((100, 10), (200, 20)):
        figures = metrics.flatten(1.0, 200.0, {}, {"tokens": 10})
        ratios = figures["wattspan/watts"], figures["wattspan/joules_per/tokens"]
        assert ratios == expected


@pytest.mark.needs_core
def test_counts_survive_a_kill(runs_dir):
    python(
        """
        import os, signal, time, wattspan
        run = wattspan.init("test", run_id="killed", energy="off")
        run.timer("epoch").start()
        for _ in range(1000):
            run.count(tokens=7)
        reader = wattspan.RunReader(run.path)
        while reader.report()["work"].get("tokens", {}).get("total") != 7000:
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGKILL)
        """,
        status=-9,
        timeout=120,
    )
    report = wattspan.RunReader(runs_dir / "killed").report()
    assert (report["status"], report["work"]["tokens"]["total"]) == ("crashed", 7000)
