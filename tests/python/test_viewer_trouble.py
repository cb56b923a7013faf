"""The viewer on runs that resume, lose data, have a slow or dead rank, or are deleted."""

import random
import re
import shutil
import subprocess
import sys
import textwrap
from itertools import pairwise

import pytest
from playwright.sync_api import expect

import wattspan
from pages import card, parameters, point_in, tab, traces, wait_for_xs
from programs import cli, cli_json, python
from synthetic import START, Run

pytestmark = pytest.mark.extended

pytest_plugins = ["browser_fixtures"]

# Logs the steps of each line of its input, and says so. At the end of the input it is killed.
RESUMABLE = """
    import os, sys, time, wattspan

    run = wattspan.init("resume", run_id="job", resume="auto", energy="estimate")
    for line in sys.stdin:
        for step in range(*map(int, line.split())):
            with run.timer("epoch", step=step), run.timer("inner"):
                sum(range(20_000))
            run.add_scalar("loss", 1 / (1 + step), step)
        time.sleep(0.4)  # for the readings of energy to catch up
        run.flush()
        print("done", flush=True)
    os.kill(os.getpid(), 9)
"""


def start(source, **options):
    command = [sys.executable, "-c", textwrap.dedent(source)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes, **options)


def tell(job, line):
    print(line, file=job.stdin, flush=True)
    assert job.stdout.readline() == "done\n"


def test_a_resumed_run_is_one_line_while_it_runs_and_after(viewer, page, runs_dir):
    python(RESUMABLE, input="0 40\n", status=-9)
    with start(RESUMABLE) as job:
        tell(job, "20 25")
        page.goto(viewer.address("/charts?run=job"))
        loss = page.get_by_role("img", name="loss")
        assert traces(loss)[0]["x"] == list(range(40))
        tell(job, "25 45")
        wait_for_xs(page, loss, range(45))
    reader = wattspan.RunReader(runs_dir / "job")
    assert traces(loss)[0]["y"] == list(reader.scalars("loss")[2])

    # Each call of `inner` has the step that was logged before it.
    steps = [0, *range(44)]
    assert list(reader.scalars("timing/inner")[0]) == steps
    spans = reader.spans()
    assert list(spans["step"][spans["name"] == "inner"]) == [0, *range(39), *range(19, 44)]
    wait_for_xs(page, page.get_by_label("timing").get_by_role("img", name="inner"), steps)
    energy = page.get_by_label("energy").get_by_role("img", name="epoch")
    energy.scroll_into_view_if_needed()
    wait_for_xs(page, energy, range(45))

    tab(page, "Timing")
    epochs = page.get_by_role("img", name="Duration over")
    *_, line, replaced = traces(epochs)
    assert (line["x"], replaced["x"]) == (list(range(45)), list(range(20, 40)))
    expect(epochs.locator(".xtitle")).to_have_text("step")


def test_a_resumed_run_with_no_steps_keeps_every_call(viewer, page, runs_dir):
    for _ in range(2):
        with wattspan.init("resume", run_id="job", resume="auto", energy="off") as run:
            for _ in range(5):
                with run.timer("work"):
                    pass
    assert len(wattspan.RunReader(runs_dir / "job").scalars("timing/work")[0]) == 10
    page.goto(viewer.address("/charts"))
    assert traces(page.get_by_role("img", name="work"))[0]["x"] == list(range(1, 11))


def simple_run(runs_dir, name, offset=0, seconds=4, watts=100, **header):
    rank = Run(runs_dir, name, start=START + offset, **header).process()
    for step in range(seconds):
        rank.span("step", step, step + 0.9, step=step)
        rank.scalar("loss", step - 1, step, step + 0.95)
    if watts:
        rank.channel("gpu0", watts)
    return rank.finish(seconds)


