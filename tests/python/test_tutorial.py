"""The tutorial's commands work, and print the timers and lines that it speaks of."""

import re
import shlex
import sys

import pytest
from pytest import approx

from programs import ROOT, cli, cli_json

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
SCRIPT = ROOT / "examples/keypad.py"


def timers_in(output):
    return set(re.findall(r"^(startup|\w+/\w+)  ", output, re.MULTILINE))


@pytest.mark.extended
def test_the_commands_work(tmp_path):
    losses = []
    for line in re.findall(r"^\$ wattspan (.*)", TUTORIAL, re.MULTILINE):
        words = shlex.split(line)
        if words[0] == "run":
            at = words.index("python")
            words[at : at + 2] = sys.executable, ROOT / words[at + 1], "--epochs=1"
        result = cli(*words, cwd=tmp_path)
        if words[0] == "run":
            losses.append(result.stdout)
            assert timers_in(result.stderr) == timers_in(TUTORIAL)
        elif words[0] == "diff":
            assert re.match(r"Overall: time \S+ per sample", result.stdout)
    assert len(losses) == 3 and len(set(losses)) == 1 and losses[0].startswith("last loss")
    reports = [cli_json("report", name) for name in ("baseline", "precomputed", "workers")]
    assert [report["work"]["samples"]["total"] for report in reports] == [1024] * 3
    assert cli_json("total")["joules"] == approx(sum(report["joules"] for report in reports))


def test_it_quotes_the_script_as_it_is():
    lines = SCRIPT.read_text().splitlines()
    assert lines[10 - 1] == "import torch" and "torch.optim" in lines[60 - 1]
    for block in re.findall(r"^```text\n(.*?)^```", TUTORIAL, re.MULTILINE | re.DOTALL):
        assert block.splitlines()[-1].strip() in map(str.strip, lines)
