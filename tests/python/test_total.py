"""wattspan total, against energies that are known exactly."""

import json
import math
import random
import shutil

import pytest
from pytest import approx

from programs import cli, cli_json
from synthetic import ESTIMATED, PER_PROCESS, START, UNCOUNTED, Run
from wattspan import _compare


def process_of(runs_dir, run_id, start=0, **header):
    return Run(runs_dir, run_id, start=START + start, **header).process()


def hours(total):
    return {device["model"]: device["hours"] * 3600 for device in total["devices"]}


def test_eight_trials_at_once_count_their_cpu_once(runs_dir):
    for trial in range(8):
        process = process_of(runs_dir, f"trial{trial}", trial, config={"odd": trial % 2})
        process.channel("package-0", 100)
        process.channel("core", 60, flags=UNCOUNTED)
        process.channel("gpu0", 200, device=f"GPU-{trial}", model="A100")
        (process.crash if trial == 7 else process.finish)(10)
    total = cli_json("total", runs_dir, "trial3", "--carbon", 360, "--price", 0.36, "--pue", 1.5)
    joules = 17 * 100 + 80 * 200
    figures = [total[key] for key in ("runs", "seconds", "joules", "kwh", "carbon_grams", "cost")]
    assert figures == approx([8, 80, joules, joules / 3.6e6, joules * 1.5e-4, joules * 1.5e-7])
    assert hours(total) == approx({"A100": 80, "CPU": 17})
    assert (total["estimated"], total["energy_coverage"], total["warnings"]) == (False, 1, [])
    for words in ("8 runs (1 crashed)", "8 × A100", "4.92 Wh", "all measured", "counted once"):
        assert words in total["statement"]
    assert cli_json("total", "--where", "odd=1")["joules"] == approx(16 * 100 + 40 * 200)
    unknown = [math.nan] * 3
    assert json.loads(_compare.total(sorted(runs_dir.iterdir()), *unknown)) == cli_json("total")


@pytest.mark.parametrize("seed", range(8))
def test_the_total_is_the_true_energy(runs_dir, seed):
    """Each second of a device counts if any rank of any run had a reading of it."""
    rng = random.Random(seed)
    devices = ["node0", "node1", "GPU-a", "GPU-b", "GPU-c"]
    watts = {device: [rng.randrange(50, 300) for _ in range(100)] for device in devices}
    read, used = set(), set()
    for number in range(6):
        start = rng.randrange(15) if seed % 4 else 15 * number
        run = Run(runs_dir, f"run{number}", world_size=2, host=rng.choice(devices[:2]))
        length, ranks = rng.randrange(4, 12), rng.choice([1, 2])
        for rank in range(ranks):
            process = run.process(rank, start=START + start)
            for device in (run.header["host"], rng.choice(devices[2:])):
                failing = rng.randrange(1, 20) if ranks == 1 else None
                levels = [
                    (t, None if t == failing else watts[device][start + t]) for t in range(length)
                ]
                if device.startswith("GPU"):
                    process.channel("gpu0", levels, device=device)
                else:
                    process.channel("package-0", levels)
                read |= {(device, start + t) for t, level in levels if level}
                used |= {(device, start + t) for t, _ in levels}
            process.finish(length)
    total = cli_json("total")
    assert total["joules"] == approx(sum(watts[device][t] for device, t in read), rel=1e-6)
    assert sum(hours(total).values()) == approx(len(used))


def test_estimates_add_and_the_statement_says_what_is_missing(runs_dir):
    for name in "ab":
        process = process_of(runs_dir, name)
        flags = ESTIMATED | PER_PROCESS
        process.channel("cpu-estimate", 1, device="process-1", flags=flags, model="CPU time")
        process.finish(7)
    process = process_of(runs_dir, "gpu")
    process.channel("gpu0", 2)
    process.fail(7)
    process_of(runs_dir, "dark").finish(7)
    shutil.copytree(runs_dir / "a", runs_dir / "copy-of-a")
    (runs_dir / "broken").mkdir()
    (runs_dir / "broken" / "x.wsp").write_text("not a run file")
    total = cli_json("total")
    assert [total[key] for key in ("runs", "joules", "energy_coverage")] == approx([4, 28, 0.75])
    assert (total["estimated"], total["carbon_grams"], total["cost"]) == (True, None, None)
    for words in (
        "3.89 mWh was measured",
        "3.89 mWh was estimated (CPU time)",
        "missing for 25.0% of the runs' time, which includes 1 run with no energy",
        "CPU's energy is missing for 1 run",
        "1 run that could not be read",
    ):
        assert words in total["statement"]
    assert "dark" in total["warnings"][0] and "x.wsp" in total["warnings"][1]
    assert "~7.78 mWh" in cli("total").stdout
    assert "3.89 mWh · 1.48 mg CO2e" in cli("report", "gpu", "--carbon", 380).stdout
    dark = cli_json("total", "dark", "--carbon", 380)
    assert (dark["joules"], dark["kwh"], dark["carbon_grams"]) == (None, None, None)


def test_one_log_of_several_runs_counts_once(runs_dir, tmp_path):
    log = tmp_path / "meter.csv"
    log.write_text("timestamp,power_w\n" + "".join(f"{START + t},100\n" for t in range(-1, 20)))
    for name, start in (("a", 0), ("b", 5)):
        process_of(runs_dir, name, start).finish(10)
        cli("attach", name, log)
    total = cli_json("total")
    assert total["joules"] == approx(1500)
    assert "read from power logs" in total["statement"]


def test_bad_input(runs_dir):
    assert "no runs" in cli("total", status=2).stderr
    process_of(runs_dir, "a", config={"lr": 1}).finish(1)
    assert "No run matches lr=2" in cli("total", "--where", "lr=2", status=2).stderr
    assert "lr" in cli("total", "--where", "rate=2", status=2).stderr
    assert "absent" in cli("total", "absent", status=2).stderr
    assert "--pue" in cli("total", "--pue", 0.5, status=2).stderr
