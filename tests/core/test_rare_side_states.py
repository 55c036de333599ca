"""Simulated results hold where side states change too rarely for a plain run to sample them."""

import random
from dataclasses import dataclass

import numpy as np
import pytest

import noma_aoi as na
from noma_aoi.model.function import FunctionPolicy
from tests.model.models import Harvester

SLOTS = 40_000


@dataclass(frozen=True, kw_only=True)
class Outage(na.Model):
    """One user, whose channel fails and recovers."""

    failure: float = 1e-6
    repair: float = 1e-3
    success: tuple[float, float] = (0.0, 0.8)  # on the bad channel and on the good one

    def start(self):
        return 1

    def actions(self, is_good):
        return ["send", "wait"]

    def costs(self, is_good, action):
        return {"energy": (action == "send") * (1 if is_good else 3)}

    def outcomes(self, is_good, action):
        flip, success = self.failure if is_good else self.repair, [self.success[is_good] * (action == "send")]
        return [na.Outcome(flip, 1 - is_good, success), na.Outcome(1 - flip, is_good, success)]

    def compute_mean_age(self):
        """Under "send", from the moment equations m = occupancy + m diag(1 - success) P."""
        transitions = np.array([[1 - self.repair, self.repair], [self.failure, 1 - self.failure]])
        occupancy = np.array([self.failure, self.repair]) / (self.failure + self.repair)
        return np.linalg.solve(np.eye(2) - transitions.T * (1 - np.array(self.success)), occupancy).sum()


def send_at_random(state):
    """Sends almost surely, and can only be simulated."""
    return "wait" if state.side == 0 and random.random() < 0.5 else "send"


@pytest.fixture
def short_runs(monkeypatch):
    monkeypatch.setattr(FunctionPolicy, "simulated_slots", 10_000)


def test_intervals_cover_mean_age_at_stated_rate():
    rng, covered_count = np.random.default_rng(0), 0
    for seed, flip in enumerate(np.geomspace(1e-1, 1e-6, 30)):
        failure, repair = rng.permutation([flip, flip ** rng.choice([0.3, 0.5, 1])])
        model = Outage(failure=failure, repair=repair, success=(rng.choice([0, 1e-3, 0.3]), 0.8))
        low, high = na.simulate(model, "max-weight", SLOTS, seed).interval
        assert high - low < 0.5 * model.compute_mean_age()
        covered_count += low <= model.compute_mean_age() <= high
    assert covered_count >= 25  # fewer have a probability of 0.3% at a rate of 95%


def test_rare_outage_enters_mean_age_and_named_costs():
    result = na.simulate(Outage(), "max-weight", SLOTS)
    assert result.aoi == pytest.approx(Outage().compute_mean_age(), rel=0.02) and "stratified" in result.note
    assert result.costs["energy"] == pytest.approx(1 + 2 / 1001, rel=1e-6)


def test_old_age_persists_through_short_recovery():
    model = Outage(failure=0.1, repair=1e-5, success=(0, 0.99))
    low, high = na.simulate(model, "max-weight", SLOTS).interval
    assert low <= model.compute_mean_age() <= high < low + 1


def test_deadline_misses_in_rare_outage_are_counted():
    model = Outage(failure=1e-6, repair=1e-5, deadline=2000)
    low, high = na.simulate(model, lambda state: "send", 20_000).interval
    assert low <= na.evaluate(model, lambda state: "send").aoi <= high < 1.2 * low


def test_interval_allows_for_policy_that_changes_at_old_age():
    model = Outage(failure=1e-5, repair=1e-5, success=(1, 1))
    threshold = 3000
    result = na.simulate(
        model, lambda state: "send" if state.side or state.ages[0] >= threshold else "wait", 10_000
    )
    assert result.interval[0] < 0.95 * threshold / 4 < threshold / 4 < result.interval[1] < np.inf


def test_permanent_failure_gives_unbounded_age():
    result = na.simulate(Outage(failure=1e-9, repair=0), "max-weight", SLOTS)
    assert result.aoi == np.inf and result.starved == (1,)


def test_run_too_short_to_stratify_is_widened():
    result = na.simulate(Outage(), "max-weight", 400)
    assert (
        result.interval[0] < Outage().compute_mean_age() < result.interval[1] < 3 and "widened" in result.note
    )


def test_fast_side_states_keep_plain_run():
    result = na.simulate(Harvester(), "max-weight", SLOTS)
    assert result.note == "" and result.interval[1] - result.interval[0] < 0.1 * result.aoi


@dataclass(frozen=True, kw_only=True)
class DriftingChannel(na.Model):
    """A random walk whose steps are frequent, but which needs about 100,000 slots to mix."""

    def start(self):
        return 299

    def actions(self, level):
        return ["send"]

    def outcomes(self, level, action):
        steps = (0.05, max(level - 1, 0)), (0.05, min(level + 1, 299)), (0.9, level)
        return [na.Outcome(probability, side, [0.1 + 0.003 * level]) for probability, side in steps]


def test_slow_random_walk_is_covered():
    low, high = na.simulate(DriftingChannel(), "max-weight", SLOTS).interval
    assert low <= np.mean(1 / (0.1 + 0.003 * np.arange(300))) <= high


def test_evaluate_and_validate_stratify_random_function(short_runs):
    model, best = Outage(), na.solve(Outage(), 0.05)
    for result in na.evaluate(model, send_at_random), na.validate(send_at_random, best, slots=1000):
        low, high = result.interval
        assert result.method == "simulated" and 2.1 < low < high < 2.4  # a plain run gives 1.25


def test_age_statistics_include_rare_outage(short_runs):
    found, exact = (
        na.age_statistics(Outage(), policy, 600) for policy in (send_at_random, lambda state: "send")
    )
    assert found.method == "simulated" and found.mean == pytest.approx(exact.mean, rel=0.05)
    assert found.peak == pytest.approx(exact.peak, rel=0.01)
    assert found.exceeds(500) == pytest.approx(exact.exceeds(500), rel=0.01)


def test_budget_exceeded_only_in_rare_outage_is_reported(short_runs):
    model = Outage(repair=1e-6)  # the energy is 1.25 in the long run, and 1 before the first failure
    assert "energy" in na.evaluate(model, send_at_random, at_most={"energy": 1.1}).note
    assert "energy" not in na.evaluate(model, send_at_random, at_most={"energy": 1.3}).note


@dataclass(frozen=True, kw_only=True)
class SharedOutage(na.Model):
    """A perfect channel for one of 13 users in each slot, which fails rarely but for long."""

    failure: float
    repair: float
    users = 13

    def start(self):
        return True

    def actions(self, is_good):
        return range(self.users)

    def outcomes(self, is_good, served):
        flip = self.failure if is_good else self.repair
        success = [is_good and user == served for user in range(self.users)]
        return [na.Outcome(flip, not is_good, success), na.Outcome(1 - flip, is_good, success)]


@pytest.mark.parametrize("failure, repair", [(1e-7, 1e-4), (1e-6, 1e-5)])
def test_many_user_bounds_include_rare_outage(failure, repair):
    best = na.solve(SharedOutage(failure=failure, repair=repair), effort=0.003)
    # Serving in turn costs 7. An outage adds its own mean age, and its length for 7 slots afterwards.
    optimum = 7 + failure / (failure + repair) * (1 / repair + 7 - 1)
    assert 0.98 * optimum < best.lower <= optimum <= best.upper < 1.02 * optimum and not best.upper_proven
