"""Outcomes conditioned on an event in every slot, for importance sampling of long rare stretches."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.tables import AgeTables, Outcomes


def condition_outcomes(tables: AgeTables, likelihoods: NDArray) -> tuple[Outcomes, NDArray]:
    """The outcomes given an event with these `likelihoods` by outcome, and its probability by state-action.

    A state-action in which the event is impossible keeps its outcomes.
    """
    outcomes, probabilities = tables.outcomes, tables.expected(likelihoods.astype(float))
    divisors = probabilities.repeat(np.diff(outcomes.start))
    conditional = np.divide(
        outcomes.chance * likelihoods, divisors, out=outcomes.chance.copy(), where=divisors > 0
    )
    return outcomes._replace(chance=conditional), probabilities


def condition_on_failure(
    tables: AgeTables, users: Sequence[int], likelihoods: NDArray | float = 1.0
) -> tuple[Outcomes, NDArray]:
    """As `condition_outcomes`, and also given that none of `users` is delivered."""
    success = tables.outcomes.success.copy()
    outcomes, probabilities = condition_outcomes(tables, likelihoods * (1 - success[:, users]).prod(1))
    success[:, users] = 0
    return outcomes._replace(success=success), probabilities
