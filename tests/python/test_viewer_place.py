"""A refresh changes the data and never what the user chose, and every part can be reached."""

import re

import pytest
from playwright.sync_api import expect

import wattspan
from pages import card, drag_across, parameters, point_in, tab, traces, wait_for_xs, x_range
from synthetic import START, Run
from viewing import viewer_of

pytestmark = pytest.mark.extended

pytest_plugins = ["browser_fixtures"]

HOOK = "[LightningModule]TransformerLanguageModel.on_hook_{}"
LONG_NAME = "llama-3-8b-" + "warmup-cosine-" * 12 + "seed-{}"


@pytest.fixture(scope="module")
def viewer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    ranks = Run(folder, "ranks", world_size=2)
    for rank in (ranks.process(0), ranks.process(1)):
        for epoch in range(30):
            rank.span("epoch", epoch, epoch + 0.9, step=epoch)
            rank.span("train", epoch, epoch + 0.5 + epoch / 100, step=epoch)
            rank.scalar("loss", 1e-7 * (1 + epoch), 4000 * epoch, epoch + 0.95)
        rank.finish(30)
    rank = Run(folder, "hooks", start=START + 1).process()
    for step in range(3):
        rank.span("fit", step, step + 1)
        for hook in range(85):
            start = step + hook / 100
            rank.span(HOOK.format(hook), start, start + (0.005 + hook / 1e5 if hook < 32 else 1e-6))
    rank.finish(3)
    for seed in range(14):
        rank = Run(folder, f"seed{seed}", name=LONG_NAME.format(seed), start=START - seed).process()
        rank.scalar("loss", seed, 0, 0.5)
        rank.finish(1)
    with viewer_of(folder) as viewer:
        yield viewer


@pytest.fixture
def live(runs_dir):
    with wattspan.init("live", "growing", energy="off") as run, viewer_of(runs_dir) as viewer:
        yield run, viewer


def train(run, steps):
    for _ in range(steps):
        with run.timer("step"):
            sum(range(20_000))


def wait_for_change(locator):
    expect(locator).not_to_have_text(locator.inner_text())


def test_the_second_epoch_leaves_the_zoom_and_the_timer(live, page):
    run, viewer = live
    with run.timer("epoch"):
        train(run, 10)
    page.goto(viewer.address("/timing"))
    chosen = page.locator(".tree [aria-selected=true] td")
    expect(chosen.nth(1)).to_have_text("10")
    expect(page.get_by_role("heading", name="Timeline")).to_contain_text("step, call")
    page.get_by_label("Zoom in").click()
    page.wait_for_url(re.compile("per="))
    before, heading = parameters(page), page.get_by_role("heading", name="Timeline").inner_text()
    with run.timer("epoch"):
        train(run, 10)
    plot = page.get_by_role("img", name="Duration over")
    wait_for_xs(page, plot, range(1, 21))
    expect(chosen.first).to_have_text("step")
    expect(page.get_by_role("heading", name="Timeline")).to_have_text(heading)
    assert parameters(page) == before
    page.goto("about:blank")


def test_a_refresh_keeps_a_click_and_selected_text(live, page):
    run, viewer = live
    train(run, 3)
    page.goto(viewer.url)
    box = page.get_by_label("Select growing")
    box.hover()
    page.mouse.down()
    wait_for_change(page.locator(".runs tbody td").nth(5))
    page.mouse.up()
    expect(box).to_be_checked()

    tab(page, "Timing")
    duration = page.locator(".tile .value").first
    for part in page.locator(".tree tbody tr").first, duration:
        part.select_text()
        wait_for_change(duration)
        selected, whole = part.evaluate("e => [String(getSelection()), e.textContent]")
        assert "".join(selected.split()) == "".join(whole.split())
    page.goto("about:blank")


