import tracemalloc
import warnings
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mdptoolbox.mdp import RelativeValueIteration
from scipy.sparse import identity

import noma_aoi as na
from aoi_solvers import relative_value_iteration, value_iteration
from aoi_solvers.ages.evaluation import Evaluator
from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.planning import Grids
from aoi_solvers.ages.problem import Problem
from aoi_solvers.ages.refinement import Resources
from aoi_solvers.ages.relaxation import GridRelaxation
from tests.harq.brute_force import literal_mdp, small_networks
from tests.methods import solve_both_ways

PAIR = na.HarqNetwork(snr_db=6, distances=(1.5, 3), power_levels=6)


def by_pymdptoolbox(mdp, monkeypatch):
    monkeypatch.setattr("mdptoolbox.util.check", lambda *_: None)  # it makes the matrices dense
    matrices, rewards = mdp.to_pymdptoolbox()
    with warnings.catch_warnings(action="ignore"):
        peer = RelativeValueIteration(
            [(m + identity(m.shape[0])).tocsr() / 2 for m in matrices], rewards, 1e-9, 10**5
        )
        peer.run()
    return -peer.average_reward


@settings(max_examples=20)
@given(small_networks(), st.integers(1, 2))
def test_all_solvers_agree_on_capped_networks(net, beyond):
    net = net.replace(age_cap=net.max_rounds + beyond)
    best, literal = (
        na.solve(net, tol=1e-9),
        relative_value_iteration(literal_mdp(net, net.age_cap), tol=1e-9).gain,
    )
    with pytest.MonkeyPatch.context() as monkeypatch:
        peer = by_pymdptoolbox(net.mdp(), monkeypatch)
    explicit = relative_value_iteration(net.mdp(), tol=1e-9).gain
    assert (best.lower, best.upper, explicit, peer) == pytest.approx((literal,) * 4, abs=1e-6)


@pytest.mark.parametrize("users, scheme", [(4, "after-nack"), (5, "at-will"), (5, "after-nack")])
def test_the_kernel_matches_the_matrices_for_many_users(users, scheme):
    distances = np.random.default_rng(users).uniform(1, 3, users)
    net = na.HarqNetwork(
        snr_db=17, distances=distances, power_levels=users**2 // 2 + 5, scheme=scheme, age_cap=3
    )
    assert na.solve(net, 1e-9).aoi == pytest.approx(
        relative_value_iteration(net.mdp(), tol=1e-9).gain, abs=1e-7
    )


@given(small_networks(), st.data())
def test_intervals_from_any_grids_overlap(net, data):
    problem = Problem(net.system.model.tables, net.system.age_costs, 1.0, Resources(1e9, 100))
    best, lowers, uppers = na.solve(net, tol=1e-3), [], []
    for dtype in (np.float64, np.float32):
        widths = [data.draw(st.lists(st.integers(1, 7), max_size=4)) for _ in range(net.users)]
        starts = tuple(np.cumsum([1] * (net.max_rounds + 1) + [1, *own][: 2 * len(own)]) for own in widths)
        grid = AgeGrid(starts, data.draw(st.integers(0, 6)))
        grids = Grids(
            grid, AgeGrid(starts, data.draw(st.integers(1, 6))) if data.draw(st.booleans()) else None
        )
        values = np.zeros((problem.tables.sides, grid.size), dtype)
        relaxation = GridRelaxation(problem, grids, values, Evaluator(problem))
        lowers.append(max(relaxation.sweep()[0] for _ in range(40)))
        uppers.append(relaxation.candidate()[0])
    assert best.converged
    assert max(best.lower, *lowers) <= min(best.upper, *uppers) * (1 + 1e-9)


@pytest.mark.parametrize(
    "changes", [{}, {"scheme": "after-nack"}, {"serve": "any"}, {"max_rounds": 3}], ids=str
)
def test_the_interval_holds_the_optimum_of_a_far_cap(changes):
    net = PAIR.replace(snr_db=9, **changes)
    far = relative_value_iteration(net.replace(age_cap=70).mdp(), tol=1e-9).gain
    for tol in (0.05, 1e-3, 1e-6):
        for best in solve_both_ways(partial(na.solve, net, tol)):
            assert best.lower - 1e-8 <= far <= best.upper + 1e-8 and best.width <= tol


