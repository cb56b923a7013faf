"""Starting the viewer, and a browser to look at it. The benchmark uses these too."""

import contextlib
import shutil
import signal
import subprocess
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

from programs import WATTSPAN

QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class Viewer:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().strip()
        assert self.url, process.stderr.read()
        self.origin, self.token = self.url.split("/?token=")
        self.port = urlsplit(self.url).port

    def address(self, path):
        return f"{self.origin}{path}{'&' if '?' in path else '?'}token={self.token}"


@contextlib.contextmanager
def viewer_of(*folder, options=("--port", "0", "--no-browser")):
    """Fails if the server wrote a traceback, or does not stop cleanly on Ctrl-C."""
    process = subprocess.Popen(
        [WATTSPAN, "view", *folder, *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background jobs start with it ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        yield Viewer(process)
    finally:
        process.send_signal(signal.SIGINT)
        try:
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 0 and "Traceback" not in errors, errors


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "chromium is not on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET_CHROMIUM)
        yield browser
        browser.close()
