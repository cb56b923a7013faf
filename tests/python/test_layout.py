"""The source keeps to what the docs say of it."""

import re

import wattspan
from programs import ROOT, cli


def test_data_flows_one_way():
    table = re.findall(
        r"^\| `(\w+)` \|.*\|(.*)\|$", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE
    )
    allowed = {folder: re.findall(r"\w+", others) for folder, others in table}
    for path in (ROOT / "src").rglob("*.[ch]"):
        folder = path.relative_to(ROOT / "src").parts[0]
        included = set(re.findall(r'#include "(\w+)/', path.read_text()))
        assert allowed[folder] == ["all"] or included <= {folder, *allowed[folder]}, path


def test_there_is_one_version():
    assert f'\nversion = "{wattspan.__version__}"' in (ROOT / "pyproject.toml").read_text()
    assert cli("--version").stdout == f"wattspan {wattspan.__version__}\n"
