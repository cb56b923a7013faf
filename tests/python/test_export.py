"""Each export, read back by its consumer."""

import csv
import json
import random
from collections import Counter
from itertools import pairwise

import duckdb
import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import synthetic
import wattspan
from perfetto import loaded_in_perfetto
from programs import cli, cli_json
from traces import Trace
from viewing import chromium

pytestmark = pytest.mark.extended

COLUMNS = "id parent_id name rank attempt track clock step start duration calls joules metadata"
AWKWARD_NAMES = ["=1+1", "+a", "-a", "@a", " =a", 'say "hi", twice', "<b>é😀\\"]


@pytest.fixture
def export(tmp_path):
    def export(run, kind, *options):
        cli("export", run.path, "--format", kind, "-o", tmp_path / f"out.{kind}", *options)
        return tmp_path / f"out.{kind}"

    return export


@pytest.fixture
def run(runs_dir):
    """Two hosts, with nesting, an overlap, a thread, a fold, a GPU span and an open span."""
    run = synthetic.Run(runs_dir, world_size=2)
    for number in range(2):
        rank = run.process(number, host=f"node{number}")
        rank.channel("gpu0", [(0, 100), (5, 300)])
        rank.timer("epoch", synthetic.ALL_RANKS)
        for epoch in range(2):
            at = 4 * epoch
            rank.span("epoch", at, at + 4, step=epoch)
            rank.span("load", at, at + 1, step=epoch, metadata={"shard": epoch})
            rank.span("step", at + 1, at + 3.5, step=epoch)
            rank.scalar("loss", 1 / (epoch + 1), epoch, at + 4)
        rank.span("upload", 2, 6, track=1)
        rank.span("first", 8, 8.5)
        rank.span("second", 8.25, 9)
        rank.gpu_span("kernel", host=(9, 9.125), gpu=(9.25, 9.75))
        for call in range(4):
            rank.span("tiny", 10 + call / 4, 10.125 + call / 4)
        rank.fold(10, 11)
        rank.sum("tiny", 1, 10, 0.5, 4)
        rank.span("hang", 11.5)
        rank.crash(12)
    return run


def reported(run, key, rank):
    sums = Counter()
    for row in cli_json("report", run.path, "--rank", rank)["timers"]:
        if row["calls"]:
            sums[row["name"]] += row[key]
    return sums


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_duckdb_sums_equal_the_reports(run, export, kind):
    table = export(run, kind)
    for rank in range(2):
        for column, key in [("calls", "calls"), ("duration", "total"), ("joules", "joules")]:
            query = f"SELECT name, sum({column}) FROM '{table}' WHERE rank = {rank} GROUP BY name"
            assert dict(duckdb.sql(query).fetchall()) == pytest.approx(reported(run, key, rank))


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_rows_are_the_readers(run, export, kind):
    read = pyarrow.csv.read_csv if kind == "csv" else pyarrow.parquet.read_table
    rows = read(export(run, kind)).to_pydict()
    spans = wattspan.RunReader(run.path).spans()
    assert list(rows) == ["run_id", *spans] == ["run_id", *COLUMNS.split()]
    assert set(rows.pop("run_id")) == {run.id}
    metadata = [json.loads(text) if text else None for text in rows.pop("metadata")]
    assert metadata == list(spans["metadata"])
    for name, values in rows.items():
        exact = spans[name].dtype != float
        assert list(spans[name]) == (values if exact else pytest.approx(values, rel=1e-14))


def test_a_row_has_its_known_values(run, export):
    table = pd.read_parquet(export(run, "parquet", "--rank", 1))
    assert set(table["rank"]) == {1} and "hang" not in set(table["name"])
    rows = {(row.name, row.step): row for row in table.itertuples()}
    step = rows["step", 1]
    assert (step.start, step.duration, step.joules) == pytest.approx(
        (synthetic.START + 5, 2.5, 750), abs=1e-6
    )
    assert step.parent_id == rows["epoch", 1].id and rows["epoch", 1].parent_id == 0
    assert (rows["kernel", 0].clock, rows["kernel", 0].duration) == ("gpu", 0.5)
    assert (rows["tiny", 0].calls, rows["tiny", 0].duration) == (4, 0.5)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_no_energy_is_null(runs_dir, export, kind):
    run = synthetic.Run(runs_dir)
    run.process().span("work", 0, 1)
    run.processes[0].finish(1)
    assert duckdb.sql(f"SELECT joules FROM '{export(run, kind)}'").fetchall() == [(None,)]


