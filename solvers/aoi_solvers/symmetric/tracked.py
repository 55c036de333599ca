"""The exact distribution of unbounded ages under a policy that tracks them on a grid.

One user is tagged. A measure on (the others' state, its symbol) can carry its true age along, with no cap.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.anderson import Anderson
from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.jit import jit
from aoi_solvers.symmetric.distribution import NEVER, PeriodDistribution
from aoi_solvers.symmetric.grid import rank
from aoi_solvers.symmetric.states import SymmetricStates

ACCURACY = 1e-11  # the relative change in a period at which a measure has settled
MAX_PASSES = 5000  # for one linear system
MAX_STATE_PASSES = 1e9  # and passes times states: about a minute
MAX_WAIT = 1e9  # periods to a delivery, beyond which `ACCURACY` cannot tell a long wait from an endless one
NO_MASS = 1e-40  # a share of time at which older ages are no longer followed
U = np.uint64  # an unsigned index spares numba the test for a negative one


class TrackedDistribution(PeriodDistribution):
    """`deliveries[phase][state, k]` is the chance of k deliveries under the policy."""

    def __init__(self, states: SymmetricStates, deliveries: Sequence[NDArray], discount: float) -> None:
        super().__init__(states.grid.cycle, discount)
        self.states, self.deliveries = states, deliveries
        self.passes = 0.0  # over the states so far, as a count of work
        self._joint = np.zeros((0, self.cycle.period + 1))
        self._start = np.zeros(states.sizes[0])
        self._start[0] = 1
        restarting = (1 - self.period_discount) * self._start
        settled = self._settle(
            lambda mass: restarting + self.period_discount * self._period(mass)[-1], self._start
        )
        self.occupancy = self._period(settled / settled.sum())[:-1]  # by phase: the chance of each state
        delivered = [
            (mass @ chances) @ np.arange(chances.shape[1])
            for mass, chances in zip(self.occupancy, deliveries, strict=True)
        ]
        self.outcomes = np.append(delivered, max(states.users - sum(delivered), 0)) / states.users

    @property
    def time(self) -> NDArray:
        """The share of time in each state, in the order of `in_every_phase`."""
        return np.concatenate(
            [share * mass for share, mass in zip(self.phase_shares, self.occupancy, strict=True)]
        )

    def _settle(self, step: Callable[[NDArray], NDArray], mass: NDArray) -> NDArray:
        """The fixed point of `step`, from the guess `mass`."""
        anderson = Anderson(mass)
        for _ in range(int(min(MAX_STATE_PASSES / sum(self.states.sizes), MAX_PASSES))):
            image = np.ascontiguousarray(step(mass))
            if np.abs(image - mass).sum() <= ACCURACY * np.abs(image).sum():
                return np.maximum(image, 0)
            anderson.mix(mass, image)
            mass = image
        raise NotExactlySolvable("the policy's chain mixes too slowly to be solved exactly")

    def _period(self, mass: NDArray) -> list[NDArray]:
        """The mass before each slot, and at the start of the next period."""
        masses = [mass]
        for move, deliveries in zip(self.states.deliver, self.deliveries, strict=True):
            masses.append(_push(move.indptr, move.indices, move.data, deliveries, masses[-1]))
        masses[-1] = self.states.carried(masses[-1])
        self.passes += 1
        return masses

    @cached_property
    def _others(self) -> SymmetricStates:
        return SymmetricStates(self.states.grid, self.states.users - 1)

    @cached_property
    def _joined(self) -> tuple[NDArray, NDArray]:
        """[others' state, tag's symbol]: the state of all users, and how many in it have that symbol."""
        grid, members = self.states.grid, self._others.members[: self._others.sizes[-2]]
        return _join(members, grid.tracking.ranks, grid.alphabets[-2])

    def _tagged(self, mass: NDArray) -> NDArray:
        """`mass` at phase 0, with a uniformly chosen user tagged."""
        whole, alike = self._joined
        at_start = np.s_[: self._others.sizes[0], : len(self.states.grid.points)]
        return mass[whole[at_start]] * alike[at_start] / self.states.users

    def _follow(self, mass: NDArray, factors: NDArray | None = None) -> tuple[NDArray, NDArray]:
        """The tagged `mass` a period later, times `factors` by outcome, and its [point, outcome] totals.

        Without `factors`, only the mass that was not delivered goes on.
        """
        grid = self.states.grid
        points, tracking = len(grid.points), grid.tracking
        totals = np.zeros((points, self.cycle.period + 1))
        for phase, (move, deliveries) in enumerate(zip(self._others.deliver, self.deliveries, strict=True)):
            columns = points if factors is None else grid.alphabets[phase + 1]
            factor = 0.0 if factors is None else float(factors[phase])
            mass, totals[:, phase] = _push_tagged(
                move.indptr, move.indices, move.data, deliveries, mass, self._joined[0], self._others.waiting,
                points, columns, tracking.delivered_symbol[phase], tracking.delivered_weight[phase], factor,
            )  # fmt: skip
        totals[:, -1] = mass[:, :points].sum(0)
        if factors is not None:
            mass[:, :points] *= factors[-1]
        self.passes += mass.size / self.states.sizes[-1]
        rounded = _round_tag(mass, tracking.next_symbol, tracking.next_weight, points)
        return self._others.carried(rounded), totals

    @cached_property
    def moments(self) -> NDArray:
        """Solves for E[start age; state]: a miss adds a period to it, and a delivery restarts it."""
        discount = self.period_discount
        if discount == 1 and self.outcomes[:-1].sum() < NEVER:
            return np.full(len(self.outcomes), np.inf)
        tagged = self._tagged(self.occupancy[0])
        added = self._follow(tagged, np.append(self.cycle.restarts, self.cycle.period))[0]
        source = discount * added + (1 - discount) * self._tagged(self._start)
        guess = tagged * self.states.grid.points
        settled = self._settle(lambda mass: source + discount * self._follow(mass)[0], guess)
        if settled.sum() > MAX_WAIT * source.sum():
            raise NotExactlySolvable("the policy may leave a user undelivered for ever")
        return self._follow(settled)[1].sum(0)

    def joint(self, last: int) -> NDArray:
        if last > len(self._joint):
            self._joint = self._joint_up_to(last)
        return self._joint[:last]

    def _joint_up_to(self, last: int) -> NDArray:
        """The youngest start ages are read off the grid. Older ones are followed from miss to miss."""
        period, points, settled = self.cycle.period, self.states.grid.points, self._tagged(self.occupancy[0])
        joint, exact = np.zeros((max(last, points[-1]), period + 1)), self._exactly_tracked()
        joint[exact - 1] = self._follow(settled)[1][: len(exact)]
        for first in self.cycle.start_ages(min(period, last), self.discount < 1):
            age = exact[(exact - first) % period == 0].max(initial=0)
            if age:
                mass = settled * (points == age)
            else:
                age, mass = first, self._restarting_at(first, settled)
            while age <= last and mass.sum() > NO_MASS:
                missed, totals = self._follow(mass)
                joint[age - 1] = totals.sum(0)
                age, mass = age + period, self.period_discount * missed
        return joint[:last]

    def _exactly_tracked(self) -> NDArray:
        """The points that hold no rounded age: all but the last of those before the grid's first gap."""
        points = self.states.grid.points
        far_enough = points[-1] + len(points) * self.cycle.period
        possible = self.cycle.start_ages(far_enough, self.discount < 1)[: len(points)]
        without_gap = np.logical_and.accumulate(points == possible).sum()
        return points[: max(without_gap - 1, 0)]

    def _restarting_at(self, age: int, settled: NDArray) -> NDArray:
        """The tagged mass that has this start age after a delivery, or at the very start."""
        mass = self.period_discount * self._follow(settled, np.append(self.cycle.restarts == age, 0))[0]
        if age == 1:
            mass += (1 - self.period_discount) * self._tagged(self._start)
        return mass


