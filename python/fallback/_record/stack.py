"""The base of wattspan.nested.Timer."""

from __future__ import annotations

import operator
import threading
import time
from dataclasses import dataclass
from time import perf_counter_ns as now
from typing import Any

from wattspan._values import snapshot, timer_name
from wattspan._warn import warn

from .recorder import Recorder, current_run
from .text import show_seconds, span_table
from .timers import lock

_MOST_PRINTED = 1000
_MOST_INDENTS = 40


@dataclass(slots=True)
class _Span:
    id: int
    parent: int
    name: object
    metadata: object
    start: int
    end: int | None = None
    block: Block | None = None  # that will end it
    run: Recorder | None = None  # that it also goes to


class NestedTimer:
    # In slots, so that vars() has only what the user has set, which a pickle takes along.
    __slots__ = (
        "_feeds_run",
        "_last_id",
        "_max_spans",
        "_spans",
        "_stacks",
        "_to_wall",
        "_warned",
        "enabled",
    )
    enabled: bool
    _warned: bool

    def __new__(cls, *arguments: object, **keywords: object) -> Any:
        self = super().__new__(cls)
        self.enabled, self._feeds_run, self._warned = True, False, False
        NestedTimer.__init__(self)
        NestedTimer.reset(self)
        return self

    def __init__(self, max_spans: int = 10_000_000) -> None:
        self.max_spans = max_spans

    @property
    def max_spans(self) -> int:
        """How many spans memory keeps."""
        return self._max_spans

    @max_spans.setter
    def max_spans(self, most: int) -> None:
        if operator.index(most) < 0:
            raise ValueError(f"max_spans must not be negative, but is {most!r}")
        self._max_spans = operator.index(most)

    def reset(self) -> None:
        """Forget all spans, open ones too."""
        with lock:
            self._spans: list[_Span] = []
            self._stacks: dict[threading.Thread, list[_Span]] = {}  # none is empty
            self._last_id = 0
            self._to_wall = time.time_ns() - now()

    def _feed_run(self) -> None:
        self._feeds_run = True

    def _add(self, parent: int, name: object, metadata: object, start: int) -> _Span:
        self._last_id += 1
        span = _Span(self._last_id, parent, name, metadata, start)
        if len(self._spans) == span.id - 1 < self._max_spans:
            self._spans.append(span)
        return span

    def _push(self, name: object, metadata: object, block: Block | None) -> None:
        copy, run = snapshot(metadata), current_run() if self._feeds_run else None
        with lock:
            stack = self._stacks.setdefault(threading.current_thread(), [])
            span = self._add(stack[-1].id if stack else 0, name, copy, now())
            span.block, span.run = block, run
            stack.append(span)
        if span.id > len(self._spans) and not self._warned:
            self._warned = True
            warn(
                f"the stack timer keeps no more than these {len(self._spans)} spans (max_spans); "
                "later ones are still measured. reset() makes room"
            )

    def _pop(self, thread: threading.Thread, index: int) -> float:
        span = self._stacks[thread].pop(index)
        span.end = now()
        if not self._stacks[thread]:
            del self._stacks[thread]
        if span.run:
            name = "#" if span.name is None else timer_name(span.name)
            span.run._add_time(name, span.end - span.start)
        span.block = span.run = None
        return (span.end - span.start) / 1e9

    def start(self, name: object = None, metadata: object = None) -> None:
        """Open a span inside the innermost one."""
        if self.enabled:
            self._push(name, metadata, None)

    def stop(self, synchronizable: Any = None) -> float:
        """Call synchronizable.synchronize(), end the innermost span, and return its seconds."""
        if not self.enabled:
            return 0.0
        thread = threading.current_thread()
        if synchronizable is not None and thread in self._stacks:
            synchronizable.synchronize()
        with lock:
            if thread not in self._stacks:
                raise RuntimeError("No timer is running on this thread.")
            return self._pop(thread, -1)

    def span(self, name: object, metadata: object = None, sync: Any = None) -> Block:
        """A span as a context manager. `sync` is synchronized at both ends; True is torch.cuda."""
        return Block(self, name, metadata, sync)

    def _leave(self, block: Block) -> None:
        """Ends the block's span, after what start() left open inside it. A later block is another
        task's or generator's, and stays. A generator may have begun on another thread."""
        with lock:
            for thread in (threading.current_thread(), *self._stacks):
                stack = self._stacks.get(thread, [])
                places = (i for i in reversed(range(len(stack))) if stack[i].block is block)
                if (first := next(places, None)) is not None:
                    last = first
                    while last + 1 < len(stack) and not stack[last + 1].block:
                        last += 1
                    for index in range(last, first - 1, -1):
                        self._pop(thread, index)
                    return

    def _adopt(
        self, parent: int, name: str, start: float, duration: float | None, metadata: object, /
    ) -> None:
        span = self._add(parent, name, metadata, round(start * 1e9) - self._to_wall)
        span.end = None if duration is None else span.start + round(duration * 1e9)

    def _rows(self) -> list[tuple[int, int, str, float, float | None, float | None, Any]]:
        """In the order of the tree, with each span's depth first."""
        children: dict[int, list[_Span]] = {}
        for span in self._spans[::-1]:
            children.setdefault(span.parent, []).append(span)
        rows = []
        waiting = [(0, span) for span in children.get(0, ())]
        while waiting:
            depth, span = waiting.pop()
            waiting += [(depth + 1, child) for child in children.get(span.id, ())]
            name = f"#{span.id}" if span.name is None else str(span.name)
            start = (span.start + self._to_wall) / 1e9
            end, duration = None, None
            if span.end is not None:
                end, duration = (span.end + self._to_wall) / 1e9, (span.end - span.start) / 1e9
            rows.append((depth, span.id, name, start, end, duration, span.metadata))
        return rows

    def __repr__(self) -> str:
        rows = self._rows()
        cells = [
            (
                "  " * min(depth, _MOST_INDENTS) + name,
                "open" if duration is None else show_seconds(duration),
                "" if metadata is None else str(metadata),
            )
            for depth, _, name, _, _, duration, metadata in rows[:_MOST_PRINTED]
        ]
        more = f"\n... and {len(rows) - len(cells):,} more spans" if len(rows) > len(cells) else ""
        return span_table(cells) + more if rows else "(no spans)"


class Block:
    """What span() returns."""

    __slots__ = ("_metadata", "_name", "_nested", "_skipped", "_sync")

    def __init__(self, nested: NestedTimer, name: object, metadata: object, sync: Any) -> None:
        self._nested, self._name, self._metadata, self._sync = nested, name, metadata, sync
        self._skipped = False

    def _synchronize(self) -> None:
        if self._sync is True:
            from wattspan._cuda import synchronize

            synchronize()
        elif self._sync is not None and self._sync is not False:
            self._sync.synchronize()

    def __enter__(self) -> NestedTimer:
        self._skipped = not self._nested.enabled
        if not self._skipped:
            self._synchronize()
            self._nested._push(self._name, self._metadata, self)
        return self._nested

    def __exit__(self, *exception: object) -> None:
        try:
            if not self._skipped:
                self._synchronize()
        finally:
            self._nested._leave(self)
