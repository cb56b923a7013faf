"""A plain PyTorch loop with timers, on a GPU if there is one. Then run `wattspan report`."""

from __future__ import annotations

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import wattspan
from wattspan.integrations import timed

CONFIG = {"epochs": 5, "batch_size": 128, "learning_rate": 1e-3}


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    points = torch.randn(8192, 32)
    labels = (points @ torch.randn(32, 10)).argmax(dim=1)
    loader = DataLoader(TensorDataset(points, labels), CONFIG["batch_size"], shuffle=True)
    model = nn.Sequential(nn.Linear(32, 512), nn.ReLU(), nn.Linear(512, 10)).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), CONFIG["learning_rate"])

    with wattspan.init("pytorch-loop", config=CONFIG) as run:
        # A GPU works after the call that queued the work has returned. Events time it there.
        sync = "event" if device == "cuda" else None
        forward, backward, update = timers = [
            run.timer(name, accumulate=True, sync=sync)
            for name in ("train/forward", "train/backward", "train/optimizer")
        ]
        for epoch in range(CONFIG["epochs"]):
            with run.timer("train/epoch", step=epoch):
                for inputs, targets in timed(loader, step=epoch):
                    with forward:
                        scores = model(inputs.to(device))
                        loss = nn.functional.cross_entropy(scores, targets.to(device))
                    with backward:
                        loss.backward()
                    with update:
                        optimizer.step()
                        optimizer.zero_grad()
            for timer in timers:
                timer.flush(step=epoch)
            run.add_scalar("train/loss", loss, step=epoch)  # reading it waits for the GPU
            print(f"epoch {epoch}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
