"""The hooks in torch. Each passes straight through while torch.compile traces it."""

from __future__ import annotations

import _thread
import functools
import os
import sys
import time
import weakref
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import torch

from wattspan._auto.batches import Source
from wattspan._auto.guard import Hook
from wattspan._auto.session import session
from wattspan._auto.timers import (
    BACKWARD,
    CHECKPOINT,
    DATA_WAIT,
    EVAL_FORWARD,
    OPTIMIZER,
    TRAIN_FORWARD,
    SharedTimer,
    Timers,
)
from wattspan.integrations._batch import batch_work

# True only in code that the compiler is tracing; and also in all that it calls meanwhile.
_is_traced = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", bool)
_is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)

_FORWARD = "forward"
_LOADER_SETTINGS = (
    "num_workers",
    "pin_memory",
    "persistent_workers",
    "batch_size",
    "prefetch_factor",
)
_SAVES = {
    "torch": ("save",),
    "torch.distributed.checkpoint": ("save", "async_save", "save_state_dict"),
    "safetensors.torch": ("save", "save_file", "save_model"),
}


class ThreadState(_thread._local):
    inside: str | None = None  # the innermost hooked call, other than an optimizer's step
    step: tuple[int, CodeType, Timers, SharedTimer | None] | None = None  # in progress
    forwards_in_step = 0
    # Set while a framework's integration times this thread. It says if passes are timed here too.
    trainer: Callable[[], bool] | None = None


state = ThreadState()


def uses_cuda() -> bool:
    return bool(torch.cuda.is_initialized()) and not torch.version.hip  # type: ignore[no-untyped-call]


def _start(timers: Timers, name: str) -> SharedTimer | None:
    """Start the timer of a pass or a step, which on CUDA is timed by events."""
    if state.trainer and (name == OPTIMIZER or not state.trainer()):
        return None
    shared = timers[name]
    if not shared.on_gpu and uses_cuda():
        shared.on_gpu = True
        shared.timer._use_events()
    return shared if shared.start() else None


def _works_for_another_thread() -> bool:
    """On autograd's threads, and on DataParallel's. The thread that waits for them is timed."""
    if _thread.get_native_id() == os.getpid():
        return False
    return torch._C._current_graph_task_id() != -1 or any(
        frame.f_globals.get("__name__") == "torch.nn.parallel.parallel_apply"
        for frame in _frames(sys._getframe())
    )


def _frames(frame: FrameType | None) -> Any:
    while frame:
        yield frame
        frame = frame.f_back


def _timed(
    hook: Hook, kind: str, begin: Callable[..., SharedTimer | None], function: Callable[..., Any]
) -> Callable[..., Any]:
    """A whole training loop may be some module's `forward`, so the other timers nest in that."""

    def timed(*arguments: Any, **keywords: Any) -> Any:
        if _is_traced() or (outer := state.inside) not in (None, _FORWARD) or outer == kind:
            return function(*arguments, **keywords)
        shared = None
        try:
            state.inside = kind
            shared = hook(begin, arguments, keywords)
            return function(*arguments, **keywords)
        finally:
            state.inside = outer
            if shared:
                hook(shared.stop)

    return timed


def _replace(function: Any, replacement: Callable[..., Any]) -> None:
    """In every module that has it, as the script may have imported it by name already."""
    functools.update_wrapper(replacement, function)
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and vars(module).get(function.__name__) is function:
            vars(module)[function.__name__] = replacement


# Modules


