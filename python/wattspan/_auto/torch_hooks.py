"""Installs the hooks in torch. What they do at each call is in python/ext/record/hooks.c.

Each passes straight through while torch.compile traces it.
"""

from __future__ import annotations

import functools
import sys
import time
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

from wattspan import _record
from wattspan._auto import sizes
from wattspan._auto.compiled_step import note_end
from wattspan._auto.guard import Hook
from wattspan._auto.session import session

_compiler = getattr(torch, "compiler", torch)
_is_traced = getattr(_compiler, "is_dynamo_compiling", bool)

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


def _frames_in(module: str) -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__") == module:
            yield frame
        frame = frame.f_back


def find_timers(trains: bool, computes: bool = False) -> _record.HookTimers | None:
    uses_events = torch.version.cuda is not None
    return session.timers(trains=trains, computes=computes, uses_events=uses_events)


def _serves_another_thread() -> bool:
    """On autograd's threads, and on DataParallel's. The thread that waits for them is timed."""
    return torch._C._current_graph_task_id() != -1 or any(
        _frames_in("torch.nn.parallel.parallel_apply")
    )


def _steps_on_stack() -> int:
    return sum(frame.f_code.co_name == "wrapper" for frame in _frames_in("torch.optim.optimizer"))


_sizes_hook = Hook("the size of batches")
_record.set_up_hooks(
    functools.partial(Hook("torch"), find_timers),
    functools.partial(Hook("threads"), _serves_another_thread),
    functools.partial(_sizes_hook, sizes.of_batch),
    functools.partial(_sizes_hook, sizes.of_inputs),
    functools.partial(Hook("closures"), _steps_on_stack),
    torch.is_grad_enabled,
    vars(_compiler),
    torch.Tensor,
    MethodType,
)


def _replace(function: Any, replacement: Callable[..., Any]) -> None:
    """In every module that has it, as the script may have imported it by name already."""
    functools.update_wrapper(replacement, function)
    name = function.__name__
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and vars(module).get(name) is function:
            vars(module)[name] = replacement


def time_modules(_: Hook, __: object) -> None:
    """torch's public hooks for all modules would not do. They take every module off its fast path,
    and torch.compile warns of them and traces them. But before a module is called, torch asks for
    its `_compiled_call_impl`, and calls that instead if there is one. We answer for the outermost.
    """
    module_type: Any = torch.nn.Module
    asker = module_type._wrapped_call_impl.__code__
    compile_in_place = module_type.compile
    if module_type._compiled_call_impl is not None or "_compiled_call_impl" not in asker.co_names:
        raise TypeError("torch calls its modules in an unknown way")

    def traced_get(descriptor: object, module: object, owner: object = None) -> None:
        return None

    @functools.wraps(compile_in_place)
    def compile_and_time(module: Any, *options: Any, **named_options: Any) -> None:
        compile_in_place(module, *options, **named_options)
        compiled = vars(module)["_compiled_call_impl"]  # it hides the class's

        def call(*arguments: Any, **keywords: Any) -> Any:
            if _is_traced():
                return compiled(*arguments, **keywords)
            return _record.call_module(module, compiled, *arguments, **keywords)

        module._compiled_call_impl = call

    module_type._compiled_call_impl = _record.outermost_call(asker, traced_get)
    module_type.compile = compile_and_time


def time_backward(_: Hook, __: object) -> None:
    """Both `backward` and `autograd.grad` end in this function, which the compiler never traces."""
    engine = vars(torch.autograd)["_engine_run_backward"]
    _replace(engine, functools.partial(_record.call_backward, engine))


def time_optimizers(_: Hook, __: object) -> None:
    from torch.optim.optimizer import (
        register_optimizer_step_post_hook,
        register_optimizer_step_pre_hook,
    )

    before_step, after_step, is_traced = _record.before_step, _record.after_step, _is_traced

    def before(optimizer: object, arguments: object, keywords: object) -> None:
        if not is_traced():
            before_step()

    def after(optimizer: object, arguments: object, keywords: object) -> None:
        if is_traced():
            note_end()
        else:
            after_step()

    register_optimizer_step_pre_hook(before)
    register_optimizer_step_post_hook(after)


def _begin_pass(loader: Any, iterator: object, seconds: float) -> None:
    settings = ((name, getattr(loader, name, None)) for name in _LOADER_SETTINGS)
    facts = [(f"loader/{name}", f"{value:d}") for name, value in settings if isinstance(value, int)]
    measure = None
    if loader.batch_size and loader.collate_fn is not torch.utils.data.default_collate:
        measure = functools.partial(_sizes_hook, sizes.Collated(loader.batch_size))
    _record.begin_pass(iterator, seconds, tuple(facts), measure)


def time_loaders(hook: Hook, _: object) -> None:
    loader_type: Any = torch.utils.data.DataLoader
    iterator_type: Any = torch.utils.data.dataloader._BaseDataLoaderIter
    iterate, fetch = loader_type.__iter__, iterator_type.__next__
    call_fetch, is_traced = _record.call_fetch, _is_traced

    @functools.wraps(iterate)
    def timed_iterate(loader: object) -> Any:
        if is_traced():
            return iterate(loader)
        start = time.perf_counter()
        iterator = iterate(loader)
        hook(_begin_pass, loader, iterator, time.perf_counter() - start)
        return iterator

    @functools.wraps(fetch)
    def timed_fetch(iterator: object) -> Any:
        return fetch(iterator) if is_traced() else call_fetch(fetch, iterator)

    loader_type.__iter__ = timed_iterate
    iterator_type.__next__ = timed_fetch


def _timed_save(save: Callable[..., Any]) -> Callable[..., Any]:
    def timed(*arguments: Any, **keywords: Any) -> Any:
        # Pickling a tensor, for whatever purpose, calls torch.save.
        caller = None if _is_traced() else sys._getframe().f_back
        if _is_traced() or (caller and caller.f_globals.get("__name__") == "torch.storage"):
            return save(*arguments, **keywords)
        return _record.call_save(save, *arguments, **keywords)

    return timed


def time_saves(_: Hook, module: ModuleType) -> None:
    for name in _SAVES[module.__name__]:
        if save := vars(module).get(name):
            _replace(save, _timed_save(save))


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
