"""Seeded training jobs, written as run files: ranks in lockstep, and timers with noise."""

import math
import random

from synthetic import START, Run

STEP = 0.1
WORK = {"data": 0.01, "forward": 0.03, "backward": 0.05, "allreduce": 0.002, "optimizer": 0.008}


def lockstep_job(
    runs_dir,
    ranks,
    seed,
    *,
    extra=lambda rank, step, phase: 0,
    steps=60,
    jitter=0.05,
    skew=0.05,
    untimed=(),
    outer=None,
    chore_calls=1,
    names=None,
    prepare=lambda process: None,
):
    """Each step has the phases of WORK, and all ranks leave "allreduce" together.

    `extra` gives seconds to add to a phase, or to the `chore_calls` spans that follow a step.
    `jitter` is the standard deviation of a rank's work, as a fraction of a step. The hosts' clocks
    are up to `skew` apart. `outer` names a timer around each step, and `names` renames phases.
    """
    rng = random.Random(seed)
    run = Run(runs_dir, f"job-{ranks}-{seed}", world_size=ranks, shared_key="job")
    launched = [rng.uniform(0, 0.1) for _ in range(ranks)]
    processes = [
        run.process(rank, host=f"node{rank}", start=START + launched[rank] + rng.uniform(0, skew))
        for rank in range(ranks)
    ]
    now = [time + 0.01 for time in launched]
    spread = jitter * STEP / math.hypot(*WORK.values())

    def record(rank, name, start, end, step):
        if name not in untimed:
            name = (names or {}).get(name, name)
            processes[rank].span(name, start - launched[rank], end - launched[rank], step=step)

    for step in range(steps):
        began = [time + 1e-6 for time in now]
        for phase, seconds in WORK.items():
            last_arrival = max(now)
            for rank in range(ranks):
                start = now[rank] + 5e-6
                if phase == "allreduce":
                    now[rank] = last_arrival + seconds + rng.expovariate(1 / 1e-4) * bool(jitter)
                else:
                    now[rank] = start + seconds * rng.gauss(1, spread)
                now[rank] += extra(rank, step, phase)
                record(rank, phase, start, now[rank], step)
        for rank in range(ranks):
            now[rank] += 5e-6
            if outer:
                record(rank, outer, began[rank], now[rank], step)
            if chore := extra(rank, step, "chore"):
                for _ in range(chore_calls):
                    now[rank] += chore / chore_calls
                    record(rank, "chore", now[rank] - chore / chore_calls + 1e-6, now[rank], step)
    for rank, process in enumerate(processes):
        prepare(process)
        process.finish(now[rank] - launched[rank] + 0.01)
    return run.path


def loop_job(runs_dir, run_id, timers, *, outer=None, watts=None, set_up=0.001, rest=0, **channel):
    """One rank that calls `timers`, a dict of lists of seconds, in turn. `rest` is untimed time
    after each round."""
    run = Run(runs_dir, run_id)
    process = run.process()
    now = set_up
    for step, durations in enumerate(zip(*timers.values(), strict=True)):
        began = now
        for name, seconds in zip(timers, durations, strict=True):
            if seconds:
                process.span(name, now + 1e-6, now + 1e-6 + seconds, step=step)
                now += seconds + 2e-6
        if outer:
            process.span(outer, began, now, step=step)
        now += rest + 1e-6
    if watts:
        process.channel("gpu0", watts, **channel)
    process.finish(now)
    return run.path


def noisy(seconds, calls, rng, spread=0.05, memory=0.0):
    """Durations with AR(1) noise: `memory` is the correlation of neighbours."""
    level, durations = rng.gauss(0, 1), []
    for _ in range(calls):
        level = memory * level + math.sqrt(1 - memory**2) * rng.gauss(0, 1)
        durations.append(seconds * math.exp(spread * level))
    return durations
