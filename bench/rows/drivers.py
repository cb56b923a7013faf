"""Joules of a PyTorch loop under torchrun, against stand-ins for drivers that misbehave."""

from __future__ import annotations

import json
import os
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import wattspan
from harness import Row

ROOT = Path(__file__).resolve().parents[2]
SECONDS = 20
CARDS = 8
GRACE_WATTS = 120
DRIVERS = {
    "healthy": {},
    "losing 10 ms a read": {"LOSS": "0.01"},
    "3 ms a call": {"CALL": "0.003"},
    "GH200": {"GRACE": str(GRACE_WATTS)},
    "reading rank killed": {},
}
# Every card swings between its power and four times that, and gives its power as a 1 s mean.
SWING = 1.7
STAND_IN = {"GPUS": "A" * CARDS, "SWING": str(SWING), "SENSOR": "counter+mean"}


@dataclass(frozen=True)
class Outcome:
    error: float
    calls: int
    samples: int
    in_driver: float
    late_loss: float


def swing_joules(now: float) -> float:
    """Of GPU 0."""
    cycles, rest = divmod(now, 2 * SWING)
    return 100 * now + 300 * (cycles * SWING + max(0, rest - SWING))


def lost_joules(state: Path) -> float:
    """What reads have taken from GPU 0's counter, as any outside reader would see it."""
    return float(struct.unpack_from("d", state.read_bytes(), 32)[0])


def write_grace_meters(sysfs: Path) -> None:
    for number, (part, watts) in enumerate({"Module": 370, "Grace": 98, "CPU": 70}.items()):
        meter = sysfs / "class" / "hwmon" / f"hwmon{number}" / "device"
        meter.mkdir(parents=True)
        (meter / "power1_oem_info").write_text(f"{part} Power Socket 0\n")
        (meter / "power1_average").write_text(f"{watts * 10**6}\n")


def train(scratch: Path, driver: str, ranks: int) -> Outcome:
    folder = scratch / f"{driver}-{ranks}"
    folder.mkdir()
    state = folder / "driver"
    settings = STAND_IN | DRIVERS[driver] | {"STATE": str(state)}
    environment = os.environ | {f"STAND_IN_{key}": value for key, value in settings.items()}
    environment |= {
        "LD_LIBRARY_PATH": str(scratch),
        "WATTSPAN_DIR": str(folder),
        "WATTSPAN_SYSFS": str(folder / "sys"),
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(CARDS))),
        "OMP_NUM_THREADS": "1",
    }
    if driver == "GH200":
        write_grace_meters(folder / "sys")
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command += ["--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    command += [str(ROOT / "bench" / "programs" / "metered_training.py"), str(SECONDS)]
    command += [str(state)] * (driver == "reading rank killed")
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as job:
        assert job.stdout
        opened = [json.loads(job.stdout.readline()) for _ in range(ranks)]
        began = min(rank["began"] for rank in opened)
        looks = []
        for seconds in (10, SECONDS - 0.5):
            time.sleep(max(0, began + seconds - time.monotonic()))
            looks.append((lost_joules(state), swing_joules(time.monotonic())))
        assert job.wait() == 0
    report = wattspan.RunReader(opened[0]["path"]).report()
    assert report["status"] == ("crashed" if driver.endswith("killed") else "finished")
    seconds = report["seconds"]
    truth = (swing_joules(began + seconds) - swing_joules(began)) * CARDS * (CARDS + 1) / 2
    truth += CARDS * GRACE_WATTS * seconds * (driver == "GH200")
    calls, busy = struct.unpack_from("Qd", state.read_bytes())
    return Outcome(
        error=abs(report["joules"] / truth - 1),
        calls=calls,
        samples=sum(channel["samples"] for channel in report["channels"]),
        in_driver=busy / seconds,
        late_loss=(looks[1][0] - looks[0][0]) / (looks[1][1] - looks[0][1]),
    )


def measure(scratch: Path) -> Iterator[Row]:
    source, library = ROOT / "tests" / "stand_ins" / "nvml.c", scratch / "libnvidia-ml.so.1"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
    for driver in DRIVERS:
        outcomes = {}
        # A lone rank that is killed ends its run.
        for ranks in (8,) if driver.endswith("killed") else (1, 8):
            outcome = outcomes[ranks] = train(scratch, driver, ranks)
            case = f"{driver}, {ranks} rank{'s' * (ranks > 1)}"
            yield Row(f"Error of the joules: {case}", 100 * outcome.error, "%", 3)
            if "LOSS" in DRIVERS[driver]:
                yield Row("  The counter's loss after 10 s", 100 * outcome.late_loss, "%", 2)
            if "CALL" in DRIVERS[driver]:
                yield Row("  Time inside the driver", 100 * outcome.in_driver, "% of wall", 10)
        if driver == "healthy":
            one, eight = outcomes[1], outcomes[8]
            yield Row("  Sensor calls of 8 ranks", eight.calls / one.calls, "x 1 rank", 1.2)
            yield Row("  Stored samples of 8 ranks", eight.samples / one.samples, "x 1 rank", 1.2)
