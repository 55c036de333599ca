"""Saves the classes of side states and actions by name, and finds them again among those already defined.

A policy function that uses `is`, `match` or a property needs the user's own classes. Nothing is imported.
"""

import sys
from collections.abc import Callable, Iterator
from enum import Enum
from fractions import Fraction
from functools import reduce
from typing import Any

from noma_aoi.core.scalars import is_array
from noma_aoi.model.dynamics import Label
from noma_aoi.model.labels import get_placeholder_class, to_json

JSON_TYPES = (bool, int, float, str, type(None))


def encode_label(label: Label) -> Any:
    """Like `to_json`, but with an object that names the class for each part that JSON cannot represent."""
    label_class = type(label)
    if label_class in JSON_TYPES or is_array(label):
        return to_json(label)
    if label_class is tuple:
        return list(map(encode_label, label))
    if label_class is Fraction:
        return {"fraction": list(label.as_integer_ratio())}
    header = {"type": label_class.__name__, "module": label_class.__module__}
    if isinstance(label, Enum):
        return header | {"member": label.name, "value": to_json(label)}
    if hasattr(label, "_fields"):
        return header | {"fields": dict(zip(label._fields, map(encode_label, label), strict=True))}
    return header | {"value": to_json(label)}


class LabelDecoder:
    """The inverse of `encode_label`. It also reads the output of `to_json`.

    A label whose class is not found becomes a plain value, or a placeholder named tuple.
    """

    def __init__(self) -> None:
        self._tuple_classes: dict[tuple[str, tuple[str, ...]], type | None] = {}
        self._enum_classes: dict[tuple[str, str], Any] = {}
        self._missing_names: set[str] = set()

    def decode_label(self, encoded: Any) -> Label:
        if isinstance(encoded, list):
            return tuple(map(self.decode_label, encoded))
        if not isinstance(encoded, dict):
            return sys.intern(encoded) if isinstance(encoded, str) else encoded  # as constants in code are
        if "fraction" in encoded:
            return Fraction(*encoded["fraction"])
        if "fields" in encoded:
            return self._decode_named_tuple(encoded)
        value = self.decode_label(encoded["value"])
        member = self._find_member(encoded) if "member" in encoded else None
        if member is not None and member == value:
            return member
        self._missing_names.add(encoded["type"])
        return value

    def list_mismatched_classes(self) -> list[str]:
        """The names of the classes that a policy function may use, but that the decoded labels lack."""
        placeholders = [key for key, user_class in self._tuple_classes.items() if user_class is None]
        return sorted(self._missing_names | {key[0] for key in placeholders if _list_tuple_classes(*key)})

    def _decode_named_tuple(self, encoded: dict[str, Any]) -> Label:
        key = encoded["type"], tuple(encoded["fields"])
        if key not in self._tuple_classes:
            self._tuple_classes[key] = _select_class(_list_tuple_classes(*key), encoded.get("module"))
        tuple_class = self._tuple_classes[key] or get_placeholder_class(*key)
        parts = map(self.decode_label, encoded["fields"].values())
        return tuple.__new__(tuple_class, parts)  # bypasses any constructor of the user's

    def _find_member(self, encoded: dict[str, Any]) -> Enum | None:
        key = encoded["type"], encoded["module"]
        if key not in self._enum_classes:
            candidates = {each for each in _iterate_subclasses(Enum) if each.__name__ == encoded["type"]}
            self._enum_classes[key] = _select_class(list(candidates), encoded["module"])
        enum_class = self._enum_classes[key]
        return None if enum_class is None else enum_class.__members__.get(encoded["member"])


def _iterate_subclasses(base: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(base)
    for subclass in subclasses:
        yield subclass
        yield from _iterate_subclasses(subclass)


def _list_tuple_classes(name: str, fields: tuple[str, ...]) -> list[type]:
    return [
        each
        for each in set(_iterate_subclasses(tuple)) - {get_placeholder_class(name, fields)}
        if each.__name__ == name and getattr(each, "_fields", None) == fields
    ]


def _select_class(candidates: list[type], module_name: str | None) -> type | None:
    """The only candidate, preferring those of the saved module, and then those that a module still binds."""
    preferences: list[Callable[[type], bool]] = [lambda each: each.__module__ == module_name, _is_bound]
    for is_preferred in preferences:
        candidates = list(filter(is_preferred, candidates)) or candidates
    return candidates[0] if len(candidates) == 1 else None


def _is_bound(candidate: type) -> bool:
    """False for a class that is local to a function, or that a notebook has since redefined."""
    module: Any = sys.modules.get(candidate.__module__)
    path = candidate.__qualname__.split(".")
    return reduce(lambda scope, name: getattr(scope, "__dict__", {}).get(name), path, module) is candidate
