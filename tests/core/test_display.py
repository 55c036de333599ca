import io
import pickle
import re
import sys
from dataclasses import dataclass, field
from html import unescape
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noma_aoi as na
from aoi_solvers.ages.refinement import Step
from noma_aoi.core import progress
from noma_aoi.core.display import html_table
from tests.model.models import Harvester

NET = na.HarqNetwork(snr_db=9, distances=(1.5, 3), power_levels=8)
MARKUP = "<b>$x$ & y</b>"


@dataclass(frozen=True, kw_only=True)
class Marked(na.Model):
    title: str = ""
    table: tuple = ()
    hidden: int = field(default=0, repr=False)

    def actions(self, side):
        return ["wait", MARKUP]

    def outcomes(self, side, action):
        yield na.Outcome(1, side, [0.5 * (action == MARKUP)])

    def costs(self, side, action):
        return {"energy": float(action == MARKUP)}


def cells(shown):
    """Each row of the tables. Parsing fails if the HTML is not well formed."""
    tree = ElementTree.fromstring(f"<div>{shown._repr_html_()}</div>")
    assert tree.find(".//b") is None
    return [[cell.text for cell in row] for row in tree.iter("tr")]


def test_a_network_shows_what_was_set_and_folds_the_rest():
    assert repr(NET) == "HarqNetwork(snr_db=9.0, distances=(1.5, 3.0), power_levels=8)"
    assert repr(Harvester(battery=5, age_cap=9)) == "Harvester(battery=5, age_cap=9)"
    assert cells(Harvester()) == [["battery", "3"], ["harvest", "0.3"], ["error", "0.2"]]
    uplink = na.SgfNetwork(draws=500)
    assert cells(uplink)[0] == ["draws", "500"] and "system" not in vars(uplink)
    assert uplink._repr_html_().partition("<details>")[0].count("<tr>") == 8
    long = repr(Marked(table=tuple(range(1000)), hidden=1))
    assert len(long) < 120 and "hidden" not in long


def test_results_show_their_figures(tmp_path):
    best = na.solve(NET)
    rows = dict(cells(best))
    low, high = map(float, re.match(r"(\S+) <= optimum <= (\S+)", rows["Proven"]).groups())
    assert low <= best.lower <= best.upper <= high and float(rows["AoI"]) == pytest.approx(best.aoi, rel=1e-5)
    run = na.simulate(NET, best, 2000)
    assert "(simulated)" in dict(cells(run))["AoI"] and "95% interval" in dict(cells(run))
    found = na.validate("max-weight", best, slots=2000)
    assert ["Gap", f"{100 * found.gap:.3g}%"] in [[row[0], row[1].split()[0]] for row in cells(found)]
    ages, shape = na.age_statistics(NET, best), na.structure_of(best, slots=2000)
    assert float(cells(ages)[2][1]) == pytest.approx(best.per_user[1], rel=1e-5)
    assert cells(shape)[0] == ["Thresholds", shape.verdict]
    assert all(len(repr(each)) <= 100 for each in (best, best.policy, run, found, ages, shape))


def test_users_text_stays_text_also_when_loaded(tmp_path):
    net = Marked(title=MARKUP)
    na.solve(net, at_most={"energy": 0.4}).save(tmp_path / "best.npz")
    best = na.load(tmp_path / "best.npz")
    reports = (
        na.structure_of(best, slots=2000),
        na.validate(lambda state: "wait" if state.ages[0] < 9 else MARKUP, best, slots=2000),
    )
    assert MARKUP in unescape(best._repr_html_()) and cells(best)
    for shown in net, best.net, *reports:
        assert any(MARKUP in cell for row in cells(shown) for cell in row)


@settings(derandomize=True, max_examples=50)
@given(st.text("<>&\"'/a", min_size=1))
def test_any_text_survives_a_table(text):
    assert unescape(re.sub("<[^>]*>", "", html_table(text, [(text, text)]))) == 3 * text


@settings(derandomize=True)
@given(st.floats(0, 1e6), st.floats(0, allow_infinity=True), st.floats(1e-12, 10))
def test_a_solve_fills_the_bar_as_it_converges(lower, gap, tol):
    step = Step(lower, lower + gap, 1)
    done = progress.bounds_line(tol, step).done
    assert 0 <= done <= 1 and (done == 1 or step.upper - lower > tol * lower)


def test_a_simulation_reports_its_slots_and_gives_the_same_result():
    seen = []
    run = na.simulate(NET, "max-weight", 3000, progress=lambda *counts: seen.append(counts))
    assert seen == sorted(seen) and seen[-1] == (3000, 3000)
    assert run.aoi == na.simulate(NET, "max-weight", 3000).aoi


def test_a_terminal_gets_a_bar(monkeypatch):
    class Terminal(io.StringIO):
        encoding = "utf-8"

        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    na.simulate(NET, "max-weight", 3000, progress=True)
    assert "━" * progress.BAR_LENGTH in terminal.getvalue() and "3,000 of 3,000 slots" in terminal.getvalue()


def test_a_notebook_gets_one_output_that_is_updated(monkeypatch, capsys):
    shown = []

    def display(first, display_id):
        shown.append([first])
        return SimpleNamespace(update=shown[-1].append)

    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    na.simulate(NET, "max-weight", 3000, progress=True)
    (updates,) = shown
    assert "3,000 of 3,000 slots" in updates[-1]._repr_mimebundle_([], [])["text/html"]
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("call", "meant"),
    [
        (lambda: na.HarqNetwork(snr=9), "snr_db"),
        (lambda: Harvester(batery=2), "battery"),
        (lambda: NET.replace(max_round=1), "max_rounds"),
        (lambda: na.solve(NET, atmost={}), "at_most"),
        (lambda: na.sweep(NET, policy="optimal"), "policies"),
        (lambda: na.policy_table("max-weight", NET, maxage=3), "max_age"),
    ],
)
def test_a_mistyped_keyword_gets_the_right_one(call, meant):
    with pytest.raises(TypeError, match=f"Did you mean '{meant}'") as caught:
        call()
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), na.InputError)


def test_a_policy_for_a_smaller_model_is_told_apart():
    best = na.solve(Harvester(battery=1, harvest=0.9))
    larger = Harvester(battery=4, harvest=0.9)

    def hoard(state):
        return "wait" if state.side < 2 else best.policy(state)

    with pytest.raises(na.InputError, match=r"no action for .*side=2.* Harvester\(battery=1.* never reaches"):
        na.evaluate(larger, hoard)
    with pytest.raises(na.InputError, match="no action for .* made for another model.* 2, only 0, 1[.]"):
        na.evaluate(larger.replace(harvest=0.2), na.solve(Harvester(battery=1, harvest=0.2)))
