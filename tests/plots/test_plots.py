import re
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noma_aoi as na
from noma_aoi import plots
from noma_aoi.plots.saving import _inert
from noma_aoi.structure import planes

NET = na.HarqNetwork(snr_db=8, distances=(1.5, 3))
STATE = na.HarqState((1, 1), (1, 1), ((5, 15),))


@pytest.fixture(scope="module")
def best():
    return na.solve(NET)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def sweep(**columns):
    rows = {"snr_db": [10, 14, 10, 14], "policy": ["max-weight"] * 2 + ["optimal"] * 2, "aoi": [9, 4, 8, 3]}
    return pd.DataFrame(rows | columns)


def test_a_map_draws_the_boundary_where_the_policy_has_it():
    def policy(state):
        return (5, 15), (state.rounds[0] == 1 and state.ages[0] >= 4, False)

    given = plots.figure()
    ax = plots.policy_map(policy, NET, state=STATE, users=(1, 2), max_age=40, ax=given)
    data = plots.data_of(ax)
    assert ax is given and len(data) == 1600 and (data.retransmit_1 == (data.age_1 >= 4)).all()
    mesh, _, heavy = ax.collections
    assert {x for segment in heavy.get_segments() for x in segment[:, 0]} == {3.5}
    lightness = mesh.get_array()[..., :3].sum(-1)
    assert lightness[0, 0] < lightness[-1, 2]  # the same action, in a common state and a rare one


def test_the_default_map_shows_a_threshold_where_time_is_spent(best):
    ax = plots.policy_map(best)
    data = plots.data_of(ax)
    assert data.share.sum() > 0.05 and "retransmission threshold" in legend(ax)
    assert ax.figure.get_figwidth() == 3.5


def test_maps_side_by_side_show_the_same_states(best, tmp_path):
    left, right = axes = plots.policy_maps("fixed-power", best, label="Fixed")
    optimal, fixed = map(plots.data_of, axes)
    assert optimal[["age_1", "age_2"]].equals(fixed[["age_1", "age_2"]])
    assert optimal.retransmit_2.any() and not fixed.retransmit_2.any()
    assert left.get_title().removeprefix("Optimal") == right.get_title().removeprefix("Fixed")
    assert [path.name for path in plots.save(axes, tmp_path / "a.svg")] == ["a.svg", "a-1.csv", "a-2.csv"]


def test_a_lone_user_and_very_old_ages_are_mapped(best):
    lone = plots.data_of(plots.policy_map(na.solve(NET.replace(distances=3))))
    assert lone.retransmit_1.is_monotonic_increasing and lone.retransmit_1.nunique() == 2
    ax = plots.policy_map(best, max_age=5000)
    assert ax.get_xscale() == "log" and len(plots.data_of(ax)) <= 1600


@pytest.mark.parametrize("users", [(1, 1), (1, 3), (1,)])
def test_wrong_users_are_refused(best, users):
    with pytest.raises(na.InputError, match="users"):
        plots.policy_map(best, users=users)


def test_age_plots_hold_the_numbers_of_the_model(best):
    data = plots.data_of(plots.age_distribution(NET, best))
    assert data.age @ data.user_2 == pytest.approx(best.per_user[1], rel=1e-3)
    tail = plots.data_of(plots.age_distribution(NET, best, tail=True))
    assert 1 + tail.user_2.sum() == pytest.approx(best.per_user[1], rel=1e-3)
    trace = plots.data_of(plots.age_trace(NET, best, 40, seed=3))
    np.testing.assert_array_equal(trace[["user_1", "user_2"]], na.trace(NET, best, 40, 3))


def test_bounds_are_a_band_and_simulations_have_bars():
    nan = np.nan
    ax = plots.aoi_curves(
        sweep(
            lower=[nan, nan, 7, 2.9],
            upper=[nan, nan, 8, 3],
            ci_low=[8.5, nan, nan, nan],
            ci_high=[9.5, nan, nan, nan],
        )
    )
    assert legend(ax) == ["optimal", "max-weight"] and ax.get_xlabel() == "SNR (dB)"
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {7, 8, 2.9, 3}
    (bars,) = ax.containers
    assert bars.lines[2][0].get_segments()[0].tolist() == [[10, 8.5], [10, 9.5]]


