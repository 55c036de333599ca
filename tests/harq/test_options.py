"""The options beyond the paper, through solve, the baselines, the link-level simulator, files and sweeps."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import noma_aoi as na
from noma_aoi.harq.coding import HarqCoding
from noma_aoi.harq.powers import count_vectors, power_vectors
from tests.confidence import matches_simulation
from tests.conftest import REFERENCE

SMALL = na.HarqNetwork(snr_db=10, distances=(1.5, 3), power_levels=8)
EVERY_OPTION = na.HarqNetwork(
    snr_db=12,
    distances=(2.5, 1.5, 2),
    power_levels=4,
    total_levels=(0, 3, 4),
    serve="any",
    max_served=2,
    sic_residual=0.02,
    bits=(100, 200, 150),
    decoding="joint",
    combining="ir",
    rician_factor=2,
)
FADINGS = [{}, {"nakagami_m": 0.6}, {"nakagami_m": 3}, {"rician_factor": 4}]


@pytest.mark.parametrize("case", REFERENCE["harq_options"])
def test_reference_optima(case):
    best = na.solve(na.HarqNetwork(**case["parameters"]), 1e-5, at_most=case.get("at_most"))
    assert (best.lower, best.upper) == pytest.approx((case["aoi"],) * 2, abs=1e-4)


@pytest.mark.parametrize("fading", FADINGS)
def test_one_joint_round_is_the_link(fading):
    net = EVERY_OPTION.replace(max_rounds=1, max_served=None, **{"rician_factor": 0} | fading)
    best = na.solve(net, at_most={"power": 0.8})
    link = na.simulate(net, best, 400_000, link_level=True)
    assert matches_simulation(link, best.upper)
    assert link.costs["power"] == pytest.approx(0.8, abs=0.005)


def test_independent_steps_are_not_the_link():
    net = SMALL.replace(max_rounds=1)
    assert not matches_simulation(
        na.simulate(net, "fixed-power", link_level=True), na.evaluate(net, "fixed-power").aoi
    )


@pytest.mark.parametrize("combining", ["chase", "ir"])
@pytest.mark.parametrize("fading", FADINGS[::3])
def test_second_rounds_on_the_link_succeed_as_joint_says(fading, combining):
    """If every packet is sent twice whatever happens, nothing is learnt from an ACK."""
    net = SMALL.replace(snr_db=5, decoding="joint", combining=combining, bits=(120, 200), **fading)

    def twice(state):
        return (3, 5), (state.rounds[0] == 1,) * 2

    model = net.system.model
    side, _, ages = model.locate(na.HarqState((1, 1), (1, 1), ((3, 5),)))
    expected = model.tables.outcomes.success[model.state_action(((3, 5), (True, True)), side, ages)]
    run = net.system.run(net.system.policy(twice), np.random.default_rng(0), link_level=True)
    after_second_rounds = run.advance(40_000)[::2]
    # A packet that is decoded in its first round is almost always decoded in its second too.
    assert (after_second_rounds <= 2).mean(0) == pytest.approx(expected, abs=0.015)


def test_the_joint_optimum_is_better_on_the_link():
    net = na.HarqNetwork(snr_db=18)
    paper, joint = (na.solve(net.replace(decoding=rule), 0.01) for rule in ("independent", "joint"))
    on_link = [na.simulate(net, best, 200_000, link_level=True).aoi for best in (paper, joint)]
    assert on_link[1] < 1.73 < 1.78 < on_link[0]


@given(st.integers(1, 4), st.sets(st.integers(0, 9), min_size=2), st.integers(1, 4))
def test_power_vectors_are_all_that_the_rules_allow(users, totals, most):
    net = na.HarqNetwork(
        snr_db=0, distances=range(1, users + 1), serve="any", total_levels=list(totals), max_served=most
    )
    expected = set()
    for levels in np.ndindex((10,) * users):
        served = [level for level in levels if level]
        if sum(served) in totals and len(served) <= most and served == sorted(set(served)):
            expected.add(levels)
    assert set(map(tuple, power_vectors(net).tolist())) == expected
    assert len(power_vectors(net)) == count_vectors(net) == len(expected)


def test_half_the_total_is_half_the_power():
    net = SMALL.replace(sic_residual=0.05)
    halved = na.solve(net.replace(power_levels=16, total_levels=8, snr_db=10 + 10 * np.log10(2)), 1e-6)
    assert halved.upper == pytest.approx(na.solve(net, 1e-6).upper, rel=1e-5)
    assert halved.costs == pytest.approx({"power": 0.5})


def test_silent_slots_and_a_budget():
    """One user who never fails, and may send in a quarter of the slots, has the ages 1, 2, 3, 4."""
    net = na.HarqNetwork(snr_db=90, distances=(1,), power_levels=1, total_levels=(0, 1))
    assert na.solve(net, 1e-5, at_most={"power": 0.25}).upper == pytest.approx(2.5, rel=1e-4)


@pytest.mark.parametrize("name", ["paired", "round-robin"])
def test_time_sharing_keeps_the_options_and_the_budget(name):
    net = EVERY_OPTION.replace(max_rounds=1, total_levels=(0, 1, 4))
    exact = na.evaluate(net, name, at_most={"power": 0.6})
    link = na.simulate(net, exact, 300_000, link_level=True)
    assert exact.costs == pytest.approx({"power": 0.6}, abs=1e-4)
    assert link.costs == pytest.approx(exact.costs, abs=0.005)
    assert matches_simulation(link, exact.aoi)
    assert na.solve(net, at_most={"power": 0.6}).lower < exact.aoi


def test_round_robin_gives_each_user_its_own_bits():
    net = SMALL.replace(bits=(80, 240), max_rounds=1, nakagami_m=2)
    fading = na.link.Fading(nakagami_m=2)
    chances = fading.mean(
        lambda gain: na.link.block_success_rate(np.outer(gain, [10 / 2.25, 10 / 9]), [80, 240])
    )
    assert na.evaluate(net, "round-robin").per_user == pytest.approx(2 / chances - 0.5)


def test_fixed_power_keeps_within_a_budget():
    net = SMALL.replace(total_levels=(4, 6, 8))
    assert sum(na.evaluate(net, "fixed-power", at_most={"power": 0.8}).powers) == 6
    with pytest.raises(na.InputError, match="least possible mean of power is 0.5"):
        na.evaluate(net, "fixed-power", at_most={"power": 0.4})


def test_a_policy_that_never_sends():
    net = SMALL.replace(total_levels=(0, 8))
    silent = na.evaluate(net, "fixed-power", at_most={"power": 0.5})
    assert (silent.aoi, silent.costs) == (np.inf, pytest.approx({"power": 0}))
    assert na.simulate(net, silent, 100).round_shares == (0, 0)


def test_one_user_in_a_slot_at_a_very_low_snr():
    best = na.solve(SMALL.replace(snr_db=-4, serve="any", max_served=1, max_rounds=1))
    assert 3000 < best.lower < best.upper < 2.01 * best.lower


def test_a_policy_runs_where_a_residual_changes_the_side_states():
    net = SMALL.replace(total_levels=(5, 8), snr_db=5)
    best, other = na.solve(net, 1e-5), net.replace(sic_residual=1e-9)
    assert other.system.model.tables.state_actions > net.system.model.tables.state_actions
    assert na.evaluate(other, best).aoi == pytest.approx(best.upper, rel=1e-3)


def test_every_option_survives_a_file(tmp_path):
    best = na.solve(EVERY_OPTION, 0.01, at_most={"power": 0.7})
    best.save(tmp_path / "best.npz")
    loaded = na.load(tmp_path / "best.npz")
    assert loaded.net == EVERY_OPTION
    assert na.evaluate(loaded.net, loaded).aoi == pytest.approx(best.upper)


@pytest.mark.parametrize("residual", [0, 0.02])
def test_an_environment_tells_all_side_states_apart(residual):
    coding = HarqCoding(EVERY_OPTION.replace(sic_residual=residual).system.model)
    sides = np.arange(coding.model.tables.sides)
    features = coding.view(sides, np.full((len(sides), 3), 5))["features"]
    assert len(np.unique(features, axis=0)) == len(sides)


def test_options_can_be_swept():
    grid = {"decoding": ["independent", "joint"], "bits": [160, (80, 240)]}
    table = na.sweep(SMALL, grid, workers=1)
    assert table.aoi.tolist()[:3] == pytest.approx([2.18597, 2.12038, 2.65061], rel=1e-3)


@pytest.mark.parametrize(
    "options, words",
    [
        ({}, "independent decoding, Rayleigh fading, Chase combining"),
        ({"decoding": "joint", "nakagami_m": 2, "combining": "ir"}, "joint decoding, Nakagami.* 2, increm"),
        ({"rician_factor": 3, "max_rounds": 1}, "Rician fading with factor 3, no retransmission"),
    ],
)
def test_the_summary_names_the_model(options, words):
    assert re.search(words, SMALL.replace(**options).summary())


@pytest.mark.parametrize(
    "options, message",
    [
        ({"nakagami_m": 2, "rician_factor": 1}, "only one"),
        ({"nakagami_m": 0.2}, "at least 0.5"),
        ({"bits": (1, 2, 3)}, "bits has 3 values"),
        ({"bits": (80, 240), "bler_table": ([-3, 3], [1, 0])}, "curve of one code"),
        ({"total_levels": 0}, "above 0"),
        ({"total_levels": (0, 2, 8)}, "at least 3, not 2"),
        ({"max_served": 1}, 'needs serve="any"'),
    ],
)
def test_combinations_without_meaning_are_refused(options, message):
    with pytest.raises(na.InputError, match=message):
        SMALL.replace(**options)


def test_a_power_budget_needs_a_choice_of_power():
    with pytest.raises(na.InputError, match="total_levels"):
        na.solve(SMALL, at_most={"power": 0.5})


def test_pairs_need_two_users_in_a_slot():
    with pytest.raises(na.InputError, match="max_served"):
        na.evaluate(SMALL.replace(serve="any", max_served=1), "paired")


def test_too_many_joint_rounds_are_refused():
    with pytest.raises(na.TooLarge, match="fades of 4 rounds"):
        na.solve(SMALL.replace(decoding="joint", max_rounds=4))


def test_a_simulated_cost_is_over_its_budget_only_beyond_its_noise():
    net = na.HarqNetwork(snr_db=20, distances=(1,), power_levels=1, total_levels=(0, 1), max_rounds=1)

    def evaluated(budget):
        rng = np.random.default_rng(0)
        return na.evaluate(
            net, lambda state: ((int(rng.random() < 0.5),), (False,)), at_most={"power": budget}
        )

    clearly = evaluated(0.45)
    assert clearly.method == "simulated" and "over budget" in clearly.note
    assert "over budget" not in evaluated(clearly.costs["power"] - 1e-4).note
