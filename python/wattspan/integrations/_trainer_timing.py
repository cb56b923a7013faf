"""The events of one Hugging Face Trainer as spans and counts."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

from transformers import Trainer, TrainerCallback
from transformers import TrainerControl as Control
from transformers import TrainerState as State
from transformers import TrainingArguments as Arguments

from wattspan.integrations._batch import batch_work
from wattspan.integrations._recording import Recording, Settings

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

# Before 4.46 a step fetches its later micro-batches itself. Before 4.45 nothing marks the start of
# the optimizer's step.
FETCHES_INSIDE_STEP = not hasattr(Trainer, "get_batch_samples")
_ANNOUNCES_OPTIMIZER = hasattr(TrainerCallback, "on_pre_optimizer_step")


class _Thread(threading.local):
    # Set while one trains. If it still is when another begins, an exception ended it.
    training: TrainerRecording | None = None
    # The last to evaluate. A subclass may call the loop, and never announce the end.
    evaluating: TrainerRecording | None = None

    def end_evaluation(self) -> None:
        if self.evaluating is not None and not self.evaluating.is_open(_TRAIN):
            self.evaluating.end(self.evaluating._evaluated_step)
        self.evaluating = None


_thread = _Thread()


def _optimizes_in_backward(args: Arguments, optimizer: object) -> bool:
    """No hook then lies between the backward pass and the optimizer's work."""
    name = str(getattr(args.optim, "value", args.optim))
    under_deepspeed = args.deepspeed or type(optimizer).__name__ == "DeepSpeedOptimizerWrapper"
    return bool(under_deepspeed) or name.endswith(("lomo", "layerwise"))


def _config(args: Arguments, batch_size: int) -> dict[str, Any]:
    """`batch_size` is one process's, which `auto_find_batch_size` may have lowered."""
    return {
        "batch_size": batch_size * args.gradient_accumulation_steps * args.world_size,
        **args.to_dict(),  # type: ignore[no-untyped-call]
        "per_device_train_batch_size": batch_size // max(args.n_gpu, 1),
    }


