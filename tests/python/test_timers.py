import asyncio
import contextlib
import copy
import gc
import pickle
import sys
import threading
import time
import types
import warnings

import numpy as np
import pytest

import wattspan
from programs import python

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def run():
    with wattspan.init("test", energy="off") as opened:
        yield opened


def read(run):
    run.flush()
    return wattspan.RunReader(run.path)


def rows(run):
    return {tuple(row["path"]): row for row in read(run).report()["timers"]}


def steps(run, name):
    return list(read(run).scalars(f"timing/{name}")[0])


def in_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


@pytest.mark.needs_core
def test_a_stop_returns_what_is_recorded(run):
    before = time.time()
    timer = run.timer("train/epoch").start()
    time.sleep(0.01)
    assert timer.running
    assert timer.elapsed >= 0.0099
    seconds = run.timer("train/" + "epoch").stop()
    assert (timer.running, timer.elapsed) == (False, 0.0)
    _, times, values = read(run).scalars(timer.key)
    assert list(values) == [pytest.approx(seconds, abs=1e-12)]
    assert before - 0.001 <= times[0] <= time.time() - seconds + 0.001


@pytest.mark.parametrize("name", ["", "///", "a\nb", "a\0b", "a\x7f", "\ud800"])
def test_bad_names_are_refused(run, name):
    for get in (run.timer, wattspan.timer, wattspan.Timer.disabled):
        with pytest.raises(ValueError):
            get(name)


def test_bad_arguments_are_refused(run):
    with pytest.raises(ValueError, match="sync"):
        run.timer("a", sync="yes")
    with pytest.raises(TypeError, match="step"):
        run.timer("a", step="3")
    with pytest.raises(TypeError, match="acumulate"):
        run.timer("a", acumulate=True)
    with pytest.raises(TypeError, match="string"):
        run.timer(3)


@pytest.mark.needs_core
def test_steps(run):
    timer = run.timer("t")
    timer.start().stop()
    run.add_scalar("loss", 1, step=7)
    timer.start().stop()
    run.timer("t", step=np.int64(20))
    run.timer("t")
    in_thread(lambda: timer.start().stop())
    timer.start().stop()
    run.timer("t", step=30).start().stop(step=31)
    timer.start().stop()
    assert sorted(steps(run, "t")) == [0, 7, 7, 7, 20, 31]
    run.add_scalar("loss", 1)
    assert list(read(run).scalars("loss")[0]) == [7, 8]


@pytest.mark.needs_core
def test_a_block_keeps_its_step_under_recursion(run):
    def descend(level):
        with run.timer("t", step=level):
            if level < 3:
                descend(level + 1)

    descend(1)
    with run.timer("t", step=4):
        run.timer("t", step=5)
    spans = read(run).spans()
    assert list(spans["step"][np.argsort(spans["start"])]) == [1, 2, 3, 5]


@pytest.mark.needs_core
def test_an_accumulating_timer_logs_sums(run):
    timer = run.timer("wait", step=4, accumulate=True)
    seconds = [timer.start().stop() for _ in range(3)]
    assert timer.flush() == pytest.approx(sum(seconds))
    assert timer.flush() == 0.0
    timer.start().stop()
    run.flush()
    run.timer("wait", step=9)
    run.finish()
    reader = read(run)
    assert steps(run, "wait") == [4, 9]
    assert list(reader.counts("timing/wait")) == [3, 1]
    assert reader.scalars("timing/wait")[1][0] == reader.spans()["start"].min()
    assert rows(run)["wait",]["calls"] == 4


@pytest.mark.needs_core
def test_points_and_spans_can_be_joined_by_time(run):
    for _ in range(40):
        run.timer("t").start().stop()
    run.finish()
    assert list(read(run).scalars("timing/t")[1]) == list(read(run).spans()["start"])


@pytest.mark.needs_core
def test_a_hot_accumulating_timer_is_folded_and_keeps_its_figures(run):
    outer, inner = (run.timer(name, accumulate=True) for name in ("outer", "inner"))
    seconds = []
    with run.timer("epoch"):
        for _ in range(200_000):
            with outer:
                seconds.append(inner.start().stop())
    row = rows(run)["epoch", "outer", "inner"]
    assert row["calls"] == 200_000
    assert row["total"] == pytest.approx(sum(seconds), rel=1e-9)
    assert row["p95"] == pytest.approx(np.quantile(seconds, 0.95), rel=0.01)
    assert len(read(run).spans()["id"]) < 30_000
    assert read(run).report()["dropped"] == 0