@settings(max_examples=10)
@given(small_networks(), st.sampled_from([0.5, 0.9, 0.99]))
def test_discounted_optimum(net, discount):
    capped = net.replace(age_cap=4)
    exact = value_iteration(literal_mdp(capped, 4), discount, tol=1e-9).values[0]
    best = na.solve(capped, 1e-9, discount=discount)
    assert (best.lower, best.upper) == pytest.approx((exact, exact), rel=1e-7)
    assert na.evaluate(capped, best.policy, discount=discount).aoi == pytest.approx(exact, rel=1e-7)


def test_discounted_optimum_without_a_cap():
    far = value_iteration(PAIR.replace(age_cap=120).mdp(), 0.95, tol=1e-8).values[0]
    best = na.solve(PAIR, 1e-4, discount=0.95)
    assert best.lower - 1e-6 <= far <= best.upper + 1e-6 and best.converged


@pytest.mark.parametrize(
    "objective",
    [
        {"deadline": 5},
        {"penalty": (0, 0, 1, 5, 5, 9), "penalty_slope": 0.2},
        {"penalty": (1, 4, 9, 16, 25, 36), "penalty_slope": 13},
        {"penalty": (0, 3, 5, 6, 6.5, 6.7, 6.8), "penalty_slope": 0.01},
    ],
    ids=str,
)
def test_other_objectives(objective):
    net = PAIR.replace(snr_db=10, power_levels=5, **objective)
    far = relative_value_iteration(literal_mdp(net, 45, net.system.age_costs[0]), tol=1e-9).gain
    for tol in (0.05, 1e-5):
        for best in solve_both_ways(partial(na.solve, net, tol)):
            assert best.lower - 1e-6 <= far <= best.upper + 1e-6 and best.converged


def test_a_steep_penalty_keeps_its_accuracy():
    def solved(rows):
        penalty = 2.0 ** np.arange(1, rows + 1)
        return na.solve(
            PAIR.replace(snr_db=15, power_levels=20, penalty=penalty, penalty_slope=penalty[-1]), 1e-5
        )

    shorter, longer = solved(20), solved(30)
    assert shorter.lower <= longer.upper < shorter.upper * (1 + 1e-4)


@pytest.mark.parametrize("deadline", [3, 40])
def test_a_rare_deadline_is_accurate_in_relative_terms(deadline):
    net = na.HarqNetwork(snr_db=12, distances=(2,), max_rounds=1, deadline=deadline)
    exact, best = net.error_rate(1, [(20, 0)]) ** deadline, na.solve(net)
    assert best.lower <= exact * (1 + 1e-6) and best.upper == pytest.approx(exact, rel=1e-5, abs=0)
    assert best.converged == (deadline == 3)


@pytest.mark.parametrize("snr_db", [-0.5, 0, 0.5])
def test_the_true_aoi_of_a_policy_that_gives_up_is_huge(snr_db):
    best = na.solve(na.HarqNetwork(snr_db=snr_db, distances=(1.5, 2, 3), age_cap=10))
    least = (1 / best.net.system.model.tables.outcomes.success.max(0)).mean()
    assert best.converged and best.true_aoi >= least


def test_a_discounted_optimum_needs_no_long_run():
    assert na.solve(PAIR.replace(snr_db=-10), discount=0.99).aoi == pytest.approx(1 / 0.01**2, rel=1e-3)


def test_a_far_cap_needs_no_full_grid():
    free, capped = (na.solve(na.HarqNetwork(snr_db=20, age_cap=cap)) for cap in (None, 1000))
    assert capped.converged and capped.lower <= free.upper and free.lower <= capped.upper


