"""The viewer's server: who may ask, what it reads, and its answers on runs of known figures."""

import http.client
import os
import resource
import socket
import sys
from pathlib import Path

import httpx
import pytest

import wattspan
from programs import checked, cli, cli_json, strict_json
from synthetic import Run
from viewing import viewer_of

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="module")
def viewer(folder):
    with viewer_of(folder) as viewer:
        yield viewer


@pytest.fixture(scope="module")
def api(viewer):
    with httpx.Client(base_url=viewer.origin, trust_env=False, timeout=120) as client:
        client.get(viewer.url)

        def ask(name, status=200, **values):
            reply = client.get(f"/api/{name}", params=values)
            assert reply.status_code == status, reply.text
            assert len(reply.content) <= 2_000_000
            return strict_json(reply.text) if status == 200 else reply.text

        yield ask


def raw_request(viewer, path, method="GET", **headers):
    """Sends the path exactly as it is given."""
    connection = http.client.HTTPConnection("127.0.0.1", viewer.port, timeout=60)
    connection.request(method, path, headers=headers)
    reply = connection.getresponse()
    reply.body = reply.read()
    connection.close()
    return reply


def small_run(folder, name, **header):
    run = Run(folder, name, **header)
    rank = run.process()
    rank.span("epoch", 0, 1)
    rank.finish(1)
    return run


def listed(api):
    reply = api("runs")
    runs = reply["runs"]
    while reply["next"]:
        reply = api("runs", after=reply["next"])
        runs += reply["runs"]
    assert len(runs) == len({run["key"] for run in runs})
    return {run["key"]: run for run in runs}


@pytest.mark.parametrize("path", ["/", "/api/runs", "/static/main.js", "/nowhere"])
def test_nothing_is_served_without_the_token(viewer, path):
    wrong = f"wattspan-{viewer.port}={viewer.token[:-1]}"
    for reply in [
        raw_request(viewer, path),
        raw_request(viewer, f"{path}?token="),
        raw_request(viewer, f"{path}?token=%C3%A9{viewer.token}"),
        raw_request(viewer, path, Cookie=wrong),
    ]:
        assert reply.status == 403 and reply.getheader("set-cookie") is None


def test_a_tunnel_from_another_local_port_works_by_its_own_cookie(viewer):
    first = raw_request(viewer, f"/?token={viewer.token}", Host="localhost:9000")
    cookie, *flags = first.getheader("set-cookie").split("; ")
    assert first.status == 200 and {"HttpOnly", "SameSite=Lax"} <= set(flags)
    assert "default-src 'none'" in first.getheader("content-security-policy")
    assert "unsafe" not in first.getheader("content-security-policy")
    assert raw_request(viewer, "/api/runs", Host="localhost:9000", Cookie=cookie).status == 200
    assert raw_request(viewer, "/", "POST", Host="localhost:9000", Cookie=cookie).status == 405


@pytest.mark.parametrize("host", ["example.test", "localhost.example.test", "127.0.0.1:1@x", ""])
def test_another_host_name_is_refused_even_with_the_token(viewer, host):
    assert raw_request(viewer, f"/api/runs?token={viewer.token}", Host=host).status == 403


def test_it_listens_on_loopback_only(viewer):
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    listening = [s[1] for s in sockets if s[3] == "0A" and s[1].endswith(f":{viewer.port:04X}")]
    assert listening == [f"0100007F:{viewer.port:04X}"]


def test_nothing_outside_the_folder_is_read(api, viewer, folder, tmp_path):
    outside = small_run(tmp_path, "outside", project="private")
    (folder / "linked").symlink_to(outside.path)
    (folder / "half-linked").mkdir()
    (folder / "half-linked" / "rank0.wsp").symlink_to(outside.processes[0].path)
    (folder / "alias").symlink_to(small_run(folder, "inside").path)
    (small_run(folder, "log-linked").path / "log.wsl").symlink_to(outside.processes[0].path)
    runs = listed(api)
    assert "leads out" in runs["log-linked"]["failure"]
    assert "linked" not in runs and "private" not in str(runs)
    assert runs["alias"]["id"] == "inside"
    assert "leads out" in runs["half-linked"]["failure"]
    assert "leads out" in api("timing", run="half-linked")["error"]
    assert "leads out" in api("diff", base="inside", new="half-linked")["error"]
    for key in ["linked", str(outside.path), os.path.relpath(outside.path, folder), "..", "", "\0"]:
        api("timing", 404, run=key)
        api("diff", 404, base="inside", new=key)
        api("tradeoff", 404, run=["inside", key])
    for path in ["/static/../server.py", "/static/%2e%2e/server.py", "/static/..%2fserver.py"]:
        assert raw_request(viewer, f"{path}?token={viewer.token}").status == 404


