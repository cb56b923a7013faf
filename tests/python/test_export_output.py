"""An export appears whole or not at all, and a failure harms nothing."""

import os
import resource
import signal
import subprocess
import time

import pytest

import synthetic
from programs import WATTSPAN, cli

pytestmark = pytest.mark.extended

FORMATS = ["trace", "csv", "parquet", "tensorboard"]


@pytest.fixture
def run(runs_dir):
    run = synthetic.Run(runs_dir)
    rank = run.process()
    for step in range(200):
        rank.span("work", step, step + 0.5, step=step)
    rank.finish(200)
    return run


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "exports").mkdir()
    return tmp_path / "exports"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def with_module(tmp_path, name, source):
    (tmp_path / f"{name}.py").write_text(source)
    return os.environ | {"PYTHONPATH": str(tmp_path)}


def fill_the_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


@pytest.mark.parametrize("kind", FORMATS)
def test_a_full_disk_leaves_all_as_it_was(run, folder, kind):
    cli("export", "--format", kind, "-o", folder / "old")
    before = contents(folder)
    for name in ("old", "new"):
        result = cli(
            "export", "--format", kind, "-o", folder / name, status=2, preexec_fn=fill_the_disk
        )
        assert result.stderr == f"wattspan: cannot write {folder / name}: File too large\n"
        assert contents(folder) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_all_as_it_was(run, folder, tmp_path, number):
    (folder / "old").write_text("precious")
    started = tmp_path / "started"
    stuck = f"import time; open({str(started)!r}, 'w').close(); time.sleep(600)"
    with subprocess.Popen(
        [WATTSPAN, "export", "--format", "parquet", "-o", folder / "old"],
        env=with_module(tmp_path, "pyarrow", stuck),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as export:
        while not started.exists() and export.poll() is None:
            time.sleep(0.01)
        assert len(contents(folder)) == 2
        export.send_signal(number)
        assert export.stderr.read() == b""  # its end shows that the helper has gone too
    assert export.returncode == -number
    assert contents(folder) == {folder / "old": b"precious"}


def test_a_terminal_shows_progress_on_long_work(run, folder, tmp_path):
    screen, terminal = os.openpty()
    with subprocess.Popen(
        [WATTSPAN, "export", "--format", "parquet", "-o", folder / "out"],
        env=with_module(tmp_path, "pyarrow", "import time; time.sleep(600)"),
        stderr=terminal,
    ) as export:
        os.close(terminal)
        shown = os.read(screen, 100)
        export.terminate()
    os.close(screen)
    assert shown.startswith(b"writing 0.0 MB\r")


def test_a_helper_that_dies_leaves_nothing(run, folder, tmp_path):
    killed = with_module(tmp_path, "pyarrow", "import os; os.kill(os.getpid(), 9)")
    result = cli("export", "--format", "parquet", "-o", folder / "out", status=2, env=killed)
    assert "signal 9" in result.stderr and not contents(folder)


@pytest.mark.parametrize(("kind", "library"), [("parquet", "pyarrow"), ("tensorboard",) * 2])
def test_a_missing_library_names_the_extra(run, folder, tmp_path, kind, library):
    without = with_module(tmp_path, library, "raise ImportError('not installed')")
    result = cli("export", "--format", kind, "-o", folder / "out", status=2, env=without)
    assert "'export' extra" in result.stderr and not contents(folder)


def test_exporting_again_replaces_only_its_own_events(run, folder):
    logs = folder / "logs" / "baseline"
    cli("export", "--format", "tensorboard", "-o", logs)
    (logs / "events.out.tfevents.1.other").write_text("another program's")
    before = contents(folder)
    cli("export", "--format", "tensorboard", "-o", logs)
    assert contents(folder) == before and len(list(logs.iterdir())) == 2


@pytest.mark.parametrize("kind", FORMATS[:3])
def test_standard_output_gets_the_same_bytes(run, folder, kind):
    cli("export", "--format", kind, "-o", "out", cwd=folder)
    piped = subprocess.check_output([WATTSPAN, "export", "--format", kind, "-o", "-"])
    assert piped == (folder / "out").read_bytes()


def test_a_damaged_or_running_run_is_exported_with_a_warning(run, runs_dir):
    with run.processes[0].path.open("r+b") as file:
        file.seek(3000)
        file.write(bytes(100))
    result = cli("export", run.id, "--format", "csv", "-o", "-")
    assert "damaged" in result.stderr and 190 < result.stdout.count("work") < 200

    live = synthetic.Run(runs_dir, "live", start=time.time() - 2)
    live.process().span("work", 0, 1)
    live.processes[0].leave_running(2)
    result = cli("export", "live", "--format", "csv", "-o", "-")
    assert "still going" in result.stderr and result.stdout.count("work") == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-o out", "needs --format"),
        ("--format xml -o out", "unknown --format 'xml'"),
        ("--format csv", "needs -o"),
        ("absent --format csv -o out", "absent"),
        ("--format csv -o out --rank 7", "rank 7"),
        ("--format csv -o absent/out", "absent/out: No such file"),
        ("--format csv -o .", "Is a directory"),
        ("--format csv -o /dev/full", "No space left"),
        ("--format csv -o rank0.wsp", "a run's own files"),
        ("--format tensorboard -o -", "writes a folder"),
        ("--format tensorboard -o /dev/null", "Not a directory"),
    ],
)
def test_bad_usage_names_its_cause(run, folder, arguments, cause):
    assert cause in cli("export", *arguments.split(), status=2, cwd=folder).stderr
    assert not contents(folder)
