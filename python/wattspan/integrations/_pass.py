"""One pass over an iterable, with the wait for each item timed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sized
from functools import partial
from typing import Any, TypeVar, cast

import wattspan

_Item_co = TypeVar("_Item_co", covariant=True)


class TimedPass(Iterator[_Item_co]):
    """Not a generator, which an exception would end: a loader goes on after a corrupt sample.

    A loop that breaks drops the pass, and `__del__` then logs its point. That is a C function held
    in a slot, as a `__del__` written in Python would swallow an exception from a signal handler.
    """

    __slots__ = ("__del__", "_flush", "_iterator", "_source", "_wait")

    def __init__(self, source: Iterable[_Item_co], wait: wattspan.Timer, step: int | None) -> None:
        self._flush = partial(wait.flush, step)
        self.__del__: Callable[[], object] = self._flush
        self._source = source
        self._iterator: Iterator[_Item_co] | None = None
        self._wait = wait

    def __next__(self) -> _Item_co:
        try:
            self._wait.start()
            if self._iterator is None:
                self._iterator = iter(self._source)
            item = next(self._iterator)
        except BaseException as error:
            self._wait.cancel()  # no item came, so this was no call
            self._flush()
            if isinstance(error, StopIteration):
                self.__del__ = int  # a late flush would split the next pass in two
            raise
        self._wait.stop()
        return item

    def close(self) -> None:
        """End the pass early, as a generator's `close` does."""
        self._flush()
        self.__del__ = int
        self._source = self._iterator = iter(())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in TimedPass.__slots__:
            raise AttributeError(name)
        return getattr(self._source, name)


class SizedTimedPass(TimedPass[_Item_co]):
    __slots__ = ()

    def __len__(self) -> int:
        return len(cast(Sized, self._source))
