"""Runs are compared for the same work, with the time between their timers."""

import pytest

from programs import cli, cli_json
from synthetic import START, Run

PER_SAMPLE, PER_CALL, OPTIMIZER = 0.0005, 0.004, 0.002


def train(runs_dir, run_id, *, steps=100, micro=8, batch=32, log_every=1, **options):
    """`options` are counts (the units), rest (untimed seconds a step), set_up, tail, first (extra
    seconds in the first call), before and after (a timer's name, calls and seconds a call), logging
    (seconds a point), around (a timer around the loop), config and watts (after set-up)."""
    get = options.get
    process = Run(runs_dir, run_id, config=get("config")).process()
    now = 0.0

    def call(name, seconds):
        nonlocal now
        process.span(name, now + 1e-7, now + seconds)
        now += seconds

    def chore(name, calls, seconds):
        for _ in range(calls):
            call(name, seconds)

    chore(*get("before", ("", 0, 0)))
    now += get("set_up", 0.001)
    began = now
    for step in range(steps):
        for part in range(batch // micro):
            call("forward", PER_CALL + micro * PER_SAMPLE + get("first", 0) * (step + part == 0))
        call("optimizer", OPTIMIZER)
        amounts = {"samples": batch, "tokens": 10 * batch, "steps": 1, "images": batch}
        process.count(now, **{unit: amounts[unit] for unit in get("counts", ["samples"])})
        if log_every and (step + 1) % log_every == 0:
            process.scalar("loss", 1.0, step // log_every, now)
            if get("logging"):
                call("log", get("logging"))
        now += get("rest", 0)
    if get("around"):
        process.span(get("around"), began, now + 1e-7)
        now += 1e-7
    chore(*get("after", ("", 0, 0)))
    process.channel("gpu0", [(0, 20), (began, get("watts", 100))], period=0.01)
    process.finish(now + get("tail", 0) + 1e-6)
    return process.path.parent


def compare(runs_dir, base, new, *arguments, status=0, **both):
    runs = train(runs_dir, "base", **both | base), train(runs_dir, "new", **both | new)
    result = cli_json("diff", *runs, "--fail-above", 5, *arguments, status=status)
    return result, {timer["name"]: timer for timer in result["timers"]}


def step_seconds(micro=8, batch=32):
    return batch * PER_SAMPLE + batch // micro * PER_CALL + OPTIMIZER


def test_larger_micro_batches_are_faster_and_thriftier(runs_dir):
    result, timers = compare(
        runs_dir,
        {"micro": 2, "config": {"data": {"micro_batch": 2}, "lr": 1, "old": "<b>"}},
        {"micro": 16, "config": {"data": {"micro_batch": 16}, "lr": 1.0}},
    )
    truth = step_seconds(16) / step_seconds(2) - 1
    overall, forward = result["overall"], timers["forward"]
    assert (result["per"], result["warnings"]) == ("samples", [])
    assert overall["base"] == pytest.approx(step_seconds(2) / 32, rel=1e-3)
    assert overall["change"] == pytest.approx(truth, abs=1e-3)
    assert result["joules"]["same_work_change"] == pytest.approx(truth, abs=1e-3)
    assert (forward["change"], forward["work_change"]) == pytest.approx((1.4, -0.7), abs=1e-3)
    assert forward["effect"] == pytest.approx(-1400 * PER_CALL, rel=1e-3)
    assert overall["verdict"] == forward["verdict"] == "faster"
    assert result["joules"]["verdict"] == forward["joules"]["verdict"] == "thriftier"
    assert result["config"] == {
        "data.micro_batch": {"base": 2, "new": 16},
        "old": {"base": "<b>", "new": None},
    }
    first, second, *rest = cli("diff", "base", "new").stdout.splitlines()
    assert first.startswith("Overall: ")
    assert all(word in first for word in ("faster", "thriftier", "per sample"))
    assert second == "Settings: data.micro_batch 2 → 16, old <b> → (unset)"
    assert any("by work" in line for line in rest)
    assert "&lt;b&gt;" in cli("diff", "base", "new", "--markdown").stdout
    assert cli_json("diff", "new", "base", "--fail-above", 5, status=1)["overall"]["fails"]


@pytest.mark.parametrize(
    ("base", "new", "per"),
    [
        ({"counts": ["samples", "tokens"]}, {"counts": ["tokens", "samples"]}, "tokens"),
        ({"counts": ["samples", "tokens"]}, {"counts": ["images", "samples"]}, "samples"),
        ({"counts": ["images", "steps"]}, {"counts": ["images", "steps"]}, "images"),
        ({"counts": ["steps", "tokens"]}, {"counts": ["steps"], "steps": 30}, "steps"),
        ({"counts": []}, {"counts": ["samples"]}, "steps"),
        ({"counts": []}, {"counts": [], "log_every": 10}, "calls"),
        ({"counts": [], "log_every": 0}, {"counts": [], "log_every": 0}, "calls"),
        ({"counts": [], "log_every": 100}, {"counts": [], "log_every": 100}, "calls"),
    ],
)
def test_the_unit_is_the_best_that_both_runs_have(runs_dir, base, new, per):
    result, _ = compare(runs_dir, base, new)
    assert result["per"] == per
    assert result["overall"]["change"] == pytest.approx(0, abs=1e-3)


def test_per_chooses_and_an_unknown_unit_names_the_known(runs_dir):
    result, timers = compare(runs_dir, {}, {"micro": 32}, "--per", "calls", status=1)
    assert (result["per"], result["overall"]) == ("calls", None)
    assert timers["forward"]["work_change"] == timers["forward"]["change"] > 1
    by_steps = cli_json("diff", "base", "new", "--per", "steps")
    assert by_steps["overall"]["new"] == pytest.approx(step_seconds(32), rel=1e-3)
    refusal = cli("diff", "base", "new", "--per", "tokens", status=2).stderr
    assert "'tokens'" in refusal
    assert "samples, steps, calls" in refusal


@pytest.mark.parametrize("counts", [["samples"], []])
@pytest.mark.parametrize("around", [None, "epoch"])
def test_time_between_timers_trips_the_gate(runs_dir, counts, around):
    options = {"counts": counts, "log_every": 0, "around": around, "status": 1}
    result, timers = compare(runs_dir, {"rest": 0.001}, {"rest": 0.011}, **options)
    assert result["overall"]["change"] == pytest.approx(0.01 / (step_seconds() + 0.001), rel=1e-3)
    assert result["overall"]["fails"]
    assert not any(timer["fails"] for timer in timers.values())
    assert "overall time +28" in cli("diff", "base", "new", "--fail-above", 5, status=1).stdout


def test_logging_more_often_is_slower_by_what_it_costs(runs_dir):
    result, _ = compare(runs_dir, {"log_every": 10}, {}, logging=0.01, status=1)
    truth = (step_seconds() + 0.01) / (step_seconds() + 0.001) - 1
    assert result["overall"]["change"] == pytest.approx(truth, rel=1e-3)


@pytest.mark.parametrize("steps", [(20, 200), (200, 20)])
@pytest.mark.parametrize(
    "one_off",
    [
        {"set_up": 3},
        {"first": 2},
        {"before": ("load", 1, 2), "set_up": 1},
        {"before": ("load_shard", 8, 0.2), "set_up": 1},
        {"after": ("checkpoint", 2, 1), "around": "train"},
        {"after": ("evaluate", 30, 0.05)},
    ],
)
def test_a_runs_length_changes_nothing(runs_dir, steps, one_off):
    result, timers = compare(runs_dir, {"steps": steps[0]}, {"steps": steps[1]}, **one_off)
    assert result["overall"]["new"] == pytest.approx(step_seconds() / 32, rel=1e-3)
    assert result["overall"]["change"] == pytest.approx(0, abs=1e-3)
    assert result["joules"]["same_work_change"] == pytest.approx(0, abs=0.01)
    assert {timer["verdict"] for timer in timers.values()} == {"same"}


def test_an_untimed_ending_is_doubted_only_between_runs_of_different_lengths(runs_dir):
    shorter, _ = compare(runs_dir, {"steps": 200}, {"steps": 20}, tail=1)
    assert shorter["overall"]["verdict"] == shorter["joules"]["verdict"] == "same"
    plain = train(runs_dir, "plain", steps=20)
    assert cli_json("diff", plain, "new")["overall"]["verdict"] == "slower"


def test_more_power_shows_in_a_shorter_run(runs_dir):
    result, _ = compare(runs_dir, {}, {"steps": 50, "watts": 120}, set_up=4, status=1)
    assert result["joules"]["same_work_change"] == pytest.approx(0.2, abs=0.01)
    assert (result["overall"]["verdict"], result["joules"]["fails"]) == ("same", True)


def test_each_attempt_has_its_own_start_up(runs_dir):
    for run_id, attempts in (("base", 1), ("new", 3)):
        run = Run(runs_dir, run_id)
        for attempt in range(attempts):
            process = run.process(start=START + 100 * attempt)
            for step in range(20):
                process.span("step", 5 + step / 10, 5.08 + step / 10)
                process.count(5.05 + step / 10, samples=4)
            process.finish(7)
    overall = cli_json("diff", "base", "new")["overall"]
    assert (overall["base"], overall["new"]) == pytest.approx((0.025, 0.025))


def test_a_thread_beside_the_loop_takes_nothing_from_it(runs_dir):
    for run_id, upload in (("base", 0.1), ("new", 1.5)):
        process = Run(runs_dir, run_id).process()
        for step in range(20):
            process.span("step", step / 10, 0.08 + step / 10)
        process.span("upload", 0.2, 0.2 + upload, track=1)
        process.finish(2)
    overall = cli_json("diff", "base", "new")["overall"]
    assert (overall["base"], overall["new"]) == pytest.approx((0.1, 0.1))


@pytest.mark.parametrize(
    ("key", "counts", "warns"),
    [
        ("batch_size", [], True),
        ("per_device_train_batch_size", ["steps"], True),
        ("gradient_accumulation_steps", ["steps"], True),
        ("batch_size", ["samples"], False),
        ("limit_train_batches", [], False),
    ],
)
def test_another_batch_size_may_be_other_work(runs_dir, key, counts, warns):
    base, new = {"config": {key: 32}}, {"config": {key: 16}, "batch": 16}
    runs = (
        train(runs_dir, "base", counts=counts, **base),
        train(runs_dir, "new", counts=counts, **new),
    )
    warnings = cli_json("diff", *runs)["warnings"]
    assert [f"work may differ: {key} is 32" in warning for warning in warnings] == [True] * warns
