"""Real ranks that share one reader of the NVML stand-in, whose two cards draw 300 W in all."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import wattspan
from programs import cli_json
from stand_ins import driver_state, with_gpus

WATTS = 300

# Works until an empty line comes, and prints what the intervals of metrics() add up to. Any other
# line changes its settings, as `init` does to a run that `--auto` has opened.
RANK = """
import collections, json, select, sys, time, wattspan
rank, world_size = map(int, sys.argv[1:])
place = dict(run_id="shared", rank=rank, world_size=world_size)
run = wattspan.init("test", **place)
sums = collections.Counter()

def add_interval():
    figures = run.metrics()
    sums.update(figures)
    sums["tokens"] += figures.get("wattspan/per_second/tokens", 0) * figures["wattspan/seconds"]

print(flush=True)
while True:
    with run.timer("step", accumulate=True):
        time.sleep(0.03)
        told = select.select([sys.stdin], [], [], 0)[0]
        run.count(tokens=7)
    add_interval()
    if told and not input():
        break
    if told:
        wattspan._run.open_automatic = lambda options, auto: run._open(**options) or run
        wattspan.init("test", watts_per_core=5, **place)
        print(flush=True)
run.finish()
add_interval()
print(json.dumps(sums))
"""


@pytest.fixture
def start(tmp_path, clock):
    started = []

    def start_rank(rank, world_size):
        process = subprocess.Popen(
            [sys.executable, "-c", RANK, str(rank), str(world_size)],
            env=clock.environment(with_gpus(gpus="AA", state=tmp_path / "driver")),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        assert clock.read_line(process) == "\n"
        return process

    yield start_rank
    for process in started:
        with process:
            process.kill()


def finish(clock, process):
    print(file=process.stdin, flush=True)
    clock.until(lambda: process.poll() is not None)
    return json.loads(process.stdout.read())


def group_file(process):
    maps = Path(f"/proc/{process.pid}/maps").read_text().split()
    return next(Path(word) for word in maps if word.startswith("/dev/shm/wattspan-"))


def readers(tmp_path):
    return {gpu.last_reader for gpu in driver_state(tmp_path / "driver").gpus[:2]}


def assert_adds_up(sums, report, spare_joules=0):
    channel = report["channels"][0]  # the report's own seconds are those of all ranks
    life = channel["seconds"] + channel["missing"]
    assert sums["wattspan/seconds"] == pytest.approx(life, abs=1e-3)
    assert sums["wattspan/timer_seconds/step"] == pytest.approx(report["timers"][0]["total"])
    assert sums["tokens"] == pytest.approx(report["work"]["tokens"]["total"])
    assert sums["wattspan/joules"] == pytest.approx(report["joules"], rel=0.01, abs=spare_joules)


def assert_whole(run):
    report = cli_json("report", run)
    assert report["joules"] == pytest.approx(WATTS * report["seconds"], rel=0.02)
    assert report["energy_coverage"] > 0.98


def test_metrics_add_up_as_ranks_come_and_go(clock, start, runs_dir):
    ranks = [start(rank, 3) for rank in range(3)]
    file = group_file(ranks[0])
    clock.sleep(2)
    sums = {}
    for rank in (1, 0, 2):  # a follower, then the reader, then its heir
        clock.sleep(0.7)
        sums[rank] = finish(clock, ranks[rank])
    for rank in range(3):
        report = cli_json("report", runs_dir / "shared", "--rank", rank)
        assert_adds_up(sums[rank], report)
        for key in ("system/gpu1/utilization", "system/cpu/cores"):
            assert len(wattspan.RunReader(runs_dir / "shared").scalars(key, rank=rank)[2]) > 0
    assert_whole(runs_dir / "shared")
    assert not file.exists()


def test_a_killed_reader_is_replaced_and_no_energy_is_lost(clock, start, runs_dir, tmp_path):
    reader, heir = start(0, 2), start(1, 2)
    file = group_file(reader)
    clock.sleep(1.5)
    assert readers(tmp_path) == {reader.pid}
    reader.kill()
    clock.until(lambda: readers(tmp_path) == {heir.pid})
    clock.sleep(1.5)
    # The moment of a death is known only from the last signs of life.
    sums = finish(clock, heir)
    assert_adds_up(sums, cli_json("report", runs_dir / "shared", "--rank", 1), WATTS / 2 * 0.5)
    assert_whole(runs_dir / "shared")
    assert not file.exists()


def test_an_heir_stores_the_rare_readings_that_a_killed_reader_still_held(
    clock, start, runs_dir, monkeypatch
):
    monkeypatch.setenv("WATTSPAN_SAMPLE_MS", "1600")
    reader, heir = start(0, 2), start(1, 2)
    clock.sleep(5)
    reader.kill()
    clock.sleep(1)
    finish(clock, heir)
    report = cli_json("report", runs_dir / "shared", "--rank", 1)
    assert [channel["missing"] for channel in report["channels"]] == [0, 0]


def test_a_new_sampler_does_not_count_the_time_before_it_again(clock, start, runs_dir):
    ranks = [start(rank, 2) for rank in range(2)]
    clock.sleep(2)
    print("change", file=ranks[1].stdin, flush=True)
    assert clock.read_line(ranks[1]) == "\n"
    clock.sleep(1)
    sums = {rank: finish(clock, ranks[rank]) for rank in (1, 0)}
    for rank in range(2):
        assert_adds_up(sums[rank], cli_json("report", runs_dir / "shared", "--rank", rank))


def test_ranks_go_on_sharing_when_their_file_is_deleted(clock, start, runs_dir):
    """systemd empties a user's /dev/shm at logout."""
    ranks = [start(rank, 3) for rank in range(3)]
    os.unlink(group_file(ranks[0]))
    clock.sleep(1)
    sums = {2: finish(clock, ranks[2])}
    clock.sleep(2)
    sums |= {rank: finish(clock, ranks[rank]) for rank in (1, 0)}
    for rank in range(3):
        assert_adds_up(sums[rank], cli_json("report", runs_dir / "shared", "--rank", rank))
    assert_whole(runs_dir / "shared")


def test_a_rare_reading_is_stored_without_waiting_for_the_next(clock, start, runs_dir, monkeypatch):
    monkeypatch.setenv("WATTSPAN_SAMPLE_MS", "3000")
    start(0, 1)
    clock.sleep(4.5)
    assert clock.cli_json("report", runs_dir / "shared")["joules"] > 0
