"""Checks that need a real NVIDIA GPU and a torch built for CUDA: `make test-gpu`."""

import ctypes
import shutil
import subprocess
import time

import pytest

import wattspan
from programs import cli_json

pytestmark = pytest.mark.hardware


@pytest.fixture(autouse=True)
def runs_dir(tmp_path, monkeypatch):
    """In place of the usual one, which hides the GPUs."""
    monkeypatch.setenv("WATTSPAN_DIR", str(tmp_path))


@pytest.fixture
def torch():
    if not shutil.which("nvidia-smi"):
        pytest.skip("no NVIDIA GPU: nvidia-smi is not installed")
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("torch sees no CUDA device")
    return torch


@pytest.fixture
def multiply(torch):
    """Queues some tens of milliseconds of work."""
    matrix = torch.randn(4096, 4096, device="cuda")
    product = torch.empty_like(matrix)

    def queue():
        for _ in range(8):
            torch.mm(matrix, matrix, out=product)

    queue()
    torch.cuda.synchronize()
    return queue


def timers_of(run):
    return {timer["name"]: timer for timer in wattspan.RunReader(run.path).report()["timers"]}


def raw_joules(uuid):
    """The card's counter, or None if it has none."""
    nvml, device, total = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), ctypes.c_ulonglong()
    assert nvml.nvmlInit_v2() == 0
    assert nvml.nvmlDeviceGetHandleByUUID(uuid.encode(), ctypes.byref(device)) == 0
    failed = nvml.nvmlDeviceGetTotalEnergyConsumption(device, ctypes.byref(total))
    nvml.nvmlShutdown()
    return None if failed else total.value / 1000


def test_joules_agree_with_nvidia_smi_and_the_raw_counter(torch, multiply, tmp_path, monkeypatch):
    uuid = f"GPU-{torch.cuda.get_device_properties(0).uuid}"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", uuid)
    monkeypatch.setenv("WATTSPAN_SYSFS", str(tmp_path / "no-sysfs"))
    log = tmp_path / "nvidia-smi.csv"
    query = ["--query-gpu=timestamp,power.draw", "--format=csv", "--loop-ms=20"]

    def load(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            multiply()
            torch.cuda.synchronize()

    with subprocess.Popen(["nvidia-smi", f"--id={uuid}", *query, f"--filename={log}"]) as logger:
        try:
            with wattspan.init("gpu") as run:
                load(5)  # so that a 1 s mean has settled
                with run.timer("load"):
                    before = raw_joules(uuid)
                    load(30)
                    after = raw_joules(uuid)
                load(5)  # and the log is written out past the end
        finally:
            logger.terminate()
    joules = timers_of(run)["load"]["joules"]
    [logged] = cli_json("report", run.path, "--power-log", log)["timers"]
    assert joules == pytest.approx(logged["joules"], rel=0.02)
    assert before is None or joules == pytest.approx(after - before, rel=0.02)


def test_event_times_agree_with_synchronised_ones(multiply):
    with wattspan.init("gpu") as run:
        for _ in range(50):
            for name, sync in [("waited", True), ("events", "event")]:
                with run.timer(name, sync=sync, accumulate=True):
                    multiply()
    timers = timers_of(run)
    assert timers["events"]["clock"] == "gpu"
    assert timers["events"]["mean"] == pytest.approx(timers["waited"]["mean"], rel=0.02)


def test_a_graph_is_captured_while_events_are_pending(torch, multiply):
    counter = torch.zeros(1, device="cuda")
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with wattspan.init("gpu") as run:
        with run.timer("pending", sync="event"):
            for _ in range(10):
                multiply()
        with torch.cuda.stream(side):  # torch.cuda.graph would first wait for the events
            graph.capture_begin()
            with run.timer("captured", sync="event"):
                counter += 1
                time.sleep(0.2)
            graph.capture_end()
        for _ in range(3):
            with run.timer("replay", sync="event"):
                graph.replay()
        assert counter.item() == 3
    clocks = {name: timer["clock"] for name, timer in timers_of(run).items()}
    assert clocks == {"pending": "gpu", "captured": "host", "replay": "gpu"}
