"""The work that a run counted: in the report, its timers and the exports."""

import csv
import io
import json
import random
from collections import Counter

import numpy as np
import pytest
from pytest import approx

import wattspan
from programs import cli, cli_json
from synthetic import GIVEN_UP, START, Run


def totals(report):
    return {unit: figures["total"] for unit, figures in report["work"].items()}


def timers_work(report):
    return {"/".join(row["path"]): row["work"] for row in report["timers"]}


def serving(runs_dir):
    run = Run(runs_dir)
    rank = run.process()
    rank.count(0.5, tokens=4000)
    for start in (1, 5):
        request = rank.span("request", start, start + 3, metadata={"batch": 8})
        rank.span("decode", start + 1, start + 2)
        rank.count(start + 1.5, tokens=60_000)
        rank.count(start + 2.5, queries=0.25)
        rank.annotate(request, start + 2.6, {"batch": 8, "finish": "length"})
    rank.channel("gpu0", 38.44)
    rank.finish(10)
    return run.path


def test_the_header_gives_each_units_rate_and_energy(runs_dir):
    path = serving(runs_dir)
    assert cli("report", path).stdout.splitlines()[1:4] == [
        "10.0 s · 384 J measured · 38.4 W",
        "124,000 tokens · 12.4k tokens/s · 3.10 mJ per token",
        "0.500 queries · 0.0500 queries/s · 769 J per query",
    ]
    report = cli_json("report", path)
    tokens = {"total": 124_000, "per_second": 12_400, "joules_per_unit": 0.0031}
    assert report["work"]["tokens"] == approx(tokens)
    assert timers_work(report) == {
        "request": {"tokens": 120_000, "queries": 0.5},
        "request/decode": {"tokens": 120_000},
    }
    assert "groups" not in report


def test_unknown_figures_are_null(runs_dir):
    with wattspan.init("test", energy="off") as run:
        run.count(tokens=5, images=0)
    report = cli_json("report", run.path)
    assert totals(report) == {"tokens": 5, "images": 0}
    assert [unit["joules_per_unit"] for unit in report["work"].values()] == [None, None]
    assert " per " not in cli("report", run.path).stdout.split("\n\n")[0]


def test_ranks_and_attempts_add_up_but_for_steps(runs_dir):
    run = Run(runs_dir, world_size=2)
    for attempt in range(2):
        for number in range(2):
            rank = run.process(rank=number, start=START + 100 * attempt)
            rank.span("step", 1, 2)
            rank.count(1.5, steps=3 + number, tokens=10 + number)
            rank.span("step", 3, None)
            rank.count(3.5, tokens=100)
            rank.count(9, tokens=1e6)  # after its end
            rank.crash(5)
    report = cli_json("report", run.path)
    assert totals(report) == timers_work(report)["step"] == {"tokens": 442, "steps": 6}
    report = cli_json("report", run.path, "--rank", "1")
    assert totals(report) == timers_work(report)["step"] == {"tokens": 222, "steps": 8}


def test_a_users_unit_replaces_the_automatic_one_on_every_rank(runs_dir):
    run = Run(runs_dir, world_size=2)
    for number in range(2):
        rank = run.process(rank=number)
        rank.span("step", 1, 2)
        rank.count(1.2, tokens=512, samples=4, automatic=True)
        if number == 1:
            rank.count(1.4, tokens=300)
        rank.finish(3)
    report = cli_json("report", run.path)
    assert totals(report) == timers_work(report)["step"] == {"tokens": 300, "samples": 8}
    assert totals(cli_json("report", run.path, "--rank", "0")) == {"samples": 4}
    reader = wattspan.RunReader(run.path)
    assert list(reader.spans()["work/tokens"]) == [0, 300]
    assert "system/work/tokens" not in reader.scalar_names()


def test_tallies_and_spans_that_were_given_up_keep_their_work(runs_dir):
    run = Run(runs_dir)
    rank = run.process()
    rank.span("load", 1, 2, ending=GIVEN_UP)
    rank.count(1.5, images=7)
    rank.span("load", 2, 2.5)
    rank.tally(("decode",), 3, calls=2, total=0.5)
    rank.work_tally(("decode",), 3, tokens=5)
    rank.work_tally(("decode",), 4, tokens=6)
    rank.finish(5)
    report = cli_json("report", run.path)
    assert timers_work(report) == {"load": {"images": 7}, "decode": {"tokens": 11}}
    assert list(wattspan.RunReader(run.path).spans()["work/tokens"]) == [0, 11]


