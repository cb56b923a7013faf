"""Users' values, of any type, as plain data that JSON can hold. Nothing here raises."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_DEPTH = 32
_MOST_ELEMENTS = 1000
_MOST_INTEGER_BITS = 10_000


def _describe(value: object) -> str:
    try:
        # An enum member that is a string stands for that string, as in json.
        return str.__str__(value) if isinstance(value, str) else str(value)
    except Exception:
        return f"<{type(value).__name__}>"


def _array(value: Any) -> Any:
    """A small array's elements. A large one is described, as is one that a GPU would have to
    finish first."""
    shape = tuple(value.shape)
    device = str(getattr(value, "device", "cpu"))
    if math.prod(shape) <= _MOST_ELEMENTS and "cpu" in device.lower():
        return value.tolist()
    return f"{type(value).__name__}(shape={shape}, dtype={value.dtype}, device={device})"


def _copy(value: Any, parents: tuple[int, ...]) -> Any:
    if value is None or type(value) in (bool, float, str):
        return value
    if type(value) is int:
        return value if value.bit_length() < _MOST_INTEGER_BITS else hex(value)
    if id(value) in parents or len(parents) >= _MOST_DEPTH:
        return "..."
    parents = (*parents, id(value))
    try:
        if isinstance(value, Mapping):
            return {_key(key): _copy(item, parents) for key, item in list(value.items())}
        if isinstance(value, list | tuple | set | frozenset):
            items = [_copy(item, parents) for item in value]
            return tuple(items) if isinstance(value, tuple) else items
        if hasattr(value, "tolist") and hasattr(value, "shape"):
            return _copy(_array(value), parents)
        if hasattr(type(value), "__dataclass_fields__"):
            import dataclasses

            fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
            return _copy(fields, parents)
        if type(value).__name__.endswith("Namespace"):
            return _copy(vars(value), parents)
        for kind in (int, float):
            if isinstance(value, kind):
                return kind(value)
    except Exception:
        pass
    return _describe(value)


def _key(key: object) -> object:
    return key if type(key) in (str, int, bool) or key is None else _describe(key)


def snapshot(value: object) -> Any:
    """A copy made of dicts, lists, tuples, strings and numbers alone."""
    return _copy(value, ())


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


_encode = json.JSONEncoder(allow_nan=False, separators=(", ", ": ")).encode


def to_json(plain: object) -> str:
    """Plain data as ASCII JSON, with null for NaN and the infinities."""
    try:
        return _encode(plain)
    except ValueError:
        return _encode(_finite(plain))


def timer_name(name: object) -> str:
    """The nearest name that a run accepts."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in _describe(name))
    return text if text.strip("/") else "#"
