"""`wattspan run --auto` and `init(auto=True)` on real PyTorch, Lightning and Hugging Face."""

import os
import sys
import textwrap
from collections import Counter
from pathlib import Path

import pytest
from pytest import approx

import wattspan
from programs import checked, cli, python, strict_json
from stand_ins import SOURCES, with_gpus

pytestmark = pytest.mark.extended

JOB = Path(__file__).with_name("auto_job.py")
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1"}


def calls(report):
    return {" > ".join(row["path"]): row["calls"] for row in report["timers"]}


def work(report):
    return {unit: figures["total"] for unit, figures in report["work"].items()}


def reports(runs_dir):
    found = [wattspan.RunReader(folder).report() for folder in runs_dir.iterdir()]
    return sorted(found, key=lambda report: report["start"])


def with_and_without(tmp_path, *scenes, status=0):
    """Runs the scenes both ways, and returns the result under --auto, whose output is the same."""
    options = {"cwd": tmp_path, "env": os.environ | OFFLINE, "status": status}
    plain = checked([sys.executable, JOB, *scenes], **options)
    automatic = cli("run", "--auto", "--", sys.executable, JOB, *scenes, **options)
    assert automatic.stdout == plain.stdout
    assert automatic.stderr.count("Warning") == plain.stderr.count("Warning"), automatic.stderr
    return automatic


def test_a_plain_script_is_timed_and_unchanged(tmp_path, runs_dir):
    result = with_and_without(tmp_path, "plain", "fail", status=3)
    [folder] = runs_dir.iterdir()
    assert sorted(path.name for path in folder.iterdir()) == ["rank-0.wsp", "wrapper-0.wsp"]
    report = wattspan.RunReader(folder).report()
    assert (report["project"], report["status"]) == ("auto_job", "failed")
    assert calls(report) == {
        "startup": 1,
        "data/wait": 16,
        "train/forward": 12,
        "train/backward": 12,
        "train/optimizer": 12,
        "eval/forward": 4,
        "checkpoint": 1,
    }
    assert work(report) == {"steps": 12, "samples": 44}
    assert "train/backward" in result.stderr and "startup" in result.stderr
    explained = sum(row["total"] for row in report["timers"])
    explained += sum(site["seconds"] for site in report["untimed"]["sites"])
    assert 0.8 * report["seconds"] < explained <= report["seconds"] + 1e-6


def test_compiled_graphs_are_unchanged(tmp_path, runs_dir):
    result = with_and_without(tmp_path, "traced", "compiled")
    assert result.stdout.count("def forward") >= 7
    [report] = reports(runs_dir)
    assert calls(report)["train/backward"] == 18
    assert calls(report)["train/forward"] == 1 + 12
    assert calls(report)["train/optimizer"] == 12
    assert work(report)["steps"] == 18
    assert not any("dynamo" in site["function"] for site in report["untimed"]["sites"])


def test_the_ranks_of_torchrun_make_one_run(tmp_path, runs_dir):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    options = ["--auto", "--project=mine", "--name=first", "--energy=estimate"]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    cli("run", *options, "--", *launcher, JOB, "distributed", cwd=tmp_path, env=env)
    [folder] = runs_dir.iterdir()
    assert len(list(folder.iterdir())) == 3
    report = wattspan.RunReader(folder).report()
    assert (report["project"], report["name"], report["ranks"]) == ("mine", "first", 2)
    assert work(report) == {"steps": 6, "samples": 44}
    assert calls(wattspan.RunReader(folder).report(rank=1))["train/forward"] == 6
    assert all(row["joules"] is not None for row in report["timers"])


def test_trainers_get_their_integrations(tmp_path, runs_dir):
    with_and_without(tmp_path, "lightning", "hugging_face")
    first, second, trainer = reports(runs_dir)
    assert {report["project"] for report in (first, second, trainer)} == {"auto_job"}
    for report, steps in ((first, 3), (second, 6)):
        by_name = Counter()
        for row in report["timers"]:
            by_name[row["name"]] += row["calls"]
        assert by_name["train/forward"] == by_name["train/backward"] == steps
        assert by_name["train/optimizer"] == steps
        assert by_name["data/wait"] == by_name["eval/forward"] == 0
        assert work(report) == {"steps": steps, "samples": steps}
    step = "trainer/train > train/epoch > train/step > "
    assert {path.removeprefix(step): n for path, n in calls(trainer).items() if step in path} == {
        "train/forward_backward": 3,
        "train/forward_backward > train/forward": 6,
        "train/forward_backward > train/backward": 6,
        "train/optimizer": 3,
    }
    assert [row["calls"] for row in trainer["timers"] if row["name"] == "checkpoint"] == [1]
    assert work(trainer) == {"steps": 3, "samples": 22, "tokens": 154}
    assert wattspan.RunReader(runs_dir / trainer["id"]).config["batch_size"] == 8


