"""Starting jobs of several processes, and looking at the runs that they leave."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time

from programs import ROOT, checked, cli_json

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--monitor-interval=0.05"]

TRAIN = """
    import wattspan

    with wattspan.init("job") as run:
        for _ in range(3):
            with run.timer("step"):
                run.add_scalar("loss", 1.0)
"""


def script(folder, source, name="train.py"):
    path = folder / name
    path.write_text(textwrap.dedent(source))
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(**variables):
    quiet = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return os.environ | quiet | {name: str(value) for name, value in variables.items()}


def launch(*command, **options):
    return checked(command, **{"env": environment()} | options)


@contextlib.contextmanager
def started(*command, **options):
    """A process with piped streams and a group of its own, which does not outlive the block."""
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    options = {"env": environment(), "start_new_session": True} | streams | options
    with subprocess.Popen([str(word) for word in command], text=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def started_python(source, *arguments, **options):
    return started(sys.executable, "-c", textwrap.dedent(source), *arguments, **options)


def together(*commands, **options):
    """Runs the commands at once, and gives what they wrote to standard error."""
    # MPICH's mpiexec fails if its input is closed just as its job ends.
    options = {"stdin": subprocess.DEVNULL} | options
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(started(*command, **options)) for command in commands]
        errors = "".join(process.communicate()[1] for process in processes)
        assert [process.returncode for process in processes] == [0] * len(commands), errors
        return errors


def eventually(question, seconds=60):
    """The first true answer."""
    deadline = time.monotonic() + seconds
    while not (answer := question()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return answer


def reports(runs_dir):
    return [cli_json("report", folder) for folder in sorted(runs_dir.iterdir())]


def only_run(runs_dir):
    (folder,) = runs_dir.iterdir()
    return folder


def only_report(runs_dir):
    return cli_json("report", only_run(runs_dir))


def calls(report):
    """By path, as "outer>inner"."""
    return {">".join(row["path"]): row["calls"] for row in report["timers"]}


def inside(report):
    return [(row["rank"], row["name"]) for row in report["open"]]


def bad_day(folder):
    """The environment for a process whose disk and clock obey a file, and that file."""
    library, switch = folder / "bad_day.so", folder / "trouble"
    source = ROOT / "tests/python/shims/bad_day.c"
    checked(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", library, source])
    switch.touch()
    return environment(LD_PRELOAD=library, BAD_DAY=switch), switch
