"""The ranks of a host read each device once between them, and divide its joules as if each had."""

import os
import statistics
import sys
from pathlib import Path

import pytest

import wattspan
from programs import checked, cli_json
from ranks import ranks
from stand_ins import driver_state, with_gpus

NO_LOCKS = """
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>
int fcntl64(int file, int command, long argument) {
    if (command < 36 || command > 38) /* F_OFD_GETLK to F_OFD_SETLKW */
        return syscall(SYS_fcntl, file, command, argument);
    errno = ENOSYS;
    return -1;
}
"""


@pytest.fixture
def state(tmp_path):
    return tmp_path / "driver"


def await_reader(state, rank, gpu=0):
    """The seconds until that rank reads the GPU."""
    return rank.clock.until(lambda: driver_state(state).gpus[gpu].last_reader == rank.process.pid)


def channels_of(report):
    return {channel["name"]: channel for channel in report["channels"]}


def assert_watts(channel, watts):
    """Either end of a run may be off by one 100 ms step of the counter."""
    assert channel["joules"] == pytest.approx(watts * channel["seconds"], abs=0.2 * watts)


def group_files():
    return set(Path("/dev/shm").glob(f"wattspan-{os.getuid()}-*"))


def test_four_ranks_read_and_store_what_one_would(clock, state):
    with ranks(clock, *[with_gpus(gpus="AA", state=state)] * 4) as everyone:
        for rank in everyone:
            path = rank.begin()
        [group_file] = {
            line.split()[-1]
            for rank in everyone
            for line in Path(f"/proc/{rank.process.pid}/maps").read_text().splitlines()
            if "/dev/shm/wattspan" in line
        }
        clock.sleep(2)
        for rank in reversed(everyone):
            rank.finish()
    assert not Path(group_file).exists()
    report = cli_json("report", path)
    for gpu, channel in enumerate(report["channels"]):
        assert driver_state(state).gpus[gpu].counter_reads <= report["seconds"] / 0.037 + 3
        assert 3 <= channel["samples"] <= report["seconds"] / 0.1 + 3
        assert_watts(channel, 100 * (gpu + 1))
    parts = [cli_json("report", path, "--rank", number) for number in range(4)]
    assert sum(part["joules"] for part in parts) == pytest.approx(report["joules"])
    # The last rank to start finished first, so it always shared with the other three.
    alive = channels_of(parts[3])["gpu1"]["seconds"]
    assert parts[3]["joules"] == pytest.approx(300 / 4 * alive, rel=0.03)
    assert [part["energy_coverage"] for part in parts[1:]] == [1, 1, 1]
    assert channels_of(parts[3])["gpu1"]["model"] == "Stand-in A"


@pytest.mark.parametrize("sensor", ["counter", "mean"])
@pytest.mark.parametrize("ending", ["finish", "kill"])
def test_another_rank_takes_over_and_no_energy_is_lost(clock, state, ending, sensor):
    with ranks(clock, *[with_gpus(sensor=sensor, state=state)] * 2) as (first, second):
        path = first.begin()
        # A worker that outlives its rank must not keep the device.
        first.ask("os.fork() or (time.sleep(3), os._exit(0))")
        second.begin()
        clock.sleep(1)
        getattr(first, ending)()
        assert await_reader(state, second) < 1
        clock.sleep(1)
        second.finish()
    report = cli_json("report", path)
    assert_watts(report["channels"][0], 100)
    survivor = cli_json("report", path, "--rank", 1)
    assert (survivor["energy_coverage"], survivor["warnings"]) == (1, [])
    _, walls, watts = wattspan.RunReader(path).scalars("system/power/gpu0", rank=1)
    assert list(walls) == sorted(walls)
    assert walls[-1] - walls[0] > survivor["seconds"] - 1
    assert statistics.median(watts) == pytest.approx(100, rel=0.1)


