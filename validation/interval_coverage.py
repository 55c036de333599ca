"""Measures how often simulated 95% intervals cover the exact cost when side states change rarely.

Run `python -m validation.interval_coverage`. Each case draws its own parameters and seed.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np

import noma_aoi as na
from aoi_solvers.ages.controller import Controller
from noma_aoi.model.policies import TablePolicy

FLIP_PROBABILITIES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)


@dataclass(frozen=True, kw_only=True)
class FlippingChannels(na.Model):
    """Each user has a two-state channel. A side state says which channels are good."""

    failure: tuple[float, ...] = (1e-6,)
    repair: tuple[float, ...] = (1e-3,)
    good_success: float = 0.8
    bad_success: float = 0.0
    is_wear: bool = False  # whether a channel can fail only in a slot in which it is used

    @property
    def users(self) -> int:  # type: ignore[override]
        return len(self.failure)

    def start(self) -> tuple[bool, ...]:
        return (True,) * self.users

    def actions(self, side: Any) -> list[Any]:
        return [*range(self.users), "wait"]

    def outcomes(self, side: Any, action: Any) -> Iterator[na.Outcome]:
        success, flips = [], []
        for user, is_good in enumerate(side):
            success.append((user == action) * (self.good_success if is_good else self.bad_success))
            flips.append(
                self.failure[user] * (user == action or not self.is_wear) if is_good else self.repair[user]
            )
        for next_side in product((True, False), repeat=self.users):
            factors = (p if old != new else 1 - p for p, old, new in zip(flips, side, next_side, strict=True))
            yield na.Outcome(prod(factors), next_side, success)


def draw_model(family: str, flip: float, rng: np.random.Generator) -> FlippingChannels:
    """`flip` is varied by up to a factor of 2. Any other probability lies between it and 0.1."""
    rare, other = flip * 2 ** rng.uniform(-1, 1), 10 ** rng.uniform(np.log10(flip), -1)
    parameters: dict[str, dict[str, Any]] = {
        "symmetric": {"failure": (rare,), "repair": (rare,)},
        "rare failure": {"failure": (rare,), "repair": (other,)},
        "rare repair": {"failure": (other,), "repair": (rare,)},
        "deadline": {"failure": (rare,), "repair": (other,), "deadline": int(rng.integers(2, 30))},
        "wear": {"failure": (rare,), "repair": (other,), "is_wear": True},
        "two users": {"failure": (rare, other), "repair": (other, rare)},
    }
    bad_success = rng.choice([0.0, 10 ** rng.uniform(-4, -0.5)])
    return FlippingChannels(good_success=rng.uniform(0.3, 1), bad_success=bad_success, **parameters[family])


def build_policy(model: FlippingChannels) -> Callable[[na.ModelState], Any]:
    """A policy that ignores the ages, so that `evaluate` gives its exact cost."""
    return lambda state: int(model.users > 1 and state.side[1] and not state.side[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100, help="for each family and flip probability")
    parser.add_argument("--slots", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    print("Cases covered, with an infinite top, and the median half-width over the exact cost")
    print(f"{'flip probability':16}", *(f"{flip:>18g}" for flip in FLIP_PROBABILITIES))
    covered_total = case_total = 0
    for family in "symmetric", "rare failure", "rare repair", "deadline", "wear", "two users":
        cells = []
        for flip in FLIP_PROBABILITIES:
            results = [
                run_case(draw_model(family, flip, rng), options.slots, rng) for _ in range(options.cases)
            ]
            is_covered, widths = np.array(results).T
            cells.append(f"{is_covered.sum():.0f} {np.isinf(widths).sum():3} {np.median(widths):8.3%}")
            covered_total, case_total = covered_total + int(is_covered.sum()), case_total + options.cases
        print(f"{family:16}", *(f"{cell:>18}" for cell in cells), flush=True)
    print(f"Covered {covered_total} of {case_total} cases: {covered_total / case_total:.1%}")


def run_case(model: FlippingChannels, slots: int, rng: np.random.Generator) -> tuple[bool, float]:
    """Whether the interval covers the exact cost, and its relative half-width."""
    compiled, decide = model.system.model, build_policy(model)
    decisions = [
        compiled.state_action(decide(compiled.state(side, 0, ())), side, ())
        for side in range(compiled.tables.sides)
    ]
    policy = TablePolicy(compiled, Controller.ignoring_ages(model.users, np.array(decisions)))
    exact = na.evaluate(model, policy).aoi
    low, high = na.simulate(model, policy, slots, int(rng.integers(2**31))).interval
    return low <= exact <= high, (high - low) / 2 / exact


if __name__ == "__main__":
    main()
