"""Runs against stand-ins that misbehave as drivers do. The long form is bench/rows/drivers.py."""

import statistics
import sys

import pytest

import wattspan
from programs import ROOT, checked, cli, cli_json, strict_json
from ranks import ranks
from stand_ins import Sysfs, driver_state, with_gpus

WAIT = """
    import sys, time, wattspan
    with wattspan.init("driver", dir=sys.argv[1], energy=sys.argv[3]) as run:
        time.sleep(float(sys.argv[2]))
    print(run.path)
"""

SCENES = {
    "losing": (6.5, {"loss": 0.01, "gpus": "AA", "sensor": "counter+mean", "power_scale": 0.93}),
    "low": (2.5, {"power_scale": 1.5}),
    "slow": (6, {"call": 0.003, "gpus": "A" * 8}),
    "very slow": (3, {"call": 0.04}),
    "refusing": (2, {"fault": "unsupported", "fault_for": 0.3, "sensor": "counter+mean+instant"}),
    "zero": (2, {"fault": "zero", "fault_for": 0.3, "sensor": "mean"}),
    "split": (1.5, {"mig": 1}),
}


@pytest.fixture
def play(clock, tmp_path):
    def play(name):
        """The scene's report, warnings and driver."""
        seconds, settings = SCENES[name]
        environment = with_gpus(state=tmp_path / f"{name}.driver", **settings)
        path = clock.python(WAIT, tmp_path, seconds, "auto", env=environment).stdout.strip()
        report = cli_json("report", path)
        driver = driver_state(tmp_path / f"{name}.driver")
        return report | {"path": path}, " ".join(report["warnings"]), driver

    return play


def test_a_counter_that_reading_lowers_is_left_alone_and_its_start_is_mended(play):
    report, warnings, driver = play("losing")
    assert [channel["watts"] for channel in report["channels"]] == pytest.approx(
        [100, 200], rel=0.04
    )
    assert {channel["method"] for channel in report["channels"]} == {"counter+power"}
    assert "gpu0, gpu1: reading the energy counter fast disturbed it" in warnings
    assert driver.gpus[0].counter_reads < 4 / 0.037
    _, walls, watts = wattspan.RunReader(report["path"]).scalars("system/power/gpu0")
    assert list(walls) == sorted(walls)
    assert min(watts) > 85


def test_a_counter_far_below_the_power_is_not_used(play):
    report, warnings, _ = play("low")
    [channel] = report["channels"]
    assert (channel["method"], channel["watts"]) == ("power", pytest.approx(150, rel=0.05))
    assert "The power was used instead" in warnings


def test_a_slow_driver_is_called_less_often_and_is_not_taken_to_hang(play):
    for name in ("very slow", "slow"):
        report, warnings, driver = play(name)
        for gpu, channel in enumerate(report["channels"]):
            assert channel["watts"] == pytest.approx(100 * (gpu + 1), rel=0.08)
        assert "stopped answering" not in warnings
    assert "The nvml driver is slow" in warnings
    assert report["channels"][0]["resolution"] > 0.5
    once = 18 + 8 * (2 + 6 + 2)  # finding the cards, and each one's first and last calls
    assert (driver.calls - once) * 0.003 < 0.1 * report["seconds"]


@pytest.mark.parametrize("name", ["refusing", "zero"])
def test_a_card_that_fails_at_first_is_not_given_up(play, name):
    report, warnings, _ = play(name)
    [channel] = report["channels"]
    assert channel["seconds"] > 1
    assert channel["watts"] == pytest.approx(100, rel=0.15)
    assert "could not be read" not in warnings


def test_mig_is_asked_of_the_card(play):
    report, warnings, _ = play("split")
    assert "gpu0 is split by MIG" in warnings
    assert report["channels"][0]["utilization"] is None


def grace_meters(root):
    sysfs = Sysfs(root)
    for number, (part, watts) in enumerate([("Module", 220), ("Grace", 98), ("CPU", 70)]):
        sysfs.write(
            f"class/hwmon/hwmon{number}/device",
            power1_oem_info=f"{part} Power Socket 0",
            power1_average=watts * 10**6,
        )
    return {"WATTSPAN_SYSFS": str(root)}


