"""How a run's energy is divided among devices, ranks, tracks and spans."""

import random
from collections import Counter

import numpy as np
import pytest
from pytest import approx

from programs import cli, cli_json
from synthetic import ESTIMATED, PER_PROCESS, START, SYNC, UNCOUNTED, Run


def figures(report, key):
    return {"/".join(row["path"]): row[key] for row in report["timers"]}


def assert_adds_up(report):
    parts = sum(figures(report, "self_joules").values()) + report["untimed"]["joules"]
    counted = [row["joules"] or 0 for row in report["channels"] if row["counted"]]
    assert parts == approx(report["joules"]) == sum(counted)


def test_a_shared_device_counts_once(runs_dir):
    run = Run(runs_dir, world_size=4)
    for number in range(4):
        rank = run.process(number)
        rank.span("step", 0, 5)
        rank.channel("package-0", 100)
        rank.channel("core", 60, flags=UNCOUNTED, inside="package-0")
        rank.finish(10)
    report = cli_json("report")
    assert (report["joules"], report["timers"][0]["joules"]) == approx((1000, 500))
    channels = [
        (row["name"], row["counted"], row["samples"], row["seconds"], row["watts"])
        for row in report["channels"]
    ]
    assert channels == [("package-0", True, 101, 10, 100), ("core", False, 101, 10, 60)]
    assert cli_json("report", "--rank", 3)["joules"] == approx(250)
    assert_adds_up(report)


def test_a_helper_shares_while_it_runs_beside_a_rank(runs_dir):
    run = Run(runs_dir)
    rank = run.process()
    rank.span("train", 0, 10)
    helper = run.process(job="eval", start=START + 8)
    helper.span("eval/score", 0, 4)
    for process, end in [(rank, 10), (helper, 4)]:
        process.channel("gpu0", 100)
        process.finish(end)
    report = cli_json("report")
    assert (report["ranks"], report["attempts"], report["seconds"]) == (1, 1, 12)
    assert figures(report, "joules") == approx({"train": 900, "eval/score": 300})
    assert report["untimed"] == approx({"seconds": 0, "joules": 0})


@pytest.mark.parametrize("inner_measures", [True, False])
def test_a_wrapper_takes_only_what_no_rank_uses(runs_dir, inner_measures):
    run = Run(runs_dir)
    wrapper = run.process(role=2, project="command")
    wrapper.channel("gpu0", 100)
    wrapper.finish(10)
    assert [cli_json("report")[key] for key in ("ranks", "project")] == [1, "command"]
    rank = run.process(start=START + 2, project="mnist")
    rank.span("train", 0, 6)
    if inner_measures:
        rank.channel("gpu0", 100)
    rank.finish(6)
    report = cli_json("report")
    assert [report[key] for key in ("ranks", "project", "energy_coverage")] == [1, "mnist", 1]
    assert figures(report, "joules") == approx({"train": 600})
    assert report["untimed"] == approx({"seconds": 4, "joules": 400})


@pytest.mark.parametrize("ranks", [1, 2])
def test_ranks_use_the_wrappers_estimate_until_their_own_begin(runs_dir, ranks):
    """As under `--auto`, where a rank is dated back to the start of its process."""
    run = Run(runs_dir, world_size=ranks)
    flags = ESTIMATED | PER_PROCESS
    wrapper = run.process(role=2)
    wrapper.channel("cpu-estimate", [(0, 20), (5, 1)], device="process-w", flags=flags)
    wrapper.finish(12)
    for number in range(ranks):
        rank = run.process(number, start=START + 1)
        rank.span("startup", 0, 4)
        rank.span("train", 4, 10)
        rank.channel("cpu-estimate", 10, device=f"process-{number}", flags=flags, first=4)
        rank.finish(10)
    report = cli_json("report")
    assert figures(report, "joules") == approx({"startup": 80, "train": 60 * ranks})
    assert report["untimed"]["joules"] == approx(20 + 7)
    assert (report["energy_coverage"], report["warnings"]) == (1, [])
    assert_adds_up(report)


