"""Beams, ladders and the link level."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import noma_aoi as na
from noma_aoi.sgf.physical import draw_channels, form_beams, level_powers, receive, threshold
from noma_aoi.sgf.receiver import make_link
from noma_aoi.sgf.step import link_step


def budgets(net, beams, channels):
    return receive(net, beams, channels, channels).budgets


@given(st.integers(1, 5), st.integers(1, 5), st.sampled_from([0.5, 3.0]), st.integers(0, 100))
def test_beamformers_match_their_definitions(users, antennas, rate, seed):
    net = na.SgfNetwork(grant_users=users, antennas=antennas, target_rate=rate)
    h = draw_channels(net, np.random.default_rng(seed), 50, users)
    adjoint = h.conj().swapaxes(1, 2)
    own = np.einsum("sak,sbk->skab", h, h.conj())
    top = np.linalg.eigvalsh((1 + 1 / threshold(net)) * own - (h @ adjoint)[:, None])[..., -1] - 1
    assert budgets(net, form_beams(net, h), h) == pytest.approx(top, rel=1e-6, abs=1e-6)
    plain = {"zf": np.linalg.pinv(adjoint), "mmse": np.linalg.solve(h @ adjoint + np.eye(antennas), h)}
    for name, beams in plain.items():
        found = budgets(net, form_beams(net.replace(beamformer=name), h), h)
        assert found == pytest.approx(budgets(net, beams, h), rel=1e-5, abs=1e-5)


def test_level_powers():
    assert level_powers(na.SgfNetwork(target_rate=2, max_levels=3)).tolist() == [3, 12, 48]
    assert level_powers(na.SgfNetwork(target_rate=2, max_levels=3, ladder="printed")).tolist() == [3, 12, 39]
    assert na.SgfNetwork(max_levels=1, draws=1000).system.access.distribution.ladders.max() == 1
    with pytest.raises(na.InputError, match="set max_levels"):
        na.evaluate(na.SgfNetwork(ladder="printed", target_rate=0.5, draws=100), "adaptive")


def test_the_limit_on_sets_of_ladders_counts_all_draws(monkeypatch):
    net = na.SgfNetwork(beamformer=lambda channels: channels, grant_users=2, target_rate=0.5, draws=100)
    sets = len(net.system.access.sets)
    assert sets > 10  # more than any one batch of the draws can hold
    monkeypatch.setattr("noma_aoi.sgf.ladders.MAX_SETS", sets - 1)
    with pytest.raises(na.TooLarge, match=f"more than {sets - 1} different sets"):
        na.evaluate(net.replace(), "adaptive")


def test_any_function_serves_as_a_beamformer(tmp_path):
    named = na.SgfNetwork(beamformer="matched", draws=2000)
    own = named.replace(beamformer=lambda channels: 2j * channels)
    best = na.solve(own)
    assert best.aoi == pytest.approx(na.solve(named).aoi)
    runs = [na.simulate(net, best, 2000, link_level=True) for net in (named, own)]
    assert runs[0].shannon_rate == pytest.approx(runs[1].shannon_rate)
    best.save(tmp_path / "best.npz")
    loaded = na.load(tmp_path / "best.npz")
    again = na.evaluate(loaded.net, loaded)
    assert (again.aoi, again.throughput) == pytest.approx((best.aoi, best.throughput))
    with pytest.raises(na.InputError, match="shape"):
        na.evaluate(named.replace(beamformer=lambda channels: channels[:, :2]), "adaptive")


def test_without_leakage_or_collisions_the_link_is_the_model():
    net = na.SgfNetwork(users=1, grant_users=1, draws=50_000)
    link, model = na.simulate(net, "fixed:0.5", 100_000, link_level=True), na.evaluate(net, "fixed:0.5")
    assert (link.aoi, link.throughput) == pytest.approx((model.aoi, model.throughput), rel=0.01)
    assert link.outage == 0 and link.shannon_rate > link.throughput


@pytest.mark.parametrize(
    ("draws", "leak", "grant_gain", "expected"),
    [
        ((0.1, 0.5), 0, 20, (2, 2)),  # one on each level of a ladder
        ((0.5, 0.5), 0, 20, (0, 2)),  # both on the stronger level
        ((0.5, 0.5), 0, 4, (0, 1)),  # and the collision overruns the budget
        ((0.1, 0.9), 0, 20, (2, 2)),  # one on each beam
        ((0.1, 0.9), 1, 20, (0, 2)),  # and each leaks into the other's
    ],
)
def test_each_sinr_is_tested(draws, leak, grant_gain, expected):
    link, ages = make_link(na.SgfNetwork(users=2, grant_users=2, target_rate=1)), np.array([5, 5])
    free = np.array([[100.0, 100.0 if draws[1] < 2 / 3 else leak], [leak, 100.0 * (draws[1] > 2 / 3)]])
    found = link_step(
        link, np.diag([grant_gain, 20.0]), free, np.array([2, 1]), 1.0, 0, ages, np.array(draws)
    )
    assert found[:2] == expected
    assert (ages == 1).sum() == expected[0]


def test_the_link_level_needs_channels():
    with pytest.raises(na.InputError, match="given ladders"):
        na.simulate(na.SgfNetwork(ladders=(2,)), "adaptive", link_level=True)