@jit
def _push(starts: NDArray, targets: NDArray, chances: NDArray, deliveries: NDArray, mass: NDArray) -> NDArray:
    """`mass` after a slot, by Horner's rule in the CSR matrix that delivers one user."""
    result, moving = np.zeros(len(starts) - 1), np.zeros(len(starts) - 1)
    for k in range(deliveries.shape[1] - 1, -1, -1):
        result, moving = moving, result
        for state in range(len(moving)):
            if moving[state] != 0:
                for entry in range(U(starts[state]), U(starts[state + 1])):
                    result[U(targets[entry])] += chances[entry] * moving[state]
                moving[state] = 0
        for state in range(len(mass)):
            result[state] += mass[state] * deliveries[state, k]
    return result


@jit
def _push_tagged(
    starts: NDArray, targets: NDArray, chances: NDArray, deliveries: NDArray, mass: NDArray, joined: NDArray,
    waiting: NDArray, points: int, columns: int, symbol: int, weight: float, factor: float,
) -> tuple[NDArray, NDArray]:  # fmt: skip
    """As `_push`, over the number k of the others who are delivered, for `mass[others' state, tag]`.

    Mass in which the tagged user is delivered goes on times `factor`, at `symbol`, or with chance `weight`
    at the one before it. Its totals by point are returned too.
    """
    size, most, totals = len(starts) - 1, deliveries.shape[1] - 1, np.zeros(points)
    result, moving = np.zeros((size, columns)), np.zeros((size, columns))
    for k in range(most, -1, -1):
        result, moving = moving, result
        for state in range(size if k < most else 0):
            if waiting[state] > k:  # no other state has mass that is still to move
                for entry in range(U(starts[state]), U(starts[state + 1])):
                    target, chance = U(targets[entry]), chances[entry]
                    for tag in range(columns):
                        result[target, tag] += chance * moving[state, tag]
                for tag in range(columns):
                    moving[state, tag] = 0
        for state in range(len(mass)):
            if waiting[state] >= k:
                # The tagged user is left out of k deliveries, or is one of k + 1.
                each, delivered = 1 / (waiting[state] + 1), 0.0
                left_out = 1 - k * each
                included = (k + 1) * each if k < most else 0.0
                one_more = U(min(k + 1, most))
                for tag in range(points):
                    whole = U(joined[state, tag])
                    result[state, tag] += mass[state, tag] * deliveries[whole, U(k)] * left_out
                    flow = mass[state, tag] * deliveries[whole, one_more] * included
                    totals[tag], delivered = totals[tag] + flow, delivered + flow
                for tag in range(U(points), U(mass.shape[1])):  # it was delivered earlier
                    result[state, tag] += mass[state, tag] * deliveries[U(joined[state, tag]), U(k)]
                if factor:
                    result[state, symbol] += factor * delivered * (1 - weight)
                    result[state, symbol - 1] += factor * delivered * weight
    return result, totals


@jit
def _round_tag(mass: NDArray, next_symbol: NDArray, next_weight: NDArray, points: int) -> NDArray:
    """`mass` with the tagged user moved into the next period."""
    result = np.zeros((len(mass), points))
    for state in range(len(mass)):
        for tag in range(mass.shape[1]):
            result[state, next_symbol[tag]] += (1 - next_weight[tag]) * mass[state, tag]
            if next_weight[tag]:
                result[state, next_symbol[tag] + 1] += next_weight[tag] * mass[state, tag]
    return result


@jit
def _join(members: NDArray, ranks: NDArray, symbols: int) -> tuple[NDArray, NDArray]:
    size, others = members.shape
    states, alike = np.empty((size, symbols), np.int32), np.ones((size, symbols), np.int16)
    whole = np.empty(others + 1, np.int64)
    for state in range(size):
        for tag in range(symbols):
            for place in range(others):
                whole[place] = members[state, place]
                alike[state, tag] += whole[place] == tag
            whole[others] = tag
            states[state, tag] = rank(ranks, whole)
    return states, alike
