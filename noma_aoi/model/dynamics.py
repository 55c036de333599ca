"""What a user's model states, and what its policies see. Imports nothing heavy."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

Label = Any  # a side state or an action: a number, a string, None, or a tuple or named tuple of labels


class Outcome(NamedTuple):
    """One way in which a slot may go.

    Attributes
    ----------
    chance : float
        The chance of this outcome. Those of one action sum to 1, and an outcome of chance 0 is passed over.
    side : number, string, None or tuple
        The next side state.
    success : sequence of float
        Each user's chance of being delivered, given this outcome. Users are delivered independently, so
        outcomes with successes of 0 and 1 express any correlation.
    fresh : int or sequence of int, default 1
        The age in slots of a delivered user: one for all, or one for each. Any other age grows by one.

    Examples
    --------
    With chance 0.3 the channel turns bad, and the first of two users gets a packet that is 2 slots old:

    >>> Outcome(0.3, "bad", [1, 0], fresh=2)
    Outcome(chance=0.3, side='bad', success=[1, 0], fresh=2)
    """

    chance: float
    side: Label
    success: Sequence[float]
    fresh: int | Sequence[int] = 1


@dataclass(frozen=True)
class ModelState:
    """What a policy of a `Model` sees before a slot.

    Attributes
    ----------
    ages : tuple of int
        Each user's age, in slots.
    side : number, string, None or tuple
        The side state. It may be left out if the model has only one.
    """

    ages: tuple[int, ...]
    side: Label = None


class Dynamics(Protocol):
    """The methods of a `Model` from which its tables are compiled."""

    def start(self) -> Label: ...

    def actions(self, side: Label, /) -> Iterable[Label]: ...

    def outcomes(self, side: Label, action: Label, /) -> Iterable[Outcome]: ...

    def costs(self, side: Label, action: Label, /) -> Mapping[str, float]: ...

    def _check_label_classes(self) -> None: ...
