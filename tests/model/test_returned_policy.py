"""What a user takes away from a solve: the callable policy, the written table and the thresholds."""

import csv
from bisect import bisect_right
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noma_aoi as na
from aoi_solvers.ages import budgets, true_ages
from tests.methods import use_method
from tests.model.models import Broadcast, Harvester
from tests.model.oracle import compute_action_values, evaluate_on_true_ages

SEEDS = st.integers(0, 10**6)
ROUNDING = 1e-7  # relative


@dataclass(frozen=True, kw_only=True)
class RandomChannel(na.Model):
    """Serves one user or waits. The side state sets the success probabilities, and the action moves it."""

    seed: int = 0
    users: int = 2
    side_state_count: int = 2

    def start(self):
        return 0

    def actions(self, side):
        return [*(f"serve {user}" for user in range(self.users)), "wait"]

    def costs(self, side, action):
        return {"energy": (action != "wait") * (1 + side / 2)}

    def outcomes(self, side, action):
        index = self.actions(side).index(action)
        rng = np.random.default_rng([self.seed, side, index])
        success = min(rng.uniform(0.5, 1.1), 1) * (np.arange(self.users) == index)
        fresh = int(rng.integers(1, 3))
        for next_side, probability in enumerate(rng.dirichlet([2] * self.side_state_count)):
            yield na.Outcome(probability, next_side, success, fresh)


def create_model(seed, users):
    rng = np.random.default_rng(seed)
    weights = tuple(rng.uniform(0.2, 1, users))
    return RandomChannel(seed=seed, users=users, side_state_count=int(rng.integers(2, 4)), weights=weights)


def read_table(path, users):
    """The CSV file as a function of the state, and an age from which no action changes."""
    with open(path, encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    first, last = (
        np.array([[float(row[f"age_{user + 1}{suffix}"] or np.inf) for user in range(users)] for row in rows])
        for suffix in ("", "_to")
    )
    sides = np.array([int(row["side"]) for row in rows])

    def get_probabilities(side, ages):
        matches = np.flatnonzero((sides == side) & (first <= ages).all(1) & (ages <= last).all(1))
        return {rows[index]["action"]: float(rows[index].get("chance", 1)) for index in matches}

    return get_probabilities, int(first.max()) + 1


def check_policy_and_table(best, path):
    na.write_policy_table(best, path)
    look_up, cap = read_table(path, best.net.users)
    for get_probabilities in look_up, lambda side, ages: best.policy.chances(na.ModelState(ages, side)):
        aoi, costs = evaluate_on_true_ages(best.net, get_probabilities, cap)
        assert best.lower * (1 - ROUNDING) <= aoi == pytest.approx(best.upper, rel=ROUNDING)
        assert all(costs[name] <= limit * (1 + ROUNDING) for name, limit in best.at_most.items())


@pytest.mark.parametrize("method", [None, "sliding", "fixed"])
@pytest.mark.parametrize("has_budget", [False, True])
@settings(max_examples=4)
@given(seed=SEEDS, users=st.integers(1, 2))
def test_callable_policy_and_table_cost_upper(tmp_path_factory, method, has_budget, seed, users):
    at_most = {"energy": np.random.default_rng(seed).uniform(0.3, 0.9)} if has_budget else None
    with use_method(method) if method else nullcontext():
        best = na.solve(create_model(seed, users), 1e-2 if method else 1e-3, at_most=at_most)
    assert best.converged
    check_policy_and_table(best, tmp_path_factory.mktemp("table") / "policy.csv")


@pytest.mark.parametrize("edge_limit", [true_ages.SMALL_CHAIN_EDGES, 0], ids=["whole", "truncated"])
def test_table_of_three_users_costs_upper(tmp_path, monkeypatch, edge_limit):
    monkeypatch.setattr(true_ages, "SMALL_CHAIN_EDGES", edge_limit)
    with use_method("sliding"):
        best = na.solve(create_model(7, 3).replace(side_state_count=2), 2e-2)
    assert best.converged
    check_policy_and_table(best, tmp_path / "policy.csv")


def test_budgeted_table_is_certified_after_search_on_rounded_ages(tmp_path, monkeypatch):
    monkeypatch.setattr(budgets, "TRUE_AGE_STATES", 0)
    with use_method("sliding"):
        best = na.solve(create_model(3, 2), 1e-2, at_most={"energy": 0.25})
    assert best.converged
    check_policy_and_table(best, tmp_path / "policy.csv")


def test_policy_wrapped_in_function_costs_upper():
    model = Broadcast(reliability=(1, 0.5), weights=(1, 0.07))
    best = na.solve(model)
    assert na.evaluate(model, lambda state: best.policy(state)).aoi == pytest.approx(best.upper, rel=1e-9)


@settings(max_examples=8)
@given(SEEDS, st.integers(1, 2), st.sampled_from([0.1, 1e-3]))
def test_thresholds_match_policy_iteration_where_no_actions_tie(seed, users, tol):
    model, cap, max_age = create_model(seed, users), 45, 14
    action_values, compared_count = compute_action_values(model, cap), 0
    for row in na.structure_of(na.solve(model, tol), slots=1000).thresholds.itertuples():
        for age in range(1, max_age + 1):
            ages = tuple(age if other is None else other for other in row.ages)
            values = action_values.get((row.side, ages))
            if values and max(ages) <= max_age and np.diff(sorted(values.values()))[0] > 1e-6:
                assert row.actions[bisect_right(row.thresholds, age)] == min(values, key=values.get)
                compared_count += 1
    assert compared_count >= max_age


@pytest.mark.parametrize("tol", [0.1, 1e-3, 1e-8])
def test_harvester_thresholds_do_not_depend_on_tol(tol):
    table = na.structure_of(na.solve(Harvester(battery=10, harvest=0.05), tol), slots=1000).thresholds
    assert [age for ages in table.thresholds for age in ages] == [42, 36, 32, 30, 28, 26, 24, 22, 20, 12]
