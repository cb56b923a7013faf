"""The parts of a Timer that are best said in Python: as a decorator, and in a pickle."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing
from typing import Any

from ._record import Timer


def decorate(timer: Timer, function: Any, metadata: bytes | None) -> Any:
    """Every call is a span, with `metadata` (JSON) if there is any."""
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(timer, function.__func__, metadata))
    if not callable(function):
        raise TypeError(f"a timer decorates a function, not {function!r}")

    def call(*args: Any, **keywords: Any) -> Any:
        with timer._with_json(metadata) if metadata else timer:
            return function(*args, **keywords)

    async def await_call(*args: Any, **keywords: Any) -> Any:
        async with timer._with_json(metadata) if metadata else timer:
            return await function(*args, **keywords)

    def iterate(*args: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        with timer._with_json(metadata) if metadata else timer:
            return (yield from function(*args, **keywords))

    async def iterate_async(*args: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
        # There is no `yield from` here to pass on what the consumer sends and throws.
        block = timer._with_json(metadata) if metadata else timer
        async with block, aclosing(function(*args, **keywords)) as items:
            resume, given = items.asend, None
            while True:
                try:
                    item = await resume(given)
                except StopAsyncIteration:
                    return
                try:
                    resume, given = items.asend, (yield item)
                except GeneratorExit:
                    raise
                except BaseException as thrown:
                    resume, given = items.athrow, thrown

    wrapper: Callable[..., Any] = call
    if inspect.iscoroutinefunction(function):
        wrapper = await_call
    elif inspect.isgeneratorfunction(function):
        wrapper = iterate
    elif inspect.isasyncgenfunction(function):
        wrapper = iterate_async
    # torch.compile keeps what it has compiled, and a limit on that, with each code object.
    wrapper.__code__ = wrapper.__code__.replace()
    return functools.wraps(function)(wrapper)


def as_disabled(timer: Timer) -> tuple[Callable[[str], Timer], tuple[str]]:
    """What __reduce__ returns. Saved checkpoints hold it, so it names only public things."""
    options: dict[str, Any] = {
        name: getattr(timer, name) for name in ("accumulate", "all_ranks", "sync")
    }
    return functools.partial(Timer.disabled, **options), (timer.name,)
