"""Three kinds of kernel take turns faster than the sensor, against each run alone for 10 s."""

import random
import time

import torch

import wattspan

SETTLING, ALONE, IN_TURNS = 1, 10, 24  # seconds
CALL = 0.05


def make_kernels():
    """Arithmetic, memory traffic, and a kernel that leaves most of the card idle."""
    matrix, product = torch.randn(2048, 2048, device="cuda"), torch.empty(2048, 2048, device="cuda")
    source, target = torch.randn(1 << 26, device="cuda"), torch.empty(1 << 26, device="cuda")
    small = torch.zeros(1024, device="cuda")
    return {
        "multiply": lambda: torch.mm(matrix, matrix, out=product),
        "copy": lambda: target.copy_(source),
        "trickle": lambda: small.add_(1),
    }


def repeats_in_a_call(kernel):
    repeats = 1
    while True:
        kernel()
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            kernel()
        torch.cuda.synchronize()
        if (seconds := time.perf_counter() - start) > CALL / 4:
            return max(1, repeats * CALL / seconds)
        repeats *= 2


def test_kernels_in_turns_draw_what_they_draw_alone(figures):
    kernels = make_kernels()
    repeats = {name: repeats_in_a_call(kernel) for name, kernel in kernels.items()}
    lengths = random.Random(0)

    def work(run, names, seconds, timed=False):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for name in names:
                with run.timer(name if timed else "call", sync=True):
                    for _ in range(round(repeats[name] * lengths.uniform(0.8, 1.6))):
                        kernels[name]()

    with wattspan.init("alone") as alone:
        for name in kernels:
            work(alone, [name], SETTLING)
            with alone.timer(name, sync=True):
                work(alone, [name], ALONE)
    with wattspan.init("turns") as turns:
        work(turns, kernels, IN_TURNS, timed=True)

    for row in wattspan.RunReader(alone.path).report()["timers"]:
        if row["name"] in kernels:
            figures[row["name"]] = {"alone": row["joules"] / row["total"]}
    for row in wattspan.RunReader(turns.path).report()["timers"]:
        figures[row["name"]].update(
            by_time=row["joules"] / row["total"],
            resolved=row["resolved"],
            unresolved=row["unresolved"],
        )
    print(figures)
    # Refusing all three is right only if they draw alike, or if the sensor cannot tell them apart.
    watts = [each["alone"] for each in figures.values()]
    assert max(watts) < 1.05 * min(watts) or any(
        each["resolved"] or each["unresolved"] == "the sensor averages over too long"
        for each in figures.values()
    )
    # A card that runs one kernel for long settles at another heat and clock than in turns, so 5%
    # is allowed beside the margin.
    for name, each in figures.items():
        if each["resolved"]:
            error = abs(each["resolved"]["watts"] - each["alone"])
            assert error <= each["resolved"]["margin"] + 0.05 * each["alone"], name
