"""Evaluates and solves a `Model` from its methods alone. It shares no code with the package."""

from itertools import product

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

DISCOUNT = 1 - 1e-13  # stands for the long run, whatever the closed classes


def enumerate_successors(model, side, ages, action, cap):
    """Yield the probability, the next state, and each user's fresh age or 0 if it is not delivered."""
    for outcome in model.outcomes(side, action):
        fresh_ages = np.broadcast_to(outcome.fresh, model.users).tolist()
        for deliveries in product((0, 1), repeat=model.users):
            probability, next_ages = outcome.chance, []
            for is_delivered, success, fresh, age in zip(
                deliveries, outcome.success, fresh_ages, ages, strict=True
            ):
                probability *= success if is_delivered else 1 - success
                next_ages.append(min(fresh if is_delivered else age + 1, cap))
            if probability > 0:
                yield probability, (outcome.side, tuple(next_ages)), np.multiply(deliveries, fresh_ages)


def explore(model, get_actions, cap):
    """The reachable states, the (state, action) pairs, and the transitions as columns of arrays."""
    states, pairs, edges = [(model.start(), (1,) * model.users)], [], []
    indices = {states[0]: 0}
    for index, state in enumerate(states):
        for action in get_actions(*state):
            for probability, successor, fresh_ages in enumerate_successors(model, *state, action, cap):
                if indices.setdefault(successor, len(states)) == len(states):
                    states.append(successor)
                edges.append((len(pairs), indices[successor], probability, fresh_ages))
            pairs.append((index, action))
    return states, pairs, map(np.array, zip(*edges, strict=True))


def get_weights(model):
    return np.array(model.weights or [1 / model.users] * model.users)


def evaluate_on_true_ages(model, get_probabilities, cap):
    """The AoI and the named costs of a policy that acts alike at all ages from `cap` on."""
    distributions = {}

    def get_actions(side, ages):
        return distributions.setdefault((side, ages), get_probabilities(side, ages))

    states, pairs, (rows, targets, probabilities, fresh_ages) = explore(model, get_actions, cap)
    pair_states = np.array([index for index, _ in pairs])
    pair_probabilities = np.array([distributions[states[index]][action] for index, action in pairs])
    sources, probabilities, size = pair_states[rows], probabilities * pair_probabilities[rows], len(states)

    def solve_flow(edge_probabilities, inflow):
        matrix = sparse.csc_matrix((edge_probabilities, (targets, sources)), (size, size))
        return spsolve(sparse.identity(size, format="csc") - matrix, inflow)

    occupancy = solve_flow(DISCOUNT * probabilities, np.eye(1, size)[0])
    occupancy /= occupancy.sum()
    mean_ages = [
        solve_flow(
            probabilities * (fresh == 0),
            np.bincount(targets, occupancy[sources] * probabilities * np.maximum(fresh, 1), size),
        ).sum()
        for fresh in fresh_ages.T
    ]
    costs = {}
    for (index, action), probability in zip(pairs, pair_probabilities, strict=True):
        for name, cost in model.costs(states[index][0], action).items():
            costs[name] = costs.get(name, 0) + occupancy[index] * probability * cost
    return get_weights(model) @ mean_ages, costs


def compute_action_values(model, cap):
    """By reachable state and action, from policy iteration on ages that stop at `cap`. Assumes one class."""
    states, pairs, (rows, targets, probabilities, _) = explore(
        model, lambda side, _: model.actions(side), cap
    )
    size, pair_states = len(states), np.array([index for index, _ in pairs])
    transitions = sparse.csr_matrix((probabilities, (rows, targets)), (len(pairs), size))
    costs = np.array([ages for _, ages in states]) @ get_weights(model)
    gain_column = sparse.csr_matrix((np.ones(size), (np.arange(size), np.zeros(size, int))), (size, size))
    first_pairs = pair_states.searchsorted(np.arange(size))
    policy = first_pairs
    while True:
        values = spsolve(
            (sparse.identity(size) - DISCOUNT * transitions[policy] + gain_column).tocsc(), costs
        )
        action_values = transitions @ values
        greedy = np.lexsort((action_values, pair_states))[first_pairs]
        is_improved = action_values[greedy] < action_values[policy] - 1e-9
        if not is_improved.any():
            break
        policy = np.where(is_improved, greedy, policy)
    by_state = {state: {} for state in states}
    for (index, action), value in zip(pairs, action_values, strict=True):
        by_state[states[index]][action] = value
    return by_state
