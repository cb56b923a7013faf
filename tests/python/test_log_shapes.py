"""Logs that are not one plain row for each time: long tables, prefixed lines, screens, sections."""

import pytest
from pytest import approx

from power_logs import EPOCH, counted, energy_of, refusal_of, table, timed, warned


def rounds(header, text, count=5):
    """`text` once a second, with its {unix}, {stamp}, {date} and {i} filled in."""
    return table(
        header,
        [
            text.format(
                unix=EPOCH + i,
                stamp=f"2026/01/01 10:00:{i:02}",
                date=f"Thu Jan  1 10:00:{i:02} 2026",
                i=i,
            )
            for i in range(count)
        ],
    )


SCREEN = """{date}
+-----------------------------------------------------------------------------+
| NVIDIA-SMI 535.1        Driver Version: 535.1        CUDA Version: 12.2     |
| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |
| Fan  Temp  Perf  Pwr:Usage/Cap|         Memory-Usage | GPU-Util  Compute M. |
|===============================+======================+======================|
|   0  Tesla T4            Off  | 00000000:00:04.0 Off |                    0 |
| N/A   50C    P0    60W /  70W |   1000MiB / 15360MiB |     9{i}%      Default |
|   1  Tesla T4            Off  | 00000000:00:05.0 Off |                    0 |
| N/A   40C    P8    40W /  70W |      0MiB / 15360MiB |      0%      Default |
+-------------------------------+----------------------+----------------------+"""

SECTIONS = """==============NVSMI LOG==============
Timestamp                                 : {date}
Attached GPUs                             : 1
GPU 00000000:01:00.0
    GPU Power Readings
        Power Draw                        : 100.00 W
        Current Power Limit               : 300.00 W
    GPU Memory Power Readings
        Power Draw                        : 20.00 W
    Module Power Readings
        Power Draw                        : N/A"""

