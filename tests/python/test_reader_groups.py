"""Reports of runs in which one process stored a device's samples for all, with exact figures."""

import random

import pytest

import wattspan
from programs import cli_json
from synthetic import FOLLOWED, START, Run

NO_SAMPLES = {"first": 1e6, "flags": FOLLOWED}


def joules_by_rank(run, count):
    return [cli_json("report", run.path, "--rank", rank)["joules"] for rank in range(count)]


def test_ranks_that_start_late_and_outlive_the_reader_divide_as_if_each_had_read(runs_dir):
    run = Run(runs_dir, world_size=3)
    killed = run.process(rank=0)
    killed.channel("gpu0", 100, group=7)
    killed.crash(10)
    # It took over at 8 s on its own clock, and stored the second before that again.
    heir = run.process(rank=1, start=START + 2)
    heir.channel("gpu0", 100, group=7, first_tick=2, first=7, since=7)
    heir.finish(18)
    follower = run.process(rank=2, start=START + 4)
    follower.channel("gpu0", 0, group=7, first_tick=4, **NO_SAMPLES)
    follower.finish(10)
    alone, halves, thirds = 100, 100 / 2, 100 / 3
    assert joules_by_rank(run, 3) == pytest.approx(
        [
            2 * alone + 2 * halves + 6 * thirds,
            2 * halves + 6 * thirds + 4 * halves + 6 * alone,
            6 * thirds + 4 * halves,
        ]
    )
    report = cli_json("report", run.path)
    [channel] = report["channels"]
    assert (report["joules"], channel["seconds"]) == pytest.approx((2000, 20))
    assert (report["energy_coverage"], channel["missing"]) == (1, 0)
    _, walls, _ = wattspan.RunReader(run.path).scalars("system/power/gpu0", rank=2)
    assert list(walls - START) == pytest.approx([4.1 + tick / 10 for tick in range(100)], abs=1e-4)


def test_a_later_channel_of_a_file_mends_the_earlier_from_its_start(runs_dir):
    run = Run(runs_dir)
    rank = run.process(rank=0)
    rank.channel("gpu0", [(0, 100), (3, 73)], group=7, last=6)
    rank.channel("gpu0", 100, group=7, first=3, since=3)
    rank.finish(10)
    report = cli_json("report", run.path)
    assert (report["joules"], len(report["channels"])) == (pytest.approx(1000), 1)
    assert list(wattspan.RunReader(run.path).scalars("system/power/gpu0")[2]) == pytest.approx(
        [100] * 100
    )


def test_a_followers_timers_stay_aligned_though_its_clock_runs_at_another_rate(runs_dir):
    run = Run(runs_dir, world_size=2)
    reader = run.process(rank=0)
    reader.channel("gpu0", [(0, 100), (5000, 500), (5002, 100)], group=7, period=1)
    reader.finish(6000)
    # 100 parts in a million fast: half a second by the time of the burst.
    follower = run.process(rank=1)
    follower.channel("gpu0", 0, group=7, tick_nanoseconds=1.0001, **NO_SAMPLES)
    follower.span("burst", 5000.5, 5002.5)
    follower.finish(5900)
    report = cli_json("report", run.path, "--rank", 1)
    assert report["timers"][0]["joules"] == pytest.approx(2 * 500 / 2, rel=0.002)
    assert report["energy_coverage"] == 1


def test_samples_of_another_group_are_not_used(runs_dir):
    run = Run(runs_dir, world_size=2)
    stranger = run.process(rank=0)
    stranger.channel("gpu0", 100, group=8)
    stranger.finish(10)
    orphan = run.process(rank=1)
    orphan.channel("gpu0", 0, group=7, **NO_SAMPLES)
    orphan.finish(10)
    assert joules_by_rank(run, 2) == [pytest.approx(1000), None]


@pytest.mark.parametrize("seed", range(5))
def test_channels_keep_one_order_whichever_answered_first(runs_dir, seed):
    watts = {"gpu0": 100, "gpu2": 200, "gpu10": 300, "package-0": 40, "package-1": 50}
    hosts = ["node2", "node10"]
    shuffled = random.Random(seed).sample
    run = Run(runs_dir, world_size=4)
    for index, host in enumerate(shuffled(hosts, 2)):
        names = shuffled(list(watts), len(watts))
        for half in range(2):
            rank = run.process(rank=2 * index + half, host=host)
            for name in names[half::2]:
                rank.channel(name, watts[name])
            rank.finish(10)
    channels = cli_json("report", run.path)["channels"]
    assert [(row["host"], row["name"], row["joules"]) for row in channels] == [
        (host, name, pytest.approx(10 * watts[name])) for host in hosts for name in watts
    ]