def test_other_parameters_make_series_and_seeds_are_pooled():
    parts = [sweep(max_rounds=rounds, seed=seed, aoi=rounds + seed) for rounds in (1, 2) for seed in (0, 1)]
    data = plots.data_of(plots.aoi_curves(pd.concat(parts)))
    assert data.filter(like="optimal, max_rounds = 2").iloc[0].tolist() == [2.5, 2, 3]


def test_exact_and_simulated_figures_are_not_averaged():
    ax = plots.aoi_curves(pd.concat([sweep(), sweep(seed=0, slots=1000, link_level=True)]))
    assert legend(ax)[:2] == ["optimal", "model-optimal, on the link"]


def test_distances_stand_for_the_number_of_users():
    table = sweep(snr_db=14, distances=["1,2", "1,2,3"] * 2, weights=["1,1", "1,1,1"] * 2)
    ax = plots.aoi_curves(table)
    assert plots.data_of(ax).users.tolist() == [2, 3] and legend(ax) == ["optimal", "max-weight"]


def test_failed_and_unsettled_cases_are_not_points_of_a_curve():
    data = plots.data_of(plots.aoi_curves(sweep(aoi=[9, 4, np.nan, 3], method=["at least", *["exact"] * 3])))
    assert data[["optimal", "max-weight"]].iloc[0].isna().all() and data["max-weight at least"][0] == 9


def test_round_shares_are_those_of_the_optimum():
    table = sweep(round_shares_1=[1, 1, 0.6, 0.9], round_shares_2=[0, 0, 0.4, 0.1])
    assert plots.data_of(plots.round_shares(table))["Round 2"].tolist() == [0.4, 0.1]
    with pytest.raises(na.InputError, match="no shares to draw"):
        plots.round_shares(table.drop(columns="round_shares_1"))


@pytest.mark.parametrize("no, yes", [(False, True), ("FALSE", "TRUE"), (0, 1)])
def test_a_simulated_upper_bound_is_marked_in_a_table_from_a_file_too(no, yes, tmp_path):
    table = sweep(lower=[None, None, 7, 2], upper=[None, None, 8.5, 3], upper_proven=[None, None, no, yes])
    table.to_csv(tmp_path / "results.csv", index=False)
    for source in table, tmp_path / "results.csv":
        ax = plots.aoi_curves(source)
        assert "only its lower edge is proven" in ax.get_title("right")
        assert plots.data_of(ax)["optimal simulated upper"].dropna().tolist() == [8.5]
    assert "not all proven" in plots.aoi_curves(table, y="upper").get_ylabel()


def test_learning_curves_pool_seeds_above_the_optimum(best):
    seeds = [{"steps": [10, 20], "aoi": [aoi, aoi - 1]} for aoi in (5, 6, np.inf)]
    ax = plots.learning_curves({"DQN": seeds}, best)
    assert legend(ax) == ["DQN", "optimal"]
    assert plots.data_of(ax).iloc[0].tolist() == [10, 6, 5, np.inf, best.lower, best.upper]
    assert legend(plots.learning_curves(seeds[:2])) == ["run 1", "run 2"]
    with pytest.raises(na.InputError, match="trained agent"):
        plots.learning_curves(best)


def test_a_solution_with_a_wide_or_simulated_bound_is_not_called_optimal(best):
    curve, wide = {"steps": [10, 20], "aoi": [5, 4]}, replace(best, converged=False)
    simulated = replace(wide, upper_proven=False)
    assert legend(plots.learning_curves(curve, wide)) == ["learned", "best found"]
    ax = plots.learning_curves(curve, simulated)
    assert legend(ax) == ["learned", "best found (simulated)"] and "optimal_upper" not in plots.data_of(ax)
    assert plots.policy_maps(wide, state=STATE, users=(1, 2))[0].get_title().startswith("Best found: ")
    assert "(simulated)" in simulated._repr_html_() and "(simulated)" not in wide._repr_html_()


