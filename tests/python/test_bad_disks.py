"""A disk that is full, read-only, stalled or gone stops no training, and loses no call."""

import shutil

import pytest

from launching import bad_day, calls, environment, eventually, only_report, started_python
from programs import cli, strict_json

OBEDIENT = """
    import json, os, resource, sys, time, wattspan

    run = wattspan.init("job", run_id="r")
    outer, inner = run.timer("outer"), run.timer("inner")
    made, total = 0, 0.0

    def train(count):
        global made, total
        for _ in range(count):
            with outer:
                inner.start()
                total += inner.stop()
        made += count

    def limit_files(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def sleeps():
        return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw

    def mebibytes():
        return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() / 2**20

    for line in sys.stdin:
        print(json.dumps(eval(line)), flush=True)
"""


def ask(process, expression):
    print(expression, file=process.stdin, flush=True)
    answer = process.stdout.readline()
    assert answer, process.stderr.read()
    return strict_json(answer)


def finish(process):
    """The calls made, their total, and the warnings."""
    made, total = ask(process, "made, total")
    _, errors = process.communicate()
    assert process.returncode == 0
    return made, total, [line for line in errors.splitlines() if "Warning" in line]


def assert_exact(runs_dir, made, total):
    report = only_report(runs_dir)
    assert report["status"] == "finished"
    assert calls(report) == {"outer": made, "outer>inner": made}
    assert report["timers"][1]["total"] == pytest.approx(total, rel=1e-6)
    return report


def written(runs_dir):
    result = cli("report", "r", "--json", status=None)
    return calls(strict_json(result.stdout)).get("outer", 0) if result.returncode == 0 else 0


@pytest.mark.extended
@pytest.mark.parametrize("trouble", ["full", "read-only", "stalled"])
def test_training_goes_on_in_bounded_memory_and_writing_resumes(runs_dir, tmp_path, trouble):
    variables, switch = bad_day(tmp_path)
    with started_python(OBEDIENT, env=variables) as process:
        ask(process, "train(1000), run.flush()")
        switch.write_text(trouble)
        memory = ask(process, "train(4_000_000) or time.sleep(0.3) or mebibytes()")
        before, _, after = ask(process, "sleeps(), train(2_000_000), sleeps()")
        assert after - before < 50
        # The 6 MiB pool of events may be first touched now. Kept spans would take 16 MiB.
        assert ask(process, "time.sleep(0.3) or mebibytes()") < memory + 8
        assert written(runs_dir) < 6_001_000
        switch.write_text("")
        eventually(lambda: written(runs_dir) == 6_001_000)
        ask(process, "train(1000)")
        made, total, warnings = finish(process)
    assert 0 < assert_exact(runs_dir, made, total)["dropped"] <= 12_000_000
    disk_warnings = [line for line in warnings if "accumulate" not in line]
    assert len(disk_warnings) == 1


@pytest.mark.parametrize("trouble", ["full", "read-only"])
def test_a_disk_that_is_bad_from_the_start(runs_dir, tmp_path, trouble):
    variables, switch = bad_day(tmp_path)
    switch.write_text(trouble)
    with started_python(OBEDIENT, env=variables) as process:
        ask(process, "train(20), time.sleep(0.3)")
        assert not runs_dir.exists()
        switch.write_text("")
        eventually(lambda: written(runs_dir) == 20)
        made, total, warnings = finish(process)
    assert assert_exact(runs_dir, made, total)["dropped"] == 0
    assert len(warnings) == 1
    assert {"full": "No space left", "read-only": "Read-only"}[trouble] in warnings[0]


@pytest.mark.parametrize("trouble", ["full", "stalled"])
def test_a_job_ends_though_its_disk_never_recovers(runs_dir, tmp_path, trouble):
    variables, switch = bad_day(tmp_path)
    with started_python(OBEDIENT, env=variables) as process:
        ask(process, "train(20), run.flush()")
        switch.write_text(trouble)
        ask(process, "train(20)")
        assert len(finish(process)[2]) == 1
    assert 20 <= written(runs_dir) <= 40


def test_a_real_limit_on_the_files_size(runs_dir):
    with started_python(OBEDIENT, env=environment()) as process:
        ask(process, "limit_files(3000), train(10_000), time.sleep(0.4), train(10)")
        assert written(runs_dir) < 10_000
        ask(process, "limit_files(resource.RLIM_INFINITY)")
        eventually(lambda: written(runs_dir) == 10_010)
        made, total, warnings = finish(process)
    assert_exact(runs_dir, made, total)
    assert sum("File too large" in line for line in warnings) == 1


def test_a_folder_that_vanishes_is_made_again(runs_dir):
    with started_python(OBEDIENT) as process:
        ask(process, "train(20), run.flush()")
        shutil.rmtree(runs_dir)
        ask(process, "train(20)")
        eventually(lambda: written(runs_dir) == 40)
        made, total, warnings = finish(process)
    assert assert_exact(runs_dir, made, total)["dropped"] == 0
    assert len(warnings) == 1


def test_a_file_that_gets_the_runs_descriptor_is_left_alone(runs_dir, tmp_path):
    own = tmp_path / "own"
    with started_python(OBEDIENT) as process:
        ask(process, "train(20), run.flush()")
        ask(process, f"[os.dup2(os.open('{own}', os.O_CREAT | os.O_RDWR), n) for n in [3, 4, 5]]")
        ask(process, "train(20), run.finish(), [os.write(n, b'mine') for n in [3, 4, 5]]")
        made, total, _ = finish(process)
    assert own.read_bytes() == b"mine"
    assert_exact(runs_dir, made, total)
