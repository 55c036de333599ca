"""The public link functions, against scipy's distributions and sums written out by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import quad

import noma_aoi as na
from noma_aoi import link

fadings = st.one_of(
    st.builds(link.Fading, nakagami_m=st.floats(0.5, 100)),
    st.builds(link.Fading, rician_factor=st.floats(0.001, 100)),
)


def by_scipy(fading):
    if factor := fading.rician_factor:
        return stats.ncx2(2, 2 * factor, scale=1 / (2 * factor + 2))
    return stats.gamma(fading.nakagami_m, scale=1 / fading.nakagami_m)


@given(st.floats(0.01, 100), st.integers(1, 2000), st.integers(50, 2000))
def test_error_rate_is_the_normal_approximation(sinr, bits, symbols):
    dispersion = (1 - (1 + sinr) ** -2) * np.log2(np.e) ** 2
    margin = (np.log2(1 + sinr) - bits / symbols) / np.sqrt(dispersion / symbols)
    assert link.block_error_rate(sinr, bits, symbols) == pytest.approx(stats.norm.sf(margin), 1e-8, 1e-300)
    assert link.block_success_rate(sinr, bits, symbols) == pytest.approx(stats.norm.cdf(margin), 1e-8, 1e-300)


def test_sinrs_under_imperfect_cancellation():
    expected = [1 / (0.9 + 1), 3 / (1 + 0.6 + 1), 6 / (4 + 1)]
    assert link.sic_sinrs([0.1, 0.3, 0.6], 10, sic_residual=0.1) == pytest.approx(expected)
    assert link.sic_sinrs([0.1, 0.3, 0.6], np.ones((5, 2))).shape == (5, 2, 3)


def test_a_user_decodes_the_farther_users_who_are_served():
    rate = link.block_success_rate
    expected = [rate(0.6, 100) * rate(1.4 / 1.6, 170), 0, rate(1.05 / 1.45, 170)]
    assert link.success_chances([0.3, 0, 0.7], [2, 9, 1.5], bits=[100, 900, 170]) == pytest.approx(expected)


@given(fadings, st.integers(1, 12))
def test_levels_are_equally_likely(fading, levels):
    assert by_scipy(fading).cdf(fading.level_edges(levels)) == pytest.approx(np.linspace(0, 1, levels + 1))
    assert fading.level_means(lambda gain: gain, levels).mean() == pytest.approx(1)


@pytest.mark.parametrize(
    "fading, snr, symbols",
    [
        (link.Fading(), 3, 200),
        (link.Fading(), 0.02, 10_000),
        (link.Fading(nakagami_m=0.5), 40, 1000),
        (link.Fading(nakagami_m=30), 0.2, 200),
        (link.Fading(rician_factor=7), 1, 5000),
    ],
)
def test_level_means_match_adaptive_quadrature(fading, snr, symbols):
    def chance(gain):
        return link.block_success_rate(snr * gain, 0.8 * symbols, symbols)

    density, edges = by_scipy(fading).pdf, np.minimum(fading.level_edges(3), 200)
    expected = [
        3 * quad(lambda gain: chance(gain) * density(gain), low, high, points=[0.74 / snr], epsabs=0)[0]
        for low, high in zip(edges[:-1], edges[1:], strict=True)
    ]
    assert fading.level_means(chance, 3) == pytest.approx(expected, rel=1e-6, abs=1e-6 * max(expected))


@pytest.mark.parametrize("fading", [link.Fading(), link.Fading(nakagami_m=2.5), link.Fading(rician_factor=4)])
def test_samples_follow_the_distribution(fading):
    assert stats.kstest(fading.sample(np.random.default_rng(0), 20_000), by_scipy(fading).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: link.block_error_rate(-3), "not in dB"),
        (lambda: link.block_error_rate(1, symbols=0), "symbols"),
        (lambda: link.sic_sinrs(0.5, 1), "a share for each message"),
        (lambda: link.success_chances([0.2, 0.8], [1, 2, 3]), "last axis for the 2 users"),
        (lambda: link.success_chances([0.2, 0.8], [1, 2], bits=[1, 2, 3]), "each of 2 users"),
        (lambda: link.Fading(nakagami_m=2, rician_factor=1), "only one"),
        (lambda: link.Fading().level_edges(0), "levels"),
        (lambda: link.Fading().mean(lambda gain: 1.0), "for each of the"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(na.InputError, match=message):
        call()
