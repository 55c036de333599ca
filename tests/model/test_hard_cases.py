"""Models at the edges: many users, little memory, side states that are left for good, and true ages."""

import tracemalloc
from dataclasses import dataclass

import pytest

import noma_aoi as na
from aoi_solvers.ages.evaluation import Evaluator
from aoi_solvers.ages.problem import Problem
from aoi_solvers.ages.refinement import Resources
from aoi_solvers.ages.relaxation import GridRelaxation
from tests.model.models import Broadcast
from tests.model.oracle import evaluate_on_true_ages


@dataclass(frozen=True, kw_only=True)
class SwitchedOn(Broadcast):
    """It may wait for ever before it is switched on, and is never switched off."""

    def start(self):
        return "off"

    def actions(self, side):
        return ["wait", "switch on"] if side == "off" else super().actions(side)

    def outcomes(self, side, action):
        if side == "off":
            return [na.Outcome(1, "off" if action == "wait" else None, [0] * self.users)]
        return super().outcomes(side, action)


@pytest.mark.parametrize("reliability, energy", [([0.7], 0.05), ([0.5, 0.8], 0.17)])
def test_calling_the_policy_on_true_ages_keeps_the_budget(reliability, energy):
    model = Broadcast(reliability=reliability)
    best = na.solve(model, 1e-2, at_most={"energy": energy})
    cap = max(best.policy.controller.grid.shape)
    _, costs = evaluate_on_true_ages(model, lambda _, ages: best.policy.chances(na.ModelState(ages)), cap)
    assert best.note == "" and costs["energy"] == pytest.approx(energy, rel=1e-7)


def test_a_start_in_which_nobody_is_delivered_is_no_reason_to_refuse():
    reliability = [0.3, 0.2, 0.4]
    best = na.solve(SwitchedOn(reliability=reliability), 1e-12, memory_gb=0.01)
    plain = na.solve(Broadcast(reliability=reliability), 1e-2)
    assert not best.converged and best.lower <= plain.upper and plain.lower <= best.upper < 1.1 * plain.upper


@pytest.mark.parametrize("kind", [Broadcast, SwitchedOn])
def test_nobody_starves_on_a_grid_too_coarse_for_the_users(kind, tmp_path):
    model = kind(reliability=[0.5] * 9)
    best = na.solve(model, effort=1e-4)
    assert 9.5 <= best.lower <= 10 <= best.upper <= 10.3  # drawing lots would give 18
    best.save(tmp_path / "best.npz")
    low, high = na.simulate(model, na.load(tmp_path / "best.npz"), 100_000).interval
    assert best.lower <= high and low <= best.upper


def test_the_first_values_take_no_memory_for_each_user():
    compiled = Broadcast(reliability=[0.5] * 8, deadline=4).system.model
    problem = Problem(compiled.tables, compiled.age_costs, 1.0, Resources(1e9, 1))
    GridRelaxation.first(problem, Evaluator(problem))  # compiles
    tracemalloc.start()
    try:
        relaxation = GridRelaxation.first(problem, Evaluator(problem))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5 * 8 * relaxation.size


@pytest.mark.parametrize(
    "model, options",
    [
        (Broadcast(reliability=(0.5, 0.3)), {"at_most": {"energy": 0.07}}),
        *(
            (Broadcast(reliability=(0.5, 0.3), weights=(1, weight)), {"tol": 1e-6})
            for weight in (1e-5, 1.1e-5, 9e-6, 3e-5, 3e-6)
        ),
        (Broadcast(reliability=(1, 1), weights=(1, 1000)), {"tol": 1e-4}),
        (Broadcast(reliability=(0.5, 0.3), weights=(1e-45, 1e-45)), {"tol": 0.01}),
    ],
    ids=str,
)
def test_a_first_policy_that_gives_a_user_up_or_tiny_weights_do_not_end_the_solve(model, options):
    assert na.solve(model, **options).converged


@dataclass(frozen=True, kw_only=True)
class Frames(na.Model):
    """Only the second slot of three is worth sending in, and it always gets through."""

    def start(self):
        return 0

    def actions(self, slot):
        return ["send", "wait"]

    def outcomes(self, slot, action):
        yield na.Outcome(1, (slot + 1) % 3, [action == "send" and slot == 1])

    def costs(self, slot, action):
        return {"energy": action == "send"}


def test_a_policy_that_never_sends_is_mixed_with_one_that_it_never_meets():
    best = na.solve(Frames(deadline=3), at_most={"energy": 0.17})
    assert best.converged and best.aoi == pytest.approx(1 - 3 * 0.17, rel=1e-3)  # a packet covers 3 slots


def test_an_optimum_of_zero_within_a_budget_is_reached_in_few_steps():
    steps, model = [], Broadcast(reliability=[1.0, 1.0], deadline=(3, 5))
    assert na.solve(model, at_most={"energy": 0.6}, progress=steps.append).upper == 0 and len(steps) < 50


@dataclass(frozen=True, kw_only=True)
class StaleFrames(Frames):
    def outcomes(self, slot, action):
        yield na.Outcome(1, (slot + 1) % 4, [action == "send"], 4 if slot == 3 else 2)

    def costs(self, slot, action):
        return {"energy": (action == "send") * (1 + slot // 2), "packets": action == "send"}


def test_budgets_are_met_where_no_deadline_would_be_missed_without_them():
    best = na.solve(StaleFrames(deadline=5), at_most={"energy": 1 / 3, "packets": 0.17})
    assert best.converged and best.aoi == pytest.approx(1 - 4 * 0.17, rel=1e-3)  # a packet covers 4 slots


@dataclass(frozen=True, kw_only=True)
class Sleeper(na.Model):
    """A radio that spends energy whenever it is awake, and loses a slot in waking or falling asleep."""

    def start(self):
        return "asleep"

    def actions(self, mode):
        return ["send", "switch"]

    def outcomes(self, mode, action):
        if action == "switch":
            return [na.Outcome(1, "awake" if mode == "asleep" else "asleep", [0])]
        return [na.Outcome(1, mode, [0.9 if mode == "awake" else 0.3])]

    def costs(self, mode, action):
        return {"energy": float(mode == "awake")}


def test_a_budget_is_shared_between_modes_that_no_best_policy_leaves():
    best = na.solve(Sleeper(deadline=1), 1e-2, at_most={"energy": 0.5})
    half_the_time_in_each = (0.1 + 0.7) / 2
    assert best.note == "" and best.lower <= half_the_time_in_each + 1e-9 <= best.upper
    assert best.costs["energy"] <= 0.5 + 1e-8