def test_the_rank_picker_keeps_the_epoch_the_zoom_and_the_focus(viewer, page):
    page.goto(viewer.address("/timing?run=ranks&epoch=4&from=3.1&to=3.3"))
    picker = page.get_by_label("Rank", exact=True)
    picker.press("End")
    expect(card(page, "Timers")).to_contain_text("Rank 1")
    expect(picker).to_be_focused()
    expect(page.get_by_role("heading", name="Timeline")).to_have_text("Timeline epoch, step 3")
    expect(page.get_by_label("In view")).to_have_text("200 ms in view")


def test_each_tab_leads_back_to_where_the_user_was(viewer, page):
    page.goto(viewer.url)
    page.get_by_label("Search runs").fill("test")
    page.get_by_role("button", name="Duration").click()
    page.get_by_label("Select ranks").check()
    page.get_by_label("Select hooks").check()
    runs = parameters(page)
    tab(page, "Diff")
    page.get_by_label("Base", exact=True).select_option("seed3")
    tab(page, "Charts")
    loss = page.get_by_role("img", name="loss")
    drag_across(page, loss, 0.2, 0.6)
    page.wait_for_url(re.compile("zoom="))
    zoom = x_range(loss)
    page.get_by_role("link", name="wattspan").click()
    assert parameters(page) == runs
    tab(page, "Diff")
    expect(page.get_by_label("Base", exact=True)).to_have_value("seed3")
    tab(page, "Charts")
    page.reload()
    traces(loss)
    assert x_range(loss) == pytest.approx(zoom)

    tab(page, "Runs")
    page.get_by_label("Select hooks").uncheck()
    page.get_by_label(f"Select {LONG_NAME.format(5)}").check()
    tab(page, "Diff")
    expect(page.get_by_label("Base", exact=True)).to_have_value("seed5")


def test_a_double_click_undoes_a_zoom_and_picks_no_epoch(viewer, page):
    page.goto(viewer.address("/timing?run=ranks&epoch=2"))
    plot = page.get_by_role("img", name="Duration over")
    drag_across(page, plot, 0.4, 0.7)
    page.wait_for_url(re.compile("epochs="))
    page.wait_for_timeout(600)  # else the drag and the first click would be the double click
    page.mouse.dblclick(*point_in(plot, 0.5))
    page.wait_for_url(lambda url: "epochs=" not in url)
    page.wait_for_timeout(900)
    assert x_range(plot)[0] < 0 and parameters(page)["epoch"] == ["2"]


def test_charts_recover_after_a_first_run_and_a_restart(context, runs_dir):
    runs_dir.mkdir()
    with context.new_page() as page:
        with viewer_of(runs_dir) as viewer:
            page.goto(viewer.address("/charts"))
            expect(page.locator("h1")).to_have_text("Nothing to show")
            rank = Run(runs_dir).process()
            rank.scalar("loss", 1, 7, 0.5)
            rank.finish(1)
            loss = page.get_by_role("img", name="loss")
            wait_for_xs(page, loss, [7])
        page.get_by_label("Log scale").check()
        expect(card(page, "loss")).to_contain_text("does not answer")
        with viewer_of(runs_dir, options=("--port", str(viewer.port), "--no-browser")) as viewer:
            expect(page.get_by_role("alert")).to_contain_text("token")
            with context.new_page() as other:
                other.goto(viewer.url)
            expect(page.get_by_role("alert")).to_have_count(0)
            wait_for_xs(page, loss, [7])


@pytest.mark.parametrize("outage", ["does not answer", "wrong token"])
def test_charts_stay_through_an_outage_in_the_middle_of_a_refresh(context, runs_dir, outage):
    def turn_away(route):
        if outage == "wrong token":
            route.fulfill(status=403, body=outage)
        else:
            route.abort()

    run = Run(runs_dir)
    rank = run.process()
    rank.scalar("loss", 1, 7, 0.5)
    rank.finish(1)
    with viewer_of(runs_dir) as viewer, context.new_page() as page:
        page.goto(viewer.address("/charts"))
        loss = page.get_by_role("img", name="loss")
        wait_for_xs(page, loss, [7])
        page.route("**/api/charts?*", turn_away)
        resumed = run.process(start=START + 10)
        resumed.scalar("loss", 1, 8, 0.5)
        resumed.finish(1)
        expect(page.get_by_role("alert")).to_contain_text(outage)
        assert loss.is_visible()
        page.unroute("**/api/charts?*")
        expect(page.get_by_role("alert")).to_have_count(0)
        wait_for_xs(page, loss, [7, 8])


