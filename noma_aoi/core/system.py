"""The interface between a system and the tools: a `Network` holds parameters, and its `System` computes.

These classes refer to each other, so they share a file. It imports nothing heavy.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from copy import copy
from os import PathLike
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar

from noma_aoi.core.budgets import OWN_COSTS
from noma_aoi.core.controllers import PolicyController, StatelessController
from noma_aoi.core.display import Displayed, call_text, folded, html_table, value_text
from noma_aoi.core.errors import InputError
from noma_aoi.core.objective import Objective
from noma_aoi.core.parameters import default_of, whole
from noma_aoi.core.vocabulary import Vocabulary

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray

    from aoi_solvers import TabularMDP
    from aoi_solvers.ages.distribution import AgeDistribution
    from aoi_solvers.ages.refinement import Bounds, Progress, Resources
    from noma_aoi.core.batch import Batch, Rule
    from noma_aoi.core.observing import Observer
    from noma_aoi.core.starvation import Starvation

MEMORY_GB = 4.0  # by default
WORK = 120.0  # for an effort of 1, in units of about a second on two cores
PARAMETERS_SHOWN = 8  # in a notebook's table; further ones that have their defaults are folded away
NO_COSTS: Mapping[str, float] = MappingProxyType({})

AnyResult = TypeVar("AnyResult")


class SweepAxes(NamedTuple):
    """What plots of a sweep need to know of a system's columns."""

    usual: str = "users"  # the parameter to draw against, unless another has more values
    lists_users: str | None = None  # a parameter with a value for each user, where `users` is none


