import json
import random

import pytest

from jobs import loop_job, noisy
from programs import cli, cli_json
from synthetic import ESTIMATED, Run
from wattspan import _compare


def steady(seconds, calls=100):
    return noisy(seconds, calls, random.Random(f"{seconds} {calls}"), spread=0.02)


def pair(runs_dir, base, new, **options):
    return loop_job(runs_dir, "base", base, **options), loop_job(runs_dir, "new", new, **options)


def by_name(result):
    return {timer["name"]: timer for timer in result["timers"]}


def gate(base, new, percent=5):
    return cli("diff", base, new, "--fail-above", percent, status=None).returncode


@pytest.mark.parametrize(("spread", "memory"), [(0.02, 0.9), (0.05, 0.8), (0.1, 0.5)])
def test_the_gate_catches_95_of_100_regressions_and_trips_on_at_most_2(runs_dir, spread, memory):
    caught = tripped = 0
    for seed in range(100):
        rng = random.Random(seed)
        shift = 1 + rng.uniform(-0.03, 0.03)
        base, same, slower = (
            loop_job(runs_dir, f"{seed}-{index}", {"step": noisy(mean, 100, rng, spread, memory)})
            for index, mean in enumerate([0.01, 0.01 * shift, 0.0115 * shift])
        )
        caught += gate(base, slower) == 1
        tripped += gate(base, same) != 0
    assert caught >= 95
    assert tripped <= 2


def test_each_verdict_with_the_largest_effect_first(runs_dir):
    runs = pair(
        runs_dir,
        {"a": steady(0.01), "b": steady(0.02), "c": steady(0.05), "old": steady(0.001)},
        {"a": steady(0.02), "b": steady(0.016), "c": steady(0.0501), "fresh": steady(0.002)},
    )
    result = cli_json("diff", *runs)
    assert [(timer["name"], timer["verdict"]) for timer in result["timers"]] == [
        ("a", "slower"),
        ("b", "faster"),
        ("fresh", "added"),
        ("old", "removed"),
        ("c", "same"),
    ]
    timers = by_name(result)
    assert timers["a"]["base"] == by_name(cli_json("report", runs[0]))["a"]["mean"]
    assert timers["a"]["change"] == pytest.approx(timers["a"]["new"] / timers["a"]["base"] - 1)
    assert timers["a"]["effect"] == pytest.approx(1, rel=0.02)
    assert timers["fresh"]["base"] is timers["old"]["new"] is timers["old"]["change"] is None
    assert [result["joules"][key] for key in ("base", "new", "change")] == [None] * 3
    assert json.loads(_compare.diff(*runs)) == result


def test_a_parents_change_is_traced_to_its_child(runs_dir):
    base = {"data": steady(0.01), "work": steady(0.03)}
    runs = pair(runs_dir, base, {**base, "data": steady(0.02)}, outer="step")
    timers = by_name(cli_json("diff", *runs))
    assert timers["step"]["cause"] == timers["data"]["path"] == ["step", "data"]
    assert timers["data"]["cause"] is timers["work"]["cause"] is None
    assert "slower, due to data" in cli("diff", *runs).stdout


def test_a_cause_is_followed_down_the_tree_and_may_be_more_calls(runs_dir):
    for run_id, layers in (("base", 2), ("new", 3)):
        process = Run(runs_dir, run_id).process()
        for step in range(10):
            process.span("step", step, step + 0.2 + layers / 10)
            process.span("model", step + 0.1, step + 0.11 + layers / 10)
            for layer in range(layers):
                process.span("layer", step + 0.105 + layer / 10, step + 0.2 + layer / 10)
        process.finish(10)
    timers = by_name(cli_json("diff", "base", "new"))
    assert timers["step"]["cause"] == ["step", "model", "layer"]
    assert timers["layer"]["verdict"] == "same"
    assert "layer's number of calls" in cli("diff", "base", "new").stdout


@pytest.mark.parametrize("calls", [30, 3000])
def test_runs_of_different_lengths_compare_per_call(runs_dir, calls):
    runs = pair(
        runs_dir, {"step": steady(0.05)}, {"step": steady(0.05, calls)}, watts=100, set_up=2
    )
    result = cli_json("diff", *runs, "--fail-above", 5)
    assert result["timers"][0]["verdict"] == result["joules"]["verdict"] == "same"
    assert result["joules"]["same_work_change"] == pytest.approx(0, abs=0.01)
    assert result["joules"]["new"] == pytest.approx(200 + 5 * calls, rel=0.01)


@pytest.mark.parametrize("warm_up", [[3.0], [0.5, 0.2, 0.1, 0.08]])
def test_warm_up_neither_trips_the_gate_nor_hides_a_regression(runs_dir, warm_up):
    warm, cold, slower = (
        loop_job(runs_dir, name, {"step": durations}, watts=100)
        for name, durations in {
            "warm": steady(0.05),
            "cold": warm_up + steady(0.05, 100 - len(warm_up)),
            "slower": steady(0.0575),
        }.items()
    )
    assert (gate(warm, cold), gate(cold, slower)) == (0, 1)
    (timer,) = cli_json("diff", warm, cold)["timers"]
    assert (timer["base_warm_up"], timer["new_warm_up"]) == (0, len(warm_up))