def test_a_run_that_cannot_be_read_is_not_said_to_have_logged_nothing(viewer, context):
    with context.new_page() as page:
        page.route("**/api/charts?*", lambda route: route.fulfill(json={"error": "unreadable"}))
        page.goto(viewer.address("/charts?run=ranks"))
        expect(page.get_by_role("alert")).to_have_text("ranks: unreadable")
        assert "have been logged" not in page.locator("main").inner_text()


def test_a_long_tree_folds_sorts_filters_and_keeps_its_chart_in_view(viewer, page):
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(viewer.address("/timing?run=hooks"))
    names = page.locator(".tree tr[tabindex] td:first-child")
    expect(names).to_have_count(33)
    page.get_by_role("button", name="Show 53 timers under 0.1%").click()
    expect(names).to_have_count(86)
    names.nth(40).click()
    expect(page.get_by_role("img", name="Duration over")).to_be_in_viewport(ratio=0.9)
    expect(names.nth(40)).to_be_in_viewport()
    page.get_by_label("Filter timers").fill("HOOK_1")
    page.get_by_role("button", name="Mean").click()
    page.get_by_role("button", name="Mean").click()
    page.reload()
    expect(names).to_have_text(["fit", *map(HOOK.format, [1, *range(10, 20)])])


def test_a_phone_shows_whole_names_and_tips_on_touch(viewer, browser):
    with browser.new_context(viewport={"width": 390, "height": 800}, has_touch=True) as phone:
        page = phone.new_page()
        page.goto(viewer.address("/timing?run=hooks"))
        row = page.locator(".tree tr", has_text=HOOK.format(31))
        row.locator("td").nth(4).scroll_into_view_if_needed()
        name = row.locator(".wraps")
        expect(name).to_be_in_viewport(ratio=1)
        assert name.evaluate("e => e.scrollWidth <= e.clientWidth")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.touchscreen.tap(*point_in(page.get_by_role("img", name="Duration over"), 0.5))
        expect(page.get_by_role("tooltip")).to_contain_text("fit, call 2")
        expect(page.get_by_role("heading", name="Timeline")).to_have_text("Timeline fit, call 2")
        expect(page.get_by_role("tooltip")).to_be_visible()


def test_the_epochs_chart_works_by_keyboard(viewer, page):
    page.goto(viewer.address("/timing?run=ranks"))
    plot = page.get_by_role("img", name="Duration over")
    traces(plot)
    for key in ("Home", "ArrowRight", "ArrowRight", "Enter"):
        plot.press(key)
    expect(page.get_by_role("tooltip")).to_contain_text("epoch, step 2")
    expect(page.get_by_role("heading", name="Timeline")).to_have_text("Timeline epoch, step 2")


def test_many_runs_with_long_names_stay_readable(viewer, page):
    page.goto(viewer.address("/charts?run=ranks&filter=loss"))
    loss = page.get_by_role("img", name="loss")
    traces(loss)
    assert "100,000" in loss.locator(".xtick").all_text_contents()
    assert "0.000002" in loss.locator(".ytick").all_text_contents()

    page.goto(viewer.address("/charts?" + "&".join(f"run=seed{seed}" for seed in range(14))))
    assert len({line["line"]["color"] for line in traces(loss)}) == 14
    page.mouse.move(*point_in(loss, 0.5))
    tip = page.get_by_role("tooltip")
    expect(tip.get_by_text("seed-13")).to_be_in_viewport(ratio=1)
    assert tip.bounding_box()["height"] < 15 * 22
