"""Power logs joined to runs: `report --power-log` and `attach`."""

from datetime import datetime, timedelta, timezone

import pytest
from pytest import approx

from programs import cli, cli_json
from synthetic import START, Run


def write_log(path, watts, first=-2, last=12, *, hours=0, header="time,power_w", scale=1):
    """`watts` is a number or a function of the seconds since START. Rows are 10 ms apart."""
    lines = [header]
    for tick in range(round(first * 100), round(last * 100) + 1):
        level = watts(tick / 100) if callable(watts) else watts
        when = datetime.fromtimestamp(START, timezone.utc) + timedelta(
            hours=hours, seconds=tick / 100
        )
        if level is not None:
            lines.append(f"{when:%Y-%m-%d %H:%M:%S.%f},{level * scale}")
    path.write_text("\n".join(lines) + "\n")
    return path


def make_run(runs_dir, hosts=("node0",), **header):
    run = Run(runs_dir, world_size=len(hosts), **header)
    for number, host in enumerate(hosts):
        rank = run.process(number, host=host)
        rank.span("low", 0, 4)
        rank.span("high", 4, 9)
        rank.channel("package-0", 10)
        rank.finish(10)
    return run


def joules(report):
    return {row["name"]: row["joules"] for row in report["timers"]}


def test_a_log_replaces_or_adds(runs_dir, tmp_path):
    make_run(runs_dir, ("node0", "node0"))
    log = write_log(tmp_path / "a=b.csv", lambda t: 100 if t < 4 else 300)
    report = cli_json("report", "--power-log", log)
    assert (report["energy_source"], report["energy_coverage"]) == ("log", 1)
    assert joules(report) == approx({"low": 401, "high": 1500})
    (channel,) = report["channels"]
    assert (channel["host"], channel["source"], channel["seconds"]) == ("node0", "log", approx(10))
    added = cli_json("report", "--power-log", log, "--add")
    assert (added["energy_source"], added["joules"]) == ("mixed", approx(report["joules"] + 100))
    assert "twice" in cli("report", "--power-log", log, "--power-log", log, status=2).stderr


def test_a_log_for_each_host(runs_dir, tmp_path):
    make_run(runs_dir, ("a.cluster", "b.cluster"))
    first = ("--power-log", f"a={write_log(tmp_path / 'a.csv', 100)}")
    second = ("--power-log", f"b.cluster={write_log(tmp_path / 'b.csv', 200)}")
    assert cli_json("report", *first, *second)["joules"] == approx(3000)
    assert cli_json("report", *first, *second, "--rank", 1)["joules"] == approx(2000)
    half = cli_json("report", *first)
    assert half["energy_coverage"] == 0.5 and "rank 1" in " ".join(half["warnings"])
    shared = cli_json("report", "--power-log", tmp_path / "a.csv")
    assert shared["joules"] == approx(1000) and "HOST=FILE" in shared["warnings"][0]
    assert "a.cluster, b.cluster" in cli("report", "--power-log", "c=x.csv", status=2).stderr


def test_logs_that_cover_parts(runs_dir, tmp_path):
    make_run(runs_dir)
    early = ("--power-log", write_log(tmp_path / "early.csv", 100, last=3))
    late = ("--power-log", write_log(tmp_path / "late.csv", 200, first=3))
    gappy = write_log(tmp_path / "gap.csv", lambda t: None if 2 < t < 8 else 100)
    report = cli_json("report", *early)
    assert (report["energy_coverage"], joules(report)) == (
        approx(0.3),
        {"low": approx(300), "high": None},
    )
    both = cli_json("report", *early, *late)
    assert (both["joules"], both["energy_coverage"]) == approx((1700, 1))
    report = cli_json("report", "--power-log", gappy)
    assert (report["joules"], report["energy_coverage"]) == approx((400, 0.4))


@pytest.mark.parametrize("header", [{"zone": "Asia/Tokyo"}, {"utc_offset": 9 * 3600}])
def test_zones(runs_dir, tmp_path, header):
    make_run(runs_dir, **header)
    local = write_log(tmp_path / "local.csv", 100, hours=9)
    zeus = write_log(tmp_path / "zeus.csv", 100, header="Time,Power", scale=1000)
    for arguments in [(local,), (zeus,), (local, "--tz", "UTC", "--offset", -9 * 3600)]:
        assert cli_json("report", "--power-log", *arguments)["joules"] == approx(1000)
    message = cli("report", "--power-log", local, "--tz", "UTC", status=2).stderr
    assert "2023-11-15 07:13:18" in message and "2023-11-14 22:13:20" in message


def test_a_log_follows_the_run_s_wall_clock(runs_dir, tmp_path):
    rank = Run(runs_dir).process()
    rank.span("before", 0, 2)
    rank.span("after", 2, 4)
    rank.step_clock(2, 6)
    rank.finish(4)
    log = write_log(tmp_path / "log.csv", lambda t: 100 if t < 5 else 300)
    report = cli_json("report", "--power-log", log)
    assert joules(report) == approx({"before": 200, "after": 600})
    assert report["energy_coverage"] == 1


def test_attach_keeps_a_log_with_the_run(runs_dir, tmp_path):
    run = make_run(runs_dir)
    log = tmp_path / "log.csv"
    for watts in (100, 200):
        assert f"{watts // 100}.00 kJ" in cli("attach", run.id, write_log(log, watts)).stdout
    cli("attach", run.id, write_log(tmp_path / "apart.csv", 5, hours=1), status=2)
    log.unlink()
    assert len(list(run.path.iterdir())) == 2
    assert cli_json("report")["joules"] == cli_json("ls")["runs"][0]["joules"] == approx(2000)
    other = write_log(tmp_path / "other.csv", 50)
    assert cli_json("report", "--power-log", other)["joules"] == approx(500)
    assert cli_json("report", "--power-log", other, "--add")["joules"] == approx(2500)
    cli("attach", run.id, "--remove")
    assert cli_json("report")["joules"] == approx(100)


def test_a_short_stretch_keeps_its_own_power_beside_a_long_one(runs_dir, tmp_path):
    rank = Run(runs_dir).process(0)
    rank.span("short", 1, 1.00005)
    rank.finish(2)
    levels = {0: 300, 0.999999999: 300, 1: 80, 1.00005: 80, 1.000050001: 300, 2: 300}
    rows = [f"{START * 10**9 + round(at * 1e9)},{watts}" for at, watts in levels.items()]
    (tmp_path / "log.csv").write_text("\n".join(["time,power_w", *rows, ""]))
    report = cli_json("report", "--power-log", tmp_path / "log.csv")
    assert joules(report)["short"] == approx(80 * 0.00005, rel=1e-3)
