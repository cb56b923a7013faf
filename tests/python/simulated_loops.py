"""A seeded training loop, its true power, and a 100 ms sensor, written as a run or a power log.

loop = Loop(seed)
loop.record(rank)                 # the spans, into a process of synthetic.py
add_counter(rank, "gpu0", loop)   # or loop.log(path)
"""

import numpy as np

from synthetic import COUNTER, START, SYNC, ns, record, sint, uints

WORK = {
    "data": (0.03, 80),
    "forward": (0.05, 300),
    "backward": (0.09, 350),
    "optimizer": (0.04, 180),
}
PERIOD, POLL, IDLE = 0.1003, 0.037, 60


class Loop:
    """`work` gives each timer's seconds and watts. Power is `drift` higher at the end."""

    def __init__(self, seed=0, seconds=60, work=WORK, *, scale=1, drift=0.04, stalls=0, pace=None):
        self.random = np.random.default_rng(seed)
        self.seconds, self.steps = seconds, []
        now, edges, levels = 0.5, [0, 0.5], [IDLE]
        while now < seconds - 1.5:
            self.steps.append([])
            for number, (name, (length, watts)) in enumerate(work.items()):
                end = now + length * self.random.lognormal(0, 0.05)
                watts *= scale * (1 + drift * now / seconds)
                edges += [(now + end) / 2, end]
                levels += [1.04 * watts, 0.96 * watts]
                if number == 0 and self.random.random() < stalls:
                    end += self.random.uniform(0.2, 0.8)
                    edges.append(end)
                    levels.append(IDLE)
                self.steps[-1].append((name, now, end))
                now = end
            now = np.ceil(now / pace) * pace if pace else now + 1e-5
            edges.append(now)
            levels.append(IDLE)
        self.edges = np.array([*edges, seconds + 5])
        self.energy = np.append(0, np.cumsum(np.diff(self.edges) * [*levels, IDLE]))

    def joules(self, start, end):
        return np.interp(end, self.edges, self.energy) - np.interp(start, self.edges, self.energy)

    def truth(self, name):
        """(watts, joules) of a timer, or of "step"."""
        calls = [call[1:] for step in self.steps for call in step if name in (call[0], "step")]
        starts, ends = np.array(calls).T
        joules = self.joules(starts, ends).sum()
        return joules / (ends - starts).sum(), joules

    def readings(self, window=PERIOD):
        """The sensor's ticks, and the mean power of the `window` before each."""
        ticks = np.arange(self.random.uniform(0, PERIOD) - 1, self.seconds + 1, PERIOD)
        watts = self.joules(ticks - 0.004 - window, ticks - 0.004) / window
        return ticks, np.maximum(watts, IDLE) * self.random.normal(1, 0.005, len(ticks))

    def record(self, rank, flags=SYNC, **options):
        for number, step in enumerate(self.steps):
            rank.span("step", step[0][1], step[-1][2], step=number, **options)
            for name, start, end in step:
                rank.timer(name, flags)
                rank.span(name, start, end, step=number, **options)

    def record_on_gpu(self, rank):
        """The host queues each step's work at once, and then waits for it."""
        for number, step in enumerate(self.steps):
            rank.span("step", step[0][1], step[-1][2], step=number)
            for order, (name, start, end) in enumerate(step):
                queued = step[0][1] + 0.001 * order
                rank.gpu_span(name, (queued, queued + 0.001), (start, end), step=number)

    def log(self, path, every, *, window=PERIOD, counter=False, column=None, late=0):
        """Rows `every` so many seconds, or with None one at each tick."""
        ticks, watts = self.readings(window)
        values = np.cumsum(watts) * PERIOD if counter else watts
        times = ticks
        if every:
            times = np.arange(-0.5, self.seconds + 0.5, every)
            times += self.random.uniform(0, every / 10, len(times))
        values = values[np.searchsorted(ticks, times, "right") - 1]
        rows = [f"{START + late + t:.4f},{v:.2f}" for t, v in zip(times, values, strict=True)]
        header = f"timestamp,{column or ('gpu0_energy_j' if counter else 'gpu0_power_w')}"
        path.write_text("\n".join([header, *rows, ""]))
        return path


def add_samples(rank, name, times, joules, **options):
    """A channel with exactly these running totals."""
    number, others = len(rank.channels), rank._samples
    rank.channel(name, 0, first=2e9, **options)

    def samples(until):
        yield from others(until)
        for time, total in zip(map(ns, times), joules - joules[0], strict=True):
            if rank.written < time <= until:
                yield time, record(9, uints(number, time, round(total * 1e6), 0), sint(0))

    rank._samples = samples


def add_counter(rank, name, loop, **options):
    """As the sampler stores a counter that steps: stamped within a poll of each step."""
    ticks, watts = loop.readings()
    stamps = np.ceil(ticks / POLL) * POLL - POLL / 2
    kept = stamps > 0
    joules = np.cumsum(watts) * PERIOD
    add_samples(rank, name, stamps[kept], joules[kept], flags=COUNTER, **options)


def add_power(rank, name, loop, window, **options):
    """As the sampler stores power: each reading stands for the time since the one before."""
    ticks, watts = loop.readings(window)
    polls = np.arange(0, loop.seconds + POLL, POLL)
    joules = np.cumsum(watts[np.searchsorted(ticks, polls) - 1]) * POLL
    add_samples(rank, name, polls, joules, **options)
