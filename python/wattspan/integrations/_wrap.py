"""Wrapping a framework's function, where it offers no hook for what must be seen."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

_wrapped: set[tuple[object, str]] = set()


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """From now on `owner.name(...)` calls `wrapper(original, ...)`. A second `wrap` does nothing,
    and nor does one for a function that this version of the framework lacks."""
    original = getattr(owner, name, None)
    if original is None or (owner, name) in _wrapped:
        return
    _wrapped.add((owner, name))

    @functools.wraps(original)
    def replacement(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(original, *arguments, **keywords)

    setattr(owner, name, replacement)
