"""The solver against explicit matrices, and its bounds on coarse grids."""

import pickle
import re
import tracemalloc
from unittest.mock import patch

import mdptoolbox.mdp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix, identity
from scipy.stats import binom

import noma_aoi as na
from aoi_solvers import relative_value_iteration, value_iteration
from aoi_solvers.ages.refinement import Resources
from aoi_solvers.symmetric.problem import Problem
from aoi_solvers.symmetric.relaxation import GridRelaxation
from aoi_solvers.symmetric.slot import best_probabilities
from aoi_solvers.symmetric.spacing import PointChooser
from aoi_solvers.symmetric.tagged import TaggedRelaxation
from noma_aoi.sgf.collisions import Collisions
from noma_aoi.sgf.solved import CountingPolicy, GridPolicy

FINITE = [{"age_cap": 7}, {"deadline": 4}, {"deadline": 1}, {"penalty": (0, 1, 5, 5, 6), "penalty_slope": 0}]
UNBOUNDED = [{}, {"penalty": (1, 1, 2, 9), "penalty_slope": 0.5}, {"age_cap": 30}]
MANY_SETS = {(a, b, 64): 1 / 400 for a in range(20) for b in range(20)}


def networks(costs):
    return st.builds(
        lambda cost, **access: na.SgfNetwork(**access, **cost),
        st.sampled_from(costs),
        users=st.integers(1, 3),
        period=st.integers(1, 4),
        ladders=st.sampled_from([(2,), (2, 1), {(2,): 0.5, (1, 1): 0.3, (0,): 0.2}]),
        affordable=st.sampled_from([(1, 1), (0.9, 0.5)]),
        collisions=st.sampled_from(["sic", "level", "capacity"]),
        age=st.sampled_from(["reset", "generation", "hold"]),
        sees_levels=st.booleans(),
    )


@given(networks(FINITE), st.sampled_from([None, 0.9]))
def test_optimum_is_that_of_the_explicit_matrices(net, discount):
    best, mdp = na.solve(net, 1e-8, discount=discount), net.mdp(401)
    chances = net.system.access.contention.chances
    if discount:
        on_grid = value_iteration(mdp, discount, tol=1e-9).values[: len(chances)] @ chances
    else:
        on_grid = relative_value_iteration(mdp, tol=1e-9).gain
    assert best.converged
    assert best.lower - 1e-8 <= on_grid <= best.upper * (1 + 2e-5) + 2e-6
    assert na.evaluate(net, best, discount=discount).aoi == pytest.approx(best.upper, abs=1e-8)


def test_pymdptoolbox_agrees():
    net = na.SgfNetwork(users=3, ladders=(2,), age_cap=8)
    mdp = net.mdp()
    assert mdp.states[0] == na.SgfState((1, 1, 1), 0, 3, (2,))
    matrices, rewards = mdp.to_pymdptoolbox()
    with patch("mdptoolbox.util.check"):
        damped = [csr_matrix((matrix + identity(mdp.n_states)) / 2) for matrix in matrices]
        peer = mdptoolbox.mdp.RelativeValueIteration(damped, rewards, 1e-9, 10_000)
    peer.run()
    assert -peer.average_reward == pytest.approx(na.solve(net, 1e-8).aoi, rel=5e-5)


@given(networks(UNBOUNDED), st.sampled_from([None, 0.95]), st.integers(0, 3))
def test_every_relaxation_brackets_the_optimum(net, discount, extra_points):
    best = na.solve(net, 1e-6, discount=discount)
    problem = Problem(
        net.system.access.cycle, net.system.access.contention, net.cost, discount or 1.0, Resources(1e9, 10)
    )
    chooser = PointChooser(problem, problem.ages, 0.0 * problem.ages, 1.0 / problem.ages)
    for each in (
        TaggedRelaxation(problem),
        GridRelaxation(problem, chooser, chooser.places(problem.kept + extra_points)),
    ):
        lower = max(each.sweep()[0] for _ in range(6))
        assert lower <= best.upper * (1 + 1e-9)
        assert each.candidate()[0] >= best.lower * (1 - 1e-9)
    assert best.converged


