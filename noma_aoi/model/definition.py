"""`Model`, from which users derive their own. Imports nothing heavy until `system` is first used."""

from __future__ import annotations

import inspect
import sys
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import Field, dataclass, fields
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from noma_aoi.core.errors import InputError, TooLarge
from noma_aoi.core.objective import weights_parameter
from noma_aoi.core.parameters import whole
from noma_aoi.core.scalars import convert_arrays
from noma_aoi.core.system import Network
from noma_aoi.model.dynamics import Label, Outcome
from noma_aoi.model.fields import as_parameter, for_json

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from noma_aoi.model.own import OwnSystem

MAX_USERS = 1000
OWN_MODEL = "model"  # in a file, in place of a built-in system's name


def _get_annotations(cls: type) -> dict[str, Any]:
    """A class's own annotations. Python 3.14 evaluates them on demand, when some names may be undefined."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
    return inspect.get_annotations(cls)


@dataclass(frozen=True, kw_only=True)
class Model(Network):
    """A model of your own: derive a frozen dataclass from it, and say what may happen in one slot.

    The state is a *side state*, which is everything but the ages, and each user's age. The methods never see
    the ages, which is what lets `solve` bound the optimum for unbounded ones. Side states and actions are
    numbers, strings, None, or tuples and named tuples of them. The dataclass's fields are its parameters,
    and `users`, an attribute or a property, is its number of users. See docs/models/own.md.

    Parameters
    ----------
    weights : tuple of float, optional
        Each user's weight, used as given. The default is 1/N each.
    age_cap : int, optional
        The age, in slots, at which ages stop growing. This understates the AoI.
    deadline : int or tuple of int, optional
        Minimise the chance that an age exceeds this many slots: one for all users, or one for each.
    penalty, penalty_slope : tuple of float and float, optional
        Minimise this cost of ages 1, 2, ..., which rises by the slope in each slot past its last value.
        Either may also be given for each user.

    Examples
    --------
    A sensor whose packets get through half the time, and that pays for each:

    >>> from dataclasses import dataclass
    >>> import noma_aoi as na
    >>> @dataclass(frozen=True, kw_only=True)
    ... class Sensor(na.Model):
    ...     reliability: float = 0.5
    ...
    ...     def actions(self, side):
    ...         return ["wait", "send"]
    ...
    ...     def outcomes(self, side, action):
    ...         yield na.Outcome(1, side, [self.reliability if action == "send" else 0])
    ...
    ...     def costs(self, side, action):
    ...         return {"energy": 1 if action == "send" else 0}
    >>> round(na.solve(Sensor(), at_most={"energy": 0.4}).aoi, 2)
    3.2
    """

    users = 1
    weights: tuple[float, ...] | None = weights_parameter()

    def start(self) -> Label:
        """The first side state. The default, None, suits a model that has no other."""
        return None

    @abstractmethod
    def actions(self, side: Label, /) -> Iterable[Label]:
        """The actions that are allowed in a side state; at least one."""

    @abstractmethod
    def outcomes(self, side: Label, action: Label, /) -> Iterable[Outcome]:
        """Each way in which the slot may go. Their chances sum to 1."""

    def costs(self, side: Label, action: Label, /) -> Mapping[str, float]:
        """Named costs of the slot, such as energy. Results give their means, and `at_most` can bound them."""
        return {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in _get_annotations(cls):
            if name in RESERVED:
                raise InputError(
                    f"{cls.__name__} cannot have a field called {name!r}, which Model uses. Rename it."
                )
        for name in Model.__dataclass_fields__.keys() & vars(cls).keys() - {"name"}:
            if isinstance(vars(cls)[name], property):
                raise InputError(
                    f"{name} is a parameter of every Model, and cannot be a property. Give it a default."
                )
            cls.__annotations__ = {name: Any} | _get_annotations(cls)  # makes it the field's default
        if "name" not in vars(cls):
            cls.name = cls.__name__
        for method in "__eq__", "__hash__":  # @dataclass keeps these; its own fail on arrays
            setattr(cls, method, getattr(cls, method))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model) or type(other) is not type(self):
            return NotImplemented
        return self is other or convert_arrays(self._compared_values) == convert_arrays(
            other._compared_values
        )

    def __hash__(self) -> int:
        return hash(tuple(value for value in self._compared_values if isinstance(value, int | float | str)))

    @property
    def _compared_values(self) -> list[Any]:
        return [getattr(self, each.name) for each in fields(self) if each.compare]

    @classmethod
    @cache
    def declared(cls) -> list[Field]:
        namespaces = {
            name: getattr(sys.modules.get(base.__module__), "__dict__", {})
            for base in reversed(cls.__mro__)
            for name in _get_annotations(base)
        }
        return [
            as_parameter(each, Model.__dataclass_fields__.get(each.name), namespaces[each.name])
            for each in super().declared()
        ]

    @classmethod
    def hint_for(cls, name: str) -> str:
        for each in cls.__mro__:
            is_plain_class = issubclass(each, Model) and "__dataclass_fields__" not in vars(each)
            if is_plain_class and name in _get_annotations(each):
                return f"Put @dataclass(frozen=True, kw_only=True) above {each.__name__} to make it one."
        return ""

    def __post_init__(self) -> None:
        super().__post_init__()
        for each in fields(Model):
            if "__dataclass_fields__" not in vars(type(self)) and each.name in vars(type(self)):
                raise InputError(
                    f"Put @dataclass(frozen=True, kw_only=True) above {self.name}, which sets {each.name}."
                )

    def _check_users(self) -> None:
        """Left until the system is built, since the user's own `__post_init__` may set `users`."""

    def _check_label_classes(self) -> None:
        """Raises `InputError` if a policy function would not receive labels of the user's own classes."""

    @cached_property
    def system(self) -> OwnSystem:
        from noma_aoi.model.own import OwnSystem

        Model.__post_init__(self)  # the user's own may not have called it
        if whole(1)("users", self.users) > MAX_USERS:
            raise TooLarge(f"A model may have at most {MAX_USERS} users, not {self.users}.")
        super()._check_users()
        return OwnSystem(self, self, self.weights)

    def file_header(self) -> dict[str, Any]:
        parameters = {name: for_json(value) for name, value in self.parameters.items()}
        return {
            "system": OWN_MODEL,
            "model": self.name,
            "digest": self.system.model.digest,
            "parameters": parameters,
        }

    def file_arrays(self) -> dict[str, NDArray]:
        return self.system.model.arrays | self.system.model.typed_label_arrays


RESERVED = {name for name in dir(Model) if not name.startswith("_")} - {
    "users",
    *Model.__dataclass_fields__,
} | {"name"}
