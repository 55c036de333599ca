"""Users' own models: their optima against a separate solver's, and against their own matrices."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noma_aoi as na
from aoi_solvers import relative_value_iteration, value_iteration
from tests.conftest import REFERENCE
from tests.methods import solve_both_ways
from tests.model import models
from tests.model.models import Broadcast, Buffers, Bursty, Harvester, SharedFade


@pytest.mark.parametrize("case", REFERENCE["own_models"], ids=str)
def test_reference_optima(case):
    model = getattr(models, case["model"])(**case["parameters"])
    for best in solve_both_ways(partial(na.solve, model, 1e-6, at_most=case.get("at_most"))):
        assert best.converged and (best.lower, best.upper) == pytest.approx((case["aoi"],) * 2, abs=1e-5)


@dataclass(frozen=True, kw_only=True)
class Drawn(na.Model):
    """Random dynamics on labels of every kind. Each action may lead back to the start."""

    seed: int = 0
    users: int = 2
    labels = (None, "on", (1, ("x", 2.5)), 7)

    def actions(self, side):
        return ["stay", 0, (1, 2)][: 1 + (self.seed + self.labels.index(side)) % 3]

    def outcomes(self, side, action):
        rng = np.random.default_rng([self.seed, self.labels.index(side), len(str(action))])
        for number, chance in enumerate(rng.dirichlet([2, 2, 2])):
            after = self.labels[rng.integers(4)] if number else None
            success = rng.uniform(0.5, 1.2, self.users).clip(0, 1)
            yield na.Outcome(chance, after, success, rng.integers(1, 7, self.users))


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(1, 2), st.sampled_from([None, 0.9]))
def test_the_interval_holds_the_optimum_of_the_matrices_at_a_far_cap(seed, users, discount):
    model = Drawn(seed=seed, users=users)
    mdp = model.replace(age_cap=36).mdp()
    far = value_iteration(mdp, discount).values[0] if discount else relative_value_iteration(mdp).gain
    for tol in 0.05, 1e-6:
        for best in solve_both_ways(partial(na.solve, model, tol, discount=discount)):
            assert best.converged and best.lower - 1e-6 <= far <= best.upper + 1e-6


@dataclass(frozen=True, kw_only=True)
class Downlink(na.Model):
    """Two users and two rounds. The side state is the last power vector and each user's round."""

    net: na.HarqNetwork
    users = 2

    def start(self):
        return (1, self.net.power_levels - 1), (1, 1)

    def actions(self, side):
        levels, (_, rounds) = self.net.power_levels, side
        choices = [(False, True) if count == 1 else (False,) for count in rounds]
        vectors = [(near, levels - near) for near in range(1, (levels + 1) // 2)]
        return [(vector, (near, far)) for vector in vectors for near in choices[0] for far in choices[1]]

    def outcomes(self, side, action):
        (last, _), (powers, again) = side, action
        rounds = tuple(1 + each for each in again)
        near = [(vector[0], 0) for vector in (last, powers)[-rounds[0] :]]
        far = [(vector[1], vector[0]) for vector in (last, powers)[-rounds[1] :]]
        decodes = [1 - self.net.error_rate(*case) for case in ((1, near), (1, far), (2, far))]
        yield na.Outcome(1, (powers, rounds), [decodes[0] * decodes[1], decodes[2]], rounds)


def test_the_downlink_as_a_plain_model_gives_the_built_in_result():
    net = na.HarqNetwork(snr_db=7, distances=(1.5, 3), power_levels=7)
    plain, built_in = na.solve(Downlink(net=net), 1e-7), na.solve(net, 1e-7)
    assert (plain.lower, plain.upper) == pytest.approx((built_in.lower, built_in.upper), rel=2e-7)


@pytest.mark.parametrize(
    "objective",
    [
        {"deadline": (2, 5)},
        {"deadline": "4;3", "weights": (2, 1)},
        {"penalty": ((1, 4, 9, 16), (0, 1)), "penalty_slope": (7, 0.5)},
        {"penalty": "0,0,5;1,2", "penalty_slope": 0},
    ],
    ids=str,
)
def test_each_user_may_have_its_own_cost(objective):
    model = Bursty(**objective)
    best, mdp = na.solve(model, 1e-7), Bursty(age_cap=70).mdp()
    costs = model.system.age_costs(mdp.states.ages) @ model.system.weights
    exact = relative_value_iteration(type(mdp).from_rows(mdp.rows, costs, mdp.allowed)).gain
    assert (best.lower, best.upper) == pytest.approx((exact, exact), rel=1e-5)
    low, high = na.simulate(model, best, 200_000).interval
    assert abs(best.aoi - (low + high) / 2) < high - low


def test_each_user_of_the_downlink_may_have_its_own_deadline():
    net = na.HarqNetwork(snr_db=10, distances=(1.5, 3), power_levels=6, deadline=(2, 6))
    best, ages = na.solve(net, 1e-8), na.age_statistics(net, "round-robin")
    assert best.aoi == pytest.approx(relative_value_iteration(net.mdp()).gain)
    assert na.evaluate(net, "round-robin").per_user == pytest.approx((ages.exceeds(2)[0], ages.exceeds(6)[1]))
    with pytest.raises(na.InputError, match="alike"):
        na.SgfNetwork(users=2, deadline=(2, 6))


@dataclass(frozen=True, kw_only=True)
class Delayed(na.Model):
    delay: int = 500

    def actions(self, side):
        return ["send"]

    def outcomes(self, side, action):
        yield na.Outcome(1, side, [0.25], self.delay)


def test_an_old_fresh_age_needs_no_large_grid():
    best = na.solve(Delayed(), 1e-6)
    assert (best.lower, best.upper) == pytest.approx((503, 503)) and best.policy.controller.grid.size < 50


@pytest.mark.parametrize("model", [Harvester(), Buffers(), SharedFade()], ids=str)
@pytest.mark.parametrize("name", ["optimal", "max-weight"])
def test_simulation_agrees_with_evaluation(model, name):
    policy = na.solve(model) if name == "optimal" else name
    exact, run = na.evaluate(model, policy), na.simulate(model, policy, 400_000, seed=3)
    assert abs(run.aoi - exact.aoi) < run.interval[1] - run.interval[0]
    assert run.costs == pytest.approx(exact.costs, abs=0.005)
    statistics, ages = na.age_statistics(model, policy), na.trace(model, policy, 400_000, seed=4)
    fresher = ages[1:] <= ages[:-1]
    assert statistics.exceeds(3) == pytest.approx((ages > 3).mean(0), abs=0.006)
    assert statistics.peak == pytest.approx((ages[:-1] * fresher).sum(0) / fresher.sum(0), rel=0.015)


def test_a_function_is_evaluated_and_simulated_alike():
    def rule(state):
        return "send" if state.side and state.ages[0] > 2 else "wait"

    exact, run = na.evaluate(Harvester(), rule), na.simulate(Harvester(), rule, 60_000)
    assert exact.method != "simulated" and exact.aoi > 3.161
    assert abs(run.aoi - exact.aoi) < run.interval[1] - run.interval[0]
    assert run.costs == pytest.approx(exact.costs, abs=0.01)


def test_a_policy_runs_with_other_parameters():
    best = na.solve(Harvester())
    assert best.policy(na.ModelState(ages=(4,), side=2)) == "send"
    for other in Harvester(harvest=0.2), Harvester(battery=2):
        assert na.solve(other).lower < na.evaluate(other, best).aoi < na.evaluate(other, "max-weight").aoi
    with pytest.raises(na.InputError, match="never reaches the side state 4"):
        na.evaluate(Harvester(battery=5), best)


def test_a_policy_runs_on_the_new_tables_when_a_variable_outside_the_fields_changes():
    class Sensor(na.Model):
        def actions(self, side):
            return ["send"]

        def outcomes(self, side, action):
            yield na.Outcome(1, side, [reliability])

    reliability = 0.9
    best = na.solve(Sensor())
    assert na.evaluate(Sensor(), best).note == ""
    reliability = 0.5
    result = na.evaluate(Sensor(), best)
    assert result.aoi == pytest.approx(2) and "another version of Sensor" in result.note
    assert na.simulate(Sensor(), best, 20_000).aoi == pytest.approx(2, abs=0.1)
    assert na.validate(best, Sensor(), slots=1000).optimum == pytest.approx((2, 2), rel=1e-3)


def test_the_best_fixed_mixture_follows_the_square_root_rule():
    reliability = np.array([0.9, 0.5, 0.2])
    exact = (reliability**-0.5).sum() ** 2 / 3
    assert na.evaluate(Broadcast(reliability=reliability), "randomized").aoi == pytest.approx(exact)
    within = na.evaluate(Broadcast(reliability=reliability), "randomized", at_most={"energy": 0.5})
    assert (within.aoi, within.costs["energy"], within.note) == (
        pytest.approx(2 * exact),
        pytest.approx(0.5),
        "",
    )
    with pytest.raises(na.InputError, match="one side state"):
        na.evaluate(Harvester(), "randomized")


def test_discounted_results_keep_the_long_run_costs():
    best = na.solve(Harvester(), discount=0.5)
    assert best.costs == pytest.approx(na.evaluate(Harvester(), best).costs)
