"""The watts of timers that are shorter than the sensor's period, through runs and power logs."""

from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

from programs import cli, cli_json
from simulated_loops import PERIOD, POLL, WORK, Loop, add_counter, add_power, add_samples
from synthetic import COUNTER, START, SYNC, Run


def timers(*arguments):
    rows = {row["name"]: row for row in cli_json("report", *arguments)["timers"]}
    assert all((row["resolved"] is None) != (row["unresolved"] is None) for row in rows.values())
    return rows


def assert_resolved(rows, loop, names=(*WORK, "step"), extra=0, part=1):
    for name in names:
        watts, _ = loop.truth(name)
        resolved = rows[name]["resolved"]
        assert resolved, (name, rows[name]["unresolved"])
        assert abs(resolved["watts"] - part * watts - extra) <= resolved["margin"], name
        assert resolved["watts"] == approx(part * watts + extra, abs=10), name


def reasons(rows):
    return {row["unresolved"] for row in rows.values()}


def write(runs_dir, loop, name="run", *, sensor=add_counter, flags=SYNC):
    run = Run(runs_dir, name)
    rank = run.process()
    loop.record(rank, flags)
    if sensor:
        sensor(rank, "gpu0", loop)
    rank.finish(loop.seconds)
    return run.path


def prose(*arguments):
    return " ".join(cli(*arguments).stdout.split())


def test_a_recorded_counter(runs_dir):
    loop = Loop(stalls=0.01)
    write(runs_dir, loop)
    rows = timers()
    assert_resolved(rows, loop)
    for name, row in rows.items():
        assert row["coarse"]
        assert row["resolved"]["joules"] == approx(row["resolved"]["watts"] * row["total"])
        assert row["resolved"]["joules"] == approx(loop.truth(name)[1], rel=0.06)
    assert rows["data"]["joules"] > 2 * loop.truth("data")[1]  # the share by time stays as it was
    forward = rows["forward"]["resolved"]
    text = prose("report")
    assert f"{forward['watts']:.0f} ± {np.ceil(forward['margin']):.0f} W" in text
    assert "better figure" in text and "Unresolved" not in text


def test_recorded_power_that_sees_a_quarter_of_the_time(runs_dir):
    loop = Loop(1)
    write(runs_dir, loop, sensor=lambda *where: add_power(*where, 0.025))
    assert_resolved(timers(), loop)


def test_spans_timed_on_the_gpu_and_their_parent_on_the_host(runs_dir):
    loop = Loop(2)
    rank = Run(runs_dir).process()
    loop.record_on_gpu(rank)
    add_counter(rank, "gpu0", loop)
    rank.finish(loop.seconds)
    rows = timers()
    assert (rows["forward"]["clock"], rows["step"]["clock"]) == ("gpu", "host")
    assert_resolved(rows, loop)


def test_channels_add_up_and_an_idle_gpu_hides_nothing(runs_dir):
    loop = Loop(3)
    rank = Run(runs_dir).process()
    loop.record(rank)
    rank.channel("gpu2", 50)
    add_counter(rank, "gpu0", loop)
    add_counter(rank, "gpu1", loop)
    polls = np.arange(0, loop.seconds + POLL, POLL)
    noisy = np.cumsum(loop.random.normal(90, 3, len(polls))) * POLL
    add_samples(rank, "package-0", polls, noisy, flags=COUNTER, resolution=POLL)
    rank.finish(loop.seconds)
    assert_resolved(timers(), loop, extra=140, part=2)


def test_a_resolved_cpu_does_not_answer_for_a_gpu_with_a_long_mean(runs_dir):
    loop = Loop(4)
    rank = Run(runs_dir).process()
    loop.record(rank)
    add_power(rank, "gpu0", loop, 1.0)
    add_counter(rank, "package-0", loop)
    rank.finish(loop.seconds)
    assert reasons(timers()) == {"the sensor averages over too long"}


@pytest.mark.parametrize(
    "options",
    [
        {"every": 0.002},
        {"every": 0.011},
        {"every": 0.023, "window": 0.025},
        {"every": 0.043},
        {"every": None},
        {"every": 0.011, "counter": True},
        {"every": None, "counter": True},
    ],
    ids=str,
)
def test_a_power_log(runs_dir, tmp_path, options):
    loop = Loop(5)
    path = write(runs_dir, loop, sensor=None)
    log = loop.log(tmp_path / "power.csv", **options)
    given = timers("--power-log", log)
    assert_resolved(given, loop)
    cli("attach", path, log)
    assert timers() == given


