"""What a signal handler raises belongs to the program, wherever in wattspan it comes up."""

import asyncio
import functools
import signal
import sys
import types

import pytest

import wattspan
from programs import python

RANDOM_MOMENTS = """
    import asyncio, random, signal, sys, types, warnings
    import greenlet, wattspan
    from wattspan.nested import getTimer

    warnings.simplefilter("ignore")
    sys.unraisablehook = lambda lost: print("ignored:", lost.exc_value, lost.object)

    def busy(*_):
        for _ in range(20):
            pass
        return 0

    sys.modules["torch"] = types.SimpleNamespace(cuda=types.SimpleNamespace(
        synchronize=busy, is_initialized=lambda: True, is_available=lambda: True,
        current_device=busy))

    class Number:
        __float__ = lambda self: float(busy())
        __str__ = lambda self: str(busy())

    class Preempted(Exception):
        pass

    run = wattspan.init("test", energy="off")
    number = Number()

    def block(name="block", **options):
        with run.timer(name, **options) as timer, run.timer(name):
            timer.annotate(value=number)

    def anywhere():
        with wattspan.timer("anywhere", step=number, metadata={"value": number}):
            wattspan.count(tokens=number)

    def stacked():
        with getTimer().span(number, {"value": number}, sync=True):
            getTimer().start("inner")
        repr(getTimer())
        getTimer().reset()

    def drive(coroutine):
        try:
            coroutine.send(None)
        except StopIteration:
            pass

    async def in_task():
        async with run.timer("async"), wattspan.timer("async too", sync=True):
            run.timer("inside").start().stop()

    @run.timer("generator")
    def generator():
        yield

    kinds = {
        "handle": lambda: run.timer("handle").start().stop(step=number),
        "accumulating": lambda: (block("sum", accumulate=True), run.timer("sum").flush(number)),
        "block": block,
        "sync": lambda: block("sync", sync=True),
        "sync handle": lambda: run.timer("sync handle", sync=True).start().stop(),
        "event": lambda: block("event", sync="event"),
        "anywhere": anywhere,
        "disabled": lambda: wattspan.Timer.disabled(sync=True).start().stop(),
        "decorated": run.timer("decorated", metadata={"a": 1})(busy),
        "generator": lambda: list(generator()),
        "async": lambda: drive(in_task()),
        "stacked": stacked,
        "scalar": lambda: run.add_scalar({"a": number, "b": "bad"}, step=number),
        "bad count": lambda: run.count(tokens=None),
        "metrics": run.metrics,
    }

    def handler(signum, frame):
        global raised
        del signum, frame
        raised = kind()
        raise raised

    def shoot(work):
        global raised
        raised = None
        try:
            signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, 3e-4))
            while raised is None:
                work()
        except BaseException as caught:
            return caught is raised
        return False

    def shoot_all(where):
        global kind
        for name, work in kinds.items():
            work()
            for _ in range(60):
                kind = chance.choice([SystemExit, KeyboardInterrupt, Preempted, TimeoutError,
                                      RuntimeError, TypeError, ValueError])
                if not shoot(work):
                    print("lost:", kind.__name__, "in", name, where)

    async def main():
        async with run.timer("task"):
            shoot_all("in a task")

    chance = random.Random(12)
    signal.signal(signal.SIGALRM, handler)
    shoot_all("on a thread")
    asyncio.run(main())
    greenlet.greenlet(shoot_all).switch("in a greenlet")
    print("done")
"""


def test_no_exception_is_lost_at_a_random_moment():
    assert python(RANDOM_MOMENTS).stdout == "done\n"


class PreemptedError(Exception):
    pass


def plain(signum, frame):
    raise PreemptedError


def once(*arguments):
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    raise PreemptedError


def forgetful(kind, signum, frame):
    del signum, frame
    raise kind


@pytest.mark.parametrize(
    ("handler", "kind"),
    [
        (plain, PreemptedError),
        (once, PreemptedError),
        (functools.partial(forgetful, PreemptedError), PreemptedError),
        (lambda *_: sys.exit(1), SystemExit),
        (signal.default_int_handler, KeyboardInterrupt),
    ],
)
@pytest.mark.parametrize("at_exit", [False, True])
def test_a_signal_while_waiting_for_the_gpu(monkeypatch, handler, kind, at_exit):
    waits = iter([False] * at_exit + [True])
    cuda = types.SimpleNamespace(
        is_available=lambda: True,
        synchronize=lambda: next(waits) and signal.raise_signal(signal.SIGUSR1),
    )
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(cuda=cuda))
    before = signal.signal(signal.SIGUSR1, handler)
    try:
        with wattspan.init("test", energy="off") as run:
            with pytest.raises(kind), run.timer("step", sync=True):
                pass
            assert not run.timer("step").running
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert sum(row["calls"] for row in wattspan.RunReader(run.path).report()["timers"]) == at_exit


def test_timers_in_a_task_run_no_python_frame():
    frames = []

    async def main():
        sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame))
        async with run.timer("request"):
            with run.timer("part"):
                run.count(tokens=1)
        sys.setprofile(None)

    with wattspan.init("test", energy="off") as run:
        asyncio.run(main())
    assert frames == []


@pytest.mark.filterwarnings("error")
def test_a_warning_that_raises_at_a_blocks_start_leaves_no_span_open(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    with wattspan.init("test", energy="off") as run:
        with pytest.raises(RuntimeWarning, match="host time"), run.timer("step", sync="event"):
            pass
        assert not run.timer("step").running