@pytest.mark.parametrize("age", ["reset", "generation", "hold"])
def test_a_coarse_grid_policy_is_simulated_as_it_is_evaluated(age):
    net = na.SgfNetwork(users=3, period=4, ladders=(1,), age=age)
    points, rng = np.array([1, 3, 10]), np.random.default_rng(0)
    states = sum(GridPolicy(net.system.access, points, np.zeros(0)).grid.sizes(3)[:-1])
    policy = GridPolicy(
        net.system.access, points, np.column_stack([np.zeros(states), rng.choice([-1.0, -1.0, 1.0], states)])
    )
    policy.costs_to_go[policy.grid.tracking.offsets[3] :, 1] = -1
    exact, run = net.system.analyse(policy, 1.0).ages, net.system.run(policy, rng, False)
    ages = run.advance(600_000)
    assert ages.mean() == pytest.approx(exact.means[0], rel=0.01)
    assert np.bincount(ages.ravel())[1:25] / ages.size == pytest.approx(exact.distribution(24)[0], abs=1.5e-3)
    assert exact.distribution(600)[0] @ np.arange(1, 601) == pytest.approx(exact.means[0], rel=1e-8)


@given(st.integers(1, 60), st.integers(0, 10**6))
def test_the_minimum_over_p_is_global(degree, seed):
    coefficients = np.random.default_rng(seed).random(degree + 1) * (np.arange(degree + 1) > 0)
    tables = np.stack([1 - coefficients, coefficients], 1)[None]
    p = best_probabilities(tables, np.zeros(1, int), np.array([[0.0, -1.0]]), np.array([degree]))
    values = (
        binom.pmf(np.arange(degree + 1), degree, np.append(p, np.linspace(0, 1, 2001))[:, None])
        @ coefficients
    )
    assert values[0] >= values.max() - 1e-12


def test_knowing_the_ages_helps_where_it_should():
    net = na.SgfNetwork(users=3, period=6, ladders=(2,))
    best = na.solve(net)
    assert isinstance(best.policy, GridPolicy)
    assert na.evaluate(net, "greedy").aoi / best.aoi == pytest.approx(1.035, abs=0.001)
    run = net.system.run(best.policy, np.random.default_rng(0), False)
    states = np.arange(1, 501) % 6, np.sort(run.advance(500), 1), np.full((500, 1), 2)
    chosen = best.policy.action_values(*states, best.policy.decide(*states)[:, None])[:, 0]
    assert (chosen <= best.policy.action_values(*states, np.linspace(0, 1, 21)).min(1) + 1e-11).all()


@pytest.mark.parametrize(("users", "width"), [(5, 2e-4), (8, 1e-4), (25, 1e-7), (200, 1e-7)])
def test_widths_at_the_defaults(users, width):
    net = na.SgfNetwork(users=users)
    best = na.solve(net)
    assert best.converged and best.width <= width
    assert all(best.lower <= na.evaluate(net, name).aoi for name in net.system.baselines)
    assert 1e-4 < best.sampling_error < 6e-4


def test_too_many_users_still_get_a_true_interval():
    net = na.SgfNetwork(users=30, period=6, ladders=(4, 4, 4), deadline=12)
    best = na.solve(net, 1e-9)
    assert isinstance(best.policy, CountingPolicy)
    assert not best.converged and "too many users" in best.note
    assert 0 < best.width < 1e-5 and best.upper < na.evaluate(net, "greedy").aoi


@pytest.mark.parametrize(
    "net", [na.SgfNetwork(users=3, period=5, ladders="2:0.5;1,1:0.5"), na.SgfNetwork(users=25)]
)
def test_a_saved_solution_acts_the_same(net, tmp_path):
    best = na.solve(net, 1e-4)
    best.save(tmp_path / "best.npz")
    loaded = na.load(tmp_path / "best.npz")
    assert loaded == best
    assert na.evaluate(net, loaded).aoi == pytest.approx(best.upper, rel=1e-9)
    assert na.simulate(net, loaded, 2000).aoi == na.simulate(net, best, 2000).aoi
    with pytest.raises(na.InputError, match="damaged"):
        net.system.restore(best.policy.arrays() | {"gains": best.policy.costs_to_go[1:]})


