"""`init(workers=True)`, with real DataLoaders."""

import os
import sys

import pytest

import wattspan
from programs import checked, strict_json

pytestmark = pytest.mark.extended

JOB = """
import json, time
import torch, wattspan

class Images(torch.utils.data.Dataset):
    def __init__(self, run):
        self.read = run.timer("read", accumulate=True)
        self.run = run

    def __len__(self):
        return 12

    @wattspan.timer("item", accumulate=True)
    def __getitem__(self, index):
        with self.read, wattspan.Timer.disabled("hidden"):
            time.sleep(0.002)
        with self.run.timer("decode"):
            return index

if __name__ == "__main__":
    paths = {}
    for name, asks, epochs, options in [
        ("before", False, 1, {}),
        ("forked", True, 5, {}),
        ("persistent", True, 3, {"persistent_workers": True}),
        ("spawned", True, 1, {"multiprocessing_context": "spawn", "num_workers": 1}),
        ("after", False, 1, {}),
    ]:
        with wattspan.init(name, workers=asks) as run:
            loader = torch.utils.data.DataLoader(Images(run), 3, **{"num_workers": 2} | options)
            for epoch in range(epochs):
                with run.timer("epoch"):
                    assert torch.cat(list(loader)).tolist() == list(range(12))
        paths[name] = str(run.path)
    print(json.dumps(paths))
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    (folder / "job.py").write_text(JOB)
    env = os.environ | {"WATTSPAN_DIR": str(folder / "runs")}
    result = checked([sys.executable, "job.py"], cwd=folder, env=env)
    assert "wattspan:" not in result.stderr
    assert len(list(folder.glob("runs/*/*"))) == 5
    return {name: wattspan.RunReader(path) for name, path in strict_json(result.stdout).items()}


def calls(reader):
    return {tuple(row["path"]): row["calls"] for row in reader.report()["timers"]}


@pytest.mark.parametrize(("name", "epochs"), [("forked", 5), ("persistent", 3), ("spawned", 1)])
def test_each_span_is_recorded_where_and_when_it_ran(runs, name, epochs):
    assert calls(runs[name]) == {
        ("epoch",): epochs,
        ("worker/item",): 12 * epochs,
        ("worker/item", "worker/read"): 12 * epochs,
        ("worker/item", "worker/decode"): 12 * epochs,
    }
    spans = runs[name].spans()
    rows = list(zip(spans["name"], spans["start"], spans["duration"], spans["track"], strict=True))
    passes = [(start, start + seconds) for name, start, seconds, _ in rows if name == "epoch"]
    reads = [row[1:] for row in rows if row[0] == "worker/read"]
    for start, seconds, _ in reads:
        assert seconds >= 0.0019
        assert any(begin <= start and start + seconds <= end for begin, end in passes)
    assert len({track for *_, track in reads}) <= 2


@pytest.mark.parametrize("name", ["before", "after"])
def test_a_run_that_did_not_ask_has_none(runs, name):
    assert calls(runs[name]) == {("epoch",): 1}
