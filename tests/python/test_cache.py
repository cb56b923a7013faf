"""The cache of large runs, as users meet it. tests/c/test_cache.c has the harder cases."""

import os
import resource
import shutil
import subprocess

import pytest

from programs import WATTSPAN, cli
from synthetic import START, Run
from wattspan import RunReader, _views

STEPS = 6000


def train(runs_dir):
    run = Run(runs_dir)
    rank = run.process()
    rank.channel("gpu0", [(second, 100 + second % 7 * 30) for second in range(0, 600, 20)])
    for step in range(STEPS):
        end = step / 10 + 0.05 + step % 5 / 100
        rank.span("step", step / 10, end, step=step, metadata={"size": step % 3})
        if step % 200 == 0:
            rank.count(end, tokens=step % 11)
        rank.scalar("loss", 1 / (step + 1), step, step / 10)
    rank.scalar("accuracy", 0.9, STEPS, 599.99)
    return run, rank


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    run, rank = train(tmp_path_factory.mktemp("runs"))
    rank.finish(600)
    return run.path


@pytest.fixture
def folder(stored, runs_dir):
    return shutil.copytree(stored, runs_dir / stored.name)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "wattspan"


def answers(folder):
    commands = [
        ("report", folder),
        ("report", folder, "--by", "size"),
        ("ls", folder.parent, "--show", "loss"),
        ("diff", folder, folder),
    ]
    return [cli(*words, "--json").stdout for words in commands], RunReader(folder).scalar_names()


def fresh_answers(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WATTSPAN_CACHE", "off")
        return answers(folder)


def bytes_read(work):
    def so_far():
        with open("/proc/self/io") as counters:
            return int(counters.readline().split()[1])

    before = so_far()
    work()
    return so_far() - before


def test_it_is_private_and_outside_the_run(folder, cache):
    files = {path: path.stat().st_mtime_ns for path in (folder, *folder.iterdir())}
    expected = fresh_answers(folder)
    assert not cache.exists()
    assert {"accuracy", "loss", "system/power/gpu0", "timing/step"} <= {*expected[1]}
    assert answers(folder) == answers(folder) == expected
    assert len(list(cache.iterdir())) >= 2
    assert {path.stat().st_mode & 0o77 for path in (cache, *cache.iterdir())} == {0}
    assert files == {path: path.stat().st_mtime_ns for path in (folder, *folder.iterdir())}


def test_python_uses_what_the_command_saved(folder, cache):
    cli("report", folder)
    saved = {path: path.stat().st_ino for path in cache.iterdir()}
    reader = RunReader(folder)
    later = bytes_read(reader.report)
    assert {path: path.stat().st_ino for path in cache.iterdir()} == saved
    shutil.rmtree(cache)
    assert later < bytes_read(reader.report) / 2


def test_a_live_run_and_a_log_that_comes_later(runs_dir, tmp_path):
    run, rank = train(runs_dir)
    for until in (550, 570.03):
        rank.leave_running(until)
        assert answers(run.path) == fresh_answers(run.path)
    rank.finish(600)
    recorded = answers(run.path)
    assert recorded == fresh_answers(run.path)

    log = tmp_path / "power.csv"
    log.write_text("timestamp,power_w\n" + "".join(f"{START + s},50\n" for s in range(-1, 602)))
    given = cli("report", run.path, "--json", "--power-log", log).stdout
    assert given != recorded[0][0]
    assert answers(run.path) == recorded
    cli("attach", run.path, log)
    assert answers(run.path) == fresh_answers(run.path) != recorded


def test_damage_that_keeps_the_size_and_the_modification_time(folder):
    sound = answers(folder)
    (path,) = folder.iterdir()
    status = path.stat()
    with path.open("r+b") as file:
        file.seek(status.st_size // 2)
        file.write(bytes(5000))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert answers(folder) == fresh_answers(folder) != sound


def test_a_cache_that_cannot_be_written(folder, cache):
    expected = fresh_answers(folder)
    cache.parent.write_text("a file")
    assert answers(folder) == expected
    cache.parent.unlink()

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    limited = subprocess.check_output(
        [WATTSPAN, "report", folder, "--json"], preexec_fn=limit_files
    )
    assert limited.decode() == expected[0][0]


def test_readers_at_once(folder):
    command = [WATTSPAN, "report", folder, "--json"]
    readers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(8)]
    assert {reader.communicate()[0] for reader in readers} == {fresh_answers(folder)[0][0]}


def test_small_runs_leave_nothing(runs_dir, cache):
    run = Run(runs_dir)
    rank = run.process()
    rank.span("step", 0, 0.5, metadata={"size": 1})
    rank.scalar("loss", 1, 0, 0.5)
    rank.finish(1)
    answers(run.path)
    assert not cache.exists()


def test_a_second_viewer_reads_no_spans_of_a_run_that_has_ended(folder, monkeypatch):
    def opened():
        view = _views.open(os.fsencode(folder), True)
        _views.timing(view, -1)
        return view

    def drawn(view):
        return [
            _views.charts(view, -1),
            _views.scalar(view, -1, "loss", 0.5, None),
            _views.scalar(view, -1, "timing/step", 0, (0, 100, 200)),
            _views.power(view, 0, 0, None),
            _views.epochs(view, -1, ["step"], 0),
            _views.joules(view, -1, ["step"], 0),
            _views.metadata_keys(view, -1),
        ]

    first = drawn(opened())
    second = opened()
    moved = folder.rename(folder.with_name("moved"))
    assert drawn(second) == first
    moved.rename(folder)
    monkeypatch.setenv("WATTSPAN_CACHE", "off")
    assert drawn(opened()) == first
