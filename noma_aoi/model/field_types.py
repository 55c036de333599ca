"""The declared type of a field of a user's model: it checks Python values, and parses command-line text."""

import ast
import builtins
import typing
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from enum import Enum
from numbers import Number
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

from noma_aoi.core.errors import InputError, unknown
from noma_aoi.core.parameters import truth, whole
from noma_aoi.core.scalars import is_array

MIN_INTEGER = -(2**53)
FALLBACK_NAMES = {**vars(typing), "Path": Path}  # for annotations whose imports are under TYPE_CHECKING


@dataclass(frozen=True)
class FieldType:
    """`hints` are the members of a union, or the single annotation. `Any` stands for an unknown type."""

    hints: tuple[Any, ...]
    default_strings: frozenset[str]  # the strings in the default, which an unknown type never parses

    @classmethod
    def from_annotation(cls, annotation: Any, default: Any, namespace: Mapping[str, Any]) -> Self:
        """`namespace` holds the globals of the module that declares the field."""
        hints = tuple(_flatten_union(_resolve_annotation(annotation, namespace)))
        if isinstance(default, Enum) or is_array(default):
            hints = tuple(type(default) if hint is Any else hint for hint in hints)
        return cls(hints, frozenset(_find_strings(default)))

    @property
    def accepts_strings(self) -> bool:
        """Whether a Python string can be a value, or the name of one, rather than text to parse."""
        return any(
            hint is Any or get_origin(hint) is Literal or _is_subclass(hint, str | Path | Enum)
            for hint in self.hints
        )

    @property
    def accepts_numbers(self) -> bool:
        constants = [value for hint in self.hints if get_origin(hint) is Literal for value in get_args(hint)]
        return any(hint is Any or _is_subclass(hint, Number) for hint in (*self.hints, *map(type, constants)))

    @property
    def is_collection(self) -> bool:
        return all(_is_sequence(hint) or _is_subclass(hint, Mapping) for hint in self._value_hints)

    @property
    def is_path(self) -> bool:
        return self._value_hints == (Path,)

    @property
    def _value_hints(self) -> tuple[Any, ...]:
        return tuple(hint for hint in self.hints if hint is not NoneType) or (Any,)

    def check_value(self, name: str, value: Any) -> Any:
        """`value`, converted only to an equal value of the declared type. Arrays and lists are copied."""
        value = _copy_value(value)
        if value is None or len(self._value_hints) > 1:
            return value
        (hint,) = self._value_hints
        if hint in (bool, int, float) and isinstance(value, str):
            raise InputError(f"{name} must be of type {hint.__name__}, not the string {value!r}.")
        if hint is bool:
            return truth(name, value)
        if hint is int and not isinstance(value, Enum):
            return whole(MIN_INTEGER)(name, value)
        if hint is Path and isinstance(value, str):
            return Path(value)
        if _is_subclass(hint, Enum):
            return _find_member(name, hint, value)
        if not _is_sequence(hint) or is_array(value) or hasattr(value, "_fields"):
            return value
        if isinstance(value, Number | str) and not _is_array_type(hint):
            value = [value]
        if not isinstance(value, list | tuple | range):
            return value
        items = [
            self._get_item_type(hint, index).check_value(f"Each of {name}", item)
            for index, item in enumerate(value)
        ]
        return _build_sequence(name, hint, items)

    def parse_text(self, name: str, text: str) -> Any:
        """The value of the first member of the union that can parse `text`; `str` is tried last."""
        is_literal = [get_origin(hint) is Literal for hint in self.hints]
        for hint in self.hints:
            with suppress(InputError):
                if get_origin(hint) is Literal or _is_subclass(hint, Enum):
                    return self._parse_as(hint, name, text)
        if Any in self.hints and text in self.default_strings:
            return text
        if text.strip().lower() == "none" and (
            NoneType in self.hints or not (str in self.hints or any(is_literal))
        ):
            return None
        *first_hints, last_hint = sorted(self._value_hints, key=lambda hint: hint is str)
        for hint in first_hints:
            with suppress(InputError):
                return self._parse_as(hint, name, text)
        return self._parse_as(last_hint, name, text)

    def _parse_as(self, hint: Any, name: str, text: str) -> Any:
        if hint is str or hint is Path:
            return hint(text)
        if hint is bool:
            return truth(name, text)
        if hint is int:
            return whole(MIN_INTEGER)(name, text)
        if _is_subclass(hint, Enum):
            return _find_member(name, hint, text)
        if _is_sequence(hint):
            return _build_sequence(name, hint, list(self._parse_items(hint, f"Each of {name}", text)))
        value = _parse_literal(text)
        if get_origin(hint) is Literal:
            choices = get_args(hint)
            for candidate in text, value, _parse_literal(text.capitalize()):  # "true" is True
                if candidate in choices:
                    return choices[choices.index(candidate)]
            raise unknown(name, text, map(str, choices))
        if hint is float and type(value) not in (int, float):
            raise InputError(f"{name} must be a number, not {text!r}.")
        if _is_subclass(hint, Mapping) and not isinstance(value, Mapping):
            raise InputError(f"{name} must be a Python dict, such as \"{{'a': 1}}\", not {text!r}.")
        return value

    def _parse_items(self, hint: Any, name: str, text: str) -> Iterator[Any]:
        for index, item_text in enumerate(_split_items(text)):
            item_type, literal = self._get_item_type(hint, index), _parse_literal(item_text)
            is_quoted = isinstance(literal, str) and literal != item_text
            if is_quoted and item_type.accepts_strings:
                yield literal
            else:
                yield item_type.parse_text(name, literal if is_quoted else item_text)

    def _get_item_type(self, hint: Any, index: int) -> Self:
        arguments = () if _is_array_type(hint) else get_args(hint)
        if get_origin(hint) is tuple and ... not in arguments and len(arguments) > 1:
            arguments = arguments[index:]
        return replace(self, hints=tuple(_flatten_union(arguments[0] if arguments else Any)))


