import itertools
import json
import pprint
import random
import re

import numpy as np
import pytest

from programs import cli, cli_json
from synthetic import ESTIMATED, Run
from wattspan._commands.tradeoff import tradeoff_json
from wattspan._history import HistoryEntry, read_history
from wattspan.tradeoff import tradeoff

SWEEP = [
    HistoryEntry(32, 100, 1000.5, True, 20.0),
    HistoryEntry(32, 100, 1200.5, True, 22.0),
    HistoryEntry(32, 100, 10.0, False, 1.0),
    HistoryEntry(32, 250, 1500.0, True, 12.25),
    HistoryEntry(64, 250, 2200.0, True, 11.0),
    HistoryEntry(128, 250, 2201.0, True, 15.0),
    HistoryEntry(1024, 250, 5.0, False, 0.5),
]
HEADER = "bs,pl,energy,reached,time\n"
CSV = HEADER + "".join(f"{e.bs},{e.pl},{e.energy},{e.reached},{e.time}\n" for e in SWEEP)


def setting(point):
    return [point["bs"], point["pl"]]


def saved(tmp_path, text, name="sweep.csv", encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return tmp_path / name


def test_the_published_traces_give_the_published_answers(shared):
    cases = json.loads((shared / "tradeoff/expected.json").read_text())
    assert len(cases) == 6
    for name, expected in cases.items():
        baseline = ",".join(map(str, expected["baseline"]))
        result = cli_json("tradeoff", shared / "tradeoff" / name, "--baseline", baseline)
        for key in ("least_energy", "fastest", "best"):
            assert setting(result[key]) == expected[key], name
        assert [setting(point) for point in result["front"]] == expected["front"], name
        assert result["saving"] == pytest.approx(expected["saving"], abs=1e-5)
        assert result["max_power"] == expected["max_power"]


def test_a_point_averages_the_runs_that_reached_the_target():
    result = tradeoff(SWEEP, baseline=(128, 250))
    assert result["least_energy"] == {
        "bs": 32,
        "pl": 100,
        "energy": 1100.5,
        "time": 21,
        "reached": 2 / 3,
        "runs": 3,
        "cost": 1100.5 / 2 + 125 * 21,
    }
    assert (setting(result["fastest"]), setting(result["best"])) == ([64, 250], [32, 250])
    assert result["saving"] == 0.5
    assert (result["points"][-1]["reached"], result["points"][-1]["cost"]) == (0, None)
    assert tradeoff(SWEEP)["saving"] is None


def test_eta_goes_from_the_fastest_to_the_least_energy():
    for eta, key in ((0, "fastest"), (1, "least_energy")):
        result = tradeoff(SWEEP, eta=eta)
        assert result["best"] == result[key]


@pytest.mark.parametrize("seed", range(20))
def test_the_front_is_what_nothing_beats(seed):
    rng = random.Random(seed)
    entries = [
        HistoryEntry(
            bs, 100, rng.randrange(1, 9), bs == 1 or rng.random() < 0.8, rng.randrange(1, 9)
        )
        for bs in range(1, 30)
    ]
    costs = {(e.time, e.energy) for e in entries if e.reached}
    unbeaten = {
        a for a in costs if not any(b != a and b[0] <= a[0] and b[1] <= a[1] for b in costs)
    }
    result = tradeoff(rng.sample(entries, len(entries)))
    assert [point["bs"] for point in result["front"]] == [
        e.bs for e in entries if e.reached and (e.time, e.energy) in unbeaten
    ]
    assert result["best"]["cost"] == min(energy / 2 + 50 * time for time, energy in costs)


def test_the_terminal_plots_the_front_and_lists_what_never_reached(tmp_path):
    text = cli("tradeoff", saved(tmp_path, CSV), "--baseline", "128,250").stdout
    assert text.startswith("Best: batch size 32 at 250 W")
    assert "saves 50.0%" in text
    assert "Never reached the target: batch size 1024 at 250 W" in text
    plot = [line[11:] for line in text.splitlines() if re.match(".{10}[│┤]", line)]
    marks = {mark: (y, x) for y, line in enumerate(plot) for x, mark in enumerate(line)}
    assert marks["a"][0] < marks["b"][0] < marks["c"][0] == len(plot) - 1
    assert 0 == marks["a"][1] < marks["b"][1] < marks["#"][1] < marks["c"][1]


def continental(text):
    return (
        text.replace(",", ";").replace(".", ",").replace("True", "WAHR").replace("False", "FALSCH")
    )


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CSV, "utf-8"),
        (CSV.upper().replace("\n", "\r\n"), "utf-8-sig"),
        (CSV.replace(",", "\t"), "utf-16"),
        (CSV.replace("1000.5", "１０００．５").replace(HEADER, HEADER + "-,-,-,,-\n"), "utf-8"),
        (CSV.replace(HEADER, HEADER + "samples,[W],Joules,-,(s)\n"), "utf-8"),
        (CSV.replace(",", " , ").replace("\n", "\r"), "utf-8"),
        ("Größen;;;;\n;;;;\n" + continental(CSV) + ";;;;\n", "cp1252"),
        ("sep=;\n" + continental(CSV).replace("1024", "1.024").replace("1200", "1.200"), "utf-8"),
        (CSV.replace("1024", '"1,024"').replace("1200.5", '"1,200.5"'), "utf-8"),
        (re.sub(r"[^,\n]+", r'"\g<0>"', CSV), "utf-8"),
        ("".join(f"x,{','.join(line.split(',')[::-1])}\n" for line in CSV.split()), "utf-8"),
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, text, encoding):
    result = cli_json("tradeoff", saved(tmp_path, text, encoding=encoding))
    assert result == {**tradeoff(SWEEP), "warnings": []}


