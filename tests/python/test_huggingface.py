"""The callback, under a real Trainer."""

import pickle
import sys
from pathlib import Path

import pytest
from transformers import Trainer, TrainerCallback

import wattspan
from huggingface_job import Sequences, make_trainer
from programs import checked, cli_json
from wattspan.integrations.huggingface import WattspanCallback

pytestmark = [pytest.mark.extended, pytest.mark.filterwarnings("error::RuntimeWarning")]
EPOCH = "trainer/train > train/epoch"
STEP = f"{EPOCH} > train/step"


def rows_of(*options):
    return {" > ".join(row["path"]): row for row in cli_json("report", *options)["timers"]}


def calls_of(*options):
    return {place: row["calls"] for place, row in rows_of(*options).items() if row["calls"]}


def test_training_gives_the_whole_tree_and_the_metrics(tmp_path):
    callback = WattspanCallback()
    every = {"logging_steps": 2, "eval_steps": 4, "save_steps": 4}
    strategies = {"eval_strategy": "steps", "save_strategy": "steps"}
    trainer = make_trainer(tmp_path, [callback], 0.005, run_name="tiny", **every, **strategies)
    trainer.train()

    assert calls_of() == {
        "trainer/train": 1,
        EPOCH: 2,
        f"{EPOCH} > train/data_wait": 8,
        STEP: 8,
        f"{STEP} > train/forward_backward": 8,
        f"{STEP} > train/optimizer": 8,
        f"{EPOCH} > log": 4,
        f"{EPOCH} > evaluation": 2,
        f"{EPOCH} > checkpoint": 2,
    }
    rows = rows_of()
    assert rows[f"{EPOCH} > train/data_wait"]["total"] >= 2 * 16 * 0.005
    assert rows[f"{EPOCH} > evaluation"]["total"] >= 2 * 8 * 0.005
    reader = wattspan.RunReader(callback.run.path)
    for ours, theirs in [("train/loss", "loss"), ("eval/loss", "eval_loss")]:
        steps, _, values = reader.scalars(ours)
        history = [(log["step"], log[theirs]) for log in trainer.state.log_history if theirs in log]
        assert list(zip(steps, values, strict=True)) == history and history
    assert list(reader.scalars("timing/train/step")[0]) == [2, 4, 6, 8]
    assert list(reader.counts("timing/train/step")) == [2] * 4
    report = reader.report()
    assert (report["project"], report["name"]) == ("GPT2LMHeadModel", "tiny")
    assert report["status"] == "finished"


def test_strategies_by_epoch_in_the_users_run(tmp_path):
    strategies = dict.fromkeys(["logging_strategy", "eval_strategy", "save_strategy"], "epoch")
    with wattspan.init("mine") as run:
        options = {"gradient_accumulation_steps": 2, "eval_on_start": True, **strategies}
        make_trainer(tmp_path, [WattspanCallback], **options).train()
        assert wattspan.current_run() is run
    calls = calls_of()
    assert (calls[STEP], calls[f"{EPOCH} > train/data_wait"]) == (4, 4)
    assert [calls[f"{EPOCH} > {name}"] for name in ("log", "evaluation", "checkpoint")] == [2] * 3
    assert calls["trainer/train > evaluation"] == 1


def test_saving_the_best_of_several_evaluations(tmp_path):
    make_trainer(
        tmp_path,
        [WattspanCallback()],
        eval_dataset={"a": Sequences(8), "b": Sequences(8)},
        eval_strategy="epoch",
        save_strategy="best",
        metric_for_best_model="eval_a_loss",
    ).train()
    calls = calls_of()
    assert calls[f"{EPOCH} > evaluation"] == 4
    assert calls[f"{EPOCH} > checkpoint"] == len(list(tmp_path.glob("checkpoint-*"))) > 0


def test_evaluation_and_prediction_alone_continue_the_run(tmp_path, runs_dir):
    trainer = make_trainer(tmp_path, [pickle.loads(pickle.dumps(WattspanCallback("mine")))])
    loss = trainer.evaluate()["eval_loss"]
    trainer.predict(Sequences(8))
    (path,) = runs_dir.iterdir()
    assert calls_of() == {"evaluation": 2} and wattspan.current_run() is None
    assert list(wattspan.RunReader(path).scalars("eval/loss")[2]) == [loss]


@pytest.mark.parametrize("batches", [1, 2])
@pytest.mark.parametrize("call", [Trainer.evaluate, Trainer.predict])
def test_an_evaluation_of_ones_own_includes_its_first_batch(tmp_path, batches, call):
    trainer = make_trainer(tmp_path, [])
    trainer.add_callback(WattspanCallback())
    call(trainer, Sequences(4 * batches, seconds_each=0.05))
    row = rows_of()["evaluation"]
    assert row["calls"] == 1 and row["total"] >= 4 * batches * 0.05


