"""What an open run costs while its sampler reads stand-in sensors."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import wattspan
from harness import Row

STAND_IN = Path(__file__).resolve().parents[2] / "tests" / "stand_ins" / "nvml.c"
ZONES = {"0": "package-0", "0:0": "dram", "1": "package-1", "1:0": "dram"}

IDLE_RUN = """
import json, os, signal, sys, time

def resident_mib():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20

energy, workers, seconds = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
children = [os.fork() or signal.pause() for _ in range(workers)]
bare = resident_mib()
import wattspan
with wattspan.init("bench", energy=energy) as run:
    time.sleep(2)
    early, start, used = resident_mib(), time.monotonic(), time.process_time()
    time.sleep(seconds)
    share = (time.process_time() - used) / (time.monotonic() - start)
    late = resident_mib()
for child in children:
    os.kill(child, signal.SIGKILL)
print(json.dumps({"path": str(run.path), "share": share, "mib": late - bare, "grew": late - early}))
"""


def idle_run(
    scratch: Path,
    *,
    gpus: int = 0,
    rapl: bool = False,
    energy: str = "auto",
    workers: int = 0,
    period_ms: str = "",
) -> dict[str, float]:
    environment = os.environ | {
        "WATTSPAN_DIR": str(scratch / "runs"),
        "WATTSPAN_SYSFS": str(scratch / ("sys" if rapl else "none")),
        "WATTSPAN_SAMPLE_MS": period_ms,
        "LD_LIBRARY_PATH": str(scratch),
        "STAND_IN_GPUS": "A" * gpus,
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(gpus))),
    }
    command = [sys.executable, "-c", IDLE_RUN, energy, str(workers), "10"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as child:
        for tick in range(10**6):
            try:
                child.wait(0.02)
                break
            except subprocess.TimeoutExpired:
                write_zones(scratch, microjoules=tick * 10**6)
        result = json.loads(child.communicate()[0])
    channels = wattspan.RunReader(result["path"]).report()["channels"]
    assert len(channels) == gpus + rapl * len(ZONES) + (energy == "estimate")
    assert all(channel["joules"] > 0 for channel in channels)
    return result


def write_zones(scratch: Path, microjoules: int) -> None:
    for number, name in ZONES.items():
        zone = scratch / "sys" / "class" / "powercap" / f"intel-rapl:{number}"
        if not zone.exists():
            zone.mkdir(parents=True)
            (zone / "name").write_text(name)
            (zone / "energy_uj").touch()
        with (zone / "energy_uj").open("r+") as counter:
            counter.write(str(microjoules))


def measure(scratch: Path) -> Iterator[Row]:
    library = scratch / "libnvidia-ml.so.1"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", STAND_IN, "-o", library, "-lm"], check=True)
    write_zones(scratch, microjoules=0)
    runs = {
        "no sampler": idle_run(scratch, energy="off"),
        "1 GPU": idle_run(scratch, gpus=1),
        "8 GPUs and 4 RAPL zones": idle_run(scratch, gpus=8, rapl=True),
        "an estimate over 16 workers": idle_run(scratch, energy="estimate", workers=16),
    }
    for name, run in runs.items():
        yield Row(f"An idle run with {name}", 100 * run["share"], "% of a core", 0.5)
    yield Row("Memory of such a run", max(run["mib"] for run in runs.values()), "MiB", 16)
    hurried = idle_run(scratch, gpus=8, rapl=True, period_ms="1")
    yield Row("Its growth over 10,000 rounds of readings", hurried["grew"], "MiB", 0.25)
