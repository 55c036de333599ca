"""Uplink Fig. 3: the AoI of learned access, beside the baselines and the optimum."""

from typing import Any

import pandas as pd

import noma_aoi as na
from figures.drawing import curves, legend_below, training
from figures.runner import Runner
from noma_aoi import plots

DATA = "access"
EXACT = ["optimal", "adaptive", "state-dependent"]
LEARNERS = {"PPO": "default", "PPO, paper's settings": "paper"}


def compute(runner: Runner) -> pd.DataFrame:
    exact = runner.uplink([*EXACT, "load-matched", "greedy"]).rename(columns={"policy": "series"})
    runs = [_learn(runner, name, seed) for name in LEARNERS for seed in runner.size((0, 1, 2), (0,))]
    return pd.concat([exact, *runs])


def _learn(runner: Runner, name: str, seed: int) -> pd.DataFrame:
    """Each checkpoint is simulated, on the same draws, since an agent's own curve has no throughput."""
    from noma_aoi.learning import train

    rows = []

    def score(agent: Any) -> None:
        found = na.simulate(agent.net, agent.policy, runner.size(20_000, 300))
        rows.append({"steps": agent.steps, "aoi": found.aoi, "throughput": found.throughput})

    length: Any = runner.size({"steps": 200_000, "points": 8}, {"steps": 512, "points": 2, "lanes": 8})
    train(runner.sgf, "ppo", preset=LEARNERS[name], seed=seed, progress=score, **length)
    return pd.DataFrame(rows).assign(series=name, seed=seed)


def draw(table: pd.DataFrame, y: str = "aoi") -> Any:
    left, right = plots.figure(2)
    training(table, left, [*EXACT, *LEARNERS], y).set_title("Target rate of 3 bit/s/Hz")
    curves(table[table.age == "reset"], right, EXACT, "target_rate", y, "sgf")
    return legend_below(left, 5)
