"""Numbers and arrays of any type as Python's own, which JSON can hold. Imports nothing heavy."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any


def is_truth(value: object) -> bool:
    """Whether it is a bool, Python's or NumPy's."""
    if isinstance(value, bool):
        return True
    return getattr(getattr(value, "dtype", None), "kind", "") == "b" and getattr(value, "ndim", 1) == 0


def plain_number(value: Any) -> Any:
    """A number as a bool, an int or a float. Anything else is returned as it is."""
    if is_truth(value):
        return bool(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    return value


def is_array(value: object) -> bool:
    """Whether NumPy's array protocol converts it, as it does arrays, NumPy scalars and pandas objects."""
    return hasattr(type(value), "__array__")


def convert_arrays(value: Any) -> Any:
    """`value` with nested tuples for its arrays, lists and ranges, so that `==` gives one bool."""
    if is_array(value):
        value = value.__array__().tolist()
    if isinstance(value, Mapping):
        return {key: convert_arrays(item) for key, item in value.items()}
    return tuple(map(convert_arrays, value)) if isinstance(value, list | tuple | range) else value
