"""The manual's examples run, and its links lead somewhere."""

import os
import re
import sys

import pytest

from programs import ROOT, WATTSPAN, checked, cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.extended
@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python") or blocks(p, "sh")], ids=lambda p: p.name
)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.delenv("WATTSPAN_DIR")
    monkeypatch.setenv("PATH", f"{WATTSPAN.parent}{os.pathsep}{os.environ['PATH']}")
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")))
    assert "wattspan:" not in checked([sys.executable, "example.py"], cwd=tmp_path).stderr
    checked(["bash", "-euc", "\n".join(blocks(page, "sh"))], cwd=tmp_path)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {link}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {link}"


def test_the_readme_lists_every_page():
    assert [p.name for p in PAGES[1:] if f"(docs/{p.name})" not in PAGES[0].read_text()] == []


def test_every_commands_help_has_examples():
    commands = re.findall(r"^  (\w+)  ", cli("--help").stdout, re.MULTILINE)
    assert len(commands) == len(list((ROOT / "src" / "cli").glob("command_*.c")))
    for command in commands:
        assert f"wattspan {command}" in cli(command, "--help").stdout.partition("examples:")[2]
