"""Sweeps of a user's model and of budgets."""

import sys
from dataclasses import dataclass
from types import ModuleType

import pandas as pd
import pytest
from distributed import LocalCluster
from scipy.io import loadmat

import noma_aoi as na
from noma_aoi import plots


def sensor(loss=0.0, idle=0.0):
    """A class that no worker can import, as if from a notebook. Another `loss` is an edit of its code."""

    @dataclass(frozen=True, kw_only=True)
    class Sensor(na.Model):
        error: float = 0.5
        copies: int = 1

        @property
        def users(self):
            return self.copies

        def actions(self, side):
            return ["wait", "send"]

        def outcomes(self, side, action):
            yield na.Outcome(1, side, [1 - self.error - loss if action == "send" else 0] * self.users)

        def costs(self, side, action):
            return {"energy": 1 if action == "send" else idle}

    return Sensor


def curves(table, **options):
    ax = plots.aoi_curves(table, **options)
    data = plots.data_of(ax)
    return ax.get_xlabel(), data.set_index(data.columns[0]).filter(regex="(?<!lower)(?<!upper)$")


def test_a_sweep_over_a_budget_draws_the_trade_off(tmp_path):
    model, policies = sensor(idle=0.1)(), ["optimal", "randomized", "max-weight"]
    table = na.sweep(model, at_most={"energy": "0.05,0.4:1:0.6"}, policies=policies, out=tmp_path, workers=1)
    rows, best = table.set_index(["at_most_energy", "policy"]), na.solve(model, at_most={"energy": 0.4})
    assert "least possible mean of energy is 0.1" in rows.error[0.05, "optimal"]
    found = rows.loc[(0.4, "optimal"), ["aoi", "costs_energy", "prices_energy", "model_error"]]
    assert found.tolist() == pytest.approx([best.aoi, 0.4, best.prices["energy"], 0.5])
    assert rows.aoi[0.4, "randomized"] == pytest.approx(6)
    assert rows.over_budget[0.4].tolist() == [False, False, True]
    assert loadmat(tmp_path / "results.mat")["costs_energy"].size == len(table)
    for source in (table, tmp_path, tmp_path / "results.csv"):
        label, drawn = curves(source)
        assert label == "Budget for energy (mean per slot)" and drawn["optimal"][0.4] == pytest.approx(
            best.aoi
        )
        assert drawn["max-weight"].dropna().index.tolist() == [1]
        assert drawn["max-weight (over budget)"].dropna().index.tolist() == [0.05, 0.4]


def test_simulated_cases_keep_to_the_budget():
    policies = ["optimal", "randomized"]
    table = na.sweep(
        sensor(), at_most={"energy": 0.4}, policies=policies, seeds="0:2", slots=20_000, workers=1
    )
    assert table.costs_energy.tolist() == pytest.approx([0.4] * 6, abs=0.02) and not table.over_budget.any()
    assert table.prices_energy.notna().tolist() == [True] * 3 + [False] * 3


def test_the_axis_and_the_series_are_the_models_fields(tmp_path):
    table = na.sweep(sensor(), {"error": [0, 0.5, 0.75, 2], "copies": "1:2"}, out=tmp_path, workers=1)
    assert (table.error != "").tolist() == [False] * 6 + [True] * 2
    for source in (table, tmp_path, tmp_path / "results.csv"):
        label, drawn = curves(source)
        assert label == "Error" and list(drawn) == ["optimal, copies = 1", "optimal, copies = 2"]
        assert drawn["optimal, copies = 1"].to_dict() == pytest.approx({0: 1, 0.5: 2, 0.75: 4})
    assert list(curves(table, x="copies")[1])[1] == "optimal, error = 0.5"
    assert curves(table[["model_error", "copies", "policy", "aoi"]], x="error")[0] == "Error"


def test_an_edited_model_never_meets_an_old_result(tmp_path):
    def sweep(model, errors):
        counts = []
        na.sweep(
            model, {"error": errors}, out=tmp_path, workers=1, progress=lambda done, _: counts.append(done)
        )
        table = pd.read_csv(tmp_path / "results.csv").round(6)
        return counts[0], sorted(zip(table.system, table.model_error, table.aoi, strict=True))

    sweep(sensor(), [0, 0.5])
    first = [("Sensor", 0, 1), ("Sensor", 0.5, 2)]
    assert sweep(sensor(), "0.0") == (1, first)
    older = [("Sensor (older 1)", 0, 1), ("Sensor (older 1)", 0.5, 2)]
    assert sweep(sensor(loss=0.25), [0.5]) == (0, [("Sensor", 0.5, 4), *older])
    assert len(curves(tmp_path)[1].columns) == 2
    assert sweep(sensor(), [0.5]) == (1, [*first, ("Sensor (older 1)", 0.5, 4)])


def test_a_deadline_for_each_user_is_one_label(tmp_path):
    na.sweep(sensor()(copies=2), {"deadline": [2, (1, 3), "2;3"]}, out=tmp_path, workers=1)
    for source in (tmp_path, tmp_path / "results.csv"):
        assert curves(source)[1]["optimal"].to_dict() == pytest.approx(
            {"2": 0.25, "1;3": 0.3125, "2;3": 0.1875}
        )


def test_a_saved_solution_brings_its_model(tmp_path):
    na.solve(sensor()(error=0.75)).save(tmp_path / "best.npz")
    row = na.sweep(sensor(), policies=tmp_path / "best.npz").iloc[0]
    assert (row.model_error, row.aoi, row.note) == (0.75, pytest.approx(4), "")
    saved = na.load(tmp_path / "best.npz").net
    assert na.sweep(saved, {"deadline": 1}, at_most={"energy": 0.5}).aoi[0] == pytest.approx(0.875)
    with pytest.raises(na.InputError, match="error cannot change"):
        na.sweep(saved, {"error": 0.1})


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"at_most": {"enrgy": 1}}, "Did you mean 'energy'"),
        ({"at_most": 0.2}, "by name"),
        ({"at_most": {"energy": 1}, "discount": 0.9}, "no discount"),
        ({"discount": 1}, "below 1"),
    ],
)
def test_faulty_budgets_are_refused_at_once(options, cause):
    with pytest.raises(na.InputError, match=cause):
        na.sweep(sensor(), **options)


SOURCE = """
import enum
import noma_aoi as na

Face = enum.IntEnum("Face", "HEADS")

class Coin(na.Model):
    def start(self):
        return Face.HEADS

    def actions(self, side):
        return ["send"]

    def outcomes(self, side, action):
        yield na.Outcome(1, side, [0.5])

def always(state):
    return "send" if state.side is Face.HEADS else None
"""


def test_dask_workers_need_no_file(monkeypatch):
    module = ModuleType("only_on_this_machine")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(SOURCE, vars(module))
    policies = {"optimal": "optimal", "function": module.always, "solved": na.solve(module.Coin())}
    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as dask:
        table = na.sweep(module.Coin, policies=policies, scheduler=dask.scheduler_address)
    assert table.error.tolist() == [""] * 3 and table.aoi.tolist() == pytest.approx([2] * 3)
