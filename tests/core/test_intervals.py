"""A simulation's interval holds the truth also where the run sees an event seldom or never."""

import pytest

import noma_aoi as na

NET = na.HarqNetwork(snr_db=14, distances=(1.5, 3))


@pytest.mark.parametrize(
    "net",
    [
        NET.replace(deadline=10),
        NET.replace(penalty=(2,) * 10, penalty_slope=5),
        NET.replace(snr_db=80),
        NET.replace(snr_db=-7, deadline=1),
        na.SgfNetwork(users=2, period=2, ladders=(4,), deadline=25),
    ],
)
def test_an_event_that_was_never_seen_is_allowed_for(net):
    policy = "fixed-power" if net.name == "harq" else "greedy"
    low, high = na.simulate(net, policy, 20_000).interval
    assert 0 <= low <= na.evaluate(net, policy).aoi <= high and 0 < high - low < 0.02


@pytest.mark.parametrize("deadline", [3, 4, 5])
def test_few_missed_deadlines_are_covered(deadline):
    net = NET.replace(deadline=deadline)
    exact = na.evaluate(net, "fixed-power")
    intervals = [na.simulate(net, exact, 3000, seed).interval for seed in range(200)]
    assert all(high - low < 0.1 for low, high in intervals)  # [0, 1] would cover any probability
    assert sum(0 <= low <= exact.aoi <= high for low, high in intervals) >= 185