@pytest.mark.needs_core
def test_overlapping_spans_keep_their_durations(run):
    first, second = run.timer("a").start(), run.timer("b").start()
    seconds = first.stop(), second.stop()
    found = rows(run)
    assert (found["a",]["total"], found["a", "b"]["total"]) == pytest.approx(seconds)


@pytest.mark.needs_core
def test_blocks_stop_when_they_raise_and_may_recurse(run):
    @run.timer("f")
    def descend(levels):
        """Its docstring."""
        if levels == 0:
            raise KeyError
        descend(levels - 1)

    with pytest.raises(KeyError), contextlib.ExitStack() as stack:
        stack.enter_context(run.timer("outer"))
        descend(2)
    assert descend.__doc__ == "Its docstring."
    assert list(rows(run)) == [("outer", *["f"] * depth) for depth in range(4)]


@pytest.mark.needs_core
def test_a_stop_may_end_a_block_early(run):
    with run.timer("a") as timer:
        seconds = timer.stop()
    assert rows(run)["a",]["total"] == pytest.approx(seconds)


@pytest.mark.needs_core
def test_a_decorated_generator_is_timed_to_its_end(run):
    @run.timer("batches")
    def batches():
        yield 1
        time.sleep(0.01)

    assert list(batches()) == [1]
    assert rows(run)["batches",]["total"] >= 0.0099


@pytest.mark.needs_core
def test_a_decorated_async_generator_gets_what_is_sent_and_thrown(run):
    seen = []

    @run.timer("stream")
    async def stream():
        try:
            seen.append((yield 1))
            yield 2
        except KeyError:
            yield 3
        finally:
            seen.append("closed")

    async def main():
        items = stream()
        assert [await anext(items), await items.asend(0), await items.athrow(KeyError)] == [1, 2, 3]
        await items.aclose()
        assert seen == [0, "closed"]
        assert [item async for item in stream()] == [1, 2]

    asyncio.run(main())
    assert rows(run)["stream",]["calls"] == 2


@pytest.mark.needs_core
def test_tasks_have_tracks_of_their_own(run):
    @run.timer("request")
    async def request(index):
        async with run.timer("wait", step=index):
            await asyncio.sleep(0.01 * (3 - index))
        with run.timer("parse"):
            await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*map(request, range(3)))

    asyncio.run(main())
    assert {path: row["calls"] for path, row in rows(run).items()} == {
        ("request",): 3,
        ("request", "wait"): 3,
        ("request", "parse"): 3,
    }
    assert len(set(read(run).spans()["track"])) == 3
    assert sorted(steps(run, "wait")) == [0, 1, 2]


@pytest.mark.needs_core
def test_a_plain_block_around_an_await_keeps_calls_and_totals(run):
    async def wait(seconds):
        before = time.perf_counter()
        with run.timer("wait"):
            await asyncio.sleep(seconds)
        return time.perf_counter() - before

    async def main():
        return await asyncio.gather(wait(0.01), wait(0.05), wait(0.03))

    most = sum(asyncio.run(main()))
    assert sum(row["calls"] for row in rows(run).values()) == 3
    assert 0.089 < sum(row["total"] for row in rows(run).values()) < most * 1.001


@pytest.mark.needs_core
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 0, 1)])
@pytest.mark.parametrize("anywhere", [False, True])
def test_plain_blocks_in_interleaved_tasks_end_their_own_spans(run, order, anywhere):
    async def wait(index, gate):
        with (wattspan if anywhere else run).timer("wait", step=index):
            await gate.wait()

    async def main():
        gates = [asyncio.Event() for _ in order]
        tasks = [asyncio.create_task(wait(*pair)) for pair in enumerate(gates)]
        for index in order:
            await asyncio.sleep(0.001)
            gates[index].set()
            await tasks[index]

    asyncio.run(main())
    spans = read(run).spans()
    assert list(spans["step"][np.argsort(spans["start"])]) == [0, 1, 2]
    assert tuple(spans["step"][np.argsort(spans["start"] + spans["duration"])]) == order


@pytest.mark.needs_core
def test_another_thread_stops_its_own_span_first(run):
    timer = run.timer("t").start()
    in_thread(lambda: timer.start().stop())
    assert timer.running
    in_thread(timer.stop)
    assert not timer.running
    assert rows(run)["t",]["calls"] == 2


