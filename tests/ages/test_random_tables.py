"""The age solver on random tables, against dense matrices and a linear programme."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aoi_solvers import ModelError, relative_value_iteration, value_iteration
from aoi_solvers.ages import restriction
from aoi_solvers.ages.backups import independent, interface, tiles
from aoi_solvers.ages.backups.independent import IndependentBackup
from aoi_solvers.ages.backups.mixture import MixtureBackup
from aoi_solvers.ages.cost import AgeCost, UserCosts
from aoi_solvers.ages.evaluation import Evaluator
from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.optimum import optimise
from aoi_solvers.ages.planning import Grids
from aoi_solvers.ages.problem import Problem
from aoi_solvers.ages.refinement import Infeasible, Resources
from aoi_solvers.ages.relaxation import GridRelaxation
from aoi_solvers.ages.tables import AgeTables, Choices, Outcomes, starts_of
from aoi_solvers.threads import limited_to
from tests.ages.random_tables import (
    by_linear_programme,
    capped,
    dense_mdp,
    dense_rows,
    random_groups,
    random_tables,
)
from tests.methods import solve_both_ways, use_method

SEEDS = st.integers(0, 10**6)
FAR = 36  # a cap that no longer matters when every success is at least 0.5


def problem(tables, costs=None, discount=1.0):
    return Problem(tables, costs or UserCosts((AgeCost(),) * tables.users), discount, Resources(1e9, 20))


def random_grid(rng, users, exact_to, most_cells):
    steps = [rng.integers(1, 8, rng.integers(0, most_cells)) for _ in range(users)]
    starts = (np.cumsum([1] * exact_to + ([1, *own] if len(own) else [])) for own in steps)
    return AgeGrid(tuple(starts), int(rng.integers(0, 7)))


@given(SEEDS, st.integers(1, 3), st.booleans(), st.sampled_from([1.0, 0.9]))
def test_capped_optima_match_dense_matrices(seed, users, grouped, discount):
    tables = random_groups(seed, users, needs=seed % 2) if grouped else random_tables(seed, users, 5)
    caps = np.random.default_rng(seed).integers(3, 6, users)
    mdp = dense_mdp(tables, capped(caps), caps)
    if discount == 1:
        exact = relative_value_iteration(mdp, tol=1e-10).gain
        assert by_linear_programme(tables, capped(caps), caps) == pytest.approx(exact, rel=1e-7)
    else:
        exact = value_iteration(mdp, discount, tol=1e-9).values[0]
    for found in solve_both_ways(lambda: optimise(problem(tables, capped(caps), discount), 1e-9)):
        assert (found.lower, found.upper) == pytest.approx((exact, exact), rel=1e-8)


def check_that_the_backups_agree(rng, tables, grid, dtype, threads=1):
    slopes = rng.random((tables.sides, tables.users))
    landings = grid.landings(grid.ages(1), grid.ages(2), tables.outcomes.fresh_ages)
    start, action_costs = (
        rng.random((tables.sides, grid.size)).astype(dtype),
        tables.action_costs[:, 0].astype(dtype),
    )
    results = []
    for kind in IndependentBackup, MixtureBackup:
        with pytest.MonkeyPatch.context() as patch, limited_to(threads):
            patch.setattr(interface, "THREADED_UPDATES", 0)
            own, values = kind(tables, grid.shape, slopes, dtype), start.copy()
        decisions = own.decide(values, own.prepare(landings), action_costs)
        own.update(values, own.prepare(landings), action_costs, start[0], 0.9, 0.25)
        results.append((values, decisions))
    assert np.abs(results[0][0] - results[1][0]).max() <= 100 * np.finfo(dtype).eps
    assert np.mean(results[0][1] != results[1][1]) <= (1e-3 if dtype is np.float32 else 0)


@given(SEEDS, st.integers(1, 6), st.sampled_from([np.float64, np.float32]), st.integers(1, 3))
def test_the_two_backups_agree_on_any_number_of_threads(seed, users, dtype, threads):
    rng, tables = np.random.default_rng(seed), random_groups(seed, users)
    check_that_the_backups_agree(rng, tables, random_grid(rng, users, 3, 12 // users), dtype, threads)


@pytest.mark.parametrize("shape", [(13, 4, 5), (7, 15, 3, 6), (8, 7, 9, 3, 3)])
def test_the_two_backups_agree_on_a_grid_of_several_tiles(monkeypatch, shape):
    monkeypatch.setattr(independent, "TILE_BYTES", 0)
    assert len(tiles.tiles_of(shape[:-2], 0).origins) > 2
    rng = np.random.default_rng(0)
    grid = AgeGrid(tuple(np.cumsum([1, 1, 1, *rng.integers(1, 8, cells - 3)]) for cells in shape), 5)
    for seed, dtype in enumerate([np.float64, np.float32]):
        check_that_the_backups_agree(rng, random_groups(seed, len(shape)), grid, dtype)


@pytest.mark.parametrize("members", [33, 64, 100])
def test_the_two_backups_agree_on_a_group_that_is_cut_into_jobs(members):
    assert members > independent.MOST_SETS
    rng, tables = np.random.default_rng(members), with_a_large_group(members)
    check_that_the_backups_agree(rng, tables, random_grid(rng, 3, 3, 4), np.float64, threads=2)


def with_a_large_group(members, users=3):
    """Each side state offers an action set of its own, and all of those move alike."""
    rng, ages = np.random.default_rng(0), np.ones((members, users), np.int64)
    next_side = np.tile(rng.integers(0, members, 3, np.int32), members)
    count = len(next_side)
    outcomes = Outcomes(
        np.arange(count + 1, dtype=np.int32),
        np.ones(count),
        next_side,
        rng.random((count, users)),
        next_side.astype(np.uint16),
        ages,
    )
    choices = Choices.unshared(np.full(members, 3), users)._replace(delivered_age=ages)
    return AgeTables(np.ones(users), choices, outcomes, rng.random((count, 1)), starts_of([members]))


@pytest.mark.parametrize("seed, caps", [(1, (13, 3, 4)), (5, (7, 8, 3, 3))])
def test_a_backup_of_several_tiles_keeps_to_the_offers_that_are_open(monkeypatch, seed, caps):
    monkeypatch.setattr(independent, "TILE_BYTES", 0)
    tables, grid = random_groups(seed, len(caps), needs=True), AgeGrid.full(caps)
    assert tables.choices.offer_needs.any()
    values, action_costs = (
        np.random.default_rng(0).random((tables.sides, grid.size)),
        tables.action_costs[:, 0],
    )
    state, action, rows, age_costs = dense_rows(tables, capped(caps), caps)
    expected = np.full(values.size, np.inf)
    np.minimum.at(expected, state, age_costs[state] + action_costs[action] + rows @ values.ravel())

    backup = IndependentBackup(tables, caps, np.zeros((tables.sides, len(caps))), np.float64)
    landings = backup.prepare(grid.landings(grid.starts, grid.starts, tables.outcomes.fresh_ages))
    backup.update(values, landings, action_costs.copy(), age_costs[: grid.size])
    assert values.ravel() == pytest.approx(expected, rel=1e-12)


@settings(max_examples=15)
@given(SEEDS, st.integers(1, 2), st.booleans())
def test_intervals_from_any_grids_hold_the_optimum_at_a_far_cap(seed, users, mixed_costs):
    rng, tables = np.random.default_rng(seed), random_tables(seed, users, 8, least_success=0.5)
    costs = UserCosts(((AgeCost((0.0, 0.0, 1.0, 4.0), 0.5) if mixed_costs else AgeCost()), AgeCost())[:users])
    far = relative_value_iteration(dense_mdp(tables, costs, [FAR] * users), tol=1e-10).gain
    for best in solve_both_ways(lambda: optimise(problem(tables, costs), 1e-6)):
        assert best.limit is None and best.lower - 1e-7 <= far <= best.upper + 1e-7
    for dtype in np.float64, np.float32:
        grid = random_grid(rng, users, 4 if mixed_costs else 2, 5)
        counters = replace(random_grid(rng, users, 2, 5), period=int(rng.integers(1, 9)))
        grids, own = Grids(grid, counters if seed % 3 else None), problem(tables, costs)
        relaxation = GridRelaxation(own, grids, np.zeros((tables.sides, grid.size), dtype), Evaluator(own))
        lower = max(relaxation.sweep()[0] for _ in range(30))
        assert lower - 1e-7 <= far <= relaxation.candidate()[0] + 1e-7


@settings(max_examples=30)
@given(SEEDS, st.integers(1, 3), st.booleans(), st.sampled_from([1.0, 0.9]), st.booleans())
def test_sweeps_on_a_restriction_reach_the_same_optimum(seed, users, grouped, discount, has_cap):
    if grouped:
        tables = random_groups(seed, users, needs=seed % 2)
    else:
        tables = random_tables(seed, users, 8, least_success=0.5)
    costs, tol = (capped([5] * users), 1e-8) if has_cap else (None, 2e-3)
    plain = optimise(problem(tables, costs, discount), tol)
    with use_method("sliding"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(restriction, "RESTRICTING_WORK", 0)
        patch.setattr(restriction, "MOST_SHARE", 1)
        found = optimise(problem(tables, costs, discount), tol)
    assert found.limit is None and plain.limit is None
    assert max(found.lower, plain.lower) <= min(found.upper, plain.upper) * (1 + 1e-9)


@given(SEEDS, st.integers(1, 3), st.booleans())
def test_the_restriction_to_an_optimal_policy_keeps_the_optimum(seed, users, grouped):
    tables = random_groups(seed, users, needs=seed % 2) if grouped else random_tables(seed, users, 8)
    costs = capped([4] * users)
    best = optimise(problem(tables, costs, 0.9), 1e-9)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(restriction, "MOST_SHARE", 1)
        part = restriction.restriction_to(tables, best.policy.controller.decisions)
    assert part.is_kept[best.policy.reachable.decisions[best.policy.reachable.chain.is_slot]].all()
    assert optimise(problem(part.tables, costs, 0.9), 1e-9).upper == pytest.approx(best.upper, rel=1e-8)


@given(SEEDS, st.integers(1, 2), st.booleans(), st.lists(st.floats(0.2, 0.7), min_size=1, max_size=2))
def test_budgets_match_a_linear_programme(seed, users, grouped, limits):
    tables, caps = (random_groups if grouped else random_tables)(seed, users), [6] * users
    at_most = dict(enumerate(limits))
    exact = by_linear_programme(tables, capped(caps), caps, at_most)
    if exact is None:
        with pytest.raises(Infeasible):
            optimise(problem(tables, capped(caps)), 1e-6, at_most)
        return
    for found in solve_both_ways(lambda: optimise(problem(tables, capped(caps)), 1e-6, at_most)):
        assert found.limit is None and found.lower - 1e-7 <= exact <= found.upper + 1e-7
        _, reachable, ages = found.policy
        assert (
            reachable.mean_action_costs(tables, ages.occupancy)[: len(limits)] <= np.add(limits, 1e-8)
        ).all()


@pytest.mark.parametrize(
    "name, change, cause",
    [
        ("next_side", lambda sides: sides + np.int32(5), "next_side out of range"),
        ("chance", lambda chances: chances / 2, "do not sum to 1"),
        ("success", lambda success: success[:-1], "success of shape"),
        ("fresh_ages", lambda ages: ages - 1 - ages.max(), "fresh_ages out of range"),
        ("start", lambda starts: starts.astype(np.int64), "wrong type"),
    ],
)
def test_tables_that_do_not_fit_together_are_refused(name, change, cause):
    tables = random_tables(0, 2)
    with pytest.raises(ModelError, match=cause):
        replace(tables, outcomes=tables.outcomes._replace(**{name: change(getattr(tables.outcomes, name))}))
