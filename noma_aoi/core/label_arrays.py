"""The labels of states and actions as arrays, which other tools can read."""

import json
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noma_aoi.core.scalars import plain_number

LARGEST_WHOLE = 2**53  # that a double holds exactly


def label_arrays(name: str, labels: Sequence[Any], is_own_model: bool) -> dict[str, NDArray]:
    """An array for each named field of the labels, or one for plain labels."""
    if not _shared_fields(labels):
        return {f"{name}s": _lossless(labels) if is_own_model else np.array(labels)}
    return _by_field(name, labels, is_own_model)


def _by_field(name: str, values: Sequence[Any], is_own_model: bool) -> dict[str, NDArray]:
    parts = [
        _by_field(f"{name}_{field}", [getattr(value, field) for value in values], is_own_model)
        for field in _shared_fields(values)
    ]
    arrays = {key: array for part in parts for key, array in part.items()}
    if parts and len(arrays) == sum(map(len, parts)):  # else the fields a_b and a.b would share a name
        return arrays
    return {name: _lossless(values) if is_own_model else _padded(values)}


def _shared_fields(values: Sequence[Any]) -> tuple[str, ...]:
    """The names of the fields, if all the values have the same."""
    names = {
        tuple(each.name for each in fields(kind)) if is_dataclass(kind) else getattr(kind, "_fields", ())
        for kind in set(map(type, values))
    }
    return names.pop() if len(names) == 1 else ()


def _lossless(labels: Sequence[Any]) -> NDArray:
    """Numbers, strings or rows of numbers if all the labels are alike, and otherwise each as JSON text."""
    plain = list(map(_plain, labels))
    if all(map(_is_number, plain)) or all(isinstance(each, str) for each in plain):
        return np.array(plain)
    if isinstance(plain[0], list) and all(
        isinstance(each, list) and len(each) == len(plain[0]) and all(map(_is_number, each)) for each in plain
    ):
        return np.array(plain)
    return np.array([json.dumps(each, ensure_ascii=False) for each in plain])


def _plain(label: Any) -> Any:
    """A tuple as a list, a named tuple as a dict, and any number as Python's own."""
    if isinstance(label, tuple):
        parts = list(map(_plain, label))
        return dict(zip(label._fields, parts, strict=True)) if hasattr(label, "_fields") else parts
    return plain_number(label)


def _is_number(label: object) -> bool:
    return isinstance(label, float) or (isinstance(label, int) and abs(label) <= LARGEST_WHOLE)


def _padded(values: Sequence[Any]) -> NDArray:
    """The values as one array; tuples of unequal length are filled up with zeros."""
    if isinstance(values[0], tuple):
        longest = max(map(len, values))
        values = [value + (0,) * (longest - len(value)) for value in values]
    return np.array([() if value is None else value for value in values])
