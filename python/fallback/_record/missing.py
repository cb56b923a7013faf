"""What needs the C core. Its modules still import, so a script fails only if it calls them."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import NoReturn

NO_CORE = (
    "this is the pure-Python install, without the C core (which needs Linux on x86-64 or aarch64, "
    "and CPython with the GIL)"
)
_EXTENSIONS = {
    "_analysis": "read runs",
    "_compare": "compare runs",
    "_export": "export runs",
    "_powerlog": "read power logs",
    "_views": "show runs",
}


class _Extension(ModuleType):
    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("_"):
            raise AttributeError(name)

        def refuse(*arguments: object, **keywords: object) -> NoReturn:
            raise NotImplementedError(f"wattspan cannot {self.__doc__}: {NO_CORE}")

        return refuse


def stand_in_for_extensions() -> None:
    for name, purpose in _EXTENSIONS.items():
        sys.modules[f"wattspan.{name}"] = _Extension(f"wattspan.{name}", purpose)


def main() -> int:
    """The `wattspan` command."""
    if sys.argv[1:] == ["--version"]:
        print("wattspan", sys.modules["wattspan"].__version__, "(pure Python)")
        return 0
    print(f"wattspan: the command is not available: {NO_CORE}", file=sys.stderr)
    return 2
