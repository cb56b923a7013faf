"""`wattspan view`, once the C command has settled its arguments."""

from __future__ import annotations

import contextlib
import html
import os
import socket
import sys
import tempfile
import threading
import webbrowser
from pathlib import Path

from wattspan._commands import CommandError, require


def _open_browser(url: str, cleanup: contextlib.ExitStack) -> None:
    """By way of a private file, as every user of this machine can read a command line."""
    # With no screen, Python would start a text browser in this terminal.
    if not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        return
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="wattspan-")))
    page = folder / "open.html"
    page.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">')
    threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()


def main(arguments: list[str]) -> int:
    """`given` and `browser` are empty for no, and `port` for the default."""
    name, given, port, browser = arguments
    folder = Path(name)
    # The default folder may not be there yet: the first run makes it.
    if (given or folder.exists()) and not folder.is_dir():
        raise CommandError(f"{name} is not a folder")
    for module in ("starlette", "uvicorn", "plotly"):
        require(module, "view")
    from wattspan._viewer.server import serve

    with contextlib.ExitStack() as cleanup, contextlib.suppress(KeyboardInterrupt):

        def announce(url: str, number: int) -> None:
            print(url, flush=True)
            if "SSH_CONNECTION" in os.environ:
                tunnel = f"ssh -L {number}:127.0.0.1:{number} {socket.gethostname()}"
                print(f"To reach it from your own machine: {tunnel}", file=sys.stderr)
            print("Ctrl-C stops the viewer.", file=sys.stderr)
            if browser:
                _open_browser(url, cleanup)

        serve(folder, int(port) if port else None, announce)
    return 0
