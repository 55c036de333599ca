"""Restricts the solver to one of its methods, since a small model otherwise always takes the first."""

from contextlib import contextmanager

import pytest

from aoi_solvers.ages import optimum

METHODS = {
    "full": optimum.solve_on_full_grids,
    "sliding": optimum.solve_on_sliding_grids,
    "fixed": optimum.solve_on_fixed_grids,
}


@contextmanager
def use_method(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(optimum, "METHODS", (METHODS[name],))
        yield


def solve_both_ways(solve):
    """The results of `solve()` by default, and on the sliding grids that large models take."""
    default = solve()
    with use_method("sliding"):
        return default, solve()
