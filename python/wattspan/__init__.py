"""Where did my run's time and energy go?

run = wattspan.init("mnist")
with run.timer("train/epoch"):
    ...

Then `wattspan report` in a terminal, or `wattspan.RunReader(run.path)`.
"""

from __future__ import annotations

from . import _compiled
from ._record import VERSION as _VERSION
from ._record import Timer, count, timer
from ._run import Run, current_run, init

# Importing typing, json or pathlib would each take longer than all the rest of an import and
# init, so the modules that recording loads put them off.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._reader import RunReader
else:

    def __getattr__(name: str) -> object:
        if name != "RunReader":
            raise AttributeError(f"module 'wattspan' has no attribute {name!r}")
        from ._reader import RunReader

        return RunReader


__all__ = ["Run", "RunReader", "Timer", "count", "current_run", "init", "timer"]
__version__: str = _VERSION

_compiled.watch_for_compiler()


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
