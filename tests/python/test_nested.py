import asyncio
import copy
import csv
import enum
import pickle
import random
import threading
import time
import types

import numpy as np
import pytest

import wattspan
from programs import strict_json
from wattspan._record import HAS_CORE
from wattspan.nested import Timer, getTimer

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def fresh_global_timer():
    getTimer().reset()


def shape(spans):
    return [(span["name"], shape(span["childs"])) for span in spans]


@pytest.mark.parametrize("seed", range(10))
def test_json_has_the_tree_that_was_timed(seed):
    choose = random.Random(seed)
    timer, levels, count = Timer(), [[]], 0
    for _ in range(200):
        if len(levels) > 1 and choose.random() < 0.5:
            timer.stop()
            levels.pop()
        else:
            count += 1
            timer.start()
            levels[-1].append((f"#{count}", []))
            levels.append(levels[-1][-1][1])
    assert shape(strict_json(timer.to_json())) == levels[0]
    assert [row["id"] for row in timer.to_list()] == list(range(1, count + 1))


def test_rows():
    timer = Timer()
    metadata = {"batch": [1], "name": "shadow"}
    timer.start("outer", metadata)
    metadata["batch"].append(2)
    timer.start("inner")
    seconds = timer.stop()
    outer, inner = timer.to_list()
    assert outer == {
        "id": 1,
        "name": "outer",
        "start": pytest.approx(time.time(), abs=60),
        "end": None,
        "duration": None,
        "metadata": {"batch": [1], "name": "shadow"},
        "batch": [1],
    }
    assert inner["duration"] == seconds == pytest.approx(inner["end"] - inner["start"], abs=1e-6)
    assert timer.to_csv()["metadata"] == ["{'batch': [1], 'name': 'shadow'}", "None"]
    assert [line.split()[0] for line in str(timer).splitlines()] == ["span", "outer", "inner"]
    timer.reset()
    assert timer.to_json() == "[]"
    with pytest.raises(RuntimeError):
        timer.stop()


@pytest.mark.extended
def test_a_data_frame_has_the_six_columns():
    with Timer().span("a") as timer:
        frame = timer.to_dataframe()
    assert list(frame) == ["id", "name", "start", "end", "duration", "metadata"]
    assert list(frame["name"]) == ["a"]


def test_the_printed_table():
    timer = Timer()
    assert str(timer) == "(no spans)"
    spans = [(0, "run", 7200, None), (1, "時間", 61, {"a": 1}), (2, "\x1b[2J", 0.01234, None)]
    spans += [(1, "short", 9.9e-7, "note"), (0, "last", None, None)]
    for parent, name, seconds, metadata in spans:
        timer._adopt(parent, name, 1e9, seconds, metadata)
    assert str(timer).splitlines() == [
        "span         duration  metadata",
        "run            2h 00m",
        "  時間         1m 01s  {'a': 1}",
        "    \\x1b[2J   12.3 ms",
        "  short        990 ns  note",
        "last             open",
    ]
    for _ in range(2195):
        timer.start()
    assert str(timer).endswith("\n... and 1,200 more spans")


def test_a_timer_that_is_not_enabled_does_nothing():
    timer = Timer()
    failing = types.SimpleNamespace(synchronize=lambda: 1 / 0)
    with timer.span("kept"):
        timer.enabled = False
        timer.start("left out")
        assert timer.stop(failing) == 0.0
    with timer.span("left out", sync=failing):
        assert (timer.enabled, copy.copy(timer).enabled, Timer().enabled) == (False, False, True)
        timer.enabled = True
        timer.start("open")
    assert [(row["id"], row["name"], row["end"] is None) for row in timer.to_list()] == [
        (1, "kept", False),
        (2, "open", True),
    ]


def test_enabled_on_the_class_warns_and_spares_the_timers_own():
    with pytest.warns(RuntimeWarning, match="enabled") as caught:
        Timer.enabled = False
    timer = Timer()
    timer.enabled = False
    timer.start()
    assert ([warning.filename for warning in caught], timer.to_list()) == ([__file__], [])


class Unprintable:
    def __repr__(self):
        raise RuntimeError


@pytest.mark.extended
def test_any_metadata_gives_valid_json(tmp_path):
    import torch

    loop = []
    loop.append(loop)
    metadata = {
        "nan": np.float64("nan"),
        "tensor": torch.ones(2),
        "large": np.zeros(10**6),
        "loop": loop,
        (1, 2): Unprintable(),
        "text": "\ud800",
        "split": enum.Enum("Split", {"TRAIN": "train"}, type=str).TRAIN,
    }
    expected = {
        "split": "train",
        "nan": None,
        "tensor": [1.0, 1.0],
        "large": "ndarray(shape=(1000000,), dtype=float64, device=cpu)",
        "loop": ["..."],
        "(1, 2)": "<Unprintable>",
        "text": "\ud800",
    }
    with wattspan.init("test") as run, getTimer().span("a", metadata) as timer:
        pass
    assert strict_json(timer.save_json(tmp_path / "tree"))[0]["metadata"] == expected
    timer.save_list(tmp_path / "list")
    assert strict_json((tmp_path / "list").read_text())[0]["metadata"] == expected
    if HAS_CORE:
        assert wattspan.RunReader(run.path).spans()["metadata"][0] == expected


