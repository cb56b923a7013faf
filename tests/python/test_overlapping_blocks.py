"""Generators, greenlets and tasks that are in one timer at once each end their own span."""

import asyncio
import json
import random
import re
import time

import greenlet
import numpy as np
import pytest

import wattspan

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*points a second")


@pytest.fixture
def run():
    with wattspan.init("test", energy="off") as opened:
        yield opened


def spans_of(run):
    run.flush()
    return wattspan.RunReader(run.path).spans()


def ends_by_start(run):
    """For each span in the order of their starts, its position among the ends."""
    spans = spans_of(run)
    order = np.argsort(spans["start"], kind="stable")
    return list(np.argsort(np.argsort((spans["start"] + spans["duration"])[order])))


def as_generator(timer):
    @timer
    def call():
        yield

    items = call()
    return lambda: next(items, None)


def as_block_in_generator(timer):
    def call():
        with timer:
            yield

    items = call()
    return lambda: next(items, None)


def as_greenlet(timer):
    return greenlet.greenlet(timer(lambda: greenlet.getcurrent().parent.switch())).switch


def as_bare_coroutine(timer):
    class Pause:
        def __await__(self):
            yield

    @timer
    async def call():
        await Pause()

    steps = call().__await__()
    return lambda: next(steps, None)


@pytest.mark.parametrize(
    "make", [as_generator, as_block_in_generator, as_greenlet, as_bare_coroutine]
)
@pytest.mark.parametrize("anywhere", [False, True])
def test_calls_in_any_order(run, make, anywhere):
    chance = random.Random(9)
    timer = (wattspan if anywhere else run).timer("call")
    resumes = [make(timer) for _ in range(24)]
    turns = [*range(24)] * 2
    chance.shuffle(turns)
    started, ended = [], []
    for index in turns:
        (ended if index in started else started).append(index)
        resumes[index]()
        time.sleep(1e-5)
    assert ends_by_start(run) == [ended.index(index) for index in started]


def test_async_generators_that_other_tasks_run_to_their_end(run):
    @run.timer("stream")
    async def stream():
        yield

    async def main():
        streams = [stream() for _ in range(4)]
        for index in (0, 1, 2, 3, 1, 0, 3, 2):
            await asyncio.ensure_future(anext(streams[index], None))
            time.sleep(1e-5)

    asyncio.run(main())
    assert ends_by_start(run) == [1, 0, 3, 2]


@pytest.mark.parametrize("plain", [False, True])
def test_thousands_of_tasks_in_one_timer(run, plain):
    """More than one track could hold, in depth and in open spans."""
    count = 17_000
    timer = run.timer("request", accumulate=True)

    async def request(gate):
        if plain:
            with timer:
                await gate
        else:
            async with timer:
                await gate

    async def main():
        gates = [asyncio.Future() for _ in range(count)]
        tasks = [asyncio.create_task(request(gate)) for gate in gates]
        await asyncio.sleep(0)
        for gate in gates:
            gate.set_result(None)
        await asyncio.gather(*tasks)

    asyncio.run(main())
    report = run.report()
    assert sum(row["calls"] for row in report["timers"]) == count
    assert max(len(row["path"]) for row in report["timers"]) <= 1 + plain
    assert report["dropped"] == 0


def test_metadata_belongs_to_this_threads_next_span(run):
    values = {"batch": 8, "sizes": np.arange(2)}
    timer = run.timer("request", metadata=values)
    values["batch"] = 0
    timer.start().stop()
    timer.start().stop()
    with wattspan.timer("request", metadata={"batch": 2}):
        pass
    decorated = wattspan.timer("request", metadata={"batch": 4})(lambda: None)
    timer.start().stop()
    decorated()
    decorated()
    spans = spans_of(run)
    stored = [spans["metadata"][index] for index in np.argsort(spans["start"], kind="stable")]
    assert [
        json.loads(each) if isinstance(each, str) and each else each or None for each in stored
    ] == [
        {"batch": 8, "sizes": [0, 1]},
        None,
        {"batch": 2},
        None,
        {"batch": 4},
        {"batch": 4},
    ]
    with pytest.raises(TypeError, match="mapping"):
        run.timer("request", metadata="large")


def test_annotating_no_span_warns_once(run):
    with pytest.warns(RuntimeWarning, match="annotate") as caught:
        for _ in range(2):
            run.timer("request").annotate(finish="length")
    assert len(caught) == 1


def test_annotations_reach_the_callers_own_span(run):
    async def request(index):
        async with run.timer("request", metadata={"id": index}) as timer:
            await asyncio.sleep(0.001 * (5 - index))
            timer.annotate(seen=index)

    async def plain_request(index):
        with wattspan.timer("plain", metadata={"id": index}) as timer:
            await asyncio.sleep(0.001 * (5 - index))
            timer.annotate(seen=index)

    async def main():
        await asyncio.gather(*map(request, range(5)), *map(plain_request, range(5)))

    @run.timer("stream")
    def stream(index):
        run.timer("stream").annotate(id=index)
        yield
        run.timer("stream").annotate(seen=index)

    asyncio.run(main())
    streams = [stream(index) for index in range(5)]
    for index in (0, 1, 2, 3, 4, 1, 0, 4, 2, 3):
        next(streams[index], None)
    run.flush()
    (file,) = run.path.glob("*.wsp")
    pairs = re.findall(rb'\{"id": (\d), "seen": (\d)\}', file.read_bytes())
    assert sorted((int(a), int(b)) for a, b in pairs) == sorted([(i, i) for i in range(5)] * 3)
