"""A user's own encoding: the function from a named state to the numbers that an agent sees."""

from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aoi_solvers.ages.chain import NotExactlySolvable
from noma_aoi.core.errors import InputError
from noma_aoi.core.policy_checks import repeatable

Observe = Callable[[Any], ArrayLike]  # from a state to a number, or to a list or array of numbers
LARGEST = 1e30  # of those numbers; single precision holds it
REMEMBERED_STATES = 2**16  # whose numbers are kept, since a learner meets the same states again and again
ROUNDING = 1e-5  # by which one function's numbers may differ from machine to machine
FUNCTION_MISSING = (
    "This agent learned with observe=, and a file holds no code. "
    "Pass the same function again, as in na.load(path, observe=function)."
)


class Observer:
    """Calls `function`, and checks what it returns.

    `examples` are its numbers in a few states. A file keeps them in place of the function, which is then
    None, and recognises it by them.
    """

    def __init__(self, function: Observe | None, examples: NDArray) -> None:
        self.function, self.examples, self.size = function, examples, examples.shape[1]

    @classmethod
    def tried_on(cls, function: Observe, states: list[Any]) -> "Observer":
        """Refuses a function whose numbers depend on more than the state, as far as `states` show it."""
        if not callable(function):
            raise InputError(f"observe must be a function from a state to numbers, not {function!r}.")
        size = _numbers(function, states[0]).size
        checked = repeatable(lambda state: _numbers(function, state, size).tolist())
        try:
            return cls(function, np.array(list(map(checked, states)), np.float32))
        except NotExactlySolvable:
            raise InputError(
                "observe must depend on the state alone, but it is random or remembers earlier calls."
            ) from None

    def __call__(self, states: Iterable[Any]) -> NDArray[np.float32]:
        """A row for each state."""
        if self.function is None:
            raise InputError(FUNCTION_MISSING)
        return np.array(list(map(self._remembered, states)), np.float32).reshape(-1, self.size)

    def agrees_with(self, other: "Observer") -> bool:
        """Whether both gave the same numbers in the states of their examples."""
        mine, theirs = self.examples, other.examples
        return mine.shape == theirs.shape and np.allclose(mine, theirs, ROUNDING, ROUNDING)

    @cached_property
    def _remembered(self) -> Callable[[Any], NDArray]:
        return lru_cache(REMEMBERED_STATES)(lambda state: _numbers(self.function, state, self.size))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_remembered"}


def _numbers(function: Any, state: Any, size: int | None = None) -> NDArray[np.float32]:
    answer = function(state)
    try:
        numbers = np.asarray(answer).ravel()
    except ValueError:  # lists of different lengths
        numbers = np.empty(0)
    if not (numbers.size and numbers.dtype.kind in "biuf" and np.abs(numbers).max().item() <= LARGEST):
        raise InputError(
            f"observe must return finite numbers in one flat list, but for {state} it gave {answer!r}."
        )
    if size not in (None, numbers.size):
        raise InputError(
            f"observe must return as many numbers in every state, but it gave {size} at first and "
            f"{numbers.size} for {state}."
        )
    return numbers.astype(np.float32)
