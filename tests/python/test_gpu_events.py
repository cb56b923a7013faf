"""Timers on a GPU end to end, over a stand-in torch and libcuda.so.1.

Times are on a virtual clock, and are compared with when the stand-in reached each event.
"""

import json

import pytest

import wattspan
from programs import cli, cli_json
from stand_ins import SOURCES, with_gpus


def on_a_gpu(clock, source, variables=None, **settings):
    environment = with_gpus(cuda=True, **settings) | {"PYTHONPATH": str(SOURCES)}
    result = clock.python(source, env=environment | (variables or {}))
    assert result.stderr == ""
    timers = {timer["name"]: timer for timer in cli_json("report")["timers"]}
    return json.loads(result.stdout or "null"), timers


def test_a_span_has_the_gpus_time_and_the_joules_drawn_then(clock):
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
    seconds, timers = on_a_gpu(clock, source, swing=2, epoch=clock.now() + 1)
    kernel = timers["kernel"]
    assert (kernel["clock"], kernel["calls"], kernel["parent"]) == ("gpu", 4, "step")
    assert kernel["total"] == pytest.approx(seconds, rel=1e-3)
    assert kernel["joules"] == pytest.approx(400 * seconds, rel=0.03)
    assert kernel["self_joules"] == pytest.approx(kernel["joules"], rel=0.01)


@pytest.mark.parametrize("connections", ["8", "1"])
def test_each_short_kernel_has_the_time_between_its_own_events(clock, connections):
    source = """
        import json, time, torch, wattspan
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
        print(json.dumps([run.path, truth, time.time() - time.monotonic()], default=str))
    """
    (path, truth, lead), timers = on_a_gpu(
        clock, source, {"CUDA_DEVICE_MAX_CONNECTIONS": connections}
    )
    assert (timers["kernel"]["clock"], timers["kernel"]["calls"]) == ("gpu", 600)
    spans = wattspan.RunReader(path).spans()
    durations = spans["duration"][spans["clock"] == "gpu"]
    assert list(durations) == pytest.approx([stop - start for start, stop in truth], rel=1e-3)
    starts = spans["start"][spans["clock"] == "gpu"] - lead
    assert list(starts) == pytest.approx([start for start, _ in truth], abs=1e-3)


@pytest.mark.parametrize("sync", ["True", "'event'"])
def test_no_timer_starts_cuda_or_makes_a_context(clock, sync):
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
    _, timers = on_a_gpu(clock, source, gpus="AA", cuda_order="01")
    assert timers["before CUDA"]["clock"] == timers["before a context"]["clock"] == "host"
    assert timers["on a thread that set no device"]["clock"] == ("host", "gpu")[sync != "True"]


@pytest.mark.parametrize("leave", ["run.finish()", "ctypes.CDLL(None).exit(0)"])
def test_a_stuck_gpu_is_given_up_on_and_not_asked_during_exit(clock, leave):
    source = f"""
        import ctypes, torch, wattspan
        run = wattspan.init("events")
        torch.launch(1000)
        run.timer("never reached", sync="event").start().stop()
        {leave}
    """
    assert on_a_gpu(clock, source)[1]["never reached"]["calls"] == 1


def test_finish_collects_what_the_gpu_still_has_to_do(clock):
    source = """
        import torch, wattspan
        torch.use()
        with wattspan.init("events") as run, run.timer("kernel", sync="event"):
            start = torch.driver.stand_in_cuda_last_recorded()
            torch.launch(0.4)
        print(torch.driver.stand_in_cuda_last_recorded() - start)
    """
    seconds, timers = on_a_gpu(clock, source)
    assert timers["kernel"]["total"] == pytest.approx(seconds, rel=1e-3)


def test_a_graph_capture_stays_whole(clock):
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
    _, timers = on_a_gpu(clock, source)
    assert (timers["before"]["clock"], timers["captured"]["clock"]) == ("gpu", "host")
    assert timers["captured"]["calls"] == 1


def test_the_report_cautions_about_a_host_timer_with_a_gpus_joules(clock):
    source = """
        import time, torch, wattspan
        with wattspan.init("events") as run, run.timer("launch"):
            time.sleep(0.3)
    """
    on_a_gpu(clock, source)
    assert "host time with no sync" in cli("report").stdout
