"""Runs recorded against stand-in sensors, on a virtual clock, as `wattspan report` tells them."""

import os
import random
import sys
import textwrap

import pytest

import wattspan
from programs import cli, cli_json, strict_json
from stand_ins import steady, with_gpus

SWING_WATTS = 300

# Times each phase of the stand-in's swing as a timer of its own, and prints the true joules.
FOLLOW_THE_SWING = """
    import json, os, sys, time, wattspan
    swing, epoch = float(os.environ["STAND_IN_SWING"]), float(os.environ["STAND_IN_EPOCH"])

    def joules(now):
        cycles, rest = divmod(now - epoch, 2 * swing)
        return 100 * (now - epoch) + 300 * (cycles * swing + max(0, rest - swing))

    def await_phase(phase):
        time.sleep(max(0, epoch + phase * swing - time.monotonic()))

    truth = {}
    with wattspan.init("swing", dir=sys.argv[2]) as run:
        first = int((time.monotonic() + 0.3 - epoch) // swing) + 1
        await_phase(first)
        for phase in range(first, first + int(sys.argv[1])):
            with run.timer(f"phase{phase}"):
                start = time.monotonic()
                await_phase(phase + 1)
                truth[f"phase{phase}"] = joules(time.monotonic()) - joules(start)
    print(json.dumps({"path": str(run.path), "truth": truth}))
"""

WORK = """
    import sys, time, wattspan
    start = time.monotonic()
    run = wattspan.init("faults", energy=sys.argv[2])
    waited = time.monotonic() - start
    for _ in range(round(float(sys.argv[1]) / 0.1)):
        with run.timer("step"):
            time.sleep(0.1)
    start = time.monotonic()
    run.finish()
    print(max(waited, time.monotonic() - start))
"""


def record(clock, seconds, energy="auto", **options):
    """The report, its channels by name, and its text in one line."""
    longest_wait = float(clock.python(WORK, seconds, energy, **options).stdout)
    assert longest_wait < 3
    report = cli_json("report")
    assert report["status"] == "finished"
    assert [timer["calls"] for timer in report["timers"]] == [round(seconds / 0.1)]
    channels = {channel["name"]: channel for channel in report["channels"]}
    return report, channels, " ".join(cli("report").stdout.split())


def follow_swing(clock, folder, sensor, swing, calls, phase):
    """Each call's true joules and its row in the report."""
    # The first edge comes soon, at any phase of the sensor's steps.
    environment = with_gpus(sensor=sensor, swing=swing)
    environment["STAND_IN_EPOCH"] = str(clock.now() + 1.5 + phase - 4 * swing)
    told = strict_json(clock.python(FOLLOW_THE_SWING, calls, folder, env=environment).stdout)
    report = cli_json("report", told["path"])
    assert (report["energy_source"], report["energy_coverage"]) == ("measured", 1)
    assert (len(report["timers"]), report["warnings"]) == (calls, [])
    return [(told["truth"][timer["name"]], timer) for timer in report["timers"]]


def test_a_timers_error_is_within_the_swing_times_the_sensors_period(clock, tmp_path):
    cases = [("counter", 0.53, 12), ("mean", 2.13, 6), ("counter", 10.03, 2)]
    phases = random.Random(3)
    stepping, mean, long_calls = (
        follow_swing(clock, tmp_path, *case, phases.random() / 10) for case in cases
    )
    for truth, timer in stepping:
        assert timer["joules"] == pytest.approx(truth, abs=SWING_WATTS * 0.1)
        assert timer["coarse"]
    for truth, timer in mean:
        assert timer["joules"] == pytest.approx(truth, abs=SWING_WATTS * 1)
        assert timer["coarse"]
    for truth, timer in long_calls:
        assert timer["joules"] == pytest.approx(truth, rel=0.02)
        assert not timer["coarse"]


