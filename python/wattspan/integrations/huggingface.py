"""For `transformers`: `Trainer(callbacks=[WattspanCallback()])`."""

from __future__ import annotations

from numbers import Real
from typing import Any, ClassVar

from transformers import TrainerCallback
from transformers import TrainerControl as Control
from transformers import TrainerState as State
from transformers import TrainingArguments as Arguments
from transformers.integrations.integration_utils import rewrite_logs

import wattspan
from wattspan.integrations._recording import Recording, Sync

__all__ = ["WattspanCallback"]
__dir__ = __all__.copy

_TRAIN = "trainer/train"
_EPOCH = "train/epoch"
_STEP = "train/step"
_FORWARD_BACKWARD = "train/forward_backward"
_OPTIMIZER = "train/optimizer"

# The Trainer announces the end of each of these, but not its start. So each is begun when the
# flags in `control` say that it comes next, and given up if something else comes instead.
_DATA_WAIT = "train/data_wait"
_LOG = "log"
_EVALUATION = "evaluation"
_CHECKPOINT = "checkpoint"
_PHASES = (_DATA_WAIT, _LOG, _EVALUATION, _CHECKPOINT)


class WattspanCallback(TrainerCallback):
    """Times data wait, steps, the optimizer, evaluation and saving, and logs the Trainer's metrics.

    It records in the open run. With none, it opens one by `wattspan.init(project, **options)`.
    `sync` is that of `Run.timer`, for the timers of work on the GPU.
    """

    # Set while one trains. If it still is when another begins, an exception ended it.
    _training: ClassVar[WattspanCallback | None] = None

    def __init__(self, project: str | None = None, *, sync: Sync = None, **options: Any) -> None:
        self._recording = Recording(project, sync, options)
        self._logged_step = 0
        self._flush_due = False
        self._epoch_over = False

    @property
    def run(self) -> wattspan.Run | None:
        """The run of the latest training or evaluation in this process."""
        return self._recording.run

    def on_train_begin(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        if (earlier := WattspanCallback._training) and earlier is not self:
            earlier._recording.abandon(earlier._logged_step)
        WattspanCallback._training = self
        self._begin(args, more.get("model"))
        self._logged_step = state.global_step
        self._recording.open(_TRAIN)
        if args.eval_on_start:
            self._recording.open(_EVALUATION)

    def on_train_end(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        WattspanCallback._training = None
        self._end_epoch(state)
        self._recording.end(state.global_step)

    def on_epoch_begin(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        self._end_epoch(state)
        self._epoch_over = False
        self._recording.open(_EPOCH)
        self._recording.open(_DATA_WAIT)

    def on_epoch_end(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        self._recording.cancel(_STEP)  # stopped between two micro-batches
        self._epoch_over = True
        self._next_phase(state, control)

    def on_step_begin(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        self._recording.close(_DATA_WAIT, state.global_step + 1)
        self._cancel_phase()
        self._recording.open(_STEP, on_gpu=True)
        self._recording.open(_FORWARD_BACKWARD, on_gpu=True)

    def on_pre_optimizer_step(
        self, args: Arguments, state: State, control: Control, **more: Any
    ) -> None:
        self._recording.close(_FORWARD_BACKWARD, state.global_step + 1)
        self._recording.open(_OPTIMIZER, on_gpu=True)

    def on_optimizer_step(
        self, args: Arguments, state: State, control: Control, **more: Any
    ) -> None:
        self._recording.close(_OPTIMIZER, state.global_step + 1)

    def on_step_end(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        self._recording.close(_STEP, state.global_step)
        self._next_phase(state, control)

    def on_log(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        run = self._recording.run if self._recording.active else wattspan.current_run()
        logs = more.get("logs") or {}
        numbers = {key: value for key, value in logs.items() if isinstance(value, Real)}
        if run is not None and numbers:
            run.add_scalar(rewrite_logs(numbers), step=state.global_step)  # type: ignore[no-untyped-call]
        if self._recording.is_open(_LOG):
            self._logged_step = state.global_step
            self._end_phase(_LOG, state, control)
        elif "train_runtime" in logs:  # the summary, after which the best model may be loaded
            self._end_epoch(state)

    def on_prediction_step(
        self, args: Arguments, state: State, control: Control, **more: Any
    ) -> None:
        """The first sign of an evaluation that no flag announced."""
        if not self._recording.is_open(_EVALUATION):
            if not self._recording.active:
                self._begin(args, more.get("model"))
            self._cancel_phase()
            self._recording.open(_EVALUATION)

    def on_evaluate(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        self._end_phase(_EVALUATION, state, control)
        if args.save_strategy == "best" and self._recording.is_open(_TRAIN):
            self._cancel_phase()  # the Trainer decides only after this hook
            self._recording.open(_CHECKPOINT)

    def on_predict(
        self, args: Arguments, state: State, control: Control, metrics: Any, **more: Any
    ) -> None:
        self._end_phase(_EVALUATION, state, control)

    def on_save(self, args: Arguments, state: State, control: Control, **more: Any) -> None:
        self._end_phase(_CHECKPOINT, state, control)

    def _begin(self, args: Arguments, model: object) -> None:
        batch_size = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        self._recording.begin(
            type(model).__name__,
            run_name=args.run_name,
            config={"batch_size": batch_size, **args.to_dict()},  # type: ignore[no-untyped-call]
        )

    def _cancel_phase(self) -> None:
        for phase in _PHASES:
            self._recording.cancel(phase)

    def _end_phase(self, phase: str, state: State, control: Control) -> None:
        self._recording.close(phase, state.global_step)
        self._flush_due = True
        if not self._recording.is_open(_TRAIN):
            self._recording.end(state.global_step)
        elif self._recording.is_open(_EPOCH) and not self._recording.is_open(_STEP):
            self._next_phase(state, control)

    def _next_phase(self, state: State, control: Control) -> None:
        self._cancel_phase()
        if control.should_log and state.global_step > self._logged_step:
            self._recording.open(_LOG)
        elif control.should_evaluate:
            self._recording.open(_EVALUATION)
        elif control.should_save:
            self._recording.open(_CHECKPOINT)
        elif not self._epoch_over:
            if self._flush_due:
                self._flush(state)
            self._recording.open(_DATA_WAIT)

    def _end_epoch(self, state: State) -> None:
        """Only what follows an epoch shows that its logging, evaluation and saving are over."""
        self._cancel_phase()
        if self._recording.is_open(_EPOCH):
            self._recording.close(_EPOCH, state.global_step)
            self._flush(state)

    def _flush(self, state: State) -> None:
        self._recording.flush(state.global_step)
        self._flush_due = False
