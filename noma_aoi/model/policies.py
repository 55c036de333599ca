"""Policies that act on a model's tables. Each picks a state-action."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.controller import Controller
from aoi_solvers.decomposition.greedy import Savings, greatest_savings, max_weight_savings
from noma_aoi.core.controllers import PolicyController
from noma_aoi.core.errors import InputError
from noma_aoi.core.random_streams import create_generator
from noma_aoi.core.system import MEMORY_GB, ControllerRows, Policy
from noma_aoi.model.compiled import MANY_JOINT_AGES, CompiledModel
from noma_aoi.model.counter_controller import CounterController

if TYPE_CHECKING:
    from aoi_solvers.decomposition.index import Index

FEW_EDGES = 3e5  # of a chain that is built and solved in well under a second
TRUE_AGE_CHAIN_BYTES = 2e8  # beyond which `evaluate` simulates a table on the true ages


class ModelPolicy(Policy):
    """A function of the state."""

    reads_history = False
    details: Mapping[str, Any] = {}  # shown with its evaluation
    max_edges = 3e7  # of the chain that `evaluate` may build before it simulates instead

    def __init__(self, model: CompiledModel) -> None:
        self.net, self.model = model.net, model

    @abstractmethod
    def decide(self, sides: NDArray, histories: NDArray, ages: NDArray) -> NDArray:
        """The state-action taken in each of a batch of states."""

    def decide_one(self, side: int, history: int, ages: Sequence[int]) -> int:
        return int(self.decide(np.array([side]), np.array([history]), np.array([ages]))[0])

    def __call__(self, state: Any) -> Any:
        side, history, ages = self.model.locate(state)
        return self._action(self.decide_one(side, history, ages.tolist()))

    def chances(self, state: Any) -> dict[Any, float]:
        """The chance of each action that the policy may take in `state`."""
        return {self(state): 1.0}

    def _action(self, state_action: int) -> Any:
        return self.model.action(int(self.model.action_numbers[state_action]))


class TablePolicy(ModelPolicy):
    """A solved policy, or one that ignores the ages: a table over side states and cells of ages.

    A call reads it at the true ages, and a run at the ages that `controller` tracks.
    Where it is randomised, each call draws an action afresh.
    """

    max_chain_bytes = np.inf  # that `evaluate` may take before it simulates instead

    def __init__(
        self, model: CompiledModel, controller: Controller, details: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(model)
        self.controller, self.details = controller, details or {}
        self.set_seed(0)

    def set_seed(self, seed: int) -> None:
        self.rng = create_generator(seed)

    @property
    def tracks_true_ages(self) -> bool:
        return self.controller.tracks_true_ages

    def create_table_policy(self) -> Policy:
        return (
            self
            if self.tracks_true_ages
            else TrueAgeTablePolicy(self.model, self.controller.with_true_ages())
        )

    def create_controller(self, seed: int = 0) -> PolicyController:
        if self.tracks_true_ages:
            return super().create_controller(seed)
        return CounterController(self.model, self.controller, seed)

    def tabulate_controller(self) -> ControllerRows:
        from noma_aoi.model.controller_tables import ControllerTables  # pandas is slow to import

        return ControllerTables(self.controller, self.net.system.view(self, None))

    def alternatives(self, sides: NDArray, ages: NDArray) -> tuple[NDArray, NDArray]:
        """The state-actions that it may take in each of a batch of states, and their chances."""
        decisions, lotteries = self.decisions(sides, ages), self.controller.lotteries
        width, drawn = lotteries.actions.shape[1], decisions < 0
        actions, chances = decisions[:, None].repeat(width, 1), np.eye(1, width).repeat(len(decisions), 0)
        actions[drawn] = lotteries.actions[~decisions[drawn]]
        chances[drawn] = lotteries.mean_chances[~decisions[drawn]]
        return actions, chances

    def decisions(self, sides: NDArray, ages: NDArray) -> NDArray:
        """The controller's entry in each state: a state-action or, below 0, a lottery."""
        return self.controller.table(self.model.tables.choices).at(sides, self.controller.grid.locate(ages))

    def decide(self, sides: NDArray, histories: NDArray, ages: NDArray) -> NDArray:
        if not self.controller.is_randomised:
            return self.decisions(sides, ages)
        actions, chances = self.alternatives(sides, ages)
        passed = self.rng.random((len(sides), 1)) >= chances.cumsum(1)[:, :-1]
        return actions[np.arange(len(sides)), passed.sum(1)]

    def chances(self, state: Any) -> dict[Any, float]:
        side, _, ages = self.model.locate(state)
        (actions,), (chances,) = self.alternatives(np.array([side]), ages[None])
        return {
            self._action(action): float(chance)
            for action, chance in zip(actions, chances, strict=True)
            if chance
        }

    @cached_property
    def unmerged(self) -> "TablePolicy | None":
        """A policy with values of its own for each side state. None if those would take too much memory."""
        if self.controller.shared_rows is None:
            return self
        from aoi_solvers.ages.merging.unmerging import unmerged  # only an analysis of a large model needs it

        controller = unmerged(self.model.tables, self.model.age_costs, self.controller, MEMORY_GB * 1e9)
        return TablePolicy(self.model, controller) if controller else None

    def arrays(self) -> dict[str, NDArray]:
        return self.model.numbering() | self.controller.arrays()


