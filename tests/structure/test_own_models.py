import json
import random
from dataclasses import dataclass
from itertools import combinations, groupby
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import noma_aoi as na
from noma_aoi import plots
from noma_aoi.cli import app
from noma_aoi.model.function import FunctionPolicy
from noma_aoi.model.own_view import first_return
from noma_aoi.structure.views import view_of
from tests.model.models import Arrivals, Broadcast, Buffers, Bursty, Harvester, SharedFade

SLOTS = 10_000
ARQ = Broadcast(reliability=(0.6,))


class Node(NamedTuple):
    charge: int
    mode: str


class Send(NamedTuple):
    charge: int  # spent


@dataclass(frozen=True, kw_only=True)
class Labelled(na.Model):
    """Its text is what a spreadsheet or Matplotlib would take for a formula. One mode holds less charge."""

    def start(self):
        return Node(0, "=1+1")

    def actions(self, node):
        return [r"-$\idle{$", *map(Send, range(1, node.charge + 1))]

    def outcomes(self, node, action):
        spent = getattr(action, "charge", 0)
        for mode, room in ("=1+1", 2), (r"$\low{$", 1):
            for gained in 0, 1:
                yield na.Outcome(0.25, Node(min(node.charge - spent + gained, room), mode), [0.4 * spent])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def harvester():
    return na.solve(Harvester(), 1e-5)


@pytest.fixture(scope="module")
def arq():
    return na.solve(ARQ, 1e-5, at_most={"energy": 0.23})


