"""The uplink on the link: the link's optimum, the paper's optimum and the baselines, all simulated there."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import noma_aoi as na
from figures.drawing import curves, legend_below
from figures.runner import Runner
from noma_aoi import plots

DATA = "uplink_link"
LINK_OPTIMUM, PAPER_OPTIMUM, BEST_FIXED = "link's optimum", "paper's optimum", "best fixed:P"
BASELINES = ("state-dependent", "adaptive", "load-matched")
SEED = 1
# For the claims page, which needs no simulation.
CROWDS = ((3, 3), (3, 15), (5, 5), (5, 25))  # grant-based and grant-free users
BEAMFORMERS = ("max-budget", "zf")


def compute(runner: Runner) -> pd.DataFrame:
    return pd.DataFrame([*_simulated(runner), *_solved(runner)])


def _simulated(runner: Runner) -> Iterator[dict[str, Any]]:
    for users in runner.size((2, 3, 5, 8), (2, 5)):
        paper = runner.sgf.replace(users=users)
        link = paper.replace(collisions="link")
        fixed = [na.evaluate(link, f"fixed:{p:.2f}") for p in np.linspace(0.02, 1, 50)]
        policies = {
            LINK_OPTIMUM: na.solve(link, runner.size(1e-3, 0.05)),
            BEST_FIXED: min(fixed, key=lambda result: result.aoi),
            PAPER_OPTIMUM: na.solve(paper, runner.size(1e-3, 0.05)),
            **{name: name for name in BASELINES},
        }
        slots = runner.size(1_000_000 if users == runner.sgf.users else 100_000, 2000)
        for series, policy in policies.items():
            run = na.simulate(link, policy, slots, SEED, link_level=True)
            yield _row("simulated", series, run) | {
                "ci_low": run.interval[0],
                "ci_high": run.interval[1],
                "predicted": na.evaluate(link, policy).aoi,
            }


def _solved(runner: Runner) -> Iterator[dict[str, Any]]:
    link, tol = runner.sgf.replace(collisions="link"), runner.size(2e-3, 0.05)
    for name in BASELINES:
        yield _exact("access", name, na.evaluate(link, name))
    yield _exact("access", "optimal", na.solve(link, tol))
    for beamformer in BEAMFORMERS:
        yield _exact("beams", beamformer, na.solve(link.replace(beamformer=beamformer), tol))
    for grant_users, users in CROWDS:
        stand_in = {"antennas": 8, "beamformer": "zf"}  # else a few draws hold no delivery
        crowd = link.replace(grant_users=grant_users, users=users, **runner.size({"draws": 50_000}, stand_in))
        yield _exact("crowds", "optimal", na.solve(crowd, tol, effort=0.02))


def _row(part: str, series: str, result: Any) -> dict[str, Any]:
    net, figures = result.net, {name: getattr(result, name) for name in ("aoi", "outage", "throughput")}
    return {"part": part, "series": series, "grant_users": net.grant_users, "users": net.users, **figures}


def _exact(part: str, series: str, result: Any) -> dict[str, Any]:
    bounds = {"lower": getattr(result, "lower", result.aoi), "upper": result.aoi}
    return _row(part, series, result) | bounds | {"sampling_error": result.sampling_error}


def draw(table: pd.DataFrame) -> Any:
    left, right = plots.figure(2)
    rows = table[table.part == "simulated"].drop(columns=["lower", "upper"]).eval("outage = 100 * outage")
    order = list(rows.series.unique())
    curves(rows, left, order, "users", system="sgf").set_ylabel("AoI on the link (slots)")
    curves(rows, right, order, "users", "outage", "sgf")
    right.set(ylabel="Outage of grant-based users (%)", yscale="linear")
    return legend_below(left, 3)