def test_a_gh200_module_counts_once_even_beside_a_process_that_sees_no_gpu(clock, tmp_path):
    meters = grace_meters(tmp_path / "sys")
    with ranks(clock, with_gpus(grace=120) | meters, with_gpus("", grace=120) | meters) as (
        first,
        blind,
    ):
        path = first.begin("energy='estimate'")
        blind.begin()
        clock.sleep(2)
        blind.finish()
        first.finish()
    report = cli_json("report", path)
    assert [channel["name"] for channel in report["channels"] if channel["counted"]] == ["gpu0"]
    assert report["joules"] == pytest.approx(220 * report["seconds"], rel=0.1)
    assert report["channels"][0]["method"] == "counter"
    assert "differ" not in " ".join(report["warnings"])


GAUGES = """
    import multiprocessing, time, wattspan

    def work():
        ballast = bytearray(b"w") * (100 << 20)
        time.sleep(3.6)

    shared = bytearray(b"s") * (200 << 20)
    with wattspan.init("gauges") as run:
        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start()
        began, used = time.monotonic(), time.process_time()
        for step in range(3):
            run.add_scalar("loss", 1.0)
        while worker.is_alive():
            until = time.process_time() + 0.005
            while time.process_time() < until:
                pass
            time.sleep(0.05)  # computing takes no time on the virtual clock
        print(run.path, (time.process_time() - used) / (time.monotonic() - began))
"""


def test_gauges_are_scalars_and_columns_but_neither_channels_nor_steps(clock):
    path, cores = clock.python(GAUGES, env=with_gpus(gpus="AA", utilization=35)).stdout.split()
    reader = wattspan.RunReader(path)
    values = {key: list(reader.scalars(key)[2]) for key in reader.scalar_names()}
    expected = {
        "utilization": 0.35,
        "memory_bytes": 2 << 30,
        "clock_mhz": 1401,
        "temperature_c": 61,
    }
    report = reader.report()
    for name, value in expected.items():
        assert set(values[f"system/gpu1/{name}"]) == {value}
        assert 2 <= len(values[f"system/gpu1/{name}"]) <= report["seconds"] + 1
    assert statistics.median(values["system/cpu/cores"]) == pytest.approx(float(cores), rel=0.5)
    # The worker's own pages count, and those that it shares with its parent count once.
    assert 300 << 20 < max(values["system/cpu/memory_bytes"]) < 400 << 20
    assert report["steps"] == 3
    rows = [
        (row["name"], row["utilization"], row["peak_memory_bytes"]) for row in report["channels"]
    ]
    assert rows == [("gpu0", pytest.approx(0.35), 1 << 30), ("gpu1", pytest.approx(0.35), 2 << 30)]
    text = " ".join(cli("report", path).stdout.split())
    assert "mean utilisation peak memory" in text
    assert "35.0% 2.00 GiB" in text


def test_energy_off_samples_no_gauges(clock, tmp_path):
    path = clock.python(WAIT, tmp_path, 1.3, "off", env=with_gpus()).stdout.strip()
    assert not wattspan.RunReader(path).scalar_names()


@pytest.mark.extended
def test_a_pytorch_loop_under_torchrun_gets_its_joules_from_a_losing_driver(tmp_path):
    environment = with_gpus(gpus="AA", loss=0.01, state=tmp_path / "driver")
    environment["OMP_NUM_THREADS"] = "1"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    job = [ROOT / "bench" / "programs" / "metered_training.py", 4]
    printed = checked([*torchrun, "--local-addr=127.0.0.1", *job], env=environment).stdout
    [path] = {strict_json(line)["path"] for line in printed.splitlines()}
    report = cli_json("report", path)
    assert report["ranks"] == 2
    # The clock is real, so the margin is wide. The driver alone would lose over a quarter.
    assert [channel["watts"] for channel in report["channels"]] == pytest.approx(
        [100, 200], rel=0.15
    )
