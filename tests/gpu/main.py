"""`make test-gpu`: main.py RESULTS. Builds wattspan for this Python with no index, then runs the
tests of this folder and the GPU benchmarks."""

import contextlib
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
import time
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VENV = ROOT / "build" / "gpu-venv"
PYTHON = VENV / "bin" / "python"
MOST_SECONDS = 470
NEEDED = ["torch", "numpy", "pytest", "pip", "scikit_build_core"]
# A batch job's variables would make every run here a rank of one run.
LAUNCHER_VARIABLE = re.compile(
    r"(WATTSPAN|SLURM|OMPI|PMIX?|TORCHELASTIC|MASTER)_.*|.*RANK|.*WORLD_SIZE"
)
FIND_GPU = (
    "import torch; assert torch.cuda.is_available() and torch.version.cuda, torch.__version__"
)


def check_machine():
    if missing := [name for name in NEEDED if not importlib.util.find_spec(name)]:
        sys.exit(
            f"test-gpu: {sys.executable} lacks {', '.join(missing)}. "
            "Name another Python: make test-gpu PYTHON=/path/to/python"
        )
    found = subprocess.run(
        [sys.executable, "-c", FIND_GPU], capture_output=True, text=True, timeout=120
    )
    if found.returncode:
        sys.exit(f"{found.stderr}test-gpu: the torch of {sys.executable} finds no NVIDIA GPU")


def make_venv():
    """A .pth file, unlike --system-site-packages, also reaches the packages of an outer venv."""
    venv.create(VENV, clear=True, symlinks=True)
    [packages] = VENV.glob("lib/python*/site-packages")
    outer = [folder for folder in sys.path[1:] if os.path.isdir(folder)]
    lines = [f"import site; site.addsitedir({folder!a})\n" for folder in outer]
    (packages / "outer.pth").write_text("".join(lines))


def step(log, command, environment, deadline, *, show=True):
    """Runs a command, and keeps what it prints. False if it fails or passes the deadline."""
    print(f"== {log.stem}", flush=True)
    with (
        open(log, "wb", buffering=0) as kept,
        subprocess.Popen(
            command,
            cwd=ROOT,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process,
    ):

        def stop():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        alarm = threading.Timer(deadline - time.monotonic(), stop)
        alarm.start()
        try:
            for line in process.stdout:
                kept.write(line)
                if show:
                    print(line.decode(errors="replace"), end="", flush=True)
            process.wait()
        finally:
            alarm.cancel()
            stop()
    if time.monotonic() > deadline:
        print(f"test-gpu: stopped after {MOST_SECONDS} s")
    return process.returncode == 0


def main(results):
    began = time.monotonic()
    deadline = began + MOST_SECONDS
    check_machine()
    results.mkdir(parents=True, exist_ok=True)
    make_venv()
    environment = {k: v for k, v in os.environ.items() if not LAUNCHER_VARIABLE.fullmatch(k)}
    # The outer Python's scripts may be where CMake and Ninja are.
    path = [str(PYTHON.parent), sysconfig.get_path("scripts"), os.environ["PATH"]]
    environment |= {"PATH": os.pathsep.join(path), "RESULTS": str(results), "PYTHONUNBUFFERED": "1"}

    def run(name, *command, **options):
        return step(results / f"{name}.txt", command, environment, deadline, **options)

    if shutil.which("nvidia-smi"):
        run("nvidia-smi", "nvidia-smi", "-q", show=False)
    environment["SKBUILD_BUILD_DIR"] = "build/gpu"  # kept, so that a second try builds little
    offline = ["--no-index", "--no-build-isolation", "--no-deps", "--disable-pip-version-check"]
    if not run("build", PYTHON, "-m", "pip", "install", *offline, "--ignore-installed", "."):
        sys.exit("test-gpu: the build failed")
    # The plugins that a machine happens to have can only slow the tests down or break them.
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    quiet = ["-pno:cacheprovider", "-Wignore:Unknown config option"]
    passed = run("tests", PYTHON, "-m", "pytest", "-v", "--tb=short", *quiet, "tests/gpu")
    rows = sorted(path.stem for path in (ROOT / "bench" / "rows").glob("gpu*.py"))
    met = run("benchmark", PYTHON, "bench/main.py", *rows)
    measured = b"Targets missed" in (results / "benchmark.txt").read_bytes()
    benchmark = "met its targets" if met else "MISSED a target" if measured else "FAILED"
    print(
        f"test-gpu: the tests {'passed' if passed else 'FAILED'} and the benchmark {benchmark}, "
        f"in {time.monotonic() - began:.0f} s. The figures and raw readings are in {results}"
    )
    return 0 if passed and measured else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
