"""Plain values into checked settings."""

import difflib
import reprlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")


def parse(kind: type[T], values: Mapping[str, Any]) -> T:
    """Build settings from plain values, or refuse with one line that names the first wrong setting."""
    try:
        return TypeAdapter(kind).validate_python(dict(values))
    except ValidationError as error:
        first = error.errors()[0]
        path = ".".join(part for part in first["loc"][:2] if isinstance(part, str))
        if first["type"] != "unexpected_keyword_argument":
            reason = first["msg"].lower().removeprefix("value error, ")
            raise ValueError(f"setting {path!r}: {reason}, got {reprlib.repr(first['input'])}") from None
        if path in paths(kind):
            raise ValueError(f"the setting {path!r} goes inside the table {path.split('.')[0]!r}") from None
        misplaced = [other for other in paths(kind) if other.split(".")[-1] == path.split(".")[-1]]
        nearest = difflib.get_close_matches(path, misplaced or paths(kind), n=1, cutoff=0)
        raise ValueError(f"unknown setting {path!r}; the nearest is {nearest[0]!r}") from None


def paths(kind: Any) -> list[str]:
    own = [field.name for field in fields(kind)]
    tables = [field for field in fields(kind) if is_dataclass(field.type)]
    return own + [f"{table.name}.{path}" for table in tables for path in paths(table.type)]
