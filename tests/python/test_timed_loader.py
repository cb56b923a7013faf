"""A timed DataLoader behaves as the loader does."""

import copy
import json
import pickle
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

import wattspan
from launching import TORCHRUN, calls, launch, only_report
from wattspan.integrations import timed

pytestmark = [pytest.mark.extended, pytest.mark.filterwarnings("error::RuntimeWarning")]


def test_frameworks_shard_it_and_it_stays_timed(tmp_path, runs_dir):
    script = Path(__file__).with_name("sharding_job.py")
    options = ["--standalone", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launch(*TORCHRUN, *options, script, cwd=tmp_path)
    ranks = [json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in range(2)]
    assert len(ranks[0]) == 8
    for name in ranks[0]:
        assert [rank[name][1] for rank in ranks] == [rank[name][0] for rank in ranks], name
        first_epoch = [n for rank in ranks for batch in rank[name][1][:4] for n in batch]
        assert sorted(first_epoch) == list(range(16)), name
    reader = wattspan.RunReader(next(runs_dir.iterdir()))
    assert {name: sum(reader.counts(f"timing/{name}")) for name in ranks[0]} == dict.fromkeys(
        ranks[0], 8
    )


def test_it_draws_the_same_random_numbers(runs_dir):
    def train(wrap):
        torch.manual_seed(0)
        loaders = [wrap(DataLoader(range(8), shuffle=True), name) for name in "ab"]
        return [(a.item(), b.item(), torch.rand(1).item()) for a, b in zip(*loaders, strict=True)]

    with wattspan.init("loop"):
        assert train(timed) == train(lambda loader, name: loader)
    assert calls(only_report(runs_dir)) == {"a": 8, "b": 8}


def test_it_goes_on_after_a_corrupt_sample():
    with wattspan.init("loop"):
        batches = iter(timed(DataLoader([1, 0, 2], collate_fn=lambda batch: 2 / batch[0])))
        assert (len(batches), next(batches)) == (3, 2)
        with pytest.raises(ZeroDivisionError):
            next(batches)
        assert list(batches) == [1]


def test_it_shares_the_loaders_state_and_workers(runs_dir):
    loader = DataLoader(range(4), num_workers=1, persistent_workers=True)
    with wattspan.init("loop"):
        for epoch in range(2):
            wrapper = timed(loader, step=epoch)
            wrapper.timeout = 100 + epoch
            assert isinstance(wrapper, DataLoader) and loader.timeout == 100 + epoch
            assert len(list(wrapper)) == len(wrapper) == 4
            assert wrapper._iterator is loader._iterator is not None
    assert calls(only_report(runs_dir)) == {"data/wait": 8, "data/wait_start": 2}


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_is_timed_and_is_its_own(runs_dir, clone):
    original = timed(DataLoader(range(4)), "mine")
    other = clone(original)
    other.note = 1
    with wattspan.init("loop"):
        assert isinstance(other, DataLoader) and len(list(other)) == 4
    assert calls(only_report(runs_dir)) == {"mine": 4} and not hasattr(original, "note")
