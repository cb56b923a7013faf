"""Opening a run, logging scalars, and ending it."""

from __future__ import annotations

import atexit
import os
import sys

from . import _compiled, _record
from ._interrupts import is_interrupt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from pathlib import Path
    from typing import Any, Literal, SupportsFloat, SupportsIndex

    from typing_extensions import Self

    from ._metrics import Metrics

_RESUME = {None: 0, "auto": 1, "must": 2}
_COMPILED = {"record": 0, "skip": 1}
_ENERGY = {"auto": 0, "off": 1, "estimate": 2}
# Taken so that a script written for NuBoard needs only its import changed.
_NUBOARD_SWITCHES = {"capture_env", "capture_console", "system_metrics"}
_MOST_WARNINGS = 1000

# `wattspan._auto` puts itself in the place of `_open`, to follow runs and hand over its own.
open_automatic: Callable[[dict[str, bytes | float | None], bool], Run] | None = None
has_had_run = False
_told_of_core: set[str] = set()


class Run(_record.Recorder):
    """One process's part of a run. It comes from `wattspan.init`."""

    __module__ = "wattspan"  # as pickles will name it

    id: str
    project: str
    prefixes: dict[str, str]
    rank: int
    _folder: str
    _stores_scalars: bool
    _stored = True  # False under WATTSPAN_DISABLE, and in the pure-Python fallback
    _told: set[str]
    _earlier_exception: BaseException | None
    _metrics: Metrics | None = None
    _awaits_init = False  # it was opened by `--auto`, for the script's first `init` to take over

    def __init__(self) -> None:
        raise TypeError("a Run comes from wattspan.init()")

    @property
    def path(self) -> Path:
        """The run's folder."""
        from pathlib import Path

        return Path(self._folder)

    def add_scalar(
        self,
        key: str | Mapping[str, Any],
        value: SupportsFloat | None = None,
        step: SupportsIndex | None = None,
    ) -> None:
        """Log a number, or a nested mapping of them, at `step` or else the next one."""
        if isinstance(key, str):
            points: Iterable[tuple[str, Any]] = ((key, value),)
            given: object = step
        elif hasattr(key, "items"):
            points = _flatten(key, "")
            given = value if step is None else step
        else:
            raise TypeError(f"add_scalar takes a string or a mapping as its key, not {key!r}")
        if self.finished:
            return
        at = self._take_step(given)
        if not self._stores_scalars:
            return
        for name, number in points:
            try:
                converted = number if type(number) is float else _to_float(number)
                if not name or "\0" in name:
                    raise ValueError("its key is empty or holds a NUL")
            except Exception as error:
                if is_interrupt(error):
                    raise
                self._warn_once(name, f"the scalar {name!r} is not logged: {error}")
            else:
                self._put_scalar(name.encode(errors="replace"), converted, at)

    def metrics(self) -> dict[str, float]:
        """This rank's figures since the previous call, for `wandb.log` or `mlflow.log_metrics`.

        A figure that is unknown is left out. After the run's end, one call gives what was left.
        """
        if self._metrics is None:
            from ._metrics import Metrics

            self._metrics = Metrics()
        interval = self._take_interval()
        return self._metrics.flatten(*interval) if interval else {}

    def report(self) -> dict[str, Any]:
        """What `wattspan report --json` would print now. It writes the run, and reads it."""
        from ._reader import RunReader

        self.flush()
        if not self._stored:
            _has_core_for("report()")
            nothing: dict[str, Any] = {"seconds": None, "joules": None, "timers": [], "work": {}}
            return {"id": self.id, "project": self.project, **nothing, "findings": []}
        return RunReader(self._folder).report()

    def finish(self) -> None:
        """Log the sums not yet flushed, write everything, and end the run. Safe to call twice."""
        self._end(False, False)

    def fail(self) -> None:
        """As `finish`, but the run's status is `failed`."""
        self._end(True, False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        self._end(_is_failure(exception), False)

    def __repr__(self) -> str:
        return f"<Run {self.id!r} in {self._folder!r}>"

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, object]:
        # In a worker or a checkpoint it is a run that has ended, whose timers only measure.
        return {**vars(self), "_earlier_exception": None, "_metrics": None}

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        # Protocols 0 and 1 refuse a base that is written in C.
        return super().__reduce_ex__(2)

    def _warn_once(self, subject: str, message: str) -> None:
        if subject not in self._told and len(self._told) < _MOST_WARNINGS:
            from ._warn import warn

            self._told.add(subject)
            warn(message)


