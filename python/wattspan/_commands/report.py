"""`wattspan report --html FILE`. The C command has made the report, and gives it as input."""

from __future__ import annotations

import json
import os
import secrets
import sys
from pathlib import Path

from wattspan._commands import CommandError, require
from wattspan._viewer.saved import saved_page


def _write_whole(path: Path, content: bytes) -> None:
    """The file has all of `content`, or is as it was."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)  # a pipe or a device cannot be replaced
        return
    path = path.resolve()
    partial = path.with_name(f".wattspan-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def main(arguments: list[str]) -> int:
    (name,) = arguments
    require("plotly", "view")
    page = saved_page(json.load(sys.stdin.buffer))
    try:
        _write_whole(Path(name), page.encode())
    except OSError as error:
        raise CommandError(f"cannot write {name}: {error.strerror}") from error
    print(f"Wrote {name}", file=sys.stderr)
    return 0
