"""The profiler that both of Lightning's packages get. It imports neither of them."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import wattspan
from wattspan.integrations._lightning_stage import LightningRecording
from wattspan.integrations._recording import Recordings, Settings, Sync
from wattspan.integrations._wrap import wrap


class ProfilerMixin:
    """Times epochs, data loading, forward, backward, the optimizer, checkpoints and callbacks.
    It counts steps, samples and tokens, and stores the logged metrics.

    It records in the open run. With none, each Trainer gets one from
    `wattspan.init(project, **options)`. `sync` is that of `Run.timer`, for the timers of work on
    the GPU. With `log`, the Trainer's loggers also get `Run.metrics()`.
    """

    _lightning_module: Any  # set by the Trainer before each setup
    _callback_type: type  # of the same package as the profiler

    def __init__(
        self, project: str | None = None, *, sync: Sync = None, log: bool = False, **options: Any
    ) -> None:
        # LightningCLI passes None for all that the user left out, and YAML reads `off` as False.
        options = {name: value for name, value in options.items() if value is not None}
        if options.get("energy") is False:
            options["energy"] = "off"
        self._recordings = Recordings(LightningRecording, Settings(project, sync, log, options))
        super().__init__()

    @property
    def run(self) -> wattspan.Run | None:
        """The run of the latest fit, validation, test or prediction in this process."""
        return self._recordings.current.run

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_lightning_module": None}

    def setup(self, stage: str, local_rank: int | None = None, log_dir: str | None = None) -> None:
        module = self._lightning_module
        super().setup(stage, local_rank, log_dir)  # type: ignore[misc]
        trainer = module.trainer
        if not any(isinstance(callback, self._callback_type) for callback in trainer.callbacks):
            # Not in place: the list may be the user's, and shared with other Trainers.
            trainer.callbacks = [self._callback_type(), *trainer.callbacks]
        wrap(type(trainer._logger_connector), "log_metrics", _log_metrics)
        self._recordings.switch_to(trainer).begin_stage(module, getattr(stage, "value", stage))

    def teardown(self, stage: str | None) -> None:
        self._recordings.current.end_stage(failed=False)
        super().teardown(stage)  # type: ignore[misc]

    def __del__(self) -> None:
        """Unlike the base class's, this ends nothing: the collector may run on any thread."""

    def start(self, action_name: str) -> None:
        self._recordings.current.start(action_name)

    def stop(self, action_name: str) -> None:
        self._recordings.current.stop(action_name)

    def _see_batch(self, batch: object) -> None:
        self._recordings.current.see_batch(batch)


def _log_metrics(
    log: Callable[..., None], connector: Any, metrics: Mapping[str, Any], step: int | None = None
) -> None:
    """Around the one call that feeds a Trainer's loggers. Adding a logger instead would change
    `trainer.logger`, and with it where checkpoints go."""
    trainer = connector.trainer
    profiler = trainer.profiler
    recording = profiler._recordings.current if isinstance(profiler, ProfilerMixin) else None
    if recording is None or recording.trainer is not trainer:
        log(connector, metrics, step)
        return
    # Only an evaluation's batches come with a step, which is on an axis of their own.
    ours = recording.metrics_to_log() if step is None and trainer.loggers else {}
    log(connector, {**metrics, **ours} if ours else metrics, step)
    recording.store_metrics(metrics, step)


def _list_options(constructor: Any) -> None:
    """Names the arguments of `init` in the signature. LightningCLI takes only those it finds."""
    in_yaml: dict[str, Any] = {
        "config": dict[str, Any],
        "dir": str,
        "tags": list[str],
        "energy": Literal["auto", "off", "estimate", False],
    }
    names = {"Iterable": Iterable, "Literal": Literal}
    hints = typing.get_type_hints(wattspan.init, localns=names) | in_yaml
    signature = inspect.signature(constructor, eval_str=True)
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    options = [
        each.replace(kind=each.KEYWORD_ONLY, default=None, annotation=hints[name] | None)
        for name, each in inspect.signature(wattspan.init).parameters.items()
        if name != "project" and each.kind is not each.VAR_KEYWORD
    ]
    constructor.__signature__ = signature.replace(parameters=own + options)


_list_options(ProfilerMixin.__init__)