def _begin_forward(
    module: torch.nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> SharedTimer | None:
    if _is_compiling() or _works_for_another_thread():
        return None
    timers = session.timers(trains=False, computes=True)
    if timers is None:
        return None
    with_gradients = torch.is_grad_enabled()
    inputs: object = (keywords if "input_ids" in keywords else arguments or keywords) or None
    if state.step and _is_in_step(sys._getframe()):
        state.forwards_in_step += 1
        inputs = inputs if state.forwards_in_step == 1 else None  # a closure repeats its batch
    timers.batches.forward(
        training=with_gradients and getattr(module, "training", True),
        inputs=inputs if with_gradients and not state.trainer else None,
    )
    return _start(timers, TRAIN_FORWARD if with_gradients else EVAL_FORWARD)


def time_modules(hook: Hook, _: object) -> None:
    """torch's public hooks for all modules would not do. They take every module off its fast path,
    and torch.compile warns of them and traces them. But before a module is called, torch asks for
    its `_compiled_call_impl`, and calls that instead if there is one. We answer for the outermost.
    """
    module_type: Any = torch.nn.Module
    asker = module_type._wrapped_call_impl.__code__
    compile_in_place = module_type.compile
    if module_type._compiled_call_impl is not None or "_compiled_call_impl" not in asker.co_names:
        raise TypeError("torch calls its modules in an unknown way")

    def timed_call(module: Any, call: Callable[..., Any]) -> Callable[..., Any]:
        return _timed(hook, _FORWARD, functools.partial(_begin_forward, module), call)

    class OutermostCall:
        def __get__(self, module: Any, owner: object = None) -> Callable[..., Any] | None:
            if _is_traced() or state.inside or sys._getframe(1).f_code is not asker:
                return None
            return timed_call(module, module._call_impl)

    @functools.wraps(compile_in_place)
    def compile_and_time(module: Any, *arguments: Any, **keywords: Any) -> Any:
        result = compile_in_place(module, *arguments, **keywords)
        if compiled := vars(module).get("_compiled_call_impl"):  # it hides the class's
            module._compiled_call_impl = timed_call(module, compiled)
        return result

    module_type._compiled_call_impl = OutermostCall()
    module_type.compile = compile_and_time


# Backward passes


def _begin_backward(*_: object) -> SharedTimer | None:
    if _is_compiling() or _works_for_another_thread():
        return None
    timers = session.timers(trains=True)
    if timers is None:
        return None
    timers.count_batches(counted_elsewhere=state.trainer is not None)
    return _start(timers, BACKWARD)


def time_backward(hook: Hook, _: object) -> None:
    """Both `backward` and `autograd.grad` end in this function, which the compiler never traces."""
    engine = vars(torch.autograd)["_engine_run_backward"]
    _replace(engine, _timed(hook, BACKWARD, _begin_backward, engine))


# Optimizers


def _is_in_step(frame: FrameType | None) -> bool:
    """torch calls no hook after a step that raised, so this asks the stack, and then tidies up."""
    assert state.step
    address, code, _, shared = state.step
    if any(id(each) == address and each.f_code is code for each in _frames(frame)):
        return True
    state.step = None
    if shared:
        shared.cancel()
    return False


def _begin_step(caller: FrameType) -> None:
    # An optimizer may wrap others, or call its base class's step.
    if state.inside not in (None, _FORWARD) or (state.step and _is_in_step(caller.f_back)):
        return
    if _is_compiling() or _works_for_another_thread():
        return
    timers = session.timers(trains=True)
    if timers is not None:
        state.forwards_in_step = 0
        state.step = id(caller), caller.f_code, timers, _start(timers, OPTIMIZER)


def _end_step(caller: FrameType) -> None:
    if not state.step or state.step[0] != id(caller):
        return
    _, _, timers, shared = state.step
    state.step = None
    if shared:
        shared.stop()
    if not state.trainer:
        timers.count_step()


def time_optimizers(hook: Hook, _: object) -> None:
    from torch.optim.optimizer import (
        register_optimizer_step_post_hook,
        register_optimizer_step_pre_hook,
    )

    def before(*_: object) -> None:
        if not _is_traced():
            hook(_begin_step, sys._getframe(1))

    def after(*_: object) -> None:
        if not _is_traced():
            hook(_end_step, sys._getframe(1))

    register_optimizer_step_pre_hook(before)
    register_optimizer_step_post_hook(after)


# DataLoaders

# By iterator: its batches, and the seconds that it took to start, which its first wait includes.
_passes: weakref.WeakKeyDictionary[object, tuple[Source, float]] = weakref.WeakKeyDictionary()


def _begin_pass(loader: object, iterator: object, seconds: float) -> None:
    settings = {name: getattr(loader, name, None) for name in _LOADER_SETTINGS}
    _passes[iterator] = Source(settings), seconds
    timers = session.timers(trains=True)
    if timers is not None:
        timers.batches.begin_pass()


def _begin_wait(iterator: object) -> tuple[Timers, Source, SharedTimer | None] | None:
    timers = session.timers(trains=True)
    if timers is None:
        return None
    source, seconds = _passes.get(iterator) or (Source({}), 1e-9)
    if seconds:
        _passes[iterator] = source, 0.0
    shared = None if state.trainer else timers[DATA_WAIT]
    return timers, source, shared if shared and shared.start(seconds) else None


def _end_wait(timers: Timers, source: Source, shared: SharedTimer | None, got: list[Any]) -> None:
    if shared and got:
        shared.stop()
    elif shared:
        shared.cancel()  # no batch came, so this was no call
    work = None if not got else {} if state.trainer else batch_work(got[0])
    timers.batches.fetched(source, work)


def time_loaders(hook: Hook, _: object) -> None:
    loader_type: Any = torch.utils.data.DataLoader
    iterator_type: Any = torch.utils.data.dataloader._BaseDataLoaderIter
    iterate, fetch = loader_type.__iter__, iterator_type.__next__

    @functools.wraps(iterate)
    def timed_iterate(loader: object) -> Any:
        if _is_traced() or state.inside not in (None, _FORWARD):
            return iterate(loader)
        start = time.perf_counter()
        iterator = iterate(loader)
        hook(_begin_pass, loader, iterator, time.perf_counter() - start)
        return iterator

    @functools.wraps(fetch)
    def timed_fetch(iterator: object) -> Any:
        if _is_traced() or (outer := state.inside) not in (None, _FORWARD):
            return fetch(iterator)
        wait, got = None, []
        try:
            state.inside = DATA_WAIT
            wait = hook(_begin_wait, iterator)
            got.append(fetch(iterator))
            return got[0]
        finally:
            state.inside = outer
            if wait:
                hook(_end_wait, *wait, got)

    loader_type.__iter__ = timed_iterate
    iterator_type.__next__ = timed_fetch


# Checkpoints


def _begin_save(*_: object) -> SharedTimer | None:
    # Pickling a tensor, for whatever purpose, calls torch.save.
    if state.trainer or sys._getframe(3).f_globals.get("__name__") == "torch.storage":
        return None
    timers = session.timers(trains=False)
    shared = None if timers is None else timers[CHECKPOINT]
    return shared if shared and shared.start() else None


def time_saves(hook: Hook, module: ModuleType) -> None:
    for name in _SAVES[module.__name__]:
        if save := vars(module).get(name):
            _replace(save, _timed(hook, CHECKPOINT, _begin_save, save))


# torch.compile


def hide_from_compiler(_: Hook, dynamo: Any) -> None:
    """After a graph break, the compiler takes up each function that is called. Not ours."""

    def skip(code: CodeType) -> None:
        dynamo.eval_frame.skip_code(code)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                skip(constant)

    for function in (*globals().values(), Hook.__call__):
        if isinstance(function, FunctionType) and function.__module__.startswith("wattspan._auto"):
            skip(function.__code__)
    Hook.set_compiler = torch._C._dynamo.eval_frame.set_eval_frame