def test_a_reader_that_is_stuck_in_the_driver_is_not_replaced(clock, state):
    stuck = with_gpus(state=state, fault="hang", fault_at=0.5, fault_for=2)
    with ranks(clock, stuck, with_gpus(state=state)) as (first, second):
        path = first.begin()
        second.begin()
        readers = set()
        for _ in range(300):
            readers.add(driver_state(state).gpus[0].last_reader)
            clock.sleep(0.01)
        second.finish()
        first.finish()
        assert readers == {first.process.pid}
    follower = cli_json("report", path, "--rank", 1)
    assert follower["energy_coverage"] == 1
    assert "gpu0 stopped answering" in " ".join(follower["warnings"])


def test_ranks_that_see_different_cards_share_only_those_in_common(clock, state):
    views = [with_gpus(visible, gpus="AAA", state=state) for visible in ("0,1", "1,2")]
    with ranks(clock, *views) as (first, second):
        path = first.begin()
        second.begin()
        clock.sleep(1.5)
        readers = [gpu.last_reader for gpu in driver_state(state).gpus[:3]]
        assert readers == [first.process.pid, first.process.pid, second.process.pid]
        second.finish()
        first.finish()
    part = cli_json("report", path, "--rank", 1)
    watts = {name: channel["watts"] for name, channel in channels_of(part).items()}
    assert watts == pytest.approx({"gpu1": 100, "gpu2": 300}, rel=0.05)


def test_without_locks_each_rank_reads_for_itself_and_a_device_still_counts_once(
    clock, state, tmp_path
):
    shim = tmp_path / "no_locks.so"
    checked(["cc", "-shared", "-fPIC", "-xc", "-", "-o", shim], input=NO_LOCKS)
    with ranks(clock, *[with_gpus(state=state) | {"LD_PRELOAD": str(shim)}] * 2) as everyone:
        for rank in everyone:
            path = rank.begin()
        for rank in everyone * 2:
            await_reader(state, rank)
        clock.sleep(1)
        for rank in everyone:
            rank.finish()
    assert_watts(cli_json("report", path)["channels"][0], 100)


def test_without_the_readers_file_energy_is_null_and_the_report_says_why(clock):
    with ranks(clock, with_gpus(), with_gpus()) as (first, second):
        path = first.begin()
        second.begin()
        clock.sleep(0.3)
        second.finish()
        first.finish()
    (Path(path) / "rank-0.wsp").unlink()
    report = cli_json("report", path)
    assert report["joules"] is None
    assert "Another process of the run read it" in " ".join(report["warnings"])


def test_a_wrapper_reads_for_its_script_whose_points_keep_their_steps(clock, state):
    source = """
import os, time, wattspan
with wattspan.init("wrapped") as run:
    for step in range(25):
        run.add_scalar("loss", 1, step)
        time.sleep(0.1)
print(os.getpid(), run.path)
"""
    printed = clock.cli(
        "run", "--", sys.executable, "-c", source, env=with_gpus(state=state)
    ).stdout
    pid, path = printed.split()[:2]
    assert driver_state(state).gpus[0].last_reader != int(pid)
    script = cli_json("report", path, "--rank", 0)
    assert script["energy_coverage"] == 1
    assert_watts(script["channels"][0], 100)
    for key in ("system/power/gpu0", "system/gpu0/utilization"):
        steps = list(wattspan.RunReader(path).scalars(key)[0])
        assert steps == sorted(steps)
        assert steps[0] < steps[-1] <= 24


def test_a_killed_runs_file_in_shared_memory_goes_with_the_next_run(clock):
    with ranks(clock, with_gpus()) as [rank]:
        rank.begin()
        maps = Path(f"/proc/{rank.process.pid}/maps").read_text()
        [left] = [path for path in group_files() if str(path) in maps]
    clock.python("import wattspan; wattspan.init('next').finish()", env=with_gpus())
    assert not left.exists()
