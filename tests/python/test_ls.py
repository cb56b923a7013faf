"""Finding runs among many: ls with filters, and the choice of the latest."""

import json
import random

import pytest

from programs import cli, cli_json
from synthetic import START, Run
from wattspan import RunReader, _compare


def record(runs_dir, run_id, start, config, loss=None, watts=10, ending="finish", **header):
    process = Run(runs_dir, run_id, start=START + start, config=config, **header).process()
    process.channel("cpu", watts)
    if loss is not None:
        process.scalar("val/loss", 9, 0, 0.5)
        process.scalar("val/loss", loss, 1, 1)
    getattr(process, ending)(2)


@pytest.fixture
def sweep(runs_dir):
    def config(lr, optimizer, **more):
        return {"epochs": 3, "lr": lr, "optimizer": {"name": optimizer, "eps": 1e-8}, **more}

    record(runs_dir, "a", 0, config(0.1, "adam", amp=True), 0.5, 30, name="same")
    record(runs_dir, "b", 86400, config(0.001, "adamw", amp=False), 0.25, 10, name="same")
    record(runs_dir, "c", 90000, config(0.01, "sgd", sizes=[1, 2]), float("nan"), 20)
    record(runs_dir, "d", 90010, config("1e-3", "adam", name="mine"), ending="crash")
    (runs_dir / "broken").mkdir()
    (runs_dir / "broken" / "x.wsp").write_text("not a run file")
    return runs_dir


def ids(*options):
    return "".join(run["id"] for run in cli_json("ls", *options)["runs"])


def test_filters_match_whole_values(sweep):
    folders = [sweep / name for name in ("a", "b", "c", "d", "broken")]
    for terms, expected in [
        (["optimizer.name=adam"], "ad"),
        (["optimizer.name!=adam"], "bc"),
        (["lr=1e-3"], "bd"),
        (["lr>0.001", "lr < 0.1"], "c"),
        (["lr>=0.01"], "ac"),
        (["amp=True"], "a"),
        (["amp!=true"], "bcd"),
        (["sizes=[1, 2]"], "c"),
        (["val/loss<1"], "ab"),
        (["val/loss=0.25"], "b"),
        (["system/power/cpu>25"], "a"),
        (["status=crashed"], "d"),
        (["joules>30"], "ac"),
        (["name=same"], "ab"),
        (["config.name=mine"], "d"),
        (["start>2023-11-15"], "bcd"),
        (["epochs=30"], ""),
    ]:
        assert ids(*(word for term in terms for word in ("--where", term))) == expected, terms
        assert "".join(folders[i].name for i in _compare.matching(folders, terms)) == expected


def test_runs_without_the_value_sort_last(sweep):
    assert ids("--sort", "val/loss") == "bacd"
    assert ids("--sort", "-val/loss") == "abcd"
    assert ids("--sort", "-joules") == "acbd"
    assert ids("--sort=lr") == "bdca"


def test_it_shows_what_differs_or_what_is_asked_for(sweep):
    first = cli_json("ls", "--where", "name=same")["runs"][0]
    assert first["shown"] == {"lr": 0.1, "optimizer.name": "adam", "amp": True}
    assert first["config"] == json.loads(first["config_json"])
    titles, row, *_ = cli("ls", "--where", "name=same").stdout.splitlines()
    assert titles.split()[-5:] == ["lr", "optimizer.name", "amp", "time", "energy"]
    assert row.split()[-7:-4] == ["0.1", "adam", "true"]
    shown = [run["shown"] for run in cli_json("ls", "--show", "val/loss, epochs")["runs"]]
    assert shown == [{"val/loss": loss, "epochs": 3} for loss in (0.5, 0.25, None, None)]


def test_mistakes_are_explained(sweep):
    for option, value in (("--where", "rate=1"), ("--sort", "-rate"), ("--show", "lr,rate")):
        message = cli("ls", option, value, status=2).stderr
        assert all(word in message for word in ("'rate'", "optimizer.name", "val/loss", "joules"))
    assert "KEY=VALUE" in cli("ls", "--where", "lr", status=2).stderr
    assert "a number" in cli("ls", "--where", "lr<small", status=2).stderr
    assert "No run matches lr=7 (of 4)" in cli("ls", "--where", "lr=7").stdout
    assert "No run matches" in cli("ls", "--where", "lr=7", "--json").stderr


def test_any_config_reads_back(runs_dir):
    rng = random.Random(1)

    def text():
        return "".join(rng.choices('a."\\/\n\x1b\x7fé€😀 ', k=rng.randrange(5)))

    def value(depth):
        plain = [text(), rng.randrange(-(2**70), 2**70), rng.expovariate(1e5), None, True]
        if not depth or rng.random() < 0.5:
            return rng.choice(plain)
        items = {text(): value(depth - 1) for _ in range(rng.randrange(4))}
        return rng.choice([items, list(items.values())])

    configs = [{"x": value(4), "y": text(), "seed": 2**63 + number} for number in range(40)]
    for number, config in enumerate(configs):
        record(runs_dir, f"run{number}", number, config)
    runs = cli_json("ls")["runs"]
    assert [run["config"] for run in runs] == configs
    assert [(run["shown"]["y"], run["shown"]["seed"]) for run in runs] == [
        (config["y"], config["seed"]) for config in configs
    ]
    assert ids("--where", f"seed={2**63 + 7}") == "run7"
    assert "\x1b" not in cli("ls").stdout


def test_the_latest_of_several_is_taken_with_a_notice(sweep, tmp_path):
    (sweep / "broken" / "x.wsp").unlink()
    export = ("export", "--format", "csv", "-o", tmp_path / "out.csv")
    for words in (("report",), ("report", sweep), (*export, sweep)):
        notice = cli(*words).stderr
        assert f"latest of the 4 runs in {sweep}: d." in notice and "wattspan total" in notice
    assert cli("report", "a").stderr == ""
    result = cli("report", "same", "--json")
    assert json.loads(result.stdout)["id"] == "b"
    assert "latest of the 2 runs named 'same': b." in result.stderr
    with pytest.warns(RuntimeWarning, match="2 runs named 'same'"):
        assert RunReader("same").id == "b"
