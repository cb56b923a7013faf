"""A small Lightning model. As a script, `STRATEGY WHO_OPENS_THE_RUN` trains it on two processes."""

import sys
import time

import lightning.pytorch
import torch
from torch.utils.data import DataLoader, TensorDataset

import wattspan
from wattspan.integrations.lightning import WattspanProfiler

QUIET = {
    "accelerator": "cpu",
    "logger": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "enable_checkpointing": False,
}


def loader(batches):
    inputs = torch.randn(4 * batches, 8)
    return DataLoader(TensorDataset(inputs, inputs.sum(dim=1, keepdim=True)), batch_size=4)


class Regression:
    """To mix into either package's LightningModule."""

    def __init__(self, forward_seconds=0.0):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)
        self.hparams["forward_seconds"] = forward_seconds

    def training_step(self, batch):
        time.sleep(self.hparams["forward_seconds"])
        return self.predict_step(batch)

    def validation_step(self, batch):
        self.log("val_loss", self.predict_step(batch), sync_dist=True)

    def test_step(self, batch):
        self.predict_step(batch)

    def predict_step(self, batch):
        return torch.nn.functional.mse_loss(self.layer(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.05)


class Model(Regression, lightning.pytorch.LightningModule):
    pass


if __name__ == "__main__":
    strategy, opener = sys.argv[1:]
    if opener == "user":
        wattspan.init("mine")
    trainer = lightning.pytorch.Trainer(
        profiler=WattspanProfiler(), strategy=strategy, devices=2, max_epochs=2, **QUIET
    )
    model = Model()
    trainer.fit(model, loader(8))
    if strategy != "ddp_spawn":  # which would only import everything once more
        trainer.test(model, loader(4), verbose=False)
