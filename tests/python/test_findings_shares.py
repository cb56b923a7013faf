"""The findings about what a large share of a run goes to: data, checkpoints, GPUs."""

import pytest

from job_table import Rank
from jobs import lockstep_job, loop_job
from programs import cli, cli_json
from synthetic import UNCOUNTED, Run, record, text


def findings(path):
    return cli_json("report", path)["findings"]


def kinds(path):
    return [each["kind"] for each in findings(path)]


@pytest.mark.parametrize(
    ("name", "outer", "raised"),
    [
        ("data", None, True),
        ("data/wait", "step", True),
        ("train/data_wait", "train/epoch", True),
        ("train/data_load", None, True),
        ("metadata", None, False),
        ("data_parallel", None, False),
        ("val/data_wait", None, False),
        ("data/wait", "evaluation", False),
        ("data/wait", "run_eval", False),
        ("worker/data", None, False),
    ],
)
def test_a_data_timer_is_known_by_its_name_and_place(runs_dir, name, outer, raised):
    job = loop_job(runs_dir, "a", {name: [0.03] * 50, "work": [0.07] * 50}, outer=outer, watts=100)
    assert kinds(job) == ["input_bound"] * raised
    for finding in findings(job):
        assert (finding["seconds"], finding["joules"]) == pytest.approx((1.5, 150), rel=0.01)
        assert (finding["start"], finding["end"]) == (None, None)
        assert finding["advice"] in " ".join(cli("report", job).stdout.split())


def fed(runs_dir, wait, *, start_up=0, first=0, gpu=0, track=0, **facts):
    """Steps of a second, of which `wait` is for data. The GPU works for `gpu` of that wait."""
    run = Run(runs_dir)
    process = run.process()
    process.span("startup", 0, start_up)
    now = start_up
    for step in range(50):
        fetched = now + wait + first * (step == 0)
        process.span("data/wait", now, fetched, track=track)
        now = fetched + 1 - wait
        if gpu:
            process.gpu_span("train/forward", (fetched, now), (fetched, now + gpu))
        else:
            process.span("train/forward", fetched, now)
    for key, value in facts.items():
        process.points.append((1, record(0x91, text(key.replace("__", "/"), str(value)))))
    process.finish(now + gpu)
    return [each for each in findings(run.path) if each["kind"] != "untimed"]


@pytest.mark.parametrize(
    ("wait", "options", "seconds"),
    [
        (0.19, {}, None),
        (0.21, {}, 10.5),
        (0.21, {"start_up": 100}, 10.5),
        (0.05, {"first": 20}, None),
        (0.5, {"gpu": 0.4}, None),
        (0.5, {"gpu": 0.1}, 20.1),
        (0.5, {"track": 1}, None),
        (0.5, {"loader__evaluation_wait_ns": 20 * 10**9}, None),
    ],
)
def test_only_the_wait_that_holds_training_up_counts(runs_dir, wait, options, seconds):
    found = [(each["kind"], each["seconds"]) for each in fed(runs_dir, wait, **options)]
    assert found == ([("input_bound", pytest.approx(seconds, rel=0.01))] if seconds else [])


@pytest.mark.parametrize(
    ("workers", "words"),
    [(0, "has num_workers=0"), (2, "try num_workers=4"), (16, "num_workers=16 on 16 cores")],
)
def test_the_advice_uses_the_loaders_settings(runs_dir, workers, words):
    (finding,) = fed(runs_dir, 0.5, loader__num_workers=workers, cpus=16)
    assert words in finding["advice"]


def test_a_job_whose_ranks_all_wait_for_data_gets_one_finding(runs_dir):
    job = lockstep_job(runs_dir, 4, 0, extra=lambda rank, step, phase: 0.08 * (phase == "data"))
    assert [(each["kind"], each["rank"]) for each in findings(job)] == [("input_bound", None)]


@pytest.mark.parametrize(
    ("name", "step", "save", "raised"),
    [
        ("checkpoint", 1, 1.2, True),
        ("save_model", 1, 1.2, True),
        ("checkpoint", 1, 1.0, False),
        ("checkpoint", 0.4, 1.2, False),
        ("load_checkpoint", 1, 1.2, False),
    ],
)
def test_saving_for_a_tenth_of_a_long_run_is_costly(runs_dir, name, step, save, raised):
    timers = {"step": [step] * 100, name: ([0] * 9 + [save]) * 10}
    found = findings(loop_job(runs_dir, "a", timers))
    assert [(each["kind"], each["timer"]) for each in found] == [("checkpoint_cost", name)] * raised
    assert all(each["seconds"] == pytest.approx(12) for each in found)


def gauged(runs_dir, busy=lambda at: 0.9, reasons=lambda at: 0, start_up=0, flags=0):
    run = Run(runs_dir)
    rank = Rank(run, 0, 0, 0)
    rank.work("startup", start_up)
    rank.work("train", 100 - start_up)
    rank.gpu(busy, reasons)
    rank.channels[0]["flags"] = flags
    rank.finish(rank.now)
    return run.path


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"busy": lambda at: 0}, [("idle_gpu", 100)]),
        ({"busy": lambda at: at >= 0.7}, [("idle_gpu", 70)]),
        ({"busy": lambda at: at >= 0.4}, []),
        ({"busy": lambda at: at >= 0.7, "start_up": 70}, []),
        ({"busy": lambda at: 0, "flags": UNCOUNTED}, []),
        ({"reasons": lambda at: 0x20 * (at >= 0.6)}, [("throttled", 40)]),
        ({"reasons": lambda at: 0x80}, [("throttled", 100)]),
        ({"reasons": lambda at: 0x20 * (at >= 0.95)}, []),
    ],
)
def test_a_gpu_that_idles_or_is_slowed_for_long_is_named(runs_dir, options, expected):
    found = findings(gauged(runs_dir, **options))
    assert [(each["kind"], round(each["seconds"])) for each in found] == expected
    for each in found:
        assert each["message"].startswith("gpu0 on node0")
        assert (each["rank"], each["joules"]) == (0, pytest.approx(200 * each["seconds"]))


def test_reaching_the_power_limit_is_only_noted(runs_dir):
    run = gauged(runs_dir, reasons=lambda at: 0x4)
    assert findings(run) == []
    assert "gpu0 ran at the power limit for 100" in " ".join(cli("report", run).stdout.split())


@pytest.mark.parametrize(("evaluation", "expected"), [(0, ["slowdown"]), (6, [])])
def test_waits_for_evaluation_batches_are_no_slowdown(runs_dir, evaluation, expected):
    run = Run(runs_dir)
    process = run.process()
    for step in range(100):
        fetched = step + (0.001 if step < 70 else 0.2)
        process.span("data/wait", step, fetched)
        process.span("forward", fetched, fetched + 0.79)
    fact = text("loader/evaluation_wait_ns", str(evaluation * 10**9))
    process.points.append((1, record(0x91, fact)))
    process.finish(100)
    assert kinds(run.path) == expected
