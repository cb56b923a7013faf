"""The wait for each item of an iterable."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sized
from typing import Any, Generic, Protocol, TypeVar, cast, overload

import wattspan
from wattspan.integrations._loader import is_loader, timed_loader
from wattspan.integrations._pass import TimedPass

_Item_co = TypeVar("_Item_co", covariant=True)


class _SizedIterable(Sized, Iterable[_Item_co], Protocol[_Item_co]): ...


class _Timed(Generic[_Item_co]):
    def __init__(self, iterable: Iterable[_Item_co], name: str, step: int | None) -> None:
        self.__wrapped__ = iterable
        self._name = name
        self._step = step

    def __iter__(self) -> Iterator[_Item_co]:
        run = wattspan.current_run()
        if run is None:
            return iter(self.__wrapped__)
        return TimedPass(self.__wrapped__, run.timer(self._name, accumulate=True), self._step)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # copy and pickle ask before there is anything wrapped
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)


class _TimedSized(_Timed[_Item_co]):
    def __len__(self) -> int:
        return len(cast(Sized, self.__wrapped__))


@overload
def timed(
    iterable: _SizedIterable[_Item_co],
    name: str = ...,
    *,
    step: int | None = ...,
    project: str | None = ...,
) -> _TimedSized[_Item_co]: ...
@overload
def timed(
    iterable: Iterator[_Item_co],
    name: str = ...,
    *,
    step: int | None = ...,
    project: str | None = ...,
) -> Iterator[_Item_co]: ...
@overload
def timed(
    iterable: Iterable[_Item_co],
    name: str = ...,
    *,
    step: int | None = ...,
    project: str | None = ...,
) -> Iterable[_Item_co]: ...
def timed(
    iterable: Iterable[_Item_co],
    name: str = "data/wait",
    *,
    step: int | None = None,
    project: str | None = None,
) -> Iterable[_Item_co]:
    """Time the wait for each item, keeping the iterable's `len` and attributes.

    Each pass is one point of the accumulating timer `name`, at `step` or else the run's latest.
    With no run open, one is opened for `project` if that is given; else nothing is recorded.
    A timed `DataLoader` is still a `DataLoader`, which Accelerate and Lightning shard.
    """
    if project is not None and wattspan.current_run() is None:
        wattspan.init(project)
    if is_loader(iterable):
        return timed_loader(iterable, name, step)
    if isinstance(iterable, Sized):
        return _TimedSized(iterable, name, step)
    wrapper = _Timed(iterable, name, step)
    return iter(wrapper) if isinstance(iterable, Iterator) else wrapper
