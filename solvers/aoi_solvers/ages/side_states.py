"""What follows from the side states alone, whatever the ages."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack, vstack

from aoi_solvers.ages.subtables import NO_ACTION, ActionTable
from aoi_solvers.ages.tables import AgeTables, Choices, Outcomes, once_per_tables
from aoi_solvers.jit import jit

MAX_UPDATES, MAX_ITERATIONS = 200_000_000, 500  # of a value iteration below; the first takes under a second
SETTLED = 1e-9  # a relative change that ends it too
MAX_DISCOUNT = 1 - 1e-15  # keeps the slots finite under a policy that never delivers
SUM_ROUNDING = 2e-15  # relative
COST_ITERATIONS = 5000
RAREST = 1e-100  # stands for a chance of 0, to keep the slots finite


def fewest_slots(tables: AgeTables, discount: float) -> NDArray:
    """A lower bound on the expected (discounted) slots to each user's next delivery, by side state.

    Value iteration from below, so stopping early leaves a bound that is merely less tight. Where it is slow,
    policy iteration gives a better one.
    """
    best_chances = np.maximum(tables.best_chances, RAREST)
    slots = np.tile(1 / (1 - discount + discount * best_chances), (tables.sides, 1))
    by_set = np.empty((len(tables.choices.set_start) - 1, tables.users))
    iterations = min(2 + MAX_UPDATES // tables.outcomes.success.size, MAX_ITERATIONS)
    is_settled = _raise_slots(tables.choices, tables.outcomes, discount, iterations, slots, by_set)
    if not is_settled and iterations == MAX_ITERATIONS:
        for user in np.flatnonzero(tables.weights * tables.best_chances).tolist():
            slots[:, user] = np.maximum(
                slots[:, user], _solve_fewest_slots(tables, discount, user, slots[:, user])
            )
    return slots


def _solve_fewest_slots(tables: AgeTables, discount: float, user: int, initial_slots: NDArray) -> NDArray:
    """The same bound for one user, from an MDP in which its delivery leads to a last state without cost."""
    from aoi_solvers.interpolated import InterpolatedMDP, solve_by_policy_iteration  # slow to import

    outcomes, side_count, discount = tables.outcomes, tables.sides, min(discount, MAX_DISCOUNT)
    failures = csr_array(
        (outcomes.chance * (1 - outcomes.success[:, user]), outcomes.next_side, outcomes.start),
        (tables.state_actions, side_count),
    )
    state_actions = ActionTable.from_tables(tables).state_actions
    is_offered = state_actions != NO_ACTION
    rows = hstack([failures, tables.delivery_chances[:, [user]]], "csr")[state_actions[is_offered]]
    mdp = InterpolatedMDP(
        np.vstack([is_offered, np.arange(is_offered.shape[1]) == 0]),
        vstack([rows, np.eye(1, side_count + 1, side_count)], "csr"),
        np.append(np.ones(side_count), 0),
    )
    values = solve_by_policy_iteration(mdp, discount, np.append(initial_slots, 0)).values
    slots = np.maximum(values[:-1] - values[-1], 0)
    # Any x with x <= 1 + discount * min E[x'; failure] is a lower bound, so scale the slots until that holds.
    excess = slots * (1 + SUM_ROUNDING) - discount * tables.least(failures @ slots)
    return slots / max(excess.max(), 1)


@jit(allocates=False)
def _raise_slots(
    choices: Choices, outcomes: Outcomes, discount: float, iterations: int, slots: NDArray, by_set: NDArray
) -> bool:
    for _ in range(iterations):
        for own in range(len(by_set)):
            for user in range(slots.shape[1]):
                least = np.inf
                for action in range(choices.set_start[own], choices.set_start[own + 1]):
                    later = 0.0
                    for outcome in range(outcomes.start[action], outcomes.start[action + 1]):
                        failure = outcomes.chance[outcome] * (1 - outcomes.success[outcome, user])
                        later += failure * slots[outcomes.next_side[outcome], user]
                    least = min(least, later)
                by_set[own, user] = least
        growth = 0.0
        for side in range(len(slots)):
            for user in range(slots.shape[1]):
                least = np.inf
                for offer in range(choices.offer_start[side], choices.offer_start[side + 1]):
                    least = min(least, by_set[choices.offer_set[offer], user])
                growth = max(growth, (1 + discount * least) / slots[side, user] - 1)
                slots[side, user] = 1 + discount * least
        if growth < SETTLED:
            return True
    return False


def least_mean_cost(tables: AgeTables, action_costs: NDArray, enough: float) -> float:
    """A lower bound on the long-run mean of a cost by state-action, under any policy.

    It is the least mean itself, unless that is at most `enough` or the side states mix very slowly.
    """
    values, least = np.zeros(tables.sides), -np.inf
    scale = max(abs(enough), np.abs(tables.least(action_costs)).max())  # a prohibitive cost does not count
    for _ in range(COST_ITERATIONS):
        rises = tables.least(action_costs + tables.expected(values[tables.outcomes.next_side])) - values
        least = max(least, rises.min())
        if rises.max() <= enough or np.ptp(rises) <= SETTLED * scale:
            break
        values += (rises - rises[0]) / 2  # damped, for periodic chains
    return float(least)


@once_per_tables
def end_components(tables: AgeTables) -> NDArray:
    """For each state-action, the number of its maximal end component, or -1 if it cannot be taken for ever.

    An *end component* is a set of side states within which some policy can stay, and move freely.
    The tables must give each side state an action set of its own.
    """
    from scipy.sparse.csgraph import connected_components  # slow to import, and seldom needed

    outcomes = tables.outcomes
    action_side = np.repeat(np.arange(tables.sides), np.diff(tables.choices.set_start))
    outcome_action = np.repeat(np.arange(tables.state_actions), np.diff(outcomes.start))
    sources, lasting = action_side[outcome_action], np.ones(tables.state_actions, bool)
    while True:
        edges = lasting[outcome_action]
        graph = csr_array(
            (np.ones(edges.sum()), (sources[edges], outcomes.next_side[edges])), (tables.sides,) * 2
        )
        _, component = connected_components(graph, connection="strong")
        leaving = edges & (component[sources] != component[outcomes.next_side])
        if not leaving.any():
            return np.where(lasting, component[action_side], -1)
        lasting[outcome_action[leaving]] = False
