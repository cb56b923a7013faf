"""A browser and its pages, for the tests that name this plugin."""

import re

import pytest
from playwright.sync_api import expect

from viewing import chromium, viewer_of

PATIENCE_MS = 90_000


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def context(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 2000})
    context.set_default_timeout(PATIENCE_MS)
    return context


@pytest.fixture
def page(context):
    """Fails the test on any console error, dialog, or request that leaves this machine."""
    page = context.new_page()
    faults = []
    local = re.compile(r"http://127\.0\.0\.1:|file:|data:|blob:")
    page.on("console", lambda line: line.type in ("error", "warning") and faults.append(line.text))
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: local.match(request.url) or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def viewer(runs_dir):
    """Of the test's own folder of runs, which starts empty."""
    runs_dir.mkdir()
    with viewer_of(runs_dir) as viewer:
        yield viewer