def test_a_fast_meter(runs_dir, tmp_path):
    loop = Loop(6, 20)
    write(runs_dir, loop, sensor=None)
    times = np.arange(0, 20.1, 0.002)
    watts = loop.joules(times - 0.001, times + 0.001) / 0.002 + loop.random.normal(0, 2, len(times))
    rows = (f"{START + time:.3f},{value:.2f}\n" for time, value in zip(times, watts, strict=True))
    (tmp_path / "meter.csv").write_text("time,power_w\n" + "".join(rows))
    assert_resolved(timers("--power-log", tmp_path / "meter.csv"), loop)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"every": 0.011, "window": 1.0}, "the sensor averages over too long"),
        ({"every": 0.011, "late": 0.06}, "the readings are out of step with the timers"),
        ({"every": 0.011, "late": -7.3}, "power does not follow the timers"),
    ],
    ids=["mean", "late", "far off"],
)
def test_a_log_that_cannot_tell(runs_dir, tmp_path, options, reason):
    loop = Loop(7)
    write(runs_dir, loop, sensor=None)
    rows = timers("--power-log", loop.log(tmp_path / "power.csv", **options))
    assert reasons(rows) == {reason}


def test_a_refusal_says_why_and_what_would_help(runs_dir):
    cases = {
        "host": (Loop(8), 0, 'not synchronised with the GPU. Give timers of GPU work sync="event"'),
        "locked": (Loop(8, pace=PERIOD), SYNC, "the loop is locked to the sensor. A step that is"),
        "short": (Loop(8, 5), SYNC, "the run is too short. A longer run would help."),
    }
    for name, (loop, flags, words) in cases.items():
        path = write(runs_dir, loop, name, flags=flags)
        assert not any(row["resolved"] for row in timers(path).values())
        text = prose("report", path)
        assert words in text and "±" not in text


def test_each_timer_has_its_own_reason(runs_dir):
    loop = Loop(9)
    rank = Run(runs_dir).process()
    rank.span("epoch", 0.2, 59)
    loop.record(rank)
    rank.flags["data"] = 0
    rank.timer("tiny", SYNC)
    rank.timer("once", SYNC)
    rank.timer("beside", SYNC)
    for step in loop.steps:
        rank.span("tiny", step[1][1] + 0.001, step[1][1] + 0.002)
        rank.span("beside", step[1][1], step[2][2], track=1)
    rank.span("once", 0.3, 0.4)
    add_counter(rank, "gpu0", loop)
    rank.finish(loop.seconds)
    rows = timers()
    assert_resolved(rows, loop, ["forward", "backward", "optimizer", "step"])
    assert rows["epoch"]["resolved"]["joules"] == approx(rows["epoch"]["joules"], rel=0.01)
    assert {name: row["unresolved"] for name, row in rows.items() if row["unresolved"]} == {
        "data": "not synchronised with the GPU",
        "tiny": "calls are too short",
        "once": "too few calls",
        "beside": "other timers run at the same time",
    }


def test_long_timers_and_runs_without_energy_show_nothing_new(runs_dir):
    long = write(runs_dir, Loop(10, work={"train": (1.2, 300), "eval": (1.1, 200)}), "long")
    assert reasons(timers(long)) == {"calls are long enough for the sensor"}
    dark = write(runs_dir, Loop(10, 10), "dark", sensor=None)
    assert reasons(timers(dark)) == {"no energy readings"}
    assert "resolved" not in prose("report", long) + prose("report", dark)


def test_folded_stretches_are_left_out(runs_dir):
    loop = Loop(11)
    rank = Run(runs_dir).process()
    loop.record(rank)
    rank.fold(20.003, 30.003)
    add_counter(rank, "gpu0", loop)
    rank.finish(loop.seconds)
    assert_resolved(timers(), loop)


def many_ranks(runs_dir, loops):
    run = Run(runs_dir, world_size=len(loops))
    for number, loop in enumerate(loops):
        rank = run.process(number)
        loop.record(rank)
        add_counter(rank, f"gpu{number}", loop)
        rank.finish(loop.seconds)


@pytest.mark.parametrize("count", [3, 11])
def test_watts_are_one_ranks_and_joules_all_ranks(runs_dir, count):
    loops = [Loop(rank, 40, scale=1 + rank / 30) for rank in range(count)]
    many_ranks(runs_dir, loops)
    rows = timers()
    assert_resolved(rows, loops[0], ["forward", "backward"])
    joules = sum(loop.truth("forward")[1] for loop in loops)
    assert rows["forward"]["resolved"]["joules"] == approx(joules, rel=0.02)
    assert ("in proportion" in prose("report")) == (count > 8)
    for rank in range(count):
        assert_resolved(timers("--rank", rank), loops[rank], ["backward"])