def test_estimates_add_up_and_are_marked(runs_dir):
    run = Run(runs_dir, world_size=2)
    for number in range(2):
        rank = run.process(number)
        rank.span("step", 0, 10)
        rank.channel("cpu-estimate", 10, device=f"process-{number}", flags=ESTIMATED | PER_PROCESS)
        rank.finish(10)
    report = cli_json("report")
    assert (report["joules"], report["energy_source"]) == (approx(200), "estimated")
    assert cli("report").stdout.count("~200 J") == 3
    assert "estimated" in cli("ls").stdout


def test_a_channel_inside_another_process_s_counts_only_outside_it(runs_dir):
    run = Run(runs_dir, world_size=2)
    outer, inner = run.process(0), run.process(1)
    outer.channel("module", 300, kind="platform")
    inner.channel("gpu0", 100, inside="module")
    outer.finish(6)
    inner.finish(10)
    report = cli_json("report")
    assert (report["joules"], report["energy_coverage"]) == approx((6 * 300 + 4 * 100, 1))
    assert_adds_up(report)


def test_gpu_spans_take_their_gpu_s_energy_when_it_was_drawn(runs_dir):
    rank = Run(runs_dir).process()
    rank.span("step", 0, 10)
    rank.gpu_span("forward", host=(1, 1.1), gpu=(2, 4))
    rank.gpu_span("backward", host=(2.5, 2.6), gpu=(4, 8))
    rank.channel("gpu0", [(0, 50), (2, 200), (4, 300), (8, 50)])
    rank.channel("gpu1", 7)
    rank.channel("cpu", 10)
    rank.finish(10)
    report = cli_json("report")
    assert figures(report, "clock") == {
        "step": "host",
        "step/forward": "gpu",
        "step/backward": "gpu",
    }
    assert figures(report, "total") == {"step": 10, "step/forward": 2, "step/backward": 4}
    own = {"step": 370, "step/forward": 400, "step/backward": 1200}
    assert figures(report, "self_joules") == approx(own)
    assert figures(report, "joules") == approx({**own, "step": 1970})


@pytest.mark.parametrize(("flags", "cautioned"), [(0, True), (SYNC, False)])
def test_caution_for_host_timers_given_gpu_joules(runs_dir, flags, cautioned):
    rank = Run(runs_dir).process()
    rank.timer("step", flags)
    rank.span("step", 0, 10)
    rank.channel("gpu0", 100)
    rank.finish(10)
    assert ("no sync" in cli("report").stdout) == cautioned


def test_no_source_is_null_and_says_how_to_get_one(runs_dir):
    rank = Run(runs_dir).process()
    rank.span("step", 0, 10)
    rank.channel("gpu0", None, first=0.003)
    rank.note("rapl", "Run chmod to read RAPL.")
    rank.finish(10)
    report = cli_json("report")
    row = report["timers"][0]
    assert report["joules"] is report["energy_source"] is report["untimed"]["joules"] is None
    assert row["joules"] is row["self_joules"] is report["channels"][0]["joules"] is None
    text = cli("report").stdout
    assert "--power-log" in text and "Run chmod" in text and "0 J" not in text


def test_what_is_missing_and_for_how_long(runs_dir):
    run = Run(runs_dir, world_size=4)
    for number in range(4):
        rank = run.process(number)
        rank.span("early", 0, 6)
        rank.span("late", 6, 10)
        if number == 0:
            rank.channel("gpu0", [(0, 100), (6, None)], failed=40)
        rank.finish(10)
    report = cli_json("report")
    assert (report["joules"], report["energy_coverage"]) == approx((600, 0.15))
    assert figures(report, "joules") == {"early": approx(600), "late": None}
    text = " ".join(report["warnings"])
    assert "ranks 1-3" in text and "gpu0 has no readings for 4.00 s" in text
    assert "40 samples failed" in text
    assert_adds_up(report)


def test_a_prompt_first_sample_leaves_nothing_out(runs_dir):
    rank = Run(runs_dir).process()
    rank.span("first", 0.001, 0.002)
    rank.channel("cpu", 100, first=0.004, last=0.997)
    rank.finish(1)
    report = cli_json("report")
    assert (report["joules"], report["energy_coverage"]) == (approx(99.3), 1)
    assert report["timers"][0]["joules"] == approx(0.1, rel=0.05)
    assert report["timers"][0]["coarse"] and not report["warnings"]


