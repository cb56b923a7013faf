"""A clock that a test's child processes run on. It moves only while all their threads are asleep,
and then straight to the next deadline. So a busy machine changes no result, and a wait is quick."""

import contextlib
import ctypes
import math
import os
import re
import select
import threading
import time

import programs
from stand_ins import built

SOURCE = programs.ROOT / "tests" / "python" / "shims" / "virtual_clock.c"
START = 1000.0137  # at no step of a stand-in sensor
NO_DEADLINE = 2**63 - 1
STATUS = re.compile(rb"^State:\s(.).*^voluntary_ctxt_switches:\s(\d+)", re.MULTILINE | re.DOTALL)


def _read(path):
    file = os.open(path, os.O_RDONLY)
    try:
        return os.read(file, 1 << 14)
    finally:
        os.close(file)


def _descendant_threads(process):
    """The id, state and count of sleeps of each."""
    for thread in os.listdir(f"/proc/{process}/task"):
        folder = f"/proc/{process}/task/{thread}"
        if process != "self":
            yield thread, *STATUS.search(_read(f"{folder}/status")).groups()
        for child in _read(f"{folder}/children").split():
            yield from _descendant_threads(int(child))


def _sleepers():
    """None unless all are asleep."""
    found = []
    try:
        for thread in _descendant_threads("self"):
            if thread[1] in b"RD":
                return None
            found.append(thread)
    except (FileNotFoundError, ProcessLookupError):
        return None
    return found


def _settle():
    """A thread may wake one that was already looked at, so two looks must agree."""
    pause = 0.0001
    while (first := _sleepers()) is None or first != _sleepers():
        time.sleep(pause)
        pause = min(1.5 * pause, 0.01)


class VirtualClock:
    def __init__(self, path):
        library = built(SOURCE, "virtual_clock.so", "-D_GNU_SOURCE", "-ldl")
        # The processor's own counter cannot be held back.
        self._variables = {
            "LD_PRELOAD": str(library),
            "VIRTUAL_CLOCK": str(path),
            "WATTSPAN_PORTABLE": "1",
        }
        self._shim = ctypes.CDLL(library)
        self._shim.clock_open.restype = ctypes.c_void_p
        self._shim.clock_now.restype = self._shim.clock_next_deadline.restype = ctypes.c_int64
        self.wall_at_start = time.time()
        times = (ctypes.c_int64(round(seconds * 1e9)) for seconds in (START, self.wall_at_start))
        self._line = ctypes.c_void_p(self._shim.clock_open(bytes(path), *times))
        self.before_each_move = []  # functions of the new time

    def close(self):
        self._shim.clock_move(self._line, ctypes.c_int64(NO_DEADLINE // 4))  # frees any orphan
        self._shim.clock_close(self._line)

    def now(self):
        """The children's time.monotonic()."""
        return self._shim.clock_now(self._line) / 1e9

    def environment(self, base=None):
        base = dict(base or os.environ)
        preloaded = f"{self._variables['LD_PRELOAD']} {base.get('LD_PRELOAD', '')}"
        return base | self._variables | {"LD_PRELOAD": preloaded.strip()}

    def until(self, reached, limit=NO_DEADLINE, patience=300):
        """Moves the clock until `reached()`, and returns the seconds that that took."""
        began = self.now()
        while _settle() or not reached():
            assert self.now() - began < patience, "it never happened"
            moment = min(self._shim.clock_next_deadline(self._line), limit)
            if moment == NO_DEADLINE:
                time.sleep(0.001)
                continue
            for update in self.before_each_move:
                update(moment / 1e9)
            self._shim.clock_move(self._line, ctypes.c_int64(moment))
        return self.now() - began

    def sleep(self, seconds):
        end = self._shim.clock_now(self._line) + round(seconds * 1e9)
        self.until(lambda: self._shim.clock_now(self._line) >= end, end)

    def read_line(self, process):
        """For a process that writes one line at a time."""
        self.until(lambda: select.select([process.stdout], [], [], 0)[0])
        return process.stdout.readline()

    @contextlib.contextmanager
    def running(self):
        """Moves the clock while the block waits for a process to end."""
        done = threading.Event()
        thread = threading.Thread(target=self.until, args=[done.is_set, NO_DEADLINE, math.inf])
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def checked(self, *arguments, env=None, run=programs.checked, **options):
        with self.running():
            return run(*arguments, env=self.environment(env), timeout=300, **options)

    def python(self, *arguments, **options):
        return self.checked(*arguments, run=programs.python, **options)

    def cli(self, *arguments, **options):
        return self.checked(*arguments, run=programs.cli, **options)

    def cli_json(self, *arguments, **options):
        return self.checked(*arguments, run=programs.cli_json, **options)
