"""`report --by KEY`."""

import asyncio
import random
import threading
import time
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

import wattspan
from programs import cli, cli_json
from synthetic import GIVEN_UP, TASK, THREAD, Run


def by_value(report, name="request"):
    return {group["value"]: group for group in report["groups"] if group["name"] == name}


def assert_groups_add_up(report):
    assert report["groups"]
    for row in report["timers"]:
        groups = [group for group in report["groups"] if group["path"] == row["path"]]
        if not groups:
            continue
        for figure in ("calls", "total", "joules"):
            assert sum(group[figure] or 0 for group in groups) == approx(row[figure] or 0)
        assert sum((Counter(group["work"]) for group in groups), Counter()) == row["work"]


def with_metadata(runs_dir, metadata):
    run = Run(runs_dir)
    rank = run.process()
    for index, each in enumerate(metadata):
        rank.span("request", index / 100, index / 100 + 0.005, metadata=each)
    rank.channel("gpu0", 100)
    rank.finish(len(metadata) / 100)
    return run.path


def test_a_row_for_each_value_and_one_for_the_rest(runs_dir):
    run = Run(runs_dir)
    rank = run.process()
    for start, end, batch in [(0, 2, 16), (2, 3, 2), (3, 7, 16), (7, 8, None)]:
        rank.span("request", start, end, metadata={"batch": batch} if batch else {"other": 1})
        rank.count(start + 0.5, tokens=100 * (batch or 1))
    rank.span("idle", 8, 9)
    rank.channel("gpu0", 100)
    rank.finish(10)
    report = cli_json("report", run.path, "--by", "batch")
    assert [group["value"] for group in report["groups"]] == [2, 16, None]
    figures = {"calls": 2, "mean": 3, "p50": 3, "p95": 3.9, "p99": 3.98, "total": 6, "joules": 600}
    large = by_value(report)[16]
    assert {key: large[key] for key in figures} == approx(figures)
    assert (large["path"], large["work"]) == (["request"], {"tokens": 3200})
    assert large["per_second"] == approx({"tokens": 3200 / 6})
    assert large["joules_per_unit"] == approx({"tokens": 600 / 3200})
    assert_groups_add_up(report)
    assert (
        "timer    batch   calls    mean     p50     p95     p99   total  energy"
        "  tokens/s  per token\n"
        "request  2           1  1.00 s  1.00 s  1.00 s  1.00 s  1.00 s   100 J"
        "       200     500 mJ\n"
    ) in cli("report", run.path, "--by", "batch").stdout


def shared_joules(requests, energy_until):
    """Each stretch between two edges goes in equal parts to the requests that cover it."""
    joules = Counter()
    for first, last in pairwise(sorted({edge for _, *edges in requests for edge in edges})):
        covering = [batch for batch, start, end in requests if start <= first and last <= end]
        for batch in covering:
            joules[batch] += (energy_until(last) - energy_until(first)) / len(covering)
    return joules


@pytest.mark.parametrize("seed", range(6))
def test_overlapping_calls_share_each_instant(runs_dir, seed):
    rng = random.Random(seed)
    run = Run(runs_dir)
    rank = run.process()
    requests = []
    for track in range(1, 6):
        edges = sorted(edge / 100 for edge in rng.sample(range(1, 1000), 12))
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            batch = rng.choice([1, 2, 4, None])
            kind = THREAD if track % 2 else TASK
            span = rank.span("request", start, end, track=track, kind=kind)
            if batch:
                rank.annotate(span, (start + end) / 2, {"batch": batch})
            requests.append((batch, start, end))
    rank.channel("gpu0", 100)
    rank.finish(10)
    report = cli_json("report", run.path, "--by", "batch")
    joules = {value: group["joules"] for value, group in by_value(report).items()}
    assert joules == approx(shared_joules(requests, lambda time: 100 * time))
    assert_groups_add_up(report)


