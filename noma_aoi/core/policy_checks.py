"""Finds out what a user's function depends on, which decides how it can be evaluated."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from aoi_solvers.ages.chain import NotExactlySolvable

Function = Callable[[Any], Any]  # from a state to an action

CHECKED_CALLS = 3000  # later calls are not repeated, so that a large chain costs one call for each state
FIRST_REPEATS = 500  # after the first call, half as many after the second, and so on: a chain may be tiny
FEWEST_REPEATS = 2


class ReadsAges(Exception):
    """A function looked at the ages."""


class FunctionWithMemory(ABC):
    """A function that must be called once in every slot, in order, since it remembers the earlier ones."""

    @abstractmethod
    def __call__(self, state: Any) -> Any: ...

    @abstractmethod
    def forget(self) -> None:
        """Empty the memory, for the start of a run."""


def memory_of(policy: object) -> FunctionWithMemory | None:
    """The function with memory that `policy` is or wraps, if any."""
    if isinstance(policy, FunctionWithMemory):
        return policy
    wrapped = getattr(policy, "function", None)
    return None if wrapped is None else memory_of(wrapped)


def forget(policy: object) -> None:
    """Empty the policy's memory if it has one, so that a run depends on its seed alone."""
    if memory := memory_of(policy):
        memory.forget()


def without_ages(function: Function, state_class: type) -> Function:
    """`function`, raising `ReadsAges` after any call in which it could have seen the ages.

    Nothing is raised inside the function, where it might be caught: the state only notes what is read.
    Printing, hashing and comparing a state read its fields, and copying it reads `__reduce_ex__`.
    """
    _refuse_memory(function)
    names = [each.name for each in fields(state_class)]
    harmless = {*names, "__class__"} - {"ages"}
    ages_were_read = False

    def get_attribute(state: Any, name: str) -> Any:
        nonlocal ages_were_read
        if name not in harmless:
            ages_were_read = True
        if name == "__class__":  # so that it compares equal to an ordinary state
            return state_class
        return object.__getattribute__(state, name)

    def reduce(state: Any, protocol: int) -> tuple[type, tuple]:
        return state_class, tuple(getattr(state, name) for name in names)

    methods = {"__getattribute__": get_attribute, "__reduce_ex__": reduce}
    watched_class = type(state_class.__name__, (state_class,), methods)

    def watched(state: Any) -> Any:
        try:
            answer = function(watched_class(**vars(state)))
        except Exception:
            if not ages_were_read:  # else the stand-in ages may be to blame
                raise
        if ages_were_read:
            raise ReadsAges
        return answer

    return watched


def repeatable(function: Function) -> Function:
    """`function`, raising `NotExactlySolvable` if it is random or keeps a memory: a state has two answers.

    The first few thousand calls are each followed by earlier ones again, in random order.
    """
    _refuse_memory(function)
    answers: list[tuple[Any, str]] = []
    rng = random.Random(0)

    def checked(state: Any) -> Any:
        answer = function(state)
        if len(answers) < CHECKED_CALLS:
            answers.append((state, repr(answer)))
            repeats = max(FIRST_REPEATS // len(answers), FEWEST_REPEATS)
            for earlier_state, earlier_answer in rng.choices(answers, k=repeats):
                if repr(function(earlier_state)) != earlier_answer:
                    raise NotExactlySolvable("the function is random, or remembers earlier calls")
        return answer

    return checked


def _refuse_memory(function: Function) -> None:
    if memory_of(function):
        raise NotExactlySolvable("the policy remembers earlier slots")