def test_ranks_that_share_a_gpu_each_get_their_part(runs_dir):
    loop = Loop(12)
    run = Run(runs_dir, world_size=2)
    for number in range(2):
        rank = run.process(number)
        loop.record(rank)
        add_counter(rank, "gpu0", loop)
        rank.finish(loop.seconds)
    rows = timers()
    assert_resolved(rows, loop, part=0.5)
    assert rows["forward"]["resolved"]["joules"] == approx(loop.truth("forward")[1], rel=0.03)


def test_a_long_run_is_resolved_from_excerpts_and_keeps_its_drift(runs_dir):
    loop = Loop(13, 900, drift=0.4, stalls=0.005)
    write(runs_dir, loop)
    assert_resolved(timers(), loop)


def test_attempts_add_up(runs_dir):
    loops = [Loop(14, 15), Loop(15, 60)]
    run = Run(runs_dir)
    for number, loop in enumerate(loops):
        rank = run.process(start=START + 100 * number)
        loop.record(rank)
        add_counter(rank, "gpu0", loop)
        rank.finish(loop.seconds)
    joules = sum(loop.truth("forward")[1] for loop in loops)
    assert timers()["forward"]["resolved"]["joules"] == approx(joules, rel=0.03)


def test_a_running_and_a_crashed_run(runs_dir):
    loop = Loop(16, drift=0)
    for name in ("leave_running", "crash"):
        run = Run(runs_dir, name)
        rank = run.process()
        loop.record(rank)
        add_counter(rank, "gpu0", loop)
        getattr(rank, name)(50)
        assert_resolved(timers(run.path), loop)


def test_diff_shows_the_watts_and_never_gates_on_them(runs_dir):
    swapped = {**WORK, "forward": (0.05, 220), "optimizer": (0.04, 280)}
    base = write(runs_dir, Loop(17), "base")
    new = write(runs_dir, Loop(17, work=swapped), "new")
    host = write(runs_dir, Loop(17), "host", flags=0)
    rows = {row["name"]: row for row in cli_json("diff", base, new)["timers"]}
    watts = [timers(path)["optimizer"]["resolved"] for path in (base, new)]
    assert rows["optimizer"]["resolved"] == {"base": watts[0], "new": watts[1]}
    assert watts[1]["watts"] > 1.4 * watts[0]["watts"]
    assert f"→ {watts[1]['watts']:.0f} ± " in prose("diff", base, new, "--fail-above", "30")
    assert all(row["resolved"] is None for row in cli_json("diff", base, host)["timers"])
    assert "Power:" not in prose("diff", base, host)


def real_recording(shared, runs_dir, tmp_path, card, column):
    """The square wave as a run, with nvidia-smi's readings as its log."""
    folder = shared / "short-timers" / "recordings"
    marks = np.loadtxt(folder / f"{card}_square_marks.csv", skiprows=1)[::2] + 1
    readings = np.genfromtxt(folder / f"{card}_square_nvml.csv", delimiter=",", names=True)
    rank = Run(runs_dir).process()
    for number, (start, end) in enumerate(pairwise(marks)):
        rank.timer(name := ("on", "off")[number % 2], SYNC)
        rank.span(name, start, end)
    rank.finish(marks[-1] + 1)
    lines = (f"{START + 1 + row['seconds']:.4f},{row[column]}\n" for row in readings)
    (tmp_path / "nvml.csv").write_text("timestamp,gpu0_power_w\n" + "".join(lines))
    return timers("--power-log", tmp_path / "nvml.csv")


@pytest.mark.parametrize("column", ["power_draw", "power_instant"])
def test_the_real_a100(shared, runs_dir, tmp_path, column):
    rows = real_recording(shared, runs_dir, tmp_path, "a100", column)
    assert rows["on"]["resolved"]["watts"] == approx(182, abs=5)
    assert rows["off"]["resolved"]["watts"] == approx(63, abs=5)


@pytest.mark.parametrize("column", ["power_draw", "power_instant"])
def test_the_real_rtx_3090_is_locked_to_its_sensor(shared, runs_dir, tmp_path, column):
    rows = real_recording(shared, runs_dir, tmp_path, "rtx3090", column)
    assert reasons(rows) == {"the loop is locked to the sensor"}
