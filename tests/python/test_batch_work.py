"""The samples and tokens that are read from a batch's shapes."""

from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from transformers import BatchEncoding

from wattspan.integrations._batch import batch_work

pytestmark = pytest.mark.extended


def array(*shape):
    """It has no values, so reading one raises."""
    return torch.empty(shape, device="meta")


@dataclass
class Encoded:
    weight: float
    input_ids: torch.Tensor


RAGGED = torch.nested.nested_tensor([torch.zeros(2), torch.zeros(5)], layout=torch.jagged)
BATCHES = {
    "a tensor": (array(5, 3), 5, None),
    "inputs and targets": ([array(5, 3), array(5)], 5, None),
    "numpy": ({"step": np.int64(1), "x": np.zeros((5, 3))}, 5, None),
    "two views": ([[array(3, 7, 2), array(3, 7, 2)], array(3)], 3, None),
    "texts": ([("a", "b", "c"), array(3)], 3, None),
    "a detector's": (([array(3, 8, 9), array(3, 4, 4)], [{"boxes": array(7, 4)}] * 2), 2, None),
    "encoded": (BatchEncoding({"pixels": array(9, 3), "input_ids": array(4, 6)}), 4, 24),
    "encoded, with targets": (({"input_ids": array(4, 6)}, array(4)), 4, 24),
    "pairs": ({"query": {"input_ids": array(4, 6)}, "text": {"input_ids": array(4, 9)}}, 4, 60),
    "multiple choice": ({"input_ids": array(2, 4, 6)}, 2, 48),
    "packed": ({"input_ids": array(1, 30), "cu_seq_lens_q": array(4)}, 3, 30),
    "one sequence": ({"input_ids": array(6)}, 1, 6),
    "lists": ({"input_ids": [[1, 2], [3]]}, 2, 3),
    "ragged": ({"input_ids": RAGGED}, 2, 7),
    "a dataclass": (Encoded(1.0, array(4, 6)), 4, 24),
    "a named tuple": (namedtuple("Row", "label input_ids")(array(4), array(4, 6)), 4, 24),
    "encoded examples": ([{"input_ids": array(6)}, {"input_ids": array(4)}], 2, 10),
    "examples, or several loaders": ([{"image": array(3, 8, 8)}] * 2, None, None),
    "another kind of shape": (type("Polygon", (), {"shape": None})(), None, None),
    "nothing": (None, None, None),
    "a scalar": (array(), None, None),
    "an iterator": (iter([array(5)]), None, None),
}


@pytest.mark.parametrize("name", BATCHES)
def test_batches(name):
    batch, samples, tokens = BATCHES[name]
    expected = {"samples": samples, "tokens": tokens}
    assert batch_work(batch) == {unit: n for unit, n in expected.items() if n is not None}


def test_a_batch_that_holds_itself():
    batch = {"x": array(5)}
    batch["self"] = batch
    assert batch_work(batch) == {"samples": 5}
