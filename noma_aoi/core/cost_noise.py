"""Tells a simulated cost that is over its budget from one that only seems so."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from noma_aoi.core.budgets import over_budget
from noma_aoi.core.results import Evaluation
from noma_aoi.core.sampling import STRATIFIED_NOTE, has_random_sides, sample, start_run
from noma_aoi.core.side_chain import SUFFICIENT_COUNT, SideChain
from noma_aoi.core.sojourns import TableRun
from noma_aoi.core.stratification import compute_jackknife_error

COST_BATCHES = 20  # from which the noise in a simulated cost is estimated
COST_ERROR = 4  # standard errors by which a simulated cost must exceed its budget to count as over it


def exceeded_budgets(
    result: Evaluation, at_most: Mapping[str, float], link_level: bool = False
) -> dict[str, float]:
    """The budgets that a simulated result's costs exceed by more than their noise."""
    assert result.slots
    if not over_budget(result.costs, at_most):
        return {}
    errors = _estimate_cost_errors(result, result.slots, link_level)
    least_costs = {
        name: mean - COST_ERROR * error
        for (name, mean), error in zip(result.costs.items(), errors, strict=True)
    }
    return {name: at_most[name] for name in over_budget(least_costs, at_most)}


def _estimate_cost_errors(result: Evaluation, slots: int, link_level: bool) -> NDArray:
    """The standard error of each named cost, by the method that gave the interval of the AoI."""
    system = result.net.system
    if STRATIFIED_NOTE in result.note:
        run = start_run(system, result.policy, np.random.default_rng(0), link_level)
        if strata := sample(run, slots, system.weights, system.age_costs).strata:
            return compute_jackknife_error(strata.replicates.named_costs)
    run = start_run(system, result.policy, np.random.default_rng(0), link_level)
    totals = [np.zeros(len(result.costs))]
    for batch_count in range(1, COST_BATCHES + 1):
        run.advance(slots // COST_BATCHES)
        totals.append(batch_count * np.array([run.costs()[name] for name in result.costs]))
    errors = np.diff(totals, axis=0).std(0, ddof=1) / np.sqrt(COST_BATCHES)
    if isinstance(run, TableRun) and has_random_sides(run.tables):
        # Any action may be taken in the side states that the run sampled too little.
        fraction, _ = SideChain(run.tables, run.action_counts, slots).compute_unsampled_time(SUFFICIENT_COUNT)
        errors += fraction * np.ptp(run.tables.action_costs, 0) / COST_ERROR
    return errors