@pytest.mark.parametrize("sensor", ["counter", "mean"])
def test_a_run_shorter_than_one_update_has_joules(clock, sensor):
    source = """
        import time, wattspan
        with wattspan.init("brief") as run, run.timer("blink"):
            time.sleep(0.02)
    """
    clock.python(source, env=with_gpus(sensor=sensor, step=5))
    report = cli_json("report")
    [timer] = report["timers"]
    assert 0 < timer["joules"] < report["joules"]
    assert 100 * timer["total"] <= report["joules"] <= 100 * report["seconds"]
    assert timer["coarse"]


def test_power_reads_back_with_a_point_for_each_reading(clock, runs_dir):
    record(clock, 1.5, env=with_gpus(step=0.001))
    reader = wattspan.RunReader(next(runs_dir.rglob("*.wsp")).parent)
    watts = sorted(reader.scalars("system/power/gpu0")[2])
    [channel] = reader.report()["channels"]
    assert len(watts) == channel["samples"] - 1
    assert channel["samples"] >= 15 and channel["late"] == 0
    assert watts[len(watts) // 2] == pytest.approx(100, rel=0.05)


def test_a_counter_above_the_power_is_used_and_the_difference_is_named(clock):
    report, _, text = record(clock, 2, env=with_gpus(power_scale=0.7))
    assert report["joules"] == pytest.approx(100 * report["seconds"], rel=0.05)
    assert "differ by over 10%. The counter was used" in text


def test_without_a_driver_energy_is_null_and_the_fix_is_given(clock):
    report, _, text = record(clock, 0.2, env=with_gpus(fault="no-driver"))
    assert (report["joules"], report["energy_source"]) == (None, None)
    assert "sudo modprobe nvidia" in text


@pytest.mark.parametrize(
    ("fault", "cause"), [("lost", "GPU is lost"), ("hang", "stopped answering")]
)
def test_a_failing_gpu_is_missing_for_that_long_and_the_others_carry_on(clock, sysfs, fault, cause):
    sysfs.zone("intel-rapl:0", "package-0", steady(50))
    report, channels, text = record(clock, 2, env=with_gpus(gpus="AA", fault=fault, fault_at=0.7))
    assert channels["gpu0"]["seconds"] == pytest.approx(0.7, abs=0.15)
    assert channels["gpu0"]["watts"] == pytest.approx(100, rel=0.15)
    assert channels["gpu1"]["joules"] == pytest.approx(200 * report["seconds"], rel=0.05)
    assert channels["package-0"]["joules"] == pytest.approx(50 * report["seconds"], rel=0.05)
    assert report["energy_coverage"] < 1
    assert cause in text
    assert "gpu0 has no readings for" in text


def test_a_counter_bridges_a_hang_that_ends(clock):
    report, _, text = record(clock, 2.5, env=with_gpus(fault="hang", fault_at=0.4, fault_for=1.5))
    assert report["joules"] == pytest.approx(100 * report["seconds"], rel=0.05)
    assert "stopped answering" in text


def test_a_driver_that_hangs_at_the_start_holds_up_nothing(clock, sysfs):
    sysfs.write("class/hwmon/hwmon0", name="amdgpu", power1_input=80_000_000)
    report, channels, text = record(clock, 0.3, "estimate", env=with_gpus(fault="hang-at-init"))
    assert set(channels) == {"amdgpu0", "cpu-estimate"}
    assert channels["amdgpu0"]["joules"] == pytest.approx(80 * report["seconds"], rel=0.05)
    assert "hung" in text


def test_power_fills_in_for_a_gpu_counter_that_resets(clock):
    report, _, text = record(clock, 1.5, env=with_gpus(fault="reset", fault_at=0.7))
    assert report["joules"] == pytest.approx(100 * report["seconds"], rel=0.05)
    assert "counter reset" in text


def test_wraps_count_and_resets_with_no_known_range_do_not(clock, sysfs):
    sysfs.zone("intel-rapl:0", "package-0", steady(100), range_joules=70)
    sysfs.zone("intel-rapl:1", "package-1", lambda now: 100 * (now % 0.9), range_joules=0)
    report, channels, text = record(clock, 2)
    assert channels["package-0"]["joules"] == pytest.approx(100 * report["seconds"], rel=0.05)
    assert channels["package-1"]["watts"] == pytest.approx(100, rel=0.1)
    assert channels["package-1"]["seconds"] < channels["package-0"]["seconds"]
    assert "package-1 had its energy counter reset" in text
    assert "package-0 had" not in text


def test_a_counter_that_never_moves_is_null_not_zero(clock, sysfs):
    sysfs.zone("intel-rapl:0", "package-0", lambda now: 5)
    report, _, text = record(clock, 0.3)
    assert report["joules"] is None
    assert "never moved" in text


def test_rapl_for_root_only_is_explained_and_the_gpu_carries_on(clock, sysfs):
    sysfs.zone("intel-rapl:0", "package-0", steady(50)).chmod(0)
    without_privilege = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    program = [sys.executable, "-c", textwrap.dedent(WORK), 0.3, "auto"]
    clock.checked(without_privilege * (os.getuid() == 0) + program, env=with_gpus())
    assert [channel["name"] for channel in cli_json("report")["channels"]] == ["gpu0"]
    assert "sudo chmod a+r" in cli("report").stdout


def test_sampling_leaves_cuda_and_nvml_as_it_found_them(clock):
    source = """
        import ctypes, os, wattspan
        wattspan.init("tidy").finish()
        assert not ctypes.CDLL("libcuda.so.1").stand_in_cuda_is_initialised() & 0xFF
        assert ctypes.CDLL("libnvidia-ml.so.1").stand_in_nvml_users() == 0
    """
    clock.python(source, env=with_gpus("0", gpus="AB", cuda=True, cuda_order="1"))
    assert [channel["name"] for channel in cli_json("report")["channels"]] == ["gpu1"]


def test_a_forked_child_samples_for_its_own_run(clock):
    source = """
        import os, time, wattspan
        with wattspan.init("fork", "parent"):
            if os.fork() == 0:
                with wattspan.init("fork", "child", run_id="child"):
                    time.sleep(0.5)
                os._exit(0)
            assert os.wait()[1] == 0
    """
    clock.python(source, env=with_gpus())
    for name in ["parent", "child"]:
        report = cli_json("report", name)
        assert report["joules"] == pytest.approx(100 * report["seconds"], rel=0.05)


# Burns CPU time in the run, in a worker that lives on, and in a helper job that records too.
ESTIMATE = """
    import multiprocessing, sys, time, wattspan

    def burn(seconds):
        start = time.process_time()
        for part in range(1, 21):
            while time.process_time() < start + seconds * part / 20:
                pass
            time.sleep(0.1)  # computing takes no time on the virtual clock

    def helper(run_id):
        with wattspan.init("estimate", run_id=run_id, job="eval", energy="estimate"):
            burn(0.5)

    forking = multiprocessing.get_context("fork")
    with forking.Pool(1) as pool, wattspan.init("estimate", energy="estimate") as run:
        with run.timer("self"):
            burn(0.5)
        with run.timer("worker"):
            pool.apply(burn, [0.5])
        job = forking.Process(target=helper, args=[run.id])
        job.start()
        job.join()
"""


def test_the_estimate_counts_each_process_once(clock, monkeypatch):
    monkeypatch.setenv("WATTSPAN_WATTS_PER_CORE", "2.5")
    clock.python(ESTIMATE)
    report = cli_json("report")
    joules = {timer["name"]: timer["joules"] for timer in report["timers"]}
    assert report["energy_source"] == "estimated"
    assert [joules["self"], joules["worker"]] == pytest.approx([1.25, 1.25], rel=0.15)
    assert report["joules"] == pytest.approx(3 * 1.25, rel=0.1)


def test_the_estimate_stands_only_for_a_cpu_that_has_no_sensor(clock, sysfs):
    assert record(clock, 0.2, "estimate", env=with_gpus())[0]["energy_source"] == "mixed"
    sysfs.zone("intel-rapl:0", "package-0", steady(50))
    assert set(record(clock, 0.3, "estimate")[1]) == {"package-0"}
