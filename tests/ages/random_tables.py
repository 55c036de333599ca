"""Random tables, and the same models as dense matrices that share no code with the solver."""

from itertools import product

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import csr_array

from aoi_solvers import TabularMDP
from aoi_solvers.ages.cost import AgeCost, UserCosts
from aoi_solvers.ages.tables import AgeTables, Choices, Outcomes, starts_of


def random_tables(seed, users, oldest_fresh=3, least_success=0.0):
    """Random outcomes. Every action may lead to side state 0, so there is one closed class."""
    rng = np.random.default_rng(seed)
    sides = rng.integers(1, 4)
    actions = rng.integers(1, 4, sides)
    counts = rng.integers(2, 4, actions.sum())
    starts = starts_of(counts).astype(np.int32)
    next_side = rng.integers(0, sides, counts.sum()).astype(np.int32)
    next_side[starts[:-1]] = 0
    first_actions = starts_of(actions)[:-1]
    next_side[starts[first_actions] + 1] = (np.arange(sides) + 1) % sides
    success = rng.uniform(-0.3, 1.3, (counts.sum(), users)).clip(least_success, 1)
    success[0] = success[0].clip(0.3, 1)
    fresh_ages = rng.integers(1, oldest_fresh + 1, (3, users))
    chance = np.concatenate([rng.dirichlet(np.full(count, 3)) for count in counts])
    outcomes = Outcomes(
        starts, chance, next_side, success, rng.integers(0, 3, len(chance), np.uint16), fresh_ages
    )
    return AgeTables(
        rng.uniform(0.2, 2, users), Choices.unshared(actions, users), outcomes, rng.random((len(counts), 2))
    )


def random_groups(seed, users, needs=False):
    """Side states that move without chance, with action sets that they share, in groups."""
    rng = np.random.default_rng(seed)
    sides, members = rng.integers(1, 5), rng.integers(1, 3, 2)
    moves = [rng.permutation(sides), rng.integers(0, sides, 2)]  # the first set leads everywhere
    next_side = np.concatenate([np.tile(each, count) for each, count in zip(moves, members, strict=True)])
    offers = [[0, *rng.permutation(np.arange(1, members.sum()))[: rng.integers(0, 3)]] for _ in range(sides)]
    offer_set, delivered_age = np.concatenate(offers).astype(np.int64), rng.integers(1, 3, (sides, users))
    choices = Choices(
        starts_of(list(map(len, offers))),
        offer_set,
        rng.integers(0, 2**users, len(offer_set)) * (offer_set > 0) * needs,
        starts_of(np.repeat(list(map(len, moves)), members)),
        delivered_age,
    )
    count = len(next_side)
    outcomes = Outcomes(
        np.arange(count + 1, dtype=np.int32),
        np.ones(count),
        next_side.astype(np.int32),
        rng.uniform(0.2, 1, (count, users)),
        next_side.astype(np.uint16),
        delivered_age,
    )
    return AgeTables(
        rng.uniform(0.2, 2, users), choices, outcomes, rng.random((count, 2)), starts_of(members)
    )


def capped(caps):
    return UserCosts(tuple(AgeCost(tuple(np.arange(1.0, cap + 1)), 0.0) for cap in caps))


def dense_rows(tables, costs, caps):
    """For each allowed (state, state-action): the state, the state-action, and the row of chances."""
    choices, outcomes = tables.choices, tables.outcomes
    states = list(product(range(tables.sides), *(range(1, cap + 1) for cap in caps)))
    number, pairs, entries = {state: place for place, state in enumerate(states)}, [], []
    for place, (side, *ages) in enumerate(states):
        for offer in range(choices.offer_start[side], choices.offer_start[side + 1]):
            needy = [user for user in range(tables.users) if choices.offer_needs[offer] >> user & 1]
            if any(ages[user] <= choices.delivered_age[side, user] for user in needy):
                continue
            for action in range(*choices.set_start[choices.offer_set[offer] :][:2]):
                for outcome, won in product(
                    range(*outcomes.start[action:][:2]), product((0, 1), repeat=len(ages))
                ):
                    success, fresh = (
                        outcomes.success[outcome],
                        outcomes.fresh_ages[outcomes.fresh_row[outcome]],
                    )
                    chance, after = outcomes.chance[outcome], []
                    for user, age in enumerate(ages):
                        chance *= success[user] if won[user] else 1 - success[user]
                        after.append(min(fresh[user] if won[user] else age + 1, caps[user]))
                    entries.append((chance, len(pairs), number[outcomes.next_side[outcome], *after]))
                pairs.append((place, action))
    chances, rows, columns = zip(*entries, strict=True)
    state, action = np.array(pairs).T
    age_costs = costs(np.array(states)[:, 1:]) @ tables.weights
    return state, action, csr_array((chances, (rows, columns)), (len(pairs), len(states))), age_costs


def dense_mdp(tables, costs, caps):
    state, action, rows, age_costs = dense_rows(tables, costs, caps)
    allowed = np.zeros((len(age_costs), tables.state_actions), bool)
    allowed[state, action] = True
    return TabularMDP.from_rows(rows[np.lexsort((action, state))], age_costs, allowed)


def by_linear_programme(tables, costs, caps, at_most=None):
    """The least long-run cost over occupation measures, or None if the budgets cannot be met."""
    state, action, rows, age_costs = dense_rows(tables, costs, caps)
    leaving = csr_array((np.ones(len(state)), (state, np.arange(len(state)))), rows.shape[::-1])
    balance = np.vstack([(leaving - rows.T).toarray(), np.ones(len(state))])
    spent = tables.action_costs[action][:, list(at_most)].T if at_most else None
    limits = list(at_most.values()) if at_most else None
    options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    return linprog(age_costs[state], spent, limits, balance, np.eye(len(balance))[-1], options=options).fun


def random_histories(seed, users, grouped):
    """A side state is the last two of three actions, and sets the chances of delivery, as in the downlink.

    Without groups, an action may also slip and count as action 0.
    """
    rng, base = np.random.default_rng(seed), 3
    sides, action = np.divmod(np.arange(base**3), base)
    next_side = sides % base * base + action
    success = rng.uniform(0.4, 1, (len(sides), users))
    choices, weights = Choices.unshared(np.full(base**2, base), users), rng.uniform(0.2, 2, users)
    if grouped:  # sets that end in the same action move alike
        order = np.argsort(np.arange(base**2) % base, kind="stable")
        next_side = next_side.reshape(-1, base)[order].ravel()
        ages = np.repeat(1 + (np.arange(base**2) % base == 1), users).reshape(-1, users)
        choices = choices._replace(offer_set=np.argsort(order), delivered_age=ages)
        moves = np.ones(len(sides)), next_side.astype(np.int32), success, next_side.astype(np.uint16), ages
        outcomes = Outcomes(np.arange(len(sides) + 1, dtype=np.int32), *moves)
        return AgeTables(weights, choices, outcomes, np.zeros((len(sides), 0)), starts_of([base] * base))
    outcomes = Outcomes(
        2 * np.arange(len(sides) + 1, dtype=np.int32),
        np.tile([0.9, 0.1], len(sides)),
        np.column_stack([next_side, next_side - action]).ravel().astype(np.int32),
        success.repeat(2, 0),
        (action % 2).repeat(2).astype(np.uint16),
        rng.integers(1, 3, (2, users)),
    )
    return AgeTables(weights, choices, outcomes, np.zeros((len(sides), 0)))
