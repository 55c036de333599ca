"""The schemes that share time among groups of users: `paired` and `round-robin`."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.distribution import AgeDistribution
from noma_aoi.core.api import solve
from noma_aoi.core.errors import InputError
from noma_aoi.core.system import NO_COSTS, Analysis, Policy
from noma_aoi.harq.parameters import HarqParameters
from noma_aoi.harq.powers import nearest_first

GROUP_TOL = 1e-5
GROUP_EFFORT = 0.02
PAIR_LEVELS = 3  # the least total that gives two users distinct levels


class TimeSharing(Policy):
    """Groups take slots in turn, and each runs the optimal policy of its own small network.

    Every group keeps within the same budgets `at_most`, and so the whole scheme does.
    """

    net: HarqParameters
    is_other_scheme = True

    def __init__(self, net: HarqParameters, paired: bool, at_most: Mapping[str, float] = NO_COSTS) -> None:
        order = nearest_first(net)
        ends = [sorted({order[k], order[-1 - k]}) for k in range((net.users + 1) // 2)]
        self.net, self.paired, self.at_most = net, paired, dict(at_most)
        self.groups = ends if paired else [[user] for user in order]
        self.policies = [
            solve(self._own_network(group), GROUP_TOL, at_most=at_most, effort=GROUP_EFFORT).policy
            for group in self.groups
        ]

    def _own_network(self, group: list[int]) -> HarqParameters:
        """The group alone. One of its slots stands for a whole turn, so its cost is the mean over that."""
        net, turn = self.net, len(self.groups)
        if len(group) > net.most_served:
            raise InputError("paired serves two users in a slot, which max_served = 1 forbids.")
        weights, costs = net.system.weights[group], [net.system.age_costs[user] for user in group]
        changes: dict[str, Any] = {
            "weights": weights if weights.any() else None,
            "bits": [net.message_bits[user] for user in group],
            "age_cap": None,
            "deadline": None,
        }
        if net.total_levels and len(group) > 1 and max(net.totals) >= PAIR_LEVELS:
            changes["total_levels"] = [total for total in net.totals if total == 0 or total >= PAIR_LEVELS]
        if net.age_cap or net.deadline or net.penalty:
            ages = np.arange(1, turn * (max(len(cost.table) for cost in costs) // turn + 2) + 1)
            changes["penalty"] = [cost(ages).reshape(-1, turn).mean(1) for cost in costs]
            changes["penalty_slope"] = [turn * cost.slope for cost in costs]
        return net.replace(distances=[net.distances[user] for user in group], serve="all", **changes)

    def __call__(self, state: Any) -> Any:
        raise InputError(
            "A scheme that takes turns has no action within the model; see its `policies`, one a group."
        )

    def analyse(self, discount: float) -> Analysis:
        if discount < 1:
            raise InputError("paired and round-robin are evaluated in the long run only: leave discount out.")
        parts = [policy.net.system.analyse(policy, 1.0) for policy in self.policies]
        return Analysis(
            _SharedDistribution(self.groups, [part.ages for part in parts]),
            self.pooled([part.details for part in parts]),
            costs=_mean_costs([part.costs for part in parts]),
        )

    def pooled(self, details: list[Mapping[str, Any]]) -> Mapping[str, Any]:
        shares = np.average([each["round_shares"] for each in details], 0, list(map(len, self.groups)))
        return {"round_shares": tuple(shares.tolist())}


def _mean_costs(by_group: list[Mapping[str, float]]) -> dict[str, float]:
    """Each group has the same share of the slots."""
    return {name: float(np.mean([costs[name] for costs in by_group])) for name in by_group[0]}


class _SharedDistribution(AgeDistribution):
    """An age A in a group's own model is G·A - G + 1, ..., G·A over the G slots of a turn."""

    def __init__(self, groups: list[list[int]], parts: list[AgeDistribution]) -> None:
        self._turn, self._parts, self._order = len(groups), parts, np.argsort(np.concatenate(groups))

    @property
    def means(self) -> NDArray:
        return (
            self._turn * np.concatenate([part.means for part in self._parts])[self._order]
            - (self._turn - 1) / 2
        )

    @property
    def peaks(self) -> NDArray:
        return self._turn * np.concatenate([part.peaks for part in self._parts])[self._order]

    def distribution(self, last: int) -> NDArray:
        own = np.concatenate([part.distribution(ceil(last / self._turn)) for part in self._parts])[
            self._order
        ]
        return own.repeat(self._turn, 1)[:, :last] / self._turn


class TimeSharingRun:
    """Interleaves a run of each group."""

    def __init__(self, policy: TimeSharing, rng: np.random.Generator, link_level: bool) -> None:
        self._policy, self._slot = policy, 0
        self._runs = [own.net.system.run(own, rng, link_level) for own in policy.policies]
        self._latest = [np.ones((1, len(group)), np.int64) for group in policy.groups]

    def advance(self, slots: int) -> NDArray:
        groups, ages = self._policy.groups, np.empty((slots, self._policy.net.users), np.int64)
        for place, (group, run) in enumerate(zip(groups, self._runs, strict=True)):
            turns, waited = np.divmod(np.arange(self._slot - 1, self._slot + slots) - place, len(groups))
            own = np.concatenate([self._latest[place], run.advance(int(turns[-1] - turns[0]))])
            ages[:, group] = len(groups) * (own[turns[1:] - turns[0]] - 1) + 1 + waited[1:, None]
            self._latest[place] = own[-1:]
        self._slot += slots
        return ages

    def details(self) -> Mapping[str, Any]:
        return self._policy.pooled([run.details() for run in self._runs])

    def costs(self) -> Mapping[str, float]:
        return _mean_costs([run.costs() for run in self._runs])
