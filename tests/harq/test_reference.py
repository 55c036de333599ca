"""Values from a separate implementation of the model."""

import pytest

import noma_aoi as na
from aoi_solvers import relative_value_iteration
from tests.conftest import REFERENCE

CASES = [
    case
    for name in ("harq_capped_optimum", "harq_optimum", "harq_largest")
    for case in REFERENCE[name]["cases"]
]
PROMISED_WIDTH = {8: 0.03, 10: 0.005}  # otherwise 0.1%


def network(case):
    return na.HarqNetwork(
        **{name: value for name, value in case.items() if name not in ("aoi", "between", "powers")}
    )


@pytest.mark.parametrize("case", [case for case in CASES if "age_cap" in case], ids=str)
def test_capped_optimum(case):
    best = na.solve(network(case), tol=1e-8)
    assert best.converged
    assert (best.lower, best.upper) == pytest.approx((case["aoi"],) * 2, abs=1e-6)
    assert best.true_aoi > best.aoi
    assert relative_value_iteration(best.net.mdp(), tol=1e-8).gain == pytest.approx(case["aoi"], abs=1e-6)


@pytest.mark.parametrize("case", [case for case in CASES if "age_cap" not in case], ids=str)
def test_uncapped_optimum(case):
    tol = 1e-3 if "serve" in case else PROMISED_WIDTH.get(case["snr_db"], 1e-3)
    best = na.solve(network(case), tol=tol)
    least, most = case.get("between") or (case["aoi"] - 2e-5, case["aoi"] + 2e-5)
    assert best.converged and best.width <= tol
    assert best.lower <= most and least <= best.upper


@pytest.mark.parametrize("case", [case for case in CASES if "age_cap" not in case and "aoi" in case], ids=str)
def test_uncapped_optimum_to_the_reference_accuracy(case):
    assert na.solve(network(case), tol=2e-5).aoi == pytest.approx(case["aoi"], abs=2e-5 + 2e-5 * case["aoi"])


@pytest.mark.parametrize("case", REFERENCE["harq_fixed_power"]["cases"], ids=str)
def test_fixed_power(case):
    result = na.evaluate(network(case), "fixed-power")
    assert result.powers == tuple(case["powers"])
    assert result.aoi == pytest.approx(case["aoi"], rel=4e-6)


def test_pairing_at_14_db():
    assert na.evaluate(na.HarqNetwork(snr_db=14), "paired").aoi == pytest.approx(2.612, abs=5e-4)
