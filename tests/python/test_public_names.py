"""The Python names that every later release must keep. Adding one here is a promise."""

import pickle
import pkgutil
from importlib import import_module

import pytest

import wattspan
from wattspan import analyze, nested
from wattspan._record import HAS_CORE

MODULES = {
    "wattspan": "Run RunReader Timer count current_run init timer",
    "wattspan.analyze": "Channel HistoryEntry PowerLog avg_power energy read_history",
    "wattspan.integrations": "timed",
    "wattspan.integrations.huggingface": "WattspanCallback",
    "wattspan.integrations.lightning": "WattspanProfiler",
    "wattspan.integrations.pytorch_lightning": "WattspanProfiler",
    "wattspan.nested": "Timer getTimer",
    "wattspan.tradeoff": "tradeoff",
}


def public(thing):
    return " ".join(name for name in dir(thing) if not name.startswith("_"))


@pytest.mark.extended
@pytest.mark.needs_core
def test_no_other_module_is_public():
    found = [module.name for module in pkgutil.walk_packages(wattspan.__path__, "wattspan.")]
    assert {"wattspan", *(name for name in found if "._" not in name)} == set(MODULES)


@pytest.mark.extended
@pytest.mark.parametrize("name", MODULES)
def test_modules(name):
    module = import_module(name)
    assert public(module) == " ".join(module.__all__) == MODULES[name]


def test_objects():
    with wattspan.init("test") as run:
        assert public(run.timer("t")) == public(wattspan.timer("t"))
    assert public(run) == (
        "add_scalar count fail finish finished flush id metrics path prefixes project rank report "
        "timer"
    )
    assert public(run.timer("t")) == (
        "accumulate all_ranks annotate cancel disabled elapsed flush key name running start stop "
        "sync"
    )
    assert public(nested.Timer()) == (
        "enabled max_spans reset save_csv save_json save_list span start stop "
        "to_csv to_dataframe to_json to_list"
    )
    with pytest.raises(TypeError, match="init"):
        wattspan.Run()


@pytest.mark.needs_core
def test_readers(tmp_path):
    run = wattspan.init("test")
    run.finish()
    (tmp_path / "log").write_text("Time,Power\n2024-01-01 00:00:00,1\n2024-01-01 00:00:01,1\n")
    assert public(wattspan.RunReader(run.path)) == (
        "config counts id path report scalar_names scalars spans"
    )
    assert (
        public(analyze.PowerLog(tmp_path / "log", unit="W")) == "avg_power channels energy warnings"
    )


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_pickles_name_no_private_module(protocol):
    with wattspan.init("test") as run:
        things = [run, run.timer("t"), wattspan.timer("t"), nested.getTimer()]
    things.append(analyze.HistoryEntry(32, None, 1.0, True, 1.0))
    if HAS_CORE:
        things.append(wattspan.RunReader(run.path))
    stored = pickle.dumps(things, protocol)
    assert b"wattspan._" not in stored
    assert pickle.loads(stored)[0].path == run.path
