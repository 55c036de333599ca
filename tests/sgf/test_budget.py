"""The optimum within an outage budget, against a linear programme and long runs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.sparse import hstack, identity, vstack

import noma_aoi as na

CAPPED = [{"age_cap": 4}, {"deadline": 3}]
SETS = {(2,): 0.6, (1, 1): 0.3, (0,): 0.1}


def made_up_tables(seed, users):
    """Random tables, with nothing of a real receiver's regularity."""
    rng, tables = np.random.default_rng(seed), []
    for ladders in list(SETS)[:2]:
        rows = [rng.dirichlet(np.ones(min(m, 2) + 1)).tolist() for m in range(users + 1)]
        tables.append((ladders, rows, [0.0, *rng.uniform(0.05, 0.5, users)]))
    return tables


def drawn_networks(costs):
    return st.builds(
        lambda cost, **rest: na.SgfNetwork(collisions="link", draws=1000, max_levels=2, **rest, **cost),
        st.sampled_from(costs),
        users=st.integers(1, 3),
        period=st.integers(1, 2),
        age=st.sampled_from(["reset", "generation", "hold"]),
        sees_levels=st.booleans(),
        grant_users=st.just(2),
        antennas=st.integers(2, 3),
        margin_db=st.sampled_from([0, 6]),
        channel_seed=st.integers(0, 3),
    )


def made_up_networks(costs):
    return st.builds(
        lambda seed, users, cost, **access: na.SgfNetwork(
            users=users,
            ladders=SETS,
            collisions="link",
            collision_tables=made_up_tables(seed, users),
            **access,
            **cost,
        ),
        st.integers(0, 1000),
        st.integers(1, 3),
        st.sampled_from(costs),
        period=st.integers(1, 3),
        age=st.sampled_from(["reset", "generation", "hold"]),
        sees_levels=st.booleans(),
    )


def build_occupancy_programme(net):
    """Return the age cost and the outage of each pair of probability and state, and the balance equations."""
    mdp = net.mdp(51)
    matrices, rewards = mdp.to_pymdptoolbox()
    balance = hstack([(matrix - identity(mdp.n_states)).T for matrix in matrices])
    rows = vstack([balance, np.ones((1, balance.shape[1]))])
    equations = {"A_eq": rows, "b_eq": np.eye(rows.shape[0])[-1]}
    return -rewards.T.ravel(), mdp.named_costs["outage"].T.ravel(), equations


def linear_programme(net, budget):
    """The least cost over the shares of time of all pairs of state and probability."""
    costs, outages, equations = build_occupancy_programme(net)
    result = linprog(costs, [outages], [budget], **equations)
    assert result.success
    return result.fun


def compute_deterministic_cost(net, budget):
    """Return the cost of a deterministic policy within `budget`: the optimum at just over its price."""
    costs, outages, equations = build_occupancy_programme(net)
    price = -linprog(costs, [outages], [budget], **equations).ineqlin.marginals[0]
    occupancy = linprog(costs + (1.001 * price + 1e-5) * outages, **equations).x
    assert outages @ occupancy <= budget + 1e-7
    return costs @ occupancy


@given(drawn_networks(CAPPED), st.floats(0.1, 1.2))
def test_the_optimum_is_that_of_the_linear_programme(net, share):
    budget = max(share * na.solve(net).costs["outage"], 1e-3)
    best, least = na.solve(net, 1e-4, at_most={"outage": budget}), linear_programme(net, budget)
    assert best.lower <= least + 1e-7
    assert best.upper == pytest.approx(least, rel=3e-4, abs=2e-4)
    assert best.costs["outage"] <= budget
    again = na.evaluate(net, best)
    assert (again.aoi, again.costs["outage"]) == pytest.approx((best.upper, best.costs["outage"]), abs=1e-8)


@given(made_up_networks(CAPPED), st.floats(0.1, 1.2))
def test_the_bounds_hold_on_any_tables(net, share):
    """Here a lottery between two probabilities can beat every single one. The lower bound allows for it."""
    budget = max(share * na.solve(net).costs["outage"], 1e-3)
    best, least = na.solve(net, 1e-4, at_most={"outage": budget}), linear_programme(net, budget)
    assert least - 1e-3 * max(least, 0.1) <= best.lower <= least + 1e-7
    assert best.costs["outage"] <= budget
    assert na.evaluate(net, best).aoi == pytest.approx(best.upper, abs=1e-8)
    assert best.converged or "lottery" in best.note
    assert best.upper <= compute_deterministic_cost(net, budget) + 3e-4 * max(least, 1)