SCENES = """
    import json, sys, threading, warnings
    sys.path.insert(0, sys.argv[1])
    import auto_job as job
    import torch, wattspan
    from safetensors.torch import save_file
    from wattspan.integrations import timed

    def own_timers():
        module = job.model()
        optimizer = job.sgd(module)
        with wattspan.timer("epoch"):
            for (inputs,) in timed(job.loader()):
                with wattspan.timer("train/forward", accumulate=True):
                    loss = module(inputs).sum()
                loss.backward()
                optimizer.step()
                wattspan.count(samples=10)

    def imported_earlier():
        save_file({}, "empty.safetensors")

    def threads():
        both = [threading.Thread(target=job.accumulation) for _ in range(2)]
        for thread in both:
            thread.start()
        for thread in both:
            thread.join()

    def broken_hook():
        from unittest import mock

        with mock.patch("wattspan._auto.sizes.batch_work", side_effect=TypeError("no shape")):
            for batch in torch.utils.data.DataLoader([1, 2], collate_fn=list):
                job.model()(torch.ones(4))

    results = {}
    for name in sys.argv[2:]:
        with warnings.catch_warnings(record=True) as told:
            warnings.filterwarnings("always", "wattspan")
            with wattspan.init(name, auto=True) as run:
                truth = (globals().get(name) or getattr(job, name))()
        results[name] = wattspan.RunReader(run.path).report() | {
            "truth": truth,
            "told": [str(each.message) for each in told if "wattspan" in str(each.message)],
        }
    with wattspan.init("not asked") as run:
        job.accumulation()
    print(json.dumps(results | {"not asked": wattspan.RunReader(run.path).report()}))
"""
FORWARD, BACKWARD, STEP, WAIT = "train/forward", "train/backward", "train/optimizer", "data/wait"
EXPECTED = {
    "accumulation": (
        {"startup": 1, WAIT: 6, FORWARD: 6, BACKWARD: 6, STEP: 2},
        {"steps": 2, "samples": 22},
    ),
    "recomputation": ({WAIT: 6, FORWARD: 6, BACKWARD: 6, STEP: 6}, {"steps": 6, "samples": 22}),
    "two_models": (
        {WAIT: 6, "eval/forward": 6, FORWARD: 12, BACKWARD: 12, STEP: 12},
        {"steps": 12, "samples": 22},
    ),
    "closure": (
        {STEP: 6, f"{STEP} > {FORWARD}": 12, f"{STEP} > {BACKWARD}": 12},
        {"steps": 6, "samples": 30},
    ),
    "validation_with_gradients": (
        {WAIT: 13, FORWARD: 12, BACKWARD: 6, STEP: 6},
        {"steps": 6, "samples": 22},
    ),
    "tokens": ({WAIT: 6, FORWARD: 6, BACKWARD: 6}, {"samples": 22, "tokens": 154}),
    "time_first": ({FORWARD: 1, BACKWARD: 1}, {}),
    "time_first_loader": ({WAIT: 3, FORWARD: 3, BACKWARD: 3}, {"samples": 8}),
    "one_example": ({FORWARD: 1, BACKWARD: 1}, {}),
    "episodes": ({FORWARD: 6, BACKWARD: 2}, {}),
    "trial_call": ({FORWARD: 4, BACKWARD: 3}, {"samples": 15}),
    "cycled": ({WAIT: 6, FORWARD: 36, BACKWARD: 36}, {"samples": 66}),
    "accelerate": ({WAIT: 9, FORWARD: 8, BACKWARD: 8, STEP: 4}, {"steps": 4, "samples": 30}),
    "failures": ({FORWARD: 3, BACKWARD: 2, STEP: 2}, {"steps": 2, "samples": 8}),
    "saves": ({"checkpoint": 3}, {}),
    "imported_earlier": ({"checkpoint": 1}, {}),
    "own_timers": (
        {"epoch": 1} | {f"epoch > {name}": 6 for name in (WAIT, FORWARD, BACKWARD, STEP)},
        {"steps": 6, "samples": 60},
    ),
    "threads": ({WAIT: 12, FORWARD: 12, BACKWARD: 12, STEP: 4}, {"steps": 4, "samples": 44}),
}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    env = {"WATTSPAN_DIR": str(folder / "runs"), "CUDA_VISIBLE_DEVICES": "", **OFFLINE}
    names = [*EXPECTED, "broken_hook"]
    return strict_json(python(SCENES, JOB.parent, *names, cwd=folder, env=os.environ | env).stdout)


