"""Several launches a side, on simulated machines whose speed drifts and has busy spells."""

import math
import random

import pytest

from jobs import noisy
from programs import cli, cli_json
from synthetic import START, Run


def launch(runs_dir, run_id, turn, timers, **header):
    process = Run(runs_dir, run_id, start=START + 100 * turn, **header).process()
    now = 0.0
    for durations in zip(*timers.values(), strict=True):
        for name, seconds in zip(timers, durations, strict=True):
            process.span(name, now + 1e-6, now + seconds)
            now += seconds
    process.finish(now)
    return run_id


def sides(base, new):
    pairs = [("--base", run) for run in base] + [("--new", run) for run in new]
    return [word for pair in pairs for word in pair]


def in_turns(runs_dir, base, new):
    """Arguments for launches with these mean seconds a step."""
    rng = random.Random(0)
    return sides(
        *(
            [
                launch(runs_dir, f"{name}{turn}", turn, {"step": noisy(mean, 40, rng, 0.01)})
                for turn, mean in enumerate(means)
            ]
            for name, means in (("a", base), ("b", new))
        )
    )


def test_the_gate_catches_nine_in_ten_on_a_drifting_machine_with_many_timers(runs_dir):
    caught = tripped = 0
    shares = {"forward": 0.3, "backward": 0.5, "data": 0.1, "optimizer": 0.07, "log": 0.03}
    for seed in range(40):
        rng = random.Random(seed)
        drift = iter(noisy(0.01, 15, rng, spread=0.08, memory=0.95))
        runs = {"same": [], "base": [], "slower": []}
        for turn in range(5):
            for name, launches in runs.items():
                step = next(drift) * (1.15 if name == "slower" else 1)
                step *= rng.uniform(1.1, 1.5) if rng.random() < 0.1 else 1
                timers = {
                    timer: noisy(step * share * math.exp(rng.gauss(0, 0.03)), 10, rng)
                    for timer, share in shares.items()
                }
                launches.append(launch(runs_dir, f"{seed}-{name}{turn}", turn, timers))
        status = {
            name: cli(
                "diff",
                *sides(*([runs_dir / run for run in runs[side]] for side in ("base", name))),
                "--fail-above",
                5,
                status=None,
            ).returncode
            for name in ("same", "slower")
        }
        caught += status["slower"] == 1
        tripped += status["same"] != 0
    assert caught >= 36
    assert tripped <= 1


def test_the_noise_is_the_spread_between_launches(runs_dir):
    base, new = [0.010, 0.014, 0.008, 0.012, 0.009], [0.015, 0.008, 0.013, 0.009, 0.012]
    result = cli_json("diff", *in_turns(runs_dir, base, new), "--fail-above", 5)
    (timer,) = result["timers"]
    assert (timer["base"], timer["new"]) == pytest.approx((0.0106, 0.0114), rel=0.01)
    assert timer["verdict"] == result["overall"]["verdict"] == "same"
    assert timer["noise"] > 0.2
    assert result["new"]["launches"] == [f"b{turn}" for turn in range(5)]
    assert cli_json("diff", "a0", "b0")["timers"][0]["verdict"] == "slower"


def test_drift_cancels_in_pairs_whatever_the_order_given(runs_dir):
    base = [0.010, 0.012, 0.014, 0.016, 0.018]
    in_turns(runs_dir, base, [1.03 * seconds for seconds in base])
    arguments = sides(["a3", "a0", "a4", "a1", "a2"], ["b4", "b3", "b2", "b1", "b0"])
    assert cli_json("diff", *arguments, "--fail-above", 5)["overall"]["verdict"] == "slower"


@pytest.mark.parametrize(
    ("base", "new", "status"),
    [([1, 1, 1, 1, 1], [1, 1, 3, 1, 1], 0), ([1, 3, 1, 1, 1], [1.15] * 5, 1)],
)
def test_one_slow_launch_neither_trips_the_gate_nor_hides_a_regression(runs_dir, base, new, status):
    overall = cli_json("diff", *in_turns(runs_dir, base, new), "--fail-above", 5, status=status)[
        "overall"
    ]
    assert overall["without_outliers"] == pytest.approx(new[0] - 1, abs=0.01)


def test_sides_may_differ_in_size_and_a_damaged_launch_is_left_out(runs_dir):
    arguments = in_turns(runs_dir, [1, 1.01, 0.99], [1.3, 1.31])
    (runs_dir / "broken").mkdir()
    (runs_dir / "broken" / "rank0.wsp").write_bytes(b"not a run")
    result = cli_json("diff", *arguments, "--new", runs_dir / "broken", "--fail-above", 5, status=1)
    assert result["overall"]["change"] == pytest.approx(0.305, abs=0.01)
    (warning,) = result["warnings"]
    assert "left out" in warning
    assert "broken" in warning
    assert "broken" in cli("diff", "a0", runs_dir / "broken", status=2).stderr


def test_a_setting_that_varies_within_a_side_is_not_listed(runs_dir):
    for seed in range(4):
        launch(runs_dir, f"r{seed}", seed, {"step": [1] * 5}, config={"seed": seed, "v": seed % 2})
    result = cli_json("diff", *sides(["r0", "r2"], ["r1", "r3"]))
    assert result["config"] == {"v": {"base": 0, "new": 1}}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--base", "a0"], "one --new"),
        (["--base", "a0", "a1", "--new", "b0"], "not both"),
        (["--base", "a0", "--base", "a0", "--new", "b0"], "twice"),
        (["--base", "a0", "--new", "b0", "--new", "absent"], "absent"),
    ],
)
def test_bad_usage(runs_dir, arguments, words):
    in_turns(runs_dir, [1, 1], [1])
    assert words in cli("diff", *arguments, status=2).stderr
