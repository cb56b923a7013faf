"""Train a small network on two ranks, and photograph its Timing tab: `make_screenshot.py [PNG]`."""

from __future__ import annotations

import io
import multiprocessing
import os
import sys
import tempfile
from multiprocessing.synchronize import Barrier
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "python"))

import numpy as np
from PIL import Image

import wattspan
from viewing import chromium, viewer_of

RANKS, EPOCHS, STEPS, BATCH, PIXELS, HIDDEN, CLASSES = 2, 24, 8, 512, 784, 768, 10


def batch(random: np.random.Generator, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    labels = random.integers(CLASSES, size=BATCH)
    return shapes[labels] + random.standard_normal((BATCH, PIXELS), np.float32), labels


def predict(weights: list[np.ndarray], images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    hidden = np.maximum(images @ weights[0], 0)
    odds = np.exp(hidden @ weights[1])
    return hidden, odds / odds.sum(axis=1, keepdims=True)


def train(folder: str, rank: int, barrier: Barrier) -> None:
    random = np.random.default_rng(rank)
    shapes = random.standard_normal((CLASSES, PIXELS), np.float32) / 8
    sizes = [(PIXELS, HIDDEN), (HIDDEN, CLASSES)]
    weights = [random.standard_normal(size, np.float32) / 30 for size in sizes]
    os.environ.update(WATTSPAN_RUN_ID="mlp-768", RANK=str(rank), WORLD_SIZE=str(RANKS))
    barrier.wait()
    run = wattspan.init("digits", "baseline", dir=folder, energy="estimate", tags=["numpy"])
    for epoch in range(EPOCHS):
        with run.timer("epoch", step=epoch):
            for _ in range(STEPS):
                with run.timer("data", accumulate=True):
                    images, labels = batch(random, shapes)
                with run.timer("step", accumulate=True):
                    with run.timer("forward", accumulate=True):
                        hidden, odds = predict(weights, images)
                    with run.timer("backward", accumulate=True):
                        error = (odds - np.eye(CLASSES, dtype=np.float32)[labels]) / BATCH
                        weights[0] -= 0.05 * images.T @ (error @ weights[1].T * (hidden > 0))
                        weights[1] -= 0.05 * hidden.T @ error
                run.add_scalar("loss", -np.log(odds[np.arange(BATCH), labels]).mean())
            if rank == 0 and epoch % 8 == 7:
                with run.timer("checkpoint"):
                    np.savez_compressed(io.BytesIO(), *weights)
            with run.timer("barrier"):
                barrier.wait()
    run.finish()


def main(target: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        barrier = multiprocessing.Barrier(RANKS)
        ranks = [
            multiprocessing.Process(target=train, args=(folder, rank, barrier))
            for rank in range(RANKS)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
        with viewer_of(folder) as viewer, chromium() as browser:
            page = browser.new_page(viewport={"width": 1280, "height": 2400})
            page.goto(viewer.address("/timing"))
            page.wait_for_selector(".barlayer .point")
            timeline = page.locator(".card", has=page.locator(".timeline")).bounding_box()
            height = timeline["y"] + timeline["height"] + 14
            picture = page.screenshot(clip={"x": 0, "y": 0, "width": 1280, "height": height})
    Image.open(io.BytesIO(picture)).quantize(256, dither=Image.Dither.NONE).save(
        target, optimize=True
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("viewer.png"))