def test_a_run_without_spans_gives_empty_exports(runs_dir, run, export):
    schema = pyarrow.parquet.read_schema(export(run, "parquet"))
    empty = synthetic.Run(runs_dir, "empty")
    empty.process().finish(1)
    table = pyarrow.parquet.read_table(export(empty, "parquet"))
    assert (len(table), table.schema) == (0, schema)
    assert export(empty, "csv").read_text() == ",".join(schema.names) + "\n"
    assert Trace(export(empty, "trace")).slices == []
    assert EventAccumulator(str(export(empty, "tensorboard"))).Reload().Tags()["scalars"] == []
    assert pd.DataFrame(wattspan.RunReader(empty.path).spans()).shape == (0, 13)


def test_text_stays_text(runs_dir, export):
    run = synthetic.Run(runs_dir, "=id")
    rank = run.process()
    for at, name in enumerate(AWKWARD_NAMES):
        rank.span(name, at, at + 1, metadata={"note": name + "\n"})
    rank.finish(10)

    with export(run, "csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    defused = ["'" + name for name in AWKWARD_NAMES[:5]] + AWKWARD_NAMES[5:]
    assert [(row["run_id"], row["name"]) for row in rows] == [("'=id", name) for name in defused]
    assert [json.loads(row["metadata"])["note"][:-1] for row in rows] == AWKWARD_NAMES
    assert list(pd.read_parquet(export(run, "parquet"))["name"]) == AWKWARD_NAMES
    assert [each.path[-1] for each in Trace(export(run, "trace")).slices] == AWKWARD_NAMES


@pytest.mark.filterwarnings("ignore:.*accumulate=True")
def test_a_recorded_run_of_several_batches(export):
    with wattspan.init("long", energy="estimate") as run:
        for step in range(80_000):
            run.timer("work").start().stop(step)
            if step % 5000 == 0:
                run.flush()
    (timer,) = cli_json("report", run.path)["timers"]
    parquet = pyarrow.parquet.ParquetFile(export(run, "parquet"))
    table = parquet.read().to_pandas()
    assert parquet.num_row_groups > 1
    assert list(table["step"]) == list(range(80_000))
    assert table["duration"].sum() == pytest.approx(timer["total"])
    assert table["joules"].sum() == pytest.approx(timer["joules"])
    assert "estimated" in cli("export", "--format", "csv", "-o", "/dev/null").stderr


def test_trace_sums_equal_the_reports(run, export):
    trace = Trace(export(run, "trace"))
    assert (trace.run_id, list(trace.processes.values())) == (run.id, ["rank 0", "rank 1"])
    for rank in range(2):
        sums = {"total": Counter(), "calls": Counter(), "joules": Counter()}
        for each in trace.slices:
            if each.process == f"rank {rank}" and each.path != ("hang (open)",):
                sums["total"][each.path[-1]] += (each.end - each.start) / 1e9
                sums["calls"][each.path[-1]] += each.args.get("calls", 1)
                sums["joules"][each.path[-1]] += float(each.args["joules"])
        for key, found in sums.items():
            assert found == pytest.approx(reported(run, key, rank))


def test_trace_nests_spans_and_sets_the_rest_apart(run, export):
    trace = Trace(export(run, "trace", "--rank", 1))
    assert list(trace.processes.values()) == ["rank 1"]
    assert {each.path: each.thread for each in trace.slices} == {
        ("epoch",): "main thread",
        ("epoch", "load"): "main thread",
        ("epoch", "step"): "main thread",
        ("first",): "main thread",
        ("second",): "main thread, overlapping",
        ("upload",): "thread #1",
        ("kernel",): "GPU stream #1000",
        ("tiny",): "folded calls",
        ("hang (open)",): "main thread",
    }
    assert json.loads(trace.slices[1].args["metadata"]) == {"shard": 0}


def test_trace_counters_hold_the_runs_joules(run, export):
    counters = Trace(export(run, "trace")).counters
    assert list(counters) == [("rank 0", "gpu0"), ("rank 1", "gpu0")]
    joules = sum(
        watts * (end - start) / 1e9
        for points in counters.values()
        for (start, watts), (end, _) in pairwise(points)
    )
    assert joules == pytest.approx(cli_json("report", run.path)["joules"])
    assert joules == pytest.approx(2 * (5 * 100 + 7 * 300))


def test_trace_marks_estimates_and_gaps(runs_dir, export):
    run = synthetic.Run(runs_dir)
    rank = run.process()
    rank.channel("cpu", [(0, 10), (2, None), (4, 10)], flags=synthetic.ESTIMATED)
    rank.finish(6)
    trace = Trace(export(run, "trace"))
    assert {watts for _, watts in trace.counters["rank 0", "cpu (estimated)"]} == {10}
    assert trace.marks == [("no power readings", 2 * 10**9)]


def test_trace_has_one_process_for_a_ranks_attempts(runs_dir, export):
    run = synthetic.Run(runs_dir)
    for start, job in [(0, ""), (100, ""), (200, "eval")]:
        process = run.process(start=synthetic.START + start, job=job)
        process.span("work", 1, 2)
        process.finish(3)
    slices = Trace(export(run, "trace")).slices
    assert [(each.process, each.start // 10**9) for each in slices] == [
        ("rank 0", 1),
        ("rank 0", 101),
        ("rank 0 of eval", 201),
    ]
    assert slices[1].thread == "main thread (attempt 1)"


@pytest.mark.parametrize(("change", "seconds"), [(-5, 1000), (0.01, 1000.01)])
def test_trace_follows_drift_but_not_a_clock_that_was_set(runs_dir, export, change, seconds):
    run = synthetic.Run(runs_dir)
    rank = run.process(frame_seconds=100)
    rank.span("outer", 0, 1000)
    rank.span("inner", 499, 501)
    rank.step_clock(500, change)
    rank.finish(1000)
    outer, inner = Trace(export(run, "trace")).slices
    assert inner.path == ("outer", "inner")
    assert (outer.end - outer.start) / 1e9 == pytest.approx(seconds, abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_trace_keeps_every_span_however_they_overlap(runs_dir, export, seed):
    dice = random.Random(seed)
    run = synthetic.Run(runs_dir)
    rank = run.process()
    expected = Counter()
    for _ in range(300):
        name, start = dice.choice("abc"), dice.randrange(200)
        end = start + dice.choice([0, 1, 1, 2, 5, 30])
        rank.span(name, start, end, track=dice.choice([0, 1, 4097]))
        expected[name, start * 10**9, end * 10**9] += 1
    rank.finish(300)
    slices = Trace(export(run, "trace")).slices
    assert Counter((each.path[-1], each.start, each.end) for each in slices) == expected


def test_perfetto_itself_loads_a_trace_whole(run, export):
    dice = random.Random(20)
    tangled = run.process(0, host="node0", job="tangled")
    for _ in range(300):
        start = dice.randrange(200) / 16
        end = start + dice.choice([0, 1, 1, 2, 5, 30]) / 16
        tangled.span(dice.choice(AWKWARD_NAMES), start, end, track=dice.choice([0, 1]))
    tangled.finish(15)
    path = export(run, "trace")
    ours = Trace(path)
    with chromium() as browser, loaded_in_perfetto(browser, path) as query:
        faults = query("SELECT name FROM stats WHERE severity != 'info' AND value > 0")
        slices = query("""
            SELECT process.name AS process, thread.name AS thread, slice.name, depth, ts, dur,
                EXTRACT_ARG(slice.arg_set_id, 'args.joules') AS joules
            FROM slice JOIN thread_track ON track_id = thread_track.id
                JOIN thread USING (utid) JOIN process USING (upid)""")
        power = query("""
            SELECT process.name AS process, track.name, ts, value
            FROM counter JOIN process_counter_track AS track ON track_id = track.id
                JOIN process USING (upid)""")
    assert faults == []
    assert len(slices) > 300
    # Perfetto shows a last backslash as it is escaped, and nests spans of no length in each other.
    assert Counter(
        (*lane, name.replace(r"\u005c", "\\"), start, length, length and depth)
        for *lane, name, depth, start, length, _ in slices
    ) == Counter(
        (s.process, s.thread, s.path[-1], s.start, s.end - s.start, depth if s.end > s.start else 0)
        for s in ours.slices
        for depth in [len(s.path) - 1]
    )
    steps = [
        joules for process, _, name, *_, joules in slices if (process, name) == ("rank 1", "step")
    ]
    assert sorted(steps) == pytest.approx([250, 750])
    assert sorted(power) == sorted(
        (process, f"{name} watts", *point)
        for (process, name), points in ours.counters.items()
        for point in points
    )


def test_tensorboard_holds_the_readers_scalars(run, export):
    events = EventAccumulator(str(export(run, "tensorboard"))).Reload()
    reader = wattspan.RunReader(run.path)
    expected = {key: (key, 0) for key in reader.scalar_names()}
    expected |= {f"{key}/rank-1": (key, 1) for key in reader.scalar_names(rank=1)}
    assert set(events.Tags()["scalars"]) == set(expected)
    assert {"loss", "timing/tiny", "timing/epoch/rank-1"} < set(expected)
    assert any(tag.startswith("system/") for tag in expected)
    for tag, (key, rank) in expected.items():
        steps, times, values = reader.scalars(key, rank=rank)
        points = events.Scalars(tag)
        assert [point.step for point in points] == list(steps)
        assert [point.wall_time for point in points] == pytest.approx(times, abs=1e-6)
        assert [point.value for point in points] == list(values.astype(np.float32))
    for name, total in reported(run, "total", 0).items():
        assert sum(point.value for point in events.Scalars(f"timing/{name}")) == total


def test_tensorboard_of_one_rank_has_plain_tags(run, export):
    events = EventAccumulator(str(export(run, "tensorboard", "--rank", 1))).Reload()
    assert [point.value for point in events.Scalars("timing/epoch")] == [4, 4]
