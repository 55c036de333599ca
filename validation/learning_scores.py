"""Trains the learners and scores each run against the optimum, the best baseline or a proven lower bound.

    python -m validation.learning_scores [GROUP ...]

Runs already in results/learning_scores.csv are skipped, so a stopped script goes on where it was, and a
finished one only prints the table. Delete rows to run them again. All of it takes about 50 CPU minutes.
"""

import sys
import time
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

import noma_aoi as na
from docs.examples.arq import Broadcast
from docs.examples.buffers import Buffers
from docs.examples.bursty import Bursty
from docs.examples.fading_downlink import FadingDownlink
from docs.examples.harvester import Harvester
from noma_aoi.core.system import Network
from noma_aoi.core.writing import atomic
from noma_aoi.learning import train

RESULTS = Path(__file__).parent / "results"
SCORES, CURVES = RESULTS / "learning_scores.csv", RESULTS / "learning_curves.csv"
KEY = ["case", "learner", "seed"]
SEEDS, FRESH = (0, 1, 2), (11, 12, 13, 14, 15)  # presets were tuned on seeds from 100 up, and tests use 0

EXAMPLES: dict[str, Network] = {
    **{model.name: model() for model in (Broadcast, Buffers, Bursty, FadingDownlink, Harvester)},
    "Harvester slow": Harvester(battery=6, harvest=0.15),  # as its example draws it
}
CASES: dict[str, Network] = {
    **{f"harq {snr} dB": na.HarqNetwork(snr_db=snr) for snr in (14, 18, 22)},
    "access": na.SgfNetwork(),
    "access rate 4": na.SgfNetwork(target_rate=4),
    "access period 6": na.SgfNetwork(users=3, period=6, ladders=(2,)),
    "beams 3 users": na.SgfNetwork(),
    "beams 5 users": na.SgfNetwork(grant_users=5),
    "harq 6 users": na.HarqNetwork(snr_db=24, distances=(1.5, 2, 2.5, 3, 3.5, 4), power_levels=30),
    "access 25 users": na.SgfNetwork(users=25),
    **EXAMPLES,
}
VARIANTS: dict[str, dict[str, Any]] = {
    "": {},
    "model-free": {"model_free": True},
    "paper": {"preset": "paper"},
}


class Run(NamedTuple):
    case: str
    learner: str  # the algorithm, then a variant if any
    seed: int


def runs(cases: tuple[str, ...], learners: list[str], seeds: tuple[int, ...] = SEEDS) -> list[Run]:
    return [Run(case, learner, seed) for case in cases for learner in learners for seed in seeds]


GROUPS = {
    "harq": runs(("harq 14 dB", "harq 18 dB", "harq 22 dB"), ["dqn", "ppo"]),
    "harq-model-free": runs(("harq 14 dB", "harq 18 dB"), ["dqn model-free", "ppo model-free"], FRESH),
    "examples": runs(tuple(EXAMPLES), ["dqn", "ppo"], FRESH[:3]),
    "access": runs(("access", "access rate 4", "access period 6"), ["ppo"]),
    "beams": runs(("beams 3 users", "beams 5 users"), ["hierarchical"], FRESH[:3]),
    "model-free": runs(("access period 6",), ["ppo model-free"])
    + runs(("beams 3 users",), ["hierarchical model-free"], FRESH[:1]),
    "paper": runs(("harq 14 dB",), ["dqn paper"], (0,))
    + runs(("access period 6",), ["ppo paper"], (0,))
    + runs(("beams 3 users",), ["hierarchical paper"], (0,)),
    "large": runs(("harq 6 users",), ["dqn", "ppo"], (0,)) + runs(("access 25 users",), ["ppo"], (0,)),
}