def test_csv_keeps_formulas_as_text(tmp_path):
    timer = Timer()
    for name in ("=1+1", 'a,"b"\nc'):
        timer.start(name)
    assert timer.save_csv(tmp_path / "out.csv") == timer.to_csv()
    with open(tmp_path / "out.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["name"], row["end"]) for row in rows] == [("'=1+1", ""), ('a,"b"\nc', "")]


def test_synchronizing():
    timer, seen = Timer(), []
    device = types.SimpleNamespace(synchronize=lambda: seen.append(timer.to_csv()["end"]))
    with timer.span("a", sync=device):
        pass
    timer.reset()
    timer.start("b")
    timer.stop(device)
    assert seen == [[], [None], [None]]


def test_a_block_ends_what_an_exception_left_open():
    timer = Timer()
    with pytest.raises(KeyError), timer.span("outer"):
        timer.start("inner")
        raise KeyError
    assert None not in timer.to_csv()["end"]


def test_blocks_may_be_left_in_any_order_and_on_any_thread():
    def batches(name):
        with getTimer().span(name):
            yield

    with wattspan.init("test") as run:
        first, second = batches("first"), batches("second")
        next(first), next(second)
        list(first)
        assert [end is None for end in getTimer().to_csv()["end"]] == [False, True]
        thread = threading.Thread(target=list, args=(second,))
        thread.start()
        thread.join()
    with pytest.raises(RuntimeError):
        getTimer().stop()
    figures = run.metrics()
    totals = [figures[f"wattspan/timer_seconds/{name}"] for name in ("first", "second")]
    assert totals == pytest.approx(getTimer().to_csv()["duration"])


@pytest.mark.parametrize(
    "duplicate",
    [copy.copy, copy.deepcopy, *(lambda t, p=p: pickle.loads(pickle.dumps(t, p)) for p in (0, 5))],
)
def test_a_copy_has_the_spans_and_goes_its_own_way(duplicate):
    timer = Timer(max_spans=9)
    timer.label = "mine"
    timer.start("open", {"batch": [1]})
    thread = threading.Thread(target=lambda: (timer.start(), timer.stop()))
    thread.start()
    thread.join()
    with timer.span("child"):
        pass
    other = duplicate(timer)
    assert (other.max_spans, other.label) == (9, "mine")
    assert shape(strict_json(other.to_json())) == [("open", [("child", [])]), ("#2", [])]
    for column, values in timer.to_csv().items():
        assert other.to_csv()[column] == pytest.approx(values, abs=1e-6)
    other.start()
    assert (other.to_list()[-1]["id"], len(timer.to_list())) == (4, 3)


def test_each_thread_has_its_own_stack():
    timer = Timer()
    timer.start("main")
    thread = threading.Thread(target=lambda: (timer.start("other"), timer.start("its child")))
    thread.start()
    thread.join()
    timer.start("child")
    assert shape(strict_json(timer.to_json())) == [
        ("main", [("child", [])]),
        ("other", [("its child", [])]),
    ]


def test_nesting_deeper_than_python_recurses():
    timer = Timer()
    for _ in range(5000):
        timer.start("deep")
    assert timer.to_json().count("childs") == len(timer.to_list()) == 5000


def test_memory_keeps_max_spans_and_warns_once():
    timer = Timer(max_spans=3)
    with pytest.warns(RuntimeWarning, match="max_spans") as caught:
        for _ in range(10):
            timer.start()
            assert timer.stop() >= 0
    assert (len(caught), len(timer.to_list())) == (1, 3)


@pytest.mark.needs_core
def test_in_a_run_its_spans_nest_with_a_tasks_timers():
    async def serve():
        async with wattspan.timer("request"):
            with getTimer().span("decode"), wattspan.timer("wait"):
                await asyncio.sleep(0)

    async def main():
        await asyncio.gather(serve(), serve())

    with wattspan.init("test") as run:
        asyncio.run(main())
    rows = wattspan.RunReader(run.path).report()["timers"]
    assert {"/".join(row["path"]): row["calls"] for row in rows} == dict.fromkeys(
        ["request", "request/decode", "request/decode/wait"], 2
    )


@pytest.mark.needs_core
def test_only_the_global_timer_feeds_a_run():
    with wattspan.init("test") as run, run.timer("epoch"), Timer().span("private"):
        with getTimer().span("load"), run.timer("read"):
            pass
        for name in (None, None, "two\nlines"):
            getTimer().start(name)
            getTimer().stop()
        with pytest.warns(RuntimeWarning, match="65536 bytes"):
            getTimer().start("large", {"text": "x" * 70_000})
        getTimer().stop()
    rows = wattspan.RunReader(run.path).report()["timers"]
    assert {tuple(row["path"][1:]): row["calls"] for row in rows} == {
        (): 1,
        ("load",): 1,
        ("load", "read"): 1,
        ("#",): 2,
        ("two\\nlines",): 1,
        ("large",): 1,
    }
