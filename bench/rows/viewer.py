"""The viewer, on a training run of 10M spans and 64 ranks, and on a folder of 1,000 runs."""

from __future__ import annotations

import json
import os
import statistics
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from playwright.sync_api import Browser, Page

from harness import PROGRAMS, WATTSPAN, Row, median_ratio, paired, run
from rows.report import cache_in

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "python"))

import wattspan
from synthetic import Run
from viewing import Viewer, chromium, viewer_of

RANKS, SPANS = 64, 10_000_000
ROUNDS = 7

# Notes when each part first exists, as of the frame that shows it.
WATCH = """
const parts = {empty: ".empty", first: ".flame button", all: ".barlayer .point", runs: ".runs td"};
window.drawn = {};
window.afterFrame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
new MutationObserver(() => {
  for (const [name, selector] of Object.entries(parts))
    if (!(name in drawn) && document.querySelector(selector))
      drawn[name] = afterFrame().then(() => performance.now() / 1000);
}).observe(document, {childList: true, subtree: true});
"""

# From the key to the timeline painted with the server's answer.
ZOOM = """async (key) => {
  const canvas = document.querySelector(".timeline");
  await afterFrame();
  const start = performance.now();
  canvas.dispatchEvent(new KeyboardEvent("keydown", {key}));
  await new Promise((done) =>
    new MutationObserver(() => canvas.ariaBusy === "false" && done())
      .observe(canvas, {attributeFilter: ["aria-busy"]}));
  canvas.getContext("2d").getImageData(0, 0, 1, 1);
  return (performance.now() - start) / 1000;
}"""


def seconds_until(page: Page, part: str) -> float:
    page.wait_for_function(f"() => '{part}' in drawn", polling=200, timeout=300_000)
    return float(page.evaluate(f"() => drawn.{part}"))


class Visits:
    """Each is to a new server from a browser with an empty cache."""

    def __init__(self, browser: Browser) -> None:
        self.browser = browser
        self.complete: list[float] = []
        self.zooms: list[float] = []
        self.sizes: dict[str, int] = {}
        self.calls: list[str] = []

    def _page(self) -> Page:
        page = self.browser.new_page(viewport={"width": 1440, "height": 1000})
        page.add_init_script(WATCH)
        return page

    def simple(self, folder: Path, part: str) -> float:
        with viewer_of(folder) as viewer, self._page() as page:
            page.goto(viewer.url, wait_until="commit")
            seconds = seconds_until(page, part)
            self._note_sizes(page)
            return seconds

    def timing(self, folder: Path) -> float:
        with viewer_of(folder) as viewer, self._page() as page:
            page.goto(viewer.address("/timing?run=large"), wait_until="commit")
            seconds = seconds_until(page, "first")
            self.complete.append(seconds_until(page, "all"))
            page.wait_for_selector(".timeline[aria-busy=false]")
            self.zooms.append(statistics.mean(page.evaluate(ZOOM, key) for key in "++++++------"))
            self.calls = page.locator(".tree tr[tabindex] td:nth-child(2)").all_inner_texts()
            page.get_by_role("button", name="Whole run", exact=True).click()
            page.wait_for_selector(".timeline[aria-busy=false]")
            page.get_by_role("link", name="Charts").click()
            page.wait_for_selector(".charts .trace")
            self._note_sizes(page)
            return seconds

    def _note_sizes(self, page: Page) -> None:
        script = "() => performance.getEntriesByType('resource').map((e) => e.toJSON())"
        for entry in page.evaluate(script):
            name = entry["name"].split("?")[0].rpartition("/")[2]
            self.sizes[name] = max(self.sizes.get(name, 0), entry["encodedBodySize"])


