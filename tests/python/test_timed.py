"""The wrapper that times the wait for each item of an iterable."""

import pickle
import time
import weakref
from collections.abc import Sized

import pytest

import wattspan
from programs import python
from wattspan.integrations import timed

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


class Loader:
    batch_size = 32

    def __iter__(self):
        for number in range(3):
            time.sleep(0.01)
            yield number


def points(run, name="data/wait"):
    reader = wattspan.RunReader(run.path)
    steps, _, seconds = reader.scalars(f"timing/{name}")
    return list(steps), list(reader.counts(f"timing/{name}")), seconds


def test_each_pass_is_a_point_of_the_waits_alone():
    loader = timed(Loader())  # before there is a run
    with wattspan.init("loop") as run:
        for epoch in range(2):
            for batch in loader:
                assert not run.timer("data/wait").running
                run.add_scalar("batch", batch, step=epoch)
    steps, counts, seconds = points(run)
    assert (steps, counts) == ([0, 1], [3, 3]) and min(seconds) >= 0.03


def test_it_keeps_what_the_iterable_has():
    assert len(timed([1, 2, 3])) == 3 and not timed([])
    assert not isinstance(timed(Loader()), Sized) and timed(Loader())
    assert timed(Loader()).batch_size == 32
    assert next(timed(iter("ab"))) == "a"
    assert list(pickle.loads(pickle.dumps(timed(range(3))))) == [0, 1, 2]


def test_a_break_or_an_exception_ends_the_pass():
    def failing():
        yield 1
        raise OSError("disk")

    with wattspan.init("loop") as run:
        for number in timed(range(9), "numbers", step=4):
            if number == 1:
                break
        with pytest.raises(OSError, match="disk"):
            list(timed(failing(), "numbers", step=5))
    assert points(run, "numbers")[:2] == ([4, 5], [2, 1])


def test_it_holds_no_batch_while_the_next_is_made():
    made = []

    def make(_):
        assert all(reference() is None for reference in made)
        made.append(weakref.ref(batch := Loader()))
        return batch

    with wattspan.init("loop"):
        for batch in timed(map(make, range(3))):
            del batch
    assert len(made) == 3


def test_without_a_run_it_opens_one_only_for_a_project(runs_dir):
    assert list(timed(range(3))) == [0, 1, 2] and not runs_dir.exists()
    for _ in range(2):
        list(timed(range(3), project="loop"))
    run = wattspan.current_run()
    run.finish()
    assert points(run)[1] == [3, 3]


def test_importing_loads_no_framework():
    modules = python("import sys, wattspan.integrations; print(*sys.modules)").stdout.split()
    assert not {"torch", "lightning", "pytorch_lightning", "transformers"} & set(modules)


def test_no_exception_from_a_signal_handler_is_lost():
    """Loops that break leave their last work to a finalizer, where Python would ignore one."""
    source = """
        import random, signal, wattspan
        from wattspan.integrations import timed

        def interrupt(*_):
            global fired
            fired = True
            raise SystemExit

        signal.signal(signal.SIGALRM, interrupt)
        random.seed(0)
        lost = 0
        with wattspan.init("loop"):
            for _ in range(2000):
                fired = False
                try:
                    signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 2e-4))
                    while not fired:
                        for _ in timed([1, 2]):
                            break
                    lost += 1
                except SystemExit:
                    pass
        print(lost)
    """
    assert python(source).stdout == "0\n"