def test_a_printed_history_reads_back(tmp_path):
    entries = [*SWEEP, HistoryEntry(np.int64(8), None, np.float64(1.5), np.True_, 2e-05)]
    assert read_history(saved(tmp_path, pprint.pformat(entries, width=40))) == entries
    positional = "[HistoryEntry(8, None, 1.5, True, time=2)]"
    assert read_history(saved(tmp_path, positional)) == [HistoryEntry(8, None, 1.5, True, 2)]
    assert read_history(saved(tmp_path, "[]\n")) == []


def test_without_limits_only_the_best_needs_the_max_power(tmp_path):
    entries = [HistoryEntry(8, None, 100, True, 2), HistoryEntry(16, None, 200, True, 1)]
    path = saved(tmp_path, pprint.pformat(entries), "history.py")
    text = cli("tradeoff", path).stdout
    assert text.startswith("Fastest: batch size 16\nLeast energy: batch size 8\n")
    assert "--max-power" in text
    result = cli_json("tradeoff", path)
    assert (result["best"], len(result["front"])) == (None, 2)
    with pytest.raises(ValueError, match="max_power"):
        tradeoff(entries)
    result = cli_json("tradeoff", path, "--max-power", 300, "--baseline", "16,None")
    assert (setting(result["best"]), result["saving"]) == ([16, None], 0.5)


def test_a_history_is_never_executed(tmp_path):
    call = f"open({str(tmp_path / 'touched')!r}, 'w')"
    for text in (call, f"[{call}]", f"[HistoryEntry(1, None, {call}, True, 1)]", f"{call}\n[]"):
        with pytest.raises(ValueError, match="line"):
            read_history(saved(tmp_path, text))
    assert not (tmp_path / "touched").exists()


