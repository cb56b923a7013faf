"""Each tool's log gives its total."""

import json

import pytest

from power_logs import SAMPLES, counted
from programs import cli, cli_json

# The format, the joules, how many channels count and how many warnings there are.
TIMED = {
    "amd-smi-energy.csv": ("amd-smi", 204, 1, 0),
    "amd-smi-monitor.csv": ("amd-smi", 280, 1, 1),
    "amd-smi-monitor.txt": ("amd-smi", 420, 2, 0),
    "codecarbon-1.csv": ("CodeCarbon", 10800, 1, 0),
    "codecarbon-tasks.csv": ("CodeCarbon tasks", 7200, 1, 0),
    "codecarbon.csv": ("CodeCarbon", 39600, 1, 0),
    "dmon-stamped.txt": ("nvidia-smi dmon", 260, 2, 0),
    "dmon-time.txt": ("nvidia-smi dmon", 240, 2, 1),
    "dmon.csv": ("nvidia-smi dmon", 200, 1, 0),
    "eco2ai.csv": ("eco2AI", 10800, 1, 0),
    "energibridge-amd.csv": ("EnergiBridge", 90, 1, 0),
    "energibridge-intel.csv": ("EnergiBridge", 104, 3, 0),
    "energibridge-mac.csv": ("EnergiBridge", 15, 1, 0),
    "gpu-z.txt": ("GPU-Z", 240, 1, 0),
    "hwinfo.csv": ("HWiNFO", 520, 2, 1),
    "nvidia-smi-bare.csv": ("nvidia-smi", 1212, 2, 1),
    "nvidia-smi-gh200.csv": ("nvidia-smi", 360, 1, 0),
    "nvidia-smi-query.txt": ("table", 160, 1, 0),
    "nvidia-smi-turns.csv": ("nvidia-smi", 360, 3, 1),
    "nvidia-smi.csv": ("nvidia-smi", 240, 2, 0),
    "per-epoch.csv": ("per-epoch table", 7525, 1, 0),
    "power-gadget.csv": ("Intel Power Gadget", 96, 3, 0),
    "powerjoular-process.csv": ("PowerJoular", 8, 1, 0),
    "powerjoular.csv": ("PowerJoular", 60, 1, 0),
    "powermetrics-intel.txt": ("powermetrics", 155, 1, 0),
    "powermetrics.txt": ("powermetrics", 7, 1, 0),
    "ptdaemon.txt": ("PTDaemon", 540, 1, 0),
    "pyjoules.csv": ("pyJoules", 1185, 3, 0),
    "rapl-domains.csv": ("table", 46, 2, 0),
    "rocm-smi.csv": ("rocm-smi", 260, 2, 0),
    "script.jsonl": ("table", 240, 2, 0),
    "script.log": ("table", 240, 2, 0),
    "smart-plug.csv": ("table", 14400, 1, 0),
    "tegrastats-orin.log": ("tegrastats", 12, 3, 0),
    "tegrastats-thor.log": ("tegrastats", 40, 1, 0),
    "turbostat-joules.txt": ("turbostat", 443, 2, 0),
    "wall-meter.csv": ("table", 3.6e6, 1, 0),
    "wandb-export.csv": ("W&B", 63000, 2, 1),
    "wandb-history.csv": ("W&B", 6750, 2, 0),
    "wandb-mac.jsonl": ("W&B", 330, 1, 0),
    "xpu-smi.csv": ("xpu-smi", 420, 2, 0),
    "zeus-columns.csv": ("Zeus", 300, 2, 1),
    "zeus.csv": ("Zeus", 220, 1, 0),
    "zeusmonitor.csv": ("ZeusMonitor", 3000, 2, 1),
}
UNTIMED = {
    "dcgmi-old.txt": ("dcgmi dmon", 200, 1, 0),
    "dcgmi.txt": ("dcgmi dmon", 250, 2, 0),
    "rocm-smi-6.txt": ("rocm-smi", 540, 2, 0),
    "rocm-smi-concise.txt": ("rocm-smi", 200, 2, 0),
    "rocm-smi-showpower.txt": ("rocm-smi", 100, 2, 0),
    "tegrastats-nano.log": ("tegrastats", 4, 1, 0),
    "tegrastats-tx2.log": ("tegrastats", 6, 1, 0),
    "tegrastats-xavier.log": ("tegrastats", 8, 6, 0),
    "turbostat-show.txt": ("turbostat", 200, 2, 0),
    "turbostat.txt": ("turbostat", 200, 2, 0),
}


@pytest.mark.parametrize("name", sorted(path.name for path in SAMPLES.iterdir()))
def test_each_tool(name):
    if name in UNTIMED:
        assert "--period" in cli("energy", SAMPLES / name, status=2).stderr
    result = cli_json("energy", SAMPLES / name, *(["--period", 1] if name in UNTIMED else []))
    tool, joules, channels, warnings = (TIMED | UNTIMED)[name]
    found = result["channels"][0]["format"], len(counted(result)), len(result["warnings"])
    assert (result["joules"], *found) == (pytest.approx(joules), tool, channels, warnings), result


@pytest.mark.parametrize("folder", ["made", "public", "intervals"])
def test_the_outside_logs(shared, folder):
    folder = shared / "power-logs" / folder
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        arguments = expected.get("args", [])
        if expected.get("needs_args"):
            assert arguments[0] in cli("energy", folder / name, status=2).stderr
        if name == "scaphandre.jsonl":
            assert "nested JSON" in cli("energy", folder / name, status=2).stderr
            continue
        result = cli_json("energy", folder / name, *arguments)
        tolerance = expected.get("tolerance", 1e-3)
        assert result["joules"] == pytest.approx(expected["joules"], rel=tolerance), name
        assert result["warnings"] or not expected.get("warns"), name
        assert not result["warnings"] or not expected.get("quiet"), name
