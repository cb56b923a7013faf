"""For `transformers`: `Trainer(callbacks=[WattspanCallback()])`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

from transformers import Trainer, TrainerCallback
from transformers import TrainerControl as Control
from transformers import TrainerState as State
from transformers import TrainingArguments as Arguments
from transformers.integrations.integration_utils import rewrite_logs
from transformers.trainer_callback import CallbackHandler

import wattspan
from wattspan.integrations._recording import Recordings, Settings, Sync
from wattspan.integrations._trainer_timing import FETCHES_INSIDE_STEP, TrainerRecording
from wattspan.integrations._wrap import wrap

__all__ = ["WattspanCallback"]
__dir__ = __all__.copy


class WattspanCallback(TrainerCallback):
    """Times data wait, steps, the optimizer, evaluation and saving. It counts steps, samples and
    tokens, and stores the Trainer's metrics.

    It records in the open run. With none, each Trainer and each trial gets one from
    `wattspan.init(project, **options)`. `sync` is that of `Run.timer`, for the timers of work on
    the GPU. With `log`, the Trainer's logs also get `Run.metrics()`.
    """

    def __init__(
        self, project: str | None = None, *, sync: Sync = None, log: bool = False, **options: Any
    ) -> None:
        self._recordings = Recordings(TrainerRecording, Settings(project, sync, log, options))

    @property
    def run(self) -> wattspan.Run | None:
        """The run of the latest training or evaluation in this process."""
        return self._recordings.current.run

    def on_train_begin(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        recording = self._recordings.current
        recording.begin_training(args, state, more.get("model"), more.get("optimizer"))

    def on_train_end(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        self._recordings.current.end_training(state)

    def on_epoch_begin(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        self._recordings.current.begin_epoch(state)

    def on_epoch_end(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        self._recordings.current.end_batches(state, control)

    def on_step_begin(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        self._recordings.current.begin_step(state)

    def on_substep_end(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        self._recordings.current.end_micro_batch(state)

    def on_pre_optimizer_step(
        self, args: Arguments, state: State, control: Control, **more: Any
    ) -> None:
        self._recordings.current.begin_optimizer(state)

    def on_optimizer_step(
        self, args: Arguments, state: State, control: Control, **more: Any
    ) -> None:
        self._recordings.current.end_optimizer(state)

    def on_step_end(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        self._recordings.current.end_step(state, control)

    def on_log(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        recording = self._recordings.current
        run = recording.run if recording.active else wattspan.current_run()
        logs = more.get("logs") or {}
        numbers = {
            key: value
            for key, value in logs.items()
            if isinstance(value, Real) and not key.startswith("wattspan/")
        }
        if run is not None and numbers:
            run.add_scalar(rewrite_logs(numbers), step=state.global_step)  # type: ignore[no-untyped-call]
        recording.end_log(state, control, is_summary="train_runtime" in logs)

    def on_prediction_step(
        self, args: Arguments, state: State, control: Control, **more: Any
    ) -> None:
        """The first sign of a subclass's own evaluation loop, too late to time it."""
        self._recordings.current.join_evaluation(args, more.get("model"))

    def on_evaluate(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        may_save = args.save_strategy == "best"
        self._recordings.current.end_evaluation(state, control, may_save=may_save)

    def on_predict(
        self, args: Arguments, state: State, control: Control, metrics: Any, **more: Any
    ) -> None:
        self._recordings.current.end_evaluation(state, control)

    def on_save(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        self._recordings.current.end_checkpoint(state, control)


# A callback is never shown its Trainer, a batch, or the start of an evaluation. The wrappers below
# supply them, and do nothing for a Trainer that has no WattspanCallback.

_Method = Callable[..., Any]


def _switch_to(handler: CallbackHandler) -> TrainerRecording | None:
    """Each Trainer has one handler of callbacks, which stands for it here."""
    ours = [each for each in handler.callbacks if isinstance(each, WattspanCallback)]
    recordings = [callback._recordings.switch_to(handler) for callback in ours]
    return recordings[0] if recordings else None


def _call_event(
    call: _Method, handler: CallbackHandler, event: str, *rest: Any, **more: Any
) -> Any:
    if event != "on_init_end":  # making a Trainer leaves `run` as it is
        _switch_to(handler)
    return call(handler, event, *rest, **more)


def _evaluation_loop(loop: _Method, trainer: Trainer, *rest: Any, **more: Any) -> Any:
    recording = _switch_to(trainer.callback_handler)
    if recording is None:
        return loop(trainer, *rest, **more)
    recording.join_evaluation(trainer.args, trainer.model)
    return recording.time_evaluation(partial(loop, trainer, *rest, **more), trainer.state)


def _floating_point_ops(estimate: _Method, trainer: Trainer, inputs: Any) -> Any:
    """Every version calls it once after each micro-batch that it trained on. Subclasses often
    replace `training_step`, and a hook on the model would change what torch.compile sees."""
    if recording := _switch_to(trainer.callback_handler):
        recording.count_micro_batch(inputs)
    return estimate(trainer, inputs)


def _prepare_inputs(prepare: _Method, trainer: Trainer, inputs: Any) -> Any:
    if recording := _switch_to(trainer.callback_handler):
        recording.begin_micro_batch(trainer.state)
    return prepare(trainer, inputs)


def _log(log: _Method, trainer: Trainer, logs: dict[str, float], *rest: Any, **more: Any) -> Any:
    """An evaluation's metrics are left alone: a search sums them for its objective."""
    recording = _switch_to(trainer.callback_handler)
    of_training = "loss" in logs or "train_runtime" in logs
    ours = recording.metrics_to_log() if recording and of_training else {}
    logs.update(ours)
    try:
        return log(trainer, logs, *rest, **more)
    finally:
        for key in ours:  # `train` returns this dict
            logs.pop(key, None)


wrap(CallbackHandler, "call_event", _call_event)
wrap(Trainer, "evaluation_loop", _evaluation_loop)
wrap(Trainer, "prediction_loop", _evaluation_loop)
wrap(Trainer, "floating_point_ops", _floating_point_ops)
wrap(Trainer, "log", _log)
if FETCHES_INSIDE_STEP:
    wrap(Trainer, "_prepare_inputs", _prepare_inputs)
