"""Each page of the viewer, in Chromium, on runs that real processes recorded."""

import os
import re
import subprocess
import sys
import textwrap
import time

import pytest
from playwright.sync_api import expect

import wattspan
from pages import card, hover_span, traces
from programs import cli, cli_json, python
from viewing import viewer_of
from wattspan._views import show_joules, show_percent, show_seconds

pytestmark = pytest.mark.extended

pytest_plugins = ["browser_fixtures"]

MARKUP = '<img src=x onerror="alert(1)"></script><b>&amp;$1'

TRAINING = """
    import sys, time, wattspan
    from wattspan.nested import getTimer

    name, batch_size, data_seconds, energy = sys.argv[1:]
    config = {"batch_size": int(batch_size), "optimizer": {"name": "adam"}, "seed": 2**63 + 1}
    run = wattspan.init("mnist", name, config=config, tags=["nightly"], energy=energy)
    for epoch in range(12):
        with run.timer("epoch", step=epoch):
            for _ in range(3):
                with run.timer("data", accumulate=True):
                    time.sleep(float(data_seconds) * (1 + run.rank))
                for _ in range(100):
                    run.add_scalar("train/loss", 99 if _ == 57 and epoch == 4 else 1 / (1 + epoch))
            run.timer("data").flush(step=epoch)
            with getTimer().span("save", {"epoch": epoch}):
                time.sleep(0.01)
                sum(range(100_000))
    run.finish()
"""

CRASH = """
    import os, time, wattspan

    run = wattspan.init("mnist", "killed", run_id="killed", energy="off")
    began = time.monotonic()
    for epoch in range(3):
        with run.timer("epoch", step=epoch), run.timer("all_reduce"):
            time.sleep(0.02)
            if epoch == 2:
                time.sleep(0.6 + 5 * (time.monotonic() - began))
                run.flush()
                os.kill(os.getpid(), 9)
"""

