"""A model as numbered tables, with the translation between those numbers and what users see."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.reachable import History
from aoi_solvers.ages.tables import MAX_JOINT_USERS, AgeTables
from noma_aoi.core.errors import InputError
from noma_aoi.core.system import Network

OLDEST = 2**53  # an older age is read as this
MANY_JOINT_AGES = 4e6  # more are too many to list; six users who take turns have fewer
BYTES_BESIDE_TABLES = 24  # for each state-action: its number, its label in a history and its priced cost


class CompiledModel(ABC):
    """A state is a side state's number, a history's number and the ages.

    The *history* is what a user's function may see of the past although the dynamics do not depend on it.
    An action has one number, whatever the side state; `action_numbers` gives it for each state-action.
    """

    tables: AgeTables
    state_class: type  # a dataclass with the field `ages`
    action_numbers: NDArray
    action_count: int
    cost_names: tuple[str, ...] = ()  # of the columns of the tables' `action_costs`
    smaller: str  # what to reduce if the model is too large, as the start of a sentence

    def __init__(self, net: Network) -> None:
        self.net, self.age_costs = net, net.age_costs(net.users)

    @cached_property
    def history(self) -> History:
        return History.none(self.tables)

    @property
    def nbytes(self) -> int:
        """Of the tables, and of the arrays by state-action that are kept beside them."""
        return self.tables.nbytes + BYTES_BESIDE_TABLES * self.tables.state_actions

    @cached_property
    def joint_ages(self) -> float:
        """The combinations of ages within two turns of service: about the fewest that a solver must list."""
        tables = self.tables
        if tables.users > MAX_JOINT_USERS:
            return np.inf
        turn = tables.users / max((tables.delivery_chances @ np.ones(tables.users)).max(), 1)
        return float(np.minimum(2 * turn, self.age_costs.flat_from).prod())

    @abstractmethod
    def action(self, number: int) -> Any:
        """The action as users see it."""

    @abstractmethod
    def state(self, side: int, history: int, ages: Iterable[int]) -> Any:
        """The state as users see it."""

    @abstractmethod
    def locate(self, state: Any) -> tuple[int, int, NDArray[np.int64]]:
        """The inverse of `state`. Raises `InputError` for a state that the model lacks."""

    @abstractmethod
    def state_action(self, action: Any, side: int, ages: Sequence[int]) -> int:
        """The state-action for what a user's function returned. Raises `InputError` if it is not allowed."""

    @abstractmethod
    def numbers_alike(self, other: "CompiledModel") -> bool:
        """Whether the other's policies can run here by their numbers. Raises `InputError` if not at all."""

    def histories(self) -> Iterator[tuple[int, int]]:
        """Each side state with each history that it can have, the start first."""
        return ((side, 0) for side in range(self.tables.sides))

    def numbering(self) -> dict[str, NDArray]:
        """Arrays saved with a policy, which say what its numbers stand for."""
        return {}

    def details(self, side_shares: NDArray) -> Mapping[str, Any]:
        """The model's own figures, given the time spent in each side state."""
        return {}

    def named_costs(self, means: NDArray) -> dict[str, float]:
        return dict(zip(self.cost_names, means.tolist(), strict=True))

    def checked_ages(self, ages: Any, side: int) -> NDArray[np.int64]:
        """A state's ages as an array. None may be below the side state's `delivered_age`."""
        youngest = np.maximum(self.tables.choices.delivered_age[side], 1).tolist()
        if not isinstance(ages, Iterable) or len(ages := tuple(ages)) != len(youngest):
            raise InputError(
                f"A state needs {len(youngest)} ages in a tuple, one for each user, "
                f"such as ages={tuple(youngest)}, but it has ages={ages!r}."
            )
        for user, (age, least) in enumerate(zip(ages, youngest, strict=True), 1):
            if isinstance(age, str) or not age >= least or age % 1:
                raise InputError(f"User {user} needs a whole age of at least {least} here, not {age!r}.")
        return np.array([min(int(age), OLDEST) for age in ages])
