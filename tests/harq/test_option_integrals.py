"""The chances of success under every option, against integrals and samples written out from the rules."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import quad

import noma_aoi as na
from noma_aoi.harq.curve import success_curve

fadings = st.one_of(
    st.just({}),
    st.fixed_dictionaries({"nakagami_m": st.floats(0.5, 20)}),
    st.fixed_dictionaries({"rician_factor": st.floats(0.01, 20)}),
)


@st.composite
def networks(draw, snr_db):
    symbols = draw(st.integers(60, 500))
    return na.HarqNetwork(
        snr_db=draw(snr_db),
        distances=draw(st.permutations([1.2, 2, 2.6])),
        power_levels=9,
        total_levels=(6, 9),
        symbols=symbols,
        bits=[round(symbols * draw(st.floats(0.15, 1.6))) for _ in range(3)],
        sic_residual=draw(st.sampled_from([0, 0.03])),
        decoding=draw(st.sampled_from(["independent", "joint"])),
        combining=draw(st.sampled_from(["chase", "ir"])),
        **draw(fadings),
    )


def gain_of(net):
    if factor := net.rician_factor:
        return stats.ncx2(2, 2 * factor, scale=1 / (2 * factor + 2))
    return stats.gamma(net.nakagami_m, scale=1 / net.nakagami_m)


def in_tables(net, vectors, rounds):
    """Each user's chance in the last slot of `vectors`, where its packet is in these `rounds`."""
    model, history = net.system.model, ([vectors[0]] * net.max_rounds + vectors[:-1])[1 - net.max_rounds :]
    state = na.HarqState((9,) * net.users, tuple(max(count - 1, 1) for count in rounds), tuple(history))
    side, _, ages = model.locate(state)
    action = model.state_action((vectors[-1], [count > 1 for count in rounds]), side, ages)
    return model.tables.outcomes.success[action]


def steps(net, user, vectors, rounds, gains):
    """For each message that a user must decode, its chance given the gain in each slot."""
    distances = np.array(net.distances)
    noise = net.power_levels * distances[user] ** 2 / 10 ** (net.snr_db / 10)
    for message in np.flatnonzero(distances >= distances[user]):
        total = 0
        for levels, gain in list(zip(map(np.array, vectors), gains, strict=True))[-rounds[message] :]:
            nearer, farther = levels[distances < distances[message]], levels[distances > distances[message]]
            sinr = levels[message] * gain / (gain * (nearer.sum() + net.sic_residual * farther.sum()) + noise)
            total = total + (np.log1p(sinr) if net.combining == "ir" else sinr)
        yield success_curve(net, message)(np.expm1(total) if net.combining == "ir" else total)


def by_gauss(net, user, vectors, rounds, panels=80):
    """Gauss-Legendre in the logarithm of both gains, with few panels in the deepest fades."""
    cuts = np.append(np.linspace(-44, -10, 8, endpoint=False), np.linspace(-10, 5, panels))
    nodes, weights = np.polynomial.legendre.leggauss(6)
    halves = np.diff(cuts)[:, None] / 2
    gains = np.exp(cuts[:-1, None] + halves * (1 + nodes)).ravel()
    masses = (halves * weights).ravel() * gains * gain_of(net).pdf(gains)
    chances = np.broadcast_arrays(*steps(net, user, vectors, rounds, np.ix_(gains, gains)), gains[:, None])[
        :-1
    ]
    if net.decoding == "joint":
        return masses @ np.prod(chances, 0) @ masses
    return np.prod([masses @ chance @ masses for chance in chances])


def drawn_case(data, net):
    vector = st.sampled_from(net.system.model.powers.vectors)
    rounds = data.draw(st.tuples(*[st.integers(1, 2)] * 3))
    return data.draw(st.integers(0, 2)), [data.draw(vector), data.draw(vector)], rounds


@given(networks(st.floats(0, 35)), st.data())
def test_two_rounds_match_quadrature(net, data):
    user, vectors, rounds = drawn_case(data, net)
    expected = by_gauss(net, user, vectors, rounds)
    assert in_tables(net, vectors, rounds)[user] == pytest.approx(expected, abs=1e-6)


@given(networks(st.floats(-8, 2)), st.data())
def test_tiny_chances_are_accurate_in_relative_terms(net, data):
    user, vectors, rounds = drawn_case(data, net)
    expected = by_gauss(net, user, vectors, rounds)
    assert in_tables(net, vectors, rounds)[user] == pytest.approx(expected, rel=1e-3, abs=1e-30)


@pytest.mark.parametrize("fading", [{}, {"nakagami_m": 0.5}, {"nakagami_m": 100}, {"rician_factor": 100}])
@pytest.mark.parametrize("snr_db, symbols", [(9, 100), (11, 50_000)])
def test_one_joint_round_matches_adaptive_quadrature(fading, snr_db, symbols):
    net = na.HarqNetwork(
        snr_db=snr_db, distances=(1.5, 2), bits=symbols * 0.8, symbols=symbols, decoding="joint", **fading
    )
    density = gain_of(net).pdf

    def integrand(gain):
        return np.prod(list(steps(net, 0, [(8, 12)], (1, 1), [gain]))) * density(gain)

    expected = quad(integrand, 0, 100, points=[0.25, 0.5, 0.75, 1, 1.5, 2, 5], limit=200)[0]
    assert in_tables(net, [(8, 12)], (1, 1))[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("decoding", ["independent", "joint"])
@pytest.mark.parametrize(
    "options, rounds",
    [
        ({"max_rounds": 3, "combining": "ir", "nakagami_m": 3}, (3, 2)),
        ({"max_rounds": 3, "rician_factor": 5, "bits": (100, 300)}, (2, 3)),
        ({"bler_table": ([-1.001, -1], [1, 0]), "combining": "ir"}, (2, 2)),
        ({"bler_table": ([-6, -2, 0, 3, 9], [1, 0.6, 0.1, 0.02, 0.02]), "nakagami_m": 0.7}, (1, 2)),
    ],
)
def test_three_rounds_and_tables_match_sampled_fades(options, rounds, decoding):
    net = na.HarqNetwork(snr_db=4, distances=(1.5, 2), power_levels=5, decoding=decoding, **options)
    vectors, samples = [(2, 3), (1, 4), (2, 3)][-net.max_rounds :], 1_000_000
    gains = gain_of(net).rvs((net.max_rounds, samples), random_state=np.random.default_rng(0))
    chances = np.array(list(steps(net, 0, vectors, rounds, gains)))
    expected = chances.prod(0).mean() if decoding == "joint" else chances.mean(1).prod()
    assert 0.02 < expected < 0.98
    assert in_tables(net, vectors, rounds)[0] == pytest.approx(expected, abs=2 / samples**0.5)