class TrainerRecording(Recording):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._logged_step = 0
        self._evaluated_step = 0
        self._flush_due = False
        self._epoch_over = False
        self._was_trial = False
        self._splits_step = True
        self._optimizer_hooks: list[Any] = []

    def begin_training(self, args: Arguments, state: State, model: object, optimizer: Any) -> None:
        _thread.end_evaluation()
        for earlier in (_thread.training, self):
            if earlier is not None:
                earlier._unhook_optimizer()
                earlier.abandon(earlier._logged_step)
        _thread.training = self
        if state.is_hyper_param_search or self._was_trial:
            self.forget_own_run()
        self._was_trial = state.is_hyper_param_search
        # Otherwise the state's may be that of a checkpoint.
        found = state.train_batch_size if args.auto_find_batch_size else None
        defaults = {
            "run_name": state.trial_name or args.run_name,
            "config": _config(args, found or args.train_batch_size),
        }
        config: Any = self.settings.options.get("config", defaults["config"])
        fixed = {}
        if state.trial_params and isinstance(config, Mapping):
            fixed["config"] = {**config, **state.trial_params}
        self.begin(type(model).__name__, defaults, **fixed)
        self._logged_step = state.global_step
        self._splits_step = not _optimizes_in_backward(args, optimizer)
        if not _ANNOUNCES_OPTIMIZER:
            self._hook_optimizer(getattr(optimizer, "optimizer", optimizer), state)
        self.open(_TRAIN)
        if getattr(args, "eval_on_start", False):
            self.open(_EVALUATION)

    def end_training(self, state: State) -> None:
        _thread.training = None
        self._unhook_optimizer()
        self._end_epoch(state)
        self.end(state.global_step)

    def begin_epoch(self, state: State) -> None:
        self._end_epoch(state)
        self._epoch_over = False
        self.open(_EPOCH)
        self.open(_DATA_WAIT)

    def end_batches(self, state: State, control: Control) -> None:
        self.cancel(_STEP)  # stopped between two micro-batches
        self._epoch_over = True
        self._next_phase(state, control)

    def begin_step(self, state: State) -> None:
        self.close(_DATA_WAIT, state.global_step + 1)
        self._cancel_phase()
        self.open(_STEP, on_gpu=True)
        if self._splits_step:
            self.open(_FORWARD_BACKWARD, on_gpu=True)

    def begin_micro_batch(self, state: State) -> None:
        if self.is_open(_DATA_WAIT):
            self.begin_step(state)

    def count_micro_batch(self, batch: object) -> None:
        if self.is_open(_EPOCH):
            if FETCHES_INSIDE_STEP:
                self.cancel(_DATA_WAIT)  # its end was not seen, so it includes the computation
            self.count(**batch_work(batch))

    def end_micro_batch(self, state: State) -> None:
        if FETCHES_INSIDE_STEP:
            self.close(_FORWARD_BACKWARD, state.global_step + 1)
            self.open(_DATA_WAIT)

    def begin_optimizer(self, state: State) -> None:
        if self._splits_step and self.is_open(_STEP):
            self.close(_FORWARD_BACKWARD, state.global_step + 1)
            self.open(_OPTIMIZER, on_gpu=True)

    def end_optimizer(self, state: State) -> None:
        self.close(_OPTIMIZER, state.global_step + 1)

    def end_step(self, state: State, control: Control) -> None:
        self.count(steps=1)
        self.close(_STEP, state.global_step)
        self._next_phase(state, control)

    def end_log(self, state: State, control: Control, *, is_summary: bool) -> None:
        if self.is_open(_LOG):
            self._logged_step = state.global_step
            self._end_phase(_LOG, state, control)
        elif is_summary:  # after which the best model may be loaded
            self._end_epoch(state)

    def join_evaluation(self, args: Arguments, model: object) -> None:
        """Outside training, an evaluation is a stage of its own. It keeps the training's config."""
        if not self.active:
            _thread.end_evaluation()
            _thread.evaluating = self
            first = {"run_name": args.run_name, "config": _config(args, args.train_batch_size)}
            self.begin(type(model).__name__, {} if self.has_own_run() else first)
        if not self.is_open(_EVALUATION):
            self._cancel_phase()

    def time_evaluation(self, loop: Any, state: State) -> Any:
        """Calls `loop`. An evaluation that the flags announced is already being timed."""
        self._evaluated_step = state.global_step
        if not self.open(_EVALUATION):
            return loop()
        try:
            return loop()
        except BaseException:
            if not self.is_open(_TRAIN):
                self.end(state.global_step, failed=True)
            raise
        finally:
            self.close(_EVALUATION, state.global_step)

    def end_evaluation(self, state: State, control: Control, *, may_save: bool = False) -> None:
        self._end_phase(_EVALUATION, state, control)
        if may_save and self.is_open(_TRAIN):
            self._cancel_phase()  # the Trainer decides only after this hook
            self.open(_CHECKPOINT)

    def end_checkpoint(self, state: State, control: Control) -> None:
        self._end_phase(_CHECKPOINT, state, control)

    def _hook_optimizer(self, optimizer: Any, state: State) -> None:
        if not self._splits_step or not hasattr(optimizer, "register_step_pre_hook"):
            self._splits_step = False
            return
        self._optimizer_hooks = [
            optimizer.register_step_pre_hook(lambda *_: self.begin_optimizer(state)),
            optimizer.register_step_post_hook(lambda *_: self.end_optimizer(state)),
        ]

    def _unhook_optimizer(self) -> None:
        while self._optimizer_hooks:
            self._optimizer_hooks.pop().remove()

    def _cancel_phase(self) -> None:
        for phase in _PHASES:
            self.cancel(phase)

    def _end_phase(self, phase: str, state: State, control: Control) -> None:
        self.close(phase, state.global_step)
        self._flush_due = True
        if not self.is_open(_TRAIN):
            self.end(state.global_step)
        elif self.is_open(_EPOCH) and not self.is_open(_STEP):
            self._next_phase(state, control)

    def _next_phase(self, state: State, control: Control) -> None:
        self._cancel_phase()
        if control.should_log and state.global_step > self._logged_step:
            self.open(_LOG)
        elif control.should_evaluate:
            self.open(_EVALUATION)
        elif control.should_save:
            self.open(_CHECKPOINT)
        elif not self._epoch_over:
            if self._flush_due:
                self._flush(state)
            self.open(_DATA_WAIT)

    def _end_epoch(self, state: State) -> None:
        """Only what follows an epoch shows that its logging, evaluation and saving are over."""
        self._cancel_phase()
        if self.is_open(_EPOCH):
            self.close(_EPOCH, state.global_step)
            self._flush(state)

    def _flush(self, state: State) -> None:
        self.flush(state.global_step)
        self._flush_due = False
