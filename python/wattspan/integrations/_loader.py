"""A timed `DataLoader`. Frameworks shard only what is a `DataLoader`, and do so by building another
from its attributes. So this is an instance of a subclass that shares the loader's `__dict__`."""

from __future__ import annotations

import inspect
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Sized
from functools import cache
from typing import Any, ClassVar, SupportsIndex

import wattspan
from wattspan._after_import import after_import
from wattspan.integrations._pass import SizedTimedPass, TimedPass
from wattspan.integrations._wrap import wrap


def is_loader(value: object) -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and isinstance(value, data.DataLoader)


@cache
def _follow_accelerate() -> None:
    after_import("accelerate.accelerator", _wrap_accelerate)


def timed_loader(loader: Any, name: str, step: int | None) -> Iterable[Any]:
    if issubclass(type(loader), _TimedLoader):
        loader = loader.__wrapped__
    _follow_accelerate()
    plain = type(loader)
    # In the class, so that they last when Lightning calls it to build the sharded loader.
    settings = {"_timer_name": name, "_timer_step": step, "_plain_type": plain}
    namespace = settings | {"__module__": plain.__module__}
    kind = types.new_class(plain.__name__, (_TimedLoader, plain), {}, lambda n: n.update(namespace))
    timed: Iterable[Any] = _view(loader, kind)
    return timed


def _view(loader: object, kind: type) -> Any:
    view: object = object.__new__(kind)
    object.__setattr__(view, "__dict__", vars(loader))
    return view


def _prepare_timed(prepare: Callable[..., Any], loader: Any, *rest: Any, **options: Any) -> Any:
    if not issubclass(type(loader), _TimedLoader):
        return prepare(loader, *rest, **options)
    prepared = prepare(loader.__wrapped__, *rest, **options)
    if not is_loader(prepared):
        return prepared
    return timed_loader(prepared, loader._timer_name, loader._timer_step)


def _wrap_accelerate(accelerator: types.ModuleType) -> None:
    """Accelerate builds the sharded loader from a class of its own, which would not be timed."""
    wrap(accelerator, "prepare_data_loader", _prepare_timed)


class _TimedLoader:
    _timer_name: ClassVar[str]
    _timer_step: ClassVar[int | None]
    _plain_type: ClassVar[Any]

    @property
    def __wrapped__(self) -> Any:
        return _view(self, self._plain_type)

    def __iter__(self) -> Iterator[Any]:
        """The loader's own `iter` runs now, not at the first batch: it draws a random seed, and a
        later draw would change how this loader and others shuffle."""
        run = wattspan.current_run()
        loader: Iterable[Any] = self.__wrapped__
        if run is None:
            return iter(loader)
        if _works_in_iter(loader):
            start = run.timer(f"{self._timer_name}_start", accumulate=True)
            with start:
                iterator = iter(loader)
            start.flush(self._timer_step)
        else:
            iterator = iter(loader)
        kind = SizedTimedPass if isinstance(iterator, Sized) else TimedPass
        return kind(iterator, run.timer(self._timer_name, accumulate=True), self._timer_step)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return timed_loader, (self.__wrapped__, self._timer_name, self._timer_step)

    def __copy__(self) -> Iterable[Any]:
        copy = _view(types.SimpleNamespace(**vars(self)), self._plain_type)
        return timed_loader(copy, self._timer_name, self._timer_step)


def _works_in_iter(loader: Any) -> bool:
    """Whether `iter` starts workers or opens a stream. A generator waits for the first `next`."""
    streams = isinstance(loader.dataset, sys.modules["torch.utils.data"].IterableDataset)
    return (streams or loader.num_workers > 0) and not inspect.isgeneratorfunction(loader.__iter__)
