"""Values computed by a separate implementation, and two published curves."""

import pytest

import noma_aoi as na
from tests.conftest import REFERENCE


def cases(name):
    return pytest.mark.parametrize("case", REFERENCE[name]["cases"])


def network(case):
    return na.SgfNetwork(**{name: value for name, value in case.items() if name != "aoi"})


@cases("sgf_capped_optimum")
def test_capped_optimum(case):
    best = na.solve(network(case), tol=1e-8)
    assert best.converged
    assert (best.lower, best.upper) == pytest.approx((case["aoi"],) * 2, abs=1e-6)
    uncapped = na.evaluate(best.net.replace(age_cap=None), best).aoi
    assert best.aoi < best.true_aoi == pytest.approx(uncapped, rel=1e-9)


@cases("sgf_baselines")
def test_baselines(case):
    for name, aoi in case["aoi"].items():
        result = na.evaluate(network(case), name)
        assert (result.aoi, result.method) == (pytest.approx(aoi, abs=1e-7), "exact")


@cases("sgf_physical")
@pytest.mark.parametrize("beamformer", ["matched", "zf", "mmse", "max-budget"])
def test_physical_layer(case, beamformer):
    net = na.SgfNetwork(
        grant_users=case["grant_users"], target_rate=case["target_rate"], beamformer=beamformer
    )
    drawn, expected = net.system.access.distribution, case[beamformer]
    assert drawn.served / net.grant_users == pytest.approx(expected["served"], rel=0.015)
    assert drawn.mean_levels == pytest.approx(expected["levels"], rel=0.015)


@cases("sgf_published")
def test_published_curves(case):
    for users, age in zip(REFERENCE["sgf_published"]["users"], case["age"], strict=True):
        net = na.SgfNetwork(users=users, period=8, age="generation", ladders=case["ladders"])
        assert 6 * (na.evaluate(net, case["policy"]).aoi + 0.5) == pytest.approx(age, abs=0.01)
