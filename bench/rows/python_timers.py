"""Timers in Python beside two perf_counter() calls and their peers; and start-up."""

from __future__ import annotations

import asyncio
import contextlib
import statistics
import sys
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter

import wattspan
from harness import Row, median_ratio, paired, run
from wattspan import nested

SPANS = 5000
ROUNDS = 200
PEER_ROUNDS = 20

MEMORY = """
import resource
from wattspan.nested import Timer
timer = Timer()
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
before = resident()
for _ in range(2_000_000):
    timer.start("name")
    timer.stop()
print((resident() - before) / 2e6)
"""
TIMED = "import time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"


def loop(statement: str, **names: object) -> Callable[[], float]:
    """Seconds for SPANS turns of the statement, with the names as local variables."""
    setup = "; ".join(f"{name} = names[{name!r}]" for name in names)
    timer = timeit.Timer(statement, setup, globals={"names": names})
    return lambda: timer.timeit(SPANS)


def against_floor(
    work: str, contender: Callable[[], float], at_most: float | None = None, rounds: int = ROUNDS
) -> Row:
    floor = loop("clock(); clock()", clock=perf_counter)
    seconds = paired({"floor": floor, "work": contender}, rounds)
    each = {name: statistics.median(values) / SPANS * 1e9 for name, values in seconds.items()}
    ratio = median_ratio(seconds["work"], seconds["floor"])
    detail = f"{each['work']:.0f} ns, floor {each['floor']:.0f}"
    return Row(work, ratio, "× floor", at_most, detail=detail)


def ours(scratch: Path) -> Iterator[Row]:
    with wattspan.init("bench", dir=scratch) as recording, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*points a second")
        handle = loop("t.start(); t.stop()", t=recording.timer("handle"))
        yield against_floor("t.start(); t.stop()", handle, 0.8)
        block = loop('with run.timer("block"): pass', run=recording)
        yield against_floor('with run.timer("name"):', block, 1.3)
        held = loop("with t: pass", t=recording.timer("held", accumulate=True))
        yield against_floor("with t:, accumulating", held)
        stack = loop('t.start("stack"); t.stop()', t=nested.getTimer())
        yield against_floor("Stack timer that also feeds a run", stack, 1.3)
    nested.getTimer().reset()
    stack = loop('t.start("stack"); t.stop()', t=nested.Timer())
    yield against_floor('Stack timer start("name"), stop()', stack, 1.3)
    memory = float(run(sys.executable, "-c", MEMORY).output)
    yield Row("Stack timer's memory", memory, "B a span", 48)
    calls = [timer["calls"] for timer in wattspan.RunReader(recording.path).report()["timers"]]
    assert calls == [SPANS * ROUNDS] * 4


def counting(scratch: Path) -> Row:
    with wattspan.init("bench", dir=scratch) as recording, recording.timer("epoch"):
        count = loop("run.count(tokens=n)", run=recording, n=512)
        row = against_floor("run.count(tokens=n)", count, 1)
        figures = recording.metrics()
    tokens = figures["wattspan/per_second/tokens"] * figures["wattspan/seconds"]
    assert round(tokens) == 512 * SPANS * ROUNDS
    return row


def metrics(scratch: Path) -> Row:
    """A call after 20 steps of ten timers, in runs that have had 10,000 steps and 100,000."""

    def train(recording: wattspan.Run, steps: int) -> None:
        timers = [recording.timer(f"part{index}") for index in range(10)]
        for _ in range(steps):
            for timer in timers:
                timer.start().stop()
            recording.count(steps=1, tokens=512)
            recording.add_scalar("loss", 1.0)

    def after(steps: int) -> Callable[[], float]:
        recording = runs.enter_context(wattspan.init(f"bench{steps}", dir=scratch))
        train(recording, steps)

        def call() -> float:
            train(recording, 20)
            start = perf_counter()
            recording.metrics()
            return perf_counter() - start

        return call

    with contextlib.ExitStack() as runs, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*points a second")
        seconds = paired({"short": after(10_000), "long": after(100_000)}, ROUNDS)
    ratio = median_ratio(seconds["long"], seconds["short"])
    detail = f"{statistics.median(seconds['long']) * 1e6:.0f} µs"
    return Row("run.metrics(), a run ten times as long", ratio, "×", 1.5, detail=detail)


def leaving(timer: wattspan.Timer, tasks: int, *, plain: bool) -> float:
    """The median seconds to leave a block, for the oldest 1,000 of so many tasks that are in it."""
    seconds = []

    async def request(gate: asyncio.Future[None]) -> None:
        if plain:
            with timer:
                await gate
                start = perf_counter()
        else:
            async with timer:
                await gate
                start = perf_counter()
        seconds.append(perf_counter() - start)

    async def serve() -> None:
        gates = [asyncio.get_running_loop().create_future() for _ in range(tasks)]
        requests = asyncio.gather(*map(request, gates))
        await asyncio.sleep(0)
        for gate in gates:
            gate.set_result(None)
        await requests

    asyncio.run(serve())
    return statistics.median(seconds[:1000])


def many_tasks(scratch: Path, *, plain: bool) -> Row:
    with wattspan.init("bench", dir=scratch) as recording:
        leave = partial(leaving, recording.timer("request", accumulate=True), plain=plain)
        seconds = paired({"few": partial(leave, 2000), "many": partial(leave, 20_000)}, 7)
    assert sum(row["calls"] for row in recording.report()["timers"]) == 7 * 22_000
    work = f"Leaving {'`with`' if plain else '`async with`'}, 20,000 tasks against 2,000"
    detail = f"{statistics.median(seconds['many']) * 1e9:.0f} ns"
    return Row(work, median_ratio(seconds["many"], seconds["few"]), "×", 1.5, detail=detail)


def peers() -> Iterator[Row]:
    import codetiming
    import torch
    import viztracer

    work = loop('with Timer("name", logger=None): pass', Timer=codetiming.Timer)
    yield against_floor("  codetiming", work, rounds=PEER_ROUNDS)
    assert codetiming.Timer.timers.count("name") == SPANS * PEER_ROUNDS

    tracer = viztracer.VizTracer(verbose=0, log_sparse=True)
    logged = loop('with tracer.log_event("name"): pass', tracer=tracer)

    def traced() -> float:
        # It hooks every call, so it must be off while the floor runs.
        tracer.start()
        seconds = logged()
        tracer.stop()
        return seconds

    yield against_floor("  viztracer", traced, rounds=PEER_ROUNDS)

    work = loop('with record("name"): pass', record=torch.profiler.record_function)
    yield against_floor("  torch.profiler.record_function, profiler off", work, rounds=PEER_ROUNDS)


def start_up(scratch: Path) -> Row:
    def timed(code: str) -> Callable[[], float]:
        return lambda: float(run(sys.executable, "-c", TIMED.format(code)).output)

    init = f"import wattspan; wattspan.init('bench', dir={str(scratch)!r})"
    seconds = paired({"numpy": timed("import numpy"), "ours": timed(init)}, 21)
    detail = ", ".join(f"{name} {statistics.median(s) * 1e3:.1f} ms" for name, s in seconds.items())
    ratio = median_ratio(seconds["ours"], seconds["numpy"])
    return Row("import wattspan and init", ratio, "× numpy", 0.25, detail=detail)


def measure(scratch: Path) -> Iterator[Row]:
    yield from ours(scratch)
    yield counting(scratch)
    yield metrics(scratch)
    yield many_tasks(scratch, plain=False)
    yield many_tasks(scratch, plain=True)
    yield from peers()
    yield start_up(scratch)
