"""The viewer shows the terminal's figures for work, groups, sites, watts, sweeps and totals."""

import math
import re
import sys
from datetime import datetime, timezone

import pytest
from playwright.sync_api import expect

import wattspan
from pages import card, parameters, traces
from programs import ROOT, cli, cli_json
from simulated_loops import Loop, add_counter
from synthetic import START, SYNC, Run
from viewing import viewer_of
from wattspan._views import show_joules, show_percent, show_seconds

pytestmark = pytest.mark.extended

pytest_plugins = ["browser_fixtures"]


def cells(part):
    rows = part.locator("tbody tr")
    rows.first.wait_for()
    return [row.locator("td").all_text_contents() for row in rows.all()]


def test_work_and_groups_by_metadata(viewer, page, tmp_path):
    with wattspan.init("serve", energy="estimate") as run:
        for batch in [1, 8] * 10:
            with run.timer("request", metadata={"batch": batch}):
                sum(range(100_000 * batch))
                run.count(tokens=100 * batch)
    report = cli_json("report", "--by", "batch")
    each = show_joules(report["work"]["tokens"]["joules_per_unit"])
    cli("report", "--html", tmp_path / "report.html")
    for address in viewer.address("/timing"), (tmp_path / "report.html").as_uri():
        page.goto(address)
        tile = page.locator(".tile", has_text="Tokens a second")
        expect(tile).to_contain_text(f"~{each} per token · 9,000 in all")
        assert f"{tile.locator('.value').inner_text()} tokens/s" in cli("report").stdout
        page.get_by_label("Group by").select_option("batch")
        page.reload()
        assert [row[1:7] for row in cells(card(page, "Groups"))] == [
            [str(group["value"]), "10"]
            + [show_seconds(group[name]) for name in ("mean", "p50", "p95", "p99")]
            for group in report["groups"]
        ]


