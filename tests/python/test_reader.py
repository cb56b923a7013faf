"""RunReader's scalars."""

import sys

import pytest
from pytest import approx

from programs import cli_json
from synthetic import ALL_RANKS, GIVEN_UP, START, Run
from wattspan import RunReader


def points(reader, key, rank=0):
    steps, times, values = reader.scalars(key, rank)
    return [
        (s, round(t - START, 5), round(v, 9)) for s, t, v in zip(steps, times, values, strict=True)
    ]


def test_scalars_timers_and_power(runs_dir):
    run = Run(runs_dir, config={"batch_size": 32}, timing_prefix="t")
    rank = run.process()
    rank.scalar("loss", 0.5, 0, 1)
    rank.scalar("loss", 0.25, 7, 2)
    rank.span("epoch", 0.5, 2.5, step=7)
    rank.span("wait", 1, 1.25)
    rank.span("wait", 2, 2.25)
    rank.sum("wait", 7, 1, total=0.5, calls=2)
    rank.span("half", 2.5, 3, ending=GIVEN_UP)
    rank.channel("gpu0", [(0, 100), (1, None), (2, 300)], period=1)
    rank.finish(3)
    reader = RunReader(str(run.path))
    assert reader.scalar_names() == ["loss", "system/power/gpu0", "t/epoch", "t/wait"]
    assert points(reader, "loss") == [(0, 1, 0.5), (7, 2, 0.25)]
    assert points(reader, "t/epoch") == [(7, 0.5, 2)]
    assert points(reader, "t/wait") == [(7, 1, 0.5)]
    assert points(reader, "system/power/gpu0") == [(0, 1, 100), (7, 3, 300)]
    assert reader.counts("t/wait").tolist() == [2]
    assert reader.config == {"batch_size": 32}
    assert reader.report() == cli_json("report")
    with pytest.raises(KeyError, match="t/half"):
        reader.scalars("t/half")
    with pytest.raises(KeyError, match="not a timer"):
        reader.counts("loss")


def test_other_ranks_have_only_timers_for_all_ranks(runs_dir):
    run = Run(runs_dir, world_size=2)
    for number in range(2):
        rank = run.process(number)
        rank.timer("everywhere", ALL_RANKS)
        rank.span("everywhere", 0, 1 + number)
        rank.span("first", 3, 4)
        rank.finish(5)
    reader = RunReader(run.path)
    assert reader.scalar_names(1) == ["timing/everywhere"]
    assert reader.scalars("timing/everywhere", rank=1)[2] == approx([2])
    assert len(reader.scalar_names()) == 2 and reader.scalar_names(5) == []


def test_a_later_attempt_replaces_the_same_key_and_step(runs_dir):
    run = Run(runs_dir)
    for attempt, steps in enumerate([[0, 1, 1, 2, 3, 9], [3, 2, 4], [4, 4]]):
        rank = run.process(start=START + 100 * attempt)
        for time, step in enumerate(steps):
            rank.scalar("loss", attempt, step, time)
            rank.span("step", time, time + (1 + attempt) / 4, step=step)
        rank.scalar(f"only{attempt}", 1, 3, 7)
        rank.crash(8)
    reader = RunReader(run.path)
    steps, _, values = reader.scalars("loss")
    assert steps.tolist() == [0, 1, 1, 9, 3, 2, 4, 4]
    assert values.tolist() == [0, 0, 0, 0, 1, 1, 2, 2]
    assert reader.scalars("timing/step")[2] == approx((1 + values) / 4)
    assert len(points(reader, "only0")) == 1


def test_times_follow_the_wall_clock(runs_dir):
    rank = Run(runs_dir).process()
    rank.span("step", 1, 4)
    rank.span("step", 5, 6)
    rank.step_clock(3, -100)
    reader = RunReader(rank.finish(7).parent)
    assert points(reader, "timing/step") == [(0, 1, 3), (0, -95, 1)]


def test_a_live_run_is_read_afresh(runs_dir):
    rank = Run(runs_dir).process()
    rank.scalar("loss", 1, 0, 1)
    rank.scalar("loss", 2, 1, 3)
    reader = RunReader(rank.leave_running(2).parent)
    assert len(points(reader, "loss")) == 1
    rank.finish(4)
    assert len(points(reader, "loss")) == 2


def test_notebook_display_without_the_view_extra(runs_dir, monkeypatch):
    rank = Run(runs_dir).process()
    rank.span("<b>", 0, 1)
    monkeypatch.setitem(sys.modules, "wattspan._viewer.page", None)
    page = RunReader(rank.finish(1).parent)._repr_html_()
    assert page.startswith("<pre>") and "&lt;b&gt;" in page
