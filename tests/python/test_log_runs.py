"""Several runs in one log, and text that spans lines or is no table."""

import json

import pytest
from pytest import approx

from power_logs import EPOCH, counted, energy_of, refusal_of, table, timed, warned


@pytest.mark.parametrize("name", ["run", "run_id", "Run Name", "experiment", "job_id"])
@pytest.mark.parametrize("second_start", [EPOCH + 5, EPOCH])
def test_the_time_between_two_runs_holds_no_energy(name, second_start):
    rows = [(1, EPOCH + i, 10) for i in range(3)] + [(2, second_start + i, 30) for i in range(3)]
    result = energy_of(table(f"{name},time,power_w", rows))
    assert (result["joules"], result["seconds"], result["warnings"]) == (80, 4, [])


def test_runs_part_every_devices_counter():
    rows = [
        (EPOCH + t, "ab"[t // 1500], gpu, 10 * t + 9000 * (t // 1500))
        for t in range(3000)
        for gpu in (0, 1)
    ]
    assert energy_of(table("time,run,gpu,energy_j", rows))["joules"] == approx(4 * 14990)


def test_runs_that_alternate_are_channels():
    rows = [(run, EPOCH + i, watts) for i in range(5) for run, watts in [("a", 10), ("b", 30)]]
    log = table("run,time,power_w", rows)
    result = energy_of(log)
    assert (result["joules"], counted(result)) == (160, ["a", "b"])
    assert energy_of(log, "--channel", "b")["joules"] == 120


def test_a_run_that_only_numbers_the_samples():
    assert energy_of(timed("run,power_w", [f"{i},10" for i in range(5)]))["joules"] == 40


@pytest.mark.parametrize(
    ("first", "second", "watts"),
    [
        ("system.gpu.0.powerWatts", "system.gpu.process.0.powerWatts", 100),
        ("system.gpu.0.powerWatts", "system.gpu.process.1.powerWatts", 250),
        ("a - system/gpu.process.0.powerWatts", "a - system/gpu.process.1.powerWatts", 250),
        ("a - system/gpu.0.powerWatts", "b - system/gpu.process.0.powerWatts", 250),
        ("system.gpu.0.powerWatts/l:node1", "system.gpu.0.powerWatts/l:node2", 250),
    ],
)
def test_wandb_counts_each_gpu_of_each_run_once(first, second, watts):
    assert energy_of(timed(f"{first},{second}", ["100,150"] * 2))["watts"] == watts


def test_a_long_wandb_run_name_keeps_its_metric():
    header = f"Relative Time (Process),{'lr-0.001-' * 20} - system/gpu.0.powerWatts"
    result = energy_of(table(header, ["15,100", "30,100"]))
    assert (result["joules"], result["warnings"]) == (1500, [])


@pytest.mark.parametrize("fraction", ["250", "250000", "250000000", "_250000"])
@pytest.mark.parametrize("between", ["", "T"])
def test_compact_stamps(between, fraction):
    first, last = f"20260101{between}095959", f"20260101{between}100001"
    log = table(
        "timestamp,power_w", [(first + fraction.replace("25", "75"), 10), (last + fraction, 10)]
    )
    assert energy_of(log)["joules"] == 15


@pytest.mark.parametrize("note", ["a\nb", "a\r\n\r\nb", 'a ""b""\n', f"a\n{EPOCH},x,999\nb"])
@pytest.mark.parametrize("count", [3, 30_000])
def test_a_quoted_line_break_keeps_its_row(note, count):
    rows = ["x,0"] * (count - 2) + [f'"{note}",100', "x,0"]
    result = energy_of(timed('"a\nnote",power_w', rows))
    assert (result["joules"], result["warnings"]) == (approx(100), [])


@pytest.mark.parametrize("count", [5, 1000])
@pytest.mark.parametrize("other", ["x", '"x"'])
def test_a_stray_quote_swallows_no_rows(count, other):
    result = energy_of(timed("power_w,note", ['10,"open'] + [f"10,{other}"] * count))
    assert result["joules"] == approx(10 * count) and not warned(result)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_refusal_names_nested_json(indent):
    records = [{"host": {"consumption": 5e5, "timestamp": EPOCH + i}} for i in range(3)]
    lines = table("", [json.dumps(record) for record in records])
    for text in (lines, json.dumps(records, indent=indent)):
        message = refusal_of(text)
        assert "nested JSON" in message and "--" not in message


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_list_of_flat_records(indent):
    records = [
        {"note": 'a "}" [', "system.gpu.0.powerWatts": watts, "_timestamp": EPOCH + 10 * i}
        for i, watts in enumerate([100, None, 300, 100])
    ]
    result = energy_of(json.dumps(records, indent=indent))
    assert (result["joules"], result["warnings"]) == (6000, [])


def test_a_refusal_names_a_property_list():
    assert "property list" in refusal_of('<?xml version="1.0"?>\n<plist>\n<real>5.5</real>\n')
