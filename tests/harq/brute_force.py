"""The downlink written out literally, sharing nothing with the package but the averaged error rates."""

from functools import cache
from itertools import product

import numpy as np
from hypothesis import strategies as st
from scipy.sparse import csr_array

import noma_aoi as na
from aoi_solvers import TabularMDP


@st.composite
def small_networks(draw, serve=("all", "any")):
    users = draw(st.integers(1, 3))
    each = lambda values: draw(st.lists(values, min_size=users, max_size=users))  # noqa: E731
    return na.HarqNetwork(
        snr_db=draw(st.floats(4, 16)) + 2 * users,
        distances=each(st.floats(1, 3)),
        weights=each(st.floats(0.1, 2)),
        power_levels=users * (users + 1) // 2 + draw(st.integers(0, 2)),
        max_rounds=draw(st.integers(1, 3 if users < 3 else 2)),
        scheme=draw(st.sampled_from(["at-will", "after-nack"])),
        serve=draw(st.sampled_from(serve)),
        sic_residual=draw(st.sampled_from([0, 0.02])),
    )


def literal_mdp(net, cap, cost=float):
    """The states reached from new packets on the first power vector, with ages stopped at `cap`."""
    users, last = range(net.users), net.max_rounds
    order = sorted(users, key=lambda user: net.distances[user])
    vectors = []
    for levels in product(range(net.serve == "all", net.power_levels + 1), repeat=net.users):
        positive = [levels[user] for user in order if levels[user]]
        if sum(levels) == net.power_levels and positive == sorted(set(positive)):
            vectors.append(levels)
    vectors.sort(key=lambda levels: (levels.count(0), [levels[user] for user in order]))
    actions = list(product(vectors, product((0, 1), repeat=net.users)))
    error_rate = cache(net.error_rate)

    def success(user, sent, rounds):
        chance = float(rounds[user] > 0)
        for message in order[order.index(user) :]:
            weaker = order[: order.index(message)]
            if rounds[message]:
                packet = tuple((v[message], sum(v[n] for n in weaker)) for v in sent[-rounds[message] :])
                chance *= 1 - error_rate(user + 1, packet)
        return chance

    states = [((vectors[0],) * (last - 1), (1,) * net.users, (1,) * net.users)]
    numbers, entries = {states[0]: 0}, []
    for state, (history, rounds, ages) in enumerate(states):
        for action, (levels, again) in enumerate(actions):
            undelivered = [net.scheme == "at-will" or ages[u] > rounds[u] for u in users]
            if any(again[u] and not (0 < rounds[u] < last and levels[u] and undelivered[u]) for u in users):
                continue
            sent, after = (
                (*history, levels),
                tuple(rounds[u] + 1 if again[u] else min(levels[u], 1) for u in users),
            )
            chances = [success(user, sent, after) for user in users]
            for won in product((0, 1), repeat=net.users):
                chance = np.prod([c if w else 1 - c for c, w in zip(chances, won, strict=True)])
                target = (
                    sent[1:],
                    after,
                    tuple(after[u] if won[u] else min(ages[u] + 1, cap) for u in users),
                )
                if chance > 0:
                    if numbers.setdefault(target, len(states)) == len(states):
                        states.append(target)
                    entries.append((action, state, numbers[target], chance))

    action, state, target, chance = map(np.array, zip(*entries, strict=True))
    allowed = np.zeros((len(states), len(actions)), bool)
    allowed[state, action] = True
    shape = (len(states),) * 2
    matrices = [
        csr_array((chance[m], (state[m], target[m])), shape)
        for m in action == np.arange(len(actions))[:, None]
    ]
    weights = net.weights or [1 / net.users] * net.users
    return TabularMDP(
        matrices, [np.dot(weights, [cost(age) for age in ages]) for _, _, ages in states], allowed
    )
