"""Stand-ins for NVIDIA's libraries and for sysfs. tests/stand_ins says what each can do."""

import atexit
import contextlib
import functools
import os
import shutil
import struct
import tempfile
import threading
import time
import types
from pathlib import Path

from programs import ROOT, checked

SOURCES = ROOT / "tests" / "stand_ins"
LIBRARIES = {"nvml": "libnvidia-ml.so.1", "cuda": "libcuda.so.1"}


@functools.cache
def built(source, name, *flags):
    """A shared library, in a folder of its own that lasts as long as this process."""
    library = Path(tempfile.mkdtemp(prefix="wattspan-stand-in-")) / name
    atexit.register(shutil.rmtree, library.parent, ignore_errors=True)
    checked(["cc", "-O1", "-shared", "-fPIC", source, "-o", library, *flags, "-lm"])
    return library


def _folder_of(name, *flags):
    return str(built(SOURCES / f"{name}.c", LIBRARIES[name], *flags).parent)


def with_gpus(visible=None, *, cuda=False, fewest_symbols=False, **settings):
    """An environment in which NVML is the stand-in. `fault="lost"` sets STAND_IN_FAULT."""
    folders = [_folder_of("nvml", *["-DFEWEST_SYMBOLS"] * fewest_symbols)]
    folders += [_folder_of("cuda")] if cuda else []
    environment = os.environ | {f"STAND_IN_{key.upper()}": str(settings[key]) for key in settings}
    environment["LD_LIBRARY_PATH"] = ":".join(folders)
    environment.pop("CUDA_DEVICE_ORDER", None)
    environment.pop("CUDA_VISIBLE_DEVICES", None)
    if visible is not None:
        environment["CUDA_VISIBLE_DEVICES"] = visible
    return environment


def gpu_uuid(index):
    return f"GPU-a{index}000000-0000-0000-0000-0000000000ff"


def driver_state(path):
    """What the processes with `with_gpus(state=path)` have done to the driver so far."""
    data = Path(path).read_bytes()
    calls, busy_seconds = struct.unpack_from("Qd", data)
    gpus = [
        types.SimpleNamespace(counter_reads=reads, last_reader=pid, lost_joules=lost)
        for reads, pid, lost, _, _ in struct.iter_unpack("QQddd", data[16 : 16 + 32 * 40])
    ]
    return types.SimpleNamespace(calls=calls, busy_seconds=busy_seconds, gpus=gpus)


class Sysfs:
    """A tree whose energy counters follow a virtual clock, or else run inside `running()`."""

    def __init__(self, root, clock=None):
        self.root = root
        self._counters = {}
        self._now = clock.now if clock else time.monotonic
        if clock:
            clock.before_each_move.append(self._update)

    def write(self, folder, **files):
        path = self.root / folder
        path.mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (path / name).write_text(f"{value}\n")
        return path

    def counter(self, path, joules_at):
        """`joules_at` takes the monotonic time."""
        self._counters[path] = joules_at
        self._update(self._now())

    def zone(self, folder, name, joules_at, range_joules=262143):
        path = self.write(
            f"class/powercap/{folder}", name=name, max_energy_range_uj=range_joules * 10**6
        )
        wrapped = (lambda now: joules_at(now) % range_joules) if range_joules else joules_at
        self.counter(path / "energy_uj", wrapped)
        return path / "energy_uj"

    def _update(self, now):
        for path, joules_at in self._counters.items():
            path.with_suffix(".new").write_text(f"{round(joules_at(now) * 1e6)}\n")
            path.with_suffix(".new").replace(path)

    @contextlib.contextmanager
    def running(self):
        done = threading.Event()

        def count():
            while not done.wait(0.01):
                self._update(self._now())

        thread = threading.Thread(target=count)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def steady(watts):
    return lambda now: watts * now
