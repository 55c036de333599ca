"""Declares parameters once, for Python, the command line and scenario files.

A check takes a parameter's name and a value, typed or as text, and returns the value in its one normal form.
"""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields, replace
from typing import Any, Self

from noma_aoi.core.errors import InputError, unknown
from noma_aoi.core.keywords import UnknownKeyword, check_keywords
from noma_aoi.core.scalars import is_array

Check = Callable[[str, Any], Any]


def parameter(
    check: Check, help: str, default: Any = MISSING, *, scalar: bool = True, file: bool = False
) -> Any:
    """A dataclass field. In a sweep, commas separate the values of a `scalar` one. A `file` takes a path."""
    return field(default=default, metadata={"check": check, "help": help, "scalar": scalar, "file": file})


def default_of(parameter: Field) -> Any:
    """A field's default, or `dataclasses.MISSING` if it is required."""
    return parameter.default if parameter.default_factory is MISSING else parameter.default_factory()


def depth(value: object) -> int:
    """0 for a single value, 1 for a list of them, 2 for a list of lists."""
    if isinstance(value, tuple | list):
        return 1 + max(map(depth, value), default=0)
    return getattr(value, "ndim", 0) if is_array(value) else 0


def parse_value(parameter: Field, value: Any) -> Any:
    """Parse text for a field of a user's model. The check of any other parameter parses its own text."""
    field_type = parameter.metadata.get("field_type")
    return field_type.parse_text(parameter.name, value) if field_type and isinstance(value, str) else value


def real(least: float = -math.inf, most: float = math.inf, *, strict: bool = False) -> Check:
    """A finite number from `least` (above it, if `strict`) to `most`."""

    def check(name: str, value: Any) -> float:
        try:
            scalar = value.item() if is_array(value) and hasattr(value, "item") else value
            number = math.nan if isinstance(value, bool) else float(scalar)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"{name} must be a finite number, not {value!r}.")
        if number < least or (strict and number == least):
            raise InputError(f"{name} must be {'above' if strict else 'at least'} {least:g}, not {number:g}.")
        if number > most:
            raise InputError(f"{name} must be at most {most:g}, not {number:g}.")
        return number + 0.0  # turns -0.0 into 0.0

    return check


def whole(least: int, most: float = 2**53) -> Check:
    """A whole number from `least` to `most`."""

    def check(name: str, value: Any) -> int:
        number = real(least, most)(name, value)
        if not number.is_integer():
            raise InputError(f"{name} must be a whole number, not {number:g}.")
        return int(number)

    return check


def choice(*names: str) -> Check:
    """One of `names`, in any letter case and with hyphens or underscores."""

    def check(name: str, value: Any) -> str:
        normal = str(value).strip().lower().replace("_", "-")
        if normal not in names:
            raise unknown(name, value, names)
        return normal

    return check


def truth(name: str, value: Any) -> bool:
    """True or false."""
    return choice("true", "false", "yes", "no", "1", "0")(name, value) in ("true", "yes", "1")


def several(each: Check) -> Check:
    """One or more values, as a sequence or separated by commas."""

    def check(name: str, value: Any) -> tuple[Any, ...]:
        if isinstance(value, str):
            value = value.strip("()[], ").split(",")
        if isinstance(value, Mapping | set):
            raise InputError(f"{name} must be a list in order, not {value!r}.")
        try:
            items = list(value)
        except TypeError:
            items = [value]
        if not items:
            raise InputError(f"{name} needs at least one value.")
        return _check_items(each, f"Each of {name}", items)

    return check


def _check_items(check: Check, name: str, items: list[Any]) -> tuple[Any, ...]:
    """An array of shape (1, N), as `loadmat` gives, is N items unless `check` takes the row as one."""
    if len(items) == 1 and is_array(items[0]) and depth(items[0]) == 1:
        try:
            return (check(name, items[0]),)
        except InputError:
            items = list(items[0])
    return tuple(check(name, item) for item in items)


def optional(check: Check) -> Check:
    """None, or what `check` takes."""

    def maybe(name: str, value: Any) -> Any:
        absent = value is None or (isinstance(value, str) and value.lower() == "none")
        return None if absent else check(name, value)

    return maybe


def for_each_user(check: Check, separators: str = ",;") -> Check:
    """What `check` takes, for all users alike; or else a tuple with such a value for each user.

    Text separates users by one of `separators`. Without a comma among them, a value is itself a list.
    """

    def by_user(name: str, value: Any) -> Any:
        if isinstance(value, str):
            items = re.split(f"[{separators}]", value.strip("()[]; "))
        elif (
            isinstance(value, Iterable)
            and not isinstance(value, Mapping | set)
            and getattr(value, "ndim", None) != 0
        ):
            items = list(value)
            if "," not in separators and not any(
                isinstance(item, Iterable) and not isinstance(item, str) for item in items
            ):
                items = [items]
        else:
            items = [value]
        if not items:
            raise InputError(f"{name} needs at least one value.")
        values = _check_items(check, name, items)
        return values if len(values) > 1 else values[0]

    return by_user


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """A frozen dataclass of `parameter` fields, each held in its normal form."""

    def __new__(cls, *args: Any, **given: Any) -> Self:
        cls._refuse_with_hint(given)
        check_keywords(cls.__init__, given, "parameter")
        return super().__new__(cls)

    @classmethod
    def hint_for(cls, name: str) -> str:
        """What to do about a name that is no parameter, if it is a common mistake."""
        return ""

    @classmethod
    def _refuse_with_hint(cls, names: Iterable[str]) -> None:
        for name in names:
            if name not in cls.__dataclass_fields__ and (hint := cls.hint_for(name)):
                raise UnknownKeyword(f"Unknown parameter {name!r}. {hint}")

    def __post_init__(self) -> None:
        for each in self.declared():
            object.__setattr__(self, each.name, each.metadata["check"](each.name, getattr(self, each.name)))

    @classmethod
    def declared(cls) -> list[Field]:
        """The parameters, in the order of flags and columns."""
        return [each for each in fields(cls) if each.init]

    @classmethod
    def from_parameters(
        cls, parameters: Mapping[str, Any], inherited: Mapping[str, Any] | None = None
    ) -> Self:
        """An instance for named values, typed or as text. The `inherited` values are never parsed."""
        values = {**(inherited or {}), **parameters}
        cls.check_names(values)
        declared = {each.name: each for each in cls.declared()}
        values |= {name: parse_value(declared[name], value) for name, value in parameters.items()}
        return cls(**{name: declared[name].metadata["check"](name, value) for name, value in values.items()})

    @classmethod
    def check_names(cls, names: Collection[str]) -> None:
        """Refuse a name that is no parameter, and the lack of a required one."""
        cls._refuse_with_hint(names)
        known = {each.name: each for each in cls.declared()}
        for name in names:
            if name not in known:
                raise unknown("parameter", name, known)
        for name, each in known.items():
            if each.default is MISSING and each.default_factory is MISSING and name not in names:
                raise InputError(f"{name} is required (--{name.replace('_', '-')}).")

    @property
    def parameters(self) -> dict[str, Any]:
        """Every parameter by name."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.init}

    def replace(self, **changes: Any) -> Self:
        """A copy with some parameters changed."""
        return replace(self, **changes)