class TrueAgeTablePolicy(TablePolicy):
    """A coarse controller's table with a counter for every age. Its chain may be too large to build."""

    max_chain_bytes = TRUE_AGE_CHAIN_BYTES


class Borrowed(ModelPolicy):
    """A policy made for another network whose states and actions are numbered alike."""

    def __init__(self, model: CompiledModel, policy: ModelPolicy) -> None:
        super().__init__(model)
        self.policy, self.reads_history = policy, policy.reads_history
        self.max_edges, self.simulated_slots = policy.max_edges, policy.simulated_slots

    def decide(self, sides: NDArray, histories: NDArray, ages: NDArray) -> NDArray:
        return self.policy.decide(sides, histories, ages.clip(1, self.net.age_cap))


class GreedyPolicy(ModelPolicy):
    """The action after which a sum of values, one for each user's age, is least on average."""

    def __init__(self, model: CompiledModel, savings: Savings) -> None:
        super().__init__(model)
        self._savings = savings
        if model.joint_ages > MANY_JOINT_AGES:  # its chain is then vast, or tiny as on a perfect channel
            self.max_edges = FEW_EDGES

    def savings(self) -> Savings:
        """With scratch space of its own, since threads may share the policy."""
        columns = self._savings.columns
        return self._savings._replace(columns=columns._replace(older=np.empty_like(columns.older)))

    def decide(self, sides: NDArray, histories: NDArray, ages: NDArray) -> NDArray:
        return greatest_savings(self.savings(), sides, ages)


class MaxWeight(GreedyPolicy):
    """The action with the least expected cost of the ages in the next slot."""

    def __init__(self, model: CompiledModel) -> None:
        super().__init__(model, max_weight_savings(model.tables, model.age_costs))

    def arrays(self) -> dict[str, NDArray]:
        return self.model.numbering() | {"max_weight": np.array(True)}


class IndexPolicy(GreedyPolicy):
    """Greedy on the values of the users' own MDPs, which the many-user bound finds."""

    def __init__(self, model: CompiledModel, index: "Index") -> None:
        super().__init__(model, index.savings(model.tables))
        self.index = index

    def arrays(self) -> dict[str, NDArray]:
        return self.model.numbering() | self.index.arrays()


def restored(model: CompiledModel, arrays: Mapping[str, NDArray]) -> ModelPolicy:
    """The inverse of a solved policy's `arrays`."""
    try:
        if not all(np.array_equal(arrays[name], array) for name, array in model.numbering().items()):
            raise ValueError("its states and actions are not those of its parameters")
        if "max_weight" in arrays:
            return MaxWeight(model)
        if "index_labels" in arrays:
            from aoi_solvers.decomposition.index import Index  # small models never need it

            return IndexPolicy(model, Index.restore(model.tables, arrays))
        return TablePolicy(model, Controller.restore(model.tables, arrays))
    except ValueError as error:
        raise InputError(f"the policy is damaged: {error}.") from None
