"""What holds only for the pure-Python fallback. `make test-fallback` runs it."""

import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import pytest

import wattspan
from programs import ROOT, checked, python
from wattspan import analyze
from wattspan.tradeoff import tradeoff

FOLDER = Path(wattspan.__file__).parents[1]
EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
AS_ON_WINDOWS = """
import sys, os, signal, time, random, asyncio, numpy  # they choose by the real system
for module in "fcntl grp pwd resource termios posix".split():
    sys.modules[module] = None
for module, names in {
    os: "fork register_at_fork uname getuid geteuid getpgid killpg sched_getaffinity sysconf nice",
    signal: "SIGKILL SIGALRM SIGHUP SIGCHLD SIGUSR1 SIGPIPE pthread_sigmask setitimer alarm",
    time: "clock_gettime clock_gettime_ns CLOCK_MONOTONIC CLOCK_REALTIME tzset",
}.items():
    for name in names.split():
        delattr(module, name)
"""

# A process warns once. It is used up at collection, as the other files take a warning for a fault.
with pytest.warns(RuntimeWarning, match="no run is recorded"):
    wattspan.init("first").finish()


def test_the_install_holds_no_compiled_file():
    (distribution,) = importlib.metadata.distributions(name="wattspan", path=[str(FOLDER)])
    assert "Tag: py3-none-any" in distribution.read_text("WHEEL")
    assert distribution.version == wattspan.__version__
    assert list(FOLDER.rglob("*.so")) == []


def test_the_readmes_example_warns_once_and_writes_nothing(tmp_path):
    (tmp_path / "example.py").write_text(EXAMPLE * 2)
    done = checked([sys.executable, "-W", "always", "example.py"], cwd=tmp_path)
    (warning,) = [line for line in done.stderr.splitlines() if "Warning" in line]
    assert "example.py" in warning and "no run is recorded" in warning
    assert [path.name for path in tmp_path.iterdir()] == ["example.py"]


def test_a_disabled_run_has_nothing_to_warn_of(monkeypatch):
    monkeypatch.setenv("WATTSPAN_DISABLE", "1")
    assert python("import wattspan; wattspan.init('t', auto=True).report()").stderr == ""


def test_nothing_needs_posix():
    source = """
import wattspan, wattspan.analyze, wattspan.nested, wattspan.tradeoff
import wattspan.integrations._recording
with wattspan.init("test", config={"rate": 1}, auto=True, workers=True) as run:
    for _ in wattspan.integrations.timed(range(3), "data"):
        with wattspan.nested.getTimer().span("step", {"size": 1}, sync=True):
            run.count(tokens=1, bad="many")
            run.add_scalar({"loss": 1, "bad": "high"})
    print(*sorted(run.metrics()), run.report()["joules"], run.path.name == run.id)
"""
    assert python(AS_ON_WINDOWS + source).stdout.split() == [
        "wattspan/per_second/tokens",
        "wattspan/seconds",
        "wattspan/timer_seconds/data",
        "wattspan/timer_seconds/step",
        "None",
        "True",
    ]


@pytest.mark.parametrize(
    "use",
    [
        lambda: wattspan.RunReader("run"),
        lambda: analyze.energy("power.csv"),
        lambda: analyze.PowerLog("power.csv"),
        lambda: tradeoff([analyze.HistoryEntry(32, 250, 1e4, True, 60.0)]),
    ],
)
def test_what_reads_needs_the_core(use):
    with pytest.raises(NotImplementedError, match="without the C core"):
        use()


def test_what_a_training_script_asks_for_warns_and_goes_on():
    with (
        pytest.warns(RuntimeWarning, match="C core") as caught,
        wattspan.init("test", auto=True, workers=True) as run,
    ):
        assert run.report()["timers"] == run.report()["timers"] == []
    told = re.findall(r"(\S+) needs the C core", " ".join(str(each.message) for each in caught))
    assert told == ["auto=True", "workers=True", "report()"]


def test_the_command_says_what_it_needs():
    command = FOLDER / "bin" / "wattspan"
    assert "without the C core" in checked([command, "report"], status=2).stderr
    assert subprocess.check_output([command, "--version"], text=True).endswith("(pure Python)\n")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_integrations_measure_and_count(tmp_path):
    import lightning.pytorch as pl

    from huggingface_job import make_trainer
    from lightning_job import QUIET, Model, loader
    from wattspan.integrations.huggingface import WattspanCallback
    from wattspan.integrations.lightning import WattspanProfiler

    def steps_and_timers(train):
        with wattspan.init("test") as run:
            train()
        figures = run.metrics()
        steps = figures["wattspan/per_second/steps"] * figures["wattspan/seconds"]
        return round(steps, 6), sum("timer_seconds/train" in key for key in figures) > 2

    lightning = pl.Trainer(profiler=WattspanProfiler(), max_epochs=1, **QUIET)
    assert steps_and_timers(lambda: lightning.fit(Model(), loader(3))) == (3, True)
    lightning.test(Model(), loader(1), verbose=False)  # in a run of its own
    assert steps_and_timers(make_trainer(tmp_path, [WattspanCallback()]).train) == (8, True)
    assert make_trainer(tmp_path, [WattspanCallback(log=True)]).train().global_step == 8


@pytest.mark.filterwarnings("ignore:.*inside torch.compile")
@pytest.mark.parametrize("choice", ["record", "skip"])
@pytest.mark.parametrize("name", ["by_name", "held", "by_hand", "in_helpers", "stacked"])
def test_timers_in_compiled_code(choice, name):
    import torch

    import test_compiled as scenes

    torch._dynamo.reset()
    with wattspan.init("test", compiled=choice) as run:
        backend, skips = scenes.Backend(), choice == "skip"
        compiled = torch.compile(getattr(scenes, name), backend=backend, fullgraph=skips)
        for _ in range(2):
            assert torch.equal(compiled(run, scenes.X), scenes.EXPECTED)
            timed = {key.rpartition("/")[2] for key in run.metrics() if "timer_seconds" in key}
            assert timed == (set() if skips else {"a", "b"})
        assert backend.operations.keys() == scenes.IN_TURN.keys()
