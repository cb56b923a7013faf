"""Users' values, of any type, as plain data that JSON can hold. No value is refused."""

from __future__ import annotations

import json
import math
import sys
from collections import UserList
from collections.abc import Mapping

from ._interrupts import is_interrupt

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
    except Exception as error:
        if is_interrupt(error):
            raise
        return f"<{type(value).__name__}>"


def _array(value: Any) -> Any:
    """A small array's elements. A large one is described, as is one that a GPU would have to
    finish first."""
    shape = tuple(value.shape)
    device = str(getattr(value, "device", "cpu"))
    if math.prod(shape) <= _MOST_ELEMENTS and "cpu" in device.lower():
        return value.tolist()
    return f"{type(value).__name__}(shape={shape}, dtype={value.dtype}, device={device})"


def _is_omegaconf(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("omegaconf"), "Container", ()))


def _from_omegaconf(config: Any) -> Any:
    """One level of it, resolved. What cannot be resolved, such as `???`, stays as it is written."""
    level = sys.modules["omegaconf"].OmegaConf.to_container(config, resolve=False)
    if isinstance(level, dict | list):
        for key in level if isinstance(level, dict) else range(len(level)):
            try:
                level[key] = config[key]
            except Exception as error:
                if is_interrupt(error):
                    raise
    return level


def _is_mapping(value: object) -> bool:
    """ml_collections' ConfigDict is one without saying so. A data frame only looks like one."""
    kind = type(value)
    looks_so = hasattr(kind, "keys") and hasattr(kind, "items") and not hasattr(kind, "shape")
    return looks_so or isinstance(value, Mapping)


def _copy(value: Any, parents: tuple[int, ...]) -> Any:
    if value is None or type(value) in (bool, float, str):
        return value
    if type(value) is int:
        return value if value.bit_length() < _MOST_INTEGER_BITS else hex(value)
    if id(value) in parents or len(parents) >= _MOST_DEPTH:
        return "..."
    parents = (*parents, id(value))
    try:
        if _is_omegaconf(value):
            return _copy(_from_omegaconf(value), parents)
        if _is_mapping(value):
            return {_key(key): _copy(item, parents) for key, item in list(value.items())}
        if isinstance(value, list | tuple | set | frozenset | UserList):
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
    except Exception as error:
        if is_interrupt(error):
            raise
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
    except ValueError as error:
        if is_interrupt(error):
            raise
        return _encode(_finite(plain))


def metadata_json(values: object, earlier: bytes | None) -> bytes | None:
    """A span's metadata as stored, with `values` laid over what it had. None if it is empty."""
    plain = snapshot(values)
    if not isinstance(plain, dict):
        raise TypeError(f"metadata must be a mapping, not {values!r}")
    if earlier:
        plain = json.loads(earlier) | plain
    return to_json(plain).encode() if plain else None


def timer_name(name: object) -> str:
    """The nearest name that a run accepts."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in _describe(name))
    return text if text.strip("/") else "#"
