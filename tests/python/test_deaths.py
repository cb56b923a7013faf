"""What a job leaves when it is killed, and what it shows while it hangs."""

import os
import random
import signal
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import wattspan
from launching import (
    bad_day,
    calls,
    environment,
    eventually,
    inside,
    only_report,
    only_run,
    script,
    started,
    started_python,
)
from programs import WATTSPAN, python

INSIDE = """
    import ctypes, os, resource, sys, time, wattspan

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    run = wattspan.init("job")
    with run.timer("epoch"):
        for _ in range(5):
            with run.timer("step"):
                pass
        with run.timer("step"), run.timer("all_reduce"):
            print("inside", flush=True)
            exec(sys.stdin.readline())
"""
WHERE = [(0, "epoch"), (0, "step"), (0, "all_reduce")]


def reach_the_inside(process, runs_dir):
    assert process.stdout.readline() == "inside\n"
    eventually(lambda: inside(only_report(runs_dir)) == WHERE)


def tell(process, line):
    print(line, file=process.stdin, flush=True)


@pytest.mark.parametrize(
    ("death", "status"),
    [
        ("os.kill(os.getpid(), 9)", -signal.SIGKILL),
        ("os.kill(os.getpid(), 15)", -signal.SIGTERM),
        ("ctypes.string_at(0)", -signal.SIGSEGV),
        ("os._exit(0)", 0),
    ],
)
def test_a_dead_process_has_crashed_at_once_and_says_where(runs_dir, death, status):
    with started_python(INSIDE) as process:
        reach_the_inside(process, runs_dir)
        assert only_report(runs_dir)["status"] == "running"
        tell(process, death)
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        report = only_report(runs_dir)
        assert process.wait() == status
    assert (report["status"], inside(report)) == ("crashed", WHERE)
    assert calls(report)["epoch>step"] == 5
    assert only_report(runs_dir)["status"] == "crashed"


@pytest.mark.parametrize(
    ("ending", "status"),
    [("1 / 0", "failed"), ("raise KeyboardInterrupt", "failed"), ("sys.exit(0)", "finished")],
)
def test_an_uncaught_exception_fails_the_run(runs_dir, ending, status):
    python(INSIDE, input=ending, status=None)
    report = only_report(runs_dir)
    assert (report["status"], report["open"]) == (status, [])
    assert calls(report)["epoch>step"] == 6


@pytest.mark.parametrize(("last_beat", "status"), [("now", "running"), ("back", "crashed")])
def test_on_another_host_a_stale_heartbeat_tells(runs_dir, tmp_path, last_beat, status):
    variables, switch = bad_day(tmp_path)
    switch.write_text("host")
    with started_python(INSIDE, env=variables) as process:
        reach_the_inside(process, runs_dir)
        switch.write_text(last_beat)
        tell(process, "time.sleep(1.2); run.flush(); os._exit(0)")
        process.wait()
    (file,) = only_run(runs_dir).iterdir()
    if last_beat == "back":
        os.utime(file, (time.time() - 3600,) * 2)
    report = only_report(runs_dir)
    assert (report["status"], inside(report)) == (status, WHERE)


def test_a_trainer_that_hangs_holding_the_gil_still_shows_where_it_is(runs_dir):
    source = """
        import ctypes, wattspan

        run = wattspan.init("job")
        hang = ctypes.PyDLL(None).pause
        with run.timer("epoch"), run.timer("step"):
            print("inside", flush=True)
            with run.timer("all_reduce"):
                hang()
    """
    with started_python(source) as process:
        reach_the_inside(process, runs_dir)
        eventually(lambda: only_report(runs_dir)["open"][-1]["seconds"] > 1)
        assert only_report(runs_dir)["status"] == "running"


def test_watch_follows_a_live_run_to_its_end(runs_dir):
    with started_python(INSIDE) as process:
        reach_the_inside(process, runs_dir)
        with started(WATTSPAN, "report", "--watch") as watcher:
            assert any("all_reduce" in line for line in watcher.stdout)
            tell(process, "with run.timer('checkpoint'): sys.stdin.readline()")
            assert any("checkpoint" in line for line in watcher.stdout)
            tell(process, "")
            assert "finished" in watcher.stdout.read()
            assert watcher.wait() == 0


