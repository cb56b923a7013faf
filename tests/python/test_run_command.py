"""`wattspan run -- COMMAND`."""

import json
import os
import pty
import signal
import sys
import textwrap

import pytest

import wattspan
from launching import (
    TRAIN,
    calls,
    environment,
    only_report,
    only_run,
    reports,
    script,
    started,
    together,
)
from programs import WATTSPAN, checked, cli, cli_json
from stand_ins import with_gpus


def wrapped_python(source, **options):
    return started(WATTSPAN, "run", "--", sys.executable, "-c", textwrap.dedent(source), **options)


def test_streams_and_arguments_pass_through(runs_dir):
    command = ["sh", "-c", 'cat; printf "%s|" "$@"; echo oops >&2; sleep 0.2', "sh"]
    result = cli("run", "--", *command, "--help", "--", "a b", "", input="in\n")
    assert result.stdout == "in\n--help|--|a b||"
    assert result.stderr.startswith("oops\nwattspan: ")
    assert "energy not measured" in result.stderr
    assert str(only_run(runs_dir)) in result.stderr
    report = only_report(runs_dir)
    assert (report["project"], report["status"], report["ranks"]) == ("sh", "finished", 1)
    assert report["seconds"] >= 0.2
    assert report["joules"] is None


@pytest.mark.parametrize(("ending", "status"), [("exit 3", 3), ("kill -SEGV $$", 139)])
def test_the_exit_status_is_passed_on(runs_dir, ending, status):
    cli("run", "sh", "-c", f"ulimit -c 0; {ending}", status=status)
    assert only_report(runs_dir)["status"] == "failed"


def test_options(tmp_path):
    options = ["--project=p", "--name", "n", "--dir", tmp_path / "other", "--energy=estimate"]
    burn = "import time\nwhile time.process_time() < 0.3: pass"
    assert "estimated" in cli("run", *options, "--", sys.executable, "-c", burn).stderr
    report = only_report(tmp_path / "other")
    assert (report["project"], report["name"], report["energy_source"]) == ("p", "n", "estimated")
    assert report["joules"] > 0
    assert cli("run", "--quiet", "--", "true").stderr == ""


def test_what_cannot_be_run_leaves_no_run(runs_dir, tmp_path):
    assert "command not found" in cli("run", "--", "no-such-command", status=127).stderr
    assert "Permission denied" in cli("run", "--", script(tmp_path, ""), status=126).stderr
    assert "'--'" in cli("run", status=2).stderr
    assert "'--'" in cli("run", "--quiet", "true", status=2).stderr
    assert "--energy" in cli("run", "--energy", "much", "--", "true", status=2).stderr
    assert not runs_dir.exists()


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP", "SIGUSR1"])
def test_signals_reach_the_command(name):
    source = f"""
        import signal, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.{name}])
        print("ready", flush=True)
        sys.exit(signal.sigwait([signal.{name}]))
    """
    with wrapped_python(source) as process:
        process.stdout.readline()
        process.send_signal(signal.Signals[name])
        assert process.wait() == signal.Signals[name]


def test_the_command_inherits_the_signal_settings():
    show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    ignoring = ["env", "--ignore-signal=HUP,CHLD"]
    wrapped = checked([*ignoring, WATTSPAN, "run", "--", *show])
    assert wrapped.stdout == checked([*ignoring, *show]).stdout


def test_ctrl_c_reaches_the_command_once_and_stops_the_shell_script_too():
    source = """
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        print("ready", flush=True)
        signal.sigwait([signal.SIGINT])
        print(signal.sigtimedwait([signal.SIGINT], 0.3), flush=True)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        os.kill(os.getpid(), signal.SIGINT)
    """
    keyboard, terminal = pty.openpty()
    command = [WATTSPAN, "run", "--", sys.executable, "-c", textwrap.dedent(source)]
    with started("setsid", "--ctty", *command, stdin=terminal, start_new_session=False) as process:
        process.stdout.readline()
        os.write(keyboard, b"\x03")
        assert process.stdout.read() == "None\n"
        assert process.wait() == -signal.SIGINT
    os.close(keyboard)
    os.close(terminal)


def test_an_init_inside_joins_and_names_the_run(runs_dir):
    source = """
        import time, wattspan
        time.sleep(0.3)
        with wattspan.init("mnist", "baseline", config={"batch_size": 8}) as run, run.timer("step"):
            print(run.id)
    """
    run_id = cli("run", "--", sys.executable, "-c", textwrap.dedent(source)).stdout.strip()
    report = only_report(runs_dir)
    assert (report["id"], report["project"], report["name"]) == (run_id, "mnist", "baseline")
    assert (report["ranks"], report["status"], calls(report)) == (1, "finished", {"step": 1})
    assert report["seconds"] >= 0.3
    assert wattspan.RunReader(only_run(runs_dir)).config == {"batch_size": 8}


