"""Which sensors are found and counted, as `wattspan sensors` tells it."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from programs import WATTSPAN, checked, strict_json
from stand_ins import Sysfs, gpu_uuid, steady, with_gpus


def survey(clock, **options):
    found = clock.cli_json("sensors", **options)
    problems = [problem for problem in found["problems"] if not problem["absent"]]
    return {channel["name"]: channel for channel in found["channels"]}, problems


def counted(channels):
    return {name for name, channel in channels.items() if channel["counted"]}


def test_with_no_sensor_each_back_end_says_why(clock):
    found = clock.cli_json("sensors")
    assert found["channels"] == []
    assert {problem["backend"] for problem in found["problems"]} == {"nvml", "rapl", "hwmon"}
    assert found["estimate"] == {"applies": True, "watts_per_core": 10}
    assert 'energy="estimate"' in clock.cli("sensors").stdout


def test_a_gpu_has_its_name_limit_and_real_update_period(clock):
    channels, problems = survey(clock, env=with_gpus(gpus="AB", step=0.25))
    assert problems == []
    gpu = channels["gpu1"]
    assert (gpu["model"], gpu["device"], gpu["limit_watts"]) == ("Stand-in B", gpu_uuid(1), 900)
    assert gpu["method"] == "counter"
    assert gpu["watts"] == pytest.approx(200, rel=0.05)
    assert gpu["resolution"] == pytest.approx(0.25, abs=0.05)


def test_nvml_needs_only_four_symbols(clock):
    channels, _ = survey(clock, env=with_gpus("0", gpus="AA", fewest_symbols=True))
    assert [(c["name"], c["method"], c["watts"]) for c in channels.values()] == [
        ("gpu0", "power", pytest.approx(100))
    ]


@pytest.mark.parametrize(("sensor", "least", "most"), [("mean", 1, 1), ("mean+instant", 0, 0.1)])
def test_a_mean_has_its_window_for_resolution(clock, sensor, least, most):
    channels, _ = survey(clock, env=with_gpus(sensor=sensor))
    assert least <= channels["gpu0"]["resolution"] <= most


@pytest.mark.parametrize(
    ("visible", "settings", "expected", "problem"),
    [
        ("", {}, "", None),
        ("-1", {}, "", None),
        ("2, 0", {}, "02", None),
        ("1,7,2", {}, "1", None),
        (f"{gpu_uuid(2)},GPU-a1", {}, "12", None),
        ("GPU-a", {}, "", "names none"),
        ("MIG-2", {}, "2", "whole card"),
        (f"MIG-{gpu_uuid(1)}/3/0", {}, "1", "whole card"),
        ("0", {"fault": "forbidden"}, "1", None),
        ("0", {"gpus": "AAB", "cuda": True, "cuda_order": "2"}, "2", None),
        ("0", {"gpus": "AAB", "cuda": True, "cuda_order": ""}, "0", "did not tell its order"),
    ],
)
def test_only_the_jobs_gpus_are_read(clock, visible, settings, expected, problem):
    channels, problems = survey(clock, env=with_gpus(visible, **{"gpus": "AAA", **settings}))
    assert set(channels) == {f"gpu{index}" for index in expected}
    assert [problem in found["cause"] for found in problems] == [True] * bool(problem)


@pytest.mark.parametrize(
    ("fault", "cause", "fix"),
    [
        ("no-driver", "driver is not loaded", "sudo modprobe nvidia"),
        ("unsupported", "not supported", None),
        ("forbidden", "no permission", None),
    ],
)
def test_a_gpu_that_cannot_be_read_has_its_cause(clock, fault, cause, fix):
    channels, [problem] = survey(clock, env=with_gpus(fault=fault))
    assert channels == {}
    assert cause in problem["cause"]
    assert problem["fix"] == fix


def test_rapl_counts_packages_and_memory(clock, sysfs):
    for folder, name, watts in [
        ("intel-rapl:0", "package-0", 100),
        ("intel-rapl:0:0", "dram", 10),
        ("intel-rapl:0:1", "core", 60),
        ("intel-rapl:1", "psys", 400),
        ("intel-rapl:2", "package-1", 200),
        ("intel-rapl:2/intel-rapl:2:0", "dram", 20),
        ("intel-rapl-mmio:0", "package-0", 100),
        ("intel-rapl-mmio:0:0", "dram", 10),
    ]:
        sysfs.zone(folder, name, steady(watts))
    channels, problems = survey(clock)
    assert problems == []
    assert counted(channels) == {"package-0", "package-1", "dram-0", "dram-1"}
    assert set(channels) - counted(channels) == {"core-0", "psys"}
    assert channels["dram-1"]["watts"] == pytest.approx(20, rel=0.05)


def test_the_command_for_a_permission_fixes_it():
    as_a_user = {"user": 65534} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        program = shutil.copy(WATTSPAN, folder)
        sysfs = Sysfs(folder / "host sys")
        sysfs.zone("intel-rapl:0", "package-0", steady(1)).chmod(0o000)
        environment = os.environ | {"WATTSPAN_SYSFS": str(sysfs.root)}

        def look():
            found = checked([program, "sensors", "--json"], env=environment, **as_a_user)
            return strict_json(found.stdout)

        before = look()
        [fix] = [problem["fix"] for problem in before["problems"] if problem["backend"] == "rapl"]
        assert before["channels"] == []
        checked(["sh", "-c", fix.removeprefix("sudo ")])
        assert [channel["name"] for channel in look()["channels"]] == ["package-0"]


def test_amd_and_intel_gpus_count_once(clock, sysfs):
    sysfs.write("class/hwmon/hwmon0", name="nvme", power1_input=5_000_000)
    both = {"power1_average": 150_000_000, "power1_input": 170_000_000}
    sysfs.write("class/hwmon/hwmon2", name="amdgpu", power1_cap=300_000_000, **both)
    sysfs.write("class/hwmon/hwmon10", name="amdgpu", power1_input=90_000_000)
    for number, name, files in [(3, "i915", [1]), (4, "i915_gt0", [1]), (5, "xe", [1, 2])]:
        chip = sysfs.write(f"class/hwmon/hwmon{number}", name=name)
        for index in files:
            sysfs.counter(chip / f"energy{index}_input", steady(60 / index))
    channels, _ = survey(clock)
    assert {name: channels[name]["watts"] for name in counted(channels)} == pytest.approx(
        {"amdgpu0": 150, "amdgpu1": 90, "intelgpu0": 60, "intelgpu1": 60}, rel=0.05
    )
    assert channels["amdgpu0"]["limit_watts"] == 300


def test_an_apu_gives_way_to_rapl(clock, sysfs):
    sysfs.write("class/hwmon/hwmon0", name="amdgpu", in1_label="vddnb", power1_input=30_000_000)
    assert counted(survey(clock)[0]) == {"amdgpu0"}
    sysfs.zone("intel-rapl:0", "package-0", steady(30))
    assert counted(survey(clock)[0]) == {"package-0"}


def test_a_grace_module_counts_unless_its_gpu_is_read(clock, sysfs):
    for number, part in enumerate(["CPU", "Grace", "Module", "SysIO"]):
        sysfs.write(f"class/hwmon/hwmon{number}", name="power_meter")
        sysfs.write(
            f"class/hwmon/hwmon{number}/device",
            power1_oem_info=f"{part} Power Socket 0",
            power1_average=50_000_000,
            power1_average_interval=1000,
        )
    alone, _ = survey(clock)
    assert counted(alone) == {"module-0"}
    assert (alone["module-0"]["resolution"], len(alone)) == (1, 4)
    assert counted(survey(clock, env=with_gpus())[0]) == {"grace-0", "gpu0"}


@pytest.mark.parametrize(
    ("rails", "expected"),
    [
        (["VDD_IN", "VDD_CPU_GPU_CV", "VDD_SOC"], {"VDD_IN"}),
        (["VDD_CPU_CV", "VDDQ_VDD2_1V8AO", "VIN_SYS_5V0"], {"VDD_CPU_CV", "VIN_SYS_5V0"}),
    ],
)
def test_jetson_rails_count_once(clock, sysfs, rails, expected):
    folder = "bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon1"
    for index, rail in [*enumerate(rails, 1), (7, "sum of shunt voltages")]:
        files = {f"in{index}_label": rail, f"in{index}_input": 5000, f"curr{index}_input": 1200}
        chip = sysfs.write(folder, name="ina3221", **files)
    (sysfs.write("class/hwmon") / "hwmon1").symlink_to(chip)
    found = clock.cli_json("sensors")["channels"]
    assert [channel["watts"] for channel in found] == pytest.approx([6, 6, 6])
    assert {channel["name"] for channel in found if channel["counted"]} == expected


def test_names_from_sysfs_stay_text(clock, sysfs):
    sysfs.write("class/hwmon/hwmon0", name="amdgpu", power1_input=1_000_000)
    sysfs.write("class/hwmon/hwmon0/device", product_name="Card\x1b[2J")
    assert "Card\\x1b[2J" in clock.cli("sensors").stdout


def test_a_setting_that_is_no_number_is_named(clock, monkeypatch):
    monkeypatch.setenv("WATTSPAN_SAMPLE_MS", "fast")
    assert "WATTSPAN_SAMPLE_MS=fast" in survey(clock)[1][0]["cause"]


def test_a_card_whose_counter_is_disturbed_is_listed_once(clock, tmp_path):
    found = clock.cli_json("sensors", env=with_gpus(loss=0.02, state=tmp_path / "driver"))
    assert [channel["name"] for channel in found["channels"]] == ["gpu0"]
