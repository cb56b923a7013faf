"""Which runs the hooks record in, and when one is opened for them."""

from __future__ import annotations

import _thread
import atexit
import os
import sys

from wattspan import _record, _run
from wattspan._auto import process

TYPE_CHECKING = False
if TYPE_CHECKING:
    _Options = dict[str, bytes | float | None]

# From `wattspan run`: its folder, and its --project and --name.
_WRAPPED_RUN = "WATTSPAN_WRAPPED_RUN"
_PROJECT = "WATTSPAN_AUTO_PROJECT"
_NAME = "WATTSPAN_AUTO_NAME"
# The file in which the command's outermost script keeps its sites for as long as nothing has opened
# a run. `wattspan run` takes over what is left in such files, which end in ".sites".
_SPOOL = "WATTSPAN_AUTO_SPOOL"


class Session:
    def __init__(self) -> None:
        self._under_command = False
        self._followed: dict[_run.Run, _record.HookTimers | None] = {}
        self._ours: _run.Run | None = None  # opened by a hook, and not yet adopted
        self._options: _Options = {}  # of the latest run
        self._forked = False
        self._inherits_group = False
        self._opening = _thread.RLock()
        os.register_at_fork(after_in_child=self._after_fork)
        atexit.register(_record.stop_sampling_sites)

    def follow_every_run(self) -> None:
        self._under_command = True
        folder = os.environ.get(_WRAPPED_RUN, "")
        if _SPOOL in os.environ or not os.path.isdir(folder):
            return
        spool = "" if process.is_later_rank() else f"{folder}/{os.urandom(8).hex()}.sites"
        os.environ[_SPOOL] = spool
        _record.sample_sites(process.library_folders(), os.fsencode(spool), process.path())

    def timers(
        self, *, trains: bool, computes: bool, uses_events: bool
    ) -> _record.HookTimers | None:
        """Those of the run to record in now, which the first hook opens.

        Pools of processes save tensors and call models too. So in a child of multiprocessing, a
        hook opens a run only if it `trains`, or `computes` in a process group of its own.
        """
        run = _run.current_run()
        if run is None:
            if not self._under_command or process.cannot_train():
                return None
            is_rank = computes and process.has_process_group() and not self._inherits_group
            if (self._forked or process.is_spawned()) and not (trains or is_rank):
                return None
            with self._opening:
                if not _run.has_had_run:
                    self._open_ours()
            if (run := _run.current_run()) is None:
                return None
        timers = self._followed.get(run)
        if timers is None and run in self._followed:
            timers = self._followed[run] = _record.HookTimers(run, uses_events)
        return timers

    def begin_anew(self, *, others_train: bool) -> None:
        """If the run is one that a hook opened, go on in another, as for a sweep's next trial."""
        with self._opening:
            if self._ours is None or self._ours.finished:
                return
            self._ours = None
            for run in _run._runs_of_this_thread() if others_train else list(self._followed):
                if run._awaits_init:
                    run.finish()
            self._open_ours()

    def describe(self, run: _run.Run, config: object) -> None:
        """Give a trainer's settings to a run that the script has not taken as its own."""
        run._open(**self._options | {"config": _run._config_json(config)})

    def _open_ours(self) -> None:
        project = os.environ.get(_PROJECT) or process.name()
        name = os.environ.get(_NAME) or None
        self._ours = _run.init(project, name, config={"command": sys.orig_argv})
        self._ours._awaits_init = True

    def open(self, options: _Options, auto: bool) -> _run.Run:
        """What `init` does once the hooks are installed."""
        if adopted := self._adopt(options):
            return adopted
        follows = (auto or self._under_command) and not process.cannot_train()
        is_first = not (_run.has_had_run or options["job"] or process.is_interactive())
        run = _run._open(options | {"with_startup": follows and is_first})
        if follows:
            self._options = options
            self._follow(run)
        return run

    def _adopt(self, options: _Options) -> _run.Run | None:
        """The run that a hook opened, with these options. None if they ask for another run."""
        run = self._ours
        if run is None or run.finished:
            return None
        is_another = options["run_id"] not in (None, run.id.encode()) or options["job"]
        if is_another or (options["has_rank"] and options["rank"] != run.rank):
            run.finish()
            return None
        run._open(**options | {"config": options["config"] or b""})
        vars(run).update(run._describe())
        del run._awaits_init
        self._ours = None
        return run

    def _follow(self, run: _run.Run) -> None:
        still_open = {each: timers for each, timers in self._followed.items() if not each.finished}
        self._followed = still_open | {run: None}
        run._put_fact("auto", "1")
        run._put_fact("cpus", str(len(os.sched_getaffinity(0))))
        _record.sample_sites(process.library_folders(), b"", b"")
        run._take_sites()
        # A script that launched this one only waits for it, and its sites would explain nothing.
        try:  # noqa: SIM105 (contextlib is slow to import)
            os.unlink(os.environ.get(_SPOOL, ""))
        except OSError:
            pass

    def _after_fork(self) -> None:
        self._forked = True
        self._inherits_group = process.has_process_group()
        self._opening = _thread.RLock()
        _run.has_had_run = False


session = Session()
