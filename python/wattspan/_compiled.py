"""What timers do inside `torch.compile`d code. `_dynamo.py` teaches it to torch's compiler."""

from __future__ import annotations

from . import _record
from ._after_import import after_import
from ._interrupts import is_interrupt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager
    from typing import Any

    from typing_extensions import Self

# Compiled code is guarded on this, so it is compiled again if a later `init` changes it.
skips = _record.is_disabled()
# What `run.timer(...)` gives in compiled code that skips.
SKIPPED = _record.Timer.disabled("skipped")

_told: set[str] = set()
_unfinished: dict[int, object] = {}
_failure: str | None = None


def choose(*, skip: bool) -> None:
    global skips
    skips = skip or _record.is_disabled()
    _told.clear()
    _warn_of_failure()


def warn_once(message: str) -> None:
    """The compiler is at work now, so the warning waits for the next call into wattspan."""
    if message not in _told:
        _told.add(message)
        _record.queue_warning(message)


class OpenBlock:
    """A `with timer:` that has been entered, on its way through the graphs of its body.

    After a graph break, the compiler gets each open context manager back by calling what it kept
    of it, with no arguments, and enters the result. At the block's end it calls the same object
    as it would `__exit__`.
    """

    def __init__(self, block: AbstractContextManager[object]) -> None:
        import weakref

        leave: Any = block.__exit__
        self._exit = leave
        block.__enter__()
        # A graph has no handlers, so an exception in one passes by the block's end. The span then
        # ends when this object goes. A __del__ would do it too, but could swallow an interrupt.
        _unfinished[id(self)] = weakref.ref(self, leave)

    def __call__(self, *exception: object) -> Self | None:
        if not exception:
            return self
        self.__exit__()
        return None

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        if _unfinished.pop(id(self), None) is not None:
            self._exit(None, None, None)


def _warn_of_failure() -> None:
    if _failure and skips:
        warn_once(f"timers in compiled code cannot be skipped with this torch: {_failure}")


def _teach_compiler(_: object) -> None:
    global _failure
    try:
        from ._dynamo import install

        install()
    except Exception as error:
        if is_interrupt(error):
            raise
        _failure = repr(error)
        _warn_of_failure()


def watch_for_compiler() -> None:
    after_import("torch._dynamo", _teach_compiler)
