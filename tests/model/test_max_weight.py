"""Max-weight with preparatory actions, and with more combinations of ages than an int64 can number."""

from dataclasses import dataclass
from itertools import permutations

import pytest

import noma_aoi as na
from noma_aoi.model.policies import MaxWeight
from tests.model.models import Broadcast


@dataclass(frozen=True, kw_only=True)
class SteeredBeam(na.Model):
    """A beam needs two slots to be steered to a user, and is released after one packet."""

    order: tuple = ("wait", 0, 1)
    users = 2

    def start(self):
        return None, 0

    def actions(self, side):
        return [self.order, ["wait", "steer"], ["wait", "send"]][side[1]]

    def outcomes(self, side, action):
        target, step = side
        if action == "wait":
            return [na.Outcome(1, side, [0, 0])]
        if action == "send":
            return [na.Outcome(1, (None, 0), [user == target for user in (0, 1)])]
        return [na.Outcome(1, (target if step else action, step + 1), [0, 0])]


@pytest.mark.parametrize("order", list(permutations(["wait", 0, 1])), ids=str)
def test_max_weight_prepares_for_oldest_user_in_any_action_order(order):
    assert na.evaluate(SteeredBeam(order=order), "max-weight").aoi == pytest.approx(3.5)  # turns of 6 slots


def test_twelve_users_on_perfect_channel_are_solved_with_proof():
    best = na.solve(Broadcast(reliability=[1.0] * 12), effort=0.003)
    assert best.converged and best.upper_proven and best.upper == pytest.approx(6.5)


def test_long_deadline_for_ten_users_is_evaluated(monkeypatch):
    monkeypatch.setattr(MaxWeight, "simulated_slots", 50_000)
    result = na.evaluate(Broadcast(reliability=[0.8] * 10, deadline=130), "max-weight")
    assert result.method == "simulated" and result.aoi < 0.01