def _resolve_annotation(annotation: Any, namespace: Mapping[str, Any]) -> Any:
    """Evaluate a postponed annotation. A name that is undefined at run time becomes `Any`."""
    source = getattr(annotation, "__forward_arg__", annotation)
    if not isinstance(source, str):
        return annotation
    names = ChainMap(dict(namespace), vars(builtins), FALLBACK_NAMES, defaultdict(lambda: Any))
    try:
        return eval(source, {}, names)
    except (AttributeError, SyntaxError, TypeError):
        return Any


def _flatten_union(hint: Any) -> Iterator[Any]:
    origin = get_origin(hint)
    if origin in (Union, UnionType):
        for member in get_args(hint):
            yield from _flatten_union(member)
    elif origin is Annotated:
        yield from _flatten_union(get_args(hint)[0])
    elif hasattr(hint, "__value__"):  # an alias from a `type` statement
        yield from _flatten_union(hint.__value__)
    else:
        is_known = hint is not object and (origin is Literal or isinstance(origin or hint, type))
        yield hint if is_known else Any


def _is_subclass(hint: Any, base: Any) -> bool:
    origin = get_origin(hint) or hint
    return isinstance(origin, type) and issubclass(origin, base)


def _is_array_type(hint: Any) -> bool:
    return getattr(get_origin(hint) or hint, "__name__", "") == "ndarray"  # avoids importing NumPy


def _is_sequence(hint: Any) -> bool:
    return _is_array_type(hint) or _is_subclass(hint, tuple) or (get_origin(hint) or hint) in (list, Sequence)


def _build_sequence(name: str, hint: Any, items: list[Any]) -> Any:
    origin = get_origin(hint) or hint
    try:
        if _is_array_type(hint):
            import numpy as np

            return np.array(items)
        if hasattr(origin, "_fields"):
            return origin(*items)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be converted to {origin.__name__}: {error}") from None
    return items if origin is list else tuple(_convert_lists(item) for item in items)


def _convert_lists(value: Any) -> Any:
    """Nested lists as nested tuples, which can be part of a side state."""
    return tuple(map(_convert_lists, value)) if type(value) in (list, tuple) else value


def _copy_value(value: Any) -> Any:
    """A copy that later writes to the caller's list or array cannot change. NumPy scalars become Python's."""
    if is_array(value):
        return value.item() if getattr(value, "ndim", None) == 0 else copy(value)
    return type(value)(map(_copy_value, value)) if type(value) in (list, tuple) else value


def _find_member(name: str, enum_class: type[Enum], value: Any) -> Enum:
    for member in enum_class:
        if value is member or str(value) in (member.name, str(member), str(member.value)):
            return member
    if isinstance(value, enum_class):  # a combination of flags
        return value
    raise unknown(name, value, enum_class.__members__)


def _find_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _find_strings(item)


def _split_items(text: str) -> list[str]:
    """The source text of each item of a list. Brackets and quotes protect the commas inside them."""
    text = text.strip()
    with suppress(SyntaxError, ValueError):
        expression = ast.parse(text, mode="eval").body
        if isinstance(expression, ast.Tuple | ast.List):
            return [ast.get_source_segment(text, item) or "" for item in expression.elts]
    return [item.strip() for item in text.strip("()[] ").split(",") if item.strip()]


def _parse_literal(text: str) -> Any:
    """A Python literal with tuples for its lists, or else the text itself."""
    for parser in ast.literal_eval, float:
        with suppress(ValueError, SyntaxError, TypeError):
            return _convert_lists(parser(text.strip()))
    return text