@pytest.mark.parametrize("path", ["/", "/charts", "/timing", "/tradeoff", "/diff"])
def test_a_deleted_run_is_named_and_dropped(viewer, page, runs_dir, path):
    for offset, name in enumerate("abc"):
        simple_run(runs_dir, name, offset, config={"batch_size": 1 + offset})
    page.goto(viewer.address(f"{path}?run=b&run=c&run=never"))
    expect(page.get_by_role("status").first).to_contain_text("run never is no longer")
    expect(page.locator(".card, .note").first).to_be_visible()
    page.goto("about:blank")
    shutil.rmtree(runs_dir / "b")
    page.goto(viewer.address(f"{path}?run=b&run=c"))
    expect(page.locator(".notice")).to_contain_text("run b is no longer")
    assert parameters(page)["run"] == ["c"]
    if path == "/diff":
        expect(page.get_by_text("Choose the two runs")).to_be_visible()
    if path == "/timing":
        expect(page.locator("h1")).to_have_text("test / c")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_damaged_run_is_marked_and_its_lines_break(viewer, page, runs_dir):
    path = simple_run(runs_dir, "holed", seconds=200)
    data = bytearray(path.read_bytes())
    quarter = len(data) // 4
    data[quarter : 2 * quarter] = bytes(quarter)
    path.write_bytes(data)
    simple_run(runs_dir, "sound", 1000)
    page.goto(viewer.url)
    expect(page.locator(".runs .of-status")).to_have_text(["finished", "finishedpartly damaged"])
    page.goto(viewer.address("/charts?run=holed"))
    expect(page.locator(".notice")).to_contain_text("holed is partly damaged")
    steps = traces(page.get_by_role("img", name="loss"))[0]["x"]
    assert steps.count(None) == 1
    assert {b - a for a, b in pairwise(steps) if None not in (a, b)} == {1}


def test_a_log_scale_says_what_it_cannot_show(viewer, page, runs_dir):
    simple_run(runs_dir, "signed")
    page.goto(viewer.address("/charts?log=1"))
    expect(card(page, "loss")).to_contain_text("signed: 2 values zero or negative")
    page.get_by_label("Log scale").uncheck()
    expect(card(page, "loss")).not_to_contain_text("zero or negative")


def lockstep_run(runs_dir, ranks, steps, delay):
    """Ranks that wait for each other. `delay(rank, step)` is added to a rank's `forward`."""
    rng, run = random.Random(1), Run(runs_dir, "ranks", world_size=ranks)
    processes, now = [run.process(rank) for rank in range(ranks)], 0
    for step in range(steps):
        ready = [now + rng.uniform(0.1, 0.102) + delay(rank, step) for rank in range(ranks)]
        end = max(ready) + 0.02
        for process, time in zip(processes, ready, strict=True):
            process.span("step", now, end, step=step)
            process.span("forward", now, time, step=step)
            process.span("allreduce", time, end, step=step)
        now = end
    for process in processes:
        process.finish(now)
    return run.path


def test_only_a_rank_that_stands_out_is_called_the_slowest(viewer, page, runs_dir):
    lockstep_run(runs_dir, 4, 10, lambda rank, step: 0.05 * (rank == 2 and step == 9))
    page.goto(viewer.address("/timing?timer=step&timer=forward"))
    plot, tip = page.get_by_role("img", name="Duration over"), page.get_by_role("tooltip")
    page.mouse.move(*point_in(plot, 0.5))
    expect(tip).to_contain_text(re.compile(r"Slowest\d"))
    page.mouse.move(*point_in(plot, 0.96))
    expect(tip).to_contain_text("Slowest: rank 2")


