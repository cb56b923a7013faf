"""Findings and diffs on real recordings, made on a virtual clock."""

import pytest

from programs import cli_json

RANKS = """
import multiprocessing, sys, time
import wattspan

def train(rank, size, barrier, late):
    run = wattspan.init("test", run_id="job", rank=rank, world_size=size)
    for step in range(40):
        with run.timer("step"):
            with run.timer("a", accumulate=True):
                time.sleep(0.01 + 0.02 * (rank == late))
            with run.timer("b", accumulate=True):
                time.sleep(0.03 + 0.5 * (step == 0))
            with run.timer("c", accumulate=True):
                barrier.wait()
        if rank == 0 and step % 10 == 9:
            with run.timer("checkpoint"):
                time.sleep(0.2)
    run.finish()

size, late = map(int, sys.argv[1:])
context = multiprocessing.get_context("fork")
barrier = context.Barrier(size)
ranks = [context.Process(target=train, args=(r, size, barrier, late)) for r in range(size)]
[rank.start() for rank in ranks]
[rank.join() for rank in ranks]
sys.exit(any(rank.exitcode for rank in ranks))
"""


def found(*kinds):
    findings = cli_json("report")["findings"]
    return [(each["rank"], each["timer"]) for each in findings if each["kind"] in kinds]


@pytest.mark.parametrize(("size", "late"), [(2, 0), (2, 1), (4, 2)])
def test_the_late_rank_of_real_processes_is_named(clock, size, late):
    clock.python(RANKS, size, late)
    assert found("slow_rank") == [(late, "a")]


def test_real_processes_with_warm_up_and_checkpoints_are_healthy(clock):
    clock.python(RANKS, 2, -1)
    assert cli_json("report")["findings"] == []


def test_a_process_killed_in_a_hang_was_stalled(clock):
    script = """
        import os, time, wattspan
        run = wattspan.init("test")
        for step in range(21):
            with run.timer("load"):
                time.sleep(0.005 if step < 20 else 1.5)
                if step == 20:
                    run.flush()
                    os._exit(0)
    """
    clock.python(script)
    assert found("stalled") == [(0, "load")]


def test_a_real_regression_trips_the_gate(clock):
    script = """
        import sys, time, wattspan
        with wattspan.init("test", run_name=sys.argv[1]) as run:
            for _ in range(30):
                with run.timer("load", accumulate=True):
                    time.sleep(float(sys.argv[2]))
    """
    clock.python(script, "before", 0.005)
    clock.python(script, "after", 0.04)
    (timer,) = cli_json("diff", "before", "after", "--fail-above", 50, status=1)["timers"]
    assert timer["verdict"] == "slower"
