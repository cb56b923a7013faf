"""Learn which key of a telephone was pressed, from its noisy tone. docs/tutorial.md tunes it.

This is plain PyTorch, with no timers: `wattspan run --auto -- python keypad.py` adds them.
"""

from __future__ import annotations

import argparse

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

RATE = 8000  # samples a second; each recording lasts a second
WINDOW = torch.hann_window(256)
KEYS = torch.tensor([(low, high) for low in (697, 770, 852, 941) for high in (1209, 1336, 1477)])


def record(key: int) -> Tensor:
    """A key's two tones, in much louder noise."""
    tones = torch.sin(2 * torch.pi * KEYS[key, :, None] * torch.arange(RATE) / RATE).sum(dim=0)
    return tones + 6 * torch.randn(RATE)


def spectrum(sound: Tensor) -> Tensor:
    frames = torch.stft(sound, len(WINDOW), window=WINDOW, return_complex=True)
    levels = frames.abs().mean(dim=1).log()
    return (levels - levels.mean()) / levels.std()


class Recordings(Dataset):
    def __init__(self, size: int) -> None:
        self.keys = torch.randint(len(KEYS), (size,)).tolist()
        self.sounds = [record(key) for key in self.keys]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return spectrum(self.sounds[index]), self.keys[index]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--workers", type=int, default=0, help="processes that prepare batches")
    parser.add_argument("--precompute", action="store_true", help="make each spectrum only once")
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)  # on tensors this small, more threads only spin
    data = Recordings(1024)
    if args.precompute:
        data = [data[index] for index in range(len(data))]
    loader = DataLoader(data, batch_size=32, shuffle=True, num_workers=args.workers)
    bins = len(WINDOW) // 2 + 1
    model = nn.Sequential(
        nn.Linear(bins, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, len(KEYS))
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    for _ in range(args.epochs):
        for spectra, keys in loader:
            loss = nn.functional.cross_entropy(model(spectra), keys)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    print(f"last loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
