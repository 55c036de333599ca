"""Answers a mistyped keyword with the nearest right one. Imports nothing heavy."""

from collections.abc import Callable, Iterable
from functools import wraps
from inspect import Parameter, signature
from typing import ParamSpec, TypeVar

from noma_aoi.core.errors import InputError, unknown

P = ParamSpec("P")
R = TypeVar("R")


class UnknownKeyword(InputError, TypeError):
    """It is also the `TypeError` that Python itself would raise."""


def check_keywords(function: Callable, given: Iterable[str], what: str) -> None:
    """Refuse a keyword that `function` does not take, and call it `what`."""
    parameters = signature(function).parameters
    if any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values()):
        return
    for name in given:
        if name not in parameters:
            raise UnknownKeyword(*unknown(what, name, [each for each in parameters if each != "self"]).args)


def suggesting(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a public function, so that it checks its keywords."""

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        if kwargs:
            check_keywords(function, kwargs, "argument")
        return function(*args, **kwargs)

    return checked