def test_learning_curves_refuse_an_optimum_that_is_not_theirs(best):
    agent = SimpleNamespace(net=best.net, curve={"steps": [10, 20], "aoi": [5, 4]})
    assert legend(plots.learning_curves(agent, best)) == ["learned", "optimal"]
    for wrong, cause in (
        (best.net, "result of solve"),
        (replace(best, discount=0.9), "discount"),
        (replace(best, at_most={"power": 0.5}), "no budget"),
        (replace(best, net=best.net.replace(snr_db=30)), "another network"),
    ):
        with pytest.raises(na.InputError, match=cause):
            plots.learning_curves(agent, wrong)


def test_saved_figures_embed_their_fonts_and_repeat_exactly(tmp_path):
    settings, saved = dict(plt.rcParams), []
    for name in ("a.pdf", "b.pdf", "a.svg", "b.svg", "a.png"):
        saved.append(plots.save(plots.aoi_curves(sweep()), tmp_path / name)[0].read_bytes())
    assert b"/FontFile2" in saved[0] and b"/Type3" not in saved[0] and b"<text" not in saved[2]
    assert saved[0] == saved[1] and saved[2] == saved[3] and saved[4].startswith(b"\x89PNG")
    assert (tmp_path / "a.csv").read_text(
        "utf-8"
    ) == "point,snr_db,optimal,max_weight\n0,10,8.0,9.0\n1,14,3.0,4.0\n"
    assert dict(plt.rcParams) == settings
    with pytest.raises(na.InputError, match=r"\.pdf, \.svg or \.png"):
        plots.save(plots.figure(), tmp_path / "a.jpg")


def test_saving_never_overwrites_another_table(tmp_path):
    sweep().to_csv(tmp_path / "results.csv", index=False)
    for _ in range(2):
        _, data = plots.save(plots.aoi_curves(tmp_path), tmp_path / "results.svg")
        assert data.name == "results.plot.csv" and pd.read_csv(tmp_path / "results.csv").equals(sweep())


def test_a_label_is_never_a_formula(tmp_path):
    names = [r"$\broken{$", "_hidden"]
    ax = plots.aoi_curves(sweep(policy=np.repeat(names, 2)))
    plots.save(ax, tmp_path / "a.svg")  # as a formula, the first could not be drawn
    assert [text.replace(r"\$", "$").strip() for text in legend(ax)] == names


@given(st.lists(st.text(r"=+-@\{}$%#,\"\n é1a", max_size=5), min_size=1, max_size=4))
def test_text_in_the_data_is_inert_and_columns_stay_distinct(texts):
    table = _inert(pd.DataFrame([texts], columns=texts))
    assert table.columns.is_unique
    assert all(re.fullmatch(r"[\w .]+", text, re.ASCII) for text in (*table.columns, *table.iloc[0]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no column is called policy"),
        ('policy,aoi\n"a,1\n', "not a CSV table"),
        ("policy,snr_db,aoi\na,1,2\n,,2\n", "row 2 below the header has no policy"),
        ("system,snr_db,policy,aoi\nharq,1,a,2\nharq,#REF!,a,2\n", "row 2 .* '#REF!' as its snr_db"),
        ("policy,snr_db,aoi\na,1,\n", "No row"),
    ],
)
def test_an_unusable_table_gets_its_cause(text, cause, tmp_path):
    (tmp_path / "results.csv").write_text(text, "utf-8")
    with pytest.raises(na.InputError, match=cause):
        plots.aoi_curves(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "system;snr_db;distances;policy;aoi;link_level\nharq;8,5;1,3;a;2,5;TRUE\nharq;10;1,3;a;2;TRUE\n;;;;;\n",
        "My study\n\nSystem\tSNR dB\tPolicy\tAoI\tLink level\nHARQ\t8.5\ta \t2.5\t1\nharq\t10\ta\t2\t1\n",
        "\ufeffpolicy, aoi, snr_db, link_level\r\na, 2.5, 8.5, True\r\na, 2, 10, True\r\n",
    ],
)
def test_a_table_is_read_as_a_spreadsheet_saves_it(text, tmp_path):
    (tmp_path / "table.csv").write_bytes(text.encode())
    data = plots.data_of(plots.aoi_curves(tmp_path / "table.csv"))
    assert data.to_dict("list") == {"snr_db": [8.5, 10], "a, on the link": [2.5, 2]}


