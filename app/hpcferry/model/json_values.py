"""Dataclasses to JSON values and back, by their annotations. Bytes are Latin-1, which maps each to one character."""

import dataclasses
import enum
import functools
import types
import typing
from typing import Any

_hints = functools.cache(typing.get_type_hints)


def flatten(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {one.name: flatten(getattr(value, one.name)) for one in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {flatten(key): flatten(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return list(map(flatten, value))
    return (
        value.decode("latin-1") if isinstance(value, bytes) else value.value if isinstance(value, enum.Enum) else value
    )


def revive(kind: Any, value: Any) -> Any:
    """A field that is missing takes its default."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if value is None:
        return None
    if origin in (types.UnionType, typing.Union):
        return revive(parts[0], value)
    if origin is dict:
        return {revive(parts[0], key): revive(parts[1], one) for key, one in value.items()}
    if origin in (list, tuple):
        return origin(revive(parts[0], one) for one in value)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{name: revive(_hints(kind)[name], one) for name, one in value.items()})
    return value.encode("latin-1") if kind is bytes else kind(value)
