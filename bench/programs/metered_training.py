"""A rank that trains for some seconds: `metered_training.py SECONDS [DRIVER_STATE]`.

With the NVML stand-in's state file, the rank that reads GPU 0 is killed halfway. Each rank trains
in a child process, since torchrun would end all ranks at the death of one.
"""

from __future__ import annotations

import json
import os
import signal
import struct
import sys
import time
from pathlib import Path

import torch

import wattspan


def reads_first_gpu(state: Path) -> bool:
    (reader,) = struct.unpack_from("Q", state.read_bytes(), 24)
    return bool(reader == os.getpid())


def train(seconds: float, state: Path | None) -> None:
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    # All ranks open their runs at once, as after a real job's set-up: the hardest start.
    torch.distributed.init_process_group("gloo")
    torch.distributed.barrier()
    began = time.monotonic()
    with wattspan.init("drivers") as run:
        os.write(1, (json.dumps({"path": str(run.path), "began": began}) + "\n").encode())
        while (elapsed := time.monotonic() - began) < seconds:
            with run.timer("data", accumulate=True):
                inputs = torch.randn(32, 64)
                time.sleep(0.01)  # as if a GPU were at work, so that eight ranks fit on two cores
            with run.timer("forward", accumulate=True):
                loss = (model(inputs) - inputs[:, :1]).square().mean()
            with run.timer("backward", accumulate=True):
                loss.backward()
            with run.timer("optimizer", accumulate=True):
                optimizer.step()
                optimizer.zero_grad()
            if state and elapsed > seconds / 2:
                if reads_first_gpu(state):
                    os.kill(os.getpid(), signal.SIGKILL)
                state = None


if __name__ == "__main__":
    if os.fork() == 0:
        train(float(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None)
        os._exit(0)
    sys.exit(os.WEXITSTATUS(os.wait()[1]))
