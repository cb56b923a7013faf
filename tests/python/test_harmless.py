"""Whatever a program or its surroundings do, memory stays bounded and the record stays whole."""

import math
import os
import shutil
import warnings

import numpy as np
import pytest

import wattspan
from programs import python

pytestmark = pytest.mark.filterwarnings("error")

HEAP = """
    import ctypes, gc, sys, tracemalloc, warnings, wattspan

    class Usage(ctypes.Structure):
        _fields_ = [(f"field{index}", ctypes.c_size_t) for index in range(10)]

    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Usage

    def heap():
        gc.collect()
        usage = mallinfo()
        return usage.field4 + usage.field7  # mapped, and in use

    warnings.simplefilter("ignore")
"""


def bytes_printed(script, *arguments):
    environment = {**os.environ, "PYTHONMALLOC": "malloc"}
    return [int(word) for word in python(HEAP + script, *arguments, env=environment).stdout.split()]


@pytest.mark.extended
@pytest.mark.parametrize("way", ["run", "anywhere", "no run"])
def test_endless_names_take_bounded_memory(way):
    (growth,) = bytes_printed(
        """
    run = wattspan.init("test", energy="off") if sys.argv[1] != "no run" else None
    timer = run.timer if sys.argv[1] == "run" else wattspan.timer
    kept, left = timer("kept", accumulate=True), timer("left running").start()
    timer("stopped by name").start()

    def use(numbers):
        for number in numbers:
            with timer(f"request {number}"):
                pass
        if run:
            run.flush()
        return heap()

    before = use(range(70_000))
    print(use(range(70_000, 170_000)) - before)
    assert timer("kept") is kept and timer("stopped by name").stop() > 0 and left.stop() > 0
    if run:
        run.finish()
        rows = wattspan.RunReader(run.path).report()["timers"]
        assert sum(row["calls"] for row in rows) == 170_002
    """,
        way,
    )
    assert growth < 10e6


def test_a_finished_run_lets_go_of_its_timers():
    kept, dropped = bytes_printed("""
    def record():
        with wattspan.init("test", energy="off") as run:
            for number in range(1000):
                with (run if number % 2 else wattspan).timer(f"timer {number}"):
                    pass
        return run

    record()
    before = heap()
    runs = [record() for _ in range(10)]
    print((heap() - before) // 10)
    del runs
    print((heap() - before) // 10)
    """)
    assert kept < 60_000
    assert dropped < 15_000


def test_timers_outlive_their_run():
    with wattspan.init("test", run_id="one", job="eval", resume="auto", energy="off") as run:
        timer = run.timer("held", accumulate=True)
    assert run.timer("held") is timer
    assert (timer.key, run.timer("new").key) == ("timing/eval/held", "timing/eval/new")
    del run
    assert timer.start().stop() == timer.flush() > 0


@pytest.mark.parametrize("step", [math.nan, -math.inf, 2**63, 1e30, np.float32("nan")], ids=repr)
def test_a_bad_step_warns_once_and_loses_nothing(step):
    with wattspan.init("test", energy="off") as run, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run.add_scalar("loss", 1, step=4)
        run.add_scalar("loss", 2, step=step)
        run.add_scalar({"loss": 3}, step)
        run.add_scalar("loss", 4, step="seven")
        run.timer("t", step=step).start().stop()
        run.timer("t").start().stop(step)
    assert [("step" in str(w.message), w.filename) for w in caught] == [(True, __file__)] * 2
    reader = wattspan.RunReader(run.path)
    steps, _, values = reader.scalars("loss")
    assert (list(steps), list(values)) == ([4, 5, 6, 7], [1, 2, 3, 4])
    assert list(reader.scalars("timing/t")[0]) == [7, 7]


def rename_over(file, copy):
    copy.replace(file)


def move_aside(file, copy):
    file.replace(copy.with_name("backup"))
    copy.replace(file)


@pytest.mark.parametrize("put_back", [rename_over, move_aside])
def test_a_copy_that_takes_the_files_place_is_completed(tmp_path, put_back):
    def record(calls):
        for _ in range(calls):
            run.timer("step", accumulate=True).start().stop()
        run.flush()

    with wattspan.init("test", energy="off") as run:
        (file,) = run.path.glob("*.wsp")
        for cut in (0, 5, 0):
            record(1000)
            copy = shutil.copy(file, tmp_path / "copy")
            os.truncate(copy, copy.stat().st_size - cut)
            record(10)
            put_back(file, copy)
            record(100)
    report = wattspan.RunReader(run.path).report()
    assert report["status"] == "finished"
    assert not [warning for warning in report["warnings"] if "energy" not in warning]
    assert [row["calls"] for row in report["timers"]] == [3330]


def test_a_strangers_file_in_its_place_is_left_alone(tmp_path):
    stranger = tmp_path / "stranger"
    stranger.write_text("not a copy")
    with pytest.warns(RuntimeWarning, match="cannot write"), wattspan.init("test") as run:
        (file,) = run.path.glob("*.wsp")
        stranger.replace(file)
    assert file.read_text() == "not a copy"
