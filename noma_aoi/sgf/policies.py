"""The uplink's policies: each gives the probability with which every waiting user tries."""

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aoi_solvers.symmetric.slot import best_probabilities, greedy_costs
from noma_aoi.core.errors import InputError, unknown
from noma_aoi.core.parameters import real, several, whole
from noma_aoi.core.policy_checks import memory_of
from noma_aoi.core.starvation import Starvation
from noma_aoi.core.system import Policy
from noma_aoi.sgf.access import AccessModel
from noma_aoi.sgf.ladders import load_matched
from noma_aoi.sgf.parameters import MAX_LEVELS, Ladders, SgfParameters, SgfState
from noma_aoi.sgf.starvation import UplinkProbe
from noma_aoi.sgf.vocabulary import BASELINES


class SgfPolicy(Policy):
    """A policy for the network `net` that answers in batches. Subclasses define `decide`.

    >>> import noma_aoi as na
    >>> class Half(SgfPolicy):
    ...     def decide(self, phases, ages, ladders):
    ...         return np.full(len(ages), 0.5)
    >>> net = na.SgfNetwork(users=2, period=1, ladders=(1,))
    >>> round(na.evaluate(net, Half(net)).aoi, 6)
    4.0
    """

    net: SgfParameters
    max_decisions = 6e6  # that `evaluate` may need before it simulates instead
    simulated_slots = 300_000  # fewer than elsewhere, since each is a call in Python

    def __init__(self, net: SgfParameters) -> None:
        self.net = net

    @abstractmethod
    def decide(self, phases: NDArray, ages: NDArray, ladders: NDArray | None) -> NDArray:
        """The probability in each of a batch of states.

        `ages` is (states, users), ascending along each row. `ladders` is (states, grant-based users),
        or None without `sees_levels`.
        """

    def probability(self, phase: int, ages: tuple[int, ...], ladders: Ladders | None) -> float:
        """The probability in one state."""
        rows = None if ladders is None else np.array([ladders])
        return float(checked(self.decide(np.array([phase]), np.array([ages]), rows), 1)[0])

    def __call__(self, state: SgfState) -> float:
        return self.probability(*self.parse_state(state))

    def parse_state(self, state: SgfState) -> tuple[int, tuple[int, ...], Ladders | None]:
        """A user's state, checked, as the arguments of `probability`."""
        net, ladders = self.net, None
        ages = several(whole(1))("ages", state.ages)
        if len(ages) != net.users:
            raise InputError(f"This policy is for {net.users} users, but the state has {len(ages)} ages.")
        if net.sees_levels and state.ladders is not None:
            ladders = several(whole(0, MAX_LEVELS))("ladders", state.ladders)
        elif net.sees_levels:
            raise InputError("This policy reads the ladders, but the state has none: see sees_levels.")
        return whole(0, net.period - 1)("phase", state.phase), tuple(sorted(ages)), ladders


def checked(probabilities: ArrayLike, count: int) -> NDArray:
    """What `decide` returned, as `count` probabilities."""
    result = np.array(probabilities, float).ravel()
    if len(result) != count:
        raise InputError(f"A policy must give one probability for each of {count} states, not {len(result)}.")
    if not (valid := (result >= 0) & (result <= 1)).all():
        raise InputError(f"A policy must return a probability from 0 to 1, not {result[~valid][0]}.")
    return result


def count_waiting(phases: NDArray, ages: NDArray) -> NDArray:
    return (ages > phases[:, None]).sum(1)


class AgeIndependentPolicy(SgfPolicy):
    """A policy that ignores the ages. Subclasses define `choose`, and are evaluated exactly at any size."""

    reads_phase = True

    @abstractmethod
    def choose(self, phases: NDArray, waiting: NDArray, ladders: NDArray | None) -> NDArray:
        """As `decide`, from the number waiting."""

    def decide(self, phases: NDArray, ages: NDArray, ladders: NDArray | None) -> NDArray:
        return self.choose(phases, count_waiting(phases, ages), ladders)


class Baseline(AgeIndependentPolicy):
    """One of `BASELINES`, or `fixed:P`."""

    reads_phase = False

    def __init__(self, model: AccessModel, name: str) -> None:
        super().__init__(model.net)
        self.model = model
        kind, colon, value = name.partition(":")
        self.spelling, self.name = name, kind.strip().lower().replace("_", "-")
        if self.name == "fixed" and colon:
            self.fixed = real(0, 1)("P in fixed:P", value)
        elif self.name not in BASELINES or colon:
            raise unknown("policy", name, ("fixed:P", *BASELINES))

    def choose(self, phases: NDArray, waiting: NDArray, ladders: NDArray | None) -> NDArray:
        if self.name == "fixed":
            return np.full(len(waiting), self.fixed)
        if self.name == "state-dependent":
            return 1 / np.maximum(waiting, 1)
        if self.name == "greedy":
            tables, sides = self.model.tables_for(ladders, len(waiting))
            return best_probabilities(tables, sides, greedy_costs(len(waiting), tables.shape[2]), waiting)
        levels = (
            np.full(len(waiting), self.model.distribution.mean_levels) if ladders is None else ladders.sum(1)
        )
        return load_matched(levels, self.net.users if self.name == "adaptive" else waiting)


class Borrowed(SgfPolicy):
    """A policy made for another network with the same states, still asked in batches."""

    def __init__(self, net: SgfParameters, policy: SgfPolicy) -> None:
        super().__init__(net)
        self.policy = policy

    def decide(self, phases: NDArray, ages: NDArray, ladders: NDArray | None) -> NDArray:
        return self.policy.decide(phases, ages, ladders if self.policy.net.sees_levels else None)


class FunctionPolicy(SgfPolicy):
    """A user's function from an `SgfState` to a probability.

    It is called only where the answer matters, unless it has a memory and so must see every slot.
    """

    max_decisions = 3e6  # each is a call in Python

    def __init__(self, model: AccessModel, function: Callable[[SgfState], Any]) -> None:
        super().__init__(model.net)
        self.model = model
        self.function, self._every_slot = function, memory_of(function) is not None

    def decide(self, phases: NDArray, ages: NDArray, ladders: NDArray | None) -> NDArray:
        seen: Sequence[Any] = [None] * len(ages) if ladders is None else list(map(tuple, ladders.tolist()))
        states = zip(phases.tolist(), map(tuple, ages.tolist()), seen, strict=True)
        return np.array([self.probability(*state) for state in states])

    def find_starvation(self) -> Starvation | None:
        return UplinkProbe(self.model, self.decide).find_starvation()

    def probability(self, phase: int, ages: tuple[int, ...], ladders: Ladders | None) -> float:
        nothing_to_decide = ages[-1] <= phase or (ladders is not None and not any(ladders))
        if nothing_to_decide and not self._every_slot:
            return 0.0
        if ladders is not None:
            ladders = self.model.as_given(ladders)
        answer = self.function(SgfState(ages, phase, len(ages) - bisect_right(ages, phase), ladders))
        try:
            if not isinstance(answer, str) and 0 <= (p := float(answer)) <= 1:
                return p
        except (TypeError, ValueError):
            pass
        raise InputError(f"A policy must return a probability from 0 to 1, not {answer!r}.")
