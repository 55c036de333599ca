"""The rule "link" and the margin, against the link-level simulator."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import noma_aoi as na
from noma_aoi.cli import app
from noma_aoi.sgf.batch import AccessBatch
from noma_aoi.sgf.beam_batch import BeamBatch
from noma_aoi.sgf.physical import form_beams, level_powers

NET = na.SgfNetwork(collisions="link", draws=40_000)
SMALL = NET.replace(users=2, draws=2000)


@pytest.mark.parametrize(
    ("changes", "policy"),
    [
        ({}, "fixed:0.3"),
        ({"users": 3, "margin_db": 4, "age": "generation"}, "load-matched"),
        ({"users": 2, "sees_levels": False, "beamformer": "zf"}, "greedy"),
    ],
)
def test_the_tables_predict_the_link(changes, policy):
    net = NET.replace(**changes)
    exact = na.evaluate(net, policy)
    for link_level in False, True:
        run = na.simulate(net, policy, 150_000, seed=3, link_level=link_level)
        assert run.aoi == pytest.approx(exact.aoi, rel=0.025)
        assert run.costs["outage"] == pytest.approx(exact.costs["outage"], rel=0.02)
        assert run.throughput == pytest.approx(exact.throughput, rel=0.01)


def test_the_optimum_holds_on_fresh_draws_even_from_few():
    best = na.solve(NET.replace(draws=3000))
    fresh = na.evaluate(NET.replace(channel_seed=1), best)
    assert fresh.aoi == pytest.approx(best.aoi, rel=4 * best.sampling_error)
    assert fresh.aoi < 1.01 * na.solve(fresh.net).aoi
    assert fresh.aoi < min(na.evaluate(fresh.net, f"fixed:{p:.2f}").aoi for p in np.arange(0.1, 1, 0.05))


def test_the_sampling_errors_are_the_spread_over_seeds():
    results = [na.evaluate(SMALL.replace(channel_seed=seed, draws=500), "greedy") for seed in range(30)]
    for figure, error in ("aoi", "sampling_error"), ("outage", "outage_sampling_error"):
        values, errors = np.array([(getattr(each, figure), getattr(each, error)) for each in results]).T
        assert 0.6 < values.std() / values.mean() / errors.mean() < 1.6


@given(st.lists(st.integers(0, 9), min_size=1, max_size=5))
def test_any_ladders_have_a_table_and_only_empty_ones_deliver_nothing(ladders):
    tables, sides = SMALL.system.access.tables_for(np.array([ladders]), 1)
    assert tables[sides[0]].sum(1) == pytest.approx(1)
    assert (tables[sides[0], 1, 1] > 0) == any(ladders)


def test_a_margin_raises_the_levels_and_shortens_the_ladders():
    assert level_powers(na.SgfNetwork(target_rate=1, max_levels=2, margin_db=10)) == pytest.approx([10, 110])
    plain, raised = (na.evaluate(na.SgfNetwork(draws=2000, margin_db=db), "greedy") for db in (0, 6))
    assert raised.levels < plain.levels
    assert raised.served == plain.served


def test_the_papers_rules_know_no_outage_but_the_link_does():
    net = na.SgfNetwork(draws=2000)
    assert na.solve(net).costs == na.simulate(net, "greedy", 1000).costs == {"outage": 0}
    run = na.simulate(net, "greedy", 2000, link_level=True)
    assert run.costs["outage"] == run.outage > 0.3


def test_a_function_of_the_ages_has_its_outage():
    net = SMALL.replace(age_cap=6)
    exact = na.evaluate(net, lambda state: 0.2 if state.ages[-1] < 5 else 0.7)
    run = na.simulate(net, exact.policy, 40_000)
    assert exact.method != "simulated"
    assert run.costs["outage"] == pytest.approx(exact.costs["outage"], rel=0.02)


def test_a_file_holds_the_tables_of_a_beamformer_function(tmp_path):
    best = na.solve(SMALL.replace(beamformer=lambda channels: channels))
    best.save(tmp_path / "best.npz")
    loaded = na.load(tmp_path / "best.npz")
    again = na.evaluate(loaded.net, loaded)
    assert (again.aoi, again.outage, again.served) == pytest.approx((best.aoi, best.outage, best.served))


def test_environments_follow_the_link():
    exact, rng = na.evaluate(NET, "fixed:0.3"), np.random.default_rng(0)
    for batch in AccessBatch(NET.system.access, 200, rng), BeamBatch(NET, 200, rng):
        batch.reset()
        slots = []
        for _ in range(300):
            if isinstance(batch, BeamBatch):
                batch.aim(form_beams(NET, batch.channels))
            batch.step(np.full((200, 1), 2 * 0.3 - 1))
            slots.append((batch.delivered.sum(1).mean(), batch.named_costs()["outage"].mean()))
        assert np.mean(slots, 0) == pytest.approx([exact.delivered, exact.outage], rel=0.03)


def test_a_sweep_varies_the_rule_and_the_margin():
    table = na.sweep(
        SMALL, {"collisions": ["sic", "link"], "margin_db": [0, 5]}, policies="greedy", workers=1
    )
    assert len(table) == 4
    for row in table.itertuples():
        net = SMALL.replace(collisions=row.collisions, margin_db=row.margin_db)
        assert row.aoi == pytest.approx(na.evaluate(net, "greedy").aoi)


def test_a_link_without_levels_says_so():
    assert "no levels" in na.evaluate(SMALL.replace(power_dbm=-90), "greedy").note


ONE_TABLE = [((1,), [[1], [0.5, 0.5]], [0, 0.1])]


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"ladders": (2, 1)}, "given ladders"),
        ({"affordable": (1, 1)}, "affordable"),
        ({"margin_db": -1}, "margin_db"),
        ({"collision_tables": ONE_TABLE}, "goes with ladders"),
        ({"collision_tables": ONE_TABLE, "ladders": (1,)}, "0 to 5 users"),
        ({"collision_tables": "[1, 2]", "ladders": (1,)}, "triples"),
        ({"collision_tables": [((1,), [[1], [0.5, 0.4]], [0, 0])], "ladders": (1,)}, "sum to 1"),
        ({"users": 1000}, "Reduce users or draws"),
    ],
)
def test_bad_input_is_refused(parameters, cause):
    with pytest.raises(na.InputError, match=cause):
        na.solve(na.SgfNetwork(collisions="link", **parameters))


@pytest.mark.parametrize("collisions", ["sic", "link"])
def test_the_command_names_the_rule_and_shows_no_assumed_outage(collisions):
    shown = CliRunner().invoke(app, f"solve sgf --users 2 --draws 2000 --collisions {collisions}").stdout
    assert f"age reset, collisions {collisions}" in shown and "on the link" in shown
    assert ("outage" in shown) == (collisions == "link")
