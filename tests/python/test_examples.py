"""The Python examples run without a warning, learn, and report what they promise."""

import re
import sys

import pytest

import wattspan
from programs import ROOT, checked, cli, cli_json


def run_example(name, tmp_path, *options):
    script = ROOT / "examples" / name
    result = checked([sys.executable, "-Werror::RuntimeWarning", *options, script], cwd=tmp_path)
    losses = [float(loss) for loss in re.findall(r"loss ([\d.e-]+)", result.stdout)]
    assert losses[-1] < losses[0] / 2
    report = cli_json("report")
    assert report["status"] == "finished"
    return result, report, {" > ".join(row["path"]): row["calls"] for row in report["timers"]}


def test_demo(tmp_path):
    result, report, calls = run_example("demo.py", tmp_path, "-Ximporttime")
    assert calls == {
        "train/epoch": 8,
        "train/epoch > data/load": 640,
        "train/epoch > train/step": 640,
        "train/epoch > train/step > train/forward": 640,
        "train/epoch > train/step > train/backward": 640,
        "train/epoch > train/step > train/optimizer": 640,
        "validate": 8,
        "checkpoint": 8,
    }
    assert not re.search(r"\| +(torch|pandas|pyarrow|scipy)$", result.stderr, re.MULTILINE)
    assert report["energy_source"] == "estimated"
    assert all(row["joules"] > 0 for row in report["timers"])
    # Other findings depend on what else the machine is doing.
    assert "untimed" not in [finding["kind"] for finding in report["findings"]]
    assert cli("report").stderr == ""


@pytest.mark.extended
def test_pytorch_loop(tmp_path):
    _, _, calls = run_example("pytorch_loop.py", tmp_path)
    inside = ["data/wait", "train/forward", "train/backward", "train/optimizer"]
    assert calls == {"train/epoch": 5} | {f"train/epoch > {name}": 5 * 64 for name in inside}


def test_callbacks(tmp_path, runs_dir):
    _, report, calls = run_example("callbacks.py", tmp_path)
    assert calls == {
        "setup": 1,
        "train/epoch": 5,
        "train/epoch > callback/WarmUp.on_batch_start": 1000,
        "train/epoch > callback/AverageWeights.on_batch_end": 1000,
        "train/epoch > callback/AverageWeights.on_epoch_end": 5,
        "train/epoch > callback/Checkpoint.on_epoch_end": 5,
    }
    reader = wattspan.RunReader(runs_dir / report["id"])
    key = "timing/callback/WarmUp.on_batch_start"
    steps, _, seconds = reader.scalars(key)
    assert (list(steps), list(reader.counts(key))) == ([0, 1, 2, 3, 4], [200] * 5)
    (row,) = (row for row in report["timers"] if f"timing/{row['name']}" == key)
    assert seconds.sum() == pytest.approx(row["total"])
