"""Keeps a hook's own code from failing the script, and from being compiled with it."""

from __future__ import annotations

import sys

from wattspan._interrupts import is_interrupt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    _Result = TypeVar("_Result")


class Hook:
    """Runs the code of one hook. After its first failure it warns, and runs no more of it."""

    # torch.compile's switch for compiling the frames that follow. It returns the old setting.
    set_compiler: Callable[[Any], Any] = id

    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._dropped = False

    def __call__(self, function: Callable[..., _Result], *arguments: Any) -> _Result | None:
        if self._dropped:
            return None
        set_compiler = Hook.set_compiler
        compiler = set_compiler(None)
        try:
            return function(*arguments)
        except Exception as error:
            if is_interrupt(error):
                raise
            self._drop(error)
            return None
        finally:
            set_compiler(compiler)

    def _drop(self, error: Exception) -> None:
        from wattspan._warn import warn

        self._dropped = True
        try:
            warn(f"the automatic hook for {self._subject} failed, and is dropped: {error!r}")
        except RuntimeWarning as warning:  # the script makes errors of its warnings
            print(warning, file=sys.stderr)
