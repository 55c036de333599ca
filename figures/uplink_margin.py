"""The uplink on the link: the least AoI against the grant-based users' outage, and against the margin."""

from typing import Any

import pandas as pd

import noma_aoi as na
from figures.drawing import curves
from figures.runner import Runner
from noma_aoi import plots

DATA = "uplink_margin"
MARGINS_DB = (0, 0.25, 0.5, 1, 2, 3, 6)
BUDGETED_DB = (0, 1, 3, 6)  # the margins that are solved within budgets too
BUDGETS = (0.025, 0.05, 0.1)
BUDGETED_TOL = 0.02  # a narrower interval takes far longer


def compute(runner: Runner) -> pd.DataFrame:
    rows = []
    for margin_db in runner.size(MARGINS_DB, (0, 3)):
        net = runner.sgf.replace(collisions="link", margin_db=margin_db)
        results = [na.solve(net, runner.size(1e-3, 0.05))]
        for budget in runner.size(BUDGETS, (0.1,)) if margin_db in BUDGETED_DB else ():
            results.append(na.solve(net, runner.size(BUDGETED_TOL, 0.2), at_most={"outage": budget}))
        rows += [
            {"margin_db": margin_db, "budget": best.at_most.get("outage"), "price": best.prices.get("outage")}
            | {name: getattr(best, name) for name in ("outage", "aoi", "lower", "upper", "sampling_error")}
            for best in results
        ]
    return pd.DataFrame(rows)


def draw(table: pd.DataFrame) -> Any:
    left, right = plots.figure(2)
    rows = table[table.margin_db.isin(BUDGETED_DB)].eval("outage = 100 * outage")
    rows["series"] = rows.margin_db.map("margin {:g} dB".format)
    curves(rows, left, list(rows.series.unique()), "outage", system="sgf")
    left.set_xlabel("Outage of grant-based users (%)")
    free = table[table.budget.isna()].assign(series="optimal")
    curves(free, right, ["optimal"], "margin_db", system="sgf").get_legend().remove()
    right.set_title("Without a budget on the outage")
    return left
