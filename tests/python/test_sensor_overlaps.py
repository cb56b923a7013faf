"""Machines whose sysfs shows a part twice, or not where one would look."""

import pytest

from stand_ins import steady


def counted_watts(clock):
    found = clock.cli_json("sensors")
    assert [problem for problem in found["problems"] if not problem["absent"]] == []
    return {c["name"]: c["watts"] for c in found["channels"] if c["counted"]}


def amd_gpu(sysfs, number, device, **files):
    sysfs.write(f"class/hwmon/hwmon{number}", name="amdgpu", **files)
    sysfs.write(f"devices/0000:{number:02}:00.0", device=device)
    link = sysfs.root / f"class/hwmon/hwmon{number}/device"
    link.symlink_to(sysfs.root / f"devices/0000:{number:02}:00.0")


@pytest.mark.parametrize(
    ("device", "expected"),
    [("0x74a0", {"amdgpu0"}), ("0x74a1", {"amdgpu0", "package-0"})],
    ids=["MI300A", "MI300X"],
)
def test_an_mi300a_holds_its_cpu(clock, sysfs, device, expected):
    amd_gpu(sysfs, 0, device, power1_input=500_000_000)
    sysfs.zone("intel-rapl:0", "package-0", steady(500))
    assert set(counted_watts(clock)) == expected


@pytest.mark.parametrize("second_die", [{"power1_average": 0}, {}], ids=["reads 0", "no file"])
def test_the_second_die_of_an_mi250_is_no_fault(clock, sysfs, second_die):
    for number in (0, 2):
        amd_gpu(sysfs, number, "0x740c", power1_average=400_000_000, power1_cap=560_000_000)
        amd_gpu(sysfs, number + 1, "0x740c", power1_cap=0, **second_die)
    assert counted_watts(clock) == pytest.approx({"amdgpu0": 400, "amdgpu2": 400})


def test_another_card_that_reads_no_power_is_a_fault(clock, sysfs):
    amd_gpu(sysfs, 0, "0x740f", power1_average=0)
    assert any("0 W" in problem["cause"] for problem in clock.cli_json("sensors")["problems"])


@pytest.mark.parametrize(
    ("vendor", "apart", "dies"),
    [("0002", 0, 1), ("0009", 0, 1), (None, 0, 1), ("0000", 0, 8), (None, 1000, 8)],
    ids=["AMD", "Hygon", "one counter", "Intel", "several counters"],
)
def test_a_package_counts_once_however_many_dies_repeat_it(clock, sysfs, vendor, apart, dies):
    if vendor:
        sysfs.write("devices/system/cpu", modalias=f"cpu:type:x86,ven{vendor}fam0019mod0011:")
    for zone in range(16):
        package, die = divmod(zone, 8)
        joules = 50_000 * (package + 1) + apart * die
        sysfs.zone(f"intel-rapl:{zone:x}", f"package-{package}-die-{die}", lambda _, j=joules: j)
        sysfs.zone(f"intel-rapl:{zone:x}:0", "core", steady(5))
    channels = clock.cli_json("sensors")["channels"]
    expected = {f"package-{package}-die-{die}" for package in range(2) for die in range(dies)}
    assert {channel["name"] for channel in channels if channel["counted"]} == expected
    assert len(channels) == 2 * len(expected)


@pytest.mark.parametrize("label", [{"label": "VIN"}, {}], ids=["labelled", "unlabelled"])
def test_jetson_thor_counts_its_total(clock, sysfs, label):
    sysfs.write("class/hwmon/hwmon1", name="ina238", power1_input=60_000_000, **label)
    for index, rail in enumerate(["VDD_GPU", "VDD_CPU_SOC_MSS", "VIN_SYS_5V0"], 1):
        files = {f"in{index}_label": rail, f"in{index}_input": 12000, f"curr{index}_input": 1000}
        sysfs.write("class/hwmon/hwmon2", name="ina3221", **files)
    assert counted_watts(clock) == pytest.approx({"VIN": 60})


def test_an_ina238_on_another_machine_is_left_alone(clock, sysfs):
    sysfs.write("class/hwmon/hwmon1", name="ina238", power1_input=60_000_000)
    assert counted_watts(clock) == {}
