"""Each trial, and each new Trainer's fit, is a run of its own, with the config that trained."""

import threading

import lightning.pytorch as pl
import optuna
import pytest
from transformers import Trainer, TrainerCallback

import wattspan
from huggingface_job import make_model, make_trainer
from lightning_job import QUIET, Model, loader
from wattspan.integrations.huggingface import WattspanCallback
from wattspan.integrations.lightning import WattspanProfiler

pytestmark = [
    pytest.mark.extended,
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning"),
]


def reports(runs_dir):
    readers = map(wattspan.RunReader, runs_dir.iterdir())
    return [reader.report() | {"config": reader.config} for reader in readers]


def calls(report, name):
    return sum(row["calls"] for row in report["timers"] if row["name"] == name)


def search(trainer):
    def space(trial):
        trial.suggest_categorical("dropout", [0.5])
        key = "per_device_train_batch_size"
        return {key: trial.suggest_categorical(key, [4, 8, 16])}

    grid = optuna.samplers.GridSampler(
        {"per_device_train_batch_size": [4, 8, 16], "dropout": [0.5]}
    )
    trainer.hyperparameter_search(space, n_trials=3, backend="optuna", sampler=grid)


def searching_trainer(folder, callback):
    given = {"model": None, "model_init": make_model}
    return make_trainer(folder, [callback], given=given, num_train_epochs=1)


def test_a_hyperparameter_search_and_the_training_after_it(tmp_path, runs_dir):
    trainer = searching_trainer(tmp_path, WattspanCallback())
    search(trainer)
    trainer.args.per_device_train_batch_size = trainer._train_batch_size = 2
    trainer.train()
    found = [
        (
            r["config"]["batch_size"],
            r["config"].get("dropout"),
            r["status"],
            calls(r, "train/step"),
            calls(r, "evaluation"),
        )
        for r in reports(runs_dir)
    ]
    assert sorted(found) == [
        (2, None, "finished", 8, 0),
        (4, 0.5, "finished", 4, 1),
        (8, 0.5, "finished", 2, 1),
        (16, 0.5, "finished", 1, 1),
    ]


@pytest.mark.parametrize("way", ["opened", "named"])
def test_the_users_run_takes_every_trial_and_trainer(tmp_path, runs_dir, way):
    options = {"run_id": "mine"} if way == "named" else {}
    run = wattspan.init("mine") if way == "opened" else None
    callback = WattspanCallback(**options)
    search(searching_trainer(tmp_path, callback))
    make_trainer(tmp_path, [callback]).train()
    if run:
        run.finish()
    assert [calls(report, "train/step") for report in reports(runs_dir)] == [4 + 2 + 1 + 8]


def test_the_batch_size_that_fitted(tmp_path, runs_dir):
    class Cramped(Trainer):
        def training_step(self, model, inputs, *rest):
            if len(inputs["input_ids"]) > 4:
                raise RuntimeError("CUDA out of memory.")
            return super().training_step(model, inputs, *rest)

    options = {"per_device_train_batch_size": 6, "auto_find_batch_size": True}
    trainer = make_trainer(tmp_path, [WattspanCallback()], kind=Cramped, **options)
    trainer.train()
    trainer.evaluate()
    (report,) = reports(runs_dir)
    config, fitted = report["config"], trainer.state.train_batch_size
    assert config["batch_size"] == config["per_device_train_batch_size"] == fitted <= 4
    assert (report["status"], calls(report, "train/step")) == (
        "finished",
        trainer.state.global_step,
    )


def test_one_callback_on_two_trainers(tmp_path, runs_dir):
    callback = WattspanCallback()
    first, second = (make_trainer(tmp_path, [callback], max_steps=steps) for steps in (2, 3))
    first.train()
    second.train()
    first.evaluate()
    first.train()
    found = [(calls(r, "train/step"), calls(r, "evaluation")) for r in reports(runs_dir)]
    assert sorted(found) == [(3, 0), (4, 1)]


def test_one_profiler_on_two_trainers(runs_dir):
    profiler = WattspanProfiler()
    first, second = (pl.Trainer(profiler=profiler, max_epochs=1, **QUIET) for _ in range(2))
    first.fit(model := Model(0.001), loader(2))
    second.fit(Model(0.002), loader(3))
    first.test(model, loader(5), verbose=False)
    found = [
        (r["config"]["forward_seconds"], calls(r, "train/step"), calls(r, "test/step"))
        for r in reports(runs_dir)
    ]
    assert sorted(found) == [(0.001, 2, 5), (0.002, 3, 0)]


@pytest.mark.parametrize("adapter", ["each trial's", "shared", "in each trial's run"])
@pytest.mark.parametrize("framework", ["lightning", "transformers"])
def test_optuna_trials_on_threads(tmp_path, runs_dir, framework, adapter):
    both_training = threading.Barrier(2, timeout=120)
    kind = WattspanProfiler if framework == "lightning" else WattspanCallback
    shared = kind()

    class MeetInLightning(pl.Callback):
        def on_train_start(self, *_):
            both_training.wait()

    class MeetInTransformers(TrainerCallback):
        def on_train_begin(self, *_, **__):
            both_training.wait()

    def prepare(steps):
        ours = shared if adapter == "shared" else kind()
        if framework == "transformers":
            return make_trainer(tmp_path, [ours, MeetInTransformers()], max_steps=steps).train
        trainer = pl.Trainer(profiler=ours, max_epochs=1, callbacks=[MeetInLightning()], **QUIET)
        return lambda: trainer.fit(Model(), loader(steps))

    trainings = [prepare(10), prepare(30)]  # Accelerate's set-up is not safe on threads

    def objective(trial):
        run = wattspan.init("mine") if adapter == "in each trial's run" else None
        if run:
            both_training.wait()
        trainings[trial.number]()
        if run:
            run.finish()
        return 0

    optuna.create_study().optimize(objective, n_trials=2, n_jobs=2)
    found = [(calls(r, "train/step"), r["status"]) for r in reports(runs_dir)]
    assert sorted(found) == [(10, "finished"), (30, "finished")]
