"""Every solver, as a fixture, so that one suite runs on them all."""

from functools import partial

import pytest

from aoi_solvers import policy_iteration, relative_value_iteration, value_iteration


def by_values(mdp, discount=None, **options):
    if discount is None:
        return relative_value_iteration(mdp, **options)
    return value_iteration(mdp, discount, **options)


SOLVERS = {
    "value iteration": by_values,
    "plain value iteration": partial(by_values, accelerate=False),
    "policy iteration": policy_iteration,
    "modified policy iteration": partial(policy_iteration, sweeps=5),
}


@pytest.fixture(params=SOLVERS, scope="session")
def solve(request):
    """solve(mdp, discount=None, **options)"""
    return SOLVERS[request.param]