def test_results_come_in_the_callers_order():
    net = na.HarqNetwork(snr_db=14, distances=(1.5, 2, 3), weights=(3, 1, 2), power_levels=10, age_cap=8)
    shuffled = net.replace(distances=(3, 1.5, 2), weights=(2, 3, 1))
    straight, other = (na.solve(each, 1e-9) for each in (net, shuffled))
    assert other.per_user == pytest.approx(np.array(straight.per_user)[[2, 0, 1]])
    assert np.dot(shuffled.weights, other.per_user) == pytest.approx(other.aoi)


@pytest.mark.parametrize("snr_db", [-10, -5, 0, 3, 5, 40, 60])
def test_extreme_snr_gives_valid_bounds(snr_db):
    net = na.HarqNetwork(snr_db=snr_db)
    best = na.solve(net, effort=0.01)
    assert 1 <= best.lower <= best.upper < np.inf
    assert best.upper <= na.evaluate(net, "fixed-power").aoi * (1 + 1e-9)
    assert na.evaluate(net, best.policy).aoi == pytest.approx(best.upper, rel=1e-9)
    assert best.converged == (snr_db >= 40)
    assert ("A higher snr_db is needed" in best.note) == (snr_db < 40)


@pytest.mark.parametrize(
    "budget, advice", [({"effort": 0.003}, "effort"), ({"memory_gb": 0.15}, "memory_gb")]
)
def test_an_ended_budget_is_reported(budget, advice):
    steps = []
    best = na.solve(na.HarqNetwork(snr_db=12), 1e-5, progress=steps.append, **budget)
    assert not best.converged and advice in best.note
    assert best.lower <= 5.571 and 5.543 <= best.upper
    assert all(a.lower <= b.lower and b.upper <= a.upper for a, b in zip(steps, steps[1:], strict=False))


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_rounds": 6},
        {"power_levels": 5000},
        {"distances": range(1, 41), "power_levels": 900},
        {"deadline": 200},
    ],
    ids=str,
)
def test_too_large_is_refused(parameters):
    with pytest.raises(na.TooLarge, match="Reduce|limit"):
        na.solve(na.HarqNetwork(snr_db=14, **parameters))


def test_a_refusal_names_only_the_limit_that_is_exceeded():
    with pytest.raises(na.TooLarge, match=r"has up to 5.46e\+05 power vectors; the limit is 500,000\. "):
        na.solve(na.HarqNetwork(snr_db=14, distances=range(1, 9), power_levels=120))


def test_matrices_need_a_small_cap():
    with pytest.raises(na.InputError, match="age_cap"):
        PAIR.mdp()
    with pytest.raises(na.TooLarge, match="GB"):
        na.HarqNetwork(snr_db=14, age_cap=16).mdp()


@pytest.mark.parametrize("changes, memory_gb", [({"power_levels": 45}, 0.2), ({"snr_db": 11}, 0.3)], ids=str)
def test_memory_gb_covers_the_tables_and_the_solver(changes, memory_gb):
    na.solve(PAIR)  # loads the compiled code
    tracemalloc.start()
    try:
        na.solve(na.HarqNetwork(**{"snr_db": 14} | changes), memory_gb=memory_gb, effort=0.05)
        assert memory_gb / 4 < tracemalloc.get_traced_memory()[1] / 1e9 <= memory_gb
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"power_levels": 60}, "tables of .* need 0.78. GB, over the budget of 0.5 GB"),
        (
            {"distances": range(1, 9), "power_levels": 120, "max_rounds": 1},
            "power vectors; the limit is 500,000",
        ),
    ],
)
def test_a_refusal_names_the_limit_that_is_passed(changes, cause):
    with pytest.raises(na.TooLarge, match=cause):
        na.solve(na.HarqNetwork(snr_db=14, **changes), memory_gb=0.5)


def test_rounding_noise_in_linear_penalty_is_not_convexity():
    penalty = [0.1 * age for age in range(1, 101)]
    best = na.solve(na.HarqNetwork(snr_db=18, penalty=penalty, penalty_slope=0.1))
    assert best.converged and best.lower <= 0.195138 and 0.195134 <= best.upper
