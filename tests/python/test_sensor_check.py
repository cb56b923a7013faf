"""`wattspan sensors --check` over the stand-ins. Its arithmetic is in test_sensor_check.c."""

import csv
import sys

import pytest

from programs import ROOT, checked, cli, cli_json
from stand_ins import steady, with_gpus

CARDS = {
    "healthy": {"gpus": "AA", "call": 0.003},
    "losing": {"loss": 0.01},
    "low": {"power_scale": 1.5},
    "frozen": {"fault": "frozen"},
    "power only": {"sensor": "mean"},
    "hanging": {"gpus": "AA", "fault": "hang", "fault_at": 1, "fault_for": 1e3},
}


def checks(clock, *arguments, **options):
    found = clock.cli_json("sensors", "--check", *arguments, **options)
    return {channel["name"]: channel["check"] for channel in found["channels"]}


def test_each_kind_of_card_gets_its_verdict(clock):
    found = {card: checks(clock, "--seconds", 6, env=with_gpus(**CARDS[card])) for card in CARDS}
    assert {card: [check["verdict"] for check in found[card].values()] for card in CARDS} == {
        "healthy": ["good", "good"],
        "losing": ["disturbed"],
        "low": ["unusable"],
        "frozen": ["unusable"],
        "power only": ["good"],
        "hanging": ["unusable", "good"],
    }
    healthy = found["healthy"]["gpu1"]
    assert min(healthy["call_ms"].values()) >= 3
    assert healthy["update_ms"] == pytest.approx(100, rel=0.3)
    assert healthy["counter_over_power"] == pytest.approx(1, abs=0.05)
    assert found["losing"]["gpu0"]["counter_kept"] < 0.8
    assert found["low"]["gpu0"]["counter_over_power"] == pytest.approx(1 / 1.5, abs=0.1)
    power_only = found["power only"]["gpu0"]
    assert power_only["call_ms"]["counter"] is power_only["counter_kept"] is None


def test_sysfs_sensors_are_checked_and_every_reading_is_saved(clock, sysfs, tmp_path):
    sysfs.zone("intel-rapl:0", "package-0", steady(100), range_joules=150)
    sysfs.write("class/hwmon/hwmon0", name="amdgpu", power1_input=90_000_000)
    shown = clock.cli("sensors", "--check", "--seconds", 2, "-o", tmp_path / "raw.csv").stdout
    assert shown.count(" good\n") == 2
    with open(tmp_path / "raw.csv") as file:
        rows = list(csv.DictReader(file))
    # Times are cut to whole microseconds, so the first may lie just before the start.
    assert all(-1e-5 < float(row["time"]) - clock.wall_at_start < 3 for row in rows)
    assert {(row["channel"], row["reading"], row["phase"]) for row in rows} == {
        *(("package-0", "counter", phase) for phase in ("fast", "burst")),
        *(("amdgpu0", "power", phase) for phase in ("fast", "alone", "burst")),
    }
    assert {float(row["watts"]) for row in rows if row["channel"] == "amdgpu0"} == {90}
    assert all(0 <= float(row["joules"]) <= 150 for row in rows if row["reading"] == "counter")


def test_with_no_sensor_there_is_nothing_to_wait_for():
    assert cli_json("sensors", "--check", "--seconds", 3600, timeout=60)["channels"] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--seconds", "5"], "--seconds needs --check"),
        (["-o", "raw.csv"], "-o needs --check"),
        (["--check", "--seconds", "0"], "above 0"),
        (["--check", "--seconds", "3600", "-o", "no/folder.csv"], "cannot write no/folder.csv"),
    ],
)
def test_a_mistake_is_named_before_the_wait(arguments, message, tmp_path):
    result = cli("sensors", *arguments, status=2, env=with_gpus(), cwd=tmp_path, timeout=60)
    assert message in result.stderr


@pytest.mark.extended
def test_the_gpu_tests_fail_with_no_gpu(tmp_path):
    command = ["make", "test-gpu", f"PYTHON={sys.executable}", f"RESULTS={tmp_path}"]
    assert "finds no NVIDIA GPU" in checked(command, status=2, cwd=ROOT).stderr
