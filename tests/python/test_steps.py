"""How many steps a run took, however it logged them."""

import random
from itertools import pairwise
from statistics import median

import pytest

import wattspan
from programs import cli, cli_json
from synthetic import START, Run


def logged(runs_dir, *attempts):
    """Each attempt is a list of (key, step)."""
    run = Run(runs_dir)
    for number, points in enumerate(attempts):
        rank = run.process(start=START + 20 * number)
        for index, (key, step) in enumerate(points):
            rank.scalar(key, 1.0, step, 9 * index / len(points))
        rank.channel("gpu0", 100)
        rank.finish(10)
    return run.path


def at(steps, key="loss"):
    return [(key, step) for step in steps]


def in_turn(steps):
    return [("abc"[step % 3], step) for step in steps]


@pytest.mark.parametrize(
    ("attempts", "steps"),
    [
        ([[]], 0),
        ([at(range(100))], 100),
        ([at(range(1, 101))], 100),
        ([at([50, 100])], 100),
        ([at(range(0, 100, 10))], 100),
        ([at([1, 10, 20, 30, 35])], 34 + 10),
        ([at([100])], 100),
        ([at([0])], 1),
        ([at([-5])], 1),
        ([at(step // 4 for step in range(400))], 100),
        ([at(range(10, 101, 10)) + at([0, 1000], "epoch")], 100),
        ([in_turn(range(300))], 100),
        ([in_turn(range(1, 301))], 300),
        ([in_turn(range(150)), in_turn(range(150, 300))], 100),
        ([at([50, 100]), at([150, 200])], 200),
        ([at([50, 100, 150]), at([150, 200])], 250),
        ([at([50, 100]), at([150])], 150),
        ([at([50]), at([100])], 100),
    ],
)
def test_steps_follow_from_the_scalars(runs_dir, attempts, steps):
    report = cli_json("report", logged(runs_dir, *attempts))
    assert report["steps"] == steps
    assert report["joules_per_step"] == (report["joules"] / steps if steps else None)
    assert report["work"] == {}


@pytest.mark.parametrize("seed", range(5))
def test_uneven_strides_give_their_median(runs_dir, seed):
    steps = sorted(random.Random(seed).sample(range(1, 5000), 200))
    stride = median(b - a for a, b in pairwise(steps))
    assert cli_json("report", logged(runs_dir, at(steps)))["steps"] == steps[-1] - steps[0] + stride


def test_scalars_and_mappings_with_no_step(runs_dir):
    with wattspan.init("test", energy="off") as run:
        for _ in range(100):
            run.add_scalar({"loss": 1, "accuracy": 2})
            run.add_scalar("rate", 3)
    assert cli_json("report", run.path)["steps"] == 100


def test_counted_steps_come_first_and_are_the_lowest_ranks(runs_dir):
    run = Run(runs_dir, world_size=3)
    for number, steps in enumerate([None, 40, 41]):
        rank = run.process(rank=number)
        rank.scalar("loss", 1.0, 7, 1)
        if steps:
            rank.count(5, steps=steps)
        rank.channel("gpu0", 100)
        rank.finish(10)
    report = cli_json("report", run.path)
    assert (report["steps"], report["work"]["steps"]["total"]) == (40, 40)
    assert [cli_json("report", run.path, "--rank", n)["steps"] for n in "012"] == [40, 40, 41]
    assert cli("report", run.path).stdout.count("per step") == 1
