"""Seeded runs of many shapes, healthy or with one planted trouble, for the findings' rates.

A seed draws the framework, ranks, length, pace, noise and harmless habits of a job. Spans are
written straight as bytes, as `synthetic.Process.span` is too slow for thousands of runs.
"""

import math
import random
import shutil
from dataclasses import dataclass

from programs import cli_json
from synthetic import ENERGY, SPANS, START, Process, Run, ns, record, sint, uint, uints

# The timers around an epoch and a step, and for data, forward, backward, the collective and the
# optimizer. A collective with no timer is inside backward, as DistributedDataParallel's is.
FRAMEWORKS = {
    "own": ("epoch", "step", "data", "forward", "backward", "allreduce", "optimizer"),
    "flat": (None, None, "data", "forward", "backward", "allreduce", "optimizer"),
    "auto": (None, None, "data/wait", "train/forward", "train/backward", None, "train/optimizer"),
    "lightning": (
        *("train/epoch", "train/step", "train/data_wait", "train/forward", "train/backward"),
        *(None, "train/optimizer"),
    ),
    "pipeline": (None, "step", "data", "stage{}/forward", "stage{}/backward", "sync", "optimizer"),
}


class Rank(Process):
    """Timers are started and stopped in order, at `now`, in seconds since the job's launch."""

    def __init__(self, run, rank, launched, skew):
        header = {**run.header, "host": f"node{rank // 8}", "start": START + launched + skew}
        super().__init__(run.path / f"rank{rank}.wsp", rank=rank, frame_seconds=1e5, **header)
        self.launched = self.now = launched
        self.stored, self.open, self.operations, self.gauges = 0, (), bytearray(), []
        self._track(0)

    def _put(self, code):
        self.now += 2e-6
        time = int((self.now - self.launched) * 1e9)
        self.operations += uint(time - self.stored << 2 | code)
        self.stored = time

    def start(self, name):
        if name:
            self.open += (name,)
            self._put(0)
            self.operations += uint(self._place(self.open))

    def stop(self, name):
        if name:
            self.open = self.open[:-1]
            self._put(1)

    def work(self, name, seconds):
        self.start(name)
        self.now += seconds
        self.stop(name)

    def gpu(self, utilization, reasons):
        """Both are functions of the fraction of the run that has passed."""
        seconds = self.now - self.launched
        self.channel("gpu0", 200, device=f"GPU-{self.header['rank']}", period=seconds / 20)
        for at in (index / 100 for index in range(100)):
            fields = uints(1, ns(at * seconds)), sint(0)
            values = uints(0b10001, round(1000 * utilization(at)), 0, 0, 0, reasons(at), 0)
            self.gauges.append(record(12, *fields, values))

    def _spans_frames(self, track, until):
        head = track.head + uints(0, self.stored) + self._state(track)
        yield self.stored, SPANS, head + self.operations
        if self.gauges:
            yield self.stored, ENERGY, b"".join(self.gauges)


@dataclass
class Plan:
    """A job. Times are fractions of a step, but for `step` itself, which is seconds."""

    framework: str
    ranks: int
    steps: int
    epochs: int
    step: float
    data: float = 0.08
    jitter: float = 0.03  # of each call on each rank
    variety: float = 0  # of each batch's size
    wander: float = 0  # of the machine's speed
    warm_up: float = 0
    loader_start: float = 0  # in each epoch
    hiccups: float = 0  # seconds, in one step of a hundred
    evaluation: tuple = (0, 0)  # every so many steps and at the last, and its length
    evaluation_timer: str | None = None
    checkpoint: tuple = (0, 0)  # by rank 0
    utilization: object = lambda at: 0.9  # of the last rank's GPU
    reasons: object = lambda at: 0x4
    extra: object = lambda rank, step, phase, seconds: 0
    killed: tuple | None = None  # in which phase of the last step, and after how many seconds
    absent: int = 0