class Network(Objective, Displayed, ABC):
    """A frozen set of parameters. `system` holds all that is computed from them."""

    name: ClassVar[str]
    sweep_axes: ClassVar[SweepAxes] = SweepAxes()
    vocabulary: ClassVar[Vocabulary] = Vocabulary()

    if TYPE_CHECKING:

        @property
        def users(self) -> int:
            """A field, an attribute or a property."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_users()

    def _check_users(self) -> None:
        for name, values in self.by_user().items():
            if len(values) != self.users:
                raise InputError(f"{name} has {len(values)} values, but the number of users is {self.users}.")

    @property
    @abstractmethod
    def system(self) -> System:
        """The model built from these parameters, made on first use."""

    def mdp(self) -> TabularMDP:
        """The model as explicit matrices, with its `states` and `actions`. It needs an `age_cap`."""
        return self.system.mdp()

    def summary(self) -> str:
        """The model in one line: its name, its users, and any assumption that changes the answer."""
        return f"{self.name} with {self.users} {'user' if self.users == 1 else 'users'}"

    def given_parameters(self) -> dict[str, Any]:
        """Each parameter just as it was given, where `parameters` may hold what a function yields instead."""
        return {each.name: getattr(self, each.name) for each in self.declared()}

    def unused_parameters(self) -> dict[str, str]:
        """Those that this network ignores, each with words that complete "it has no effect ..."."""
        return {}

    def file_header(self) -> dict[str, Any]:
        """What stands for this network in a file's JSON header. `systems.network_in` is the inverse."""
        return {"system": self.name, "parameters": self.parameters}

    def file_arrays(self) -> dict[str, NDArray]:
        """What a file needs besides."""
        return {}

    def _shown_parameters(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Those that were set, and those that have a default other than None."""
        declared = {each.name: each for each in self.declared()}
        chosen, usual = {}, {}
        for name, value in self.given_parameters().items():
            if name not in declared:  # a saved model does not know its defaults
                chosen[name] = value
            elif declared[name].repr and repr(value) != repr(default_of(declared[name])):
                chosen[name] = value
            elif declared[name].repr and value is not None:
                usual[name] = value
        return chosen, usual

    def __repr__(self) -> str:
        return call_text(type(self).__name__, self._shown_parameters()[0].items())

    def _repr_html_(self) -> str:
        chosen, usual = self._shown_parameters()
        rows = [(name, value_text(value)) for name, value in (chosen | usual).items()]
        count = max(len(chosen), PARAMETERS_SHOWN)
        rest = (
            folded("More parameters, at their defaults", html_table("", rows[count:])) if rows[count:] else ""
        )
        return html_table(self.summary(), rows[:count]) + rest

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "system"}


class ControllerRows(Protocol):
    """A controller's two tables, each in parts."""

    def list_counter_rows(self) -> Iterator[pd.DataFrame]: ...

    def list_action_rows(self) -> Iterator[pd.DataFrame]: ...


class Policy(ABC):
    """A rule for one network. Calling it with a state gives the action of its table at the true ages."""

    net: Network
    simulated_slots: int = 1_000_000  # for `evaluate`, where the policy cannot be evaluated exactly
    is_other_scheme = False  # whether it has actions that the model lacks, and so may beat its optimum

    @abstractmethod
    def __call__(self, state: Any) -> Any: ...

    def __repr__(self) -> str:
        return f"<Policy for {self.net!r}>"

    @property
    def tracks_true_ages(self) -> bool:
        """Whether its controller, which `evaluate` and `simulate` run, always acts as a call would."""
        return True

    def create_table_policy(self) -> Policy:
        """The policy whose controller acts as a call of this one does."""
        return self

    def set_seed(self, seed: int) -> None:
        """Restart the random stream from which calls of a randomised policy draw. It starts from seed 0.

        No `seed` gives a stream of `numpy.random.default_rng`. `simulate` and controllers have their own.
        """
        whole(0)("seed", seed)

    def create_controller(self, seed: int = 0) -> PolicyController:
        """The policy as `evaluate` and `simulate` run it, for one run of your own simulator.

        `seed` gives its random stream, which is none of `numpy.random.default_rng`.
        """
        policy = copy(self)
        policy.set_seed(seed)
        return StatelessController(self.net.users, policy)

    def tabulate_controller(self) -> ControllerRows:
        """What `write_controller_tables` writes."""
        raise InputError(
            "This policy is a function of the state and has no counters: "
            "write it with write_policy_table, or leave out --counters."
        )

    def find_starvation(self) -> Starvation | None:
        """The users whom it abandons at ages that are too rare for an evaluation to meet, if any."""
        return None

    def arrays(self) -> dict[str, NDArray]:
        """What `System.restore` needs to rebuild a solved policy."""
        raise InputError("Only a solved policy can be saved.")


class HasPolicy(Protocol):
    """A result or a trained agent."""

    @property
    def policy(self) -> Policy: ...


class Predictor(Protocol):
    """A Stable-Baselines3 model."""

    def predict(self, *args: Any, **kwargs: Any) -> Any: ...


# Text is "optimal", a baseline's name or a saved file. A function goes from a state to an action.
AnyPolicy = str | PathLike | HasPolicy | Predictor | Callable[[Any], Any]
Measure = Callable[[Network, Policy], Any]  # `evaluate` or `simulate`, with its options set


class Goal(NamedTuple):
    """What a solve is asked for."""

    tol: float
    discount: float  # 1 for the long run
    at_most: Mapping[str, float]
    resources: Resources
    progress: Progress


class Analysis(NamedTuple):
    """A policy's long-run behaviour, found without sampling."""

    ages: AgeDistribution
    details: Mapping[str, Any]  # the system's own figures, ready for JSON
    method: str = "exact"  # or "capped": the policy sees ages up to a cap that is almost never reached
    note: str = ""
    costs: Mapping[str, float] = NO_COSTS


class Estimate(NamedTuple):
    """A policy's long-run behaviour in one simulated run."""

    user_costs: NDArray
    true_aoi: float | None
    details: Mapping[str, Any]
    costs: Mapping[str, float]
    note: str


class Solved(NamedTuple):
    policy: Policy
    analysis: Analysis | Estimate
    prices: Mapping[str, float] = NO_COSTS  # of the costs under a budget


class LearnedNotes(NamedTuple):
    """What `validate` says of parameters that an agent has learned beside its policy."""

    used: str
    unused: str  # since the agent is scored on another network
    better: str  # than those of the solution that it is scored against


class Run(Protocol):
    """A simulation in progress."""

    def advance(self, slots: int) -> NDArray:
        """The ages after each of the next `slots` slots, as (slots, users)."""

    def details(self) -> Mapping[str, Any]:
        """The system's own figures over all slots so far, ready for JSON."""

    def costs(self) -> Mapping[str, float]:
        """The mean of each named cost over all slots so far."""


class System(ABC):
    """The model of one network."""

    other_schemes: tuple[str, ...] = ()  # named policies outside the model, which can beat its optimum
    how_to_add_costs = OWN_COSTS  # a sentence for those who set a budget where there is no named cost
    assumed_costs: tuple[str, ...] = ()  # named costs that the model takes to be 0, whatever the policy
    extrapolates = False  # whether the model goes beyond the data that the user gave
    learned_notes: LearnedNotes  # only where an agent can learn a parameter

    def __init__(self, net: Network, weights: NDArray) -> None:
        self.net, self.weights, self.age_costs = net, weights, net.age_costs(len(weights))

    @property
    @abstractmethod
    def baselines(self) -> tuple[str, ...]:
        """Named policies within the model."""

    @property
    def cost_names(self) -> tuple[str, ...]:
        return ()

    def link_table(self) -> bool:
        """Whether a table of policies should also give each one's AoI as simulated on the link."""
        return False

    def policy(self, policy: AnyPolicy, at_most: Mapping[str, float] = NO_COSTS) -> Policy:
        """The policy for a baseline's name, a result, a policy of any network, or a function of the state."""
        if isinstance(policy, str):
            return self.baseline(policy, at_most)
        held = getattr(policy, "policy", None)
        rule = held if isinstance(held, Policy) else policy
        if isinstance(rule, Policy) and rule.net == self.net:
            return rule
        if not callable(rule):
            raise InputError(
                "A policy is a name, a function of the state, a solution, an agent, a saved file or a "
                f"Stable-Baselines3 model, not {rule!r}."
            )
        return self.adopt(rule)

    def refuse_foreign(self, policy: Policy) -> InputError:
        return InputError(f"This policy is for a {policy.net.name} network, not a {self.net.name} one.")

    def delivered(self, before: NDArray, after: NDArray, first_slot: int) -> NDArray:
        """Where the ages around consecutive slots of a run show a delivery."""
        return after <= before

    def checked(self, result: AnyResult, measure: Measure) -> AnyResult:
        """`result`, with how far it rests on extrapolation in its details. Raises `InputError` if too far."""
        return result

    def with_best(self, learned: Collection[str]) -> Network:
        """The network with the best known values of the parameters that an agent has `learned`."""
        return self.net

    @abstractmethod
    def view(self, policy: Policy, best: Any) -> Any:
        """The `PolicyView` of `policy` against the `Solution` `best`, or None. Both import this file."""

    @abstractmethod
    def baseline(self, name: str, at_most: Mapping[str, float] = NO_COSTS) -> Policy:
        """A baseline that has something to tune does so within `at_most`."""

    @abstractmethod
    def adopt(self, function: Callable[[Any], Any]) -> Policy:
        """The policy for a function of the state, which may be another network's policy."""

    @abstractmethod
    def optimise(self, goal: Goal) -> Bounds[Solved]:
        """Bounds on the optimum, and the policy behind the upper one."""

    @abstractmethod
    def analyse(self, policy: Policy, discount: float) -> Analysis:
        """Raises `NotExactlySolvable` if the policy can only be simulated."""

    @abstractmethod
    def run(self, policy: Policy, rng: np.random.Generator, link_level: bool) -> Run: ...

    @abstractmethod
    def restore(self, arrays: Mapping[str, NDArray]) -> Policy:
        """The inverse of `Policy.arrays`. Raises `InputError` if the arrays do not fit this network."""

    @abstractmethod
    def mdp(self) -> TabularMDP: ...

    @abstractmethod
    def batch(self, count: int, rng: np.random.Generator) -> Batch:
        """`count` copies of the network as environments for reinforcement learning."""

    @abstractmethod
    def learned_policy(self, rule: Rule, observer: Observer | None = None) -> Policy:
        """The policy that acts as `rule` does on the views of a `batch` that has this `observer`."""
