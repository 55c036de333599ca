"""Simulates the uplink, on the access model or on real channels."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.jit import jit
from aoi_solvers.symmetric.bernstein import fill_binomials, workspace
from aoi_solvers.symmetric.grid import NearestSymbols, Tracking, advance_symbol, rank
from aoi_solvers.symmetric.slot import Pricing, priced_probability
from noma_aoi.core.errors import InputError
from noma_aoi.sgf.access import AccessModel
from noma_aoi.sgf.ladders import distinct, longest_first
from noma_aoi.sgf.parameters import OUTAGE, Ladders
from noma_aoi.sgf.physical import Slots, batch_size, draw_slots
from noma_aoi.sgf.policies import AgeIndependentPolicy, FunctionPolicy, SgfPolicy, checked
from noma_aoi.sgf.receiver import Link, make_link
from noma_aoi.sgf.solved import GridPolicy
from noma_aoi.sgf.step import Access, access_step, link_step, make_access

DELIVERED, DECODED, RATE, SERVED, LEVELS, LOST = TOTALS = range(6)  # the totals of a run
REMEMBERED = 2**18  # states in which a batched policy's answer is kept, since one state costs as much as many
QUANTILES = 1024  # enough that a search for a side state mostly ends where it starts


class SgfRun:
    """Solved policies and those that ignore the ages run in compiled code; others are called slot by slot."""

    def __init__(
        self, model: AccessModel, policy: SgfPolicy, rng: np.random.Generator, link_level: bool
    ) -> None:
        self.model, net = model, model.net
        self.net = net
        if link_level and net.ladders is not None:
            raise InputError(
                "The link level draws real channels, so it cannot use given ladders: leave them out."
            )
        self.policy, self._rng, self._link_level = policy, rng, link_level
        self._rules = (None, make_link(net)) if link_level else (make_access(model), None)
        self._ages, self._symbols = np.ones(net.users, np.int64), np.zeros(net.users, np.int64)
        self._slots, self._totals = 0, np.zeros(len(TOTALS))
        self._sides: dict[Ladders, int] = {}  # at the link level, in order of appearance
        self._table = np.zeros((0, 0, 0))  # [phase, waiting, side]: an age-independent policy's probability
        self._known = np.zeros((0, 0), bool)  # [phase, waiting]
        self._probability: Callable[..., float] = policy.probability
        if not isinstance(policy, FunctionPolicy):  # a function may be random
            self._probability = lru_cache(REMEMBERED)(policy.probability)

    def advance(self, slots: int) -> NDArray:
        trace = np.empty((slots, self.net.users), np.int64)
        size = batch_size(self.net, self.net.users) if self._link_level else max(slots, 1)
        for first in range(0, slots, size):
            part = trace[first : first + size]
            radio, sides, seen = self._draw(len(part))
            draws = self._rng.random(part.shape)
            if isinstance(self.policy, GridPolicy):
                self._follow_grid(self.policy, radio, sides, seen, draws, part)
            elif isinstance(self.policy, AgeIndependentPolicy):
                self._follow_table(self.policy, radio, sides, seen, draws, part)
            else:
                self._call_policy(radio, sides, seen, draws, part)
            self._slots += len(part)
        return trace

    def _draw(self, slots: int) -> tuple[Slots, NDArray, NDArray]:
        """The slots, the side state of each, and the ladders in each side state."""
        if self._link_level:
            radio = draw_slots(self.net, self._rng, slots, self.net.users)
            found, places = distinct(longest_first(radio.ladders))
            sides = np.array([self._sides.setdefault(side, len(self._sides)) for side in found])[places]
            self._totals[SERVED] += (radio.budgets >= 0).sum()
            self._totals[LEVELS] += radio.ladders.sum()
            return radio, sides, np.array(list(self._sides))
        distribution, sides = self.model.distribution, np.zeros(slots, np.int64)
        if len(distribution.chances) > 1:
            sides = _draw_sides(distribution.chances.cumsum(), self._rng.random(slots))
        no_gains, no_budgets = np.zeros((0, 0, 0)), np.zeros((0, 0))
        ladders = longest_first(distribution.ladders) if self.model.is_link else distribution.ladders
        return Slots(no_gains, no_gains, no_budgets, ladders), sides, distribution.ladders

    def _follow_grid(
        self, policy: GridPolicy, radio: Slots, sides: NDArray, seen: NDArray, draws: NDArray, trace: NDArray
    ) -> None:
        tables, outage, places = policy.solved_for.slots_for(
            seen if self.net.sees_levels else None, len(seen)
        )
        _follow_grid(
            *self._rules, radio, sides, draws, self._ages, trace, self._totals, self._slots % self.net.period,
            policy.grid.tracking, policy.costs_to_go, policy.pricing, tables, outage, places,
            self._symbols, self._rng, policy.grid.nearest_symbols if policy.reads_nearest_ages else None,
        )  # fmt: skip

    def _follow_table(
        self,
        policy: AgeIndependentPolicy,
        radio: Slots,
        sides: NDArray,
        seen: NDArray,
        draws: NDArray,
        trace: NDArray,
    ) -> None:
        """The table is filled a row at a time, as the run first needs it."""
        net, slot = self.net, 0
        if self._table.shape[2] != len(seen):
            self._known = np.zeros((net.period if policy.reads_phase else 1, net.users + 1), bool)
            self._table = np.zeros((*self._known.shape, len(seen)))
        while True:
            slot, phase, waiting = _follow_table(
                *self._rules, radio, sides, draws, self._ages, trace, self._totals,
                (self._slots + slot) % net.period, net.period, slot, self._table, self._known,
            )  # fmt: skip
            if slot == len(trace):
                return
            count, ladders = (len(seen), seen) if net.sees_levels else (1, None)
            row = policy.choose(np.full(count, phase), np.full(count, waiting), ladders)
            self._table[phase, waiting], self._known[phase, waiting] = checked(row, count), True

    def _call_policy(
        self, radio: Slots, sides: NDArray, seen: NDArray, draws: NDArray, trace: NDArray
    ) -> None:
        net, ages, (access, link) = self.net, self._ages, self._rules
        shown = [tuple(row) if net.sees_levels else None for row in seen.tolist()]
        for slot, side in enumerate(sides.tolist()):
            phase = (self._slots + slot) % net.period
            capped = ages if net.age_cap is None else np.minimum(ages, net.age_cap)
            p = self._probability(phase, tuple(sorted(capped.tolist())), shown[side])
            _step(access, link, radio, slot, side, p, phase, draws, ages, trace, self._totals)

    def costs(self) -> Mapping[str, float]:
        totals = self._totals.tolist()
        if not self._link_level:
            return {OUTAGE: totals[LOST] / max(self._slots, 1)}
        return {OUTAGE: max(1 - totals[DECODED] / totals[SERVED], 0.0) if totals[SERVED] else 0.0}

    def details(self) -> Mapping[str, Any]:
        means = (self._totals / max(self._slots, 1)).tolist()
        if not self._link_level:
            return self.model.details(means[DELIVERED], means[LOST])
        return self.model.traffic(means[DELIVERED], means[DECODED], means[LEVELS]) | {
            "shannon_rate": means[RATE],
            **self.costs(),
        }


@jit
def _draw_sides(cumulative: NDArray, draws: NDArray) -> NDArray:
    """Inverts the distribution, starting each search from a table of its quantiles."""
    starts, sides = np.zeros(QUANTILES, np.int64), np.empty(len(draws), np.int64)
    for cell in range(1, len(starts)):
        starts[cell] = starts[cell - 1]
        while starts[cell] < len(cumulative) - 1 and cumulative[starts[cell]] <= cell / len(starts):
            starts[cell] += 1
    for slot, draw in enumerate(draws):
        side = starts[int(draw * len(starts))]
        while side < len(cumulative) - 1 and cumulative[side] <= draw:
            side += 1
        sides[slot] = side
    return sides


@jit(allocates=False)
def _step(
    access: Access | None, link: Link | None, radio: Slots, slot: int, side: int, p: float, phase: int,
    draws: NDArray, ages: NDArray, trace: NDArray, totals: NDArray,
) -> None:  # fmt: skip
    """`radio.ladders` is by side state for the access model, and by slot for the link."""
    if access is not None:
        delivered, outage = access_step(access, radio.ladders[side], p, phase, ages, draws[slot])
        totals[DELIVERED] += delivered
        totals[LOST] += outage
    if link is not None:
        delivered, decoded, rate = link_step(
            link,
            radio.grant_gains[slot],
            radio.free_gains[slot],
            radio.ladders[slot],
            p,
            phase,
            ages,
            draws[slot],
        )
        totals[DELIVERED] += delivered
        totals[DECODED] += decoded
        totals[RATE] += rate
    for user in range(len(ages)):
        trace[slot, user] = ages[user]


@jit(allocates=False)
def _follow_table(
    access: Access | None, link: Link | None, radio: Slots, sides: NDArray, draws: NDArray, ages: NDArray,
    trace: NDArray, totals: NDArray, phase: int, period: int, first: int, table: NDArray, known: NDArray,
) -> tuple[int, int, int]:  # fmt: skip
    """Run from slot `first` to the end, or to a slot whose row is missing. Returns that slot and row."""
    for slot in range(first, len(sides)):
        row, waiting = min(phase, len(table) - 1), 0
        for user in range(len(ages)):
            waiting += ages[user] > phase
        if waiting and not known[row, waiting]:
            return slot, row, waiting
        p = table[row, waiting, sides[slot]]
        _step(access, link, radio, slot, sides[slot], p, phase, draws, ages, trace, totals)
        phase = phase + 1 if phase + 1 < period else 0
    return len(sides), 0, 0


@jit
def _follow_grid(
    access: Access | None, link: Link | None, radio: Slots, sides: NDArray, draws: NDArray, ages: NDArray,
    trace: NDArray, totals: NDArray, phase: int, tracking: Tracking, costs_to_go: NDArray, pricing: Pricing,
    tables: NDArray, outage: NDArray, places: NDArray, symbols: NDArray, rng: np.random.Generator,
    nearest: NearestSymbols | None,
) -> None:  # fmt: skip
    """Reads the `nearest` grid ages, or else tracks them by the rounding of the exact evaluation."""
    users, period = len(ages), len(tracking.delivered_symbol)
    work, binomials, basis = workspace(users + 1), np.empty(users + 1), np.empty(users + 1)
    ordered, waits = symbols.copy(), np.empty(users, np.bool_)
    for slot, side in enumerate(sides):
        waiting = 0
        for user in range(users):
            if nearest is not None:
                cell = np.searchsorted(nearest.first_ages[phase], ages[user], "right") - 1
                symbols[user] = nearest.symbols[phase, cell]
            ordered[user], waits[user] = symbols[user], ages[user] > phase
            waiting += waits[user]
        state = tracking.offsets[phase] + rank(tracking.ranks, ordered)
        fill_binomials(waiting, binomials)
        p = priced_probability(
            tables, outage, places[side], costs_to_go[state], pricing, waiting, binomials, work, basis
        )
        _step(access, link, radio, slot, side, p, phase, draws, ages, trace, totals)
        for user in range(users if nearest is None else 0):
            is_delivered = waits[user] and ages[user] <= phase + 1
            symbols[user] = advance_symbol(tracking, phase, symbols[user], is_delivered, rng)
        phase = phase + 1 if phase + 1 < period else 0
