"""The profiler, in real Lightning."""

import copy
import importlib
import pickle
import sys
from pathlib import Path

import lightning.pytorch as pl
import pytest
import torch
from lightning.pytorch.cli import LightningCLI

import wattspan
from launching import only_run
from lightning_job import QUIET, Model, Regression, loader
from programs import checked, cli_json
from wattspan.integrations.lightning import WattspanProfiler

pytestmark = [
    pytest.mark.extended,
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning"),
]
EPOCH = "trainer/fit > train/epoch"
STEP = f"{EPOCH} > train/step"


def rows_of(path, *options):
    return {" > ".join(row["path"]): row for row in cli_json("report", path, *options)["timers"]}


def calls_of(path, *options):
    return {place: row["calls"] for place, row in rows_of(path, *options).items()}


def fit(model, batches=4, **options):
    profiler = WattspanProfiler()
    trainer = pl.Trainer(profiler=profiler, **{"max_epochs": 1, **QUIET, **options})
    trainer.fit(model, loader(batches))
    return profiler.run.path


@pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])
def test_a_fit_gives_the_whole_tree(package, tmp_path):
    pl = importlib.import_module(package)
    adapter = importlib.import_module(f"wattspan.integrations.{package.split('.')[0]}")

    class Net(Regression, pl.LightningModule):
        def on_train_epoch_end(self):
            pass

    class Watch(pl.Callback):
        def on_train_batch_end(self, *_):
            pass

    profiler = adapter.WattspanProfiler()
    assert isinstance(profiler, pl.profilers.Profiler)
    stoppers = [pl.callbacks.EarlyStopping("val_loss", patience=9, mode=m) for m in ("min", "max")]
    options = QUIET | {"enable_checkpointing": True, "callbacks": [Watch(), *stoppers]}
    trainer = pl.Trainer(profiler=profiler, max_epochs=3, default_root_dir=tmp_path, **options)
    trainer.fit(Net(forward_seconds=0.01), loader(5), loader(2))

    rows = rows_of(profiler.run.path)
    expected = {
        "trainer/fit": 1,
        "trainer/fit > val/sanity_check > val/step": 2,
        EPOCH: 3,
        f"{EPOCH} > train/data_wait": 15,
        f"{EPOCH} > to_device": 15,
        STEP: 15,
        f"{STEP} > train/forward": 15,
        f"{STEP} > train/backward": 15,
        f"{STEP} > train/optimizer": 15,
        f"{EPOCH} > callback/Watch.on_train_batch_end": 15,
        f"{EPOCH} > val/epoch": 3,
        f"{EPOCH} > val/epoch > val/data_wait": 6,
        f"{EPOCH} > val/epoch > val/step": 6,
        "trainer/fit > module/on_train_epoch_end": 3,
        "trainer/fit > callback/EarlyStopping#2.on_train_epoch_end": 3,
        "trainer/fit > callback/ModelCheckpoint.on_train_epoch_end > checkpoint": 3,
    }
    assert {place: rows[place]["calls"] for place in expected} == expected
    assert rows[f"{STEP} > train/forward"]["total"] >= 0.15
    names = {row["name"] for row in rows.values()}
    assert {name for name in names if name.startswith(("callback/Watch", "module/"))} == {
        "callback/Watch.on_train_batch_end",
        "module/configure_optimizers",
        "module/on_train_epoch_end",
    }
    assert not set("[]{}<") & set("".join(rows))

    reader = wattspan.RunReader(profiler.run.path)
    for name, count in [("train/epoch", 1), ("train/forward", 5), ("checkpoint", 1)]:
        assert list(reader.scalars(f"timing/{name}")[0]) == [0, 1, 2]
        assert list(reader.counts(f"timing/{name}")) == [count] * 3
    assert (reader.report()["project"], reader.report()["status"]) == ("Net", "finished")


@pytest.mark.parametrize("opener", ["user", "profiler"])
def test_every_stage_goes_to_one_run(runs_dir, opener):
    run = wattspan.init("mine") if opener == "user" else None
    trainer = pl.Trainer(profiler=WattspanProfiler("mine"), max_epochs=1, **QUIET)
    model = Model()
    trainer.fit(model, loader(4))
    for stage in (trainer.validate, trainer.test, trainer.predict):
        stage(model, loader(2))
    assert wattspan.current_run() is run
    if run:
        run.finish()
    (path,) = runs_dir.iterdir()
    calls = calls_of(path)
    places = [
        STEP,
        "trainer/validate > val/step",
        "trainer/test > test/step",
        "trainer/predict > predict/step",
    ]
    assert [calls[place] for place in places] == [4, 2, 2, 2]


def test_each_profiler_opens_its_own_run():
    assert fit(Model()) != fit(Model())


def test_short_epochs_raise_no_warning():
    assert calls_of(fit(Model(), batches=1, max_epochs=70))[EPOCH] == 70


def test_accumulated_gradients_have_fewer_optimizer_steps():
    calls = calls_of(fit(Model(), batches=6, accumulate_grad_batches=3))
    assert (calls[f"{STEP} > train/backward"], calls[f"{STEP} > train/optimizer"]) == (6, 2)


