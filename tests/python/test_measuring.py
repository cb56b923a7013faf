"""What timers give back while a script runs. It reads no run, so it holds for the C core and for
the pure-Python fallback alike."""

import asyncio
import contextlib
import copy
import pickle
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wattspan
from programs import python

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*points a second")
NAP = 0.005


@pytest.fixture
def run():
    with wattspan.init("test", energy="off") as opened:
        yield opened


@pytest.fixture(params=["run.timer", "wattspan.timer"])
def get(request, run):
    return run.timer if request.param == "run.timer" else wattspan.timer


def seconds(run):
    """Each timer's since the previous call."""
    prefix, figures = "wattspan/timer_seconds/", run.metrics()
    return {key.removeprefix(prefix): figures[key] for key in figures if key.startswith(prefix)}


def in_thread(work):
    with ThreadPoolExecutor() as pool:
        return pool.submit(work).result()


def test_a_stop_gives_the_time_since_the_start(run, get):
    before = time.perf_counter()
    timer = get("train/epoch", step=np.int64(3), metadata={"size": 2}).start()
    time.sleep(NAP)
    timer.annotate(done=True)
    assert (timer.running, repr(timer)) == (True, "<Timer 'train/epoch', running>")
    elapsed, total = timer.elapsed, get("train/epoch").stop(step=4.0)
    assert NAP * 0.99 <= elapsed <= total <= (time.perf_counter() - before) * 1.01
    assert (timer.running, timer.elapsed, timer.key) == (False, 0.0, "timing/train/epoch")
    assert seconds(run) == {"train/epoch": total}


def test_only_an_accumulating_timer_has_a_sum(get):
    timer = get("wait", accumulate=True)
    calls = [timer.start().stop() for _ in range(3)]
    assert (timer.flush(), timer.flush()) == (pytest.approx(sum(calls)), 0.0)
    get("plain").start().stop()
    assert get("plain").flush() == 0.0
    assert (get("wait").accumulate, timer.all_ranks, timer.sync) == (True, False, False)


def test_spans_that_are_given_up_count_for_nothing(run, get):
    assert (get("cancelled").start().cancel(), get("cancelled").cancel()) == (True, False)
    with pytest.warns(RuntimeWarning, match="restarts"):
        total = get("restarted").start().start().stop()
    get("left").start()
    with pytest.warns(RuntimeWarning, match="still running"):
        run.finish()
    assert seconds(run) == {"restarted": total}


def test_blocks_recurse_and_end_when_they_raise(run, get):
    @get("f")
    def descend(levels):
        if levels:
            descend(levels - 1)
        time.sleep(NAP)
        raise KeyError

    with pytest.raises(KeyError), contextlib.ExitStack() as stack:
        stack.enter_context(get("outer"))
        descend(2)
    found = seconds(run)
    assert 3 * NAP * 0.99 <= found["f"] <= 3 * found["outer"]
    assert not get("f").running


def test_a_stop_ends_a_block_early(run, get):
    with get("a") as timer:
        total = timer.stop()
    assert seconds(run) == {"a": total}


def test_a_thread_stops_its_own_span_and_else_anothers(run, get):
    timer = get("t").start()
    own = in_thread(lambda: timer.start().stop())
    assert timer.running and not in_thread(timer.cancel)
    other = in_thread(timer.stop)
    assert own < other and not timer.running
    assert seconds(run) == {"t": pytest.approx(own + other)}


def test_threads_lose_no_call_and_no_count(run, get):
    def work(_):
        calls = []
        for _ in range(2000):
            calls.append(get("t", accumulate=True).start().stop())
            wattspan.count(tokens=3)
        return sum(calls)

    with ThreadPoolExecutor(4) as pool:
        total = sum(pool.map(work, range(4)))
    assert get("t").flush() == pytest.approx(total, rel=1e-9)
    figures = run.metrics()
    assert figures["wattspan/per_second/tokens"] * figures["wattspan/seconds"] == pytest.approx(
        24_000
    )


def test_generators_end_their_own_spans(run, get):
    @get("items")
    def items():
        yield

    older, newer = items(), items()
    next(older)
    time.sleep(NAP)
    next(newer)
    list(older)
    assert seconds(run)["items"] >= NAP * 0.99
    in_thread(lambda: list(newer))
    assert not get("items").running


def test_tasks_end_their_own_spans(run, get):
    @get("request")
    async def request(gate):
        async with get("wait") as timer:
            await gate.wait()
            return timer.elapsed

    async def main():
        gates = asyncio.Event(), asyncio.Event()
        older = asyncio.create_task(request(gates[0]))
        await asyncio.sleep(0)
        time.sleep(NAP)
        newer = asyncio.create_task(request(gates[1]))
        await asyncio.sleep(0)
        gates[0].set()
        elapsed = await older
        found = seconds(run)
        assert NAP * 0.99 <= elapsed <= found["wait"] <= found["request"]
        gates[1].set()
        await newer

    asyncio.run(main())
    assert not get("wait").running


def test_a_span_ends_in_the_run_where_it_began():
    timer = wattspan.timer("t")
    assert timer.start().stop() > 0 and timer.key == "t"
    with wattspan.init("first", timing_prefix="time") as first:
        timer.start()
        with wattspan.init("second") as second:
            assert wattspan.current_run() is second
            long = timer.stop()
            short = timer.start().stop()
        assert (wattspan.current_run(), timer.key) == (first, "time/t")
    assert (seconds(first), seconds(second)) == ({"t": long}, {"t": short})
    assert (wattspan.current_run(), first.finished) == (None, True)


def test_each_thread_finds_the_run_that_it_opened(run):
    def trial():
        with wattspan.init("trial") as own:
            opened.set()
            checked.wait()
            return wattspan.current_run() is own

    opened, checked = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:
        found_own = pool.submit(trial)
        opened.wait()
        current = wattspan.current_run()
        checked.set()
    assert current is run and found_own.result()


def test_a_pickled_run_has_ended_and_its_timers_still_measure(run):
    timer = run.timer("t", accumulate=True)
    assert copy.deepcopy(timer) is timer
    restored, other = pickle.loads(pickle.dumps((timer, run)))
    assert restored.start().stop() == restored.flush() > 0
    assert other.timer("t").start().stop() > 0
    assert (other.id, other.finished, run.finished, seconds(run)) == (run.id, True, False, {})


def test_sync_waits_for_the_gpu_at_both_ends(get, monkeypatch):
    waits = []
    cuda = types.SimpleNamespace(synchronize=lambda: waits.append(1))
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(cuda=cuda))
    get("t", sync=True).start().stop()
    assert len(waits) == 2
    cuda.synchronize = lambda: 1 / 0
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        assert get("t").start().stop() > 0


@pytest.mark.parametrize("step", [float("nan"), 2**63, np.float32("inf")])
def test_a_bad_step_or_scalar_warns_once(run, step):
    with pytest.warns(RuntimeWarning) as caught:
        for _ in range(2):
            run.timer("t", step=step).start().stop()
            run.add_scalar("loss", 1, step=step)
            run.add_scalar({"text": "high", "good": np.float32(1)})
    assert [warning.filename for warning in caught] == [__file__] * 3


def test_a_forked_child_is_outside_its_parents_run():
    python("""
        import os, wattspan
        with wattspan.init("parent") as run:
            if os.fork() == 0:
                measures = run.timer("t").start().stop() > 0
                os._exit(not (measures and run.finished and wattspan.current_run() is None))
            assert os.wait()[1] == 0 and not run.finished
    """)
