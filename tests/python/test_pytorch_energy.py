"""A real training loop, joined with a power log whose levels are known."""

import time
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest
import torch

import wattspan
from programs import cli_json

pytestmark = pytest.mark.extended

IDLE_WATTS = 50
WATTS = {"data": 80, "forward": 250, "backward": 320, "optimizer": 140}


class Machine:
    """Draws each phase's level from just before its timer starts until just after it stops. It
    keeps its own times, so that the expected joules owe nothing to the recorder."""

    def __init__(self, run):
        self.run = run
        self.stretches = []
        self.inside = Counter()
        self.around = Counter()

    @contextmanager
    def phase(self, name):
        before = time.time_ns()
        with self.run.timer(name, accumulate=True):
            start = time.time_ns()
            yield
            end = time.time_ns()
        after = time.time_ns()
        self.stretches.append((before, after, WATTS[name]))
        self.inside[name] += (end - start) / 1e9
        self.around[name] += (after - before) / 1e9

    def write_log(self, path, start, end):
        """A sample on each side of every change, and one at least every 0.1 s."""
        levels = []
        for before, after, watts in self.stretches:
            levels += [(start, before - 1, IDLE_WATTS), (before, after, watts)]
            start = after + 1
        levels.append((start, end, IDLE_WATTS))
        samples = [
            (at, watts)
            for first, last, watts in levels
            for at in [*range(first, last, 10**8), last]
        ]
        rows = [f"{np.datetime64(at, 'ns')},{1000 * watts}" for at, watts in samples]
        path.write_text("Time,Power\n" + "\n".join(rows).replace("T", " ") + "\n")


def train(run, machine):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(512, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 1)]
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-4)
    losses = []
    for epoch in range(3):
        with run.timer("epoch", step=epoch):
            for _ in range(10):
                with machine.phase("data"):
                    inputs = torch.randn(512, 512)
                with machine.phase("forward"):
                    loss = torch.nn.functional.mse_loss(model(inputs), inputs[:, :1] + 1)
                with machine.phase("backward"):
                    loss.backward()
                with machine.phase("optimizer"):
                    optimizer.step()
                    optimizer.zero_grad()
                losses.append(loss.item())
    assert losses[-1] < losses[0] / 2


def test_each_timer_gets_its_joules_and_the_parts_add_up(tmp_path):
    log_start = time.time_ns() - 10**8
    with wattspan.init("known-levels", energy="off") as run:
        machine = Machine(run)
        train(run, machine)
    machine.write_log(tmp_path / "power.csv", log_start, time.time_ns() + 10**8)

    report = cli_json("report", run.path, "--power-log", tmp_path / "power.csv")

    timers = {row["name"]: row for row in report["timers"]}
    above_idle = sum((watts - IDLE_WATTS) * machine.around[name] for name, watts in WATTS.items())
    for name, watts in WATTS.items():
        joules = timers[name]["joules"]
        assert 0.99 * watts * machine.inside[name] < joules < 1.01 * watts * machine.around[name]
        assert joules == pytest.approx(watts * timers[name]["total"], rel=0.01)
    epochs = timers["epoch"]
    assert epochs["joules"] == pytest.approx(IDLE_WATTS * epochs["total"] + above_idle, rel=0.01)
    assert report["joules"] == pytest.approx(IDLE_WATTS * report["seconds"] + above_idle, rel=0.01)
    parts = sum(row["self_joules"] for row in report["timers"]) + report["untimed"]["joules"]
    assert parts == pytest.approx(report["joules"], rel=1e-9)
    assert report["energy_source"] == "log"
