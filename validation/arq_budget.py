"""The optimum of one user's ARQ under an energy budget, derived with sympy and checked against `solve`.

python -m validation.arq_budget

Each packet costs a unit of energy and arrives with chance p. The policy of threshold k waits until the age
is k, and then sends until it succeeds. A cycle runs from one delivery to the next, so each long-run mean is
a cycle's mean total divided by its mean length.

If each cycle draws its own threshold, the budget c fixes their mean. A cycle's total age is convex in k, so
the best draw is between the two whole numbers beside that mean. That no other kind of policy does better is
not derived here: the lower bound of `solve` shows it in each case.
"""

from collections.abc import Iterator
from itertools import product

import sympy as sp
from sympy.stats import E, Geometric

import noma_aoi as na
from docs.examples.arq import Broadcast
from validation.closed_forms import ACCURACY, Check, p, report

k, q, c = sp.symbols("k q c", positive=True)
RELIABILITIES = tuple(map(sp.Rational, ("0.13", "0.62", "0.97")))
BUDGETS = tuple(map(sp.Rational, ("0.07", "0.29", "0.83")))


def cycle_means() -> tuple[sp.Expr, sp.Expr, sp.Expr]:
    """The length, total age and energy of a cycle with threshold k."""
    tries, age, failure = sp.Symbol("n", positive=True), sp.Symbol("a"), sp.Symbol("f", positive=True)
    length = k - 1 + tries
    total_age = sp.summation(age, (age, 1, length))

    def mean(total: sp.Expr) -> sp.Expr:
        """Over a geometric number of tries. As p = 1 / (1 + f), sympy sees that the series converge."""
        value = E(sp.expand(total).subs(tries, Geometric("tries", 1 / (1 + failure))))
        return sp.factor(sp.simplify(value).subs(failure, 1 / p - 1))

    return mean(length), mean(total_age), mean(tries)


LENGTH, TOTAL_AGE, ENERGY = cycle_means()


def mixed(total: sp.Expr) -> sp.Expr:
    """The long-run mean in a slot, if a cycle has threshold k with chance q, and else k + 1."""
    return (q * total + (1 - q) * total.subs(k, k + 1)) / (q * LENGTH + (1 - q) * LENGTH.subs(k, k + 1))


(MEAN_THRESHOLD,) = sp.solve(ENERGY / LENGTH - c, k)  # k is its whole part
(CHANCE,) = sp.solve(mixed(ENERGY) - c, q)
OPTIMUM = sp.collect(sp.expand(sp.cancel(mixed(TOTAL_AGE).subs(q, CHANCE))), c, sp.factor)
PRICE = -sp.diff(OPTIMUM, c)


def point(reliability: sp.Rational, budget: sp.Rational) -> dict[sp.Symbol, sp.Expr]:
    """The values of p, c and the optimal k, for a budget of at most 1."""
    given = {p: reliability, c: budget}
    return given | {k: sp.floor(MEAN_THRESHOLD.subs(given))}


def checks() -> Iterator[Check]:
    for reliability, budget in product(RELIABILITIES, BUDGETS):
        link, exact = Broadcast(reliability=(float(reliability),)), OPTIMUM.subs(point(reliability, budget))
        best = na.solve(link, ACCURACY, at_most={"energy": float(budget)})
        yield Check(f"p = {reliability}, c = {budget}", OPTIMUM, exact, best.lower, best.upper)


def main() -> None:
    print(f"Threshold k has AoI {sp.factor(TOTAL_AGE / LENGTH)} and energy {sp.factor(ENERGY / LENGTH)}.")
    print(f"Within budget c, k = floor({MEAN_THRESHOLD}), and it sends at age k with chance {CHANCE}.")
    print(f"The budget's price is {PRICE}.")
    report(list(checks()))


if __name__ == "__main__":
    main()
