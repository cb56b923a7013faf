"""Timers against the real CUDA driver."""

import json
import os
import statistics
import time

import pytest
import torch

import wattspan
from programs import python

# In a process of its own, as it needs CUDA not yet started.
FROM_START_TO_EXIT = """
    import ctypes, json, torch, wattspan
    driver = ctypes.CDLL("libcuda.so.1")

    def cuda_state():
        flags, active = ctypes.c_uint(), ctypes.c_int()
        result = driver.cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(active))
        return result, active.value

    def timers_change_nothing():
        before = cuda_state()
        for sync in (True, "event"):
            run.timer(f"early {sync}", sync=sync).start().stop()
        assert cuda_state() == before, (before, cuda_state())

    with wattspan.init("gpu") as run:
        timers_change_nothing()
        torch.cuda.init()
        timers_change_nothing()
        matrix = torch.randn(4096, 4096, device="cuda")
        product = torch.mm(matrix, matrix)
        pairs = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(300)]
        for index, (start, stop) in enumerate(pairs):
            if index % 15 == 0:
                torch.cuda.synchronize()
                torch.mm(matrix, matrix, out=product)  # keeps the host ahead of the GPU
            with run.timer("kernel", sync="event", accumulate=True):
                start.record()
                torch.mm(matrix, matrix, out=product)
                stop.record()
        torch.cuda.synchronize()
    print(json.dumps([str(run.path), [start.elapsed_time(stop) / 1e3 for start, stop in pairs]]))

    run = wattspan.init("exit")
    for _ in range(20):
        torch.mm(matrix, matrix, out=product)
    run.timer("left open", sync="event").start()
"""


def timers_of(run):
    return {timer["name"]: timer for timer in wattspan.RunReader(run.path).report()["timers"]}


def test_short_kernels_on_one_hardware_queue_from_start_to_exit(figures):
    result = python(FROM_START_TO_EXIT, env=os.environ | {"CUDA_DEVICE_MAX_CONNECTIONS": "1"})
    path, by_torch = json.loads(result.stdout.splitlines()[-1])
    spans = wattspan.RunReader(path).spans()
    ours = spans["duration"][(spans["name"] == "kernel") & (spans["clock"] == "gpu")]
    errors = sorted(abs(float(a) / b - 1) for a, b in zip(ours, by_torch, strict=True))
    figures |= {"kernel_seconds": min(by_torch), "median_error": errors[150], "worst": errors[-1]}
    assert sum(error > 0.05 for error in errors) <= 0.02 * len(errors)


def test_event_times_agree_with_synchronised_ones(multiply, figures):
    with wattspan.init("gpu") as run:
        for _ in range(50):
            for name, sync in [("waited", True), ("events", "event")]:
                with run.timer(name, sync=sync, accumulate=True):
                    multiply()
    spans = wattspan.RunReader(run.path).spans()
    events, waited = (spans["duration"][spans["name"] == name] for name in ("events", "waited"))
    figures["events_over_waited"] = statistics.median(map(float, events / waited))
    assert timers_of(run)["events"]["clock"] == "gpu"
    assert figures["events_over_waited"] == pytest.approx(1, abs=0.02)


def test_a_graph_is_captured_while_events_are_pending(multiply):
    counter = torch.zeros(1, device="cuda")
    counter += 0  # loads the kernel, which a capture should not have to do
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with wattspan.init("gpu") as run:
        with run.timer("pending", sync="event"):
            for _ in range(10):
                multiply()
        with torch.cuda.stream(side):  # torch.cuda.graph would first wait for the events
            graph.capture_begin()
            with run.timer("captured", sync="event"):
                counter += 1
                time.sleep(0.2)
            graph.capture_end()
        for _ in range(3):
            with run.timer("replay", sync="event"):
                graph.replay()
        assert counter.item() == 3
    clocks = {name: timer["clock"] for name, timer in timers_of(run).items()}
    assert clocks == {"pending": "gpu", "captured": "host", "replay": "gpu"}