def send_from(age):
    return lambda state: 0 if state.ages[0] >= age else "wait"


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(
    "net",
    [
        Arrivals(),
        Bursty(),
        Buffers(lifetime=2),
        SharedFade(),
        Broadcast(deadline=(2, 4)),
        Broadcast(penalty=((1, 4, 9), (1, 2)), penalty_slope=(5, 1)),
    ],
    ids=lambda net: net.name,
)
def test_a_baseline_loses_in_its_states_what_it_loses_in_aoi(net):
    best, rule = na.solve(net, 1e-6), lambda state: list(net.actions(state.side))[-1 - state.ages[0] // 3 % 2]
    own = na.validate(best, slots=SLOTS)
    assert (own.gap, own.agreement, own.threshold_agreement) == (0, 1, 1)
    view = view_of(rule, best)
    visits = view.visits(40_000)
    lost = visits.shares @ view.losses(visits)[1]
    assert lost == pytest.approx(na.evaluate(net, rule).aoi - best.aoi, rel=0.1)


def test_each_side_state_has_the_ages_at_which_the_action_changes(harvester):
    found = na.structure_of(harvester, slots=SLOTS)
    assert found.is_threshold and found.thresholds.side.tolist() == [0, 1, 2, 3]
    for row in found.thresholds.itertuples():
        taken = [harvester.policy(na.ModelState((age,), row.side)) for age in range(1, 30)]
        assert row.actions == tuple(action for action, _ in groupby(taken))
        assert row.thresholds == tuple(age for age in range(2, 30) if taken[age - 1] != taken[age - 2])


def test_an_action_that_returns_is_found(harvester):
    def policy(state):
        return "send" if state.side and state.ages[0] >= 2 and (state.side, *state.ages) != (1, 4) else "wait"

    found = na.structure_of(policy, harvester, slots=SLOTS)
    (row,) = found.thresholds[~found.thresholds.holds].itertuples()
    assert found.is_threshold is False and (row.side, row.thresholds) == (1, (2, 4, 5))
    assert found.violations.state[0].side == 1 and found.violations.share[0] > 0


def test_an_action_may_return_where_it_ties():
    best = na.solve(Arrivals(), 1e-5)

    def flickering(side):
        return lambda state: state.ages[0] % 2 if state.side == side else best.policy(state)

    assert na.structure_of(flickering((False, False)), best, slots=SLOTS).is_threshold
    assert not na.structure_of(flickering((True, True)), best, slots=SLOTS).is_threshold


@given(st.lists(st.tuples(st.integers(0, 2), st.sets(st.integers(0, 2))), min_size=1, max_size=8))
def test_a_return_agrees_with_comparing_every_three_ages(line):
    taken = np.array([action for action, _ in line])
    tied = np.array([[each == action or each in ties for each in range(3)] for action, ties in line])
    returns = [
        (j, k)
        for i, j, k in combinations(range(len(line)), 3)
        if taken[i] == taken[k] and not (tied[j, taken[i]] or tied[i, taken[j]] or tied[k, taken[j]])
    ]
    found = first_return(taken, tied)
    assert found in returns if returns else found is None


def test_a_policy_over_budget_has_no_gap_and_one_within_it_has(arq):
    over, within = (na.validate(send_from(age), arq, slots=SLOTS) for age in (2, 9))
    assert over.aoi < arq.lower and over.gap is None and "over budget" in over.note
    assert over.costs["energy"] == pytest.approx(1 / (0.6 * 1 + 1))
    assert within.gap == pytest.approx(within.aoi / arq.aoi - 1) and within.gap > 0
    assert set(within.worst.state) == {na.ModelState((7,)), na.ModelState((8,))}
    assert na.validate("randomized", arq, slots=SLOTS).gap == pytest.approx(1 / (0.23 * 0.6) / arq.aoi - 1)


def test_action_values_include_the_priced_costs(arq):
    view = view_of(send_from(2), arq)
    visits, result = view.visits(50_000), na.evaluate(ARQ, send_from(2))
    priced = result.aoi + arq.prices["energy"] * (result.costs["energy"] - 0.23)
    assert visits.shares @ view.losses(visits)[1] == pytest.approx(priced - arq.aoi, rel=0.02)


@pytest.mark.parametrize("extra, remark", [(0.005, "counts as within"), (0.05, "over budget")])
def test_a_simulated_cost_is_over_budget_only_beyond_its_noise(arq, extra, remark, monkeypatch):
    monkeypatch.setattr(FunctionPolicy, "simulated_slots", 30_000)  # a standard error of 0.0024 in energy
    rng = random.Random(1)
    found = na.validate(lambda state: 0 if rng.random() < 0.23 + extra else "wait", arq, slots=SLOTS)
    assert remark in found.note and (found.gap is None) == (remark == "over budget")


def test_a_randomised_policy_has_no_memory_and_its_views_repeat(arq):
    drawn_before = arq.policy.rng.bit_generator.state
    reports = [(na.validate(arq, slots=SLOTS).to_dict(), na.structure_of(arq, slots=SLOTS).to_dict())]
    assert arq.policy.rng.bit_generator.state == drawn_before
    arq.policy(na.ModelState((6,)))
    reports.append((na.validate(arq, slots=SLOTS).to_dict(), na.structure_of(arq, slots=SLOTS).to_dict()))
    assert json.dumps(reports[0], allow_nan=False) == json.dumps(reports[1])
    scores, shape = reports[0]
    assert (scores["agreement"], scores["threshold_agreement"], scores["note"]) == (1, 1, "")
    assert shape["is_threshold"] and shape["thresholds"][0]["thresholds"] == [6, 7]


def test_a_randomised_state_has_a_row_for_each_action_and_is_hatched(arq):
    table = na.policy_table(arq)
    for age, rows in table.groupby("age_1"):
        chances = dict(zip(rows.action, rows.chance, strict=True))
        assert chances == pytest.approx(arq.policy.chances(na.ModelState((age,))))
    assert table.age_1[table.chance < 1].tolist() == [6, 6]
    ax = plots.policy_map(arq)
    assert "C: at random: wait or transmit" in legend(ax) and ax.figure.get_figheight() < 2
    assert plots.data_of(ax).query("chance < 1").age_1.tolist() == [6]


def test_a_randomised_downlink_policy_is_analysed():
    net = na.HarqNetwork(snr_db=8, distances=(1.5, 3), power_levels=7, max_rounds=1)
    found = na.structure_of("randomized", net, slots=SLOTS)
    assert set(found.trends.direction) == {"constant"} and "memory" not in found.note
    assert na.policy_table("randomized", net).chance.sum() == pytest.approx(1)


@pytest.mark.parametrize("axes", [{}, {"x": "side", "y": "age"}, {"y": "age_1"}])
def test_one_user_is_mapped_over_its_age_and_the_side_state(harvester, axes):
    data = plots.data_of(plots.policy_map(harvester, **axes))
    assert set(data.side) == {0, 1, 2, 3} and data.share.sum() > 0.99
    for row in data.itertuples():
        assert row.action == harvester.policy(na.ModelState((row.age_1,), row.side))


def test_two_fields_of_the_side_state_make_a_map():
    best, state = na.solve(Buffers(lifetime=3)), na.ModelState((4, 5), (0, 0))
    data = plots.data_of(plots.policy_map(best, x="side_2", y="side_1", state=state))
    assert len(data) == 16
    for row in data.itertuples():
        assert row.action == best.policy(na.ModelState((4, 5), (row.side_1, row.side_2)))
    for wrong, cause in ({"x": "sid"}, "Did you mean"), ({"x": "side", "y": "side_1"}, "different parts"):
        with pytest.raises(na.InputError, match=cause):
            plots.policy_map(best, **wrong)


def test_a_function_with_memory_is_mapped_where_it_went(harvester):
    rng = random.Random(0)
    _, right = plots.policy_maps(
        lambda state: "send" if state.side and (state.side > 1 or rng.random() < 0.9) else "wait", harvester
    )
    assert set(plots.data_of(right).side) == {0, 1, 2} and "most frequent" in right.get_title()


def test_labels_name_the_columns_and_stay_text_also_when_loaded(tmp_path):
    best = na.solve(Labelled())
    best.save(tmp_path / "best.npz")
    loaded = na.load(tmp_path / "best.npz")
    table = na.policy_table(loaded)
    assert list(table) == ["charge", "mode", "age_1", "age_1_to", "action", "action_charge"]
    assert table.equals(na.policy_table(best))
    assert na.structure_of(loaded, slots=SLOTS).to_dict() == na.structure_of(best, slots=SLOTS).to_dict()
    assert na.validate(best, loaded, slots=SLOTS).gap == 0

    na.write_policy_table(loaded, tmp_path / "table.csv")
    written = pd.read_csv(tmp_path / "table.csv", encoding="utf-8")
    assert set(written["mode"]) == {"'=1+1", r"$\low{$"} and set(written.action.dropna()) == {r"'-$\idle{$"}

    ax = plots.policy_map(loaded, x="charge", y="mode")
    assert len(plots.data_of(ax)) == 5 and "never reached" in legend(ax)
    for drawn in ax, plots.policy_map(loaded), plots.policy_map(loaded, y="charge"):
        plots.save(drawn, tmp_path / "map.svg")  # as a formula, the text could not be drawn


def test_the_commands_take_a_saved_model(arq, harvester, tmp_path, monkeypatch):
    def run(line):
        return CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    arq.save("arq.npz")
    harvester.save("harvester.npz")
    assert "Mean energy: 0.230000 (at most 0.23)" in run("validate arq.npz --slots 5000")
    said = run("structure arq.npz --slots 5000")
    assert "follows thresholds in each age everywhere" in said and "wait (58%) or 0 (42%)" in said
    run("plot harvester.npz --x side --y age --out map.svg")
    assert list(pd.read_csv("map.csv"))[1:3] == ["side", "age_1"]
