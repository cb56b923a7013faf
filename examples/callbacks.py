"""Time every callback of your own trainer with one wrapper. Then run `wattspan report`."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np

import wattspan


class TimedCallbacks:
    """Calls a hook of each callback that has it, under a timer of its own."""

    PER_BATCH = frozenset({"on_batch_start", "on_batch_end"})

    def __init__(self, run: wattspan.Run, callbacks: list[object]) -> None:
        self.run = run
        self.callbacks = callbacks
        self.sums: set[wattspan.Timer] = set()

    def call(self, hook: str, trainer: Trainer) -> None:
        for callback in self.callbacks:
            if not hasattr(callback, hook):
                continue
            name = f"callback/{type(callback).__name__}.{hook}"
            timer = self.run.timer(name, step=trainer.epoch, accumulate=hook in self.PER_BATCH)
            if timer.accumulate:
                self.sums.add(timer)
            with timer:
                getattr(callback, hook)(trainer)
        if hook == "on_epoch_end":  # one point an epoch, however many batches it had
            for timer in self.sums:
                timer.flush(step=trainer.epoch)


class Trainer:
    """Least squares by stochastic gradient descent."""

    def __init__(self, run: wattspan.Run, callbacks: list[object]) -> None:
        random = np.random.default_rng(0)
        self.run = run
        self.callbacks = TimedCallbacks(run, callbacks)
        self.inputs = random.standard_normal((200, 128, 64))
        self.targets = self.inputs @ random.standard_normal(64)
        self.weights = np.zeros(64)
        self.rate = 0.0
        self.epoch = 0

    def fit(self, epochs: int) -> None:
        for self.epoch in range(epochs):
            with self.run.timer("train/epoch", step=self.epoch):
                for inputs, targets in zip(self.inputs, self.targets, strict=True):
                    self.callbacks.call("on_batch_start", self)
                    errors = inputs @ self.weights - targets
                    self.weights -= self.rate * (errors @ inputs) / len(errors)
                    self.callbacks.call("on_batch_end", self)
                self.callbacks.call("on_epoch_end", self)


class WarmUp:
    def on_batch_start(self, trainer: Trainer) -> None:
        trainer.rate = min(trainer.rate + 1e-4, 0.01)


class AverageWeights:
    def __init__(self) -> None:
        self.weights = np.zeros(64)

    def on_batch_end(self, trainer: Trainer) -> None:
        self.weights += 0.05 * (trainer.weights - self.weights)

    def on_epoch_end(self, trainer: Trainer) -> None:
        loss = np.mean((trainer.inputs @ self.weights - trainer.targets) ** 2)
        trainer.run.add_scalar("loss", loss, step=trainer.epoch)
        print(f"epoch {trainer.epoch}: loss {loss:.3g}")


class Checkpoint:
    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    def on_epoch_end(self, trainer: Trainer) -> None:
        np.save(self.folder / f"epoch-{trainer.epoch}.npy", trainer.weights)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, wattspan.init("callbacks") as run:
        with run.timer("setup"):
            trainer = Trainer(run, [WarmUp(), AverageWeights(), Checkpoint(folder)])
        trainer.fit(epochs=5)


if __name__ == "__main__":
    main()
