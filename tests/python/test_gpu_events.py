"""sync="event" end to end, over a stand-in torch and libcuda.so.1."""

import time

import pytest

from programs import cli, cli_json, python
from stand_ins import SOURCES, with_gpus


def on_a_gpu(source, **settings):
    environment = with_gpus(cuda=True, **settings) | {"PYTHONPATH": str(SOURCES)}
    result = python(source, env=environment, timeout=60)
    return result, {timer["name"]: timer for timer in cli_json("report")["timers"]}


def test_a_span_has_the_gpus_time_and_the_joules_drawn_then():
    source = """
        import os, time, torch, wattspan
        epoch = float(os.environ["STAND_IN_EPOCH"])
        with wattspan.init("events") as run:
            # The host queues it all at once, and the GPU gets to the kernels at 400 W.
            now = time.monotonic()
            torch.launch(3 - (now - epoch) % 3 + 1.5 + 0.2)
            with run.timer("step", sync="event"):
                for _ in range(4):
                    timer = run.timer("kernel", sync="event").start()
                    end = torch.launch(0.25) + 0.25
                    assert timer.stop() < 0.2
            time.sleep(end - time.monotonic())
    """
    result, timers = on_a_gpu(source, swing=1.5, epoch=time.monotonic() + 1)
    assert result.stderr == ""
    kernel = timers["kernel"]
    assert (kernel["clock"], kernel["calls"], kernel["parent"]) == ("gpu", 4, "step")
    assert kernel["mean"] == pytest.approx(0.25, rel=0.02)
    assert kernel["joules"] == pytest.approx(400, rel=0.05)
    assert kernel["self_joules"] == pytest.approx(400, rel=0.05)


def test_finish_collects_what_the_gpu_still_has_to_do():
    source = """
        import torch, wattspan
        with wattspan.init("events") as run, run.timer("kernel", sync="event"):
            torch.launch(0.4)
    """
    assert on_a_gpu(source)[1]["kernel"]["total"] == pytest.approx(0.4, rel=0.1)


def test_finish_gives_up_on_a_stuck_gpu():
    source = """
        import torch, wattspan
        with wattspan.init("events") as run, run.timer("kernel", sync="event"):
            torch.launch(1000)
    """
    assert on_a_gpu(source)[1]["kernel"]["calls"] == 1


def test_a_graph_capture_stays_whole():
    source = """
        import time, torch, wattspan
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
