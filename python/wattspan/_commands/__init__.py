"""The commands that need Python. The C `wattspan` hands them to `wattspan-python`."""

from __future__ import annotations

import importlib.util
import sys
from types import ModuleType


class CommandError(Exception):
    """Bad usage or input: printed without a traceback, with exit status 2."""


def require(module: str, extra: str) -> ModuleType:
    """Import a library of one of wattspan's extras, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise CommandError(
            f"this needs the '{extra}' extra ({error}): "
            f'run pip install ".[{extra}]" in wattspan\'s source folder'
        ) from error


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def main() -> int:
    """Run `main(arguments)` of the module that the first argument names."""
    name, *arguments = sys.argv[1:] or [""]
    try:
        if not name.isalpha() or importlib.util.find_spec(f"{__name__}.{name}") is None:
            raise CommandError("this is a part of the wattspan command; see wattspan --help")
        status: int = importlib.import_module(f"{__name__}.{name}").main(arguments)
    except (CommandError, OSError, ValueError) as error:
        print(f"wattspan: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status
