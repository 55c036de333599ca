"""The paper's optimum, the optimum of joint decoding and the baselines, all simulated on the link."""

from typing import Any

import pandas as pd

import noma_aoi as na
from figures.drawing import curves, legend_below, ratio
from figures.runner import TOL, Runner
from noma_aoi import plots

DATA = "downlink_on_link"
PAPER, JOINT = "paper's optimum", "joint optimum"
OPTIMA: dict[str, dict[str, Any]] = {
    PAPER: {"decoding": "independent"},
    JOINT: {},
    "after-nack": {"scheme": "after-nack"},
    "no retransmission": {"max_rounds": 1},
}
BASELINES = ("fixed-power", "max-weight", "paired")
SLOTS = 2_000_000


def compute(runner: Runner) -> pd.DataFrame:
    """`lower` and `upper` end a 95% interval. `predicted` is the AoI in the policy's own model."""
    rows = []
    for snr_db in runner.size(range(12, 27, 2), range(14, 27, 12)):
        net = runner.harq.replace(snr_db=snr_db, decoding="joint")
        results: dict[str, Any] = {name: na.solve(net.replace(**own), TOL) for name, own in OPTIMA.items()}
        results |= {name: na.evaluate(net, name) for name in BASELINES}
        for name, result in results.items():
            link = na.simulate(result.net, result, runner.size(SLOTS, 20_000), link_level=True)
            rows.append((name, snr_db, link.aoi, *link.interval, result.aoi, link.round_shares[0]))
    return pd.DataFrame(
        rows, columns=["series", "snr_db", "aoi", "lower", "upper", "predicted", "round_shares_1"]
    )


def draw(table: pd.DataFrame) -> Any:
    left, right = plots.figure(2)
    order = [JOINT, PAPER, "fixed-power", "max-weight", "paired"]
    intervals = {"lower": "ci_low", "upper": "ci_high"}  # bars, since a band stands for proven bounds
    curves(table.rename(columns=intervals), left, order).set_ylabel("AoI on the link (slots)")
    extra = pd.concat(ratio(table, name, JOINT) for name in order[1:4])
    curves(extra.rename(columns=intervals), right, order[1:4])
    right.set(ylabel="Extra AoI over the joint optimum (%)", yscale="linear", ylim=(-1, 12))
    return legend_below(left, 3)
