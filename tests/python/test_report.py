"""The call tree, statuses, attempts and the commands, on runs whose figures are known."""

import json
import os
import pty
import subprocess
import time

import numpy as np
import pytest
from pytest import approx

from programs import WATTSPAN, cli, cli_json
from synthetic import GIVEN_UP, START, TASK, Run


def rows(report):
    return {"/".join(row["path"]): row for row in report["timers"]}


def training(runs_dir, run_id="synthetic", **header):
    run = Run(runs_dir, run_id, **header)
    rank = run.process()
    for epoch in range(2):
        start = 1 + 4 * epoch
        rank.span("epoch", start, start + 4, step=epoch)
        rank.span("load", start, start + 1, step=epoch)
        rank.span("step", start + 1, start + 3.5, step=epoch)
        rank.scalar("loss", 1.0, epoch, start + 4)
    rank.span("load", 9, 9.5)
    rank.channel("package-0", 100)
    rank.finish(10)
    return run


def test_tree_has_a_row_for_each_place(runs_dir):
    report = cli_json("report", training(runs_dir, name="base").path)
    assert [(row["path"], row["parent"], row["calls"]) for row in report["timers"]] == [
        (["epoch"], None, 2),
        (["epoch", "step"], "epoch", 2),
        (["epoch", "load"], "epoch", 2),
        (["load"], None, 1),
    ]
    epoch = {"mean": 4, "p95": 4, "total": 8, "self": 1, "share": 0.8, "joules": 800}
    assert {key: report["timers"][0][key] for key in epoch} == approx(epoch)
    assert report["untimed"] == approx({"seconds": 1.5, "joules": 150})
    facts = {"id": "synthetic", "project": "test", "name": "base", "status": "finished"}
    facts |= {"seconds": 10, "ranks": 1, "joules": 1000, "joules_per_step": 500}
    facts |= {"energy_source": "measured", "energy_coverage": 1, "dropped": 0, "damaged": 0}
    assert {key: report[key] for key in facts} == facts
    assert report["open"] == report["findings"] == report["warnings"] == []


def test_text_report(runs_dir):
    assert cli("report", training(runs_dir, name="base").path).stdout == (
        "test / base  finished  synthetic\n"
        "10.0 s · 1.00 kJ measured · 100 W · 500 J per step\n\n"
        "timer      calls    mean     p95   total    self  share              energy\n"
        "epoch          2  4.00 s  4.00 s  8.00 s  1.00 s  80.0%  ████████     800 J\n"
        "  step         2  2.50 s  2.50 s  5.00 s  5.00 s  50.0%  █████        500 J\n"
        "  load         2  1.00 s  1.00 s  2.00 s  2.00 s  20.0%  ██           200 J\n"
        "load           1  500 ms  500 ms  500 ms  500 ms   5.0%  ▌           50.0 J*\n"
        "(untimed)                         1.50 s          15.0%  █▌           150 J\n\n"
        "channel     energy   mean  source\n"
        "package-0  1.00 kJ  100 W  measured\n\n"
        "* coarse: too short for readings that resolve 100 ms, so its joules are mostly\n"
        "  a share by time.\n"
        "Unresolved: the watts of load: power hardly varies.\n"
    )


def on_terminal(columns, *arguments):
    reader, writer = pty.openpty()
    subprocess.run(["stty", "cols", str(columns)], stdin=writer, check=True)
    command = subprocess.Popen([WATTSPAN, *arguments], stdout=writer)
    os.close(writer)
    output = b""
    with pytest.raises(OSError):
        while True:
            output += os.read(reader, 4096)
    os.close(reader)
    assert command.wait() == 0
    return output.decode()


