"""Tells which batches were trained on, from the order of fetches, forward and backward passes.

A batch waits in its loader's queue, as Accelerate and others fetch ahead. The first forward pass
after a fetch or a backward pass takes one batch from each loader in use. The next backward pass
counts those batches. If a fetch comes first they were evaluated, and are forgotten.

A script that trains from no DataLoader is counted by the inputs of its forward passes.
"""

from __future__ import annotations

from collections import deque

from wattspan.integrations._batch import batch_work

_MOST_WAITING = 4096


class Source:
    """One pass over a DataLoader."""

    def __init__(self, settings: dict[str, object]) -> None:
        self.settings = settings
        self.waiting: deque[dict[str, int]] = deque(maxlen=_MOST_WAITING)


class Batches:
    def __init__(self) -> None:
        self.trained_from: Source | None = None  # the loader of the latest counted batch
        self._in_use: list[Source] = []
        self._fetching = False  # the latest event was a fetch
        self._may_take = True
        self._taken: list[tuple[Source, dict[str, int]]] = []
        self._training = False  # since the last backward pass, a model ran in training mode
        self._inputs: dict[str, int] = {}  # of the first forward pass with gradients since then

    def begin_pass(self) -> None:
        """What an earlier pass has just fetched was only looked at."""
        self._fetching = False

    def fetched(self, source: Source, work: dict[str, int] | None) -> None:
        """`work` is None at the loader's end."""
        if not self._fetching:
            self._fetching = self._may_take = True
            self._in_use = []
            if not self._training:
                self._taken.clear()
                self._inputs = {}
        if source not in self._in_use:
            self._in_use.append(source)
        if work is not None:
            source.waiting.append(work)

    def forward(self, *, training: bool, inputs: object) -> None:
        """`inputs` is None for a pass that cannot begin a training batch."""
        if self._may_take:
            self._take()
            self._training |= training
        if inputs is not None and not (self.trained_from or self._taken or self._inputs):
            self._inputs = batch_work(inputs)

    def backward(self) -> list[dict[str, int]]:
        """The work of the batches that it trains on."""
        if self._may_take:  # no module was called, or it was in compiled code
            self._take()
        trained = [work for _, work in self._taken] or [self._inputs]
        if self._taken:
            self.trained_from = self._taken[0][0]
            self._taken.clear()
        self._inputs = {}
        self._training = False
        self._may_take = True
        return trained

    def _take(self) -> None:
        self._fetching = self._may_take = False
        if len(self._taken) < _MOST_WAITING:
            self._taken += [(each, each.waiting.popleft()) for each in self._in_use if each.waiting]
