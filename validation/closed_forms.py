"""Closed forms, derived with sympy and checked against the solvers.

python -m validation.closed_forms
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import sympy as sp

import noma_aoi as na

p = sp.Symbol("p", positive=True)
ACCURACY = 1e-9


class Check(NamedTuple):
    """The exact value must lie from `lower` to `upper`, and they must nearly meet."""

    name: str
    formula: sp.Expr
    exact: sp.Expr
    lower: float
    upper: float

    @property
    def holds(self) -> bool:
        exact = float(self.exact)
        inside = self.lower <= exact * (1 + ACCURACY) and exact * (1 - ACCURACY) <= self.upper
        return inside and self.upper - self.lower <= 10 * ACCURACY * exact


def evaluated(name: str, formula: sp.Expr, exact: sp.Expr, value: float) -> Check:
    return Check(name, formula, exact, value, value)


def solved(name: str, formula: sp.Expr, exact: sp.Expr, net: na.SgfNetwork | na.HarqNetwork) -> Check:
    best = na.solve(net, tol=ACCURACY)
    return Check(name, formula, exact, best.lower, best.upper)


def renewal(chances: Sequence[sp.Expr], age: str = "reset") -> sp.Expr:
    """The mean age when each period, on its own, delivers at phase t with `chances[t]`.

    The age at a period's start is 'a' on average; following it through each outcome must give 'a' again.
    """
    start, period = sp.Symbol("a"), len(chances)
    following = total = sp.S.Zero
    for delivered_at, chance in enumerate([*chances, 1 - sum(chances)]):
        now = start
        for phase in range(period):
            total += chance * now
            if phase == delivered_at:
                now = sp.Integer(phase + 1 if age == "generation" else 1)
            elif phase < delivered_at or age != "hold":
                now += 1
        following += chance * now
    constant, factor = following.subs(start, 0), sp.diff(following, start)
    return sp.factor(total.subs(start, constant / (1 - factor)) / period)


def least(formula: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """The minimum over (0, 1]."""
    turns = sp.real_roots(sp.numer(sp.together(sp.diff(formula, variable))))
    values = [formula.subs(variable, point) for point in {*turns, sp.S.One} if 0 < point <= 1]
    return min(value for value in values if value.is_finite)


def one_user() -> Iterator[Check]:
    net, chance, formula = na.SgfNetwork(users=1, period=1, ladders=(1,)), sp.Rational(3, 10), renewal([p])
    yield evaluated("one user", formula, formula.subs(p, chance), na.evaluate(net, "fixed:0.3").aoi)
    value, discount = sp.Function("v"), sp.Rational(9, 10)
    base, slope, age = sp.symbols("b s a")
    bellman = (age + discount * (p * value(1) + (1 - p) * value(age + 1)) - value(age)).replace(
        value, lambda at: base + slope * at
    )
    formula = sp.factor(
        (base + slope).subs(sp.solve(sp.Poly(bellman, age).coeffs(), [base, slope], dict=True)[0])
    )
    found = na.evaluate(net, "fixed:0.3", discount=0.9).aoi
    yield evaluated("one user, discount 0.9", formula, formula.subs(p, chance), found)


def slotted_aloha() -> Iterator[Check]:
    for users in (4, 30):
        net = na.SgfNetwork(users=users, period=1, ladders=(1,))
        formula = renewal([p]).subs(p, p * (1 - p) ** (users - 1))
        found = na.evaluate(net, "fixed:0.1").aoi
        yield evaluated(f"slotted ALOHA, {users} users", formula, formula.subs(p, sp.Rational(1, 10)), found)
        yield solved(f"slotted ALOHA, {users} users, optimum", formula, least(formula, p), net)


def periodic_updates() -> Iterator[Check]:
    for age in ("reset", "generation", "hold"):
        formula = renewal([(1 - p) ** phase * p for phase in range(3)], age)
        found = na.evaluate(na.SgfNetwork(users=1, period=3, ladders=(1,), age=age), "fixed:0.25").aoi
        yield evaluated(f"renewal, period 3, {age}", formula, formula.subs(p, sp.Rational(1, 4)), found)


def two_users() -> Iterator[Check]:
    """Period 2 on one level. The last slot delivers all it can, which leaves the first slot's p."""
    alone = p * (1 - p)
    second = alone + (1 - 2 * alone) / least(1 / alone, p)  # left alone by the other, or contending again
    for age in ("reset", "generation"):
        formula, net = renewal([alone, second], age), na.SgfNetwork(users=2, period=2, ladders=(1,), age=age)
        yield solved(f"two users, period 2, {age}, optimum", formula, least(formula, p), net)


def ladder() -> Iterator[Check]:
    """Three users on two levels, of which the stronger is affordable half the time, by listing all picks."""
    picks = {"silent": 1 - p / 2 - p / 4, "weak": p / 2, "strong": p / 4}
    success = sum(
        sp.prod(picks[pick] for pick in (mine, *others))
        for mine, *others in product(picks, repeat=3)
        if mine != "silent" and mine not in others and others.count("strong") < 2
    )
    formula, net = renewal([success]), na.SgfNetwork(users=3, period=1, ladders=(2,), affordable=(1, 0.5))
    yield solved("three users under SIC, optimum", formula, least(formula, p), net)


def fixed_power_harq() -> Iterator[Check]:
    """Two users on the only power vector, (1, 2). The near user must decode both messages."""
    net = na.HarqNetwork(snr_db=15, distances=(1.5, 3), power_levels=3, weights=(0.25, 0.75), max_rounds=1)
    own, other, far = rates = sp.symbols("psi_11 psi_12 psi_22")
    formula = renewal([(1 - own) * (1 - other)]) / 4 + 3 * renewal([1 - far]) / 4
    values = [net.error_rate(user, [levels]) for user, levels in ((1, (1, 0)), (1, (2, 1)), (2, (2, 1)))]
    exact = formula.subs(dict(zip(rates, values, strict=True)))
    yield evaluated(
        "fixed-power HARQ", formula, exact, na.evaluate(net.replace(max_rounds=2), "fixed-power").aoi
    )
    yield solved("fixed-power HARQ, optimum without repeats", formula, exact, net)


FAMILIES: tuple[Callable[[], Iterator[Check]], ...] = (
    one_user,
    slotted_aloha,
    periodic_updates,
    two_users,
    ladder,
    fixed_power_harq,
)


def report(checks: Sequence[Check]) -> None:
    """Print each check, and exit with status 1 if any fails."""
    for check in checks:
        exact = check.exact if len(str(check.exact)) < 30 else sp.N(check.exact, 12)
        print(f"{'ok' if check.holds else 'WRONG':5} {check.name}: {check.formula}")
        print(f"      exact {exact}, computed [{check.lower:.12g}, {check.upper:.12g}]")
    raise SystemExit(not all(check.holds for check in checks))


if __name__ == "__main__":
    report([check for family in FAMILIES for check in family()])
