from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr

import noma_aoi as na
from noma_aoi.harq.curve import success_curve
from noma_aoi.harq.curve_ends import continued, open_ends
from noma_aoi.link import block_error_rate

SAVED = Path(__file__).parents[1] / "core" / "saved"
SHORT = ((-1, -0.5, 0, 0.5), (0.304, 0.0841, 0.0118, 0.0008))  # rows of the built-in curve
TOO_SHORT = ((-0.3, 0.1, 0.5), (0.0418, 0.0073, 0.0008))
PAIR = na.HarqNetwork(snr_db=8, distances=(1.5, 3), power_levels=8)


def rates_at(table, decibels):
    return 1 - success_curve(PAIR.replace(bler_table=table))(10 ** (np.array(decibels) / 10))


def test_a_curve_that_stops_short_gives_the_whole_curves_optimum():
    best = na.solve(na.HarqNetwork(snr_db=14, bler_table=SHORT), 3e-3)
    assert best.aoi == pytest.approx(3.335, rel=0.01)
    assert 0 < best.bler_sensitivity < 0.05


@pytest.mark.parametrize(
    "measure",
    [
        na.solve,
        lambda net: na.solve(net, discount=0.95),
        lambda net: na.evaluate(net, "max-weight"),
        lambda net: na.evaluate(net, lambda state: ((2, 6), (False, False))),
        lambda net: na.evaluate(net, "round-robin"),
        lambda net: na.simulate(net, "fixed-power", 200_000),
        lambda net: na.simulate(net, "fixed-power", 200_000, link_level=True),
        lambda net: na.age_statistics(net, "fixed-power"),
        lambda net: na.trace(net, "fixed-power"),
    ],
)
def test_a_curve_that_stops_too_short_is_refused(measure):
    with pytest.raises(na.InputError, match=r"Add rows from -0.3 dB down to about -3.0 dB, where [^,]*$"):
        measure(PAIR.replace(snr_db=3, bler_table=TOO_SHORT))


def test_a_curve_that_stops_too_short_is_not_exported(tmp_path):
    with pytest.raises(na.InputError, match="stops too short"):
        na.export(PAIR.replace(snr_db=3, bler_table=TOO_SHORT, age_cap=20), tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())
    na.export(PAIR.replace(bler_table=SHORT, age_cap=4), tmp_path / "model.npz")


def test_a_missing_upper_end_is_named():
    with pytest.raises(na.InputError, match="Add rows from -2 dB up to about"):
        na.solve(PAIR.replace(bler_table=((-6, -3, -2), (1, 0.99, 0.95))))


def test_a_sweep_reports_and_refuses():
    table = na.sweep(PAIR, {"bler_table": [SHORT, TOO_SHORT]})
    assert 0 < table["bler_sensitivity"][0] < 0.05
    assert np.isnan(table["aoi"][1]) and "stops too short" in table["error"][1]


def test_the_sensitivity_is_the_move_under_other_slopes():
    def curve(below, above):
        return lambda db: ndtr(-np.interp(db, [-21, -1, 1, 21], [-1 - 20 * below, -1, 1, 1 + 20 * above]))

    best = na.solve(PAIR.replace(bler_table=((-1, 1), ndtr([1, -1]))))
    others = [na.evaluate(PAIR.replace(bler_table=curve(*s)), best).aoi for s in [(0.75, 1.25), (1.25, 0.75)]]
    assert best.bler_sensitivity == pytest.approx(np.abs(np.array(others) / best.aoi - 1).max(), rel=1e-3)


def test_the_noise_of_a_short_simulation_is_no_reason_to_refuse():
    net = PAIR.replace(bler_table=SHORT)
    moves = [na.simulate(net, "max-weight", 100, seed).bler_sensitivity for seed in range(30)]
    assert max(moves) > 0.05


@pytest.mark.parametrize(
    "table",
    [((-3, -1, 1), (1, 0.4, 0)), ((-3, 0, 10), (1, 0.01, 0.01)), lambda db: 1 / (1 + 10 ** (db / 20))],
)
def test_a_whole_curve_is_not_evaluated_again(table):
    assert "bler_sensitivity" not in na.evaluate(PAIR.replace(bler_table=table), "fixed-power").details


@pytest.mark.parametrize(
    "table",
    [((-3, -1, 0, 3.5), (1, 0.3, 0.05, 0.05)), lambda db: max(0.05, float(ndtr(-2 * db)))],
    ids=["rows", "function"],
)
def test_a_flat_end_is_an_error_floor(table):
    assert rates_at(table, [10, 60]) == pytest.approx(0.05)


def test_a_flat_start_still_ends_in_certain_failure():
    assert rates_at(((-9, -6, -3, -1, 0), (0.99, 0.99, 0.99, 0.3, 0.01)), [-30]) == pytest.approx(1, abs=1e-9)


def test_one_rate_gives_no_slope():
    with pytest.raises(na.InputError, match="two rates between them"):
        na.solve(PAIR.replace(bler_table=((-3, 0), (1, 0.1))))


@settings(derandomize=True, deadline=None)
@given(st.floats(-10, 20), st.floats(0.3, 10), st.lists(st.integers(-30, 40), min_size=2, unique=True))
def test_a_straight_waterfall_is_recovered_from_any_rows(middle, slope, tenths):
    margins, everywhere = np.array(tenths) / 10, np.linspace(-6, 6, 25)
    table = (middle + margins / slope, ndtr(-margins))
    assert rates_at(table, middle + everywhere / slope) == pytest.approx(ndtr(-everywhere), abs=1e-6)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0.001, 0.999), min_size=2, max_size=8, unique=True), st.floats(0.01, 8))
def test_any_falling_table_is_closed_and_keeps_its_rows(rates, step):
    table = (tuple(step * np.arange(len(rates))), tuple(sorted(rates, reverse=True)))
    for optimism in (-0.25, 0, 0.25):
        closed = continued(table, optimism)
        assert not open_ends(closed) and np.all(np.diff(closed[1]) <= 0)
        assert rates_at(closed, table[0]) == pytest.approx(table[1], abs=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_the_slopes_survive_monte_carlo_noise(seed):
    decibels = np.arange(-1.3, 0.2, 0.05)  # so close that neighbours are often in the wrong order
    true = block_error_rate(10 ** (decibels / 10), 160, 200)
    rates = 100 / (100 + np.random.default_rng(seed).negative_binomial(100, true))
    assert [end.slope for end in open_ends((decibels, rates))] == pytest.approx([1.74, 1.76], rel=0.15)


def test_a_solution_of_format_1_keeps_its_hard_ends(tmp_path):
    best = na.load(SAVED / "format-1-short-table.npz")  # rows (-0.3, 0.2), (0.1, 0.08) and (0.5, 0.02)
    assert rates_at(best.net.bler_table, [-0.301, 0.1, 0.5, 60]) == pytest.approx([1, 0.08, 0.02, 0.02])
    assert na.evaluate(best.net, best).aoi == pytest.approx(3.1085772, rel=1e-7)
    best.save(tmp_path / "again.npz")
    assert na.load(tmp_path / "again.npz") == best


def test_an_agent_of_format_1_keeps_its_hard_ends():
    agent = na.load(SAVED / "format-1-short-table-agent.npz")
    assert na.evaluate(agent.net, agent).aoi == pytest.approx(3.7128197, rel=1e-5)


def test_a_new_file_keeps_its_open_ends(tmp_path):
    best = na.solve(PAIR.replace(bler_table=SHORT))
    best.save(tmp_path / "best.npz")
    assert na.load(tmp_path / "best.npz") == best