def _has_core_for(feature: str) -> bool:
    """If not, it warns and does not raise: one script has to run on every teammate's machine."""
    if not _record.HAS_CORE and not _record.is_disabled() and feature not in _told_of_core:
        from ._warn import warn

        _told_of_core.add(feature)
        warn(f"{feature} needs the C core, so it measures nothing in this pure-Python install")
    return _record.HAS_CORE


def _flatten(mapping: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in mapping.items():
        if hasattr(value, "items"):
            yield from _flatten(value, f"{prefix}{key}/")
        else:
            yield f"{prefix}{key}", value


def _to_float(number: Any) -> float:
    if number is None or isinstance(number, str | bytes):
        raise TypeError(f"{number!r} is not a number")
    return float(number.item() if hasattr(number, "item") else number)


def _is_failure(exception: BaseException | None) -> bool:
    if isinstance(exception, SystemExit):
        return exception.code not in (None, 0)
    return exception is not None


def _uncaught_exception() -> BaseException | None:
    """The last one that reached the top. At a prompt that ends nothing, so it does not count."""
    return None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)


def current_run() -> Run | None:
    """The latest open run that this thread opened, else that any thread did, else None."""
    run = _record.current_run()
    return run if isinstance(run, Run) else None


def _runs_of_this_thread() -> list[Run]:
    return [run for run in _record.runs_of_this_thread() if isinstance(run, Run)]


def _warn_if_open_already(run: Run) -> None:
    for earlier in _runs_of_this_thread():
        is_another_rank = earlier.id == run.id and earlier.rank != run.rank
        if earlier is not run and earlier.project == run.project and not is_another_rank:
            from ._warn import warn

            warn(
                f"the run {earlier.id!r} of project {run.project!r} is still open, and goes on "
                "measuring time and energy beside this one. Call its finish(), or pass "
                "reinit=True to init()"
            )
            return


def _end_open_runs() -> None:
    while run := current_run():
        uncaught = _uncaught_exception()
        died = uncaught is not run._earlier_exception or _is_failure(sys.exc_info()[1])
        run._end(died, True)


atexit.register(_end_open_runs)


