"""What must hold in every version of transformers. `make test-old-transformers` runs it on those
whose Trainer has fewer hooks, and fetches inside a step."""

import time

import pytest
import torch

from huggingface_job import Sequences, make_model, make_trainer
from programs import cli_json
from wattspan.integrations.huggingface import WattspanCallback

pytestmark = [pytest.mark.extended, pytest.mark.filterwarnings("error::RuntimeWarning")]


@pytest.mark.parametrize("accumulation", [1, 2, 3])
def test_data_and_the_optimizer_are_not_charged_to_forward_backward(tmp_path, accumulation):
    spent = dict.fromkeys(["train/data_wait", "train/forward_backward", "train/optimizer"], 0.0)

    def work(name, seconds):
        began = time.perf_counter()
        time.sleep(seconds)
        spent[name] += time.perf_counter() - began

    class SlowData(Sequences):
        def __getitem__(self, index):
            work("train/data_wait", 0.005)
            return super().__getitem__(index)

    class SlowOptimizer(torch.optim.Optimizer):
        def step(self, closure=None):
            work("train/optimizer", 0.04)

    model = make_model()
    model.register_forward_pre_hook(lambda *_: work("train/forward_backward", 0.01))
    forwards = []
    model.register_forward_hook(lambda *_: forwards.append(1))
    optimizers = (SlowOptimizer(model.parameters(), {"lr": 0.1}), None)
    given = {"model": model, "train_dataset": SlowData(16), "optimizers": optimizers}
    options = {"gradient_accumulation_steps": accumulation}
    trainer = make_trainer(tmp_path, [WattspanCallback()], given=given, **options)
    trainer.train()

    # These spans never overlap, so time that is in its own is in no other.
    report = cli_json("report")
    rows = report["timers"]
    assert not any(set(row["path"][:-1]) & set(spent) for row in rows)
    for name, seconds in spent.items():
        assert sum(row["total"] for row in rows if row["name"] == name) >= seconds * 0.999, name
    for name in ("train/step", "train/optimizer"):
        assert sum(row["calls"] for row in rows if row["name"] == name) == trainer.state.global_step
    counted = {unit: figures["total"] for unit, figures in report["work"].items()}
    samples = len(forwards) * 4
    assert counted == {
        "steps": trainer.state.global_step,
        "samples": samples,
        "tokens": samples * 8,
    }


def test_an_evaluation_is_timed_whole(tmp_path):
    make_trainer(tmp_path, [WattspanCallback()]).evaluate(Sequences(4, seconds_each=0.02))
    (row,) = cli_json("report")["timers"]
    assert row["name"] == "evaluation" and row["total"] >= 0.08