def test_fits_a_terminal_and_names_stay_text(runs_dir, monkeypatch):
    rank = Run(runs_dir, name="\x1b]0;title\x07").process()
    rank.span("a/rather/long/name/for/a/timer", 0, 5)
    rank.span("x" * 200, 1, 2)
    rank.span("rest", 5, 10)
    rank.channel("gpu0", [(0, 100), (3, None)])
    rank.finish(10)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[1m" in on_terminal(80, "report")
    monkeypatch.setenv("NO_COLOR", "1")
    text = on_terminal(80, "report")
    assert "\x1b" not in text and "\\x1b]0;title" in text
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(("calls", "tolerance"), [(7, 1e-12), (10_000, 1e-12), (10_001, 0.01)])
def test_p95(runs_dir, calls, tolerance):
    durations = np.random.default_rng(calls).integers(1_000, 900_000, calls) / 1e9
    rank = Run(runs_dir).process()
    for index, duration in enumerate(durations):
        rank.span("call", index / 1000, index / 1000 + duration)
    rank.finish(11)
    assert cli_json("report")["timers"][0]["p95"] == approx(np.quantile(durations, 0.95), tolerance)


def test_overlapping_spans_keep_their_durations(runs_dir):
    rank = Run(runs_dir).process()
    rank.span("a", 0, 4)
    rank.span("b", 3, 9)
    for track in (1, 2):
        rank.span("fetch", track, track + 5, track=track, kind=TASK)
    rank.finish(10)
    report = cli_json("report")
    figures = {
        path: (row["total"], row["self"], row["share"]) for path, row in rows(report).items()
    }
    assert figures == {"a": (4, 3, 0.4), "a/b": (6, 6, 0.6), "fetch": (10, 10, 0.6)}
    assert report["untimed"] == {"seconds": 1, "joules": None}


def test_a_span_given_up_is_no_call(runs_dir):
    rank = Run(runs_dir).process()
    rank.span("half", 0, 2, ending=GIVEN_UP)
    rank.span("epoch", 2, 10, ending=GIVEN_UP)
    rank.span("step", 3, 4)
    rank.channel("cpu", 10)
    rank.finish(10)
    report = cli_json("report")
    assert {path: row["calls"] for path, row in rows(report).items()} == {
        "epoch": 0,
        "epoch/step": 1,
    }
    assert report["untimed"] == approx({"seconds": 9, "joules": 90})


def test_folds_and_tallies_keep_calls_and_totals(runs_dir):
    rank = Run(runs_dir).process()
    rank.span("epoch", 0, 10)
    for index in range(100):
        rank.span("step", index / 10, index / 10 + 0.05)
    rank.fold(2, 4)
    rank.fold(6, 7, dropped=True)
    rank.tally(["epoch", "step"], 9, calls=5, total=0.25)
    rank.finish(10)
    report = cli_json("report")
    step = rows(report)["epoch/step"]
    assert (step["calls"], step["total"], report["dropped"]) == (105, approx(5.25), 15)
    assert step["p95"] == approx(0.05, rel=0.01)
    assert "15 spans" in report["warnings"][0]


def test_crashed_run_says_where_each_rank_was(runs_dir):
    run = Run(runs_dir, world_size=2)
    for number, inner in enumerate(["all_reduce", "load"]):
        rank = run.process(number)
        rank.span("epoch", 1)
        rank.span("done", 1, 2)
        rank.span(inner, 2 + number)
        rank.channel("cpu", 10)
        rank.crash(6)
    report = cli_json("report")
    assert report["status"] == "crashed"
    assert [(row["rank"], row["name"], row["seconds"]) for row in report["open"]] == [
        (0, "epoch", 5),
        (0, "all_reduce", 4),
        (1, "epoch", 5),
        (1, "load", 3),
    ]
    assert (rows(report)["epoch"]["calls"], rows(report)["epoch"]["mean"]) == (0, None)
    assert rows(report)["epoch"]["joules"] == approx(50)
    assert "rank 1 was in epoch (5.00 s) > load (3.00 s)" in cli("report").stdout
    assert [row["rank"] for row in cli_json("report", "--rank", 1)["open"]] == [1, 1]


@pytest.mark.parametrize(
    ("endings", "status"),
    [
        (["finish", "crash"], "crashed"),
        (["crash", "fail"], "failed"),
        (["fail", "leave_running"], "running"),
    ],
)
def test_status_over_ranks(runs_dir, endings, status):
    run = Run(runs_dir, world_size=2)
    for number, ending in enumerate(endings):
        getattr(run.process(number), ending)(5)
    run.process(job="eval", start=START + 1).leave_running(2)
    assert cli_json("report")["status"] == status


def test_another_host_is_judged_by_its_heartbeat(runs_dir):
    Run(runs_dir, "fresh", start=time.time() - 100).process().crash(99)
    Run(runs_dir, "stale", start=time.time() - 100).process().crash(10)
    assert cli_json("report", "fresh")["status"] == "running"
    assert cli_json("report", "stale")["status"] == "crashed"


@pytest.mark.parametrize("offset", [0, 0.05, 30, -3600, 3600])
def test_attempts_on_hosts_whose_clocks_differ(runs_dir, offset):
    run = Run(runs_dir, world_size=2)
    for queued, ending in [(0, "crash"), (1000, "finish")]:
        for number in range(2):
            rank = run.process(number, host=f"node{number}", start=START + queued + number * offset)
            rank.span("epoch", 0, 20)
            rank.span("epoch", 20, 50 if ending == "crash" else 40)
            rank.channel("gpu0", 100)
            getattr(rank, ending)(40)
    report = cli_json("report")
    assert (report["status"], report["attempts"], report["open"]) == ("finished", 2, [])
    assert report["seconds"] == approx(80, abs=0.11)
    assert report["joules"] == approx(16_000)
    assert report["timers"][0]["calls"] == 3


def test_a_rank_that_the_first_attempt_lacked_joins_the_second(runs_dir):
    run = Run(runs_dir, world_size=2)
    run.process(0).fail(5)
    run.process(1, start=START + 10, restart=1).finish(5)
    run.process(0, start=START + 11, restart=1).finish(4)
    report = cli_json("report")
    assert (report["attempts"], report["status"], report["seconds"]) == (2, "finished", 10)


def test_agents_that_count_restarts_differently_share_an_attempt(runs_dir):
    run = Run(runs_dir, world_size=2)
    for number, start, restart in [(0, 0, 0), (1, 0, 0), (0, 10, 1), (1, 12, 0)]:
        run.process(number, start=START + start, restart=restart, local_key=f"{number}").finish(1)
    assert cli_json("report")["attempts"] == 2


def test_many_hosts_channels_are_summed_by_name(runs_dir):
    run = Run(runs_dir, world_size=30)
    for number in range(30):
        rank = run.process(number, host=f"node{number}")
        rank.channel("gpu0", 100, period=1)
        rank.finish(1)
    assert "gpu0     30 hosts  3.00 kJ  100 W  measured" in cli("report").stdout


def test_a_wall_clock_that_steps_changes_no_duration(runs_dir):
    rank = Run(runs_dir).process()
    rank.span("epoch", 1, 9)
    rank.step_clock(5, -3600)
    rank.finish(10)
    report = cli_json("report")
    assert (report["seconds"], report["timers"][0]["total"]) == (10, 8)


def test_times_are_the_lowest_rank_s_and_joules_all_ranks(runs_dir):
    run = Run(runs_dir, world_size=3)
    for number in range(3):
        rank = run.process(number)
        rank.span("step", 0, 1 + number)
        if number:
            rank.span("receive", 5, 5 + number)
        rank.channel(f"gpu{number}", 100)
        rank.finish(10)
    figures = {
        arguments: {
            name: (row["total"], round(row["joules"])) for name, row in rows(report).items()
        }
        for arguments in [(), ("--rank", 2)]
        for report in [cli_json("report", *arguments)]
    }
    assert figures[()] == {"step": (1, 600), "receive": (1, 300)}
    assert figures["--rank", 2] == {"step": (3, 300), "receive": (2, 200)}
    assert "3 ranks, from 0 to 2" in cli("report", "--rank", 3, status=2).stderr


def test_finding_a_run(runs_dir):
    assert "no runs" in cli("report", status=2).stderr
    training(runs_dir, "b", name="twin")
    training(runs_dir, "a", name="twin", start=START + 100)
    training(runs_dir, "c", name="single", start=START + 50)
    assert cli_json("report")["id"] == "a"
    assert [cli_json("report", name)["id"] for name in ("b", "single", runs_dir / "c")] == list(
        "bcc"
    )
    assert cli_json("report", "twin")["id"] == "a"
    assert "'other'" in cli("report", "other", status=2).stderr


@pytest.mark.parametrize(
    "arguments",
    [("--rank", "-1"), ("--pue", "0.5"), ("--carbon", "-1"), ("--tz", "UTC"), ("a", "b")],
)
def test_bad_usage(runs_dir, arguments):
    training(runs_dir)
    result = cli("report", *arguments, status=2)
    assert result.stderr and not result.stdout


def test_carbon_and_cost(runs_dir):
    training(runs_dir)
    tariff = ("--carbon", 360, "--price", 0.36, "--pue", 1.5)
    report = cli_json("report", *tariff)
    figures = [report[key] for key in ("joules", "facility_joules", "carbon_grams", "cost")]
    assert figures == approx([1000, 1500, 0.15, 0.00015])
    assert "0.150 g CO2e · cost 0.000150" in cli("report", *tariff).stdout


def test_ls_agrees_with_the_report(runs_dir):
    assert cli_json("ls")["runs"] == []
    training(runs_dir, "whole", start=START + 5)
    rank = Run(runs_dir, "dead").process()
    rank.span("step", 0, 3.5)
    rank.channel("cpu", 10)
    rank.crash(4)
    (runs_dir / "broken").mkdir()
    (runs_dir / "broken" / "x.wsp").write_text("not a run file")
    (runs_dir / "stray.txt").touch()
    listed = cli_json("ls")
    assert [run["id"] for run in listed["runs"]] == ["dead", "whole"]
    for run in listed["runs"]:
        report = cli_json("report", run["id"])
        assert all(run[key] == report[key] for key in ("status", "seconds", "joules", "ranks"))
    result = cli("ls")
    assert "x.wsp" in result.stderr and "x.wsp" in listed["errors"][0]
    assert result.stdout.splitlines()[1].split()[-4:] == ["4.00", "s", "40.0", "J"]


def test_watch_follows_a_run_to_its_end(runs_dir):
    rank = Run(runs_dir).process()
    rank.span("epoch", 0, 8)
    for index in range(8):
        rank.span("step", index, index + 0.5)
    rank.channel("cpu", [(0, 10), (3, 20)])
    rank.leave_running(2.2)
    command = [WATTSPAN, "report", "--watch", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher:
        reports = map(json.loads, watcher.stdout)
        assert [row["name"] for row in next(reports)["open"]] == ["epoch", "step"]
        rank.leave_running(5.7)
        followed = next(report for report in reports if report["seconds"] == 5.7)
        for row, afresh in zip(followed["timers"], cli_json("report")["timers"], strict=True):
            assert {**row, "path": 0, "work": 0} == approx({**afresh, "path": 0, "work": 0})
        rank.finish(10)
        assert list(reports)[-1] == cli_json("report")
    assert watcher.returncode == 0
