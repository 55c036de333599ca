import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

import noma_aoi as na
from noma_aoi.harq.curve import success_curve
from noma_aoi.harq.independent import decoding_chances
from noma_aoi.harq.powers import count_vectors, power_vectors
from noma_aoi.link import block_error_rate
from tests.conftest import REFERENCE


@pytest.mark.parametrize("case", REFERENCE["harq_psi"]["cases"])
def test_reference_error_rates(case):
    net = na.HarqNetwork(snr_db=case["snr_db"])
    assert net.error_rate(case["user"], case["rounds"]) == pytest.approx(case["psi"], abs=1e-8)


def test_error_rate_keeps_its_tail():
    assert block_error_rate(3, 70, 100) == pytest.approx(6.60998e-21, rel=1e-5, abs=0)
    assert block_error_rate(0, 70, 100) == 1


def by_quadrature(net, own, weaker):
    """The success chance of user 1 in one round."""
    snr = 10 ** (net.snr_db / 10) * net.distances[0] ** -2 / net.power_levels
    noise = weaker + net.sic_residual * (net.power_levels - own - weaker)

    def integrand(log_fade):
        fade = np.exp(log_fade)
        return success_curve(net)(own * snr * fade / (noise * snr * fade + 1)) * np.exp(log_fade - fade)

    return quad(integrand, -25, 6.5, points=np.arange(-24, 6.5, 0.25), limit=2000, epsabs=0, epsrel=1e-10)[0]


@given(
    st.floats(0, 50),
    st.integers(20, 900),
    st.integers(100, 1000),
    st.integers(0, 9),
    st.sampled_from([0, 0.05]),
)
def test_one_round_matches_quadrature(snr_db, bits, symbols, weaker, residual):
    net = na.HarqNetwork(snr_db=snr_db, distances=(2,), bits=bits, symbols=symbols, sic_residual=residual)
    assert 1 - net.error_rate(1, [(10, weaker)]) == pytest.approx(by_quadrature(net, 10, weaker), abs=1e-8)


@pytest.mark.parametrize("snr_db", [-10, -5, 0])
def test_tiny_success_chances_are_accurate_in_relative_terms(snr_db):
    net = na.HarqNetwork(snr_db=snr_db, distances=(1.5,))
    exact = by_quadrature(net, 2, 1)
    assert exact < 1e-6
    assert decoding_chances(net, [()], [(2, 1, 17)], 2)[0, 0, 0] == pytest.approx(exact, rel=1e-5, abs=0)


def test_three_rounds_match_sampled_fades():
    net, rounds = na.HarqNetwork(snr_db=8), np.array([(12, 8), (3, 2), (8, 12)])
    gains = np.random.default_rng(1).exponential(10**0.8 / 9 / 20, (2_000_000, 3))
    sampled = block_error_rate((rounds[:, 0] * gains / (rounds[:, 1] * gains + 1)).sum(1), 160, 200)
    assert net.error_rate(4, rounds) == pytest.approx(sampled.mean(), abs=4 * sampled.std() / 2e6**0.5)


@pytest.mark.parametrize(
    "users, serve, count",
    [(1, "all", 1), (2, "all", 9), (3, "all", 24), (4, "all", 23), (5, "all", 7), (4, "any", 177)],
)
def test_power_vectors(users, serve, count):
    net = na.HarqNetwork(snr_db=10, distances=range(1, users + 1), serve=serve)
    assert len(np.unique(power_vectors(net), axis=0)) == count_vectors(net) == count
