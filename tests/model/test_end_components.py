"""Models with side states that cannot all reach each other."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noma_aoi as na
from tests.model.models import Broadcast, Harvester


@dataclass(frozen=True, kw_only=True)
class Overdrive(Harvester):
    """An optional action that always delivers, but destroys the radio with probability `risk`."""

    risk: float = 1e-3

    def actions(self, charge):
        return ["wait"] if charge == "dead" else super().actions(charge) + ["overdrive"] * bool(charge)

    def outcomes(self, charge, action):
        if charge == "dead":
            return [na.Outcome(1, charge, [0])]
        if action == "overdrive":
            return [na.Outcome(1 - self.risk, charge - 1, [1]), na.Outcome(self.risk, "dead", [0])]
        return super().outcomes(charge, action)


@dataclass(frozen=True, kw_only=True)
class RadioChoice(Broadcast):
    """The first action selects a radio for ever. Asking for the strong one succeeds with `availability`."""

    availability: float = 1.0

    def start(self):
        return "new"

    def actions(self, radio):
        return ["weak", "strong"] if radio == "new" else super().actions(radio)

    def outcomes(self, radio, action):
        if radio == "new":
            strong = self.availability * (action == "strong")
            return [
                na.Outcome(strong, "strong", [0] * self.users),
                na.Outcome(1 - strong, "weak", [0] * self.users),
            ]
        (outcome,) = super().outcomes(radio, action)
        return [na.Outcome(1, radio, np.multiply(outcome.success, 0.5 if radio == "weak" else 1))]


@pytest.mark.parametrize("risk, deadline", [(1e-5, 5), (1e-7, None), (0.3, None)])
def test_action_that_may_destroy_radio_is_never_taken(risk, deadline):
    best, plain = na.solve(Overdrive(risk=risk, deadline=deadline)), na.solve(Harvester(deadline=deadline))
    assert best.converged and (best.lower, best.upper) == pytest.approx((plain.aoi,) * 2, rel=1e-8)
    assert "overdrive" not in set(na.policy_table(best).action)


def test_validate_counts_risky_action_as_loss():
    best = na.solve(Overdrive(risk=1e-7, deadline=5))
    report = na.validate(lambda state: "overdrive" if state.side == 3 else "wait", best, slots=5000)
    assert report.aoi == pytest.approx(1) and report.worst.action[0] == "overdrive"


def test_four_users_choose_better_radio():
    reliability = (0.9, 0.7, 0.5, 0.3)
    best, plain = (na.solve(kind(reliability=reliability)) for kind in (RadioChoice, Broadcast))
    assert best.converged and best.lower <= plain.upper and plain.lower <= best.upper
    assert best.aoi == pytest.approx(4.85, abs=0.005)


@pytest.mark.parametrize("at_most", [None, {"energy": 0.45}])
@pytest.mark.parametrize("reliability", [(0.5,), (0.9, 0.5), (0.9, 0.8, 0.7)])
def test_component_left_to_chance_gives_mean_of_optima(reliability, at_most, tmp_path):
    model, tol = RadioChoice(reliability=reliability, availability=0.3), 1e-2
    strong, weak = (
        na.solve(Broadcast(reliability=tuple(scale * p for p in reliability)), tol, at_most=at_most)
        for scale in (1, 0.5)
    )
    best = na.solve(model, tol, at_most=at_most)
    assert best.converged and best.lower <= 0.3 * strong.upper + 0.7 * weak.upper
    assert best.upper >= 0.3 * strong.lower + 0.7 * weak.lower
    assert best.costs["energy"] <= (0.45 + 1e-8 if at_most else 1 + 1e-8)
    best.save(tmp_path / "best.npz")
    assert na.evaluate(model, tmp_path / "best.npz").aoi == pytest.approx(best.upper, rel=1e-8)


def test_unavoidable_risk_of_starvation_is_refused_with_side_state():
    class Fragile(Overdrive):
        def actions(self, charge):
            return (
                ["wait"]
                if charge == "dead"
                else ["overdrive"]
                if charge == 9
                else Harvester.actions(self, charge)
            )

        def start(self):
            return 9

    with pytest.raises(na.InputError, match="may end in side states such as 'dead', in which user 1"):
        na.solve(Fragile())


@dataclass(frozen=True, kw_only=True)
class RandomGraph(na.Model):
    """Sparse random transitions. The success probability is fixed within each side state."""

    seed: int = 0

    def start(self):
        return 0

    def actions(self, side):
        return [0, 1]

    def outcomes(self, side, action):
        success = np.random.default_rng([self.seed, side]).choice([0, 0.2, 0.5, 0.9])
        rng = np.random.default_rng([self.seed, side, action])
        targets = rng.integers(max(side - 1, 0) if side < 3 else side, 5, rng.integers(1, 3))
        return [na.Outcome(1 / len(targets), int(target), [success]) for target in targets]


@settings(max_examples=30)
@given(st.integers(0, 10**6))
def test_bounds_contain_best_of_all_deterministic_policies(seed):
    """With a deadline of 1 the cost does not depend on the age before, so no policy needs to see it."""
    model, gains = RandomGraph(seed=seed, deadline=1), []
    for actions in product((0, 1), repeat=5):
        transitions, costs = np.eye(5) / 2, np.zeros(5)  # lazy, so that its powers converge
        for side, action in enumerate(actions):
            for outcome in model.outcomes(side, action):
                transitions[side, outcome.side] += outcome.chance / 2
                costs[side] = 1 - outcome.success[0]
        gains.append(np.linalg.matrix_power(transitions, 2**14)[0] @ costs)
    best = na.solve(model, 1e-6)
    assert best.converged and (best.lower, best.upper) == pytest.approx((min(gains),) * 2, rel=1e-6)


@dataclass(frozen=True, kw_only=True)
class Graph(na.Model):
    """By side state and action: the success probability, the energy and the next side states."""

    transitions: dict

    def start(self):
        return next(iter(self.transitions))

    def actions(self, side):
        return list(self.transitions[side])

    def outcomes(self, side, action):
        success, _, targets = self.transitions[side][action]
        return [na.Outcome(probability, target, [success]) for target, probability in targets.items()]

    def costs(self, side, action):
        return {"energy": self.transitions[side][action][1]}


GOOD_AND_BAD = {"good": {0: (0.5, 0, {"good": 1})}, "bad": {0: (0.25, 0, {"bad": 1})}}


@pytest.mark.parametrize("rate", [1e-6, 1e-13, 1e-15])
def test_choice_that_matters_only_through_rare_exit_keeps_bounds_true(rate):
    choices = {
        fraction: (0.9, 0, {1: 1 - rate, "good": rate * fraction, "bad": rate * (1 - fraction)})
        for fraction in (0.9, 0.1)
    }
    best = na.solve(Graph(transitions={0: choices, 1: {0: (0.9, 0, {0: 1})}} | GOOD_AND_BAD), effort=0.01)
    assert best.lower <= 0.9 * 2 + 0.1 * 4 <= best.upper * (1 + 1e-9) and (best.converged or rate < 1e-10)


@pytest.mark.parametrize("length", [30, 50])
def test_walk_that_takes_astronomically_long_to_end_gives_mean_of_gains(length):
    walk = {step: {0: (0.9, 0, {step + 1: 0.2, max(step - 1, 0): 0.8})} for step in range(length)}
    best = na.solve(
        Graph(transitions=walk | {length: {0: (0.9, 0, {"good": 0.5, "bad": 0.5})}} | GOOD_AND_BAD)
    )
    assert (best.lower, best.upper) == pytest.approx((3, 3), rel=1e-8)


def test_component_over_budget_is_left_for_one_within_it():
    mains = {"stay": (0.5, 2, {"mains": 1}), "switch": (0.25, 0, {"bad": 1})}
    best = na.solve(Graph(transitions={"mains": mains} | GOOD_AND_BAD), at_most={"energy": 0.7})
    assert best.converged and best.aoi == pytest.approx(4)


def test_refusal_gives_least_cost_of_any_component():
    choices = {"new": {cost: (0.5, 0, {cost: 1}) for cost in (1, 5, 3)}}
    model = Graph(transitions=choices | {cost: {0: (0.5, cost, {cost: 1})} for cost in (1, 5, 3)})
    with pytest.raises(na.InputError, match="least possible mean of energy is 1\\."):
        na.solve(model, at_most={"energy": 0.5})


def test_deadline_that_is_missed_only_at_start_gives_optimum_of_zero():
    model = Graph(transitions={"new": {0: (0, 0, {"on": 1})}, "on": {0: (1, 0, {"on": 1})}}, deadline=1)
    best = na.solve(model)
    assert best.converged and best.upper == 0