def score(policy: Any) -> dict[str, Any]:
    """Computed where the states can be listed, and otherwise simulated for longer than `evaluate` would."""
    net, policy.simulated_slots = policy.net, 100
    result = na.evaluate(net, policy)
    if result.slots is None:
        throughput = result.details.get("throughput")
        return {"aoi": result.aoi, "error": 0.0, "method": result.method, "throughput": throughput}
    uplink = isinstance(net, na.SgfNetwork)
    envs = net.system.batch(4096 if uplink else 512, np.random.default_rng(1))
    envs.reset()
    slots, warm_up, costs, delivered, outage = 2400, 300, np.zeros((2, envs.count)), 0.0, 0.0
    for slot in range(-warm_up, slots):
        rewards = envs.step(policy.rule(envs.view()))
        if slot >= 0:
            costs[2 * slot // slots] -= 2 * rewards / slots
            if uplink:
                delivered += envs.delivered.sum(1).mean() / slots
                outage += envs.outage.mean() / slots
    means = costs.mean(0)
    return {
        "aoi": means.mean(),
        "error": 1.96 * means.std(ddof=1) / np.sqrt(envs.count),
        "method": "simulated" if costs[1].mean() < 1.1 * costs[0].mean() else "at least",
        "throughput": net.system.access.details(delivered, outage)["throughput"] if uplink else None,
    }


@cache
def yardsticks(case: str) -> dict[str, Any]:
    """The bounds on the optimum, the best baseline, and for beams the throughputs with optimal access."""
    net = CASES[case]
    baselines = {name: na.evaluate(net, name).aoi for name in net.system.baselines}
    name = min(baselines, key=baselines.__getitem__)
    found = {"baseline": name, "baseline_aoi": baselines[name]}
    try:
        best = na.solve(net, tol=2e-4, effort=0.25)
    except na.TooLarge:
        return found
    if case.startswith("beams"):
        zf = na.solve(net.replace(beamformer="zf"))
        found |= {"max_budget_throughput": best.throughput, "zf_throughput": zf.throughput}
    return found | {"lower": best.lower, "upper": best.upper}


def perform(run: Run) -> None:
    algorithm, _, variant = run.learner.partition(" ")
    reference, start = yardsticks(run.case), time.process_time()
    agent = train(CASES[run.case], algorithm, seed=run.seed, **VARIANTS[variant])
    cost = {"steps": agent.steps, "cpu_s": round(time.process_time() - start)}
    store(CURVES, pd.DataFrame(run._asdict() | agent.curve))
    store(SCORES, pd.DataFrame([run._asdict() | cost | score(agent.policy) | reference]))


def store(path: Path, rows: pd.DataFrame) -> None:
    """Add rows to a CSV file, in place of any of the same run."""
    if path.exists():
        old = pd.read_csv(path)
        rows = pd.concat([old[(old[KEY] != rows[KEY].iloc[0]).any(axis=1)], rows])
    with atomic(path) as file:
        file.write(rows.to_csv(index=False, float_format="%.7g").encode())


def summary(scores: pd.DataFrame) -> pd.DataFrame:
    """In percent. A gap is over the proven lower bound, so it is never understated."""
    scores = scores.reindex(columns=scores.columns.union(["max_budget_throughput", "zf_throughput"]))
    beams = scores.case.str.startswith("beams")
    scores["score"] = 100 * np.where(
        beams, scores.throughput / scores.max_budget_throughput, scores.aoi / scores.lower - 1
    )
    scores["beside"] = 100 * np.where(
        beams, scores.zf_throughput / scores.max_budget_throughput, scores.baseline_aoi / scores.lower - 1
    )
    scores["error"] = 100 * np.where(beams, np.nan, scores.error / scores.lower)
    scores["measure"] = np.where(beams, "throughput share", "AoI gap")
    scores["baseline"] = scores.baseline.mask(beams, "zf")
    return (
        scores.sort_values("seed")
        .groupby(["case", "learner", "measure"])
        .agg(
            median=("score", "median"),
            seeds=("score", lambda values: " ".join(f"{value:.2f}" for value in values)),
            error=("error", "max"),
            baseline=("baseline", "first"),
            its_score=("beside", "first"),
            cpu_s=("cpu_s", "median"),
            most_cpu_s=("cpu_s", "max"),
        )
    )


def main() -> None:
    torch.set_num_threads(1)
    RESULTS.mkdir(exist_ok=True)
    if unknown := set(sys.argv[1:]) - set(GROUPS):
        sys.exit(f"Unknown group {unknown.pop()!r}. Choose from: {', '.join(GROUPS)}.")
    done = set(pd.read_csv(SCORES)[KEY].itertuples(index=False)) if SCORES.exists() else set()
    for group in sys.argv[1:] or GROUPS:
        for run in GROUPS[group]:
            if run not in done:
                print(*run, file=sys.stderr, flush=True)
                perform(run)
    print(summary(pd.read_csv(SCORES)).round(2).to_string())


if __name__ == "__main__":
    main()
