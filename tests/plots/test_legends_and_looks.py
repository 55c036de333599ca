from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noma_aoi as na
from noma_aoi import plots
from noma_aoi.plots.looks import COLOURS, DASHES, Palette
from noma_aoi.plots.sweep_table import MAX_SERIES
from tests.model.models import Broadcast, Harvester

NET = na.HarqNetwork(snr_db=8, distances=(1.5, 3), power_levels=8)
LONG = "a policy whose $name$ goes on and on, far beyond the width of one column of a paper: {}"
CANVASES = {
    "ours": lambda: None,
    "panel": lambda: plots.figure(2)[1],
    "plain": lambda: plt.subplots()[1],
    "small grid": lambda: plt.subplots(2, 2, figsize=(5, 4))[1][0, 1],
    "constrained grid": lambda: plt.subplots(2, 2, layout="constrained")[1][0, 0],
    "tight": lambda: plt.subplots(figsize=(3, 2), layout="tight")[1],
    "subfigure": lambda: plt.figure(layout="constrained").subfigures(2, 1)[0].subplots(),
    "by hand": lambda: plt.figure(figsize=(4, 3)).add_axes((0.15, 0.05, 0.8, 0.9)),
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def table(policies, settings=1, name="policy {}"):
    return pd.DataFrame(
        {"snr_db": x, "bits": bits, "policy": name.format(policy), "aoi": 1 + policy + bits / x}
        for policy in range(policies)
        for bits in range(1, settings + 1)
        for x in (2, 4, 8)
    )


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def colours(ax):
    return {line.get_label(): line.get_color() for line in ax.lines}


def assert_legend_is_clear(ax):
    figure = ax.figure.figure
    figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
    for each in figure.axes:
        assert not box.overlaps(each.bbox) and not box.overlaps(each.xaxis.get_tightbbox())
    assert ax.bbox.height / figure.dpi > 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("canvas", CANVASES)
@pytest.mark.parametrize("rows", [table(4, 2), table(MAX_SERIES, name=LONG)], ids=["8", "24 long"])
def test_a_legend_covers_no_data_and_stays_in_the_figure(canvas, rows):
    ax = plots.aoi_curves(rows, "snr_db", ax=CANVASES[canvas]())
    assert_legend_is_clear(ax)
    assert ["".join(text.split()) for text in legend(ax)] == ["".join(text.split()) for text in colours(ax)]


@pytest.mark.parametrize("canvas", ["ours", "plain"])
def test_a_further_plot_keeps_the_legend_clear(canvas):
    ax = plots.aoi_curves(table(2), ax=CANVASES[canvas]())
    height, size = ax.bbox.height, ax.figure.get_size_inches().tolist()
    plots.aoi_curves(table(1), ax=ax)
    assert_legend_is_clear(ax)
    assert ax.bbox.height == pytest.approx(height, abs=1) and ax.figure.get_size_inches().tolist() == size
    assert ax.lines[0].get_color() == ax.lines[2].get_color()
    assert ax.lines[0].get_linestyle() != ax.lines[2].get_linestyle()


@pytest.mark.parametrize("canvas", ["plain", "small grid"])
def test_a_later_tight_layout_keeps_the_legend_clear(canvas):
    ax = plots.aoi_curves(table(MAX_SERIES), ax=CANVASES[canvas]())
    ax.figure.tight_layout()
    assert_legend_is_clear(ax)


def test_every_other_plot_has_a_clear_legend():
    curves = {"x" * 90 + str(run): {"steps": [1, 2], "aoi": [run + 2, 1]} for run in range(9)}
    maps = plots.policy_maps("max-weight", NET)
    for ax in plots.learning_curves(curves), plots.age_trace(NET, "max-weight"), *maps:
        assert_legend_is_clear(ax)


def test_the_policy_sets_the_colour_and_the_parameter_the_dashes():
    ax = plots.aoi_curves(table(6, 4), "snr_db")
    looks = np.array([(line.get_color(), line.get_linestyle()) for line in ax.lines]).reshape(6, 4, 2)
    assert (looks[:, :, 0] == looks[:, :1, 0]).all() and len(set(looks[:, 0, 0])) == 6
    assert (looks[:, :, 1] == looks[:1, :, 1]).all() and len(set(looks[0, :, 1])) == 4
    assert legend(ax) == [*(f"policy {n}" for n in range(6)), *(f"bits = {n}" for n in range(1, 5))]
    assert len(set(COLOURS)) == len(set(DASHES)) == MAX_SERIES
    assert len(set(colours(plots.aoi_curves(table(MAX_SERIES))).values())) == MAX_SERIES


def test_a_policy_keeps_its_colour_in_other_figures():
    rows = table(4).replace({"policy 0": "max-weight", "policy 1": "optimal", "policy 2": "DQN"})
    together = colours(plots.aoi_curves(rows))
    for name in together:
        assert colours(plots.aoi_curves(rows[rows.policy == name])) == {name: together[name]}
    assert colours(plots.learning_curves({"DQN": {"steps": [1], "aoi": [2]}})) == {"DQN": together["DQN"]}
    assert colours(plots.aoi_curves(rows, colours={"DQN": "red"})) == together | {"DQN": "red"}
    for wrong, cause in ({"DQN": "rde"}, "colour of 'DQN'"), ({"optiml": "red"}, "Did you mean"):
        with pytest.raises(na.InputError, match=cause):
            plots.aoi_curves(rows, colours=wrong)


@settings(derandomize=True)
@given(st.lists(st.dictionaries(st.integers(0, 11), st.integers(0, 7), max_size=8), max_size=5))
def test_colours_differ_in_a_figure_and_stay_while_there_are_enough(figures):
    palette, first = Palette(8), {}
    for wishes in figures:
        chosen = palette.numbers(wishes)
        first = chosen | first
        assert len(set(chosen.values())) == len(wishes)
        assert len(first) > 8 or chosen.items() <= first.items()


def test_a_scheme_outside_the_model_is_marked_whatever_its_label():
    policies = {"optimal": "optimal", "TDMA": "round-robin", "paired": "max-weight"}
    rows = na.sweep(NET, {"snr_db": [10, 14]}, policies=policies, workers=1)
    assert legend(plots.aoi_curves(rows)) == ["optimal", "TDMA (outside the model)", "paired"]
    assert legend(plots.aoi_curves(rows.drop(columns="other_scheme")))[2] == "paired (outside the model)"


def test_labels_are_words_and_the_data_keeps_the_columns_names():
    rows = table(1, 2).rename(columns={"bits": "max_rounds"}).assign(system="harq", per_user_2=3.0)
    ax = plots.aoi_curves(rows, y="per_user_2")
    assert legend(ax) == ["policy 0, no retransmission", "policy 0, at most 2 rounds"]
    assert ax.get_ylabel() == "AoI of user 2 (slots)" and "policy 0, max_rounds = 2" in plots.data_of(ax)
    assert plots.aoi_curves(rows.assign(deadline=3), y="per_user_2").get_ylabel() == "P(age > 3) of user 2"
    assert na.SgfNetwork.vocabulary.label("throughput_mbps") == "Throughput (Mbit/s)"
    state = na.HarqState((1, 1), (1, 1), ((1, 7),))
    ax = plots.policy_map(lambda s: ((1, 7), (s.rounds[0] == 1, False)), NET, state=state, fade=False)
    assert legend(ax) == ["A: power levels (1, 7), retransmit to user 1"]


def test_a_system_words_its_own_policies_and_costs():
    rows = pd.DataFrame({"system": "sgf", "users": [2, 3], "policy": "fixed:0.2", "costs_outage": 0.1})
    ax = plots.aoi_curves(rows, y="costs_outage")
    assert ax.lines[0].get_label() == "fixed probability 0.2" and "fixed:0.2" in plots.data_of(ax)
    assert ax.get_ylabel() == "Outage probability of grant-based users"
    assert na.HarqNetwork.vocabulary.label("powers_2") == "Power level of user 2"


def fills(ax):
    entries = zip(legend(ax), ax.get_legend().legend_handles, strict=True)
    return {text[3:]: handle.get_facecolor() for text, handle in entries}


def test_an_action_keeps_its_colour_and_fading_can_be_turned_off():
    maps = [
        plots.policy_map(
            lambda s, age=age: "send" if s.side and s.ages[0] > age else "wait",
            Harvester(),
            max_age=30,
            fade=False,
        )
        for age in (1, 25)
    ]
    assert fills(maps[0]) == fills(maps[1]) and set(fills(maps[0])) == {"wait", "send"}
    assert len(np.unique(maps[0].collections[0].get_array().reshape(-1, 4), axis=0)) == 2


@dataclass(frozen=True, kw_only=True)
class Levels(na.Model):
    def actions(self, side):
        return range(3)

    def outcomes(self, side, level):
        yield na.Outcome(1, side, [0.4 * level])


def test_numbered_actions_are_named_by_what_they_do_or_by_the_user():
    net = Broadcast(reliability=(0.9, 0.5))
    assert set(fills(plots.policy_map("max-weight", net, fade=False))) == {"serve user 1", "serve user 2"}

    def climb(state):
        return min(state.ages[0] - 1, 2)

    ax = plots.policy_map(climb, Levels(), fade=False, action_names={2: "$full$ power"})
    assert legend(ax) == ["A: do not transmit", "B: transmit with action 1", r"C: \$full\$ power"]
    with pytest.raises(na.InputError, match="3, which is no action"):
        plots.policy_map(climb, Levels(), action_names={3: "more"})


def test_tuples_of_words_are_printed_as_written():
    class Radios(na.Model):
        def actions(self, side):
            return [("sleep", "wake"), ("send", "idle")]

        def outcomes(self, side, action):
            yield na.Outcome(1, side, [0.5 * ("send" in action)])

    net = Radios()
    ax = plots.policy_map(lambda state: net.actions(None)[state.ages[0] > 2], net, fade=False)
    assert legend(ax) == ["A: (sleep, wake)", "B: (send, idle)"]
