"""The steps, samples and tokens that the integrations count, and what they log."""

import json
from pathlib import Path

import lightning.pytorch as pl
import pytest
import torch
from lightning.pytorch.loggers import TensorBoardLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import wattspan
from counting_job import with_lightning, with_transformers
from huggingface_job import make_trainer
from launching import TORCHRUN, launch
from lightning_job import QUIET, Model, loader
from programs import cli_json
from wattspan.integrations.huggingface import WattspanCallback
from wattspan.integrations.lightning import WattspanProfiler

pytestmark = [
    pytest.mark.extended,
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning"),
]


def work_of(*run):
    report = cli_json("report", *run)
    work = {unit: figures["total"] for unit, figures in report["work"].items()}
    assert report["steps"] == work["steps"]
    return work


def tensorboard_scalars(folder):
    (events,) = Path(folder).rglob("*tfevents*")
    read = EventAccumulator(str(events)).Reload()
    return {tag: [(p.step, p.value) for p in read.Scalars(tag)] for tag in read.Tags()["scalars"]}


@pytest.mark.parametrize("accumulation", [1, 4])
@pytest.mark.parametrize("train", [with_lightning, with_transformers])
def test_counts_are_what_the_model_saw_across_a_resume(tmp_path, train, accumulation):
    seen = train(tmp_path, accumulation)
    assert work_of() == seen and seen["samples"] >= 2 * 22


def test_two_ranks_add_their_samples_and_share_their_steps(tmp_path):
    options = ["--standalone", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launch(*TORCHRUN, *options, Path(__file__).with_name("counting_job.py"), cwd=tmp_path)
    ranks = [json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in range(2)]
    for name in ("lightning", "transformers"):
        sums = {unit: sum(rank[name][unit] for rank in ranks) for unit in ("samples", "tokens")}
        assert work_of(name) == {"steps": ranks[0][name]["steps"], **sums}


@pytest.mark.parametrize("logging_steps", [1, 3, 500])
def test_logging_steps_does_not_change_them(tmp_path, logging_steps):
    make_trainer(tmp_path, [WattspanCallback()], logging_steps=logging_steps).train()
    assert work_of() == {"steps": 8, "samples": 32, "tokens": 256}


def test_the_users_count_replaces_the_automatic_one():
    class Counting(Model):
        def on_train_batch_end(self, *_):
            wattspan.count(samples=1)

    pl.Trainer(profiler=WattspanProfiler(), max_epochs=1, **QUIET).fit(Counting(), loader(3))
    assert work_of() == {"steps": 3, "samples": 3}


def test_a_batch_that_raises_is_not_counted():
    class Failing(Model):
        def training_step(self, batch):
            if self.global_step == 2:
                raise KeyError("mine")
            return super().training_step(batch)

    try:
        raise OSError("as in a retry after an error")
    except OSError:
        with pytest.raises(KeyError, match="mine"):
            pl.Trainer(profiler=WattspanProfiler(), max_epochs=1, **QUIET).fit(Failing(), loader(4))
    assert work_of() == {"steps": 2, "samples": 8}


class Logging(Model):
    def training_step(self, batch):
        self.log("index", float(self.global_step), on_step=True, on_epoch=True)
        return super().training_step(batch)


@pytest.mark.parametrize("has_logger", [True, False])
def test_lightnings_metrics_become_scalars(tmp_path, has_logger):
    profiler = WattspanProfiler()
    options = QUIET | {"logger": has_logger and TensorBoardLogger(tmp_path), "log_every_n_steps": 2}
    trainer = pl.Trainer(profiler=profiler, max_epochs=2, **options)
    trainer.fit(Logging(), loader(4), loader(2))
    reader = wattspan.RunReader(profiler.run.path)
    ours = {
        name: list(zip(*reader.scalars(name)[::2], strict=True))
        for name in ("index_step", "index_epoch", "val_loss")
    }
    assert ours["index_step"] == [(1, 1), (3, 3), (5, 5), (7, 7)]
    assert ours["index_epoch"] == [(3, 1.5), (7, 5.5)]
    assert ours["val_loss"][-1] == (7, trainer.callback_metrics["val_loss"].item())
    if has_logger:
        theirs = tensorboard_scalars(tmp_path)
        assert ours == {name: theirs[name] for name in theirs.keys() - {"epoch", "hp_metric"}}


def test_without_a_logger_values_on_a_gpu_are_read_once_an_epoch():
    read_at = []

    class OnGpu(torch.Tensor):
        is_cpu = False

        def item(self):
            read_at.append(trainer.global_step)
            return 1.0

    class Gpu(Model):
        def on_train_batch_end(self, *_):
            trainer._logger_connector.log_metrics({"loss": torch.ones(()).as_subclass(OnGpu)})

    trainer = pl.Trainer(profiler=WattspanProfiler(), max_epochs=2, **QUIET)
    trainer.fit(Gpu(), loader(3))
    assert read_at == [3, 3, 3, 6, 6, 6]
    assert list(wattspan.RunReader(trainer.profiler.run.path).scalars("loss")[0]) == list(range(6))


def total_samples(seconds, rates):
    return sum(time * rates[step] for step, time in seconds if step in rates)


def test_lightning_logs_the_runs_metrics(tmp_path):
    profiler = WattspanProfiler(log=True)
    options = QUIET | {"logger": TensorBoardLogger(tmp_path), "log_every_n_steps": 2}
    pl.Trainer(profiler=profiler, max_epochs=1, **options).fit(Model(), loader(5))
    logged = tensorboard_scalars(tmp_path)
    rates = dict(logged["wattspan/per_second/samples"])
    assert list(rates) == [1, 3, 4] and "wattspan/timer_seconds/train/forward" in logged
    assert total_samples(logged["wattspan/seconds"], rates) == pytest.approx(20, rel=1e-5)
    assert not any(
        "wattspan/" in name for name in wattspan.RunReader(profiler.run.path).scalar_names()
    )


@pytest.mark.parametrize("log", [True, False])
def test_the_trainer_logs_the_runs_metrics_if_asked(tmp_path, log):
    callback = WattspanCallback(log=log)
    options = {"report_to": ["tensorboard"], "logging_steps": 3, "eval_strategy": "epoch"}
    trainer = make_trainer(tmp_path, [callback], **options)
    returned = trainer.train().metrics
    logged = tensorboard_scalars(tmp_path)
    if log:
        rates = dict(logged["train/wattspan/per_second/samples"])
        assert list(rates) == [3, 6, 8]
        assert total_samples(logged["train/wattspan/seconds"], rates) == pytest.approx(32, rel=1e-5)
    assert any("wattspan/" in name for name in logged) == log
    names = [*returned, *trainer.evaluate(), *wattspan.RunReader(callback.run.path).scalar_names()]
    assert not any("wattspan/" in name for name in names)
