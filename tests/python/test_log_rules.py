"""What counts in a log: devices, columns, units, gaps and failed readings."""

import pytest
from pytest import approx

from power_logs import EPOCH, counted, energy_of, refusal_of, table, timed, warned


@pytest.mark.parametrize(
    ("header", "row", "watts", "names"),
    [
        ("cpu_power_w,gpu_power_w,dram_power_w", "10,100,5", 115, 3),
        ("total_power_w,cpu_power_w,gpu_power_w", "120,10,100", 120, 1),
        ("gpu0_w,gpu1_w,total_gpu_w,cpu_w", "40,60,100,10", 110, 2),
        ("power_w,cpu_power_w,gpu_power_w", "110,10,100", 110, 1),
        ("package_w,core_w,uncore_w", "30,20,2", 30, 1),
        ("avg_power_w,power_w,max_power_w,power_limit_w,power_cap", "90,100,200,300,300", 100, 1),
        ("Power Factor,Apparent Power,Reactive Power,Power (kW)", "0.9,500,9,0.45", 450, 1),
        ("gpu_power_mw,gpu_memory_power_mw,gpu_util", "100000,20000,99", 100, 1),
        ("PowerMW,power_state,w/s", "100000,2,7", 100, 1),
        ("drawW,gflops/w,power_save,Pwr Fct", "100,7,1,0.9", 100, 1),
        ("Watts (avg),Leistungsgrenze [W]", "100,300", 100, 1),
        ("outlet1_w,outlet2_w", "10,20", 30, 2),
        ("GPU Power [W],GPU Power [W]", "10,20", 30, 2),
        ("system_power_w,cpu_power_w", "0,20", 20, 1),
        ("reading,temp", "950 mW,40", 0.95, 1),
        ("power", "250000", 250, 1),
        ("value", "25", 25, 1),
    ],
)
def test_a_device_counts_once(header, row, watts, names):
    result = energy_of(timed(header, [row] * 3))
    assert (result["watts"], len(counted(result))) == (approx(watts), names), result


@pytest.mark.parametrize("header", ["heater_w,pump_w", "power_a,power_b", "power_w,cpu_power_w"])
def test_unrelated_columns_need_a_choice(header):
    log = timed(header, ["10,30"] * 3)
    assert "--column" in refusal_of(log)
    assert energy_of(log, "--column", header.split(",")[1].upper())["joules"] == 60
    assert energy_of(log, "--column", "2")["joules"] == 20
    assert energy_of(log, "--column", header)["joules"] == 80
    assert header.split(",")[0] in refusal_of(log, "--column", "other")


def test_units():
    log = timed("power", [10, 10, 10])
    assert "watts were assumed" in warned(energy_of(log))
    assert energy_of(log, "--unit", "kW")["joules"] == 20000
    assert not energy_of(log, "--unit", "W")["warnings"]
    assert energy_of(timed("value", [1, 2, 4]), "--unit", "Wh")["joules"] == 3 * 3600
    assert energy_of(timed("power", ["1 W", "1000 mW", "1 W"]))["joules"] == 2
    assert "--unit" in refusal_of(log, "--unit", "hp")
    assert "--unit" in refusal_of(timed("power_w", [1, 1]), "--unit", "J")


@pytest.mark.parametrize(
    ("name", "joules"),
    [("Energy (W*s)", 2), ("energy_watt_seconds", 2), ("Power (J/s)", 4), ("E (kW·h)", 7.2e6)],
)
def test_units_in_two_parts(name, joules):
    assert energy_of(timed(name, [1, 2, 3]))["joules"] == joules


def test_of_two_names_for_a_device_the_larger_counts():
    result = energy_of(timed("cpu_power_w,package_power_w", ["60,100"] * 3))
    assert result["watts"] == 100 and "--column" in warned(result)


def test_zeus_header_alone_does_not_make_milliwatts():
    rows = [(f"2026-01-01 10:00:0{i}.5", 55.5) for i in range(3)]
    assert energy_of(table("Time,Power", rows))["joules"] == 111