def test_an_optimizer_that_repeats_the_forward_pass_is_not_charged_for_it():
    class Lbfgs(Model):
        def configure_optimizers(self):
            return torch.optim.LBFGS(self.parameters(), max_iter=3)

    calls = calls_of(fit(Lbfgs()))
    assert calls[f"{STEP} > train/forward"] > calls[STEP]
    assert not any("train/optimizer >" in place for place in calls)


def test_manual_optimization_and_actions_of_ones_own():
    class Manual(Model):
        automatic_optimization = False

        def training_step(self, batch):
            with (
                self.trainer.profiler.profile("my\tloss"),
                self.trainer.profiler.profile("my\tloss"),
            ):
                loss = super().training_step(batch)
            self.manual_backward(loss)
            self.optimizers().step()

    calls = calls_of(fit(Manual()))
    inside = {place.split(" > ", 4)[-1]: n for place, n in calls.items() if "forward >" in place}
    assert inside == {"my loss": 4, "train/backward": 4, "train/optimizer": 4}


@pytest.mark.parametrize("opener", ["user", "profiler"])
@pytest.mark.parametrize("callbacks", [0, 1])
def test_an_exception_leaves_no_timer_running(opener, callbacks):
    class Failing(Model):
        def validation_step(self, batch):
            raise KeyError("mine")

    run = wattspan.init("mine") if opener == "user" else None
    profiler = WattspanProfiler()
    options = QUIET | {"num_sanity_val_steps": 0, "callbacks": [pl.Callback()] * callbacks}
    with pytest.raises(KeyError, match="mine"):
        pl.Trainer(profiler=profiler, max_epochs=1, **options).fit(Failing(), loader(4), loader(2))
    assert wattspan.current_run() is run
    if run:
        run.finish()
    assert cli_json("report")["status"] == ("finished" if run else "failed")
    assert calls_of(profiler.run.path)[f"{EPOCH} > val/epoch"] == 1


def test_it_can_be_copied_in_the_middle_of_a_fit():
    copies = []

    class Copy(pl.Callback):
        def on_train_batch_end(self, trainer, *_):
            copies.append(pickle.loads(pickle.dumps(trainer.profiler)))
            copy.deepcopy(trainer.profiler)

    first = fit(Model(), callbacks=[Copy()])
    pl.Trainer(profiler=copies[0], max_epochs=1, **QUIET).fit(Model(), loader(3))
    assert (calls_of(first)[STEP], calls_of(copies[0].run.path)[STEP]) == (4, 3)


@pytest.mark.parametrize("given", ["in a file", "as flags"])
def test_lightning_cli_passes_the_options_of_init(tmp_path, runs_dir, monkeypatch, given):
    class Data(pl.LightningDataModule):
        def train_dataloader(self):
            return loader(2)

    kind = "wattspan.integrations.lightning.WattspanProfiler"
    options = {"run_name": "baseline", "energy": "off", "tags": "[a, b]", "sync": "false"}
    if given == "in a file":
        pairs = ", ".join(f"{key}: {value}" for key, value in options.items())
        text = f"trainer:\n  profiler:\n    class_path: {kind}\n    init_args: {{{pairs}}}\n"
        (tmp_path / "fit.yaml").write_text(text)
        words = [f"--config={tmp_path / 'fit.yaml'}"]
    else:
        words = [f"--trainer.profiler={kind}"]
        words += [f"--trainer.profiler.init_args.{key}={value}" for key, value in options.items()]
    monkeypatch.setattr(sys, "argv", ["train.py"])
    defaults = QUIET | {"max_epochs": 1, "default_root_dir": str(tmp_path)}
    LightningCLI(Model, Data, trainer_defaults=defaults, args=["fit", *words])
    report = cli_json("report")
    assert report["name"] == "baseline"
    assert wattspan.RunReader(only_run(runs_dir)).config == {"forward_seconds": 0}


def test_a_wrong_option_fails_at_once():
    with pytest.raises(TypeError, match="run_nam"):
        WattspanProfiler(run_nam="baseline")


@pytest.mark.parametrize(
    ("strategy", "opener"), [("ddp", "profiler"), ("ddp_spawn", "user"), ("ddp_fork", "user")]
)
def test_two_processes_make_one_run(runs_dir, tmp_path, strategy, opener):
    script = Path(__file__).with_name("lightning_job.py")
    result = checked([sys.executable, script, strategy, opener], cwd=tmp_path)
    assert "RuntimeWarning" not in result.stderr
    (path,) = runs_dir.iterdir()
    report = cli_json("report", path)
    assert (report["status"], report["ranks"], report["open"]) == ("finished", 2, [])
    assert report["project"] == ("mine" if opener == "user" else "Model")
    for rank in range(2):
        calls = calls_of(path, "--rank", rank)
        assert calls[f"{STEP} > train/backward"] == 8
        assert strategy == "ddp_spawn" or calls["trainer/test > test/step"] == 2
