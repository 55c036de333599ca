"""Each solver behind one interface, on its best settings. Converting to a solver's format is not timed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any
from unittest import mock

import numpy as np

from .problem import TOL, Problem


@dataclass
class Loaded:
    """A solver that holds a problem."""

    ways: dict[str, Callable[[], Any]]  # settings to time; the fastest counts
    read: Callable[[Any], float]  # from a way's result, the gain or the value of state 0
    reset: Callable[[], None] | None = None  # forgets the last solution


def structured(network: dict[str, Any], discount: float, answer: float) -> Loaded:
    """Its tol is relative, so it is divided by the size of the answer."""
    import noma_aoi

    options = {"tol": TOL / answer} | ({} if discount == 1 else {"discount": discount})
    return Loaded(
        {"default": lambda: noma_aoi.solve(noma_aoi.HarqNetwork(**network), **options)}, lambda best: best.aoi
    )


def general(problem: Problem) -> Loaded:
    from aoi_solvers import TabularMDP, relative_value_iteration, value_iteration

    costs = np.zeros(problem.allowed.shape)
    costs[problem.allowed] = problem.costs
    mdp = TabularMDP.from_rows(problem.rows, costs, problem.allowed)
    if problem.discount == 1:
        return Loaded(
            {"default": partial(relative_value_iteration, mdp, problem.tol)}, lambda best: best.gain
        )
    return Loaded(
        {"default": partial(value_iteration, mdp, problem.discount, problem.tol)}, lambda best: best.values[0]
    )


def scipy_loop(problem: Problem) -> Loaded:
    rows, costs = problem.stacked()
    discount = problem.discount
    reach = 1 if discount == 1 else discount / (1 - discount)  # from the span of a change to the bounds
    rows.data *= discount

    def solve() -> float:
        values = np.zeros(rows.shape[1])
        while True:
            totals = (rows @ values).reshape(costs.shape)
            totals += costs
            new = totals.min(axis=0)
            change = new - values
            low, high = change.min(), change.max()
            if (high - low) * reach < problem.tol:
                return (low + high) / 2 * reach + (0 if discount == 1 else new[0])
            values = new - new[0]

    return Loaded({"value iteration": solve}, float)


def pymdptoolbox(problem: Problem) -> Loaded:
    from mdptoolbox import mdp, util

    rows, costs = problem.stacked()
    size = rows.shape[1]
    matrices = [rows[start : start + size] for start in range(0, rows.shape[0], size)]
    with mock.patch.object(util, "check"):  # which would take 26 S² bytes
        solver = mdp.RelativeValueIteration(matrices, -costs.T, epsilon=problem.tol, max_iter=10**6)

    def solve() -> float:
        solver.V, solver.gain, solver.iter = np.zeros(size), 0, 0
        solver.run()
        return -solver.average_reward

    return Loaded({"RVI": solve}, float)


def mdpsolver(problem: Problem) -> Loaded:
    from mdpsolver import model

    def split(items: list, starts: np.ndarray) -> list:
        return [items[start:stop] for start, stop in pairwise(starts.tolist())]

    average, solver = problem.discount == 1, model()
    lists = {
        "discount": 0.5 if average else problem.discount,  # the average criterion ignores it
        "rewards": split((-problem.costs).tolist(), problem.first_pair),
        "tranMatProbs": split(split(problem.rows.data.tolist(), problem.rows.indptr), problem.first_pair),
        "tranMatColumns": split(
            split(problem.rows.indices.tolist(), problem.rows.indptr), problem.first_pair
        ),
    }
    # It reports no gain, but one state's optimality equation gives it. Only that state's rows are kept.
    actions = problem.first_pair[1]
    first = replace(problem, rows=problem.rows[:actions], costs=problem.costs[:actions].copy())

    def read(_: None) -> float:
        values = -np.array(solver.getValueVector())
        return (first.costs + first.rows @ values).min() - values[0] if average else values[0]

    def reset() -> None:
        solver.initialize()
        solver.mdp(**lists)

    solve = partial(
        solver.solve,
        "mpi",
        problem.tol,
        criterion="average" if average else "discounted",
        makeFinalCheck=False,
    )
    return Loaded({"mpi, parIterLim=10": partial(solve, parIterLim=10)}, read, reset)


def storm_model(problem: Problem, costs: dict[str, np.ndarray]) -> Any:
    """The problem's transitions as Storm's model, with these named costs of each state-action."""
    from stormpy import datastructures, models

    entries, size = problem.rows.tocoo(), len(problem.allowed)
    builder = datastructures.SparseMatrixBuilder[float](
        *entries.shape, entries.nnz, has_custom_row_grouping=True, row_groups=size
    )
    builder.add_next_values(
        entries.row.tolist(), entries.col.tolist(), entries.data.tolist(), problem.first_pair[:-1].tolist()
    )
    labels = models.StateLabeling(size)
    labels.add_label("init")
    labels.add_label_to_state("init", 0)
    rewards = {
        name: models.SparseRewardModel[float](optional_state_action_reward_vector=each.tolist())
        for name, each in costs.items()
    }
    return models.SparseMdp[float](models.SparseModelComponents[float](builder.build(), labels, rewards))


def stormpy(problem: Problem) -> Loaded:
    """It does not read the problem's tol: its precision is a setting of the whole process."""
    import stormpy as storm

    shift = min(0, problem.costs.min())  # its stopping rule is relative, and wants costs of one sign
    mdp, query = storm_model(problem, {"": problem.costs - shift}), storm.parse_property("Rmin=? [LRA]")
    solve = partial(
        storm.model_checking, mdp, query, only_initial_states=True, environment=storm.Environment()
    )
    return Loaded({"LRA": solve}, lambda result: result.get_value(0) + shift)