MARKED_UP = """
    import sys, time, wattspan
    from wattspan.nested import getTimer

    text = sys.argv[1]
    options = {"config": {text: text}, "tags": [text], "notes": text, "energy": "off"}
    with wattspan.init(text, text, run_id="markup", **options) as run:
        for epoch in range(2):
            run.add_scalar(text, epoch)
            with getTimer().span(text, {"note": text}):
                time.sleep(0.02)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    env = {"PATH": os.environ["PATH"], "WATTSPAN_DIR": str(folder)}
    env |= {"WATTSPAN_SYSFS": str(folder / "none"), "CUDA_VISIBLE_DEVICES": ""}
    began = time.time()
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", textwrap.dedent(TRAINING), "ddp", "32", "0.004", "off"],
            env={**env, "WATTSPAN_RUN_ID": "ddp", "RANK": str(rank), "WORLD_SIZE": "3"},
        )
        for rank in range(3)
    ]
    assert [rank.wait() for rank in ranks] == [0, 0, 0]
    log = tmp_path_factory.mktemp("logs") / "wall.csv"
    ticks = range(int(began) * 10 - 10, int(time.time()) * 10 + 30)
    log.write_text("time,power (W)\n" + "".join(f"{tick / 10},300\n" for tick in ticks))
    cli("attach", folder / "ddp", log)
    for name, size, seconds in [("small", "16", "0.002"), ("large", "64", "0.03")]:
        python(TRAINING, name, size, seconds, "estimate", env={**env, "WATTSPAN_RUN_ID": name})
    python(CRASH, env=env, status=-9)
    python(MARKED_UP, MARKUP, env=env)
    (folder / "broken").mkdir()
    (folder / "broken" / "rank0.wsp").write_bytes(b"not a run" * 100)
    return folder


@pytest.fixture(scope="module")
def viewer(folder):
    with viewer_of(folder) as viewer:
        yield viewer


def assert_tree_equals(page, report):
    def energy(timer, name):
        return "~" * report["estimated"] + show_joules(timer[name]) + "*" * timer["coarse"]

    rows = page.locator(".tree tbody tr[tabindex]")
    expect(rows).to_have_count(len(report["timers"]))
    for row, timer in zip(rows.all(), report["timers"], strict=True):
        cells = [timer["name"], f"{timer['calls']:,}"]
        cells += [show_seconds(timer[name]) for name in ("mean", "p95", "total", "self")]
        cells.append(show_percent(timer["share"]))
        if report["joules"] is not None:
            cells += [energy(timer, "joules"), energy(timer, "self_joules")]
        expect(row.locator("td")).to_have_text([re.sub("^-$", "–", cell) for cell in cells])


def test_runs_are_listed_sorted_searched_and_selected(page, viewer, folder):
    page.goto(viewer.url)
    names = page.locator(".runs tbody a")
    expect(names).to_have_text([MARKUP, "killed", "large", "small", "ddp", "broken"])
    assert viewer.token not in page.url
    report = cli_json("report", folder / "ddp")
    cells = page.get_by_role("row").filter(has_text="ddp").locator("td").all_inner_texts()
    assert [cell.strip() for cell in cells[1:4] + cells[5:]] == [
        *("mnist", "ddp", "finished", show_seconds(report["seconds"])),
        *(show_joules(report["joules"]), "3", "nightly"),
        f"batch_size=32, optimizer.name=adam, seed={2**63 + 1}",
    ]
    expect(page.get_by_role("row").filter(has_text="small")).to_contain_text(re.compile("~.*J"))
    expect(page.get_by_role("row").filter(has_text="killed")).to_contain_text("crashed")
    expect(page.get_by_role("row").filter(has_text="broken").locator(".bad")).to_contain_text(
        "broken"
    )

    page.get_by_label("Search runs").fill("NIGHTLY adam")
    page.get_by_role("button", name="Name").press("Enter")
    page.get_by_label("Select small").press("Space")
    page.get_by_label("Select large").check()
    page.reload()
    expect(names).to_have_text(["ddp", "large", "small"])
    page.get_by_role("link", name="Compare charts").click()
    expect(page.get_by_label("Legend").get_by_role("link")).to_have_text(["small", "large"])
    page.go_back()
    expect(page.get_by_label("Select small")).to_be_checked()


def test_charts_overlay_runs_and_keep_a_spike(page, viewer, folder):
    page.goto(viewer.address("/charts?run=small&run=ddp"))
    expect(page.locator(".section > summary h2")).to_have_text(["train", "timing", "energy"])
    loss = page.get_by_role("img", name="train/loss")
    for line in traces(loss):
        assert len(line["y"]) < 3600 / 3
        assert line["x"][line["y"].index(99)] == 4 * 300 + 57

    epoch = page.get_by_label("timing", exact=True).get_by_role("img", name="epoch")
    steps, _, values = wattspan.RunReader(folder / "ddp").scalars("timing/epoch")
    line = traces(epoch)[1]
    unit = {" ms": 1e-3, " s": 1}[epoch.evaluate("plot => plot.layout.yaxis.ticksuffix")]
    assert line["x"] == list(steps)
    assert [y * unit for y in line["y"]] == pytest.approx(list(values))

    energy = page.get_by_label("energy", exact=True)
    assert len(traces(energy.get_by_role("img", name="epoch"))[1]["y"]) == 12
    expect(energy.locator(".card", has_text="data")).to_contain_text(
        re.compile("per epoch.*coarse.*estimated")
    )
    assert traces(energy.get_by_role("img", name="power (W)"))[0]["y"][1] == pytest.approx(300)

    page.get_by_label("Log scale").check()
    page.get_by_label("Smoothing").fill("0.9")
    page.get_by_label("Time", exact=True).check()
    page.reload()
    raw, _, smooth, _ = traces(loss)
    assert max(raw["y"]) == 99 > 10 > max(smooth["y"])
    assert loss.evaluate("plot => plot.layout.yaxis.type") == "log"
    expect(loss.locator(".xtitle")).to_have_text("time into the run")


def test_zooming_a_chart_fetches_every_point_of_the_stretch(page, viewer):
    page.goto(viewer.address("/charts?run=small&filter=loss"))
    loss = page.get_by_role("img", name="train/loss")
    traces(loss)
    box = loss.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.3, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.4, box["y"] + 50, steps=3)
    page.mouse.up()
    page.wait_for_function("plot => plot.data[0].x[0] > 1000", arg=loss.element_handle())
    steps = traces(loss)[0]["x"]
    assert steps == list(range(steps[0], steps[-1] + 1))


def test_timing_shows_the_figures_of_the_terminal(page, viewer, folder):
    report = cli_json("report", folder / "ddp")
    page.goto(viewer.address("/timing?run=ddp"))
    assert_tree_equals(page, report)
    expect(page.locator(".tiles")).to_contain_text(show_joules(report["joules"]))

    data = next(timer for timer in report["timers"] if timer["name"] == "data")
    bar = page.locator(".flame button", has_text="data")
    whole = page.locator(".flame").bounding_box()["width"]
    assert bar.bounding_box()["width"] == pytest.approx(whole * data["share"], abs=1)
    page.get_by_label("Joules").check()
    expect(bar).to_contain_text(show_joules(data["joules"]))
    share = data["joules"] / report["joules"]
    assert bar.bounding_box()["width"] == pytest.approx(whole * share, abs=1)

    page.get_by_label("Rank", exact=True).select_option("2")
    expect(page.locator(".tiles")).to_contain_text("Energy of rank 2")
    assert_tree_equals(page, cli_json("report", folder / "ddp", "--rank", 2))


def test_a_click_on_an_epoch_opens_its_timeline(page, viewer, folder):
    page.goto(viewer.address("/timing?run=ddp"))
    page.locator(".tree [aria-selected=true]").press("End")
    expect(page.locator(".tree tr:focus")).to_have_attribute("aria-selected", "true")
    page.locator(".flame button", has_text="save").click()
    expect(card(page, "epoch › save")).to_contain_text("12 calls on rank 0")
    spans = wattspan.RunReader(folder / "ddp").spans()
    saves = [spans["duration"][(spans["name"] == "save") & (spans["rank"] == r)] for r in range(3)]
    plot = page.get_by_role("img", name="Duration over the epochs")
    least, most, own = (line["y"] for line in traces(plot))
    unit = saves[0][0] / own[0]
    assert [y * unit for y in own] == pytest.approx(list(saves[0]))
    assert [y * unit for y in least] == pytest.approx(list(map(min, *saves)))
    assert [y * unit for y in most] == pytest.approx(list(map(max, *saves)))
    assert sum(traces(page.get_by_role("img", name="Histogram"))[0]["y"]) == 12

    point = plot.locator(".point").nth(3).bounding_box()
    page.mouse.move(point["x"] + 2, point["y"] + 2)
    expect(page.get_by_role("tooltip")).to_contain_text(f"Rank 0{show_seconds(saves[0][3])}")
    page.mouse.down()
    page.mouse.up()
    expect(page.get_by_role("heading", name="Timeline")).to_have_text("Timeline epoch, step 3")
    page.get_by_label("Next epoch").click()
    page.reload()
    expect(page.get_by_role("heading", name="Timeline")).to_have_text("Timeline epoch, step 4")


def test_the_timeline_zooms_pans_and_tells_of_its_spans(page, viewer, folder):
    spans = wattspan.RunReader(folder / "large").spans()
    index = (spans["name"] == "save").nonzero()[0][4]
    page.goto(viewer.address("/timing?run=large&epoch=5"))
    expect(hover_span(page, 0)).to_contain_text("epoch")
    canvas, tip = page.locator(".timeline"), page.get_by_role("tooltip")
    for key in ["ArrowDown", *["ArrowRight"] * 5, "ArrowLeft"]:
        canvas.press(key)
    # The row ends with the next epoch's first span, unless a pause put that out of view.
    if "save" not in tip.inner_text():
        canvas.press("ArrowRight")
    expect(tip).to_contain_text(f"saveDuration{show_seconds(spans['duration'][index])}")
    expect(tip).to_contain_text(f"Energy~{show_joules(spans['joules'][index])}")
    expect(tip).to_contain_text(re.compile(r'Metadata\{"epoch": ?4\}'))

    def view_after(action):
        before = page.url
        action()
        page.wait_for_url(lambda url: url != before)
        return [float(re.search(f"&{name}=([^&]+)", page.url)[1]) for name in ("from", "to")]

    start, end = view_after(lambda: canvas.press("Enter"))
    assert end - start == pytest.approx(spans["duration"][index] * 1.02, rel=1e-4)
    closer = view_after(lambda: page.mouse.wheel(0, -200))
    assert closer[1] - closer[0] == pytest.approx((end - start) / 2, rel=1e-4)
    drag = {"source_position": {"x": 600, "y": 30}, "target_position": {"x": 400, "y": 30}}
    later = view_after(lambda: canvas.drag_to(canvas, **drag))
    part = 200 / (canvas.bounding_box()["width"] - 84)
    assert later[0] - closer[0] == pytest.approx((end - start) / 2 * part, rel=0.01)
    page.reload()
    expect(page.get_by_label("In view")).to_have_text(
        f"{show_seconds(later[1] - later[0])} in view"
    )
    expect(hover_span(page, 1)).to_contain_text("save")
    expect(hover_span(page, 2.5)).to_contain_text(re.compile(r"Power(~.*W|no reading)"))


def test_a_crashed_run_says_where_it_was_and_that_it_has_no_energy(page, viewer, folder):
    report = cli_json("report", folder / "killed")
    page.goto(viewer.address("/timing?run=killed"))
    inside = " › ".join(
        f"{span['name']} {show_seconds(span['seconds'])}" for span in report["open"]
    )
    assert "all_reduce" in inside
    stalled = next(finding for finding in report["findings"] if finding["kind"] == "stalled")
    expect(page.locator(".card").first).to_contain_text(f"FindingsStalled{stalled['message']}")
    expect(card(page, "Inside when it crashed")).to_contain_text(f"Rank 0{inside}")
    assert_tree_equals(page, report)
    expect(page.locator(".tiles")).to_contain_text("–no source of energy")
    expect(card(page, "Findings")).to_contain_text(report["warnings"][0])
    assert "wattspan attach" in report["warnings"][0]
    expect(page.get_by_label("Joules")).to_be_hidden()
    expect(hover_span(page, 1, 0.9)).to_contain_text("all_reduceOpen for")
    page.get_by_role("button", name="Show").first.click()
    expect(page.locator(".tree [aria-selected=true]")).to_contain_text(stalled["timer"])


def test_a_damaged_run_shows_its_error_beside_the_others(page, viewer):
    page.goto(viewer.address("/charts?run=broken&run=killed"))
    expect(page.get_by_role("alert")).to_contain_text("broken")
    assert len(traces(page.get_by_role("img", name="epoch"))[0]["y"]) == 2
    page.get_by_role("link", name="Timing").click()
    expect(page.get_by_role("alert")).to_contain_text("broken")


def assert_markup_is_text(page):
    expect(page.locator("h1")).to_have_text(f"{MARKUP} / {MARKUP}")
    expect(page.locator(".tree tbody tr").first).to_contain_text(MARKUP)
    expect(card(page, "Config")).to_have_text(f"Config{MARKUP * 3}")
    assert len(traces(page.get_by_role("img", name="Duration over"))[2]["y"]) == 2
    expect(hover_span(page, 0)).to_contain_text(MARKUP.replace('"', '\\"'))
    expect(page.locator("main b, main img, .tooltip b, .tooltip img")).to_have_count(0)


def test_markup_stays_text(page, viewer, folder, tmp_path):
    page.goto(viewer.address("/timing?run=markup"))
    assert_markup_is_text(page)
    page.get_by_role("link", name="Charts").click()
    plot = page.locator(".plot").first
    traces(plot)
    plot.hover()
    expect(page.get_by_role("tooltip")).to_contain_text(MARKUP * 2)
    expect(page.locator("main b, main img, .tooltip b, .tooltip img")).to_have_count(0)

    cli("report", folder / "markup", "--html", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert_markup_is_text(page)

    page.goto("about:blank")
    page.set_content(wattspan.RunReader(folder / "markup")._repr_html_())
    expect(page.locator("tbody td").first).to_have_text(MARKUP)
    expect(page.locator("script, style, link, img")).to_have_count(0)


def test_a_saved_report_works_offline_with_the_reports_options(page, folder, tmp_path):
    options = [folder / "ddp", "--rank", 1, "--carbon", 400]
    cli("report", *options, "--html", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert_tree_equals(page, cli_json("report", *options))
    expect(page.locator(".tiles")).to_contain_text("g CO₂e")
    page.locator(".tree tr", has_text="data").click()
    page.get_by_role("button", name="Whole run", exact=True).click()
    page.reload()
    expect(card(page, "epoch › data")).to_contain_text("36 calls on rank 1")
    expect(page.get_by_role("heading", name="Timeline")).to_have_text("Timeline whole run")
    assert len(traces(page.get_by_role("img", name="Duration over"))[2]["y"]) == 12
    page.locator(".timeline").press("ArrowDown")
    expect(page.get_by_role("tooltip")).to_contain_text("epochDuration")


def test_the_diff_is_the_terminals(page, viewer, folder):
    page.goto(viewer.address("/diff?run=large&run=small"))
    diff = cli_json("diff", folder / "small", folder / "large")
    rows = card(page, "Timers").locator("tbody tr")
    expect(rows).to_have_count(len(diff["timers"]))
    for row, timer in zip(rows.all(), diff["timers"], strict=True):
        name, verdict, base, new, change = row.locator("td").all_inner_texts()[:5]
        assert name == " › ".join(timer["path"]) and verdict.startswith(timer["verdict"])
        assert [base, new] == [show_seconds(timer["base"]), show_seconds(timer["new"])]
        assert change.lstrip("+") == show_percent(timer["change"])
    page.get_by_label("Swap base and new").click()
    page.reload()
    expect(page.get_by_label("Base", exact=True)).to_have_value("large")


def test_the_tradeoff_plots_the_terminals_front(page, viewer, folder):
    page.goto(viewer.address("/tradeoff?run=small&run=large"))
    tradeoff = cli_json("tradeoff", folder / "small", folder / "large", "--max-power", 100)
    fastest = tradeoff["fastest"]
    figures = f"~{show_joules(fastest['energy'])} in {show_seconds(fastest['time'])}"
    expect(page.locator(".tiles")).to_contain_text(f"Fastestbatch {fastest['bs']}{figures}")
    front = traces(page.get_by_role("img", name="Energy against time"))[2]
    assert len(front["x"]) == len(tradeoff["front"])


def test_an_empty_folder_shows_code_that_makes_a_run_there(page, tmp_path):
    (tmp_path / 'my "runs"').mkdir()
    with viewer_of(tmp_path / 'my "runs"') as viewer:
        page.goto(viewer.url)
        code = page.locator("pre").inner_text()
        assert len(code.splitlines()) == 3
        python(code)
        expect(page.locator(".runs tbody tr")).to_contain_text(re.compile("my-project.*finished"))
        page.goto("about:blank")


def test_a_live_run_updates_by_itself(page, runs_dir):
    run = wattspan.init("live", energy="off")
    epoch = run.timer("epoch")

    def train(steps):
        for step in steps:
            epoch.stop(step) if epoch.running else None
            run.add_scalar("loss", step, step)
            epoch.start()

    train(range(3))
    with viewer_of(runs_dir) as viewer:
        page.goto(viewer.address("/timing"))
        calls = page.locator(".tree tbody td").nth(1)
        expect(calls).to_have_text("2")
        expect(card(page, "Inside now")).to_contain_text("Rank 0epoch")
        page.locator(".tree [aria-selected=true]").focus()
        train(range(3, 6))
        expect(calls).to_have_text("5")
        expect(page.locator(".tree tr:focus")).to_have_count(1)
        expect(page.get_by_role("heading", name="Timeline")).to_have_text(
            "Timeline epoch, step 5, and since"
        )

        page.get_by_role("link", name="Charts").click()
        loss = page.get_by_role("img", name="loss")
        assert traces(loss)[0]["y"] == list(range(6))
        train(range(6, 8))
        page.wait_for_function("plot => plot.data[0].y.length == 8", arg=loss.element_handle())

        page.get_by_role("link", name="Timing").click()
        expect(page.locator(".status")).to_have_text("running")
        epoch.stop(8)
        run.finish()
        expect(page.locator(".status")).to_have_text("finished")
        assert_tree_equals(page, cli_json("report", run.path))
        page.goto("about:blank")


@pytest.mark.parametrize("path", ["/", "/charts?run=ddp", "/timing?run=ddp", "/diff"])
def test_a_narrow_dark_page_fits_its_window(page, viewer, path):
    page.set_viewport_size({"width": 380, "height": 800})
    page.emulate_media(color_scheme="dark")
    page.goto(viewer.address(path))
    page.locator(".card").first.wait_for()
    expect(page.locator("html")).to_have_css("background-color", "rgb(15, 18, 24)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_the_page_shows_quantities_as_the_terminal_does(page, viewer):
    page.goto(viewer.url)
    edges = [0.9995, 9.995, 59.95, 99.95, 999.5, 3599.5, 1.005, 1.5]
    values = [0, *(edge * 10**power for edge in edges for power in range(-9, 7))]
    values += [sign * 1.37**power for power in range(-70, 60) for sign in (1, -1)]
    shown = page.evaluate(
        """async (values) => {
            const { seconds, joules, percent } = await import("/static/format.js");
            return values.map((value) => [seconds(value), joules(value), percent(value)]);
        }""",
        values,
    )
    assert shown == [[show_seconds(v), show_joules(v), show_percent(v)] for v in values]
