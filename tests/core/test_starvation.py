"""`evaluate` reports a function that abandons a user at an age that almost never occurs."""

import math
import re

import pytest

import noma_aoi as na
from noma_aoi.model.function import FunctionPolicy
from tests.model.models import Broadcast, Harvester


def parse_log_slots(note):
    mantissa, exponent = re.search(r"about ([\d.]+)e(\d+) slots", note).groups()
    return math.log10(float(mantissa)) + int(exponent)


@pytest.mark.parametrize("last_age", [15, 30, 1000])
def test_late_starvation_is_reported_with_mean_time(last_age, monkeypatch):
    monkeypatch.setattr(FunctionPolicy, "simulated_slots", 10_000)
    result = na.evaluate(
        Broadcast(reliability=[0.8]), lambda state: 0 if state.ages[0] <= last_age else "wait"
    )
    assert (
        result.aoi == pytest.approx(1.25, rel=0.02) and result.starved == (1,) and result.true_aoi == math.inf
    )
    assert parse_log_slots(result.note) == pytest.approx(
        math.log10(1.25) + last_age * math.log10(5), abs=0.03
    )


def test_validate_reports_late_starvation():
    report = na.validate(
        lambda state: 0 if state.ages[0] <= 30 else "wait", Broadcast(reliability=[0.8]), slots=1000
    )
    assert report.starved == (1,) and "1.2e21 slots" in report.note and report.gap == math.inf


def test_only_abandoned_user_is_reported():
    def serve_oldest(state):
        return int(state.ages[0] < state.ages[1] <= 80)

    assert na.evaluate(Broadcast(reliability=[0.9, 0.9]), serve_oldest).starved == (2,)


def test_uplink_function_that_falls_silent_is_reported():
    net = na.SgfNetwork(users=1, period=1, ladders=(1,))
    result = na.evaluate(net, lambda state: 0.5 if state.ages[0] <= 100 else 0.0)
    assert result.aoi == pytest.approx(2) and result.starved == (1,)
    assert parse_log_slots(result.note) == pytest.approx(101 * math.log10(2), abs=0.03)


@pytest.mark.parametrize(
    "model, policy",
    [
        (Broadcast(reliability=[1.0]), lambda state: 0 if state.ages[0] <= 30 else "wait"),
        (Broadcast(reliability=[0.8]), lambda state: "wait" if 30 < state.ages[0] < 3000 else 0),
        (Broadcast(reliability=[0.8]), lambda state: ([0] * 90)[state.ages[0]]),
        (Harvester(), lambda state: "send" if state.side == 3 and state.ages[0] > 2 else "wait"),
    ],
    ids=["unreachable age", "pause", "finite table", "full battery"],
)
def test_function_that_never_starves_is_not_reported(model, policy):
    result = na.evaluate(model, policy)
    assert result.starved == () and result.note == ""
