"""Train a digit classifier in NumPy for a few seconds. Then run `wattspan report`."""

from __future__ import annotations

import itertools
import os
import tempfile
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")  # on matrices this small, more threads only spin

import numpy as np
from numpy.typing import NDArray

import wattspan

Array = NDArray[np.float32]
Labels = NDArray[np.int64]

CONFIG = {"epochs": 8, "steps": 80, "batch_size": 256, "hidden": 192, "learning_rate": 2e-3}
SIDE = 16
# The strokes of a seven-segment display, as (top, bottom, left, right), and each digit's.
STROKES = {
    "a": (3, 5, 5, 11),
    "b": (3, 9, 9, 11),
    "c": (7, 13, 9, 11),
    "d": (11, 13, 5, 11),
    "e": (7, 13, 5, 7),
    "f": (3, 9, 5, 7),
    "g": (7, 9, 5, 11),
}
DIGITS = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]


class Digits:
    """An endless supply of digits, each shifted and noisy."""

    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        self.glyphs = np.zeros((10, SIDE, SIDE), np.float32)
        for glyph, strokes in zip(self.glyphs, DIGITS, strict=True):
            for top, bottom, left, right in map(STROKES.__getitem__, strokes):
                glyph[top:bottom, left:right] = 1

    def batch(self, size: int) -> tuple[Array, Labels]:
        labels = self.random.integers(10, size=size)
        rows, columns = (np.arange(SIDE) + self.random.integers(-2, 3, (2, size, 1))) % SIDE
        images = self.glyphs[labels[:, None, None], rows[:, :, None], columns[:, None, :]]
        images += 0.3 * self.random.standard_normal(images.shape, np.float32)
        return images.reshape(size, -1), labels


class Network:
    """Fully connected layers with ReLU and softmax, trained by RMSprop."""

    def __init__(self, sizes: list[int], random: np.random.Generator) -> None:
        self.weights = [
            random.standard_normal((inputs, outputs), np.float32) * (2 / inputs) ** 0.5
            for inputs, outputs in itertools.pairwise(sizes)
        ]
        self.mean_squares = [np.full_like(weight, 1e-5) for weight in self.weights]

    def forward(self, images: Array) -> list[Array]:
        """Each layer's input, and last the probability of each digit."""
        layers = [images]
        for weight in self.weights[:-1]:
            layers.append(np.maximum(layers[-1] @ weight, 0))
        scores = layers[-1] @ self.weights[-1]
        odds = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30))
        return [*layers, odds / odds.sum(axis=1, keepdims=True)]

    def backward(self, layers: list[Array], labels: Labels) -> list[Array]:
        error = (layers[-1] - np.eye(10, dtype=np.float32)[labels]) / len(labels)
        gradients = []
        for weight, inputs in zip(self.weights[::-1], layers[-2::-1], strict=True):
            gradients.append(inputs.T @ error)
            error = (error @ weight.T) * (inputs > 0)
        return gradients[::-1]

    def update(self, gradients: list[Array], learning_rate: float) -> None:
        for weight, mean, gradient in zip(self.weights, self.mean_squares, gradients, strict=True):
            mean += 0.05 * (gradient * gradient + 1e-12 - mean)
            weight -= learning_rate * gradient / np.sqrt(mean)


def train_epoch(run: wattspan.Run, network: Network, digits: Digits, epoch: int) -> float:
    # These fire at every step, so each is summed into one point an epoch.
    names = ["data/load", "train/step", "train/forward", "train/backward", "train/optimizer"]
    load, step, forward, backward, optimizer = timers = [
        run.timer(name, accumulate=True) for name in names
    ]
    for _ in range(CONFIG["steps"]):
        with load:
            images, labels = digits.batch(CONFIG["batch_size"])
        with step:
            with forward:
                layers = network.forward(images)
                loss = float(-np.log(layers[-1][np.arange(len(labels)), labels]).mean())
            with backward:
                gradients = network.backward(layers, labels)
            with optimizer:
                network.update(gradients, CONFIG["learning_rate"])
        run.add_scalar("train/loss", loss)
    for timer in timers:
        timer.flush(step=epoch)
    return loss


def main() -> None:
    random = np.random.default_rng(0)
    digits = Digits(random)
    network = Network([SIDE * SIDE, CONFIG["hidden"], CONFIG["hidden"], 10], random)
    held_out_images, held_out_labels = digits.batch(10_000)

    # "estimate" uses the sensors that can be read, and CPU time where the CPU has none.
    with (
        tempfile.TemporaryDirectory() as checkpoints,
        wattspan.init("digits", run_name="demo", config=CONFIG, energy="estimate") as run,
    ):
        for epoch in range(CONFIG["epochs"]):
            with run.timer("train/epoch", step=epoch):
                loss = train_epoch(run, network, digits, epoch)
            with run.timer("validate", step=epoch):
                guesses = network.forward(held_out_images)[-1].argmax(axis=1)
                accuracy = float((guesses == held_out_labels).mean())
            with run.timer("checkpoint", step=epoch):
                np.savez_compressed(Path(checkpoints, "weights.npz"), *network.weights)
            run.add_scalar("val/accuracy", accuracy, step=(epoch + 1) * CONFIG["steps"] - 1)
            print(f"epoch {epoch}: loss {loss:.3f}, accuracy {accuracy:.1%}")


if __name__ == "__main__":
    main()
