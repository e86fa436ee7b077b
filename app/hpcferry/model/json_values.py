"""Converting dataclasses to JSON values and back, using their type annotations.

Bytes are stored as Latin-1 text, which maps each byte to one character.
"""

import dataclasses
import enum
import functools
import types
import typing
from typing import Any

_hints = functools.cache(typing.get_type_hints)


def flatten(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: flatten(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {flatten(key): flatten(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(flatten, value))
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return value.value if isinstance(value, enum.Enum) else value


def revive(kind: Any, value: Any) -> Any:
    """Builds a value of the type `kind` from a JSON value. A missing field gets its default."""
    origin = typing.get_origin(kind)
    parts = typing.get_args(kind)
    if value is None:
        return None
    if origin in (types.UnionType, typing.Union):
        return revive(parts[0], value)
    if origin is dict:
        return {revive(parts[0], key): revive(parts[1], item) for key, item in value.items()}
    if origin in (list, tuple):
        return origin(revive(parts[0], item) for item in value)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{name: revive(_hints(kind)[name], item) for name, item in value.items()})
    return value.encode("latin-1") if kind is bytes else kind(value)
