"""Forks, threads, tasks and a wall clock that steps, from a user's script to the report."""

import asyncio
import sys
import threading
import time

import pytest

import wattspan
from launching import bad_day, calls, launch, only_report, only_run, script
from programs import python

pytestmark = pytest.mark.filterwarnings("ignore:.*accumulate")


@pytest.mark.extended
def test_dataloader_workers_neither_hang_nor_repeat_the_parents_spans(runs_dir, tmp_path):
    source = """
        import torch, wattspan

        class Items(torch.utils.data.Dataset):
            def __len__(self):
                return 8

            def __getitem__(self, index):
                timer = wattspan.timer("decode").start()
                assert timer.stop() > 0
                return index

        if __name__ == "__main__":
            run = wattspan.init("job")
            for method in ["fork"] * 10 + ["spawn"]:
                loader = torch.utils.data.DataLoader(
                    Items(), num_workers=2, multiprocessing_context=method, timeout=300
                )
                with run.timer("epoch"):
                    for _ in loader:
                        with run.timer("step"):
                            pass
    """
    launch(sys.executable, script(tmp_path, source))
    report = only_report(runs_dir)
    assert calls(report) == {"epoch": 11, "epoch>step": 88}
    assert (report["status"], report["ranks"], report["damaged"]) == ("finished", 1, 0)


def test_workers_that_ask_for_it_add_to_the_run_as_helpers(runs_dir):
    source = """
        import multiprocessing, wattspan

        def work():
            wattspan.init("job", run_id=run.id, job="loader")
            with wattspan.timer("decode"):
                pass

        with wattspan.init("job") as run:
            workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(4)]
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
    """
    python(source)
    report = only_report(runs_dir)
    assert (report["status"], report["ranks"]) == ("finished", 1)
    assert calls(report) == {"loader/decode": 4}


def test_forks_amid_busy_threads_that_leave_in_every_way(runs_dir):
    source = """
        import os, sys, threading, wattspan

        run = wattspan.init("job", energy="estimate")
        done = threading.Event()

        def busy():
            while not done.is_set():
                with run.timer("busy"):
                    run.flush()

        thread = threading.Thread(target=busy)
        thread.start()
        for index in range(40):
            with run.timer("fork"):
                child = os.fork()
            if child == 0:
                with run.timer(f"child{index}"):
                    run.add_scalar("child", 1)
                run.flush()
                if index % 2:
                    run.finish()
                (sys.exit if index % 4 < 2 else os._exit)(0)
            assert os.waitpid(child, 0)[1] == 0
        done.set()
        thread.join()
    """
    python(source)
    report = only_report(runs_dir)
    assert calls(report).keys() == {"fork", "busy"}
    assert (calls(report)["fork"], report["status"], report["damaged"]) == (40, "finished", 0)


def test_a_child_that_outlives_a_killed_parent_does_not_keep_the_run_alive(runs_dir):
    source = """
        import os, sys, wattspan

        run = wattspan.init("job")
        parent = os.getpid()
        if os.fork():
            os._exit(0)
        while os.getppid() == parent:
            os.sched_yield()
        print(wattspan.RunReader(run.path).report()["status"])
    """
    assert python(source).stdout == "crashed\n"


def durations(run, name):
    spans = wattspan.RunReader(run.path).spans()
    rows = zip(spans["name"], spans["duration"], strict=True)
    return sorted(duration for found, duration in rows if found == name)


def test_thousands_of_short_lived_threads(runs_dir):
    seconds = []

    def work():
        timer.start()
        time.sleep(0.0002)
        seconds.append(timer.stop())

    with wattspan.init("job") as run:
        timer = run.timer("work")
        for _ in range(300):
            threads = [threading.Thread(target=work) for _ in range(10)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
    report = only_report(runs_dir)
    assert calls(report) == {"work": 3000}
    assert report["timers"][0]["total"] == pytest.approx(sum(seconds), rel=1e-6)
    assert min(seconds) >= 0.0002 * 0.99


def test_a_stop_from_another_thread_even_after_the_first_has_ended():
    with wattspan.init("job") as run:
        timer = run.timer("request")
        before = time.perf_counter()
        thread = threading.Thread(target=timer.start)
        thread.start()
        thread.join()
        time.sleep(0.25)
        seconds = timer.stop()
        assert 0.249 <= seconds <= (time.perf_counter() - before) * 1.001
    assert durations(run, "request") == pytest.approx([seconds], abs=1e-9)


def test_asyncio_tasks_keep_their_own_durations_and_nesting(runs_dir):
    bounds = []

    async def fetch(pause):
        before = time.perf_counter()
        async with run.timer("fetch"), run.timer("wait"):
            await asyncio.sleep(pause)
        bounds.append(time.perf_counter() - before)

    async def main():
        await asyncio.gather(*(fetch(pause) for pause in (0.15, 0.05, 0.1)))

    with wattspan.init("job") as run:
        asyncio.run(main())
    assert calls(only_report(runs_dir)) == {"fetch": 3, "fetch>wait": 3}
    for least, found, most in zip(
        (0.05, 0.1, 0.15), durations(run, "wait"), sorted(bounds), strict=True
    ):
        assert least * 0.98 <= found <= most * 1.001


def test_a_wall_clock_that_steps_back(runs_dir, tmp_path):
    source = """
        import os, pathlib, time, wattspan

        before, wall = time.monotonic(), time.time()
        with wattspan.init("job", energy="estimate") as run:
            for step in range(3):
                with run.timer("step", step=step):
                    if step == 1:
                        pathlib.Path(os.environ["BAD_DAY"]).write_text("back")
                    time.sleep(0.2)
        assert time.time() < wall - 3000
        print(time.monotonic() - before)
    """
    elapsed = float(python(source, env=bad_day(tmp_path)[0]).stdout)
    report = only_report(runs_dir)
    assert (
        0.6 <= report["timers"][0]["total"] * 1.001 <= report["seconds"] * 1.001 <= elapsed * 1.002
    )
    assert 0 < report["energy_coverage"] <= 1
    assert report["joules"] >= 0
    _, _, seconds = wattspan.RunReader(only_run(runs_dir)).scalars("timing/step")
    assert all(0.199 <= value < elapsed for value in seconds)
