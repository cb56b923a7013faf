"""The card's sensors, and a run's joules against them."""

import contextlib
import ctypes
import json
import os
import statistics
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from programs import cli_json, python

RANK = """
    import time, wattspan
    with wattspan.init("steady") as run:
        time.sleep(20)
    print(run.path)
"""


def at_once(count, job):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(job, range(count)))


def check(results, name, seconds, card):
    """The card's check. The machine's other sensors are checked and saved too."""
    environment = {key: os.environ[key] for key in os.environ if key != "WATTSPAN_SYSFS"}
    raw = results / f"check-{name}.csv"
    found = cli_json("sensors", "--check", "--seconds", seconds, "-o", raw, env=environment)
    raw.with_suffix(".json").write_text(json.dumps(found, indent=2) + "\n")
    checks = [channel["check"] for channel in found["channels"] if channel["device"] == card]
    assert len(checks) == 1, found["problems"]
    assert any(checks[0]["call_ms"].values())
    return checks[0]


def test_the_sensor_check_of_the_idle_card(results, card, figures):
    figures |= check(results, "idle", 15, card)


def test_the_sensor_check_of_the_busy_card(steady_load, results, card, figures):
    time.sleep(2)  # for the clocks, and a 1 s mean, to settle
    figures |= check(results, "busy", 30, card)
    assert figures["verdict"] != "unusable"


def test_the_sensor_check_by_eight_readers(steady_load, results, card, figures):
    figures["readers"] = at_once(8, lambda reader: check(results, f"reader-{reader}", 20, card))


@contextlib.contextmanager
def raw_sensor(card):
    """A function that calls NVML for the card, through no code of wattspan's. None if it fails."""
    nvml, device = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
    assert nvml.nvmlInit_v2() == 0

    def is_the_card(index):
        name = ctypes.create_string_buffer(96)
        if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device)) == 0:
            nvml.nvmlDeviceGetUUID(device, name, len(name))
        return name.value.decode() == card

    assert any(map(is_the_card, range(64)))

    def read(function, kind):
        thousandths = kind()
        failed = getattr(nvml, function)(device, ctypes.byref(thousandths))
        return None if failed else thousandths.value / 1000

    yield read
    nvml.nvmlShutdown()


def unsampled_pass(card):
    """The card's watts over 12 s, by two reads of its counter and by one of its power a second."""
    with raw_sensor(card) as read:

        def counter():
            return time.monotonic(), read("nvmlDeviceGetTotalEnergyConsumption", ctypes.c_ulonglong)

        time.sleep(0.5)  # so that nothing which the last reader did falls into this pass
        start, before = counter()
        power = []
        for _ in range(12):
            time.sleep(1)
            power.append(read("nvmlDeviceGetPowerUsage", ctypes.c_uint))
        end, after = counter()
    by_counter = None if before is None or after is None else (after - before) / (end - start)
    return {
        "watts": by_counter or statistics.mean(filter(None, power)),
        "counter_joules": [before, after],
        "seconds": end - start,
        "power_watts": power,
    }


def sampled_pass(ranks):
    job = {"WORLD_SIZE": str(ranks), "WATTSPAN_RUN_ID": f"ranks-{ranks}-{uuid.uuid4().hex[:8]}"}
    outputs = at_once(ranks, lambda rank: python(RANK, env=os.environ | job | {"RANK": str(rank)}))
    [path] = {output.stdout.strip() for output in outputs}
    report = cli_json("report", path)
    return {"watts": report["joules"] / report["seconds"], "channels": report["channels"]}


def test_joules_agree_with_the_counter_when_no_sampler_runs(steady_load, card, figures):
    """A card draws more as it warms, so each run is compared with the passes on either side."""
    time.sleep(5)
    passes = figures["unsampled"] = [unsampled_pass(card)]
    ratios = figures["run_over_unsampled"] = {}
    for ranks in (1, 8):
        sampled = figures[f"ranks_{ranks}"] = sampled_pass(ranks)
        passes.append(unsampled_pass(card))
        ratios[ranks] = sampled["watts"] / statistics.mean(each["watts"] for each in passes[-2:])
    assert ratios == pytest.approx({1: 1, 8: 1}, abs=0.03)