def test_a_pipe_among_a_runs_files_is_an_error_and_not_a_hang(api, folder):
    os.mkfifo(small_run(folder, "piped").path / "rank1.wsp")
    assert listed(api)["piped"]["failure"] == "rank1.wsp is not a plain file"


def test_bad_queries_name_their_cause(api, folder):
    small_run(folder, "asked")
    window = {"run": "asked", "start": 0, "end": 1, "pixels": 100}
    assert "run" in api("timing", 400)
    for name, value in [("start", "nan"), ("end", "x"), ("pixels", 0), ("first", -1)]:
        assert name in api("timeline", 400, **{**window, name: value})
    assert "empty" in api("timeline", **{**window, "end": 0})["error"]
    assert "rank" in api("timing", run="asked", rank=5)["error"]
    assert "no such timer" in api("epochs", run="asked", timer=["epoch", "x"])["error"]
    assert "no such timer" in api("epochs", run="asked")["error"]
    assert "no such scalar" in api("scalar", run="asked", key="x")["error"]
    assert api("timing", run="asked")["report"]["seconds"] == 1


def test_epochs_have_the_spread_across_ranks_and_go_on_after_a_resume(api, folder):
    run = Run(folder, "spread", world_size=2)
    for attempt, start in enumerate([1_700_000_000, 1_700_000_100]):
        for number in range(2):
            rank = run.process(number, start=start, restart=attempt)
            rank.channel(f"gpu{number}", watts=100)
            rank.span("fit", 0, 30)
            for epoch in range(3):
                rank.span(
                    "epoch", 10 * epoch, 10 * epoch + 9 + number / 2, step=3 * attempt + epoch
                )
                for batch in (1, 5):
                    rank.span("load", 10 * epoch + batch, 10 * epoch + batch + 1 + 2 * number)
            rank.finish(30)
    reply = api("epochs", run="spread", timer=["fit", "epoch", "load"])
    assert reply["epoch"] == ["fit", "epoch"]
    assert [point["step"] for point in reply["points"]] == list(range(6))
    assert reply["points"][4] == pytest.approx(
        {"number": 5, "count": 1, "step": 4, "seconds": 2, "calls": 2, "least": 2, "most": 6}
        | {"slowest_rank": 1, "joules": 800, "start": 110, "end": 119.5}
    )
    assert [bar["calls"] for bar in reply["bins"]] == [12]
    joules = api("joules", run="spread", timer=["fit", "epoch", "load"], rank=1)
    assert [dot["value"] for dot in joules["dots"]] == pytest.approx([600] * 6)


def test_one_slow_call_among_thousands_is_found_on_any_rank(api, folder):
    run = Run(folder, "spike", world_size=2)
    for number in range(2):
        rank = run.process(number)
        for step in range(5000):
            slow = (number, step) == (1, 3333)
            rank.span("step", step / 10, step / 10 + (0.09 if slow else 0.01), step=step)
        rank.fold(100, 200)
        rank.finish(500)
    points = api("epochs", run="spike", timer="step")["points"]
    assert len(points) <= 601 and sum(point["count"] for point in points) == 5000
    worst = max(points, key=lambda point: point["most"])
    assert [worst[name] for name in ("most", "slowest_rank", "start", "end")] == pytest.approx(
        [0.09, 1, 333.3, 333.39]
    )


def test_a_timeline_has_a_lane_per_rank_with_spans_and_power(api, folder):
    run = Run(folder, "lanes", world_size=10)
    for number in range(10):
        rank = run.process(number)
        rank.channel(f"gpu{number}", watts=[(0, 100), (2, None), (3, 300)])
        rank.span("epoch", 0.5, 3.5, step=7, metadata={"long": "é" * 1000})
        rank.span("load", 1, 2, track=1)
        for call in range(1000):
            rank.span("tick", 1 + call / 1000, 1 + call / 1000 + 0.0005)
        rank.finish(4)
    reply = api("timeline", run="lanes", start=0, end=4, pixels=119, first=8)
    assert [lane["rank"] for lane in reply["lanes"]] == [8, 9]
    lane = reply["lanes"][1]
    assert lane["watts"] == pytest.approx([100] * 20 + [None] * 10 + [300] * 10)
    tracks = {track["kind"]: track["rows"] for track in lane["tracks"]}
    ((path, *figures, metadata),), ticks = tracks["main"]
    assert reply["paths"][path] == ["epoch"]
    assert figures == [0, 500_000_000, 3 * 10**9, 3 * 10**9, 1, 7, pytest.approx(300)]
    assert metadata.startswith('{"long": "') and metadata.endswith("…")
    assert len(ticks) < 10 and sum(block[5] for block in ticks) == 1000
    assert sum(block[7] for block in ticks) == pytest.approx(50, rel=1e-4)
    assert reply["paths"][tracks["thread"][0][0][0]] == ["load"]

    close = api("timeline", run="lanes", start=1.5001, end=1.5099, pixels=1000)
    main = next(track for track in close["lanes"][0]["tracks"] if track["kind"] == "main")
    assert [block[1] for block in main["rows"][1]] == [0] * 10


