import json
from dataclasses import replace

import pandas as pd
import pytest
from typer.testing import CliRunner

import noma_aoi as na
from noma_aoi.cli import app, findings


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, snr_db in (("best", 8), ("other", 14)):
        na.solve(na.HarqNetwork(snr_db=snr_db, distances=(1.5, 3))).save(f"{name}.npz")


def test_validate_prints_what_python_returns():
    expected = na.validate(na.load("other.npz"), na.load("best.npz"))
    found = json.loads(run("validate other.npz --best best.npz --json"))
    assert (found["gap"], found["agreement"]) == (expected.gap, expected.agreement)
    assert found["worst"][0]["state"]["ages"] == list(expected.worst.state[0].ages)
    assert f"Gap: {100 * expected.gap:.3g}%" in run("validate other.npz --best best.npz")


def test_validate_names_its_objective_and_takes_an_unknown_true_aoi(capsys):
    best = na.solve(na.load("best.npz").net.replace(deadline=3), discount=0.8)
    findings.print_validation(replace(na.validate(best, slots=2000), true_aoi=None), best, False)
    said = capsys.readouterr().out
    assert said.startswith("Discounted P(age > 3): ") and "True AoI" not in said and "Gap: 0% " in said


def test_no_threshold_is_claimed_without_retransmissions():
    na.solve(na.load("best.npz").net.replace(max_rounds=1)).save("single.npz")
    assert "follows a threshold" not in run("structure single.npz --slots 2000")


def test_the_snr_limit_is_the_downlinks_own_finding():
    net = na.HarqNetwork(snr_db=10, distances=3, power_levels=1)
    na.solve(net).save("lone.npz")
    found = json.loads(run("structure lone.npz --slots 2000 --snr-limit --json"))
    assert found["retransmission_limit"] == na.retransmission_limit(net).to_dict()
    na.solve(na.SgfNetwork(users=1, period=1, ladders=(1,))).save("uplink.npz")
    with pytest.raises(na.InputError, match="leave out --snr-limit"):
        run("structure uplink.npz --snr-limit")


def test_fading_can_be_turned_off(monkeypatch):
    entries = []

    def save(ax, path):
        entries.append(ax.get_legend().get_texts()[-1].get_text())
        return []

    monkeypatch.setattr(na.plots, "save", save)
    for flag in "", "--no-fade":
        run(f"plot best.npz --max-age 30 --out a.svg {flag}")
    assert [entry.startswith("pale") for entry in entries] == [True, False]


def test_structure_and_table():
    assert len(json.loads(run("structure best.npz --json --slots 1e4"))["trends"]) == 4
    assert "follows a threshold" in run("structure best.npz")
    said = run("table best.npz --out policy.csv")
    assert f"{len(pd.read_csv('policy.csv')):,} rows" in said


@pytest.mark.parametrize(
    ("arguments", "data", "column"),
    [
        ("best.npz", "a.csv", "retransmit_1"),
        ("best.npz other.npz --show power", "a-2.csv", "power_1"),
        ("best.npz --kind tail", "a.csv", "user_2"),
        ("best.npz --kind trace", "a.csv", "slot"),
    ],
)
def test_plot_draws_what_suits_its_files(arguments, data, column):
    assert data in run(f"plot {arguments} --out a.svg") and column in pd.read_csv(data)


def test_plot_draws_a_sweep():
    table = na.sweep(
        na.load("best.npz").net,
        {"snr_db": "10:14:2"},
        policies=["optimal", "fixed-power"],
        out="study",
        workers=1,
    )
    run("plot study --out a.svg")
    assert pd.read_csv("a.csv").optimal.tolist() == pytest.approx(
        table.aoi[table.policy == "optimal"].tolist()
    )
    run("plot study/results.csv --kind rounds --out a.svg")
    assert pd.read_csv("a.csv").filter(like="Round").sum(axis=1).tolist() == pytest.approx([1] * 3)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("plot best.npz --out a.svg --kind rounds", "one sweep"),
        ("plot best.npz --out a.svg --kind learning", "trained agents"),
        ("plot best.npz --out a.svg --kind mpa", "Did you mean 'map'"),
        ("plot missing.npz --out a.svg", "no file"),
        ("table best.npz --out best.npz", "is CSV"),
        ("table best.npz --out other.npz", "is CSV"),
    ],
)
def test_mistakes_are_named(line, cause):
    with pytest.raises(na.InputError, match=cause):
        run(line)