def test_a_hiccup_neither_trips_the_gate_nor_hides_a_regression(runs_dir):
    base = loop_job(runs_dir, "base", {"step": steady(0.01)})
    for seconds, status in ((0.01, 0), (0.0115, 1)):
        durations = steady(seconds)
        durations[40] = 0.5
        new = loop_job(runs_dir, f"new{status}", {"step": durations})
        (timer,) = cli_json("diff", base, new, "--fail-above", 5, status=status)["timers"]
        assert timer["change"] > 0.4
        assert timer["without_outliers"] == pytest.approx(seconds / 0.01 - 1, abs=0.015)


def test_too_few_calls_are_said_to_be_so(runs_dir):
    runs = pair(runs_dir, {"epoch": [1, 1.01, 1]}, {"epoch": [2, 2.01, 2]})
    (timer,) = cli_json("diff", *runs, "--fail-above", 5)["timers"]
    assert (timer["verdict"], timer["too_few"], timer["noise"]) == ("same", True, None)
    assert "too few calls to tell" in cli("diff", *runs).stdout


def test_the_gate_minds_its_limit_and_not_small_timers(runs_dir):
    base = {"work": steady(0.1), "tiny": steady(0.0002)}
    runs = pair(runs_dir, base, {"work": steady(0.12), "tiny": steady(0.0008)})
    assert (gate(*runs, 15), gate(*runs, 25), gate(*reversed(runs))) == (1, 0, 0)
    assert by_name(cli_json("diff", *runs))["tiny"]["verdict"] == "slower"
    assert "Failed: " in cli("diff", *runs, "--fail-above", 15, status=1).stdout


@pytest.mark.parametrize("calls", [100, 250])
@pytest.mark.parametrize(("flags", "status"), [(0, 1), (ESTIMATED, 0)])
def test_more_measured_power_trips_the_gate(runs_dir, calls, flags, status):
    base = loop_job(runs_dir, "base", {"step": steady(0.05)}, watts=100, flags=flags)
    new = loop_job(runs_dir, "new", {"step": steady(0.05, calls)}, watts=120, flags=flags)
    result = cli_json("diff", base, new, "--fail-above", 5, status=status)
    assert result["joules"]["same_work_change"] == pytest.approx(0.2, abs=0.01)
    (timer,) = result["timers"]
    assert (timer["verdict"], timer["joules"]["verdict"]) == ("same", "hungrier")


def test_energy_outside_timers_trips_the_gate(runs_dir):
    base = loop_job(runs_dir, "base", {"step": steady(0.05)}, watts=100)
    new = loop_job(runs_dir, "new", {"step": steady(0.05)}, watts=100, rest=0.02)
    assert gate(base, new) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"watts": 300, "flags": ESTIMATED},
        {"watts": 300, "kind": "cpu"},
        {"watts": 300, "last": 2},
        {},
    ],
)
def test_energies_of_different_sources_are_not_compared(runs_dir, options):
    base = loop_job(runs_dir, "base", {"step": steady(0.05)}, watts=100)
    new = loop_job(runs_dir, "new", {"step": steady(0.05)}, **options)
    result = cli_json("diff", base, new, "--fail-above", 5)
    assert result["joules"]["change"] is result["timers"][0]["joules"]["change"] is None
    assert "sources differ" in result["warnings"][0]
    assert "sources differ" in cli("diff", base, new).stdout


def test_folded_calls_count(runs_dir):
    for run_id, seconds in (("base", 0.001), ("new", 0.0015)):
        process = Run(runs_dir, run_id).process()
        for call in range(1000):
            process.span("tick", call / 500, call / 500 + seconds)
        for tenth in range(1, 20):
            process.fold(tenth / 10, tenth / 10 + 0.1)
        process.finish(2)
    (timer,) = cli_json("diff", "base", "new")["timers"]
    assert (timer["verdict"], timer["new_calls"]) == ("slower", 1000)
    assert timer["change"] == pytest.approx(0.5)


def test_names_stay_text_in_markdown(runs_dir):
    name = "a|b <img> [x](y) `c` *d* @team _e_ data_wait"
    runs = pair(runs_dir, {name: steady(0.01)}, {name: steady(0.02)})
    lines = cli("diff", *runs, "--markdown").stdout.splitlines()
    titles, rule, row = (line for line in lines if line.startswith("|"))
    assert row.replace("\\|", "").count("|") == titles.count("|") == rule.count("|")
    assert r"a\|b &lt;img&gt; \[x\](y) \`c\` \*d\* @<!---->team \_e\_ data_wait" in row
    assert "**slower**" in row


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["base"], "two runs"),
        (["base", "absent"], "absent"),
        (["base", "base", "--fail-above", "-1"], "at least 0"),
        (["base", "base", "--fail-above", "many"], "many"),
        (["base", "base", "--json", "--markdown"], "not both"),
    ],
)
def test_bad_usage(runs_dir, arguments, words):
    loop_job(runs_dir, "base", {"step": [1]})
    assert words in cli("diff", *arguments, status=2).stderr