@pytest.mark.parametrize("name", EXPECTED)
def test_calls_and_counts(scenes, name):
    assert (calls(scenes[name]), work(scenes[name])) == EXPECTED[name]
    assert scenes[name]["told"] == []


def test_a_run_that_did_not_ask_gets_no_timers(scenes):
    assert (calls(scenes["not asked"]), work(scenes["not asked"])) == ({}, {})


def test_a_hook_that_fails_is_dropped_with_one_warning(scenes):
    [warning] = scenes["broken_hook"]["told"]
    assert "size of batches" in warning and "no shape" in warning
    assert calls(scenes["broken_hook"]) == {WAIT: 2, FORWARD: 2}


def test_a_slow_dataset_is_found(clock, tmp_path):
    result = clock.python(SCENES, JOB.parent, "slow_data", cwd=tmp_path, env=os.environ | OFFLINE)
    scenes = strict_json(result.stdout)
    waited, seconds = scenes["slow_data"]["truth"]
    [wait] = [row for row in scenes["slow_data"]["timers"] if row["name"] == WAIT]
    assert wait["total"] / seconds == approx(waited / seconds, abs=0.01)
    [finding] = [each for each in scenes["slow_data"]["findings"] if each["kind"] == "input_bound"]
    assert finding["seconds"] / seconds == approx(waited / seconds, abs=0.01)
    assert "num_workers=0" in finding["advice"]


def test_the_scripts_first_init_adopts_the_run(tmp_path, runs_dir):
    (tmp_path / "late.py").write_text(
        """
import torch, wattspan
model = torch.nn.Linear(1, 1)
model(torch.ones(1))
with wattspan.init("mine", "late", config={"rate": 2}, energy="estimate", reinit=True) as run:
    with run.timer("epoch"):
        model(torch.ones(1))
    print(run.project, run.id)
torch.save(model, "after.pt")
"""
    )
    result = cli("run", "--auto", "--", sys.executable, "-W", "error", "late.py", cwd=tmp_path)
    [report] = reports(runs_dir)
    assert result.stdout == f"mine {report['id']}\n"
    assert (report["project"], report["name"], report["attempts"]) == ("mine", "late", 1)
    assert wattspan.RunReader(runs_dir / report["id"]).config == {"rate": 2}
    assert calls(report) == {"startup": 1, FORWARD: 1, "epoch": 1, f"epoch > {FORWARD}": 1}
    assert report["estimated"]
    assert strict_json(cli("ls", "--json").stdout)["runs"][0]["project"] == "mine"


def test_once_cuda_has_started_the_passes_are_timed_by_events(runs_dir):
    """Real torch over the stand-in driver, where a matrix product is 3 ms in the GPU's queue."""
    source = """
        import torch
        model = torch.nn.Linear(1, 1)
        with torch.no_grad():
            model(torch.ones(1))
        assert not torch.cuda.is_initialized()
        model.register_forward_hook(lambda _, inputs, y: [torch.mm(y, y) for _ in range(20)][0])
        model.weight.register_hook(lambda gradient: torch.mm(gradient, gradient))
        for batch in torch.utils.data.DataLoader(torch.zeros(5, 1, device="cuda")):
            model(batch).sum().backward()
    """
    env = with_gpus(cuda=True) | {"PYTHONPATH": str(SOURCES / "real_torch")}
    result = cli("run", "--auto", "--", sys.executable, "-c", textwrap.dedent(source), env=env)
    assert "Warning" not in result.stderr and "Caution" not in result.stderr
    [report] = reports(runs_dir)
    rows = {row["name"]: row for row in report["timers"]}
    assert {name for name, row in rows.items() if row["clock"] == "gpu"} == {FORWARD, BACKWARD}
    assert rows[FORWARD]["total"] > 5 * 20 * 0.003 * 0.99
    assert rows["startup"]["joules"] > 0 and report["energy_coverage"] > 0.8