def test_replies_stay_small_whatever_the_runs_hold(api, folder):
    config = {f"setting{number}": "𝄞" * 100 for number in range(100)}
    for number in range(60):
        small_run(folder, f"wordy{number}", config=config, notes="é" * 20_000)
    assert sum(key.startswith("wordy") for key in listed(api)) == 60
    assert api("runs")["next"]

    rank = Run(folder, "wide").process()
    rank.span("largest", 0, 100)
    for number in range(5000):
        rank.span(f"{number}{'x' * 500}", number / 100, (number + 0.5) / 100)
    rank.finish(100)
    report = api("timing", run="wide")["report"]
    assert len(report["timers"]) + report["left_out"]["timers"] == 5001
    assert report["timers"][0]["name"] == "largest"
    assert len(wattspan.RunReader(folder / "wide")._repr_html_()) < 200_000


def test_a_changed_folder_is_read_again(api, folder, tmp_path):
    run = small_run(folder, "changing")
    before = api("version", run="changing")
    assert api("timing", run="changing")["report"]["joules"] is None
    assert api("version", run="changing") == before
    log = tmp_path / "power.csv"
    log.write_text("time,watts\n1699999999,50\n1700000000.5,50\n1700000002,50\n")
    cli("attach", run.path, log)
    assert api("version", run="changing") != before
    report = api("timing", run="changing")["report"]
    assert report == {**cli_json("report", run.path), "left_out": {}}
    assert report["joules"] == pytest.approx(50) == listed(api)["changing"]["joules"]


def test_a_single_runs_folder_can_be_viewed(tmp_path):
    with viewer_of(small_run(tmp_path, "alone").path) as viewer:
        body = raw_request(viewer, f"/api/runs?token={viewer.token}").body
    assert [run["id"] for run in strict_json(body)["runs"]] == ["alone"]


def test_the_browser_is_not_given_the_token_on_its_command_line(tmp_path, monkeypatch):
    seen, browser = tmp_path / "seen", tmp_path / "browser"
    os.mkfifo(seen)
    browser.write_text(f'#!/bin/sh\n(echo "$1"; cat "${{1#file://}}") > {seen}\n')
    browser.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(browser))
    with viewer_of(tmp_path, options=["--port", "0"]) as viewer:
        argument, page = seen.read_text().split("\n", 1)
    assert viewer.token not in argument and viewer.url in page


def test_bad_usage_exits_2_with_the_cause(tmp_path):
    assert "nowhere is not a folder" in cli("view", tmp_path / "nowhere", status=2).stderr
    assert "--port" in cli("view", "--port", 65536, status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in cli("view", "--port", port, status=2, timeout=60).stderr


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    run = small_run(tmp_path, "run")
    (tmp_path / "plotly.py").write_text("raise ImportError('no plotly')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "'view' extra" in cli("view", status=2).stderr
    assert "'view' extra" in cli("report", run.path, "--html", tmp_path / "r.html", status=2).stderr
    show = f"import wattspan; print(wattspan.RunReader({str(run.path)!r})._repr_html_())"
    assert "1.00 s" in checked([sys.executable, "-c", show]).stdout


def test_a_report_that_cannot_be_written_leaves_the_old_file(tmp_path):
    run = small_run(tmp_path, "run")
    target = tmp_path / "out" / "report.html"
    assert str(target) in cli("report", run.path, "--html", target, status=2).stderr
    target.parent.mkdir()
    target.write_text("old")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    assert (
        "too large" in cli("report", run.path, "--html", target, status=2, preexec_fn=limit).stderr
    )
    assert [(file.name, file.read_text()) for file in target.parent.iterdir()] == [
        ("report.html", "old")
    ]


def test_a_saved_report_takes_a_power_log_from_standard_input(tmp_path):
    run = small_run(tmp_path, "run")
    log = "time,watts\n1699999999,77\n1700000000.5,77\n1700000002,77\n"
    cli("report", run.path, "--power-log", "-", "--html", tmp_path / "r.html", input=log)
    assert "77.0 J (log)" in (tmp_path / "r.html").read_text()
