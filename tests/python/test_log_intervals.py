"""Logs whose rows stand for an interval or a whole run."""

import random
from datetime import datetime, timezone

import pytest
from pytest import approx

from power_logs import EPOCH, SAMPLES, counted, energy_of, refusal_of, table, timed, warned
from programs import cli, cli_json
from synthetic import START, Run
from wattspan import analyze

KWH = 3.6e6
ZEUS = "start_time,window_name,elapsed_time,gpu0_energy"
CODECARBON = "timestamp,run_id,duration,emissions,energy_consumed,country_name,region"


def codecarbon(rows, origin=EPOCH):
    """Each row is its end in seconds, its run, its duration and its joules."""
    lines = []
    for end, run, seconds, joules in rows:
        stamp = f"{datetime.fromtimestamp(origin + end, timezone.utc):%Y-%m-%dT%H:%M:%S}"
        lines.append((stamp, run, seconds, 0.1, joules / KWH, "Atlantis", "north"))
    return table(CODECARBON, lines)


@pytest.mark.parametrize(
    ("header", "rows", "joules", "seconds"),
    [
        ("epoch,duration,energy_j", ["1,9,100", "2,4,200", "3,4,300"], 600, 17),
        ("epoch,duration_s,energy_j", ["1,9,100", "2,10,110", "3,11,120"], 330, 30),
        ("epoch,duration_ms,power_w", ["1,2000,100", "2,1000,50"], 250, 3),
        ("epoch,time,energy_j", ["1,9.5,900", "2,8.5,800", "3,9,850"], 2550, 27),
        ("epoch,time,power,energy", ["1,10,50,500", "2,8,100,800", "3,9,100,900"], 2200, 27),
        ("epoch,duration,energy_wh", ["1,0:01:00,1", "2,0:00:30,0.5"], 5400, 90),
        ("model,duration_s,energy_j", ["a,12.5,1000"], 1000, 12.5),
        ("phase,elapsed_s,energy_j", ["a,30,100", "b,10,200", "c,20,300"], 600, 60),
        ("phase,duration,energy_j", ["a,3,10", "b,1,20", "c,2,5", "Total,6,35"], 35, 6),
        ("run,duration,energy_j", ["a,1,10", "b,2,20", "c,3,30"], 60, 6),
        ("epoch,gpu,duration,energy_j", ["1,0,5,50", "1,1,5,40", "2,0,4,60", "2,1,4,30"], 180, 9),
        ("start,end,energy_j", ["0,10,100", "15,20,200"], 300, 15),
        ("start_time,end_time,mean_power_w", [f"{EPOCH},{EPOCH + 4},50"], 200, 4),
        ("epoch,elapsed,energy_j", ["1,10,900", "2,20,800", "3,30,850"], 2550, 30),
        ("", ["epoch=1 time=9.5s energy=900J", "epoch=2 time=8.5s energy=950J"], 1850, 18),
        ("epoch,duration,energy_j", ["1,10,100", "2,20,220", "3,30,360"], 680, 60),
        ("epoch,time_s,energy_j,power_w", ["1,10,100,10", "2,11,110,10", "3,12,120,10"], 330, 33),
        # Cumulative rows.
        ("epoch,duration,energy_j", [f"{i},{4 * i},{40 * i}" for i in range(1, 9)], 320, 32),
        ("epoch,elapsed,energy_j", ["1,10,900", "2,20,1700", "3,30,2600"], 2600, 30),
        ("run,duration,energy_j", ["a,5,50", "a,10,100", "b,5,40", "b,10,90"], 190, 20),
        ("epoch,duration,cumulative_energy_j", ["1,5,50", "2,4,90", "3,5,140"], 140, 14),
        ("epoch,duration,power_w,energy_j", ["1,5,10,50", "2,4,10,90", "3,5,10,140"], 140, 14),
        ("epoch,duration,power_w,energy_j", ["1,5,10,7050", "2,4,10,7090", "3,5,10,7140"], 90, 9),
    ],
)
def test_a_row_with_a_duration_holds_its_own_energy(header, rows, joules, seconds):
    result = energy_of(table(header, rows))
    assert (result["joules"], result["seconds"]) == approx((joules, seconds)), result


