"""The commands on a user's model, given as FILE.py:Class."""

import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import noma_aoi as na
from docs.examples import buffers
from noma_aoi.cli import report
from noma_aoi.cli.model_file import file_and_class, model_class
from noma_aoi.model.fields import kept_apart

pytestmark = pytest.mark.usefixtures("files")

MODELS = (Path(__file__).parents[1] / "model" / "models.py").read_text("utf-8")
HARVESTER = "models.py:Harvester"
AWKWARD = '''
from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum

from neighbour_of_awkward import HALF

import noma_aoi as na

print("loading")
Mode = Enum("Mode", "SLOW FAST")


@dataclass(frozen=True, kw_only=True)
class Awkward(na.Model):
    """Fields with names that are taken, and of many types."""

    seed: int = 1
    slots: int = 1
    tol: float = HALF
    policy: str = "None"
    help: str | None = None
    lossy: bool = False
    N: int = 1
    n: int = 1
    names: tuple[str, ...] = ("a",)
    pair: tuple[int, float] = (1, 0.5)
    matrix: tuple[tuple[float, ...], ...] = ((1.0,),)
    prices: dict[str, float] = field(default_factory=dict)
    mode: Mode = Mode.SLOW

    def __post_init__(self):
        if self.n < 0:
            raise ValueError("n counts packets")

    def actions(self, side):
        return ["send"]

    def outcomes(self, side, action):
        yield na.Outcome(1, side, [self.tol * (HALF if self.lossy else 1) * self.mode.value])


if __name__ == "__main__":
    raise RuntimeError
'''


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "models.py").write_text(MODELS, "utf-8")
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "queue.py").write_text(AWKWARD, "utf-8-sig")
    (tmp_path / "own" / "neighbour_of_awkward.py").write_text("HALF = 0.5", "utf-8")


@pytest.fixture
def answer(run):
    def answer(command):
        status, out, err = run(f"{command} --json")
        assert status == 0, err
        return json.loads(out)

    return answer


def test_a_budget_reaches_every_command(answer):
    best = answer(f"solve {HARVESTER} --battery 5 --at-most energy=0.2 --out best.npz")
    assert best["aoi"] == na.solve(model_class(HARVESTER)(battery=5), at_most={"energy": 0.2}).aoi
    assert best["costs"] == pytest.approx(best["at_most"]) and best["prices"]["energy"] > 0
    assert best["baselines"]["max-weight"]["over_budget"] == ["energy"]
    assert best["baselines"]["max-weight"]["gap"] is None
    for flags in ("--policy best.npz", "--battery 5 --at-most energy=0.2"):
        found = answer(f"evaluate {HARVESTER} {flags}")
        assert found["aoi"] == pytest.approx(best["aoi"]) and found["note"] == ""
        assert answer(f"ages {HARVESTER} {flags}")["mean"] == pytest.approx(best["per_user"])
        simulated = answer(f"simulate {HARVESTER} {flags} --slots 1e5")
        assert simulated["costs"]["energy"] == pytest.approx(0.2, abs=0.005) and simulated["note"] == ""
    assert "over budget" in answer(f"ages {HARVESTER} --policy max-weight --at-most energy=0.2")["note"]


def test_a_saved_solution_brings_its_budget(answer):
    answer(f"solve {HARVESTER} --at-most energy=0.2 --out best.npz")
    richer = f"{HARVESTER} --policy best.npz --harvest 0.6"
    for command in (f"simulate {richer} --slots 1000", f"evaluate {richer}", f"ages {richer}"):
        assert "not at most 0.2" in answer(command)["note"]
        assert "over budget" not in answer(f"{command} --at-most energy=0.5")["note"]
    assert "at_most" not in answer(f"evaluate {richer} --discount 0.9")