def test_lists_of_one_number_make_an_axis_of_numbers():
    ax = plots.aoi_curves(sweep(snr_db=14, distances=["10", "2.5"] * 2))
    assert plots.data_of(ax).distances.tolist() == [2.5, 10]


def test_a_learning_curve_below_the_optimum_is_explained(best):
    def remark(aoi):
        agent = SimpleNamespace(curve={"steps": [10, 20], "aoi": [9, aoi]})
        return plots.learning_curves(agent, best).get_title("right")

    assert remark(1.01 * best.upper) == "Each point is a short simulation"
    assert "noise can put it below the optimum" in remark(0.99 * best.lower)


def test_arrows_do_not_stretch_the_axis():
    table = sweep(aoi=[11000, 11000, 8, 3], method=["at least"] * 2 + ["exact"] * 2)
    ax = plots.aoi_curves(table)
    assert ax.get_ylim()[1] < 9 and ax.get_yscale() == "linear"
    assert plots.data_of(ax)["max-weight at least"].tolist() == [11000, 11000]
    assert plots.aoi_curves(table[:2]).get_ylim()[1] > 11000


def test_figures_of_many_users_are_brief_and_say_what_they_leave_out():
    net = NET.replace(distances=np.linspace(1.5, 3, 8), serve="any", max_served=1, max_rounds=1)
    state = na.HarqState(tuple(range(1, 9)), (1, *[0] * 7), ())
    with patch.object(planes, "_cut", wraps=planes._cut) as cut:
        plots.policy_map("max-weight", net, state=state)
    assert 1 < cut.call_count <= planes.MOST_PAIRS  # of 28
    ax = plots.policy_map("max-weight", net, state=state, users=(1, 2), fade=False)
    assert ax.get_title() == "SNR = 8 dB, the other users at ages (3, 4, 5, 6, 7, 8)"
    assert any(entry.endswith("power levels (user 1: 20)") for entry in legend(ax))
    assert plots.age_trace(net, "max-weight").get_title("right") == "The first 6 of 8 users"
    assert not plots.age_trace(NET, "max-weight").get_title("right")


@pytest.mark.parametrize(
    "column, value",
    [
        ("over_budget", "WAHR"),
        ("upper_proven", "VRAI"),
        ("link_level", "FALSCH"),
        ("other_scheme", "2"),
        ("lower", "#REF!"),
        ("aoi", "#DIV/0!"),
        ("at_most_energy", "1-Jan"),
    ],
)
def test_invalid_cell_error_names_column_and_value(column, value, tmp_path):
    table = sweep(**{column: [None, value, None, None]})
    table.to_csv(tmp_path / "results.csv", index=False)
    for source in table, tmp_path / "results.csv":
        with pytest.raises(na.InputError, match=f"column {column} has the value '{value}"):
            plots.aoi_curves(source)


@pytest.mark.parametrize("false, true", [("FALSE", "TRUE"), ("no", " Yes"), (0.0, 1.0), (None, True)])
def test_flag_spellings_mark_over_budget(false, true):
    ax = plots.aoi_curves(sweep(over_budget=[true, true, false, false]))
    assert legend(ax) == ["optimal", "max-weight, over budget"]


def test_capitalized_method_still_marks_unsettled_case():
    data = plots.data_of(plots.aoi_curves(sweep(method=["At Least ", *["exact"] * 3])))
    assert data["max-weight at least"][0] == 9