# Each adds up to 100 W.
SHAPES = {
    "a metric in each row": (
        "time,metric,value,unit",
        "{unix},gpu_power,100 W,W\n{unix},gpu_power_limit,300 W,W\n{unix},fan,40,%",
    ),
    "a sensor in each row": (
        "time,sensor,watts",
        "{unix},power,100\n{unix},power limit,300",
    ),
    "names beside ids": (
        "time,sensor_id,sensor_name,power_w",
        "{unix},7,CPU Package,100\n{unix},8,CPU Cores,80",
    ),
    "srun --label": (
        "0: timestamp, index, power.draw [W]\n1: timestamp, index, power.draw [W]",
        "0: {stamp}.000, 0, 60.00 W\n1: {stamp}.000, 0, 40.00 W",
    ),
    "pdsh": ("", "node1: {stamp}.000, 60.00 W\nnode2: {stamp}.000, 40.00 W"),
    "a list with no quotes": ("time,loads,power_w", "{unix},[1, 2, 3],100"),
    "date above each round": ("", "{date}\npower.draw [W]\n60.00 W\n40.00 W"),
    "date with an offset for a zone": ("", "Thu Jan  1 10:00:0{i} -03 2026\n100.00 W"),
    "a label twice in a line": ("", "{unix} power=60W power=40W"),
    "labels at blanks": ("Starting the monitor", "{unix} Power: 100W"),
    "nvidia-smi's screen": ("", SCREEN),
    "nvidia-smi's sections": ("", SECTIONS),
    "dcgm-exporter": (
        "time,gpu,DCGM_FI_DEV_POWER_USAGE,DCGM_FI_DEV_POWER_MGMT_LIMIT",
        "{unix},0,60,300\n{unix},1,40,300",
    ),
    "jtop": (
        "time,uptime,GPU,Power VDD_SOC,Power VDD_CPU_CV,Power TOT",
        "{stamp},0:10:0{i},9,20000,30000,100000",
    ),
    "Libre Hardware Monitor": (
        ",/intelcpu/0/load/0,/intelcpu/0/power/0,/intelcpu/0/power/1,/gpu-nvidia/0/power/0\n"
        'Time,"CPU Total","CPU Package","CPU Cores","GPU Package"',
        "01/02/2026 10:00:0{i},9,40,30,60",
    ),
    "a round's number beside the key": ("time,id,gpu,power_w", "{unix},{i},0,60\n{unix},{i},1,40"),
    "a model's name under gpu": ("time,gpu,power_w", "{unix},RTX 3090,60\n{unix},RTX 3090,40"),
    "a unit in its own column": ("time,power,unit", "{unix},0.1,kW"),
    "draw and instant with no header": ("", "{stamp}.000, 100.0{i} W, 101.0{i} W"),
    "turbostat with no summaries": (
        "Time_Of_Day_Seconds\tPackage\tPkgWatt",
        "{unix}.1\t0\t60.00\n{unix}.1\t1\t40.00",
    ),
    "ipmitool": (
        "",
        "{date}\n Instantaneous power reading: 100 Watts\n"
        " Average power reading over sample period: 150 Watts",
    ),
    "a row of means": ("time,gpu,power_w", "{unix},0,60\n{unix},1,40\n{unix},mean,50"),
    "a total as device -1": ("time,gpu,power_w", "{unix},0,60\n{unix},1,40\n{unix},-1,100"),
    "a CPU as device -1": ("time,gpu,power_w", "{unix},0,30\n{unix},1,30\n{unix},-1,40"),
    "zones within zones": (
        "time,zone,power_w",
        "{unix},intel-rapl:0,100\n{unix},intel-rapl:0:0,50",
    ),
    "a board and its chip": (
        "Date,Time,Total Graphics Power [W],Total Board Power [W],CPU Package Power [W]",
        "1.1.2026,10:00:0{i},50,70,30",
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes(shape):
    result = energy_of(rounds(*SHAPES[shape]))
    assert result["joules"] == approx(400, rel=1e-3), result


def test_a_list_of_readings_is_quoted_in_the_refusal():
    assert "'[10, 20]'" in refusal_of(timed("power_w,temp", ['"[10, 20]",40'] * 3))


def test_models_that_go_round_are_turns():
    log = table("name, power.draw [W]", ["NVIDIA L4, 60.00 W", "NVIDIA A10, 40.00 W"] * 5)
    assert energy_of(log, "--period", 1)["joules"] == 400


def test_one_odd_name_is_no_round():
    assert energy_of(timed("name,power.draw [W]", ["*L4*,10"] + ["L4,10"] * 30))["joules"] == 300


def test_two_hosts_in_one_log_are_pointed_out():
    log = rounds("time,index,power_w", "{unix},0,60\n{unix},1,60\n{unix},0,40\n{unix},1,40")
    assert "hosts" in warned(energy_of(log))


def test_a_coarse_clock_that_starts_within_a_second():
    rows = [(EPOCH + i // 4, 100 + i * 7 % 5 * (i % 3)) for i in range(2, 60)]
    assert len(counted(energy_of(table("time,power_w", rows)))) == 1


def test_bursts_that_skip_seconds_are_no_coarse_clock():
    rows = [(EPOCH + i // 2 * 5, 100 + i // 2) for i in range(20)]
    assert len(counted(energy_of(table("time,power_w", rows)))) == 2


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("gpu_num,power_w", 0, 1),
        ("cuda_device,power_w", 0, 1),
        ("meter_id,power_w", 7, 9),
        ("device_name,power_w", "desk", "rack"),
        ("name,power.draw [W]", "L4", "A10"),
        ("pci.bus,power.draw [W]", "0x3B", "0xAF"),
    ],
)
def test_devices_at_even_steps(header, first, second):
    log = rounds(f"time,{header}", f"{{unix}}.0,{first},60\n{{unix}}.5,{second},40")
    assert energy_of(log)["joules"] == approx(400)


def test_an_unknown_column_in_step_with_the_values_is_pointed_out():
    log = rounds("time,name,power_w", "{unix}.0,a,60\n{unix}.5,b,40", count=10)
    assert "--devices 2" in warned(energy_of(log))


@pytest.mark.parametrize("header", ["power_w", "gpu0,gpu1"])
def test_a_sampler_that_stalls_is_one_device(header):
    columns = header.split(",")
    rows = [(f"{EPOCH + i / 5 + i // 10:.1f}", *[100 + i / 100] * len(columns)) for i in range(80)]
    assert len(energy_of(table(f"time,{header}", rows))["channels"]) == len(columns)


@pytest.mark.parametrize("between", [[], [50, 50]], ids=["at once", "by way of idle"])
def test_rows_on_both_sides_of_each_change_are_one_device(between):
    rows = []
    for second, watts in enumerate([80, 250, 320, 140] * 10):
        rows.append((f"{EPOCH + second}.000000", watts))
        for at, level in enumerate([watts, *between]):
            rows.append((f"{EPOCH + second}.99999{at}", level))
    energy = energy_of(table("time,power_w", rows))
    assert (len(energy["channels"]), energy["warnings"]) == (1, [])
    assert energy["joules"] == approx(7900, rel=1e-4)


@pytest.mark.parametrize("line", ["{}.001 {} Joules {}", "{}.001,{},Joules,{},1000000,100.00,,"])
def test_perf_stat(line):
    events = {"power/energy-pkg/": 90, "power/energy-cores/": 50, "power/energy-ram/": 10}
    rows = [
        line.format(i, f"{joules + i % 2:.2f}", event)
        for i in range(1, 10)
        for event, joules in events.items()
    ]
    assert energy_of(table("", rows))["joules"] == approx(808)


@pytest.mark.parametrize(("name", "watts"), [("power.draw [W]", (50, 50)), ("power_w", (60, 40))])
def test_slow_devices_in_rare_rounds(name, watts):
    rows = [(EPOCH + i // 2 * 60 + i % 2 / 2, watts[i % 2]) for i in range(12)]
    assert energy_of(table(f"time,{name}", rows))["joules"] == approx(30000)


def test_a_changing_number_of_gpus_is_pointed_out():
    rows = [(f"{EPOCH + i}.00{gpu}", 50) for i in range(20) for gpu in range(2 if i < 10 else 4)]
    assert "uneven bursts" in warned(energy_of(table("timestamp,power.draw [W]", rows)))


def test_times_that_a_spreadsheet_cut_to_minutes():
    log = table("timestamp,power.draw [W]", [(f"3/14/2026 10:0{i // 6}", 10) for i in range(30)])
    assert "cut to minutes" in refusal_of(log)
    assert energy_of(log, "--period", 10)["joules"] == 2900
    assert energy_of(log, "--devices", 6)["joules"] == 14400


def test_a_clock_of_two_numbers_is_an_assumption():
    result = energy_of(table("time,watts", [("00:01", 1), ("00:02", 1)]))
    assert result["seconds"] == 60 and "hours and minutes" in warned(result)