def draw_plan(rng, ranks=(1, 1, 1, 2, 2, 4, 8), most_steps=1500):
    def sometimes(value, otherwise=0):
        return value if rng.random() < 0.4 else otherwise

    count = rng.choice(ranks)
    framework = rng.choice([name for name in FRAMEWORKS if count > 1 or name != "pipeline"])
    epochs = rng.choice([1, 2, 3, 5, 10])
    steps = round(math.exp(rng.uniform(math.log(100), math.log(max(most_steps / count, 120)))))
    steps -= steps % epochs
    every = rng.choice([period for period in (20, 25, 50, 200) if period < steps])
    saves = rng.choice([period for period in (30, 50, 100, 500) if period < steps])
    return Plan(
        framework,
        count,
        steps,
        epochs,
        step=math.exp(rng.uniform(math.log(0.02), math.log(2))),
        data=rng.uniform(0.03, 0.1),
        jitter=rng.uniform(0.01, 0.1),
        variety=sometimes(rng.uniform(0.05, 0.3)),
        wander=sometimes(rng.uniform(0.01, 0.06)),
        warm_up=sometimes(rng.uniform(3, 30)),
        loader_start=sometimes(rng.uniform(0.01, 0.05) * steps / epochs),
        hiccups=sometimes(rng.uniform(0.01, 0.08)),
        evaluation=sometimes((every, rng.uniform(0.05, 0.2) * every), (0, 0)),
        evaluation_timer=rng.choice([None, "validation"]),
        checkpoint=sometimes((saves, rng.uniform(0.01, 0.06) * saves), (0, 0)),
    )


class Job:
    def __init__(self, runs_dir, plan, rng):
        self.plan, self.rng, self.speed = plan, rng, 0
        self.run = Run(runs_dir, "job", world_size=plan.ranks + plan.absent, shared_key="job")
        self.ranks = [
            Rank(self.run, rank, rng.uniform(0, 0.05), rng.uniform(0, 0.02))
            for rank in range(plan.ranks)
        ]
        self.epoch, self.outer, *names = FRAMEWORKS[plan.framework]
        self.names = dict(
            zip(("data", "forward", "backward", "sync", "update"), names, strict=True)
        )
        self.step_starts = []

    def name(self, phase, rank):
        return self.names[phase].format(rank % 4)

    def seconds(self, rank, step, phase, share):
        seconds = share * self.plan.step * math.exp(self.rng.gauss(self.speed, self.plan.jitter))
        hiccup = self.plan.hiccups * self.rng.random() * (self.rng.random() < 0.0025)
        return seconds + hiccup + self.plan.extra(rank, step, phase, seconds)

    def each(self, step, phase, share, more=0):
        for index, rank in enumerate(self.ranks):
            seconds = self.seconds(index, step, phase, share) + more * self.plan.step
            rank.work(self.name(phase, index), seconds)

    def backward(self, step, share):
        sync = self.names["sync"]
        for index, rank in enumerate(self.ranks):
            rank.start(self.name("backward", index))
            rank.now += self.seconds(index, step, "backward", share)
            if sync:
                rank.stop("backward")
                rank.start(sync)
        leave = max(rank.now for rank in self.ranks) + 0.02 * self.plan.step
        for rank in self.ranks:
            rank.now = leave + self.rng.expovariate(1e4)
            rank.stop("the collective")

    def take_step(self, step, begins_epoch):
        plan, rng = self.plan, self.rng
        self.speed = 0.9 * self.speed + 0.436 * rng.gauss(0, plan.wander)
        size = math.exp(rng.gauss(0, plan.variety))
        self.step_starts.append(self.ranks[0].now)
        for rank in self.ranks:
            rank.start(self.outer)
        self.each(step, "data", plan.data, plan.loader_start * begins_epoch)
        self.each(step, "forward", 0.3 * size, plan.warm_up * (step == 0))
        if plan.framework == "auto":  # the loss is a module too
            for rank in self.ranks:
                rank.work("train/forward", 1e-4 * rng.uniform(1, 2))
        self.backward(step, 0.5 * size)
        self.each(step, "update", 0.08)
        every, length = plan.evaluation
        if every and ((step + 1) % every == 0 or step + 1 == plan.steps):
            name = plan.evaluation_timer or (None if self.outer else "eval/forward")
            length *= plan.step * rng.uniform(0.8, 1.2)
            for rank in self.ranks:
                rank.work(name, length)
        for rank in self.ranks:
            rank.stop(self.outer)
        every, length = plan.checkpoint
        if every and (step + 1) % every == 0:
            self.ranks[0].work("checkpoint", length * plan.step * rng.uniform(0.9, 1.1))

    def kill(self, phase, seconds):
        """The last rank is in `phase`: a timer's name, or None for between steps."""
        end = max(rank.now for rank in self.ranks) + seconds
        for index, rank in enumerate(self.ranks):
            if phase:
                rank.start(self.outer)
            if phase in self.names and rank is not self.ranks[-1]:
                rank.start(self.names["sync"] or self.name("backward", index))
            else:
                rank.start(self.names.get(phase, phase))
            rank.now = end

    def write(self):
        plan = self.plan
        start_up = self.rng.uniform(0, 0.1) * plan.step * plan.steps
        for rank in self.ranks:
            rank.work("startup" if plan.framework == "auto" else None, start_up)
        length = plan.steps // plan.epochs
        for step in range(plan.steps):
            for rank in self.ranks if step % length == 0 else ():
                rank.stop(step and self.epoch)
                rank.start(self.epoch)
            self.take_step(step, step % length == 0)
        self.step_starts.append(self.ranks[0].now)
        if plan.killed:
            self.kill(*plan.killed)
        for rank in self.ranks:
            rank.stop(not plan.killed and self.epoch)
            last = rank is self.ranks[-1]
            rank.gpu(
                plan.utilization if last else Plan.utilization,
                plan.reasons if last else Plan.reasons,
            )
            (rank.crash if plan.killed else rank.finish)(rank.now - rank.launched + 1e-3)
        return self.run.path