def make_budget_table(noise):
    """Two links with AoI 1 / power each. Their mean powers equal the budgets, apart from `noise`."""
    budgets = [(first, second) for first in (0.1, 0.2, 0.3) for second in (0.2, 0.4)]
    table = pd.DataFrame(budgets, columns=["at_most_power_1", "at_most_power_2"]).assign(policy="optimal")
    return table.assign(
        aoi=1 / table.at_most_power_1 + 1 / table.at_most_power_2, costs_power_1=table.at_most_power_1 + noise
    )


@settings(derandomize=True, deadline=None, max_examples=8)
@given(st.lists(st.sampled_from([0, 1e-16, -1e-9, 1e-3]), min_size=6, max_size=6))
def test_cost_on_x_axis_gives_one_curve_for_each_other_budget(noise):
    ax = plots.aoi_curves(make_budget_table(noise), x="costs_power_1")
    assert legend(ax) == ["optimal, power 2 ≤ 0.2", "optimal, power 2 ≤ 0.4"]
    for line, offset in zip(ax.lines, (5, 2.5), strict=True):
        assert line.get_xdata() == pytest.approx([0.1, 0.2, 0.3], abs=2e-3)
        assert line.get_ydata() == pytest.approx(np.array([10, 5, 10 / 3]) + offset)


def test_result_on_x_axis_is_averaged_over_seeds():
    tables = [make_budget_table(noise).assign(seed=seed) for seed, noise in enumerate((-0.01, 0.01))]
    ax = plots.aoi_curves(pd.concat(tables), x="costs_power_1")
    assert ax.lines[0].get_xdata() == pytest.approx([0.1, 0.2, 0.3]) and len(legend(ax)) == 2


def test_result_on_x_axis_follows_best_predicting_parameter():
    table = pd.DataFrame({"snr_db": [10, 14, 18] * 2, "max_rounds": [1] * 3 + [2] * 3, "policy": "optimal"})
    table = table.assign(aoi=[9, 6, 3, 8, 5, 2], costs_energy=[1, 5, 3, 1.1, 5.1, 3.1])
    failed = table.assign(policy="max-weight", costs_energy=np.nan)
    ax = plots.aoi_curves(pd.concat([table, failed]), x="costs_energy")
    assert [line.get_xdata().tolist() for line in ax.lines] == [[1, 5, 3], [1.1, 5.1, 3.1]]


def test_non_ascii_series_names_are_transliterated():
    names = ["α-greedy", "ε-greedy", "Δλ Müller", "贪心"]
    table = pd.DataFrame({"snr_db": 10, "policy": names, "aoi": 2})
    assert list(_inert(plots.data_of(plots.aoi_curves(table[:3])))) == [
        "snr_db",
        "alpha_greedy",
        "epsilon_greedy",
        "Deltalambda_Muller",
    ]
    assert _inert(table).policy[3] == "u8d2au5fc3"


def test_save_accepts_subfigures_and_their_axes(tmp_path):
    left, right = plt.figure(figsize=(7, 3), layout="constrained").subfigures(1, 2)
    ax = plots.aoi_curves(sweep(), ax=left.subplots())
    plots.aoi_curves(sweep(), ax=right.subfigures(1, 1).subplots().inset_axes((0.3, 0.5, 0.6, 0.4)))
    for part in left, ax, [left, right]:
        assert [path.name for path in plots.save(part, tmp_path / "a.svg")] == ["a.svg", "a-1.csv", "a-2.csv"]


@pytest.mark.parametrize("header", ["AT_MOST_ENERGY", "At Most Energy"])
def test_reformatted_budget_column_and_escaped_label_are_read(header, tmp_path):
    (tmp_path / "results.csv").write_text(f"snr_db,{header},policy,aoi\n8,0.1,'+x,3\n8,0.2,'+x,2\n", "utf-8")
    data = plots.data_of(plots.aoi_curves(tmp_path))
    assert data.to_dict("list") == {"at_most_energy": [0.1, 0.2], "+x": [3, 2]}
