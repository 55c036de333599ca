"""The models that every solver is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from aoi_solvers import TabularMDP


@dataclass(frozen=True)
class Case:
    build: Callable[[], TabularMDP]
    damp: bool  # whether the peers are faster on 0.9 P + 0.1 I
    network: dict[str, Any] | None = None  # parameters of the HarqNetwork, for the structured path
    known_gain: float | None = None  # from a separate implementation, to seven decimals


def harq_mdp(parameters: dict[str, Any]) -> TabularMDP:
    from noma_aoi import HarqNetwork

    return HarqNetwork(**parameters).mdp()


def harq(known_gain: float | None = None, **parameters: Any) -> Case:
    return Case(partial(harq_mdp, parameters), True, parameters, known_gain)


def random_mdp(states: int, actions: int, successors: int) -> TabularMDP:
    """Uniform costs, and a uniform distribution on successors drawn from all the states."""
    rng = np.random.default_rng(0)
    pairs = states * actions
    chances = rng.dirichlet(np.ones(successors), pairs)
    columns = rng.integers(states, size=chances.size)
    rows = sparse.csr_matrix((chances.ravel(), columns, np.arange(pairs + 1) * successors), (pairs, states))
    rows.sum_duplicates()
    return TabularMDP.from_rows(rows, rng.random((states, actions)), np.ones((states, actions), bool))


def forest(states: int) -> TabularMDP:
    """pymdptoolbox's example: wait, at a 10% risk of fire, or cut."""
    ages = np.arange(states)

    def move(to: np.ndarray) -> sparse.csr_matrix:
        return sparse.csr_matrix((np.ones(states), (ages, to)), (states, states))

    rewards = np.zeros((states, 2))
    rewards[1:, 1], rewards[-1] = 1, (4, 2)
    cut = move(0 * ages)
    return TabularMDP([0.9 * move(np.minimum(ages + 1, states - 1)) + 0.1 * cut, cut], -rewards)


TWO_USERS: dict[str, Any] = {"snr_db": 6, "distances": (1.5, 3)}
CASES = {
    "B": harq(4.3695902, **TWO_USERS, age_cap=40),
    "C": harq(2.1295780, snr_db=14, distances=(1.5, 2.25, 3), power_levels=12, age_cap=10),
    "random-tall": Case(partial(random_mdp, 200_000, 4, 3), False),
    "random-wide": Case(partial(random_mdp, 10_000, 40, 10), False),
    "forest": Case(partial(forest, 500_000), False, known_gain=-9 / 19),
}
SCALING = {f"cap-{cap}": harq(**TWO_USERS, age_cap=cap) for cap in (8, 16, 32, 64)}
