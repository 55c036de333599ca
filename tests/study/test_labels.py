"""A row says truly what was computed, and a label stands for one thing."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import noma_aoi as na
from noma_aoi import plots
from noma_aoi.study.choices import policy_choices
from noma_aoi.study.store import Record, Store
from noma_aoi.study.table import key_of

NET = na.HarqNetwork(snr_db=10, distances=(1.5, 3), power_levels=8)
SAVED = Path(__file__).parent / "saved"


def drawn(table, **options):
    return plots.data_of(plots.aoi_curves(table, **options))


@pytest.fixture
def old(tmp_path):
    """Release 0.1.0 wrote this folder. Its p.npz was replaced, so it holds that case twice."""
    folder = shutil.copytree(SAVED / "format-1", tmp_path / "old")
    os.utime(folder / "cases" / "4ba71708fe6070904f9feca2f9f11a9d.json", (0, 0))  # git keeps no times
    return folder


def test_a_replaced_policy_is_never_mixed_with_its_successor(tmp_path):
    file, out = tmp_path / "policy", tmp_path / "out"
    na.solve(NET.replace(snr_db=4)).save(file)
    first = na.sweep(NET, {"snr_db": [8, 12]}, policies=str(file), out=out).aoi
    na.solve(NET.replace(snr_db=25)).save(file)
    second = na.sweep(NET, {"snr_db": [12]}, policies=str(file), out=out).aoi
    assert second[0] == na.evaluate(NET.replace(snr_db=12), na.load(file)).aoi != first[1]
    for table in (out, out / "results.csv"):
        curves = drawn(table).set_index("snr_db")
        assert curves["policy"].dropna().to_dict() == {12: pytest.approx(second[0])}
        assert curves["policy (older 1)"].dropna().to_dict() == {8: pytest.approx(first[0])}


@given(st.lists(st.tuples(st.sampled_from([1, 2, 3]), st.sampled_from("ab")), min_size=1, max_size=6))
def test_a_folder_holds_the_last_result_of_each_case_and_one_policy_for_each_label(tmp_path_factory, runs):
    store = Store(tmp_path_factory.mktemp("folder"))
    store.prepare()
    for users, policy in runs:
        row = {"system": "any", "users": users, "policy": "p", "seed": None, "note": policy, "error": ""}
        store.put(Record(key_of(row), row, policy, policy))
    table = store.table({"p": runs[-1][1]})
    assert sorted(zip(table.users, table.note, strict=True)) == sorted(dict(runs).items())
    assert ((table.policy == "p") == (table.note == runs[-1][1])).all()


def test_a_folder_of_the_first_release_opens_whole(old):
    before, after = pd.read_csv(old / "results.csv"), Store(old).table()
    assert sorted(after.aoi) == pytest.approx(sorted(before.aoi)) and len(after) == 8
    curves = drawn(old, x="snr_db")
    assert curves.filter(regex=r"^p\.npz,").max().item() == pytest.approx(1.9243379)
    assert curves.filter(like="p.npz (older 1)").max().item() == pytest.approx(1.8139419)
    assert [name.rpartition("link")[2] for name in curves.filter(like="link")] == ["", " low", " high"]
    with pytest.raises(na.InputError, match="different results for 'p.npz"):
        drawn(old / "results.csv")


def test_new_rows_replace_those_of_the_first_release(old):
    na.sweep(NET, {"snr_db": [10, 12]}, policies=["optimal", "max-weight"], out=old)
    na.sweep(NET, {"snr_db": [9], "bler_table": SAVED / "curve.csv"}, out=old)
    table = pd.read_csv(old / "results.csv")
    assert len(table) == 8 + 3 and table.snr_db[table.policy == "max-weight"].tolist() == [8, 10, 12]
    tables = table.dropna(subset="bler_table").set_index("snr_db").bler_table
    assert tables[8] == f"{tables[9]} (0.1.0)"


def identity(channels):
    return channels


def test_a_function_of_the_network_is_used_in_every_case():
    net = na.SgfNetwork(beamformer=identity, draws=5000)
    table = na.sweep(net, {"antennas": [3, 8, 16]}, policies="greedy")
    assert table.aoi.tolist() == pytest.approx([7.736, 3.944, 2.966], abs=1e-3)
    assert set(table.beamformer) == {"function identity"}


@pytest.mark.parametrize(
    "net, grid",
    [
        (NET.replace(bler_table=SAVED / "curve.csv"), {"bits": [100, 160], "snr_db": [8, 9]}),
        (na.SgfNetwork(ladders=(2,)), {"antennas": [3, 8]}),
        (NET.replace(max_rounds=1), {"scheme": "at-will,after-nack"}),
    ],
)
def test_a_parameter_without_effect_is_not_swept(net, grid):
    with pytest.raises(na.InputError, match=f"{next(iter(grid))} .* no effect (beside|with)"):
        na.sweep(net, grid)


def test_a_parameter_with_an_effect_on_some_cases_is_swept():
    grid = {"ladders": [(2,), None], "antennas": [3, 8]}
    assert na.sweep(na.SgfNetwork(draws=500), grid, policies="greedy").aoi.nunique() == 3


def test_the_link_has_no_bounds_and_says_so():
    table = na.sweep(NET, link_level=True, slots=2000)
    assert table[["lower", "upper", "converged"]].isna().all(axis=None) and "on the link" in table.note[0]
    assert list(drawn(table))[1] == "model-optimal, on the link"


def test_on_the_link_the_runs_own_costs_decide_the_budget():
    net = na.HarqNetwork(snr_db=6, distances=(1.5, 3), power_levels=8, total_levels=(0, 8))
    table = na.sweep(net, at_most={"power": [0.5, 1]}, tol=0.05, link_level=True, slots=50_000, workers=1)
    assert table.costs_power[0] > 0.52 and "over budget" in table.note[0]
    assert table.over_budget.tolist() == [True, False]


def test_saved_policies_bring_their_network_and_keep_their_names(tmp_path):
    files = [tmp_path / folder / "best.npz" for folder in "ab"]
    for file, snr_db in zip(files, (8, 14), strict=True):
        file.parent.mkdir()
        na.solve(NET.replace(snr_db=snr_db)).save(file)
    table = na.sweep("harq", {"snr_db": 8}, policies=files)
    assert table.policy.tolist() == list(map(str, files)) and table.aoi[0] == na.load(files[0]).aoi
    assert table.note[0] == "" and "snr_db is 8, not 14" in table.note[1]
    for file in (*files, *files):
        na.sweep(NET, policies=file, out=tmp_path / "out")
    assert set(pd.read_csv(tmp_path / "out" / "results.csv").policy) == {"best.npz", str(files[1])}


def test_a_name_with_a_colon_is_no_range():
    assert [each.label for each in policy_choices("fixed:0.4, greedy", {})] == ["fixed:0.4", "greedy"]


def test_a_curve_never_joins_or_averages_different_cases():
    table = pd.DataFrame({"policy": "optimal", "snr_db": [1, 2, 3, 4], "aoi": [9.0, 8, 3, 2]})
    assert len(drawn(table.assign(power_levels=[8, 8, 20, 20])).columns) == 3
    assert len(drawn(table.assign(tol=[0.1, 0.1, 0.01, 0.01])).columns) == 2
    again = pd.concat([table.assign(effort=1), table.assign(effort=9, aoi=1.5)])
    assert drawn(again)["optimal, effort = 9"].tolist() == [1.5] * 4
