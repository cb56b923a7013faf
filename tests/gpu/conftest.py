"""Fixtures for the tests that need an NVIDIA GPU. `make test-gpu` runs them, and none may skip."""

import ctypes
import json
import os
import platform
import threading
import uuid
from pathlib import Path

import pytest
import torch


@pytest.fixture(scope="session")
def results():
    """The folder that keeps figures and raw readings."""
    return Path(os.environ["RESULTS"])


@pytest.fixture(scope="session")
def card():
    """The UUID of torch's first GPU, as NVML spells it. Only newer versions of torch tell it."""
    torch.cuda.init()
    driver, device, raw = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), (ctypes.c_ubyte * 16)()
    assert driver.cuDeviceGet(ctypes.byref(device), 0) == 0
    assert driver.cuDeviceGetUuid(raw, device) == 0
    return f"GPU-{uuid.UUID(bytes=bytes(raw))}"


@pytest.fixture(scope="session")
def all_figures():
    versions = {"torch": torch.__version__, "cuda": torch.version.cuda}
    return {
        "machine": {
            "card": torch.cuda.get_device_name(0),
            "system": platform.platform(),
            **versions,
        }
    }


@pytest.fixture
def figures(request, all_figures, results):
    """A dict for what the test measures. It is saved in figures.json, pass or fail."""
    yield all_figures.setdefault(request.node.name, {})
    (results / "figures.json").write_text(json.dumps(all_figures, indent=2) + "\n")


@pytest.fixture(autouse=True)
def runs_dir(request, results, card, tmp_path, monkeypatch):
    """Keeps the test's runs, and makes the card their only sensor."""
    folder = results / "runs" / request.node.name
    monkeypatch.setenv("WATTSPAN_DIR", str(folder))
    monkeypatch.setenv("WATTSPAN_SYSFS", str(tmp_path / "no-sysfs"))
    if not os.environ.get("CUDA_VISIBLE_DEVICES", "").startswith("MIG-"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", card)
    return folder


@pytest.fixture
def multiply():
    """Queues some tens of milliseconds of work."""
    matrix = torch.randn(4096, 4096, device="cuda")
    product = torch.empty_like(matrix)

    def queue():
        for _ in range(8):
            torch.mm(matrix, matrix, out=product)

    queue()
    torch.cuda.synchronize()
    return queue


@pytest.fixture
def steady_load(multiply):
    """Keeps the card busy for the whole test."""
    done = threading.Event()

    def load():
        while not done.is_set():
            multiply()
            torch.cuda.synchronize()

    thread = threading.Thread(target=load)
    thread.start()
    yield
    lasted = thread.is_alive()
    done.set()
    thread.join()
    assert lasted