def test_the_table_names_the_model_and_what_is_over_budget(run):
    lines = run("solve models.py:Broadcast --reliability 0.5 --at-most energy=0.4")[1].splitlines()
    assert lines[0] == "Broadcast with 1 user" and lines[1].startswith("Proven")
    assert lines[2].startswith("Budget: energy at most 0.4, at a price of")
    rows = {line.split()[0]: line.split()[1:] for line in lines if line.strip()}
    assert rows["max-weight"][:4] == ["2.00000", "over", "budget", "1.000"]
    aoi, gap, energy = rows["randomized"][:3]
    assert (aoi, energy) == ("5.00000", "0.4000")
    assert float(gap.rstrip("%")) == pytest.approx(100 * (5 / 3.2 - 1), abs=0.1)


def test_a_baseline_below_the_solved_policy_is_shown_as_such():
    assert [report._percentage(gap) for gap in (-3e-4, 0.0, 0.25)] == ["-0.03%", "+0.0%", "+25.0%"]


def test_a_saved_policy_says_how_the_model_has_changed(answer, tmp_path):
    code = Path(buffers.__file__).read_text("utf-8")
    (tmp_path / "models.py").write_text(code, "utf-8")
    answer("solve models.py:Buffers --lifetime 2 --rates 0.4,0.3 --tol 0.1 --out best.npz")
    assert answer("evaluate models.py:Buffers --policy best.npz")["note"] == ""
    moved = answer("evaluate models.py:Buffers --policy best.npz --rates 0.5,0.3")
    assert "rates is (0.5, 0.3), not (0.4, 0.3)" in moved["note"] and moved["parameters"]["lifetime"] == 2
    (tmp_path / "models.py").write_text(code.replace("[served] if packets", "[0] if packets"), "utf-8")
    assert "another version of Buffers" in answer("evaluate models.py:Buffers --policy best.npz")["note"]


def test_no_field_is_confused_with_an_option(run):
    flags = "--model-tol 0.25 --model-seed 7 --model-help me --N 2 --n 3 --lossy --mode FAST --names a,b"
    status, out, err = run(f"solve own/queue.py {flags} --pair 2,0.25 --tol 0.01 --json")
    found = json.loads(out)
    assert (status, found["tol"], found["aoi"]) == (0, 0.01, pytest.approx(4))
    expected = {"tol": 0.25, "seed": 7, "help": "me", "N": 2, "n": 3, "names": ["a", "b"], "pair": [2, 0.25]}
    assert expected.items() <= found["parameters"].items() and found["parameters"]["policy"] == "None"
    assert "set by --model-tol" in err
    shown = run("simulate own/queue.py:Awkward --help")[1]
    assert all(text in shown for text in ("Fields with names", "--model-slots", "--slots", "--lossy"))


@given(st.lists(st.sampled_from(["model_", "seed", "x"]), min_size=1).map("".join).filter(bool), st.data())
def test_fields_keep_different_names(name, data):
    other = data.draw(st.sampled_from([f"model_{name}", f"model_model_{name}"]))
    assert len({kept_apart(each, "seed".__eq__) for each in (name, other)} - {"seed"}) == 2


def test_a_scenario_sets_fields_and_budgets(answer, tmp_path):
    (tmp_path / "s.toml").write_text("battery = 2\ndeadline = 4\n[at_most]\nenergy = 0.2\n", "utf-8")
    found = answer(f"solve {HARVESTER} --scenario s.toml")
    assert (found["at_most"], found["parameters"]["battery"]) == ({"energy": 0.2}, 2)
    assert answer(f"solve {HARVESTER} --scenario s.toml --at-most energy=0.1")["at_most"] == {"energy": 0.1}
    text = 'model_seed = 4\nN = 5\nlossy = true\nnames = ["x", "y"]\nmatrix = [[1], [2]]\nprices = {a = 2}'
    (tmp_path / "s.toml").write_text(text, "utf-8")
    expected = {"seed": 4, "N": 5, "n": 1, "names": ["x", "y"], "matrix": [[1], [2]], "prices": {"a": 2}}
    assert expected.items() <= answer("solve own/queue.py --scenario s.toml")["parameters"].items()
    assert answer("solve own/queue.py --scenario s.toml --no-lossy")["aoi"] == pytest.approx(2)
    (row,) = answer("sweep own/queue.py --scenario s.toml --out study")["rows"]
    assert (row["model_seed"], row["seed"], row["matrix"], row["aoi"]) == (
        4,
        None,
        "[[1], [2]]",
        pytest.approx(4),
    )