def test_each_rank_says_where_it_was(runs_dir):
    with (
        started_python(INSIDE, env=environment(RANK=0, WORLD_SIZE=2)) as first,
        started_python(INSIDE, env=environment(RANK=1, WORLD_SIZE=2)) as second,
    ):
        first.stdout.readline()
        tell(second, "with run.timer('load'): time.sleep(600)")
        where = WHERE + [(1, name) for _, name in WHERE] + [(1, "load")]
        eventually(lambda: inside(only_report(runs_dir)) == where)
        second.kill()
        second.wait()
        assert only_report(runs_dir)["status"] == "running"
    report = only_report(runs_dir)
    assert (report["status"], inside(report)) == ("crashed", where)


LOGGED = """
    import os, struct, sys, time, wattspan

    log = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT)
    run = wattspan.init("job", run_id=os.path.basename(sys.argv[1]))
    print(flush=True)
    timer = run.timer("step")
    with run.timer("epoch"):
        for step in range(10**9):
            timer.start()
            time.sleep(0.005)
            os.write(log, struct.pack("d", timer.stop(step)))
            run.add_scalar("loss", step)
"""
STEPS_IN_A_QUARTER_SECOND = 50


def steps_made_and_kept(runs_dir, log):
    """Of a killed run of LOGGED. What it kept must be right, and have no hole."""
    logged = [row[0] for row in struct.iter_unpack("d", log.read_bytes())]
    reader = wattspan.RunReader(runs_dir / log.name)
    report = reader.report()
    assert (report["status"], report["dropped"]) == ("crashed", 0)
    if "loss" not in reader.scalar_names():
        return len(logged), 0
    steps, _, seconds = reader.scalars("timing/step")
    assert len(steps) <= len(logged) + 1
    assert list(steps) == list(range(len(steps)))
    assert list(seconds[: len(logged)]) == pytest.approx(logged[: len(steps)], abs=1e-9)
    assert calls(report)["epoch>step"] == len(steps)
    assert inside(report)[0] == (0, "epoch")
    return len(logged), min(len(steps), len(reader.scalars("loss")[0]))


def test_a_kill_loses_at_most_a_quarter_second(clock, runs_dir, tmp_path):
    for number in range(10):
        log = tmp_path / f"kill{number}"
        with started_python(LOGGED, log, env=clock.environment()) as process:
            clock.read_line(process)
            clock.sleep(0.3 + 0.031 * number)
        made, kept = steps_made_and_kept(runs_dir, log)
        assert 0 < made - STEPS_IN_A_QUARTER_SECOND <= kept


@pytest.mark.extended
def test_200_kills_at_random_moments_leave_whole_runs(runs_dir, tmp_path):
    """On the real clock, where a kill may come in the middle of a write."""
    job = script(tmp_path, LOGGED)

    def kill(seed):
        with started(sys.executable, job, tmp_path / f"kill{seed}") as process:
            process.stdout.readline()
            time.sleep(random.Random(seed).uniform(0, 0.9))
        return tmp_path / f"kill{seed}"

    with ThreadPoolExecutor(16) as pool:
        logs = list(pool.map(kill, range(200)))
    assert sum(steps_made_and_kept(runs_dir, log)[1] > 0 for log in logs) >= 20


def test_a_killed_run_can_be_resumed(runs_dir, tmp_path):
    with started_python(LOGGED, tmp_path / "r") as process:
        process.stdout.readline()
        eventually(lambda: "loss" in wattspan.RunReader(only_run(runs_dir)).scalar_names())
    last = wattspan.RunReader(only_run(runs_dir)).scalars("loss")[0][-1]
    with wattspan.init("job", run_id="r", resume="must") as run:
        run.add_scalar("resumed", 1)
    assert wattspan.RunReader(run.path).scalars("resumed")[0][0] in (last + 1, last + 2)
    report = only_report(runs_dir)
    assert (report["status"], report["open"]) == ("finished", [])