def test_an_evaluation_whose_start_is_hidden_gets_no_figure(tmp_path):
    class OwnLoop(Trainer):
        evaluation_loop = Trainer.evaluation_loop.__wrapped__

    callback = WattspanCallback()
    loss = make_trainer(tmp_path, [callback], kind=OwnLoop).evaluate()["eval_loss"]
    assert calls_of() == {} and callback.run.finished
    assert list(wattspan.RunReader(callback.run.path).scalars("eval/loss")[2]) == [loss]


def test_an_evaluation_that_never_announces_its_end_keeps_its_run_to_itself(tmp_path):
    first, second = WattspanCallback(), WattspanCallback()
    trainer = make_trainer(tmp_path, [first])
    trainer.evaluation_loop(trainer.get_eval_dataloader(), "mine")
    make_trainer(tmp_path, [second]).train()
    assert calls_of(first.run.path) == {"evaluation": 1}
    assert cli_json("report", first.run.path)["status"] == "finished"


def test_an_exception_in_an_evaluation_fails_its_run(tmp_path):
    trainer = make_trainer(tmp_path, [WattspanCallback()], given={"compute_metrics": next})
    with pytest.raises(TypeError, match="not an iterator"):
        trainer.evaluate()
    assert wattspan.current_run() is None and cli_json("report")["status"] == "failed"


def test_under_deepspeed_a_step_is_not_split(tmp_path):
    """Accelerate's real wrapper, whose step does nothing: DeepSpeed's engine steps in backward."""
    from accelerate.utils.deepspeed import DeepSpeedOptimizerWrapper

    class AsUnderDeepSpeed(Trainer):
        def create_optimizer(self, *model):
            self.optimizer = DeepSpeedOptimizerWrapper(super().create_optimizer(*model))
            self.optimizer._is_accelerate_prepared = True
            return self.optimizer

    make_trainer(tmp_path, [WattspanCallback()], kind=AsUnderDeepSpeed).train()
    assert {place: n for place, n in calls_of().items() if STEP in place} == {STEP: 8}


def test_a_log_at_every_step_raises_no_warning(tmp_path):
    make_trainer(tmp_path, [WattspanCallback()], max_steps=60, logging_steps=1).train()
    assert calls_of()[f"{EPOCH} > log"] == 60


class FailOnce(TrainerCallback):
    failed = False

    def on_optimizer_step(self, args, state, control, **_):
        if state.global_step == 2 and not self.failed:
            self.failed = True
            raise KeyError("mine")


def test_training_again_after_an_exception(tmp_path):
    trainer = make_trainer(tmp_path, [WattspanCallback(), FailOnce()])
    with pytest.raises(KeyError, match="mine"):
        trainer.train()
    trainer.train()
    calls = calls_of()
    assert (calls["trainer/train"], calls[STEP]) == (1, 2 + 8)
    assert cli_json("report")["status"] == "finished"


def test_a_new_trainer_after_an_exception_gets_a_new_run(tmp_path):
    first, second = WattspanCallback(), WattspanCallback()
    with pytest.raises(KeyError, match="mine"):
        make_trainer(tmp_path, [first, FailOnce()]).train()
    make_trainer(tmp_path, [second]).train()
    assert [cli_json("report", each.run.path)["status"] for each in (first, second)] == [
        "failed",
        "finished",
    ]
    assert calls_of(second.run.path)[STEP] == 8


def test_an_exception_fails_the_users_run(tmp_path):
    with pytest.raises(KeyError, match="mine"), wattspan.init("mine"):
        make_trainer(tmp_path, [WattspanCallback(), FailOnce()]).train()
    assert cli_json("report")["status"] == "failed" and calls_of()[STEP] == 2


def test_two_processes_make_one_run(tmp_path, runs_dir):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    script = Path(__file__).with_name("huggingface_job.py")
    result = checked([*torchrun, "--local-addr=127.0.0.1", script], cwd=tmp_path)
    assert "RuntimeWarning" not in result.stderr
    (path,) = runs_dir.iterdir()
    report = cli_json("report")
    assert (report["status"], report["ranks"], report["open"]) == ("finished", 2, [])
    for rank in range(2):
        calls = calls_of("--rank", rank)
        assert (calls[STEP], calls[f"{EPOCH} > checkpoint"], calls["evaluation"]) == (4, 2, 1)
    assert list(wattspan.RunReader(path).scalars("train/loss")[0]) == [1, 2, 3, 4]
