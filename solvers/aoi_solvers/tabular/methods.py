"""The public solvers. They differ in how they move the values; `bounds` proves and reports the answer."""

import math
from numbers import Integral, Real
from typing import Any, Literal, overload

from .bounds import Search
from .model import TabularMDP
from .policy_iteration import iterate_policies
from .solutions import AverageSolution, DiscountedSolution
from .value_iteration import iterate_plainly, iterate_with_sweeps

MAX_ITERATIONS = 100_000  # backups; only `accelerate=False` on a slow chain comes near it


def relative_value_iteration(
    mdp: TabularMDP,
    tol: float | None = None,
    *,
    max_iterations: int = MAX_ITERATIONS,
    accelerate: bool = True,
) -> AverageSolution:
    """Least long-run cost per step: solve g + h = min over actions of (c + P h).

    Stops once the bounds on g are at most `tol` apart. Periodic chains are damped, and several closed
    classes are fine so long as the optimal gain is the same from every state.

    Parameters
    ----------
    mdp : TabularMDP
        The model, with costs c and transition matrices P.
    tol : float, optional
        A width in units of cost. The default is 1e-9 (times the largest cost, if that is below 1), or as near
        to that as float64 allows.
    max_iterations : int, default 100000
        The most full backups.
    accelerate : bool, default True
        Sweep under the greedy policy between backups, and finish by exact policy iteration if the chain mixes
        slowly. False makes backups alone, in the least memory.

    Returns
    -------
    AverageSolution
        The gain g with its bounds, an optimal action for each state, and the relative values h.

    Raises
    ------
    MultichainError
        The optimal gain depends on the start state.
    ConvergenceError
        The bounds did not come within `tol`.

    Examples
    --------
    >>> from aoi_solvers import TabularMDP
    >>> run, repair = [[0.9, 0.1], [0, 1]], [[1, 0], [1, 0]]  # a machine is sound or worn
    >>> mdp = TabularMDP([run, repair], costs=[[0, 5], [2, 5]])
    >>> best = relative_value_iteration(mdp)
    >>> round(best.gain, 4), best.policy.tolist()
    (0.4545, [0, 1])
    """
    return _solve(mdp, 1.0, tol, max_iterations, "sweeps" if accelerate else "plain")


def value_iteration(
    mdp: TabularMDP,
    discount: float,
    tol: float | None = None,
    *,
    max_iterations: int = MAX_ITERATIONS,
    accelerate: bool = True,
) -> DiscountedSolution:
    """Least discounted cost: solve v = min over actions of (c + discount P v), for 0 <= discount < 1.

    Stops once the bounds on v are at most `tol` apart in every state.

    Parameters
    ----------
    mdp : TabularMDP
        The model, with costs c and transition matrices P.
    discount : float
        The weight of each step against the one before. For a task that ends, take one just below 1.
    tol, max_iterations, accelerate
        As for `relative_value_iteration`.

    Returns
    -------
    DiscountedSolution
        The values v with their bounds, and an optimal action, each of shape (S,).

    Raises
    ------
    ConvergenceError
        The bounds did not come within `tol`.

    Examples
    --------
    >>> from aoi_solvers import TabularMDP
    >>> run, repair = [[0.9, 0.1], [0, 1]], [[1, 0], [1, 0]]  # a machine is sound or worn
    >>> mdp = TabularMDP([run, repair], costs=[[0, 5], [2, 5]])
    >>> value_iteration(mdp, discount=0.9).values.round(3).tolist()
    [4.128, 8.716]
    """
    return _solve(mdp, _read_discount(discount), tol, max_iterations, "sweeps" if accelerate else "plain")


@overload
def policy_iteration(
    mdp: TabularMDP,
    discount: None = None,
    tol: float | None = ...,
    *,
    sweeps: int | None = ...,
    max_iterations: int = ...,
) -> AverageSolution: ...
@overload
def policy_iteration(
    mdp: TabularMDP,
    discount: float,
    tol: float | None = ...,
    *,
    sweeps: int | None = ...,
    max_iterations: int = ...,
) -> DiscountedSolution: ...
def policy_iteration(
    mdp: TabularMDP,
    discount: float | None = None,
    tol: float | None = None,
    *,
    sweeps: int | None = None,
    max_iterations: int = MAX_ITERATIONS,
) -> AverageSolution | DiscountedSolution:
    """Least discounted cost, or least average cost if no discount is given, by evaluating and improving.

    Each policy is evaluated exactly, by a sparse linear solve, which suits chains that mix slowly.

    Parameters
    ----------
    mdp : TabularMDP
        The model.
    discount : float, optional
        From 0 to below 1, or None for the average cost per step.
    tol, max_iterations
        As for `relative_value_iteration`.
    sweeps : int, optional
        Makes this modified policy iteration. Each policy gets at most that many sweeps, and exact evaluation
        takes over only if they make slow progress.

    Returns
    -------
    DiscountedSolution or AverageSolution
        What `value_iteration` returns or, without a discount, what `relative_value_iteration` does.

    Raises
    ------
    MultichainError
        The optimal average cost depends on the start state.
    ConvergenceError
        The bounds did not come within `tol`.

    Examples
    --------
    >>> from aoi_solvers import TabularMDP
    >>> run, repair = [[0.9, 0.1], [0, 1]], [[1, 0], [1, 0]]  # a machine is sound or worn
    >>> mdp = TabularMDP([run, repair], costs=[[0, 5], [2, 5]])
    >>> policy_iteration(mdp, discount=0.9).policy.tolist()  # repair it when it is worn
    [0, 1]
    >>> policy_iteration(mdp, discount=0.5).policy.tolist()  # with a short horizon, never
    [0, 0]
    """
    factor = 1.0 if discount is None else _read_discount(discount)
    if sweeps is None:
        return _solve(mdp, factor, tol, max_iterations, "exact")
    _check_count(sweeps, "sweeps")
    return _solve(mdp, factor, tol, max_iterations, "sweeps", sweeps)


def _solve(
    mdp: TabularMDP,
    discount: float,
    tol: float | None,
    max_iterations: int,
    evaluation: Literal["plain", "sweeps", "exact"],
    sweeps: int | None = None,
) -> Any:
    if not isinstance(mdp, TabularMDP):
        raise TypeError(f"expected a TabularMDP(transitions, costs), not {type(mdp).__name__}")
    if tol is not None and not (isinstance(tol, Real) and 0 < tol < math.inf):
        raise ValueError(f"tol must be a positive number, not {tol!r}")
    _check_count(max_iterations, "max_iterations")
    search = Search(mdp, discount, tol, max_iterations)
    if evaluation == "plain":
        iterate_plainly(search)
    elif evaluation == "sweeps":
        iterate_with_sweeps(search, sweeps)
    else:
        search.back_up(1.0)
    if not search.finished:
        iterate_policies(search)
    return search.solution()


def _read_discount(discount: object) -> float:
    if not (isinstance(discount, Real) and 0 <= float(discount) <= 1):
        raise ValueError(f"discount must be a number from 0 to below 1, not {discount!r}")
    if discount == 1:
        raise ValueError(
            "at discount 1 the total cost need not be finite. For a task that ends, as at a goal, "
            "use a discount just below 1, such as 0.999999, and let each terminal state loop on itself at "
            "cost 0. For a task that goes on for ever, use relative_value_iteration, or policy_iteration "
            "without a discount, which minimise the average cost per step"
        )
    return float(discount)


def _check_count(count: object, name: str) -> None:
    if not (isinstance(count, Integral) and int(count) >= 1):
        raise ValueError(f"{name} must be a whole number from 1, not {count!r}")