@settings(max_examples=10)
@given(drawn_networks([{}]), st.floats(0.2, 0.9))
def test_bounds_without_a_cap_close_above_the_capped_optimum(net, share):
    budget = {"outage": share * na.solve(net, 0.01).costs["outage"]}
    best = na.solve(net, 0.01, at_most=budget)
    assert best.converged
    assert best.costs["outage"] <= budget["outage"]
    assert linear_programme(net.replace(age_cap=4), budget["outage"]) <= best.upper + 1e-3


def test_one_user_follows_the_known_threshold_policy():
    """Every try succeeds and costs 1. A budget of 0.4 mixes waits of 2 and 3 slots, for (3 + 6) / 5."""
    tables = [((1,), [[1], [0, 1]], [0, 1])]
    net = na.SgfNetwork(users=1, period=1, ladders=(1,), collisions="link", collision_tables=tables)
    best = na.solve(net, 1e-6, at_most={"outage": 0.4})
    assert (best.lower, best.upper, best.prices["outage"]) == pytest.approx((1.8, 1.8, 3), rel=1e-4)
    chances = [best.policy(na.SgfState((age,), 0, 1, (1,))) for age in (1, 2, 3)]
    assert chances == pytest.approx([0, 0.5, 1], abs=1e-4)


@pytest.fixture(scope="module")
def budgeted():
    net = na.SgfNetwork(users=3, collisions="link", draws=30_000)
    return na.solve(net, 0.02, at_most={"outage": 0.04})


@pytest.mark.parametrize("link_level", [False, True])
def test_one_long_run_keeps_the_budget(budgeted, link_level):
    run = na.simulate(budgeted.net, budgeted, 200_000, seed=7, link_level=link_level)
    assert budgeted.costs["outage"] == pytest.approx(0.04, rel=2e-3)
    assert run.costs["outage"] == pytest.approx(0.04, rel=0.025)
    assert run.aoi == pytest.approx(budgeted.aoi, rel=0.025)


def test_the_price_is_the_slope_of_the_optimum(budgeted):
    less, more = (na.solve(budgeted.net, 0.005, at_most={"outage": each}).aoi for each in (0.036, 0.044))
    assert budgeted.prices["outage"] == pytest.approx((less - more) / 0.008, rel=0.1)


def test_a_saved_policy_keeps_its_price(budgeted, tmp_path):
    budgeted.save(tmp_path / "best.npz")
    loaded = na.load(tmp_path / "best.npz")
    assert (loaded.at_most, loaded.prices) == (budgeted.at_most, budgeted.prices)
    assert na.evaluate(loaded.net, loaded).costs == pytest.approx(budgeted.costs)
    with pytest.raises(na.InputError, match="damaged"):
        budgeted.net.system.restore(budgeted.policy.arrays() | {"pricing": np.array([2.0, 1.0, 0.5])})


def test_a_loose_budget_is_free(budgeted):
    free, loose = na.solve(budgeted.net), na.solve(budgeted.net, at_most={"outage": 0.3})
    assert loose.aoi == pytest.approx(free.aoi, rel=1e-3)
    assert loose.prices == {"outage": 0}


def test_many_users_keep_the_budget_without_a_grid():
    net = na.SgfNetwork(users=30, collisions="link", draws=2000)
    best = na.solve(net, at_most={"outage": 0.05}, effort=0.02)
    assert best.costs["outage"] == pytest.approx(0.05) and best.costs["outage"] <= 0.05
    assert na.solve(net).lower < best.lower < best.upper


@pytest.mark.parametrize(
    ("collisions", "budget", "cause"),
    [("sic", 0.05, 'collisions="link"'), ("link", -0.1, "least possible"), ("link", 0, "silent")],
)
def test_budgets_that_mean_nothing_are_refused(collisions, budget, cause):
    with pytest.raises(na.InputError, match=cause):
        na.solve(na.SgfNetwork(collisions=collisions, draws=500), at_most={"outage": budget})
