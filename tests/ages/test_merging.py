"""Merged tables never promise less than the real ones, and the solver finds the same optimum on them."""

from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noma_aoi as na
from aoi_solvers import relative_value_iteration, value_iteration
from aoi_solvers.ages.controller import Controller
from aoi_solvers.ages.cost import AgeCost, UserCosts
from aoi_solvers.ages.merging import problem as merged_problem
from aoi_solvers.ages.merging.hierarchy import hierarchy_of
from aoi_solvers.ages.merging.tables import Merging
from aoi_solvers.ages.merging.unmerging import unmerged
from aoi_solvers.ages.optimum import optimise
from aoi_solvers.ages.problem import Problem
from aoi_solvers.ages.refinement import Resources
from tests.ages.random_tables import capped, dense_mdp, random_histories
from tests.methods import use_method

SEEDS = st.integers(0, 10**6)
SMALL = {"distances": (1.5, 2.5), "power_levels": 12, "max_rounds": 3}


@contextmanager
def merging(always):
    """Merge tables of any size and never go back to the full ones, or else merge none."""
    with use_method("sliding"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(merged_problem, "MERGED_STATE_ACTIONS", 0 if always else np.inf)
        patch.setattr(merged_problem, "TOP_SHARE", 1)
        patch.setattr(merged_problem, "LAST_GRID_BACKUPS", np.inf)
        patch.setattr(merged_problem, "MOST_SHARE", np.inf)
        yield


def solved(tables, costs, discount, tol):
    with merging(True):
        return optimise(Problem(tables, costs, discount, Resources(1e9, 20)), tol)


def test_each_level_forgets_one_slot():
    hierarchy = hierarchy_of(random_histories(0, 2, grouped=False))
    assert [level.size for level in hierarchy.sides] == [level.size for level in hierarchy.sets] == [9, 3, 1]
    levels = hierarchy_of(na.HarqNetwork(snr_db=14, **SMALL).system.model.tables).sides
    assert len(levels) == 3 and levels[-1].size == 3**2  # only the users' rounds are left


@given(SEEDS, st.integers(1, 2), st.booleans())
def test_any_merging_has_an_optimum_no_higher_and_keeping_all_changes_nothing(seed, users, grouped):
    rng, tables, caps = np.random.default_rng(seed), random_histories(seed, users, grouped), [4] * users
    hierarchy = hierarchy_of(tables)

    def optimum(own):
        return value_iteration(dense_mdp(own, capped(caps), caps), 0.9, tol=1e-10).values[0]

    def merged(share):
        parents = hierarchy.side_parents, hierarchy.set_parents
        sides, sets = ((each == np.arange(len(each))) | (rng.random(len(each)) < share) for each in parents)
        sides[0] = True
        return Merging(tables, hierarchy, sides, sets).tables

    real = optimum(tables)
    assert optimum(merged(0)) < real and optimum(merged(0.6)) <= real + 1e-8
    assert optimum(merged(1)) == pytest.approx(real, rel=1e-9)


@settings(max_examples=30)
@given(SEEDS, st.integers(1, 3), st.booleans(), st.sampled_from([1.0, 0.9]))
def test_capped_optima_match_dense_matrices(seed, users, grouped, discount):
    tables, caps = random_histories(seed, users, grouped), [4] * users
    mdp, found = dense_mdp(tables, capped(caps), caps), solved(tables, capped(caps), discount, 1e-9)
    if discount == 1:
        exact = relative_value_iteration(mdp, tol=1e-10).gain
    else:
        exact = value_iteration(mdp, discount, tol=1e-9).values[0]
    assert found.policy.controller.shared_rows is not None and found.limit is None
    assert (found.lower, found.upper) == pytest.approx((exact, exact), rel=1e-8)


@settings(max_examples=25)
@given(SEEDS, st.integers(1, 3), st.booleans(), st.sampled_from([1.0, 0.9]), st.sampled_from([1e-3, 1e-6]))
def test_unbounded_intervals_meet_those_of_the_full_tables(seed, users, grouped, discount, tol):
    tables, costs = random_histories(seed, users, grouped), UserCosts((AgeCost(),) * users)
    found, plain = (
        solved(tables, costs, discount, tol),
        optimise(Problem(tables, costs, discount, Resources(1e9, 20)), tol),
    )
    assert found.limit is None and found.upper - found.lower <= tol * found.lower
    assert max(found.lower, plain.lower) <= min(found.upper, plain.upper) * (1 + 1e-9)


def test_tables_in_which_a_delivery_may_harm_are_not_merged():
    tables = random_histories(0, 2, grouped=False)
    stale = replace(tables, outcomes=tables.outcomes._replace(fresh_ages=tables.outcomes.fresh_ages + 2))
    after_nack = na.HarqNetwork(snr_db=14, scheme="after-nack", **SMALL).system.model.tables
    with merging(True):
        assert merged_problem.coarsest_merging(tables)
        assert merged_problem.coarsest_merging(stale) is merged_problem.coarsest_merging(after_nack) is None


def test_merged_tables_that_come_near_the_full_ones_give_way_to_them():
    tables, costs = random_histories(0, 2, grouped=True), UserCosts((AgeCost(),) * 2)
    merged = solved(tables, costs, 1.0, 1e-4)
    with merging(True), pytest.MonkeyPatch.context() as patch:
        patch.setattr(merged_problem, "MOST_SHARE", 0)
        full = optimise(Problem(tables, costs, 1.0, Resources(1e9, 20)), 1e-4)
    assert merged.policy.controller.shared_rows is not None and full.policy.controller.shared_rows is None
    assert full.limit is None and max(full.lower, merged.lower) <= min(full.upper, merged.upper)


def test_tables_that_may_not_grow_leave_true_bounds_and_say_why(monkeypatch):
    model = na.HarqNetwork(snr_db=7, age_cap=6, **SMALL).system.model
    exact = solved(model.tables, model.age_costs, 1.0, 1e-6)
    with merging(True):
        coarsest = merged_problem.coarsest_merging(model.tables).tables
    usual = merged_problem.MergedProblem.max_points

    def max_points(problem, itemsize):  # the memory holds the coarsest tables, and nothing more
        return usual(problem, itemsize) if problem.tables.state_actions <= coarsest.state_actions else 0

    monkeypatch.setattr(merged_problem.MergedProblem, "max_points", max_points)
    found = solved(model.tables, model.age_costs, 1.0, 1e-6)
    assert exact.limit is None and found.limit == "memory"
    assert found.lower < exact.lower <= exact.upper < found.upper < np.inf


@dataclass(frozen=True, kw_only=True)
class Beam(na.Model):
    """A beam points in one of eight directions, and delivers better where it has pointed lately."""

    users = 2

    def start(self):
        return (0, 0, 0, 0)

    def actions(self, past):
        return range(8)

    def outcomes(self, past, beam):
        gain = 0.3 + sum(0.28 * 0.6**ago / (1 + abs(old - beam)) for ago, old in enumerate(past))
        yield na.Outcome(1, (beam, *past[:-1]), [gain / (1 + 0.3 * (beam - place) ** 2) for place in (0, 7)])


def test_a_large_model_of_ones_own_is_merged_unasked(tmp_path):
    net = Beam()
    best = na.solve(net)
    with merging(False):
        plain = na.solve(net)
    assert len(best.policy.controller.decisions) < 0.1 * len(plain.policy.controller.decisions)
    assert best.converged and max(best.lower, plain.lower) <= min(best.upper, plain.upper)
    best.save(tmp_path / "best.npz")
    assert na.evaluate(net, na.load(tmp_path / "best.npz")).aoi == pytest.approx(best.upper, rel=1e-9)


@pytest.fixture(scope="module")
def both():
    """A downlink's solution on merged tables, and on the full ones."""
    solutions = []
    for always in True, False:
        with merging(always):
            solutions.append(na.solve(na.HarqNetwork(snr_db=7, **SMALL), tol=1e-3))
    return solutions


def test_a_merged_policy_is_evaluated_simulated_and_saved_like_any_other(both, tmp_path):
    best, plain = both
    assert len(best.policy.controller.decisions) < 0.7 * len(plain.policy.controller.decisions)
    assert max(best.lower, plain.lower) <= min(best.upper, plain.upper)
    best.save(tmp_path / "best.npz")
    loaded = na.load(tmp_path / "best.npz")
    assert na.evaluate(best.net, loaded.policy).aoi == pytest.approx(best.upper, rel=1e-9)
    assert na.simulate(best.net, loaded.policy, slots=300_000, seed=1).aoi == pytest.approx(
        best.upper, rel=0.01
    )


def test_a_merged_policy_takes_an_allowed_action_in_every_side_state(both):
    policy, rng = both[0].policy, np.random.default_rng(0)
    tables = policy.model.tables
    sides = np.arange(tables.sides).repeat(5)
    actions = policy.decisions(sides, rng.integers(3, 12, (len(sides), tables.users)))
    assert all(action in tables.offered(side) for side, action in zip(sides, actions, strict=True))


def test_a_poor_policy_loses_as_much_against_a_merged_optimum(both):
    merged, plain = (na.validate("max-weight", each, slots=20_000) for each in both)
    assert merged.agreement == pytest.approx(plain.agreement, abs=0.02) and plain.agreement < 0.9
    assert merged.worst.loss.max() == pytest.approx(plain.worst.loss.max(), rel=0.05)
    assert na.validate(both[0].policy, both[0], slots=20_000).agreement > 0.999


def test_values_for_all_side_states_are_thinned_to_fit_or_else_left_out(both):
    model, controller = both[0].policy.model, both[0].policy.controller
    whole, thinned, none = (
        unmerged(
            model.tables, model.age_costs, controller, model.tables.nbytes + 20 * model.tables.sides * points
        )
        for points in (1e6, 40, 15)
    )
    assert whole.grid.shape == controller.grid.shape and thinned.grid.size <= 40 and none is None


@pytest.mark.parametrize(
    "change",
    [lambda rows: rows - 1, lambda rows: rows[1:], lambda rows: 2 * rows, lambda rows: np.roll(rows, 1)],
)
def test_damaged_rows_are_refused(both, change):
    policy = both[0].policy
    arrays = policy.controller.arrays()
    with pytest.raises(ValueError, match="not valid|not allowed"):
        Controller.restore(policy.model.tables, arrays | {"shared_rows": change(arrays["shared_rows"])})


@use_method("sliding")
def test_the_tables_go_on_growing_on_later_grids():
    net = na.HarqNetwork(snr_db=12, distances=(1.5, 2.2), max_rounds=4, weights=(0, 1))
    steps = []
    best = na.solve(net, tol=1e-6, effort=0.01, progress=steps.append)
    assert best.converged and best.policy.controller.shared_rows is not None and len(steps) < 100