def _end_with_worker() -> None:
    """A forked multiprocessing worker leaves by os._exit, past atexit."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        Finalize(None, _end_open_runs, exitpriority=0)


def _choice(argument: str, value: Any, codes: Mapping[Any, int]) -> int:
    if not isinstance(value, str | None) or value not in codes:
        raise ValueError(f"{argument} must be one of {', '.join(map(repr, codes))}, not {value!r}")
    return codes[value]


def _text(argument: str, value: str | None) -> bytes | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise TypeError(f"{argument} must be a string, not {value!r}")
    if "\0" in value:
        raise ValueError(f"{argument} holds a control character: {value!r}")
    return value.encode(errors="replace")


def _json(value: object) -> bytes:
    from ._values import snapshot, to_json

    return to_json(snapshot(value)).encode()


def _config_json(config: object) -> bytes | None:
    if config is None:
        return None
    text = _json(config)
    if not text.startswith(b"{") and hasattr(config, "__dict__"):
        text = _json(vars(config))
    if not text.startswith(b"{"):
        raise TypeError(f"config must be a mapping, dataclass or Namespace, not {config!r}")
    return text


def _tags_json(tags: Iterable[str] | None) -> bytes | None:
    if tags is None:
        return None
    return _json([tags] if isinstance(tags, str) else [str(tag) for tag in tags])


def _place_in_group(rank: int | None, world_size: int | None) -> tuple[int | None, int | None]:
    distributed = sys.modules.get("torch.distributed")
    is_set_up = getattr(distributed, "is_initialized", bool)
    if distributed is None or rank is not None or not is_set_up():
        return rank, world_size
    return distributed.get_rank(), world_size or distributed.get_world_size()


def _open(options: Mapping[str, bytes | float | None]) -> Run:
    global has_had_run
    has_had_run = True
    run = Run.__new__(Run)
    run._told = set()
    run._earlier_exception = _uncaught_exception()
    try:
        run._open(**options)
        vars(run).update(run._describe())
        _end_with_worker()
        if options["job"] is None:
            _warn_if_open_already(run)
    except BaseException:
        # Such as a warning under -W error. The caller gets no run that it could end.
        run.fail()
        raise
    return run


def init(
    project: str,
    run_name: str | None = None,
    *,
    config: object = None,
    dir: str | os.PathLike[str] | None = None,
    tags: Iterable[str] | None = None,
    notes: str | None = None,
    run_id: str | None = None,
    resume: Literal["must", "auto"] | None = None,
    job: str | None = None,
    timing_all_ranks: bool = False,
    timing_prefix: str | None = None,
    system_prefix: str | None = None,
    energy: Literal["auto", "off", "estimate"] = "auto",
    rank: int | None = None,
    world_size: int | None = None,
    watts_per_core: float | None = None,
    nvtx: bool = False,
    reinit: bool = False,
    compiled: Literal["record", "skip"] = "record",
    auto: bool = False,
    workers: bool = False,
    **nuboard_switches: bool,
) -> Run:
    """Start recording this process. It never waits for another rank.

    The run is a folder under `dir`, else $WATTSPAN_DIR, else ./wattspan-runs. `resume` continues
    the run `run_id`, and `job` adds to it as a helper. `reinit` first finishes the runs that this
    thread has open. `auto` adds timers to PyTorch's calls, and `workers` records the timers in
    DataLoader workers. docs/timers.md has every argument.
    """
    for name in nuboard_switches.keys() - _NUBOARD_SWITCHES:
        raise TypeError(f"init() got an unexpected keyword argument {name!r}")
    if energy == "auto" and not nuboard_switches.get("system_metrics", True):
        energy = "off"
    if world_size is not None and world_size < 1:
        raise ValueError(f"world_size must be at least 1, not {world_size!r}")
    if watts_per_core is not None and not 0 < watts_per_core < float("inf"):
        raise ValueError(f"watts_per_core must be above 0, not {watts_per_core!r}")
    skip_compiled = bool(_choice("compiled", compiled, _COMPILED))
    rank, world_size = _place_in_group(rank, world_size)
    options: dict[str, bytes | float | None] = {
        "project": _text("project", project),
        "run_name": _text("run_name", run_name),
        "dir": None if dir is None else os.fsencode(os.path.expanduser(dir)),
        "run_id": _text("run_id", run_id),
        "job": _text("job", job),
        "config": _config_json(config),
        "tags": _tags_json(tags),
        "notes": _text("notes", notes),
        "timing_prefix": _text("timing_prefix", timing_prefix),
        "system_prefix": _text("system_prefix", system_prefix),
        "resume": _choice("resume", resume, _RESUME),
        "energy": _choice("energy", energy, _ENERGY),
        "has_rank": rank is not None,
        "rank": rank or 0,
        "world_size": world_size or 0,
        "nvtx": nvtx,
        "watts_per_core": watts_per_core or 0.0,
        "all_ranks": timing_all_ranks,
    }
    if auto and _has_core_for("auto=True"):
        from ._auto import start

        start()
    if reinit:
        for earlier in _runs_of_this_thread():
            if not earlier._awaits_init:
                earlier.finish()
    run = open_automatic(options, auto) if open_automatic else _open(options)
    _compiled.choose(skip=skip_compiled)
    if workers and _has_core_for("workers=True"):
        from ._workers import record_workers

        record_workers(run)
    return run