def stormpy_within(problem: Problem, energy: np.ndarray, budget: float) -> Loaded:
    """Storm's multi-objective query: the least long-run cost at a long-run energy of at most `budget`."""
    import stormpy as storm

    mdp, environment = storm_model(problem, {"age": problem.costs, "energy": energy}), storm.Environment()
    environment.modelchecker().multi().precision = storm.Rational(problem.tol)
    query = storm.parse_property(f'multi(R{{"age"}}min=? [LRA], R{{"energy"}}<={budget} [LRA])')
    solve = partial(storm.model_checking, mdp, query, only_initial_states=True, environment=environment)
    return Loaded({"multi-objective LRA": solve}, lambda result: result.get_value(0))


def quantecon(problem: Problem) -> Loaded:
    from quantecon.markov import DiscreteDP

    ddp = DiscreteDP(-problem.costs, problem.rows, problem.discount, *np.nonzero(problem.allowed))
    solve = partial(ddp.solve, "mpi", epsilon=problem.tol, max_iter=10**6)
    return Loaded({f"mpi, k={k}": partial(solve, k=k) for k in (10, 20, 100)}, lambda result: -result.v[0])


@dataclass(frozen=True)
class Solver:
    load: Callable[..., Loaded]
    package: str
    criteria: tuple[str, ...] = ("average", "discounted")
    wants_damping: bool = True  # in the cases where that helps
    greatest_error: float = TOL


OURS = ("structured", "general")
SOLVERS = {
    "structured": Solver(structured, "noma-aoi", wants_damping=False),
    "general": Solver(general, "noma-aoi", wants_damping=False),
    "scipy": Solver(scipy_loop, "scipy"),
    # Its discounted value iteration returns values off by a constant, and its policy iterations go dense.
    "pymdptoolbox": Solver(pymdptoolbox, "pymdptoolbox", ("average",)),
    "mdpsolver": Solver(mdpsolver, "mdpsolver"),
    # It damps by itself. Its 1e-6 is relative, and the gains that it sees here are below 5.
    "stormpy": Solver(stormpy, "stormpy", ("average",), wants_damping=False, greatest_error=5 * TOL),
    "quantecon": Solver(quantecon, "quantecon", ("discounted",)),
}
