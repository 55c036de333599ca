"""Mixes controllers on one grid into a stationary randomised one.

An *occupation* is the long-run share of time of each pair of state and action. A policy that draws its action
in each state in proportion to a mixture of occupations has that very mixture as its own, and so the
mixture of their costs. It randomises only where the policies meet and disagree.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.controller import Controller, Lotteries
from aoi_solvers.ages.evaluation import Evaluated
from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.tables import AgeTables


class Occupation(NamedTuple):
    states: NDArray  # side state times the grid's points, plus the point
    phases: NDArray
    actions: NDArray
    shares: NDArray


def occupation_of(evaluated: Evaluated) -> Occupation:
    reachable, recurrent = evaluated.reachable, evaluated.ages.classes >= 0
    nodes, actions, shares = reachable.action_shares(evaluated.ages.occupancy * recurrent)
    nodes, actions, shares = nodes[shares > 0], actions[shares > 0], shares[shares > 0]
    states = reachable.sides[nodes] * evaluated.controller.grid.size + reachable.points[nodes]
    return Occupation(states, reachable.phases[nodes].astype(np.int16), actions, shares)


def mixed_controller(usual: Controller, occupations: Sequence[Occupation], shares: NDArray) -> Controller:
    """The controller for a mixture of occupations. In states that none of them visits it acts as `usual`."""
    parts = [
        each._replace(shares=each.shares * share)
        for each, share in zip(occupations, shares, strict=True)
        if share > 0
    ]
    states, phases, actions, time = (np.concatenate(column) for column in zip(*parts, strict=True))
    radix = int(actions.max()) + 1
    pairs, pair_of = np.unique(states * radix + actions, return_inverse=True)
    pair_states, pair_actions = np.divmod(pairs, radix)
    visited, first_pair, counts = np.unique(pair_states, return_index=True, return_counts=True)
    decisions = usual.decisions.copy()
    decisions.flat[visited] = pair_actions[first_pair]

    disputed = counts > 1
    if not disputed.any():
        return Controller(usual.grid, decisions)
    rows = np.arange(disputed.sum())
    decisions.flat[visited[disputed]] = ~rows
    alternatives = np.minimum(np.arange(counts.max()), counts[disputed, None] - 1)  # filled up with the last
    lottery_actions = pair_actions[first_pair[disputed, None] + alternatives].astype(np.int32)

    in_dispute = decisions.flat[states] < 0
    row = ~decisions.flat[states[in_dispute]]
    by_phase = np.zeros((len(rows), usual.grid.phases, counts.max()))
    np.add.at(
        by_phase, (row, phases[in_dispute], pair_of[in_dispute] - first_pair[disputed][row]), time[in_dispute]
    )
    means = _normalised(by_phase.sum(1))
    by_phase = np.where(by_phase.any(2, keepdims=True), by_phase, means[:, None])
    return Controller(
        usual.grid, decisions, lotteries=Lotteries(lottery_actions, _normalised(by_phase), means)
    )


def uniform_mixture(controllers: Sequence[Controller]) -> Controller:
    """The controller that follows one of these deterministic ones, drawn afresh in every slot."""
    grid, alternatives = controllers[0].grid, np.stack([each.decisions for each in controllers], -1)
    decisions, disputed = controllers[0].decisions.copy(), np.ptp(alternatives, -1) > 0
    decisions[disputed] = ~np.arange(disputed.sum())
    chances = np.full((disputed.sum(), grid.phases, len(controllers)), 1 / len(controllers))
    return Controller(
        grid, decisions, lotteries=Lotteries(alternatives[disputed], chances, chances[:, 0].copy())
    )


def uniform_controller(tables: AgeTables, grid: AgeGrid | None = None) -> Controller:
    """The controller that draws evenly among a side state's actions. Each must have its own action set."""
    set_start = tables.choices.set_start
    counts = np.diff(set_start)[:, None]
    places = np.arange(counts.max())
    actions = (set_start[:-1, None] + np.minimum(places, counts - 1)).astype(np.int32)
    chances = np.where(places < counts, 1 / counts, 0.0)
    grid = grid or AgeGrid.full([1] * tables.users)
    decisions = np.repeat(~np.arange(tables.sides, dtype=np.int32)[:, None], grid.size, 1)
    lotteries = Lotteries(actions, np.repeat(chances[:, None], grid.phases, 1), chances)
    return Controller(grid, decisions, lotteries=lotteries)


def _normalised(weights: NDArray) -> NDArray:
    return weights / weights.sum(-1, keepdims=True)