def timing_rows(scratch: Path, visits: Visits) -> Iterator[Row]:
    large = scratch / "one" / "large"
    large.parent.mkdir()
    (scratch / "none").mkdir()
    run(PROGRAMS / "bench_make_run", "--training", large, RANKS, SPANS // RANKS)
    seconds = paired(
        {
            "report": lambda: run(WATTSPAN, "report", large).seconds,
            "empty": lambda: visits.simple(scratch / "none", "empty"),
            "tab": lambda: visits.timing(large.parent),
        },
        ROUNDS,
    )
    timers = json.loads(run(WATTSPAN, "report", large, "--json").output)["timers"]
    assert visits.calls == [f"{timer['calls']:,}" for timer in timers]
    bounds = [2 * a + b for a, b in zip(seconds["report"], seconds["empty"], strict=True)]
    detail = ", ".join(f"{name} {statistics.median(each):.2f} s" for name, each in seconds.items())
    unit = "× the bound"
    work = "Timing tab first drawn, against 2× report + empty page"
    yield Row(work, median_ratio(seconds["tab"], bounds), unit, at_most=1, detail=detail)
    detail = f"{statistics.median(visits.complete):.2f} s"
    work = "  with plotly.js loaded and its two charts drawn"
    yield Row(work, median_ratio(visits.complete, bounds), unit, detail=detail)
    detail = f"{1000 * statistics.median(visits.zooms):.0f} ms"
    work = "A zoom of its timeline"
    yield Row(work, median_ratio(visits.zooms, bounds), unit, at_most=0.1, detail=detail)


def ask_for_pages(viewer: Viewer, key: str, whole_timeline: bool) -> tuple[float, list[Any]]:
    """The seconds that the queries of the Timing and Charts tabs take, and their replies."""
    replies = []

    def ask(name: str, **values: object) -> Any:
        address = viewer.address(f"/api/{name}?{urlencode({'run': key, **values}, doseq=True)}")
        replies.append(json.load(build_opener(ProxyHandler({})).open(address)))
        return replies[-1]

    start = time.perf_counter()
    timing = ask("timing")
    last_epoch = ask("epochs", timer=timing["report"]["timers"][0]["path"])["points"][-1]
    since = 0 if whole_timeline else last_epoch["start"]
    ask("timeline", start=since, end=timing["end"], pixels=1200)
    charts = ask("charts")
    for scalar in charts["scalars"]:
        ask("scalar", key=scalar["key"])
    for channel in charts["channels"]:
        ask("power", channel=channel["index"])
    for timer in charts["timers"]:
        ask("joules", timer=timer["path"])
    return time.perf_counter() - start, replies


def again_row(scratch: Path) -> Row:
    visits = []
    for _ in range(2):
        with cache_in(scratch / "cache"), viewer_of(scratch / "one") as viewer:
            visits.append(ask_for_pages(viewer, "large", whole_timeline=True))
    (first, drawn), (second, redrawn) = visits
    assert redrawn == drawn
    work = "Both tabs' queries from a second server, against the first"
    return Row(work, second / first, "×", detail=f"{second:.2f} s, {first:.2f} s")


def live_row(scratch: Path) -> Row:
    live = Run(scratch / "live")
    rank = live.process()
    rank.channel("gpu0", 250, period=1)
    for step in range(100_000):
        start = step * 0.06
        rank.span("step", start, start + 0.058, step=step)
        rank.span("forward", start + 0.001, start + 0.02, step=step)
        rank.span("backward", start + 0.021, start + 0.05, step=step)
        rank.scalar("loss", 1 / (step + 1), step, start + 0.059)
    reads = []
    (scratch / "live").mkdir()
    with viewer_of(scratch / "live") as viewer:
        for until in (5940, 6000):
            rank.leave_running(until)
            before = bytes_read(viewer.process.pid)
            ask_for_pages(viewer, live.path.name, whole_timeline=False)
            reads.append(bytes_read(viewer.process.pid) - before)
    work = "The same on a live run that grew by 1%: bytes read"
    return Row(work, reads[1] / reads[0], "×", detail=f"of {reads[0] / 1e6:.0f} MB")


def bytes_read(pid: int) -> int:
    return int(Path(f"/proc/{pid}/io").read_text().split()[1])


def list_of_copies(source: Path, folder: Path) -> tuple[float, str]:
    """The part of their bytes that listing 1,000 copies of a run reads. They are hard links."""
    for number in range(1000):
        (folder / str(number)).mkdir(parents=True)
        for file in source.iterdir():
            os.link(file, folder / str(number) / file.name)
    stored = 1000 * sum(file.stat().st_size for file in source.iterdir())
    with viewer_of(folder) as viewer:
        get = build_opener(ProxyHandler({})).open
        get(viewer.address("/static/plotly.js")).read()
        before, start = bytes_read(viewer.process.pid), time.perf_counter()
        runs = json.load(get(viewer.address("/api/runs")))["runs"]
        seconds, read = time.perf_counter() - start, bytes_read(viewer.process.pid) - before
    assert len(runs) == 1000 and all(each["joules"] > 0 for each in runs)
    return read / stored, f"of {stored / 1e6:.0f} MB, in {seconds:.2f} s"


def list_rows(scratch: Path, visits: Visits) -> Iterator[Row]:
    """A list steps over each frame of spans to the energy readings between them, a block at a time.
    Frames that are smaller than a block are fetched with it, and not decoded."""
    with (
        warnings.catch_warnings(),
        wattspan.init("bench", dir=scratch / "dense", energy="estimate") as dense,
    ):
        warnings.simplefilter("ignore")  # that so fast a timer should accumulate
        for _ in range(1_000_000):
            with dense.timer("step"):
                pass
    part, detail = list_of_copies(dense.path, scratch / "many-dense")
    yield Row(
        "List of 1,000 runs of 1M spans: bytes read", part, "of all", at_most=0.1, detail=detail
    )
    yield Row("  drawn in the browser", visits.simple(scratch / "many-dense", "runs"), "s")
    run(PROGRAMS / "bench_make_run", scratch / "sparse", 1, 200_000)
    part, detail = list_of_copies(scratch / "sparse", scratch / "many-sparse")
    yield Row("  of long runs with small frames of spans", part, "of all", detail=detail)


def measure(scratch: Path) -> Iterator[Row]:
    with chromium() as browser:
        visits = Visits(browser)
        yield from timing_rows(scratch, visits)
        yield from list_rows(scratch, visits)
    yield again_row(scratch)
    yield live_row(scratch)
    *_, second, largest = sorted(visits.sizes, key=visits.sizes.__getitem__)
    detail = f"{largest}, as sent; then {second}, {visits.sizes[second] / 1e6:.2f} MB"
    yield Row("Largest reply", visits.sizes[largest] / 1e6, "MB", at_most=2, detail=detail)
