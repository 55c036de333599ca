"""Models whose side states mix far too slowly for value iteration."""

from dataclasses import dataclass

import pytest

import noma_aoi as na
from tests.methods import METHODS, use_method
from tests.model.models import Broadcast, Bursty, Harvester


@pytest.mark.parametrize(
    "battery, harvest, expected", [(30, 0.01, 63.83213), (100, 0.03, 21.36599), (1000, 0.1, 6.77000)]
)
def test_large_battery_with_rare_harvests_converges(battery, harvest, expected):
    best = na.solve(Harvester(battery=battery, harvest=harvest))
    assert best.converged and (best.lower, best.upper) == pytest.approx((expected, expected), abs=6e-6)


@dataclass(frozen=True, kw_only=True)
class Outage(Broadcast):
    """Nobody is delivered while the link is down."""

    reliability: tuple[float, ...] = (0.8,)
    failure: float = 1e-6
    repair: float = 1e-3

    def start(self):
        return True

    def outcomes(self, is_up, served):
        success = [is_up * (user == served) * p for user, p in enumerate(self.reliability)]
        flip = self.failure if is_up else self.repair
        return [na.Outcome(flip, not is_up, success), na.Outcome(1 - flip, is_up, success)]


@pytest.mark.parametrize("failure, repair", [(1e-2, 1e-1), (1e-6, 1e-3), (1e-8, 1e-6), (1e-12, 1e-5)])
def test_rare_outage_matches_closed_form(failure, repair):
    """With a perfect link, the age exceeds 1 by the number of slots for which the link has been down."""
    expected = 1 + failure / (failure + repair) / repair
    best = na.solve(Outage(reliability=(1,), failure=failure, repair=repair))
    assert best.converged and best.lower <= expected * (1 + 1e-12)
    assert best.upper == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_outage_beyond_double_precision_gives_true_interval(method):
    with use_method(method):
        best = na.solve(Outage(reliability=(1,), failure=1e-12, repair=1e-7), effort=0.002)
    assert best.lower <= 1 + 1e-12 / (1e-12 + 1e-7) / 1e-7 <= best.upper * (1 + 1e-9)


def test_two_users_with_rare_outage_converge():
    assert na.solve(Outage(reliability=(0.9, 0.5))).converged


@pytest.mark.parametrize("flip", [1e-7, 1e-13])
def test_evaluation_weighs_side_states_that_almost_never_flip(flip):
    """In the limit, each of the four channel states holds for a quarter of the time."""
    probabilities = 0.8, 0.2
    expected = sum(
        na.evaluate(
            Broadcast(reliability=(first, second)), lambda state: int(state.ages[1] > state.ages[0])
        ).aoi
        for first in probabilities
        for second in probabilities
    )
    result = na.evaluate(Bursty(flips=(flip, flip)), lambda state: 1 + (state.ages[1] > state.ages[0]))
    assert result.aoi == pytest.approx(expected / 4, rel=1e-5)
