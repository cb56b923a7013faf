"""Under torchrun, prints the samples that this rank gets from plain and from timed loaders."""

import json
import os
from pathlib import Path

import lightning.pytorch as pl
import torch
from accelerate import Accelerator
from lightning.fabric import Fabric
from torch.utils.data import DataLoader

import wattspan
from lightning_job import QUIET, Model
from wattspan.integrations import timed


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(range(16))


def shuffled():
    torch.manual_seed(0)
    return DataLoader(range(16), batch_size=2, shuffle=True)


def two_epochs(loader):
    return [batch.tolist() for _ in range(2) for batch in loader]


def under_lightning(make, *, in_hook):
    batches = []

    class Watching(Model):
        def train_dataloader(self):
            return make()

        def training_step(self, batch):
            batches.append(batch.tolist())
            return self.layer(torch.ones(8)).sum()

    trainer = pl.Trainer(strategy="ddp", devices=2, max_epochs=2, **QUIET)
    trainer.fit(Watching(), None if in_hook else make())
    return batches


if __name__ == "__main__":
    accelerator = Accelerator(cpu=True)
    fabric = Fabric(accelerator="cpu", strategy="ddp", devices=2)
    fabric.launch()
    prepare = accelerator.prepare
    frameworks = {
        "accelerate": lambda time: two_epochs(prepare(time(shuffled()))),
        "accelerate first": lambda time: two_epochs(time(prepare(shuffled()))),
        "accelerate twice": lambda time: two_epochs(prepare(time(prepare(shuffled())))),
        "stream": lambda time: two_epochs(prepare(time(DataLoader(Stream(), batch_size=2)))),
        "fabric": lambda time: two_epochs(fabric.setup_dataloaders(time(shuffled()))),
        "fabric first": lambda time: two_epochs(time(fabric.setup_dataloaders(shuffled()))),
        "lightning": lambda time: under_lightning(lambda: time(shuffled()), in_hook=False),
        "lightning's hook": lambda time: under_lightning(lambda: time(shuffled()), in_hook=True),
    }
    with wattspan.init("sharding"):
        results = {
            name: [use(lambda loader: loader), use(lambda loader, name=name: timed(loader, name))]
            for name, use in frameworks.items()
        }
    Path(f"rank{os.environ['RANK']}.json").write_text(json.dumps(results))