@pytest.mark.parametrize("seed", range(8))
def test_work_is_exact_wherever_folds_fall(runs_dir, seed):
    rng = random.Random(seed)
    run = Run(runs_dir)
    rank = run.process()
    expected = Counter()
    for outer in range(6):
        rank.span("outer", 10 * outer + 1, 10 * outer + 9)
        for inner in (2, 4, 6):
            rank.span("inner", 10 * outer + inner, 10 * outer + inner + 1)
    for time in sorted(rng.sample(range(60), 40)):
        amount = rng.randrange(1, 1000)
        rank.count(time + 0.5, tokens=amount)
        expected.update(run=amount, outer=amount * (1 <= time % 10 < 9))
        expected.update(inner=amount * (time % 10 in (2, 4, 6)))
    edges = sorted(rng.sample(range(60), 8))
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        rank.fold(start + 0.25, end + 0.25)
    rank.finish(61)
    report = cli_json("report", run.path)
    found = {row["name"]: row["work"]["tokens"] for row in report["timers"]}
    assert found | {"run": totals(report)["tokens"]} == expected
    spans = wattspan.RunReader(run.path).spans()
    assert {name: spans["work/tokens"][spans["name"] == name].sum() for name in found} == found


def test_a_timers_quantiles(runs_dir):
    durations = np.random.default_rng(0).integers(1, 1000, 300) / 1e6
    run = Run(runs_dir)
    rank = run.process()
    for index, duration in enumerate(durations):
        rank.span("step", index / 100, index / 100 + duration)
    rank.finish(4)
    (row,) = cli_json("report", run.path)["timers"]
    assert [row["p50"], row["p95"], row["p99"]] == approx(np.quantile(durations, [0.5, 0.95, 0.99]))


@pytest.mark.extended
def test_rows_have_a_column_for_each_unit(runs_dir, tmp_path):
    import pyarrow.parquet

    path = serving(runs_dir)
    spans = wattspan.RunReader(path).spans()
    assert list(spans)[-3:] == ["metadata", "work/tokens", "work/queries"]
    assert list(spans["metadata"]) == [None, {"batch": 8, "finish": "length"}] * 2
    cli("export", path, "--format", "parquet", "-o", tmp_path / "spans.parquet")
    table = pyarrow.parquet.read_table(tmp_path / "spans.parquet").to_pydict()
    text = cli("export", path, "--format", "csv", "-o", "-").stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    assert list(rows[0]) == list(table) == ["run_id", *spans]
    assert (
        json.loads(rows[1]["metadata"]) == json.loads(table["metadata"][1]) == spans["metadata"][1]
    )
    for column, amounts in {"work/tokens": [60_000] * 4, "work/queries": [0, 0.25] * 2}.items():
        assert (
            [float(row[column]) for row in rows] == table[column] == list(spans[column]) == amounts
        )


@pytest.mark.extended
def test_the_trace_and_tensorboard_have_the_running_total(runs_dir, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    path = serving(runs_dir)
    _, times, values = wattspan.RunReader(path).scalars("system/work/tokens")
    assert (list(times - START), list(values)) == ([0.5, 2.5, 6.5], [4000, 64_000, 124_000])
    events = json.loads(cli("export", path, "--format", "trace", "-o", "-").stdout)["traceEvents"]
    counter = [event for event in events if event["name"] == "work/tokens"]
    assert [event["args"]["total"] for event in counter] == list(values)
    assert [event["ts"] for event in counter] == [0.5e6, 2.5e6, 6.5e6]
    request = next(event["args"] for event in events if event["name"] == "request")
    assert request["work"] == {"tokens": 60_000, "queries": 0.25}
    assert json.loads(request["metadata"])["finish"] == "length"
    cli("export", path, "--format", "tensorboard", "-o", tmp_path / "logs")
    points = EventAccumulator(str(tmp_path / "logs")).Reload().Scalars("system/work/tokens")
    assert [(point.step, point.value) for point in points] == list(enumerate(values))


def test_the_running_total_goes_on_after_a_resume(runs_dir):
    run = Run(runs_dir)
    for attempt in range(2):
        rank = run.process(start=START + 100 * attempt)
        rank.scalar("loss", 1, 7, 0.5)
        rank.count(1, tokens=10)
        rank.finish(2)
    steps, _, values = wattspan.RunReader(run.path).scalars("system/work/tokens")
    assert (list(steps), list(values)) == ([7, 7], [10, 20])
