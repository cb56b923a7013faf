"""Runs that are open in one process at the same time keep their records apart."""

import threading

import pytest

import wattspan
from programs import cli_json
from wattspan.nested import getTimer

pytestmark = pytest.mark.filterwarnings("error")


def calls(run):
    return {row["name"]: row["calls"] for row in wattspan.RunReader(run.path).report()["timers"]}


def test_a_thread_records_in_the_run_that_it_opened():
    both_open, runs = threading.Barrier(2), {}

    @wattspan.timer("step")
    def step():
        with getTimer().span("inner"):
            return wattspan.current_run()

    def trial(steps):
        with wattspan.init("sweep", energy="off") as run:
            both_open.wait()
            runs[steps] = run, {step() for _ in range(steps)}
            both_open.wait()

    threads = [threading.Thread(target=trial, args=(steps,)) for steps in (10, 30)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    getTimer().reset()
    assert len(runs) == 2
    for steps, (run, seen) in runs.items():
        assert seen == {run}
        assert calls(run) == {"step": steps, "inner": steps}


def test_a_thread_with_no_run_finds_the_latest():
    seen = []
    with wattspan.init("first"), wattspan.init("second") as second:
        thread = threading.Thread(target=lambda: seen.append(wattspan.current_run()))
        thread.start()
        thread.join()
    assert seen == [second]


def test_opening_a_project_again_warns_and_leaves_the_first_run_open():
    with wattspan.init("notebook") as first:
        with pytest.warns(RuntimeWarning, match=f"{first.id}.*reinit=True") as caught:
            wattspan.init("notebook").finish()
        assert [warning.filename for warning in caught] == [__file__]
        wattspan.init("notebook", run_id=first.id, job="eval").finish()
        assert not first.finished


def test_reinit_finishes_only_this_threads_runs():
    others = []
    thread = threading.Thread(target=lambda: others.append(wattspan.init("notebook")))
    thread.start()
    thread.join()
    ours = [wattspan.init("notebook"), wattspan.init("another")]
    with pytest.raises(ValueError, match="energy"):
        wattspan.init("notebook", reinit=True, energy="much")
    assert not any(run.finished for run in ours)
    with others[0], wattspan.init("notebook", reinit=True):
        assert [cli_json("report", run.path)["status"] for run in ours] == ["finished"] * 2
        assert not others[0].finished


def test_a_warning_that_init_raises_leaves_no_run_open():
    with pytest.raises(RuntimeWarning, match="config"):
        wattspan.init("test", config={"huge": "x" * 2**21})
    assert wattspan.current_run() is None
    with wattspan.init("test") as run, pytest.raises(RuntimeWarning, match="reinit"):
        try:
            wattspan.init("test")
        finally:
            assert wattspan.current_run() is run
