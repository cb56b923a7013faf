"""Timers on a GPU end to end, over a stand-in torch and libcuda.so.1.

Times are compared with the stand-in's own record of when it reached each event, so a busy machine
changes no result.
"""

import json
import time

import pytest

import wattspan
from programs import cli, cli_json, python
from stand_ins import SOURCES, with_gpus


def on_a_gpu(source, variables=None, **settings):
    environment = with_gpus(cuda=True, **settings) | {"PYTHONPATH": str(SOURCES)}
    result = python(source, env=environment | (variables or {}), timeout=60)
    assert result.stderr == ""
    timers = {timer["name"]: timer for timer in cli_json("report")["timers"]}
    return json.loads(result.stdout or "null"), timers


def test_a_span_has_the_gpus_time_and_the_joules_drawn_then():
    source = """
        import os, time, torch, wattspan
        epoch = float(os.environ["STAND_IN_EPOCH"])
        reached = torch.driver.stand_in_cuda_last_recorded
        with wattspan.init("events") as run:
            # The host queues it all at 100 W, and the GPU gets to the kernels at 400 W.
            torch.sleep_until(time.monotonic() + (epoch - time.monotonic()) % 4)
            torch.launch(2.5 - (time.monotonic() - epoch + 1) % 4 + 1)
            seconds = 0
            with run.timer("step", sync="event"):
                for _ in range(4):
                    with run.timer("kernel", sync="event"):
                        start = reached()
                        torch.launch(0.25)
                    seconds += reached() - start
            torch.sleep_until(reached())
        assert torch.waits == []
        print(seconds)
    """
    seconds, timers = on_a_gpu(source, swing=2, epoch=time.monotonic() + 1)
    kernel = timers["kernel"]
    assert (kernel["clock"], kernel["calls"], kernel["parent"]) == ("gpu", 4, "step")
    assert kernel["total"] == pytest.approx(seconds, rel=1e-3)
    assert kernel["joules"] == pytest.approx(400 * seconds, rel=0.15)
    assert kernel["self_joules"] == pytest.approx(kernel["joules"], rel=0.01)


@pytest.mark.parametrize("connections", ["8", "1"])
def test_each_short_kernel_has_the_time_between_its_own_events(connections):
    source = """
        import json, torch, wattspan
        reached = torch.driver.stand_in_cuda_last_recorded
        torch.use()
        truth = []
        with wattspan.init("events") as run:
            for step in range(40):
                for _ in range(15):
                    with run.timer("kernel", sync="event", accumulate=True):
                        start = reached()
                        torch.launch(0.002)
                    truth.append((start, reached()))
                torch.cuda.synchronize()
        print(json.dumps([run.path, truth], default=str))
    """
    (path, truth), timers = on_a_gpu(source, {"CUDA_DEVICE_MAX_CONNECTIONS": connections})
    assert (timers["kernel"]["clock"], timers["kernel"]["calls"]) == ("gpu", 600)
    spans = wattspan.RunReader(path).spans()
    durations = spans["duration"][spans["clock"] == "gpu"]
    assert list(durations) == pytest.approx([stop - start for start, stop in truth], rel=1e-3)


@pytest.mark.parametrize("sync", ["True", "'event'"])
def test_no_timer_starts_cuda_or_makes_a_context(sync):
    source = f"""
        import torch, wattspan, wattspan.nested
        def time(name):
            with run.timer(name, sync={sync}), wattspan.nested.Timer().span(name, sync=True):
                pass
        with wattspan.init("events") as run:
            time("before CUDA")
            assert not torch.driver.stand_in_cuda_is_initialised()
            torch.cuda.current_device()
            time("before a context")
            assert torch.driver.stand_in_cuda_contexts() == 0 and torch.waits == []
            torch.use(1)
            time("on a thread that set no device")
            assert torch.driver.stand_in_cuda_contexts() == 0b10 and set(torch.waits) == {{1}}
    """
    _, timers = on_a_gpu(source, gpus="AA", cuda_order="01")
    assert timers["before CUDA"]["clock"] == timers["before a context"]["clock"] == "host"
    assert timers["on a thread that set no device"]["clock"] == ("host", "gpu")[sync != "True"]


@pytest.mark.parametrize("leave", ["run.finish()", "ctypes.CDLL(None).exit(0)"])
def test_a_stuck_gpu_is_given_up_on_and_not_asked_during_exit(leave):
    source = f"""
        import ctypes, torch, wattspan
        run = wattspan.init("events")
        torch.launch(1000)
        run.timer("never reached", sync="event").start().stop()
        {leave}
    """
    assert on_a_gpu(source)[1]["never reached"]["calls"] == 1


def test_finish_collects_what_the_gpu_still_has_to_do():
    source = """
        import torch, wattspan
        torch.use()
        with wattspan.init("events") as run, run.timer("kernel", sync="event"):
            start = torch.driver.stand_in_cuda_last_recorded()
            torch.launch(0.4)
        print(torch.driver.stand_in_cuda_last_recorded() - start)
    """
    seconds, timers = on_a_gpu(source)
    assert timers["kernel"]["total"] == pytest.approx(seconds, rel=1e-3)


def test_a_graph_capture_stays_whole():
    source = """
        import time, torch, wattspan
        torch.use()
        with wattspan.init("events") as run:
            with run.timer("before", sync="event"):
                torch.launch(0.1)
            torch.driver.stand_in_cuda_begin_capture(torch.stream)
            with run.timer("captured", sync="event"):
                time.sleep(0.3)
            assert torch.driver.stand_in_cuda_end_capture()
    """
    _, timers = on_a_gpu(source)
    assert (timers["before"]["clock"], timers["captured"]["clock"]) == ("gpu", "host")
    assert timers["captured"]["calls"] == 1


def test_the_report_cautions_about_a_host_timer_with_a_gpus_joules():
    source = """
        import time, torch, wattspan
        with wattspan.init("events") as run, run.timer("launch"):
            time.sleep(0.3)
    """
    on_a_gpu(source)
    assert "host time with no sync" in cli("report").stdout