def test_a_capped_optimum_has_its_true_aoi_without_the_cap():
    net = na.SgfNetwork(users=3, period=5, ladders=(2,), age_cap=9)
    best = na.solve(net, 1e-6)
    assert na.evaluate(net.replace(age_cap=None), best).aoi == pytest.approx(best.true_aoi)


@pytest.fixture
def no_tables():
    """A refusal must come before the collision tables, and so before any slot is solved."""
    with patch.object(Collisions, "_table", side_effect=AssertionError("a table was built")):
        yield


@pytest.mark.parametrize(
    ("parameters", "options", "named", "not_named"),
    [
        ({"users": 1000, "period": 1000, "ladders": 2}, {}, r"effort is 1\).*period", "memory_gb|deadline"),
        ({"users": 500, "period": 500, "ladders": 2, "deadline": 5000}, {}, "effort.*deadline", "penalty"),
        (
            {"users": 1000, "period": 1, "ladders": MANY_SETS},
            {"memory_gb": 0.2},
            "memory_gb is 0.2",
            "effort",
        ),
        (
            {"users": 1000, "ladders": {(64,) * 20 + (n,): 1 / 64 for n in range(64)}},
            {},
            "limit is 60,000,000",
            "effort|memory_gb",
        ),
    ],
)
def test_a_refusal_names_the_limit_that_is_exceeded(no_tables, parameters, options, named, not_named):
    with pytest.raises(na.TooLarge, match=named) as refusal:
        na.solve(na.SgfNetwork(**parameters), **options)
    assert not re.search(not_named, str(refusal.value))


def test_a_network_without_levels_is_refused_for_that_and_not_for_its_size(no_tables):
    with pytest.raises(na.InputError, match="No user can afford any level"):
        na.solve(na.SgfNetwork(users=1000, period=1000, ladders=(2,), affordable=(0, 0)))


def test_the_memory_named_in_a_refusal_is_enough(no_tables):
    net = na.SgfNetwork(users=1000, period=1, ladders=MANY_SETS)
    with pytest.raises(na.TooLarge) as refusal:
        na.solve(net, memory_gb=0.2)
    needed = float(re.search(r"([\d.]+) GB", str(refusal.value))[1])
    with pytest.raises(na.TooLarge):
        na.solve(net, memory_gb=needed - 0.01)
    with pytest.raises(AssertionError, match="a table was built"):
        na.solve(net, memory_gb=needed)


@pytest.mark.parametrize("rule", ["sic", "level", "capacity"])
def test_the_memory_counted_covers_the_tables(rule):
    ladders = {(a, b, 2): 1 / 36 for a in range(1, 7) for b in range(1, 7)}
    na.SgfNetwork(users=2, ladders=ladders, collisions=rule).system.access.contention  # noqa: B018 (compiles)
    model = na.SgfNetwork(users=200, ladders=ladders, collisions=rule).system.access
    tracemalloc.start()
    try:
        tables, peak = model.contention.tables, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert model.size == model.contention.size
    assert tables.nbytes < peak < 1.05 * model.memory < 1.5 * peak


def test_a_pickled_policy_leaves_its_tables_behind():
    net = na.SgfNetwork(users=100, ladders="9,9:0.5;8:0.5")
    greedy, state = net.system.policy("greedy"), na.SgfState((1,) * 100, 0, 100, (9, 9))
    p, pickled = greedy(state), pickle.dumps(greedy)
    assert len(pickled) < net.system.access.contention.tables.nbytes / 10
    assert pickle.loads(pickled)(state) == p


def test_explicit_matrices_that_cannot_fit_are_refused(no_tables):
    with pytest.raises(na.TooLarge, match="the limit is 4 GB. Reduce users"):
        na.SgfNetwork(users=20, ladders=(2,), age_cap=30).mdp()
    with pytest.raises(na.TooLarge, match="moves between ages; the limit is 5,000,000"):
        na.SgfNetwork(users=8, ladders=(2,), age_cap=14).mdp(2)
    with pytest.raises(na.InputError, match="age_cap"):
        na.SgfNetwork(ladders=(2,)).mdp()
