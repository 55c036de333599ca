"""Side states and actions as users write them: checked, and to and from JSON. Imports nothing heavy."""

import copyreg
from collections import namedtuple
from collections.abc import Mapping
from functools import cache
from numbers import Real
from typing import Any, NoReturn

from noma_aoi.core.errors import InputError
from noma_aoi.core.messages import shortened
from noma_aoi.core.scalars import is_truth, plain_number
from noma_aoi.model.dynamics import Label

MAX_PARTS = 500  # in one label; a longer one is a history that grows without end
MAX_DEPTH = 20
MAX_MAGNITUDE = 1e300
CHARACTERS_IN_A_PART = 8
MAX_SHOWN = 200  # characters of a label in a message
KINDS = "a number, a string, None, or a tuple or named tuple of those"
PASS_MODEL = (
    "Import the model's classes before load(), or pass the model itself in place of the loaded solution or "
    "its net, as in validate(policy, YourModel(...))."
)


class MissingLabelAttribute(InputError, AttributeError):
    """A property or method was requested from a placeholder named tuple."""


def fault_in(label: Label) -> str | None:
    """Why this is no label, as the end of a sentence; None if it is one."""
    level, parts = [label], 0
    for _ in range(MAX_DEPTH):
        deeper: list[Label] = []
        for part in level:
            if isinstance(part, tuple):
                deeper += part
                parts += len(part)
            elif isinstance(part, str):
                parts += len(part) // CHARACTERS_IN_A_PART
            elif part is not None and not _is_number(part):
                return f"holds a {type(part).__name__}, but must be {KINDS}"
            elif part != part:
                return "holds NaN, which equals nothing"
            elif isinstance(part, int) and abs(part) > MAX_MAGNITUDE:
                return "grows without end: bound it"
        if not deeper and parts <= MAX_PARTS:
            return None
        level = deeper if parts <= MAX_PARTS else []
    return "grows without end: keep only the part of the past that matters"


def _is_number(part: object) -> bool:
    return type(part) in (int, float, bool) or isinstance(part, Real) or is_truth(part)


def to_json(label: Label) -> Any:
    """A tuple is a list, and a named tuple an object with its type's name."""
    if isinstance(label, tuple):
        parts = list(map(to_json, label))
        if hasattr(label, "_fields"):
            return {"type": type(label).__name__, "fields": dict(zip(label._fields, parts, strict=True))}
        return parts
    return plain_number(label)


def from_json(value: Any) -> Label:
    if isinstance(value, dict):
        placeholder_class = get_placeholder_class(value["type"], tuple(value["fields"]))
        return placeholder_class(*map(from_json, value["fields"].values()))
    return tuple(map(from_json, value)) if isinstance(value, list) else value


@cache
def get_placeholder_class(name: str, fields: tuple[str, ...]) -> Any:
    """A named tuple class with the fields only. `namedtuple` takes only identifiers, so no code can run."""
    placeholder_class = namedtuple(name, fields, rename=True)  # type: ignore[misc]
    placeholder_class.__getattr__ = _raise_missing_attribute_error  # type: ignore[attr-defined]
    # pickle cannot find the class by name
    copyreg.pickle(placeholder_class, lambda label: (from_json, (to_json(label),)))
    return placeholder_class


def _raise_missing_attribute_error(label: Label, name: str) -> NoReturn:
    raise MissingLabelAttribute(
        f"The loaded {shown(label)} has no attribute {name!r}: a file holds only the fields. {PASS_MODEL}"
    )


def find_index(indices: Mapping[Label, int], label: Label) -> int:
    """`indices[label]`, where a `Fraction` also matches the float that `to_json` writes for it."""
    if label in indices:
        return indices[label]
    rounded_label = from_json(to_json(label))
    if rounded_label in indices:
        return indices[rounded_label]
    return {from_json(to_json(key)): index for key, index in indices.items()}[rounded_label]


def shown(label: Label) -> str:
    """A label for a message."""
    return shortened(repr(label), MAX_SHOWN)