@pytest.mark.parametrize("stamped_at_start", [False, True])
@pytest.mark.parametrize("column", ["energy_j", "power_w"])
def test_a_clock_places_the_rows(stamped_at_start, column):
    rows = [
        (EPOCH + start + (0 if stamped_at_start else length), length, 1000 // divisor)
        for start, length in [(0.5, 10), (10.5, 50), (60.5, 5), (100.5, 20)]
        for divisor in [length if column == "power_w" else 1]
    ]
    log = table(f"timestamp,duration_s,{column}", rows)
    result = energy_of(log)
    assert (result["joules"], result["seconds"], result["warnings"]) == (approx(4000), 85, [])
    assert energy_of(log, "--start", 5, "--end", 90)["joules"] == approx(2500)


@pytest.mark.parametrize(
    ("header", "rows", "joules"),
    [
        ("duration,power_w", ["60,100"] * 4, 300),
        ("duration_ms,power_w", ["3,100", "2,100", "4,100", "2,100"], 300),
        ("step_time,power_w", ["0.9,100", "0.7,100", "0.8,100", "0.7,100"], 300),
        ("duration,power_w", ["1,100", "2,100", "3,100", "4,100"], 300),
        ("interval_s,power_w,energy_j", [f"1,100,{100 * i}" for i in range(1, 5)], 300),
        ("latency,energy_j", [f"0.{i % 3 + 1},{9e6 + 100 * i}" for i in range(12)], 1100),
    ],
)
def test_samples_beside_some_duration_stay_samples(header, rows, joules):
    assert energy_of(timed(header, rows))["joules"] == approx(joules)


def test_durations_that_fill_the_clock_make_intervals():
    log = timed("elapsed_ms,power_w", ["1004,100", "998,200", "1001,300", "997,400"])
    assert energy_of(log)["joules"] == approx(999.1)


@pytest.mark.parametrize("name", ["duration", "elapsed_time"])
def test_what_can_be_a_clock_is_one(name):
    log = table(f"{name},power_w,energy_j", [(t, 10, 10 * t) for t in range(1, 6)])
    assert energy_of(log)["joules"] == 40
    assert energy_of(table(f"{name},power_w", [(t, 10) for t in [1, 2, 3] * 2]))["joules"] == 40


@pytest.mark.parametrize(
    ("log", "assumed", "by_flag"),
    [
        (timed("energy_j", [100, 110, 130]), 30, {"per-row": 340, "cumulative": 130}),
        (timed("energy_j", [5, 9, 4, 8, 3, 9, 2]), 35, {"per-row": 40, "counter": 14}),
        (timed("energy_j", [7, 7, 7]), 0, {"per-row": 21}),
        (
            table("epoch,duration_s,energy_j", ["1,9,100", "2,4,110", "3,4,130"]),
            340,
            {"counter": 30, "cumulative": 130},
        ),
    ],
)
def test_a_guess_between_counter_and_rows_is_told_and_has_a_flag(log, assumed, by_flag):
    result = energy_of(log)
    assert result["joules"] == approx(assumed)
    assert f"--energy {next(iter(by_flag))}" in warned(result)
    for kind, joules in by_flag.items():
        chosen = energy_of(log, "--energy", kind)
        assert chosen["joules"] == approx(joules) and "--energy" not in warned(chosen)
    assert "per-row" in refusal_of(log, "--energy", "rows")


@pytest.mark.parametrize(
    ("header", "values"),
    [("epoch", [1500, 800, 810]), ("epoch", [790, 800, 810]), ("batch", [900, 800, 810])],
)
def test_the_suggested_period_gives_every_rows_energy(header, values):
    log = table(f"{header},energy_j", enumerate(values))
    assert "--period" in refusal_of(log)
    assert energy_of(log, "--period", 4)["joules"] == approx(sum(values))


def test_a_row_with_no_duration_or_reading_is_reported():
    result = energy_of(table("epoch,duration_s,energy_j", ["1,5,50", "2,,70", "3,4,", "4,3,30"]))
    assert (result["joules"], result["seconds"]) == (approx(80), 8)
    assert "line 3" in warned(result) and "line 4" in warned(result)


@pytest.mark.parametrize(
    ("rows", "joules", "seconds"),
    [
        ([(10, "a", 10, 50)], 50, 10),
        ([(10, "a", 10, 50), (20, "a", 20, 90), (20, "a", 20, 90)], 90, 20),
        ([(90, "b", 10, 70), (10, "a", 10, 50)], 120, 20),
        ([(0, "a", 0.25, 5), (0, "b", 0.5, 6), (1, "c", 0.25, 7)], 18, 1),
        ([(10, "", 10, 50), (20, "", 20, 90), (90, "", 30, 100)], 190, 50),
        ([(10, "a", 10, 50), (15, "a", 3, 80)], 80, 15),
        ([(10, "a", 10, 50), (40, "a", 10, 20)], 70, 20),
    ],
    ids=["one", "flushed", "backwards", "brief", "no ids", "task", "id used again"],
)
def test_codecarbon(rows, joules, seconds):
    result = energy_of(codecarbon(rows))
    assert (result["joules"], result["seconds"]) == approx((joules, seconds))
    assert (counted(result), result["warnings"]) == (["energy_consumed"], [])


def test_codecarbon_runs_that_went_on_at_once_add_up():
    log = codecarbon([(10, "a", 10, 50), (15, "b", 10, 70), (20, "a", 20, 90), (25, "b", 20, 170)])
    result = energy_of(log)
    assert (result["joules"], result["seconds"]) == approx((260, 25))
    assert "overlap" in warned(result)
    assert energy_of(log, "--start", 5, "--end", 10)["watts"] == approx(12)


@pytest.mark.parametrize("short", [1, 2, 3])
def test_codecarbon_leaves_out_its_empty_cells_when_it_appends(short):
    lines = codecarbon([(10 * i, i, 10, 50) for i in range(3)]).splitlines()
    lines[-short:] = [line.removesuffix(",north") for line in lines[-short:]]
    assert energy_of(table("", lines))["joules"] == approx(150)


def test_inner_windows_say_when_the_outer_ones_energy_was_drawn():
    log = table(ZEUS, ["102,step,2,600", "105,step,1,400", "100,epoch,10,1700"])
    result = energy_of(log)
    assert (result["joules"], result["seconds"]) == approx((1700, 10))
    assert "nest" in warned(result)
    watts = [energy_of(log, "--start", t, "--end", t + 1)["watts"] for t in (0, 2, 5, 9)]
    assert watts == approx([100, 300, 400, 100])


@pytest.mark.parametrize("seed", range(8))
def test_any_windows_on_one_device_count_its_time_once(seed):
    chance = random.Random(seed)
    windows = [(chance.randrange(200), chance.choice([1, 2, 5, 30])) for _ in range(40)]
    seconds = len({t for start, length in windows for t in range(start, start + length)})
    result = energy_of(table(ZEUS, [(start, "w", length, 7 * length) for start, length in windows]))
    assert (result["joules"], result["seconds"]) == approx((7 * seconds, seconds))


def test_more_windows_than_the_head_and_the_memory_pages_hold():
    steps = [(f"{EPOCH + i / 10:.1f}", "step", 0.1, 20) for i in range(140_000)]
    assert not energy_of(table(ZEUS, steps))["warnings"]
    result = energy_of(table(ZEUS, [*steps, (EPOCH, "all", 15_000, 3e6)]))
    assert (result["joules"], result["seconds"]) == approx((3e6, 15_000))


def test_powermetrics_counts_each_line_of_a_sample_once():
    result = cli_json("energy", SAMPLES / "powermetrics.txt", "--channel", "GPU Power")
    assert (result["joules"], result["seconds"]) == approx((2.5, 1.25))


def test_the_python_api():
    path = SAMPLES / "codecarbon.csv"
    assert analyze.energy(path) == approx(0.011 * KWH)
    assert analyze.avg_power(path) == approx(0.011 * KWH / 211.25)
    assert analyze.PowerLog(path).energy(end=60.25) == approx(0.002 * KWH)
    assert analyze.PowerLog(path, energy="per-row").energy() == approx(0.013 * KWH)


@pytest.mark.parametrize(
    "log",
    [
        table(ZEUS, [(START, "low", 4, 400), (START + 4, "high", 5, 1500), (START, "a", 10, 2000)]),
        table(ZEUS, [(704, "high", 5, 1500), (700, "all", 9, 1900)]),
        codecarbon([(-50, "x", 20, 999), (4, "a", 4, 400), (9, "a", 9, 1900)], START),
        table("epoch,duration,energy_j", ["1,4,400", "2,5,1500"]),
    ],
    ids=["Zeus", "Zeus's monotonic clock", "CodeCarbon", "epochs"],
)
def test_intervals_join_a_run(runs_dir, tmp_path, log):
    run = Run(runs_dir)
    rank = run.process(0)
    rank.span("low", 0, 4)
    rank.span("high", 4, 9)
    rank.finish(10)
    path = tmp_path / "log.csv"
    path.write_text(log)
    joined = cli_json("report", "--power-log", path, "--tz", "UTC")
    cli("attach", run.id, path, "--tz", "UTC")
    for report in (joined, cli_json("report")):
        joules = {row["name"]: row["joules"] for row in report["timers"]}
        assert joules == approx({"low": 400, "high": 1500})