def test_sites_and_advice(viewer, page, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import time\ndef get_batch():\n    time.sleep(1)\nget_batch()\n")
    cli("run", "--auto", "--", sys.executable, script)
    page.goto(viewer.address("/timing"))
    assert cells(card(page, "untimed time"))[0][:2] == ["get_batch", "script.py:3"]

    rank = Run(tmp_path / "runs", "starved").process()
    for step in range(60):
        rank.span("data", step, step + 0.6)
        rank.span("train", step + 0.6, step + 1)
    (finding,) = cli_json("report", rank.finish(60).parent)["findings"]
    page.goto(viewer.address("/timing?run=starved"))
    expect(page.locator(".advice")).to_have_text(finding["advice"])


def test_resolved_watts_have_their_intervals(viewer, page, runs_dir):
    loop, rank = Loop(), Run(runs_dir).process()
    loop.record(rank, SYNC)
    add_counter(rank, "gpu0", loop)
    rank.finish(loop.seconds)
    page.goto(viewer.address("/timing"))
    rows = {row[0]: row for row in cells(page.locator(".tree"))}
    forward = next(t for t in cli_json("report")["timers"] if t["name"] == "forward")["resolved"]
    watts = f"{forward['watts']:.0f} ± {math.ceil(forward['margin'])} W"
    assert rows["forward"][-2:] == [watts, show_joules(forward["joules"])]
    expect(card(page, "Timers")).to_contain_text("better figure")


def test_utilisation_and_memory(page):
    folder = ROOT / "tests" / "fixtures" / "format-2" / "run"
    channel = next(each for each in cli_json("report", folder)["channels"] if each["utilization"])
    with viewer_of(folder) as viewer:
        page.goto(viewer.address("/timing"))
        row = next(r for r in cells(card(page, "channels")) if r[0].startswith(channel["name"]))
        assert row[-2] == show_percent(channel["utilization"])
        assert row[-1] in cli("report", folder).stdout
        page.goto(viewer.address("/charts?filter=utilization"))
        assert traces(page.get_by_role("img", name="gpu0/utilization"))[0]["y"]
        page.goto("about:blank")


def test_a_real_nvidia_smi_log(viewer, page, runs_dir, shared):
    log = shared / "power-logs" / "public" / "nvidia-smi-nounits-draw-and-instant.csv"
    start = datetime(2023, 7, 14, 10, 12, 47, tzinfo=timezone.utc).timestamp()
    rank = Run(runs_dir, start=start).process()
    for step in range(4):
        rank.span("step", 2 * step, 2 * step + 2, step=step)
    cli("attach", rank.finish(8).parent, log, "--tz", "UTC")
    page.goto(viewer.address("/timing"))
    expect(page.locator(".tiles")).to_contain_text(show_joules(cli_json("report")["joules"]))
    page.goto(viewer.address("/charts"))
    watts = traces(page.get_by_role("img", name="power.draw [W]"))[0]["y"]
    assert 50 < min(watts) < 70 and 170 < max(watts) < 220


def trial(runs_dir, name, seconds, *, watts=100, tokens=1000, project="test", **config):
    start = START + 1000 * len(list(runs_dir.iterdir()))
    rank = Run(runs_dir, name, start=start, project=project, config=config).process()
    for step in range(20):
        rank.span("step", step * seconds / 20, (step + 1) * seconds / 20, step=step)
        rank.count((step + 0.5) * seconds / 20, tokens=tokens)
    if watts:
        rank.channel("gpu0", watts, period=1)
    return rank


def test_runs_are_searched_by_whole_settings_and_added_up(viewer, page, runs_dir):
    trial(runs_dir, "a", 10, batch_size=16).finish(10)
    trial(runs_dir, "b", 20, batch_size=160).finish(20)
    trial(runs_dir, "c", 30, batch_size=8, eval_batch_size=16).finish(30)
    page.goto(viewer.url)
    names = page.locator(".runs tbody a")
    for text, found in [("batch_size=16", "a"), ("batch_size<100", "ca"), ("eval 16", "c")]:
        page.get_by_label("Search runs").fill(text)
        expect(names).to_have_text(list(found))
    page.get_by_label("Search runs").fill("batch=16")
    expect(page.locator(".runs tbody")).to_contain_text("eval_batch_size")

    page.get_by_label("Search runs").fill("batch_size>10")
    expect(names).to_have_count(2)
    page.get_by_label("Select all shown").check()
    total = cli_json("total", runs_dir / "a", runs_dir / "b")
    expect(card(page, "Total")).to_contain_text(total["statement"])
    expect(card(page, "Total")).to_contain_text("3.00 kJ")


def test_the_diff_goes_by_work_and_shows_the_settings(viewer, page, runs_dir):
    trial(runs_dir, "small", 20, batch_size=8, seed=2**63 + 1).finish(20)
    trial(runs_dir, "large", 40, tokens=4000, batch_size=32, seed=2**63 + 2).finish(40)
    page.goto(viewer.address("/diff"))
    expect(page.locator(".tile").first).to_contain_text("same tokens-50.0%, faster")
    assert cells(card(page, "Settings that differ")) == [
        ["batch_size", "8", "32"],
        ["seed", str(2**63 + 1), str(2**63 + 2)],
    ]
    page.get_by_label("Unit of work").select_option("calls")
    expect(card(page, "Timers").locator("tbody")).to_contain_text("slower")


def test_the_tradeoff_goes_by_any_settings_and_says_what_it_leaves_out(viewer, page, runs_dir):
    trial(runs_dir, "a", 10, watts=300, batch_size=8, opt="<b>adam</b>").finish(10)
    trial(runs_dir, "b", 20, batch_size=8, opt="sgd", project="other").finish(20)
    trial(runs_dir, "dark", 5, watts=None, batch_size=16).finish(5)
    trial(runs_dir, "live", 5, batch_size=32).leave_running(5)
    page.goto(viewer.address("/tradeoff?run=a&run=b&run=dark&run=live"))
    notices = page.locator(".notice")
    for words in ("project", "dark is left out", re.compile("live is left out.*running")):
        expect(notices.filter(has_text=words)).to_have_count(1)
    assert [row[1] for row in cells(card(page, "Configurations"))] == ["2"]
    page.get_by_label("Settings").get_by_label("opt").click()
    expect(card(page, "Configurations").locator("tbody tr")).to_have_count(2)
    assert "opt" in parameters(page)["by"]
    plot = page.get_by_role("img", name="Energy against time")
    expect(plot.locator(".textpoint").first).to_contain_text("opt=<b>adam</b>")