def test_a_counter_wins_and_is_checked():
    agreeing = energy_of(timed("power_w,energy_j", ["100,0", "100,105", "100,210"]))
    assert (agreeing["joules"], agreeing["warnings"]) == (210, [])
    differing = energy_of(timed("power_w,energy_j", ["100,0", "100,80", "100,160"]))
    assert differing["joules"] == 160 and "disagree" in warned(differing)
    stuck = energy_of(timed("power_w,energy_j", ["100,0"] * 3))
    assert stuck["joules"] == 200 and "disagree" in warned(stuck)


@pytest.mark.parametrize(
    ("values", "joules", "warning"),
    [
        ([100, 110, 5, 15], 20, "falls"),
        ([90000, 90010, 0, 90030], 30, "failed"),
        ([100, "", 120], 20, "missing"),
        ([5, 9, 4, 8, 3, 9, 2], 35, "since the row before"),
    ],
)
def test_counters(values, joules, warning):
    result = energy_of(timed("energy_j", values))
    assert result["joules"] == approx(joules) and warning in warned(result)


@pytest.mark.parametrize(
    "failed", ["", "N/A", "[GPU is lost]", "nan", "inf", "-1", "#REF!", "x5", 2**32 - 1]
)
def test_a_failed_reading_is_not_zero(failed):
    result = energy_of(timed("power_w", [100, failed, 200]))
    assert result["joules"] == 300 and "line 3" in warned(result)


@pytest.mark.parametrize(
    ("usual", "step", "is_gap"), [(1, 20, False), (1, 21, True), (0.1, 5, False), (0.1, 5.5, True)]
)
@pytest.mark.parametrize("window", [[], ["--start", 0]])
def test_a_gap_holds_no_energy(usual, step, is_gap, window):
    times = [0, usual, 2 * usual, 2 * usual + step, 3 * usual + step]
    result = energy_of(table("seconds,power_w", [(f"{t:.1f}", 10) for t in times]), *window)
    assert result["seconds"] == approx(3 * usual + (0 if is_gap else step))
    assert result["watts"] == approx(10) and ("gap" in warned(result)) == is_gap


def test_a_counter_runs_on_through_a_gap():
    result = energy_of(table("seconds,energy_j", [(0, 0), (1, 10), (2, 20), (102, 520)]))
    assert result["joules"] == 520 and "500 J" in warned(result)


def test_rows_are_never_sorted():
    result = energy_of(table("time,power_w", [(EPOCH + t, 10) for t in (0, 1, 2, 0, 1)]))
    assert (result["joules"], result["seconds"]) == (30, 3) and "line 5" in warned(result)


@pytest.mark.parametrize(
    ("value", "last", "joules"),
    [
        ("100", "1", 200),
        ("100", "", 200),
        ("100", "90", 295),
        ("100.00", "100.0", 200),
        ("100.00", "100.00", 300),
        ("100.00 W", "100.00", 200),
        ("100.00 W", "100.00 W", 300),
    ],
)
def test_a_last_row_with_no_line_end(value, last, joules):
    result = energy_of(timed("power_w", [value] * 3) + f"{EPOCH + 3},{last}")
    assert result["joules"] == joules and ("torn" in warned(result)) == (joules == 200)


def taking_turns(watts, rounds=8, apart=0.004):
    times = [i + turn * apart for i in range(rounds) for turn in range(len(watts))]
    return [(f"{EPOCH + t:.3f}", watts[i % len(watts)]) for i, t in enumerate(times)]


@pytest.mark.parametrize("apart", [0, 0.004, 0.1])
@pytest.mark.parametrize("watts", [[10, 20], [10, 20, 30, 40], [50] * 8])
def test_turns_are_inferred(watts, apart):
    result = energy_of(table("time,power_w", taking_turns(watts, apart=apart)))
    assert [channel["watts"] for channel in result["channels"]] == approx(watts)
    assert f"{len(watts)} devices" in warned(result)