def test_a_windows_path_keeps_its_drive():
    assert file_and_class(r"C:\work\m.py:Model") == (Path(r"C:\work\m.py"), "Model")
    assert file_and_class(r"C:\work\m.py") == (Path(r"C:\work\m.py"), "")


@pytest.mark.parametrize(
    "command, source, cause",
    [
        ("lost.py:Model", "", "no file lost.py"),
        ("models:Harvester", "", "FILE.py:Class"),
        ("models.py:harvestor", "", "Did you mean 'Harvester'"),
        ("models.py:coins", "", "not a class derived"),
        ("models.py", "", "Name one of the models"),
        ("m.py:M", "x = 1\nclass M(", "line 2: SyntaxError"),
        ("m.py:M", "\n\nimport nothing_by_this_name", "line 3: ModuleNotFoundError"),
        ("m.py:M", "raise SystemExit", "exits when it is imported"),
        ("m.py:M", "import noma_aoi as na\nclass M(na.Model): ...", "must define actions and outcomes"),
        ("own/queue.py --n -1", "", "n counts packets"),
        ("own/queue.py --mode QUICK", "", "Choose from: SLOW, FAST"),
        (f"{HARVESTER} --battery 2.5", "", "whole number"),
        (f"{HARVESTER} --harvest 0,3", "", "must be a number"),
        (f"{HARVESTER} --at-most 0.2", "", "NAME=VALUE"),
        (f"{HARVESTER} --at-most enrgy=0.2", "", "Did you mean 'energy'"),
        (f"{HARVESTER} --at-most energy=0.2 --at-most energy=0.1", "", "twice"),
        ("models.py:SharedFade --at-most energy=0.5", "", "least possible"),
        (f"{HARVESTER} --out models.py", "", "Refusing to overwrite"),
    ],
)
def test_a_mistake_gets_one_message(run, tmp_path, command, source, cause):
    (tmp_path / "m.py").write_text(source, "utf-8")
    status, out, err = run(f"solve {command}")
    assert (status, out) == (2, "") and cause in err


def test_a_saved_file_needs_no_code(run, answer, tmp_path):
    answer(f"solve {HARVESTER} --out free.npz")
    answer(f"solve {HARVESTER} --at-most energy=0.2 --out best.npz")
    assert "under a budget" in run(f"train {HARVESTER} --best best.npz")[2]
    (tmp_path / "models.py").unlink()
    assert "at most 0.2" in run("validate best.npz")[1]
    assert "at most 0.1" in run("validate free.npz --at-most energy=0.1")[1]
    assert "wait, then send" in run("structure best.npz")[1]
    assert run("table best.npz --out table.csv")[0] == 0
    assert "send" in (tmp_path / "table.csv").read_text("utf-8")
    assert run("plot best.npz --x side --y age_1 --out map.svg")[0] == 0
    assert "side" in (tmp_path / "map.csv").read_text("utf-8").splitlines()[0]
    assert run("plot best.npz --x charge --out map.svg")[0] == 2


def test_the_table_gives_the_link_where_the_system_asks(run, monkeypatch):
    net = na.HarqNetwork(snr_db=9, distances=(1.5, 3), power_levels=8)
    monkeypatch.setattr(type(net.system), "link_table", lambda system: True)
    monkeypatch.setattr(report, "LINK_SLOTS", 5000)
    out = run("solve harq --snr-db 9 --distances 1.5,3 --power-levels 8 --no-baselines")[1]
    assert (
        "on the link" in out and f"{na.simulate(net, na.solve(net), 5000, link_level=True).aoi:#.4g}" in out
    )