def serve_on_threads(run):
    def serve(batch):
        for _ in range(3):
            with run.timer("request", metadata={"batch": batch}):
                time.sleep(0.02 * batch)
                run.count(tokens=10 * batch)

    threads = [threading.Thread(target=serve, args=(batch,)) for batch in (1, 2, 2, 4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def serve_on_tasks(run):
    async def serve(batch):
        for _ in range(3):
            async with run.timer("request") as timer:
                await asyncio.sleep(0.02 * batch)
                run.count(tokens=10 * batch)
                timer.annotate(batch=batch)

    async def serve_all():
        await asyncio.gather(*map(serve, (1, 2, 2, 4)))

    asyncio.run(serve_all())


@pytest.mark.parametrize("serve", [serve_on_threads, serve_on_tasks])
def test_joules_a_token_match_a_power_log(serve, tmp_path):
    with wattspan.init("test", energy="off") as run:
        serve(run)
    plain = cli_json("report", run.path)
    # Power climbs by 400 W a second from 50 W, so it matters when each request ran.
    origin = plain["start"] - 0.1
    times = np.arange(0, plain["seconds"] + 0.3, 0.002)
    log = tmp_path / "power.csv"
    log.write_text("time,watts\n" + "".join(f"{origin + t:.6f},{50 + 400 * t}\n" for t in times))

    def energy_until(unix):
        return 50 * (unix - origin) + 200 * (unix - origin) ** 2

    spans = wattspan.RunReader(run.path).spans()
    batches = [each["batch"] for each in spans["metadata"]]
    ends = spans["start"] + spans["duration"]
    joules = shared_joules(list(zip(batches, spans["start"], ends, strict=True)), energy_until)
    report = cli_json("report", run.path, "--by", "batch", "--power-log", log)
    found = {value: group["joules_per_unit"]["tokens"] for value, group in by_value(report).items()}
    assert found == approx({1: joules[1] / 30, 2: joules[2] / 120, 4: joules[4] / 120}, rel=0.01)
    whole = energy_until(plain["start"] + plain["seconds"]) - energy_until(plain["start"])
    assert report["work"]["tokens"]["joules_per_unit"] == approx(whole / 270, rel=0.01)
    assert_groups_add_up(report)


def test_ranks_folds_and_unfinished_spans_add_up(runs_dir):
    run = Run(runs_dir, world_size=2)
    for number in range(2):
        rank = run.process(rank=number)
        rank.span("request", 0, 3, metadata={"batch": 1})
        rank.span("decode", 1.2, 1.4)
        rank.count(1.3, tokens=1)
        rank.fold(1, 2)
        rank.span("request", 3.2, 3.7)
        rank.count(3.5, tokens=10)
        rank.fold(3.1, 4)
        rank.span("request", 5, 6, metadata={"batch": 2}, ending=GIVEN_UP)
        rank.count(5.5, tokens=100)
        rank.span("request", 7, None, metadata={"batch": 4 + number})
        rank.count(8, tokens=1000)
        rank.channel("gpu0", 100, device=f"GPU-{number}")
        rank.crash(9)
    report = cli_json("report", run.path, "--by", "batch")
    found = {v: (g["calls"], g["joules"], g["work"]["tokens"]) for v, g in by_value(report).items()}
    assert found == {
        1: approx((1, 600, 2)),
        4: approx((0, 200, 1000)),
        5: approx((0, 200, 1000)),
        None: approx((1, 100, 220)),
    }
    assert_groups_add_up(report)
    assert_groups_add_up(cli_json("report", run.path, "--by", "batch", "--rank", "1"))


def test_gpu_timed_calls_have_their_metadata_and_work(runs_dir):
    run = Run(runs_dir)
    rank = run.process()
    # The GPU ends the first call after the host does, and the second before.
    for batch, host, gpu in [(1, (1, 2), (1.5, 4)), (2, (5, 7), (5.5, 6.5))]:
        rank.gpu_span("request", host, gpu)
        rank.annotate(rank.tracks[0].spans[-1], host[0] + 0.2, {"batch": batch})
        rank.count(host[0] + 0.3, tokens=batch)
    rank.channel("gpu0", 100, device="GPU-0", kind="gpu")
    rank.finish(10)
    report = cli_json("report", run.path, "--by", "batch")
    found = {v: (g["total"], g["joules"], g["work"]["tokens"]) for v, g in by_value(report).items()}
    assert found == {1: approx((2.5, 250, 1)), 2: approx((1, 100, 2))}
    assert list(wattspan.RunReader(run.path).spans()["metadata"]) == [{"batch": 1}, {"batch": 2}]


def test_values_keep_their_type_and_stay_text(runs_dir):
    values = [8, 8.0, "8", 0.5, -3, True, [1, 2], 'é\x1b[2J"😀', None]
    path = with_metadata(runs_dir, [{"a": {"größe": 0}, "größe": value} for value in values])
    groups = cli_json("report", path, "--by", "größe")["groups"]
    assert [(group["value"], group["calls"]) for group in groups[:3]] == [(-3, 1), (0.5, 1), (8, 2)]
    assert sorted(repr(group["value"]) for group in groups[3:]) == sorted(
        repr(value) for value in ["8", *values[5:]]
    )
    assert [group["calls"] for group in cli_json("report", path, "--by", "a.größe")["groups"]] == [
        9
    ]
    assert 'é\\x1b[2J"😀' in cli("report", path, "--by", "größe").stdout


def test_groups_beyond_the_limit_join_the_rest(runs_dir):
    path = with_metadata(runs_dir, [{"id": number} for number in range(1200)])
    report = cli_json("report", path, "--by", "id")
    assert [group["value"] for group in report["groups"]] == [*range(1000), None]
    assert any("1,000 groups" in warning and "200" in warning for warning in report["warnings"])
    assert_groups_add_up(report)
    assert len(cli("report", path, "--by", "id").stdout.splitlines()) < 70


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ([{"batch": 1}, {"finish": "end"}], "'batch', 'finish'"),
        ([None], "no span has any metadata"),
    ],
)
def test_an_unknown_key_names_those_that_exist(runs_dir, metadata, message):
    result = cli("report", with_metadata(runs_dir, metadata), "--by", "size", status=2)
    assert "'size'" in result.stderr
    assert message in result.stderr
    assert result.stdout == ""