def test_only_the_first_job_inside_joins(runs_dir, tmp_path):
    job = f"{sys.executable} {script(tmp_path, TRAIN)}"
    cli("run", "--", "sh", "-c", f"{job}; {job} & {job}; wait")
    assert [calls(report) for report in reports(runs_dir)] == [{"step": 3}] * 3


THREE_RUNS = """
    import json, sys, time, wattspan

    def spin(seconds):
        until = time.process_time() + seconds
        while time.process_time() < until:
            pass

    for seconds in (0.2, 0.4, 0.3):
        spin(0.2)
        before = time.monotonic(), time.process_time()
        with wattspan.init("sweep") as run:
            spin(seconds)
        after = time.monotonic(), time.process_time()
        print(json.dumps([str(run.path), seconds, after[0] - before[0], after[1] - before[1]]))
    sys.exit(3)
"""


@pytest.mark.parametrize("energy", ["estimate", "auto", "off"])
def test_each_of_several_runs_has_its_own_time_and_joules(tmp_path, energy):
    variables = environment() if energy == "estimate" else with_gpus("0")
    command = [sys.executable, script(tmp_path, THREE_RUNS)]
    folder = tmp_path / "elsewhere"
    options = ["--energy", energy, "--dir", folder]
    result = cli("run", *options, "--", *command, status=3, env=variables)
    runs = [json.loads(line) for line in result.stdout.splitlines()]
    assert sorted(path for path, *_ in runs) == sorted(map(str, folder.iterdir()))
    for path, least, wall, cpu in runs:
        report = cli_json("report", path)
        assert report["status"] == "finished" and least <= report["seconds"] <= wall
        assert report["id"] in result.stderr
        if energy == "estimate":
            assert 10 * least * 0.8 <= report["joules"] <= 10 * (cpu + 0.02)
        elif energy == "auto":
            assert 100 * report["seconds"] / 2 < report["joules"] < 100 * (wall + 0.1)
        else:
            assert report["joules"] is None
    assert "3 runs; exit status 3" in result.stderr


def test_continuing_the_wrappers_run_is_no_other_run(runs_dir):
    source = """
        import time, wattspan
        (run := wattspan.init("job")).finish()
        wattspan.init("job", run_id=run.id, resume="must").finish()
        time.sleep(0.3)
    """
    cli("run", "--", sys.executable, "-c", textwrap.dedent(source))
    assert only_report(runs_dir)["seconds"] >= 0.3


def test_a_wrapper_on_each_host_with_one_id(runs_dir, tmp_path):
    train = script(tmp_path, TRAIN)
    both = f"touch {tmp_path}/$0; until [ -e {tmp_path}/0 -a -e {tmp_path}/1 ]; do sleep .02; done"
    host = f"{both}; RANK=$0 WORLD_SIZE=2 LOCAL_WORLD_SIZE=1 {sys.executable} {train}; true"
    given = environment(WATTSPAN_RUN_ID="given")
    together(*[[WATTSPAN, "run", "--", "sh", "-c", host, rank] for rank in range(2)], env=given)
    assert only_run(runs_dir).name == "given"
    assert cli_json("report", "given")["ranks"] == 2


def test_a_used_id_is_refused_before_the_command_starts():
    given = environment(WATTSPAN_RUN_ID="given")
    cli("run", "--", "sleep", "0.05", env=given)
    checked(["sleep", "0.05"])
    again = cli("run", "--", "echo", "ran", env=given, status=2)
    assert "already used" in again.stderr
    assert again.stdout == ""
    assert cli("run", "--resume", "--", "echo", "ran", env=given).stdout == "ran\n"


def test_a_wrapper_on_each_host_without_an_id_warns(runs_dir, tmp_path):
    host = ["env", "RANK=1", "WORLD_SIZE=2", "LOCAL_WORLD_SIZE=1", sys.executable]
    assert "WATTSPAN_RUN_ID" in cli("run", "--", *host, script(tmp_path, TRAIN)).stderr


@pytest.mark.parametrize("variable", ["WATTSPAN_DISABLE=1", "WATTSPAN_DIR=/dev/null/runs"])
def test_the_command_runs_when_nothing_can_be_written(runs_dir, variable):
    result = checked(["env", variable, WATTSPAN, "run", "--", "sh", "-c", "echo ran; exit 4"], 4)
    assert result.stdout == "ran\n"
    assert result.stderr.count("warning") == ("DIR" in variable)
    assert not runs_dir.exists()
