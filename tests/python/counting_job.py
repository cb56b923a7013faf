"""Trains on batches of uneven size and length, and keeps its own count of what the model saw.

As a script, under torchrun, it does so with both frameworks and writes each rank's count.
"""

import json
import os
from collections import Counter
from pathlib import Path

import lightning.pytorch as pl
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from huggingface_job import make_model, make_trainer
from lightning_job import QUIET
from wattspan.integrations.huggingface import WattspanCallback
from wattspan.integrations.lightning import WattspanProfiler

SEQUENCES = [torch.ones(2 + index % 7, dtype=torch.long) for index in range(22)]


def collate(sequences):
    ids = pad_sequence(sequences, batch_first=True)
    return {"input_ids": ids, "labels": ids}


def watched_model(seen):
    def see(model, _, inputs):
        if model.training:
            seen.update(samples=len(inputs["input_ids"]), tokens=inputs["input_ids"].numel())

    model = make_model()
    model.register_forward_pre_hook(see, with_kwargs=True)
    return model


def watched_optimizer(model, seen):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    optimizer.register_step_post_hook(lambda *_: seen.update(steps=1))
    return optimizer


def with_transformers(folder, accumulation):
    """Trains for 3 steps, and then resumes with a new Trainer. Both are the run `transformers`."""
    seen = Counter()
    for length, resume in [({"max_steps": 3}, None), ({"num_train_epochs": 3}, True)]:
        model = watched_model(seen)
        given = {
            "model": model,
            "train_dataset": SEQUENCES,
            "eval_dataset": SEQUENCES[:4],
            "data_collator": collate,
            "optimizers": (watched_optimizer(model, seen), None),
        }
        callback = WattspanCallback(run_id="transformers", resume="auto")
        options = {"gradient_accumulation_steps": accumulation, "save_steps": 3, **length}
        trainer = make_trainer(folder, [callback], given=given, save_strategy="steps", **options)
        trainer.train(resume_from_checkpoint=resume)
        trainer.evaluate()
    return seen


class LanguageModel(pl.LightningModule):
    def __init__(self, seen):
        super().__init__()
        self.seen = seen
        self.model = watched_model(seen)

    def training_step(self, batch):
        ids = batch.pop("input_ids")
        return self.model(input_ids=ids, labels=ids).loss

    def validation_step(self, batch):
        self.model(**batch)

    def configure_optimizers(self):
        return watched_optimizer(self, self.seen)


def with_lightning(folder, accumulation, **options):
    """The same, in the run `lightning`."""
    seen = Counter()
    checkpoint = Path(folder) / "last.ckpt"
    for length, resume in [({"max_steps": 3}, None), ({"max_epochs": 3}, checkpoint)]:
        profiler = WattspanProfiler(run_id="lightning", resume="auto")
        settings = QUIET | length | options | {"accumulate_grad_batches": accumulation}
        trainer = pl.Trainer(profiler=profiler, **settings)
        loaders = [DataLoader(data, 4, collate_fn=collate) for data in (SEQUENCES, SEQUENCES[:4])]
        trainer.fit(LanguageModel(seen), *loaders, ckpt_path=resume)
        trainer.save_checkpoint(checkpoint)
    return seen


if __name__ == "__main__":
    counts = {
        "transformers": with_transformers("out", 2),
        "lightning": with_lightning("out", 2, strategy="ddp", devices=2),
    }
    Path(f"rank{os.environ['RANK']}.json").write_text(json.dumps(counts))
