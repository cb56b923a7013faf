"""Settings from configuration libraries are stored as the plain data that they stand for."""

from dataclasses import dataclass, field

import pytest
from omegaconf import MISSING, OmegaConf

import wattspan

pytestmark = pytest.mark.extended


def stored(config):
    with wattspan.init("test", config=config, energy="off") as run:
        pass
    return wattspan.RunReader(run.path).config


def test_omegaconf_keeps_lists_and_what_cannot_be_resolved():
    config = OmegaConf.create("""
        lr: 0.1
        seed: ???
        model: {layers: [64, 32], rate: "${lr}", heads: [{size: "${model.layers[0]}"}, "???"]}
        same: ${model.layers}
        out: ${hydra:runtime.output_dir}/x
        late: ${seed}
    """)
    before = OmegaConf.to_yaml(config)
    plain = {
        "lr": 0.1,
        "seed": "???",
        "model": {"layers": [64, 32], "rate": 0.1, "heads": [{"size": 64}, "???"]},
        "same": [64, 32],
        "out": "${hydra:runtime.output_dir}/x",
        "late": "${seed}",
    }
    assert stored(config) == plain
    assert stored({"wrapped": config}) == {"wrapped": plain}
    assert OmegaConf.to_yaml(config) == before


def test_a_structured_omegaconf():
    @dataclass
    class Job:
        data: str = MISSING
        sizes: list[int] = field(default_factory=lambda: [1, 2])

    assert stored(OmegaConf.structured(Job)) == {"data": "???", "sizes": [1, 2]}


def test_an_omegaconf_that_refers_to_itself_ends():
    assert stored(OmegaConf.create({"a": {"b": "${a}"}, "c": 1}))["c"] == 1


def test_a_mapping_that_does_not_say_so_keeps_its_internals_out():
    class Settings:
        def __init__(self):
            self._fields, self._locked = {"lr": 0.1}, True

        def keys(self):
            return self._fields.keys()

        def items(self):
            return self._fields.items()

    assert stored(Settings()) == {"lr": 0.1}