@pytest.mark.needs_core
def test_a_stop_from_another_thread_uses_up_the_starters_step(run):
    timer = run.timer("t", step=4).start()
    in_thread(timer.stop)
    run.timer("t", step=5).start()
    in_thread(lambda: run.timer("t", step=6).stop())
    timer.start().stop()
    assert steps(run, "t") == [4, 6, 0]


def test_a_warning_never_points_into_a_library():
    done = python("""
        import contextlib, wattspan
        with contextlib.ExitStack() as stack:
            stack.enter_context(wattspan.init("test")).timer("first").start()
        wattspan.init("test").timer("at exit").start()
    """)
    assert done.stderr.count("still running") == 2
    assert ".py" not in done.stderr


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda run: run.timer("t").start().start().stop(), "already running"),
        (lambda run: run.timer("t").stop(), "without being started"),
        pytest.param(
            lambda run: [run.timer("t").start().stop() for _ in range(60)],
            "accumulate=True",
            marks=pytest.mark.needs_core,
        ),
        (lambda run: (run.timer("t"), run.timer("t", accumulate=True)), "accumulate"),
        (lambda run: (run.timer("t").start(), run.finish()), "still running"),
        (lambda run: run.timer("t", sync="event").start().stop(), "host time"),
    ],
)
def test_a_mistake_warns_once_at_the_callers_line(run, mistake, words):
    with pytest.warns(RuntimeWarning, match=f"'t'.*{words}") as caught:
        mistake(run)
        if not run.finished:
            mistake(run)
    assert [(w.filename, w.lineno) for w in caught] == [(__file__, mistake.__code__.co_firstlineno)]


@pytest.mark.needs_core
def test_given_up_spans_are_no_calls(run):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        seconds = run.timer("restarted").start().start().stop()
        assert run.timer("cancelled").start().cancel()
        run.timer("left").start()
        run.finish()
    totals = {path: row["total"] for path, row in rows(run).items() if row["calls"]}
    assert totals == {("restarted",): pytest.approx(seconds)}


@pytest.mark.needs_core
def test_copies(run):
    timer = run.timer("t", accumulate=True)
    assert copy.deepcopy({"t": timer})["t"] is timer
    restored, other_run = pickle.loads(pickle.dumps((timer, run)))
    assert (restored.name, restored.accumulate, other_run.id) == ("t", True, run.id)
    assert restored.start().stop() == restored.flush()
    other_run.timer("t").start().stop()
    other_run.add_scalar("x", 1)
    other_run.finish()
    assert not run.finished
    assert read(run).scalar_names() == []


@pytest.mark.needs_core
def test_the_module_timer_finds_the_latest_open_run():
    @wattspan.timer("work")
    def work():
        return wattspan.timer("work").running

    assert work()
    with wattspan.init("first") as first:
        work()
        wattspan.timer("long").start()
        with wattspan.init("second") as second:
            assert wattspan.current_run() is second
            work()
            work()
            wattspan.timer("long").stop()
        work()
    work()
    gc.collect()
    assert wattspan.current_run() is None
    assert {path: row["calls"] for path, row in rows(first).items()} == {("work",): 2, ("long",): 1}
    assert {path: row["calls"] for path, row in rows(second).items()} == {("work",): 2}


@pytest.mark.needs_core
def test_the_hot_path_runs_no_python(run):
    timer, anywhere = run.timer("a"), wattspan.timer("c")
    frames = []
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame))
    timer.start()
    with run.timer("b", step=3), run.timer("b"), anywhere:
        pass
    timer.stop()
    sys.setprofile(None)
    assert frames == []


@pytest.mark.needs_core
def test_sync_waits_for_an_imported_torch_at_both_ends(run, monkeypatch):
    waits = []
    cuda = types.SimpleNamespace(is_available=lambda: True, synchronize=lambda: waits.append(1))
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    run.timer("t", sync=True).start().stop()
    assert "torch" not in sys.modules
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(cuda=cuda))
    run.timer("t").start().stop()
    assert len(waits) == 2
    cuda.synchronize = lambda: 1 / 0
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        run.timer("t").start().stop()
    assert rows(run)["t",]["calls"] == 3


@pytest.mark.needs_core
def test_names_past_the_limits_are_told_once(run):
    with pytest.warns(RuntimeWarning) as caught:
        for letter in "éü":
            run.timer(letter * 600).start().stop()
        for index in range(66_000):
            run.timer(f"t{index}").start().stop()
    assert ["1024 bytes" in str(w.message) for w in caught] == [True, False]
    found = rows(run)
    assert found["é" * 512,]["calls"] == 1
    assert found["(other)",]["calls"] == 66_002 - 65_535
