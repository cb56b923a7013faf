import random

import pytest

from jobs import STEP, lockstep_job, loop_job, noisy
from programs import cli, cli_json
from synthetic import ACCUMULATE, ESTIMATED, START, Run


def findings(path, *options):
    return cli_json("report", path, *options)["findings"]


def found(path):
    return [(each["kind"], each["rank"], each["timer"]) for each in findings(path)]


def late(rank, phase="data", by=0.1 * STEP):
    return lambda own, step, now: by if (own, now) == (rank, phase) else 0


@pytest.mark.parametrize("ranks", [2, 8])
def test_a_rank_late_by_a_tenth_of_a_step_is_named_in_20_of_20(runs_dir, ranks):
    for seed in range(20):
        rank, phase = seed % ranks, ["data", "forward", "backward", "optimizer"][seed // 2 % 4]
        job = lockstep_job(runs_dir, ranks, seed, extra=late(rank, phase))
        assert found(job) == [("slow_rank", rank, phase)], seed


@pytest.mark.parametrize("ranks", [2, 8])
def test_20_healthy_jobs_raise_nothing(runs_dir, ranks):
    for seed in range(20):
        assert found(lockstep_job(runs_dir, ranks, seed)) == [], seed


@pytest.mark.parametrize("ranks", [2, 5])
@pytest.mark.parametrize(
    ("options", "timer"),
    [
        ({"outer": "step"}, "data"),
        ({"untimed": ["data"]}, None),
        ({"untimed": ["data"], "outer": "step"}, "step"),
        ({"untimed": ["allreduce"]}, "data"),
        ({"untimed": ["allreduce"], "outer": "step"}, "data"),
        ({"names": {"data": "allreduce", "allreduce": "data"}}, "allreduce"),
        ({"prepare": lambda process: process.timer("data", ACCUMULATE)}, "data"),
        ({"jitter": 0, "skew": 0}, "data"),
        ({"steps": 700}, "data"),
    ],
)
def test_the_late_rank_is_found_however_the_loop_is_timed(runs_dir, ranks, options, timer):
    job = lockstep_job(runs_dir, ranks, 1, extra=late(1), **options)
    assert found(job) == [("slow_rank", 1, timer)]


def test_a_slow_rank_comes_with_its_evidence_and_cost(runs_dir):
    def add_gpu(process):
        process.channel("gpu0", 100)

    job = lockstep_job(runs_dir, 4, 0, extra=late(2), jitter=0.001, prepare=add_gpu)
    (finding,) = findings(job)
    assert finding["seconds"] == pytest.approx(60 * 0.01, rel=0.02)
    assert finding["joules"] == pytest.approx(60 * 0.01 * 400, rel=0.05)
    for words in ("Rank 2 (node2)", "20.0 ms in 'data'", "against 10.0 ms", "in 'allreduce'"):
        assert words in finding["message"]
    assert "20.0 ms in 'data'" in " ".join(cli("report", job).stdout.split())


def test_every_slow_rank_of_a_host_is_named(runs_dir):
    def extra(rank, step, phase):
        return 0.02 * (rank >= 6 and phase == "data")

    job = lockstep_job(runs_dir, 8, 0, extra=extra)
    assert sorted(found(job)) == [("slow_rank", 6, "data"), ("slow_rank", 7, "data")]


def test_an_early_rank_is_not_blamed_for_its_long_wait(runs_dir):
    assert found(lockstep_job(runs_dir, 4, 0, extra=late(1, "backward", by=-0.02))) == []


def test_work_that_only_one_rank_does_at_every_step_makes_it_slow(runs_dir):
    job = lockstep_job(runs_dir, 2, 0, extra=late(0, "chore"))
    assert found(job) == [("slow_rank", 0, "chore")]


def test_a_delay_in_the_same_span_as_the_collective_blames_nobody(runs_dir):
    phases = ["data", "forward", "backward", "allreduce", "optimizer"]
    assert found(lockstep_job(runs_dir, 2, 0, extra=late(1), untimed=phases, outer="step")) == []


@pytest.mark.parametrize("ranks", [2, 4])
@pytest.mark.parametrize("period", [4, 10, 25, 45])
@pytest.mark.parametrize("options", [{}, {"untimed": ["chore"]}, {"chore_calls": 50}])
def test_warm_up_hiccups_and_rank_0s_chores_are_healthy(runs_dir, ranks, period, options):
    rng = random.Random(period)

    def extra(rank, step, phase):
        if phase == "chore":
            return min(0.04 * period, 1) * (rank == 0 and step % period == period - 1)
        return 2 * (step == 0 and phase == "forward") + rng.uniform(0, 0.06) * (rng.random() < 0.01)

    assert found(lockstep_job(runs_dir, ranks, 0, extra=extra, **options)) == []


def steady(calls=100, seconds=0.02, spikes=()):
    durations = noisy(seconds, calls, random.Random(calls))
    for call in spikes:
        durations[call] = 1.0
    return durations


@pytest.mark.parametrize("calls", [100, 2000])
def test_a_spike_names_the_innermost_timer_and_its_step(runs_dir, calls):
    timers = {"load": steady(calls, 0.005, [37]), "work": steady(calls, 0.005)}
    (finding,) = findings(loop_job(runs_dir, "a", timers, outer="step", watts=100))
    assert (finding["kind"], finding["timer"]) == ("spike", "load")
    assert finding["seconds"] == pytest.approx(0.995, rel=0.01)
    assert finding["joules"] == pytest.approx(99.5, rel=0.01)
    assert "step 37" in finding["message"]
    assert (finding["start"], finding["end"]) == pytest.approx((0.37, 1.37), abs=0.02)


@pytest.mark.parametrize(
    ("spikes", "expected"),
    [
        ([0], 0),
        ([0, 1], 0),
        ([24, 49, 74, 99], 0),
        ([0, 25, 50, 75], 0),
        ([0, 50], 0),
        ([0, 61], 1),
        ([12, 30, 81], 1),
    ],
)
def test_warm_up_and_rhythm_are_no_spikes(runs_dir, spikes, expected):
    job = loop_job(runs_dir, "a", {"step": steady(spikes=spikes)})
    assert found(job) == [("spike", 0, "step")] * expected


@pytest.mark.parametrize("ranks", [2, 8])
@pytest.mark.parametrize("rank", [0, 1])
def test_a_spike_is_blamed_on_its_cause_and_not_on_those_who_wait(runs_dir, ranks, rank):
    def extra(own, step, phase):
        return 1.0 * ((own, step, phase) == (rank, 23, "backward"))

    assert found(lockstep_job(runs_dir, ranks, 0, extra=extra)) == [("spike", rank, "backward")]


def test_a_spike_of_the_network_is_no_ranks(runs_dir):
    def extra(rank, step, phase):
        return 1.0 * ((step, phase) == (23, "allreduce"))

    assert found(lockstep_job(runs_dir, 4, 0, extra=extra)) == [("spike", None, "allreduce")]


@pytest.mark.parametrize("calls", [20, 100, 3000])
@pytest.mark.parametrize("shape", [lambda x: 1 + x, lambda x: 1 + (x > 0.5)])
def test_a_slowdown_names_the_innermost_timer(runs_dir, calls, shape):
    data = [seconds * shape(call / calls) for call, seconds in enumerate(steady(calls))]
    job = loop_job(runs_dir, "a", {"load": data, "work": steady(calls)}, outer="step", watts=100)
    (finding,) = findings(job)
    assert (finding["kind"], finding["timer"]) == ("slowdown", "load")
    assert finding["seconds"] == pytest.approx(0.01 * calls, rel=0.35)
    assert finding["joules"] == pytest.approx(100 * finding["seconds"], rel=0.01)


def test_a_slowdown_is_not_blamed_on_the_wait_that_it_causes(runs_dir):
    def extra(rank, step, phase):
        return 0.001 * step * ((rank, phase) == (1, "data"))

    job = lockstep_job(runs_dir, 2, 0, extra=extra)
    assert found(job) == [("slow_rank", 1, "data"), ("slowdown", 1, "data")]


def test_a_collective_that_slows_on_all_ranks_is_a_slowdown_with_no_invented_joules(runs_dir):
    def extra(rank, step, phase):
        return 0.001 * step * (phase == "allreduce")

    (finding,) = findings(lockstep_job(runs_dir, 4, 0, extra=extra))
    assert (finding["kind"], finding["timer"], finding["joules"]) == ("slowdown", "allreduce", None)


@pytest.mark.parametrize("calls", [100, 1000])
@pytest.mark.parametrize(("first", "last", "times"), [(0.9, 1, 10), (0.35, 0.65, 5)])
def test_a_slowdown_for_a_stretch_says_when(runs_dir, calls, first, last, times):
    durations = steady(calls, 0.1)
    first, last = round(first * calls), round(last * calls)
    durations[first:last] = [times * seconds for seconds in durations[first:last]]
    (finding,) = findings(loop_job(runs_dir, "a", {"step": durations}))
    assert finding["kind"] == "slowdown"
    when = sum(durations[:first]), sum(durations[:last])
    assert (finding["start"], finding["end"]) == pytest.approx(when, rel=0.03)
    assert finding["seconds"] == pytest.approx(0.1 * (times - 1) * (last - first), rel=0.06)


@pytest.mark.parametrize("ranks", [2, 4, 64])
@pytest.mark.parametrize("jitter", [0, 0.05])
def test_a_rank_that_is_slow_for_one_epoch_is_named_with_when(runs_dir, ranks, jitter):
    def extra(rank, step, phase):
        return 0.05 * (rank == 1 and phase == "data" and 30 <= step < 40)

    (finding,) = findings(lockstep_job(runs_dir, ranks, 0, extra=extra, jitter=jitter))
    assert (finding["kind"], finding["rank"], finding["timer"]) == ("slow_rank", 1, "data")
    assert (finding["start"], finding["end"]) == pytest.approx((3.2, 4.7), rel=0.15)
    assert finding["seconds"] == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize(("slow", "expected"), [(0, []), (0.03, [("slow_rank", 2, "stage2")])])
@pytest.mark.parametrize("jitter", [0, 0.03])
def test_pipeline_stages_are_compared_whatever_their_names(runs_dir, slow, expected, jitter):
    rng = random.Random(0)
    run = Run(runs_dir, world_size=4, shared_key="job")
    processes = [run.process(rank) for rank in range(4)]
    now = 0
    for _ in range(60):
        ends = [now + 0.1 * rng.gauss(1, jitter) + slow * (rank == 2) for rank in range(4)]
        for rank, process in enumerate(processes):
            process.span(f"stage{rank}", now + 1e-5, ends[rank])
            process.span("send", ends[rank] + 1e-5, max(ends) + 0.003)
        now = max(ends) + 0.003
    for process in processes:
        process.finish(now)
    assert found(run.path) == expected


@pytest.mark.parametrize("count", [8, 9, 40])
@pytest.mark.parametrize("calls", [400, 5000])
def test_random_stalls_are_one_finding_however_many(runs_dir, count, calls):
    durations = steady(calls, 0.5)
    for call in random.Random(count).sample(range(10, calls - 1), count):
        durations[call] += 30
    (finding,) = findings(loop_job(runs_dir, "a", {"step": durations}))
    assert finding["kind"] == "spike"
    assert finding["seconds"] == pytest.approx(30 * count, rel=0.01 if count < 10 else 0.15)
    assert finding["end"] - finding["start"] == pytest.approx(30.5, rel=0.01)


@pytest.mark.parametrize("calls", [150, 330, 450, 1100, 5050])
@pytest.mark.parametrize("stall", [0, 30])
def test_evaluation_inside_a_step_is_no_spike_and_hides_none(runs_dir, calls, stall):
    durations = steady(calls, 0.1)
    for call in {*range(199, calls, 200), calls - 1}:
        durations[call] += 20
    durations[77] += stall
    found = findings(loop_job(runs_dir, "a", {"step": durations}))
    assert [(each["kind"], round(each["start"])) for each in found] == [("spike", 8)] * bool(stall)


def test_wandering_noise_raises_nothing(runs_dir):
    for seed in range(20):
        durations = noisy(0.1, 200, random.Random(seed), spread=0.15, memory=0.8)
        assert found(loop_job(runs_dir, f"a{seed}", {"step": durations})) == [], seed


@pytest.mark.parametrize(
    ("options", "words"),
    [({"rest": 0.03}, "between"), ({"set_up": 20}, "before"), ({"set_up": 3}, None), ({}, None)],
)
def test_untimed_time_counts_unless_it_is_a_short_set_up(runs_dir, options, words):
    report = cli_json("report", loop_job(runs_dir, "a", {"step": steady()}, watts=50, **options))
    assert [each["kind"] for each in report["findings"]] == ["untimed"] * bool(words)
    for finding in report["findings"]:
        assert words in finding["message"]
        assert {key: finding[key] for key in ("seconds", "joules")} == report["untimed"]


def test_estimated_joules_are_marked(runs_dir):
    job = loop_job(runs_dir, "a", {"step": steady()}, watts=50, rest=0.05, flags=ESTIMATED)
    assert "estimated" in findings(job)[0]["message"]


def test_a_run_without_timers_is_not_told_so(runs_dir):
    run = Run(runs_dir)
    run.process().finish(100)
    assert found(run.path) == []


def hung(run, rank, timer, seconds, **header):
    process = run.process(rank, **header)
    process.span("epoch", 0)
    for step in range(20):
        process.span("load", step / 10, step / 10 + 0.05)
        process.span("sync", step / 10 + 0.05, step / 10 + 0.1)
    process.span(timer, 2)
    process.crash(2 + seconds)


@pytest.mark.parametrize(("seconds", "expected"), [(0.3, []), (30, [("stalled", 0, "load")])])
def test_a_stall_is_the_innermost_span_far_over_its_usual(runs_dir, seconds, expected):
    run = Run(runs_dir)
    hung(run, 0, "load", seconds)
    assert found(run.path) == expected


@pytest.mark.parametrize(
    ("outer", "seconds", "expected"),
    [("epoch", 500, []), ("epoch", 3600, ["epoch"]), (None, 3600, [None])],
)
def test_ten_minutes_in_which_no_timer_moves_are_a_stall(runs_dir, outer, seconds, expected):
    run = Run(runs_dir)
    process = run.process()
    if outer:
        process.span(outer, 0)
    for step in range(50):
        process.span("step", step, step + 0.99)
    process.crash(50 + seconds)
    stalls = [each for each in findings(run.path) if each["kind"] == "stalled"]
    assert [each["timer"] for each in stalls] == expected
    for each in stalls:
        assert (each["start"], each["end"]) == pytest.approx((49.99, 50 + seconds))


@pytest.mark.parametrize("end", [None, 29.99])
def test_a_first_validation_inside_a_step_is_no_stall(runs_dir, end):
    run = Run(runs_dir)
    process = run.process()
    for step in range(100):
        process.span("step", step / 10, step / 10 + 0.099)
    process.span("step", 10)
    process.span("validation", 10.1, end)
    process.crash(30)
    assert found(run.path) == []


def test_ranks_that_wait_for_rank_0s_first_validation_are_not_stalled(runs_dir):
    run = Run(runs_dir, world_size=4, shared_key="job")
    for rank in range(4):
        hung(run, rank, "sync" if rank else "validation", 30)
    assert found(run.path) == []


def test_a_timers_first_call_is_no_stall(runs_dir):
    run = Run(runs_dir)
    hung(run, 0, "checkpoint", 30)
    assert found(run.path) == []


def test_the_rank_stuck_apart_comes_before_those_stuck_together(runs_dir):
    run = Run(runs_dir, world_size=8, shared_key="job")
    for rank in range(8):
        hung(run, rank, "load" if rank == 5 else "sync", 30)
    assert found(run.path) == [("stalled", 5, "load"), ("stalled", 0, "sync")]
    alone, together = findings(run.path)
    assert alone["seconds"] == pytest.approx(29.95)
    assert alone["seconds"] + together["seconds"] <= 32
    assert "Other findings already count" in together["message"]
    assert "Ranks 0-4, 6-7" in together["message"]
    assert "Rank 5 did not get there" in together["message"]


def test_an_earlier_attempts_stall_is_past(runs_dir):
    run = Run(runs_dir)
    hung(run, 0, "load", 30, local_key="first")
    again = run.process(0, start=START + 100, restart=1, local_key="second")
    again.span("load", 0, 1)
    again.finish(1)
    assert found(run.path) == []


@pytest.mark.parametrize(
    ("present", "hosts", "missing"),
    [
        ([0, 1, 3], 1, [2]),
        ([1, 2, 3], 1, [0]),
        ([0, 2], 1, [1, 3]),
        ([0], 1, []),
        ([0, 2], 2, []),
        ([0, 1, 2, 3], 2, []),
    ],
)
def test_ranks_are_missing_unless_only_leaders_call_init(runs_dir, present, hosts, missing):
    run = Run(runs_dir, world_size=4, shared_key="job")
    for rank in present:
        process = run.process(rank, host=f"node{rank * hosts // 4}")
        process.span("work", 0, 1)
        process.finish(1)
    assert found(run.path) == [("missing_rank", rank, None) for rank in missing]


def test_many_missing_ranks_are_one_finding(runs_dir):
    run = Run(runs_dir, world_size=1024, shared_key="job")
    for rank in (0, 1, 5):
        run.process(rank).finish(1)
    (finding,) = findings(run.path)
    assert finding["message"].startswith("Ranks 2-4, 6-1023 of 1024 recorded nothing")


def test_a_rank_that_dies_long_before_the_others_is_missing(runs_dir):
    run = Run(runs_dir, world_size=2, shared_key="job")
    run.process(0).crash(600)
    run.process(1).crash(10)
    assert found(run.path) == [("missing_rank", 1, None)]