@dataclass
class Truth:
    """What a finding must say. None is anything."""

    kind: str
    rank: int | None = None
    phase: str | None = None
    steps: range | None = None


def slower(plan, phase, times, steps, rank=None):
    plan.extra = lambda own, step, now, seconds: (
        seconds * (times - 1) * (now == phase and step in steps and rank in (None, own))
    )


def late_rank(plan, rng):
    rank, phase = rng.randrange(plan.ranks), rng.choice(["data", "forward", "update"])
    delay = rng.uniform(0.12, 0.5) * plan.step
    plan.extra = lambda own, step, now, seconds: delay * ((own, now) == (rank, phase))
    return Truth("slow_rank", rank, phase)


def late_rank_for_an_epoch(plan, rng):
    rank, epochs = rng.randrange(plan.ranks), rng.choice([3, 5, 10, 20])
    first = rng.randrange(1, epochs) * (plan.steps // epochs)
    steps = range(first, first + plan.steps // epochs)
    slower(plan, "data", rng.uniform(6, 10), steps, rank)
    return Truth("slow_rank", rank, "data", steps)


def slow_stretch(start, end, least, most):
    def plant(plan, rng):
        steps = range(round(start * plan.steps), round(end * plan.steps))
        slower(plan, "forward", rng.uniform(least, most), steps)
        return Truth("slowdown", None, "forward", steps)

    return plant


def creep(plan, rng):
    rate = rng.uniform(1.5, 4) / plan.steps
    plan.extra = lambda rank, step, phase, seconds: seconds * rate * step * (phase == "forward")
    return Truth("slowdown", None, "forward")


def stalls(least, most):
    def plant(plan, rng):
        count = min(rng.randint(least, most), plan.steps // 11)
        rank, steps = rng.randrange(plan.ranks), rng.sample(range(5, plan.steps - 1), count)
        plan.extra = lambda own, step, now, _: (
            30 * (own == rank and now == "forward" and step in steps)
        )
        return Truth(
            "spike", rank, "forward", range(steps[0], steps[0] + 1) if count == 1 else None
        )

    return plant


def hang_in_a_timer(plan, rng):
    plan.killed = "data", rng.uniform(30, 300) + 3 * plan.loader_start * plan.step
    return Truth("stalled", plan.ranks - 1, "data")


def hang_between_steps(plan, rng):
    plan.killed = None, rng.uniform(700, 4000)
    return Truth("stalled")


def slow_data(plan, rng):
    plan.data = rng.uniform(0.45, 3)
    return Truth("input_bound", None, "data")


def costly_checkpoints(plan, rng):
    plan.step = max(plan.step, 70 / plan.steps)
    plan.checkpoint = 20, 20 * rng.uniform(0.2, 0.6)
    return Truth("checkpoint_cost", 0)


def idle_gpu(plan, rng):
    until = rng.choice([0, 0.3])
    plan.utilization = lambda at: 0.9 * (at < until)
    return Truth("idle_gpu", plan.ranks - 1)


def throttled_gpu(plan, rng):
    since, reason = rng.uniform(0, 0.7), rng.choice([0x8, 0x20, 0x48, 0x88])
    plan.reasons = lambda at: reason * (at >= since)
    return Truth("throttled", plan.ranks - 1)


def absent_rank(plan, rng):
    plan.absent = 1
    return Truth("missing_rank", plan.ranks)


def killed_in_a_first_validation(plan, rng):
    plan.killed = "first validation", rng.uniform(5, 500)


SEVERAL = (2, 2, 3, 4, 8)
# What to plant, and the numbers of ranks to draw from if not the usual ones.
TROUBLES = {
    "a rank 12 to 50% of a step late": (late_rank, SEVERAL),
    "a rank 6 to 10 times slower in data for an epoch": (late_rank_for_an_epoch, SEVERAL),
    "the same among 64 ranks": (late_rank_for_an_epoch, (64,)),
    "5 to 10 times slower for the last tenth": (slow_stretch(0.9, 1, 5, 10),),
    "3 to 5 times slower for the middle 30%": (slow_stretch(0.35, 0.65, 3, 5),),
    "2 to 3 times slower for the second half": (slow_stretch(0.5, 1, 2, 3),),
    "slower bit by bit, to 2.5 to 5 times": (creep,),
    "one stall of 30 s": (stalls(1, 1),),
    "2 to 30 stalls of 30 s": (stalls(2, 30),),
    "hung in a timer": (hang_in_a_timer,),
    "hung between steps": (hang_between_steps,),
    "slow data": (slow_data,),
    "costly checkpoints": (costly_checkpoints,),
    "an idle GPU": (idle_gpu,),
    "a throttled GPU": (throttled_gpu,),
    "a rank that recorded nothing": (absent_rank, SEVERAL),
}
HEALTHY = {
    "one rank": (lambda plan, rng: None, (1,)),
    "2 to 8 ranks": (lambda plan, rng: None, SEVERAL),
    "killed in a first validation": (killed_in_a_first_validation,),
}


def names_it(job, truth, finding):
    if finding["kind"] != truth.kind or truth.rank not in (None, finding["rank"]):
        return False
    if truth.phase and finding["timer"] != job.name(truth.phase, finding["rank"] or 0):
        return False
    if not truth.steps:
        return True
    start, end = job.step_starts[truth.steps.start], job.step_starts[truth.steps.stop]
    if finding["start"] is None:
        return False
    shared = min(end, finding["end"]) - max(start, finding["start"])
    return shared >= (max(end, finding["end"]) - min(start, finding["start"])) / 2


def is_right(runs_dir, row, seed, **sizes):
    """Whether the row's trouble is named, with its rank, timer and time; for a healthy row, whether
    there is no finding."""
    plant, *ranks = (TROUBLES | HEALTHY)[row]
    rng = random.Random(f"{row} {seed}")
    plan = draw_plan(rng, *ranks, **sizes)
    truth = plant(plan, rng)
    job = Job(runs_dir, plan, rng)
    report = cli_json("report", job.write())
    shutil.rmtree(job.run.path)
    findings = report["findings"]
    assert not report["damaged"]
    assert all(each["advice"] for each in findings)
    for cost in ("seconds", "joules"):
        assert sum(each[cost] or 0 for each in findings) <= report[cost], (row, seed)
    return any(names_it(job, truth, each) for each in findings) if truth else not findings
