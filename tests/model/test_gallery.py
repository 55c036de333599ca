"""The scripts of the gallery run, and find what its page says."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import noma_aoi as na
from docs.examples.arq import Broadcast
from docs.examples.fading_downlink import FadingDownlink
from tests.conftest import REFERENCE

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = DOCS / "examples"
TOL = 1e-3  # the default of solve


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def run_example(name):
    """The names that the script leaves."""
    names = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert Path(f"{name}.png").exists() and (DOCS / "img" / f"{name}.png").exists()
    return names


def reference(model):
    (aoi,) = [
        case["aoi"] for case in REFERENCE["own_models"] if case["model"] == model and not case["parameters"]
    ]
    return pytest.approx(aoi, rel=TOL)


def test_the_harvester_sends_sooner_as_its_battery_fills():
    assert run_example("harvester")["best"].aoi == pytest.approx(5.2567, rel=TOL)
    first_ages = pd.read_csv("harvester.csv").query("action == 'send'").groupby("side").age_1.min()
    assert first_ages.index.tolist() == [1, 2, 3, 4, 5, 6]
    assert first_ages.is_monotonic_decreasing and first_ages[1] > 2 * first_ages[6]


def test_a_longer_lifetime_helps_and_max_weight_is_close():
    run_example("buffers")
    curves = pd.read_csv("buffers.csv", index_col="lifetime")
    assert curves.optimal[5] == reference("Buffers") and curves.optimal.is_monotonic_decreasing
    assert (curves.max_weight / curves.optimal).between(1, 1.01).all()


def test_the_optimum_serves_a_bad_channel_sooner_than_max_weight():
    assert run_example("bursty")["best"].aoi == reference("Bursty")
    optimal, max_weight = (pd.read_csv(f"bursty-{panel}.csv").action == 1 for panel in (1, 2))
    assert optimal[max_weight].all() and optimal.sum() > max_weight.sum() > 0


def test_the_trade_off_curve_of_arq():
    best = run_example("arq")["best"]
    assert best.policy.chances(na.ModelState((4,))) == pytest.approx({"wait": 5 / 7, 0: 2 / 7})
    curves = pd.read_csv("arq.csv", index_col="at_most_energy")
    assert curves.optimal[[0.2, 0.4, 1]].tolist() == pytest.approx([5.6, 3.2, 2], rel=TOL)
    assert curves.randomized.tolist() == pytest.approx(list(2 / curves.index))


def test_noma_passes_the_floor_of_taking_turns():
    aoi = run_example("fading_downlink")["table"].pivot(index="snr_db", columns="noma", values="aoi")
    assert (aoi[True] < aoi[False]).all() and aoi[True].is_monotonic_decreasing
    assert 1 < aoi[True][24] < 1.05 and 1.5 < aoi[False][24] < 1.55


def test_a_downlink_that_sees_nothing_and_takes_turns_is_a_broadcast():
    blind = FadingDownlink(snr_db=10, gains=(0.5, 0.2), levels=1, noma=False)
    chances = na.link.Fading().mean(lambda fade: na.link.block_success_rate(fade[:, None] * [5, 2]))
    best = na.solve(blind, 1e-6)
    assert best.aoi == pytest.approx(na.solve(Broadcast(reliability=chances), 1e-6).aoi, rel=1e-5)
    assert na.solve(blind.replace(levels=2)).upper < best.lower
    assert type(best.lower) is float