def test_turns_survive_a_cut_start_and_a_lost_row():
    rows = taking_turns([10, 20, 30], rounds=100)
    result = energy_of(table("time,power_w", rows[1:100] + rows[101:]))
    assert [channel["watts"] for channel in result["channels"]] == approx([10, 20, 30], rel=0.05)


def test_devices_overrides():
    assert (
        len(energy_of(table("time,power_w", taking_turns([10, 20])), "--devices", 1)["channels"])
        == 1
    )
    assert (
        energy_of(table("power_w", ["10", "20"] * 3), "--devices", 2, "--period", 1)["joules"] == 60
    )


def test_what_only_looks_like_turns():
    recordings = [(f"{EPOCH + 3600 * r + i / 10:.1f}", 10) for r in range(3) for i in range(6)]
    assert energy_of(table("time,power_w", recordings))["joules"] == approx(15)
    coarse_clock = energy_of(table("time,power_w", [(EPOCH + i // 4, 100 + i) for i in range(40)]))
    assert len(coarse_clock["channels"]) == 1 and "--devices 4" in warned(coarse_clock)


def test_keys():
    rows = [
        (EPOCH + i, host, gpu, 10 + gpu, 5) for i in range(3) for host in "ab" for gpu in (0, 1)
    ]
    log = table("time,host,gpu,gpu_power_w,cpu_power_w", rows)
    assert energy_of(log)["watts"] == approx(2 * (21 + 5))
    assert energy_of(log, "--channel", "gpu1")["watts"] == approx(22)
    assert energy_of(log, "--channel", "a")["watts"] == approx(26)
    assert "'a gpu0" in refusal_of(log, "--channel", "gpu7")


@pytest.mark.parametrize(("name", "values"), [("index", range(6)), ("gpu", [3, 40, 97, 97, 3, 40])])
@pytest.mark.parametrize("power", ["power_w", "power"])
def test_what_only_looks_like_a_key(name, values, power):
    assert energy_of(timed(f"{name},{power}", [f"{value},10" for value in values]))["joules"] == 50


def test_turns_that_only_the_values_show_are_pointed_out():
    log = table("power.draw [W]", ["250.00 W", "60.00 W", "120.00 W"] * 10)
    assert "--devices 3" in warned(energy_of(log, "--period", 1))


def test_a_key_above_its_labelled_reading():
    lines = [f"GPU: {gpu}\n    SOCKET_POWER: {watts} W" for gpu, watts in [(0, 10), (1, 30)] * 3]
    assert energy_of(table("", lines), "--period", 1)["joules"] == 80


def test_a_torn_row_that_a_spreadsheet_filled_up():
    assert energy_of(timed("power,note", ["100.00 W,", "100.00 W,", "1,"]))["joules"] == 100


@pytest.mark.parametrize(
    ("header", "round_of_rows"),
    [
        ("", "L4, {stamp}.000, 100.25 W, 300.00 W\nL4, {stamp}.002, 49.75 W, 300.00 W"),
        ("", "{stamp}.000, 00000000:01:00.0, 100.00 W\n{stamp}.500, 00000000:02:00.0, 50.00 W"),
        ("time,index,power_w", "{unix},0, 100\n1, 30\n2, 20"),
        ("", "{unix}, 100.00 W\n30.00 W\n20.00 W"),
        ("time,package-0,package-1", "{unix},{count}00000000,{half}0000000"),
    ],
)
def test_what_scripts_write(header, round_of_rows):
    rounds = [
        round_of_rows.format(stamp=f"2026/01/01 10:00:0{i}", unix=EPOCH + i, count=i, half=5 * i)
        for i in range(1, 6)
    ]
    assert energy_of(table(header, rounds))["joules"] == approx(600)


def test_a_header_before_every_round():
    log = "power.draw [W]\n100.00 W\n50.00 W\n" * 3
    assert energy_of(log, "--period", 1)["joules"] == 300
