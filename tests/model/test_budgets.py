from dataclasses import dataclass

import numpy as np
import pytest

import noma_aoi as na
from tests.model.models import Broadcast, Harvester, SharedFade


@dataclass(frozen=True, kw_only=True)
class TwoRadios(na.Model):
    def actions(self, side):
        return ["wait", "wifi", "cellular"]

    def outcomes(self, side, action):
        yield na.Outcome(1, side, [{"wait": 0, "wifi": 0.4, "cellular": 0.9}[action]])

    def costs(self, side, action):
        return {"energy": action != "wait", "fee": action == "cellular", "rest": action == "wait"}


CASES = [
    (Broadcast(reliability=[0.5]), {"energy": 0.35}),
    (Broadcast(reliability=[1.0]), {"energy": 0.3}),
    (Broadcast(reliability=[0.8]), {"energy": 0.01}),
    (Broadcast(reliability=[1.0], deadline=2), {"energy": 0.2}),
    (Broadcast(reliability=[1.0, 1.0]), {"energy": 0.45}),
    (Broadcast(), {"energy": 0.1}),
    (Harvester(), {"energy": 0.2}),
    (SharedFade(), {"energy": 1}),
    (TwoRadios(), {"energy": 0.3, "fee": 0.1}),
    (TwoRadios(), {"fee": 0}),
]


@pytest.mark.parametrize("model, at_most", CASES, ids=str)
def test_each_single_run_keeps_the_budgets(model, at_most):
    best = na.solve(model, 1e-4, at_most=at_most)
    assert best.converged and all(best.costs[name] <= limit + 1e-9 for name, limit in at_most.items())
    exact = na.evaluate(model, best)
    assert (exact.aoi, exact.costs) == (pytest.approx(best.upper), pytest.approx(best.costs))
    for seed in range(3):
        run = na.simulate(model, best, seed=seed)
        assert run.aoi == pytest.approx(best.upper, rel=0.02) and run.costs == pytest.approx(
            best.costs, rel=0.02
        )


def test_calling_the_policy_draws_its_action():
    best = na.solve(Broadcast(reliability=[0.5]), 1e-6, at_most={"energy": 0.35})
    chances = [best.policy.chances(na.ModelState((age,))) for age in (3, 4, 5)]
    assert chances == [{"wait": 1}, pytest.approx({"wait": 5 / 7, 0: 2 / 7}), {0: 1}]
    sent = np.mean([best.policy(na.ModelState((4,))) == 0 for _ in range(4000)])
    assert sent == pytest.approx(2 / 7, abs=0.025)


def test_the_price_is_the_slope_of_the_trade_off():
    less, best, more = (
        na.solve(Harvester(), 1e-7, at_most={"energy": limit}) for limit in (0.1099, 0.11, 0.1101)
    )
    assert best.prices["energy"] == pytest.approx((less.aoi - more.aoi) / 2e-4, rel=0.01)


def test_a_budget_that_is_not_reached_costs_nothing():
    best = na.solve(Harvester(), 1e-6, at_most={"energy": 0.9})
    assert best.prices == {"energy": 0} and best.aoi == pytest.approx(3.161047, abs=1e-5)


@pytest.mark.parametrize(
    "model, options, cause",
    [
        (SharedFade(), {"at_most": {"energy": 0.9}}, "least possible mean of energy is 1"),
        (Harvester(), {"at_most": {"energy": -1}}, "least possible mean of energy is 0"),
        (TwoRadios(), {"at_most": {"energy": 0.4, "rest": 0.4}}, "energy at most 0.4 and rest at most 0.4"),
        (Harvester(), {"at_most": {"energy": 0}}, "finite AoI"),
        (Harvester(), {"at_most": {"enrgy": 1}}, "Did you mean 'energy'"),
        (Harvester(), {"at_most": 0.2}, "a limit for each named cost"),
        (Harvester(), {"at_most": {"energy": 0.2}, "discount": 0.9}, "no discount"),
    ],
    ids=str,
)
def test_a_budget_that_cannot_be_met_is_explained(model, options, cause):
    with pytest.raises(na.InputError, match=cause):
        na.solve(model, **options)


def test_a_baseline_over_budget_says_so():
    assert (
        "over budget: energy is 0.3" in na.evaluate(Harvester(), "max-weight", at_most={"energy": 0.2}).note
    )


@dataclass(frozen=True, kw_only=True)
class Boosted(Broadcast):
    """One more action delivers to everyone, at a cost that marks it as forbidden."""

    boost_cost: float = 1e12

    def actions(self, side):
        return [*super().actions(side), "boost"]

    def outcomes(self, side, action):
        return (
            [na.Outcome(1, side, [1] * self.users)] if action == "boost" else super().outcomes(side, action)
        )

    def costs(self, side, action):
        return {"energy": self.boost_cost} if action == "boost" else super().costs(side, action)


@pytest.mark.parametrize("boost_cost", [1e9, 1e12, 1e15])
@pytest.mark.parametrize("reliability, energy", [((0.5,), 0.35), ((0.5,), 2), ((0.9, 0.5), 0.45)])
def test_prohibitive_cost_acts_as_forbidden_action(boost_cost, reliability, energy):
    model, at_most = Boosted(reliability=reliability, boost_cost=boost_cost), {"energy": energy}
    best, expected = (
        na.solve(each, 1e-6, at_most=at_most) for each in (model, Broadcast(reliability=reliability))
    )
    assert best.converged and best.aoi == pytest.approx(expected.aoi, rel=2e-6)
    assert best.costs["energy"] <= energy * (1 + 1e-8)
    randomized = [na.evaluate(each, "randomized", at_most=at_most).aoi for each in (model, expected.net)]
    assert randomized[0] == pytest.approx(randomized[1], rel=1e-5)


@dataclass(frozen=True, kw_only=True)
class SeparateBills(TwoRadios):
    def costs(self, side, action):
        return {"wifi": action == "wifi", "cellular": action == "cellular"}


@pytest.mark.parametrize(
    "model, at_most",
    [(SeparateBills(), {"wifi": 0, "cellular": 0}), (Boosted(boost_cost=1e15), {"energy": 0})],
    ids=str,
)
def test_budgets_that_together_forbid_every_delivery_are_refused_before_any_sweep(model, at_most):
    steps = []
    with pytest.raises(na.InputError, match="user 1 is never delivered"):
        na.solve(model, at_most=at_most, progress=steps.append)
    assert not steps


def test_tiny_effort_still_gives_policy_within_budget():
    best = na.solve(Broadcast(reliability=(0.8, 0.5)), at_most={"energy": 0.3}, effort=1e-4)
    assert best.upper < np.inf and best.costs["energy"] <= 0.3 + 1e-8
