"""Sampled sites, and the parts of `wattspan run --auto` that need no torch."""

import os
import shutil
import signal
import sys
import textwrap

import pytest
from pytest import approx

import wattspan
from programs import WATTSPAN, checked, cli, cli_json, python, strict_json

# Each function keeps its own true time. `compute` never gives up the GIL of its own accord.
WORK = """\
import json, time
spent = {"compute": 0, "wait": 0}
def compute(seconds):
    start = time.perf_counter()
    while time.perf_counter() < start + seconds: json.dumps([1])
    spent["compute"] += time.perf_counter() - start
def wait(seconds):
    start = time.perf_counter()
    time.sleep(seconds)
    spent["wait"] += time.perf_counter() - start
"""


def run_script(tmp_path, source, *options, command=(sys.executable, "job.py"), **more):
    (tmp_path / "job.py").write_text(WORK + textwrap.dedent(source))
    return cli("run", "--auto", *options, "--", *command, cwd=tmp_path, **more)


def seconds_in(report, function):
    sites = report["untimed"]["sites"]
    return sum(site["seconds"] for site in sites if site["function"] == function)


def test_a_script_with_no_torch_gets_an_answer(tmp_path, runs_dir):
    result = run_script(tmp_path, "compute(0.5); wait(1); print(json.dumps(spent))")
    report = cli_json("report")
    assert (report["project"], report["timers"]) == ("job", [])
    for function, seconds in strict_json(result.stdout).items():
        assert seconds_in(report, function) == approx(seconds, abs=0.2)
    largest = report["untimed"]["sites"][0]
    assert largest | {"seconds": 0} == {
        "function": "wait",
        "file": "job.py",
        "line": 9,
        "seconds": 0,
    }
    assert "(untimed) 100%: wait job.py:9 " in result.stderr
    assert "approximate" in result.stderr and "Hint" not in result.stderr
    assert [path.name for path in runs_dir.glob("*/*")] == ["wrapper-0.wsp"]


def test_sites_leave_out_timers_but_not_those_that_enclose(tmp_path):
    result = run_script(
        tmp_path,
        """
        import wattspan
        run = wattspan.init("mine")
        time.sleep(0.3)
        with run.timer("epoch"):
            with run.timer("step"):
                compute(0.5)
            wait(0.5)
        wait(0.3)
        print(json.dumps(spent))
        """,
    )
    report = cli_json("report")
    assert seconds_in(report, "wait") == approx(strict_json(result.stdout)["wait"], abs=0.2)
    assert seconds_in(report, "compute") == 0
    assert seconds_in(report, "<module>") < 0.15
    rows = {tuple(row["path"]): row for row in report["timers"]}
    assert rows.keys() == {("startup",), ("epoch",), ("epoch", "step")}
    assert rows["startup",]["total"] >= 0.3
    assert "\nepoch itself " in result.stderr and "\nstartup " in result.stderr


@pytest.mark.parametrize("opening", ["", "import wattspan; wattspan.init('mine')"])
def test_a_killed_script_keeps_its_sites(tmp_path, opening):
    source = f"{opening}\nimport os; wait(1.5); os.kill(os.getpid(), {signal.SIGKILL:d})"
    run_script(tmp_path, source, status=128 + signal.SIGKILL)
    assert seconds_in(cli_json("report"), "wait") > 0.5


def test_a_script_that_only_waits_for_its_child_explains_nothing(tmp_path, runs_dir):
    child = "import time, wattspan; wattspan.init('child').timer('t').start().stop(); time.sleep(1)"
    run_script(
        tmp_path, f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    )
    sites = cli_json("report")["untimed"]["sites"]
    assert {site["file"] for site in sites if site["line"]} == {"<string>"}
    assert len(list(runs_dir.glob("*/*"))) == 2


def test_an_earlier_script_does_not_take_the_run(tmp_path, runs_dir):
    later = "import wattspan; wattspan.init('later')"
    shell = f'"{sys.executable}" job.py && "{sys.executable}" -c "{later}"'
    run_script(tmp_path, "wait(0.5)", command=("sh", "-c", shell))
    [folder] = runs_dir.iterdir()
    report = wattspan.RunReader(folder).report()
    assert report["project"] == "later"
    assert seconds_in(report, "wait") > 0.25


def test_the_users_sitecustomize_runs_and_the_path_is_theirs(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("print('customized'); MINE = 7")
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    source = (
        "import sitecustomize, sys; print(sitecustomize.MINE, sys.path, 'torch' in sys.modules)"
    )
    result = run_script(
        tmp_path, source, "--quiet", command=(sys.executable, "-c", source), env=env
    )
    assert (result.stdout, result.stderr) == (python(source, env=env).stdout, "")


def test_a_command_that_is_installed_elsewhere_asks_python_for_the_hooks(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('noise')")
    env = os.environ | {"PYTHONPATH": str(tmp_path), "PATH": str(WATTSPAN.parent)}
    script = "import sys; print('wattspan._auto' in sys.modules)"
    command = [shutil.copy(WATTSPAN, tmp_path), "run", "--auto", "--", sys.executable, "-c", script]
    assert checked(command, env=env).stdout == "noise\nTrue\n"
    assert "cannot find the hooks" in checked(command, status=2, env=env | {"PATH": ""}).stderr


def test_a_python_without_wattspan_is_sampled(tmp_path):
    python("import venv; venv.create('bare', symlinks=True)", cwd=tmp_path)
    source = "import importlib.util; print(importlib.util.find_spec('numpy')); wait(0.4)"
    result = run_script(tmp_path, source, command=("bare/bin/python", "-m", "job"))
    assert result.stdout == "None\n"
    assert cli_json("report")["project"] == "job"
    assert seconds_in(cli_json("report"), "wait") > 0.2


def test_disabled_it_does_nothing(tmp_path, runs_dir):
    env = os.environ | {"WATTSPAN_DISABLE": "1"}
    result = run_script(tmp_path, "import sys; print('wattspan' in sys.modules)", env=env)
    assert (result.stdout, result.stderr, runs_dir.exists()) == ("False\n", "", False)


def test_a_report_with_no_timers_says_what_to_do(tmp_path):
    cli("run", "--", sys.executable, "-c", "")
    assert "wattspan run --auto" in " ".join(cli_json("report")["notes"])
    assert "sites" not in cli_json("report")["untimed"]
    result = run_script(tmp_path, "", command=(sys.executable, "-I", "job.py"))
    assert "saw no Python script" in result.stderr
    with wattspan.init("timed") as run, run.timer("step"):
        pass
    assert "--auto" not in str(wattspan.RunReader(run.path))