GOOD = "[HistoryEntry(bs=8, pl=100, energy=1, reached=True, time=1),\n"


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.py", GOOD + " HistoryEntry(bs=8, pl=100, energy=1, reached=True)]", "line 2: History"),
        ("a.py", GOOD + " HistoryEntry(8, 100, -1, True, 1)]", "line 2: energy"),
        ("a.py", GOOD + " HistoryEntry(8, 100, nan, True, 1)]", "line 2: nan"),
        ("a.py", GOOD + " HistoryEntry(8, 100, 1, 'yes', 1)]", "line 2: reached"),
        ("a.py", GOOD + " HistoryEntry(8, 100,, 1)]", "line 2: invalid syntax"),
        ("a.py", GOOD + "\0]", "line 2"),
        ("a.py", "[" * 1000, "line 1"),
        ("a.py", "", "line 1: expected one list"),
        ("a.csv", "", "line 1: expected the CSV header"),
        ("a.csv", "title\nbs,pl,energy,time\n", "line 2: the header needs one column 'reached'"),
        ("a.csv", HEADER + "\n8,100,lots,True,1\n", "line 3: energy"),
        ("a.csv", HEADER + "8,100,inf,True,1\n", "line 2: energy"),
        ("a.csv", HEADER + ",W,BTU,,s\n", "line 2: unknown unit 'BTU' of energy: use J, mJ"),
        ("a.csv", HEADER + "8.5,100,1,True,1\n", "line 2: bs"),
        ("a.csv", HEADER + "8,100,1,maybe,1\n", "line 2: reached"),
        ("a.csv", HEADER + "8,100,1,True,1\n8,100,1\n", "line 3: 3 cells"),
        ("a.csv", HEADER + "8,100,1,5,True,1\n", "line 2: 6 cells"),
        ("a.csv", HEADER + '8,100,"1,234",True,1\n', "line 2: energy '1,234' may be 1.234 or 1234"),
    ],
)
def test_a_malformed_file_names_its_line(tmp_path, name, text, words):
    result = cli("tradeoff", saved(tmp_path, text, name), status=None)
    assert f"{name}, {words}" in result.stderr
    has_a_good_row = "8,100,1,True,1\n" in text or text.startswith(GOOD + " HistoryEntry")
    assert result.returncode == (0 if has_a_good_row and "syntax" not in words else 2)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (CSV, ["--eta", "1.5"], "eta must be from 0 to 1"),
        (CSV, ["--eta", "-0.1"], "eta must be from 0 to 1"),
        (CSV, ["--eta", "nan"], "takes a number"),
        (CSV, ["--max-power", "0"], "above 0"),
        (CSV, ["--baseline", "big"], "BS,PL"),
        (CSV, ["--baseline", "7,250"], "not among"),
        (CSV, ["--baseline", "1024,250"], "never reached"),
        (CSV, ["absent.csv"], "absent.csv"),
        (CSV.replace("True", "False"), [], "no entry reached"),
        (HEADER, [], "no entry reached"),
    ],
)
def test_bad_usage(tmp_path, text, options, words):
    assert words in cli("tradeoff", saved(tmp_path, text), *options, status=2).stderr


def record(runs_dir, batch_size, limit, seconds, reached=None, ending="finish", **channel):
    run = Run(runs_dir, f"bs{batch_size}-{limit}", config={"batch_size": batch_size})
    process = run.process()
    for gpu in range(2 if limit else 0):
        process.channel(f"gpu{gpu}", limit - 10, limit=limit, **channel)
    if reached is not None:
        process.scalar("reached", reached, 0, seconds / 2)
    getattr(process, ending)(seconds)
    return run.path


def test_runs_give_their_batch_size_limit_and_gpus(runs_dir):
    record(runs_dir, 32, 110, 20, reached=1)
    record(runs_dir, 32, 260, 10, reached=1)
    record(runs_dir, 64, 260, 1, reached=0)
    record(runs_dir, 128, 260, 1)
    result = cli_json("tradeoff", runs_dir)
    assert [(*setting(p), round(p["energy"]), p["time"]) for p in result["front"]] == [
        (32, 110, 4000, 20),
        (32, 260, 5000, 10),
    ]
    assert [point["reached"] for point in result["points"]] == [1, 1, 0, 0]
    assert (result["max_power"], result["warnings"]) == (520, [])
    assert cli_json("tradeoff", "bs32-110", runs_dir / "bs32-260")["front"] == result["front"]


def test_without_marks_the_finished_runs_reached_the_target(runs_dir):
    record(runs_dir, 32, 110, 20)
    record(runs_dir, 64, 110, 1, ending="fail", flags=ESTIMATED)
    result = cli_json("tradeoff", runs_dir)
    assert [point["reached"] for point in result["points"]] == [1, 0]
    assert '"reached"' in result["warnings"][0]
    assert "different sources" in result["warnings"][1]


