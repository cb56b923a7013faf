"""RunReader on a part of a run: one timer, a range of time, the points that attempts left."""

import random

import numpy as np
import pytest

from synthetic import START, Run
from wattspan import RunReader


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    run = Run(tmp_path_factory.mktemp("runs"), world_size=2)
    for number in range(2):
        rank = run.process(rank=number)
        rank.channel("gpu0", [(second, 100 + second) for second in range(0, 300, 50)], period=1)
        rank.span("epoch", 0.01, 299, metadata={"epoch": 0})
        for step in range(1, 2900):
            rank.span("step", step / 10, step / 10 + 0.08, step=step)
            rank.span("load", step / 10 + 0.01, step / 10 + 0.02, step=step, metadata={"n": step})
        rank.finish(300)
    return RunReader(run.path)


@pytest.mark.parametrize("name", [None, "epoch", "load"])
@pytest.mark.parametrize(
    ("start", "end"), [(None, None), (0, 0.5), (100, 100.3), (250, None), (7, 7)]
)
def test_a_selection_is_those_rows_of_the_whole(reader, name, start, end):
    whole = reader.spans()
    start, end = (None if bound is None else START + bound for bound in (start, end))
    wanted = (whole["start"] >= (start or 0)) & (whole["start"] < (end or np.inf))
    wanted &= name is None or whole["name"] == name
    part = reader.spans(name=name, start=start, end=end)
    assert len(whole["id"]) == 2 * (1 + 2 * 2899)
    assert list(part) == list(whole)
    for column, values in part.items():
        assert values.dtype == whole[column].dtype
        assert values.tolist() == whole[column][wanted].tolist(), column


def test_bad_selections(reader):
    with pytest.raises(KeyError, match=r"no timer 'stpe'.*'epoch', 'load', 'step'"):
        reader.spans(name="stpe")
    with pytest.raises(ValueError, match="must not be after"):
        reader.spans(start=START + 2, end=START + 1)
    with pytest.raises(ValueError, match="must be a Unix time"):
        reader.spans(start=0, end=60)


@pytest.mark.parametrize("seed", range(5))
def test_each_step_keeps_the_points_of_its_latest_attempt(runs_dir, seed):
    generator = random.Random(seed)
    run, logged = Run(runs_dir), []
    for attempt in range(30):
        rank = run.process(start=START + 100 * attempt)
        first, stride = generator.randrange(200), generator.choice([1, 1, 3])
        for index in range(generator.randrange(1, 25)):
            logged.append((first + stride * index, attempt))
            rank.scalar("loss", attempt, first + stride * index, index + 1)
        rank.crash(30)
    latest = dict(logged)
    steps, _, values = RunReader(run.path).scalars("loss")
    assert [*zip(steps, values, strict=True)] == [(s, a) for s, a in logged if latest[s] == a]
