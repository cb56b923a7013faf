import argparse
import dataclasses
import os
from pathlib import Path

import numpy as np
import pytest

import wattspan
from programs import cli_json, python

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.extended
def test_scalars():
    import torch

    with wattspan.init("test", energy="off") as run:
        run.add_scalar("a", 1)
        run.add_scalar({"a": np.float32(2), "b": {"c": torch.tensor([3.0], requires_grad=True)}})
        run.add_scalar({"a": float("nan")}, 10)
        run.add_scalar("a", True, step=10)
        run.add_scalar("a", 5)
    reader = wattspan.RunReader(run.path)
    assert reader.scalar_names() == ["a", "b/c"]
    steps, _, values = reader.scalars("a")
    np.testing.assert_array_equal(steps, [0, 1, 10, 10, 11])
    np.testing.assert_array_equal(values, [1, 2, np.nan, 1, 5])
    assert reader.scalars("b/c")[2][0] == 3


def test_a_value_that_is_no_number_warns_once_and_spares_the_rest():
    with wattspan.init("test", energy="off") as run, pytest.warns(RuntimeWarning) as caught:
        for _ in range(2):
            run.add_scalar({"text": "high", "many": np.ones(3), "good": 1})
    assert [w.filename for w in caught] == [__file__] * 2
    assert wattspan.RunReader(run.path).scalar_names() == ["good"]


def test_a_key_under_a_prefix_is_logged_with_one_warning():
    with wattspan.init("test", energy="off", timing_prefix="time") as run:
        run.timer("t").start().stop()
        run.add_scalar("timing/fine", 1)
        with pytest.warns(RuntimeWarning, match="timing_prefix") as caught:
            run.add_scalar({"time": {"a": 1, "b": 2}})
    assert len(caught) == 1
    names = wattspan.RunReader(run.path).scalar_names()
    assert names == ["time/a", "time/b", "time/t", "timing/fine"]


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        *[("timing_prefix", bad) for bad in ("", " a", "a/b", "a\n", "a\0")],
        ("system_prefix", "a "),
        ("energy", "on"),
        ("resume", True),
        ("run_id", "../up"),
        ("world_size", 0),
        ("rank", -1),
        ("watts_per_core", float("nan")),
    ],
)
def test_a_bad_argument_is_named(argument, value, runs_dir):
    with pytest.raises(ValueError, match=argument):
        wattspan.init("test", **{argument: value})
    assert not runs_dir.exists()


@dataclasses.dataclass
class Settings:
    rate: float = float("inf")
    data: Path = Path("/data")
    sizes: tuple = (np.int64(1), 2)


@pytest.mark.parametrize("form", [lambda s: s, vars, lambda s: argparse.Namespace(**vars(s))])
def test_config_is_stored_as_json(form):
    with wattspan.init("test", config=form(Settings())) as run:
        (file,) = run.path.iterdir()
    assert b'{"rate": null, "data": "/data", "sizes": [1, 2]}' in file.read_bytes()


def test_resume_and_helper_jobs_continue_the_run():
    with wattspan.init("test", run_id="one", timing_prefix="time", energy="off") as run:
        run.add_scalar("loss", 1)
        run.add_scalar("loss", 2)
    with wattspan.init("test", run_id="one", resume="must", energy="off") as again:
        again.add_scalar("loss", 3)
        again.add_scalar("loss", 4, step=1)
    with wattspan.init("test", run_id="one", job="eval", energy="off") as helper:
        helper.timer("score").start().stop()
    reader = wattspan.RunReader(run.path)
    assert reader.scalar_names() == ["loss", "time/eval/score"]
    steps, _, values = reader.scalars("loss")
    assert sorted(zip(steps, values, strict=True)) == [(0, 1), (1, 4), (2, 3)]
    with pytest.raises(FileExistsError):
        wattspan.init("test", run_id="one")
    with pytest.raises(FileNotFoundError):
        wattspan.init("test", run_id="other", resume="must")


@pytest.mark.parametrize("opening", ["run = init('p')\nif True:", "with init('p') as run:"])
@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("pass", "finished"),
        ("raise SystemExit(0)", "finished"),
        ("raise SystemExit(3)", "failed"),
        ("raise KeyError", "failed"),
    ],
)
def test_how_a_script_ends_is_its_status(opening, ending, status):
    body = "run.timer('t', accumulate=True).start().stop()"
    result = python(f"from wattspan import init\n{opening}\n {body}\n {ending}", status=None)
    assert result.stdout == ""
    report = cli_json("report")
    assert (report["status"], report["timers"][0]["calls"], report["damaged"]) == (status, 1, 0)


def test_a_forked_worker_ends_its_own_run_and_leaves_its_parents(runs_dir):
    python("""
        import multiprocessing, wattspan
        def work():
            parent.timer("lost").start().stop()
            wattspan.init("child").timer("kept").start().stop()
        with wattspan.init("parent") as parent, parent.timer("wait"):
            worker = multiprocessing.get_context("fork").Process(target=work)
            worker.start()
            worker.join()
    """)
    reports = [wattspan.RunReader(folder).report() for folder in runs_dir.iterdir()]
    found = {r["project"]: (r["status"], [t["name"] for t in r["timers"]]) for r in reports}
    assert found == {"parent": ("finished", ["wait"]), "child": ("finished", ["kept"])}


def test_disabled_measures_and_writes_nothing(monkeypatch, runs_dir):
    monkeypatch.setenv("WATTSPAN_DISABLE", "1")
    with wattspan.init("test") as run:
        assert run.timer("t").start().stop() > 0
        run.add_scalar("a", 1)
        run.flush()
    assert not runs_dir.exists()


def test_the_portable_clock_and_checksum_make_the_same_kind_of_run():
    python(
        """
        import time, wattspan
        with wattspan.init("portable") as run, run.timer("nap"):
            time.sleep(0.02)
        """,
        env={**os.environ, "WATTSPAN_PORTABLE": "1"},
    )
    report = cli_json("report")
    assert report["damaged"] == 0
    assert 0.02 <= report["timers"][0]["total"] <= report["seconds"]


def test_recording_loads_no_heavy_module():
    python("""
        import sys
        before = set(sys.modules)
        import wattspan
        wattspan.init("light").finish()
        added = {name for name in set(sys.modules) - before if not name.startswith("wattspan")}
        assert added <= {"__future__", "atexit"}, added
    """)


def test_nuboards_switches_are_taken_and_nothing_else():
    switches = {"capture_env": False, "capture_console": False, "system_metrics": False}
    with wattspan.init("test", **switches) as run:
        assert run.prefixes == {"timing": "timing", "system": "system"}
    with pytest.raises(TypeError, match="enrgy"):
        wattspan.init("test", enrgy="off")


def test_timers_are_scalars_on_rank_0_unless_all_ranks(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "job-7")
    runs = []
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        runs.append(wattspan.init("test", energy="off"))
    for run in runs:
        run.timer("first").start().stop()
        run.timer("every", all_ranks=True).start().stop()
        run.add_scalar("loss", 1)
        run.finish()
    reader = wattspan.RunReader(runs[0].path)
    assert reader.scalar_names() == ["loss", "timing/every", "timing/first"]
    assert reader.scalar_names(rank=1) == ["timing/every"]
    assert list(reader.spans(rank=1)["name"]) == ["first", "every"]