@pytest.mark.parametrize(
    ("batch_size", "limit", "words"), [(None, 99, "batch_size"), (8, 0, "energy")]
)
def test_a_run_that_lacks_something_is_named(runs_dir, batch_size, limit, words):
    run = record(runs_dir, batch_size, limit, 1)
    message = cli("tradeoff", run, status=2).stderr
    assert run.name in message
    assert words in message


@pytest.mark.parametrize(
    "header",
    [
        "bs,pl,energy,reached,time,lr\n,kW,kWh,,min\n",
        "bs,pl [kW],Energy (kWh),reached,time (min),lr\n",
    ],
)
def test_a_files_units_and_other_columns(tmp_path, header):
    path = saved(tmp_path, header + "8,0.25,2,True,1,0.1\n8,0.25,1,True,3,0.5\n")
    points = cli_json("tradeoff", path, "--by", "lr")["points"]
    assert [(p["config"], p["pl"], p["energy"], p["time"]) for p in points] == [
        ({"lr": 0.1}, 250, 7.2e6, 60),
        ({"lr": 0.5}, 250, 3.6e6, 180),
    ]


@pytest.fixture
def grid(runs_dir):
    for size, lr, width in itertools.product((32, 64), (0.1, 0.01, 0.001), ("small", "wide")):
        config = {"batch_size": size, "lr": lr, "model": {"width": width}}
        process = Run(runs_dir, f"{size}-{lr}-{width}", config=config).process()
        process.channel("cpu", size**2 / 32)
        process.finish((2 if lr == 0.01 else 3) * (2 if width == "wide" else 1) * 64 / size)
    return runs_dir


def test_a_sweep_is_ranked_by_any_keys(grid):
    by = ("--by", "batch_size,lr,model.width")
    result = cli_json("tradeoff", grid, *by, "--baseline", "64,1e-1,wide")
    assert (len(result["points"]), result["best"]) == (12, None)
    assert result["fastest"]["config"] == {"batch_size": 64, "lr": 0.01, "model.width": "small"}
    assert result["least_energy"]["run_ids"] == ["32-0.01-small"]
    assert result["saving"] == pytest.approx(1 - 128 / 768)
    text = cli("tradeoff", grid, *by, "--max-power", 300).stdout
    assert text.startswith("Best: batch_size=64 lr=0.01 model.width=small")
    ranked = re.findall(r"(\d+) +([\d.]+) +(small|wide) .* 1 of 1", text)
    assert (len(ranked), ranked[0], ranked[-1][::2]) == (
        12,
        ("64", "0.01", "small"),
        ("32", "wide"),
    )
    points = cli_json("tradeoff", grid, "--by", "lr")["points"]
    assert [(point["bs"], len(point["run_ids"])) for point in points] == [(None, 4)] * 3
    assert "model.width" in cli("tradeoff", grid, "--by", "width", status=2).stderr


def test_averaging_unlike_runs_is_warned_of(grid):
    other = Run(grid, "other", project="vision", config={"batch_size": 32}).process()
    other.channel("cpu", 1)
    other.finish(1)
    warning = cli_json("tradeoff", grid)["warnings"][1]
    assert "differ in project, lr, model.width are averaged" in warning and "--by" in warning


def test_unusable_runs_are_left_out(grid):
    config = {"batch_size": 8, "lr": 1}
    live = Run(grid, "live", config=config).process()
    live.channel("cpu", 1)
    live.leave_running(1)
    Run(grid, "dark", config=config).process().finish(1)
    bare = Run(grid, "bare").process()
    bare.channel("cpu", 1)
    bare.finish(1)
    (grid / "broken").mkdir()
    (grid / "broken" / "x.wsp").write_text("not a run file")
    result = json.loads(tradeoff_json([grid], by=["lr"]))
    assert sum(point["runs"] for point in result["points"]) == 12
    assert result["differing"] == ["batch_size", "lr", "model.width"]
    reasons = {item["input"]: item["reason"] for item in result["left_out"]}
    expected = {"live": "running", "dark": "no energy", "bare": "'lr'", "broken": "x.wsp"}
    assert reasons.keys() == expected.keys()
    assert all(expected[name] in reason for name, reason in reasons.items())
    warnings = cli("tradeoff", grid).stderr
    assert all(f"left out {name}: " in warnings for name in expected)
