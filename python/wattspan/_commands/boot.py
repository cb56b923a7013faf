"""Tells `wattspan run --auto` the folder that it must put in PYTHONPATH."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from wattspan._commands import CommandError


def main(arguments: list[str]) -> int:
    folder = Path(__file__).parents[1] / "_auto" / "boot"
    if os.pathsep in str(folder):
        raise CommandError(f"PYTHONPATH cannot hold {folder}, as it has a '{os.pathsep}' in it")
    sys.stdout.buffer.write(b"\0%b\0" % bytes(folder))
    return 0
