"""One user's ARQ under an energy budget, against the closed form."""

import pytest
import sympy as sp

import noma_aoi as na
from tests.model.models import Broadcast
from validation.arq_budget import CHANCE, OPTIMUM, PRICE, TOTAL_AGE, c, checks, k, p, point


def test_the_derivation_gives_the_form_in_the_gallery():
    assert sp.simplify(OPTIMUM - (k + 1 / p - c * k * (k * p - p + 2) / 2)) == 0
    assert OPTIMUM.subs(point(sp.Rational(1, 2), sp.Rational(35, 100))) == sp.Rational(355, 100)
    assert sp.simplify(TOTAL_AGE.diff(k, 2)) == 1  # convex, so neighbouring thresholds mix best


def test_solve_matches_the_closed_form():
    found = list(checks())
    assert found and [check.name for check in found if not check.holds] == []


@pytest.mark.parametrize("reliability, budget", [("0.37", "0.21"), ("0.81", "0.26")])
def test_the_policy_is_the_derived_one(reliability, budget):
    best = na.solve(Broadcast(reliability=(float(reliability),)), 1e-9, at_most={"energy": float(budget)})
    values = point(sp.Rational(reliability), sp.Rational(budget))
    ages = range(int(values[k]) - 1, int(values[k]) + 2)
    sends = [best.policy.chances(na.ModelState((age,))).get(0, 0) for age in ages]
    assert sends == pytest.approx([0, float(CHANCE.subs(values)), 1], abs=1e-6)
    assert best.prices["energy"] == pytest.approx(float(PRICE.subs(values)), rel=1e-4)
