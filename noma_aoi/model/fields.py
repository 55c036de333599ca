"""Turns the plain fields of a user's dataclass into parameters, with flags and sweep columns."""

import re
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import Field
from types import MappingProxyType
from typing import Any

from noma_aoi.core.parameters import default_of, parameter
from noma_aoi.core.scalars import convert_arrays
from noma_aoi.model.field_types import FieldType

OWN_PREFIX = "model_"
MODULES = re.compile(r"typing\.|collections\.abc\.|pathlib\.(_local\.)?")


def kept_apart(name: str, is_taken: Callable[[str], bool]) -> str:
    """A field's name among flags or columns: `model_seed` if `seed` is taken. No two fields get the same."""
    rest = name
    while not is_taken(rest):
        if not rest.startswith(OWN_PREFIX):
            return name
        rest = rest.removeprefix(OWN_PREFIX)
    return OWN_PREFIX + name


def as_parameter(field: Field, inherited: Field | None, namespace: Mapping[str, Any]) -> Field:
    """The field with a check: that of the `inherited` field of its name, or else one for its type."""
    if "check" in field.metadata:
        return field
    metadata = inherited.metadata if inherited else _build_metadata(field, namespace)
    result = copy(field)
    result.metadata = MappingProxyType({**field.metadata, **metadata})
    return result


def _build_metadata(field: Field, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """That of a `parameter`, and the "field_type" that parses text, which the check does not."""
    default = default_of(field)
    field_type = FieldType.from_annotation(field.type, default, namespace)
    type_name = MODULES.sub("", field.type.__name__ if isinstance(field.type, type) else str(field.type))
    declared = parameter(
        field_type.check_value,
        field.metadata.get("help", f"Of type {type_name}."),
        scalar=not (field_type.is_collection or isinstance(default, tuple | list | Mapping)),
        file=field_type.is_path,
    )
    return {**declared.metadata, "field_type": field_type}


def for_json(value: Any) -> Any:
    """A parameter as a file shows it. The tables hold its effect, so a function's name is enough."""
    value = convert_arrays(value)
    if isinstance(value, Mapping):
        return {str(key): for_json(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return tuple(map(for_json, value))
    if isinstance(value, bool | int | float | str | None):
        return value
    return getattr(value, "__name__", None) or str(value)
