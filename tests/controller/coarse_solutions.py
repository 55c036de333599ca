"""Solutions whose controller tracks the ages coarsely, and their dynamics written without the package."""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

import noma_aoi as na
from aoi_solvers.ages.controller import Controller, Lotteries
from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.symmetric.grid import StartGrid
from aoi_solvers.symmetric.states import SymmetricStates
from noma_aoi.model.policies import TablePolicy
from noma_aoi.sgf.solved import GridPolicy

SUCCESS = {"=good": (0.7, 0.5), "bad": (0.4, 0.2)}  # by channel and served user
FRESH_AGES = {"=good": 1, "bad": 4}
CHANNEL_PERSISTENCE = 0.8
ACTIONS = ("-first", "second")
UPLINK_USERS, UPLINK_PERIOD = 3, 4


class Side(NamedTuple):
    probability: str  # the channel, under the name of a column that the action table has too


def list_outcomes(channel, action):
    """(probability, next channel, the delivered user or None, its fresh age)."""
    user = ACTIONS.index(action)
    success = SUCCESS[channel][user]
    for next_channel, (probability, delivered) in product(SUCCESS, [(success, user), (1 - success, None)]):
        transition = CHANNEL_PERSISTENCE if next_channel == channel else 1 - CHANNEL_PERSISTENCE
        yield transition * probability, next_channel, delivered, FRESH_AGES[channel]


@dataclass(frozen=True, kw_only=True)
class Relay(na.Model):
    users = 2

    def start(self):
        return Side("=good")

    def actions(self, side):
        return ACTIONS

    def outcomes(self, side, action):
        for probability, channel, user, fresh_age in list_outcomes(side.probability, action):
            yield na.Outcome(probability, Side(channel), [user == 0, user == 1], [fresh_age] * 2)

    def costs(self, side, action):
        return {"energy": ACTIONS.index(action)}


def wrap_in_solution(policy, discount=None, at_most=None):
    result = na.evaluate(policy.net, policy, discount=discount)
    assert result.method == "exact"
    fields = {name: getattr(result, name) for name in ("aoi", "per_user", "true_aoi", "discount", "costs")}
    budgets = {"at_most": at_most or {}, "prices": dict.fromkeys(at_most or {}, 1.0)}
    return na.Solution(
        net=policy.net,
        policy=policy,
        lower=1.0,
        upper=result.aoi,
        converged=False,
        tol=1e-3,
        **fields,
        **budgets,
    )


def create_relay_solution(kind, discount=None):
    """It serves the user in the older cell. With "lotteries", near ties are drawn by the clock's phase."""
    model, grid = Relay().system.model, AgeGrid((np.array([1, 2, 4, 8, 12]),) * 2, period=4)
    first, second = np.indices(grid.shape).reshape(2, -1)
    decisions = (2 * np.arange(2)[:, None] + (second >= first)).astype(np.int32)
    if kind == "counters":
        counters = AgeGrid((np.array([1, 9, 17]), np.array([1, 3, 11])), period=4)
        controller = Controller(grid, decisions, counters=counters)
        return wrap_in_solution(TablePolicy(model, controller), discount)
    decisions[:, abs(first - second) <= 2] = ~np.arange(2)[:, None]
    odds = np.array([[0.0, 0.1, 1.0, 0.9, 0.2], [0.5] * 5])
    probabilities, mean_probabilities = np.stack([odds, 1 - odds], -1), np.array([[0.85, 0.15], [0.5, 0.5]])
    lotteries = Lotteries(np.arange(4, dtype=np.int32).reshape(2, 2), probabilities, mean_probabilities)
    policy = TablePolicy(model, Controller(grid, decisions, lotteries=lotteries))
    return wrap_in_solution(policy, at_most={"energy": 0.6})


def create_downlink_solution():
    best = na.solve(na.HarqNetwork(snr_db=7, distances=(1.5, 3)), tol=0.01)
    counters = AgeGrid((np.array([1, 2, 36]),) * 2, period=2)
    controller = replace(best.policy.controller, counters=counters)
    return wrap_in_solution(TablePolicy(best.policy.model, controller))


def create_uplink_solution(age="reset"):
    """All users stay silent unless one who waits is at the grid's last age."""
    net = na.SgfNetwork(users=UPLINK_USERS, period=UPLINK_PERIOD, ladders=(1,), age=age)
    access, points = net.system.access, np.array([1, 16])
    states = SymmetricStates(StartGrid(access.cycle, points), UPLINK_USERS)
    has_old_user = (states.members[states.in_every_phase()] == 1).any(1)
    return wrap_in_solution(GridPolicy(access, points, np.outer(np.where(has_old_user, -1.0, 1.0), [0, 1])))


def simulate_relay(controller, slot_count):
    """The mean age, and the mean energy."""
    rng, channel, ages, total, energy = np.random.default_rng(0), "=good", (1, 1), 0, 0
    for draw in rng.random(slot_count):
        action = controller.select_action(na.ModelState(ages, Side(channel)))
        for outcome in list_outcomes(channel, action):
            if (draw := draw - outcome[0]) < 0:
                break
        _, channel, delivered_user, fresh_age = outcome
        ages = tuple(fresh_age if user == delivered_user else age + 1 for user, age in enumerate(ages))
        controller.update([user == delivered_user for user in range(2)])
        total, energy = total + sum(ages) / 2, energy + ACTIONS.index(action)
    return total / slot_count, energy / slot_count


def simulate_uplink(controller, slot_count):
    """The mean age with one level, on which a sole sender is delivered."""
    ages, total = [1] * UPLINK_USERS, 0
    for slot, draws in enumerate(np.random.default_rng(0).random((slot_count, UPLINK_USERS)).tolist()):
        phase = slot % UPLINK_PERIOD
        state = na.SgfState(tuple(sorted(ages)), phase, sum(age > phase for age in ages), (1,))
        probability = controller.select_action(state)
        senders = [age > phase and draw < probability for age, draw in zip(ages, draws, strict=True)]
        delivered = [sends and sum(senders) == 1 for sends in senders]
        ages = [1 if is_delivered else age + 1 for age, is_delivered in zip(ages, delivered, strict=True)]
        controller.update(delivered)
        total += sum(ages) / UPLINK_USERS
    return total / slot_count