def test_counter_against_power(runs_dir):
    rank = Run(runs_dir).process()
    rank.channel("gpu0", 100, flags=4, counter_joules=1000, power_joules=850)
    rank.channel("gpu1", 100, flags=4, counter_joules=1000, power_joules=950)
    rank.finish(10)
    (warning,) = cli_json("report")["warnings"]
    assert warning.startswith("gpu0") and "The counter was used" in warning


TICKS = 200  # of 0.1 s


def random_track(generator, process, track):
    """Writes spans that may overlap, and returns the paths that are open in each tick."""
    open_spans, ticks = [], []
    for tick in range(TICKS + 1):
        choice = generator.random()
        while open_spans and (tick == TICKS or choice < 0.3):
            index = generator.randrange(len(open_spans)) if choice < 0.05 else -1
            path, start = open_spans.pop(index)
            process.span(path[-1], start / 10, tick / 10, track=track)
            choice = 0.5
        if choice > 0.75 and tick < TICKS and len(open_spans) < 4:
            parent = open_spans[-1][0] if open_spans else ()
            open_spans.append(((*parent, generator.choice("abc")), tick))
        ticks.append(["/".join(path) for path, _ in open_spans])
    return ticks


@pytest.mark.parametrize("seed", range(12))
def test_random_runs_against_a_tick_by_tick_model(runs_dir, seed):
    generator = random.Random(seed)
    run = Run(runs_dir, world_size=2, frame_seconds=generator.choice([0.3, 2, 50]))
    package = [generator.randrange(20, 200) for _ in range(2 * TICKS)]
    starts = [0, generator.randrange(TICKS)]
    joules, own, busy, self_time = Counter(), Counter(), Counter(), Counter()
    for number, start in enumerate(starts):
        rank = run.process(number, start=START + start // 10)
        start = starts[number] = start // 10 * 10
        rank.channel("cpu", [(tick / 10, package[start + tick]) for tick in range(TICKS)])
        tracks = [random_track(generator, rank, track) for track in range(1 + seed % 4)]
        rank.finish(TICKS / 10)
        for tick in range(TICKS):
            users = sum(0 <= start + tick - other // 10 * 10 < TICKS for other in starts)
            energy = package[start + tick] / 10 / users
            innermost = [track[tick][-1] for track in tracks if track[tick]]
            takers = innermost[:1] if tracks[0][tick] else innermost
            for path in takers:
                own[path] += energy / len(takers)
            for path in {path for track in tracks for path in track[tick]}:
                joules[path] += energy
                busy[path] += (number == 0) / 10
            self_time.update(innermost * (number == 0))

    report = cli_json("report")
    assert report["joules"] == approx(np.sum(package[: TICKS + starts[1]]) / 10)
    assert figures(report, "joules") == approx(joules)
    assert figures(report, "self_joules") == approx({path: own[path] for path in joules})
    for row in cli_json("report", "--rank", 0)["timers"]:
        path = "/".join(row["path"])
        assert row["share"] * report["seconds"] == approx(busy[path])
        assert row["self"] == approx(self_time[path] / 10)


@pytest.mark.parametrize("seed", range(6))
def test_folding_changes_nothing_under_steady_power(runs_dir, seed):
    reports = []
    for folded in (False, True):
        rank = Run(runs_dir, f"folded-{folded}").process()
        random_track(random.Random(seed), rank, 0)
        rank.channel("cpu", 100)
        for start in [2.05, 3.05, 11.05][: 3 * folded]:
            rank.fold(start, start + 1)
        rank.finish(TICKS / 10)
        reports.append(cli_json("report", rank.path.parent))
    for key in ("calls", "total", "self", "share", "joules", "self_joules"):
        assert figures(reports[1], key) == approx(figures(reports[0], key)), key
    assert reports[1]["untimed"] == approx(reports[0]["untimed"])
