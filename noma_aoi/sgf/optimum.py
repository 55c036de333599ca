"""The uplink's optimum."""

from math import ceil, inf

import numpy as np

from aoi_solvers.ages.refinement import Bounds, Infeasible, Relaxation, Resources, refine
from aoi_solvers.symmetric.problem import EvaluatedPolicy, Problem
from aoi_solvers.symmetric.tagged import TaggedRelaxation, tagged_requirements
from aoi_solvers.symmetric.true_ages import certify_table
from noma_aoi.core.errors import InputError, TooLarge
from noma_aoi.core.system import WORK, Analysis, Goal, Solved
from noma_aoi.sgf.access import AccessModel
from noma_aoi.sgf.parameters import OUTAGE
from noma_aoi.sgf.solved import CountingPolicy, GridPolicy

RAREST = 1e-12  # chances of delivery in a period below this are not resolved
FREE_MEMORY = 1e8  # bytes that the first bound may take under any resources: less than the interpreter does
LEAST_BUDGET = 1e-5  # a smaller outage means ages that no grid holds
AGE_INDEPENDENT = (
    "The policy sees only the phase, the number waiting and the ladders: "
    "there are too many users or ages for a grid that does better."
)
NO_LOTTERY = (
    "On these tables a lottery between two probabilities can beat any single one. "
    "The lower bound allows for that, but the policy gives one probability in each state."
)
SLOW = "A finer policy mixes too slowly to be evaluated exactly, so the interval cannot be narrowed."


def optimise(model: AccessModel, goal: Goal) -> Bounds[Solved]:
    discount, resources, budget = goal.discount, goal.resources, _budget(model, goal)
    must_deliver = discount == 1 and model.net.cost.slope > 0  # or else the objective is infinite
    note = model.why_undelivered()
    if note and must_deliver:
        raise InputError(f"{note} So the AoI is unbounded under every policy.")
    _check_size(model, discount, resources)
    resources.memory -= model.contention.tables.nbytes
    problem = Problem(model.cycle, model.distinct_contention, model.net.cost, discount, resources, budget)
    if not note and (chance := problem.greedy.ages.outcomes[:-1].sum()) < RAREST:
        note = f"A user is delivered in only {chance:.2g} of its periods."
        if must_deliver:
            raise InputError(f"{note} So the AoI is unbounded or too large to compute under every policy.")
    found = refine(_first_relaxation(problem, goal.tol), goal.tol, resources, goal.progress)
    found = certify_table(problem, found, goal.tol)
    costs_to_go, points, ages, outage, pricing = found.policy
    policy = (
        CountingPolicy(model, costs_to_go, pricing)
        if points is None
        else GridPolicy(model, points, costs_to_go, pricing)
    )
    limit = found.limit
    if limit and problem.limit:
        limit = problem.limit
    elif limit == "memory":  # the grid did fit, so it was its policy that could not be evaluated
        limit = "mixing"
    if limit == "precision" and pricing.share:
        limit = NO_LOTTERY
    if points is None and limit in ("work", "memory"):
        note = AGE_INDEPENDENT
    analysis = Analysis(ages, model.details(ages.delivery_rate, outage), note=note, costs={OUTAGE: outage})
    solved = Solved(policy, analysis, dict.fromkeys(goal.at_most, pricing.high))
    return Bounds(found.lower, found.upper, solved, SLOW if limit == "mixing" else limit)


def _budget(model: AccessModel, goal: Goal) -> float:
    """The limit on the outage, or infinity if there is none or no policy can exceed it."""
    budget = goal.at_most.get(OUTAGE, inf)
    if budget < inf and not model.is_link:
        raise InputError(
            f'The rule "{model.net.collisions}" assumes that no grant-based user is ever put in outage, '
            'so a budget would limit nothing. Use collisions="link".'
        )
    if budget < 0:
        raise Infeasible(np.ones(1), 0.0)
    if budget == inf or budget >= model.contention.costs.max():
        return inf
    if budget < LEAST_BUDGET:
        raise InputError(
            f"An outage of at most {budget:g} keeps the grant-free users all but silent. "
            f"The least budget that can be solved is {LEAST_BUDGET:g}."
        )
    return budget


def _first_relaxation(problem: Problem, tol: float) -> Relaxation[EvaluatedPolicy]:
    if problem.budget == inf:
        return TaggedRelaxation(problem)
    from aoi_solvers.symmetric.budget import BudgetedTagged  # scipy.optimize is slow to import

    return BudgetedTagged(problem, tol)


def _check_size(model: AccessModel, discount: float, resources: Resources) -> None:
    """Refuse, before any table is built, if even the first bound is out of reach.

    A budget below the default effort or `FREE_MEMORY` only limits the grids that follow.
    """
    net, memory, exceeded = model.net, model.memory, {}
    work, bound_memory = tagged_requirements(model.cycle, model.size, net.cost, discount)
    memory += bound_memory
    if work > max(resources.work, WORK):
        exceeded["effort"] = f"an effort of {_rounded_up(work / WORK)} (effort is {resources.work / WORK:g})"
    if memory > max(resources.memory, FREE_MEMORY):
        exceeded["memory_gb"] = f"{_rounded_up(memory / 1e9)} GB (memory_gb is {resources.memory / 1e9:g})"
    if exceeded:
        causes = ["users", "period", "the levels"]
        if net.cost.concave_from > 1:
            causes.append("the deadline" if net.deadline else "the penalty table")
        raise TooLarge(
            f"The collision tables and the simplest bound alone need {' and '.join(exceeded.values())}. "
            f"Reduce {', '.join(causes[:-1])} or {causes[-1]}, or raise {' and '.join(exceeded)}."
        )


def _rounded_up(amount: float) -> str:
    """Upwards, so that a budget of the amount shown is enough."""
    return f"{ceil(100 * amount) / 100:.2f}"