def test_show_opens_the_call_of_a_spike_and_the_lane_of_a_slow_rank(viewer, page, runs_dir):
    def delay(rank, step):
        return 0.05 * (rank == 19) + 3 * (rank == 11 and step == 23)

    findings = cli_json("report", lockstep_run(runs_dir, 20, 60, delay))["findings"]
    assert {(each["kind"], each["rank"]) for each in findings} == {("spike", 11), ("slow_rank", 19)}
    page.goto(viewer.address("/timing"))
    for finding in findings:
        entry = page.locator(".entries dd", has_text=finding["message"])
        entry.get_by_role("button", name="Show").click()
        expect(page.get_by_label("Lanes")).to_have_value(str(finding["rank"] // 8 * 8))
        expect(page.locator(".timeline")).to_be_in_viewport()
        assert parameters(page)["lane"] == [str(finding["rank"])]
        if finding["kind"] == "spike":
            expect(page.get_by_role("heading", name="Timeline")).to_contain_text("step 23")


def test_one_slow_rank_in_1024_is_seen_and_a_click_opens_it(viewer, page, runs_dir):
    lockstep_run(runs_dir, 1024, 12, lambda rank, step: 0.06 * (rank == 700))
    page.goto(viewer.address("/timing"))
    rows = page.locator(".lateness button")
    expect(rows).to_have_count(32)
    reds = rows.evaluate_all("rows => rows.map((row) => /bad\\) [1-9]/.test(row.style.cssText))")
    assert [index for index, red in enumerate(reds) if red] == [700 // 32]
    rows.nth(700 // 32).hover()
    expect(page.get_by_role("tooltip")).to_contain_text("Rank 700Work")
    rows.nth(700 // 32).click()
    expect(page.get_by_label("Lanes")).to_have_value("696")
    assert parameters(page)["lane"] == ["700"]


def test_a_flame_bars_label_counts_the_call_that_is_open(viewer, page, runs_dir):
    rank = Run(runs_dir).process()
    rank.span("fit", 2)
    rank.crash(10)
    page.goto(viewer.address("/timing"))
    expect(page.locator(".flame button")).to_have_text(["whole run 10.0 s", "fit 8.00 s"])


def test_inside_now_says_where_a_rank_died(viewer, page, monkeypatch):
    source = """
        import sys, wattspan

        with wattspan.init("ddp", run_id="ddp", energy="off") as run:
            with run.timer("data" if run.rank else "allreduce"):
                for line in sys.stdin:
                    run.flush()
                    print("done", flush=True)
    """
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("MASTER_PORT", "29500")
    monkeypatch.setenv("RANK", "0")
    with start(source) as waiting:
        monkeypatch.setenv("RANK", "1")
        with start(source) as doomed:
            tell(waiting, "")
            tell(doomed, "")
            page.goto(viewer.address("/timing"))
            rows = card(page, "Inside now").locator("dd")
            expect(rows).to_have_text([re.compile("^allreduce"), re.compile("^data")])
            doomed.kill()
        died = re.compile("^crashed .* into the run, inside data")
        expect(rows).to_have_text([died, re.compile("^allreduce")])
        # It is still there some refreshes later.
        expect(rows.last).not_to_have_text(rows.last.inner_text())
        expect(rows.first).to_have_text(died)
        page.goto("about:blank")


# The share of each colour among the timeline's pixels, and the heights of the power curve.
LOOK = """canvas => {
  const {data, width} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const shares = {}, levels = new Set();
  for (let at = 0; at < data.length; at += 4) {
    const colour = data.slice(at, at + 4).join();
    shares[colour] = (shares[colour] ?? 0) + 4 / data.length;
    if (colour === "194,122,6,255") levels.add(Math.floor(at / 4 / width));
  }
  const pixels = new Uint32Array(data.buffer), row = pixels.slice(62 * width, 63 * width);
  return {shares, levels: levels.size, stripes: row.filter((c, x) => c !== row[x - 1]).length};
}"""


def test_a_saved_report_draws_a_busy_epoch_as_the_server_does(viewer, page, runs_dir, tmp_path):
    rank = Run(runs_dir).process()
    rank.span("setup", 0, 4000)
    for epoch in range(3):
        rank.span("epoch", 4000 + 5 * epoch, 4005 + 5 * epoch, step=epoch)
    for time in (4000 + step / 100 for step in range(1500)):
        rank.span("data", time, time + 0.003)
        rank.span("train", time + 0.003, time + 0.01 - 1e-6)
    rank.channel("gpu0", [(4000 + i / 2, 100 + 200 * (i % 2)) for i in range(30)], first=4000)
    cli("report", rank.finish(4015).parent, "--html", tmp_path / "report.html")
    looks = []
    for address in (
        viewer.address("/timing?epoch=2"),
        f"{(tmp_path / 'report.html').as_uri()}#epoch=2",
    ):
        page.goto(address)
        expect(page.get_by_label("In view")).to_have_text("5.10 s in view")
        looks.append(page.locator(".timeline[aria-busy=false]").evaluate(LOOK))
    served, saved = looks
    assert saved["levels"] == pytest.approx(served["levels"], abs=2) and served["levels"] > 15
    assert saved["stripes"] < 2 * served["stripes"] + 20
    for colour, share in served["shares"].items():
        assert saved["shares"].get(colour, 0) == pytest.approx(share, abs=0.03)
