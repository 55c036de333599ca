"""The learners beside Stable-Baselines3, and the vectorised environments beside Gymnasium's SyncVectorEnv.

    python -m validation.benchmarks.learning

Environment speed is measured on every run, in about 10 s. The training runs take about 17 minutes on one
core, so they are stored in results/learning_peers.csv and repeated only where rows are missing. Both sides
are model-free, see the same observations, and are timed in CPU seconds on one thread.
"""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import gymnasium as gym
import pandas as pd
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env

import noma_aoi as na
from noma_aoi.learning import from_sb3, train
from validation.learning_scores import FRESH, KEY, RESULTS, SEEDS, score, store

PEERS = RESULTS / "learning_peers.csv"
NET = na.HarqNetwork(snr_db=14)
STEPS, COPIES = 500_000, 4096
WARM_UP_STEPS = 10_000  # one round of our PPO, in which the compiled code is loaded


def steps_a_second(envs: Any, seconds: float = 1.0) -> float:
    envs.reset(seed=0)
    actions = [envs.action_space.sample() for _ in range(8)]
    envs.step(actions[0])
    start, count = time.process_time(), 0
    while (spent := time.process_time() - start) < seconds:
        envs.step(actions[count % len(actions)])
        count += 1
    return count * envs.num_envs / spent


def environment_speed() -> pd.DataFrame:
    """SyncVectorEnv loops over its environments, so its rate is the same for any large number of them."""
    rows = {}
    for task, net in {"Harq": NET, "Access": na.SgfNetwork(), "Joint": na.SgfNetwork()}.items():
        name = f"noma_aoi/{task}-v0"
        native = steps_a_second(gym.make_vec(name, COPIES, net=net))
        looped = steps_a_second(gym.make_vec(name, 64, "sync", net=net))
        rows[task] = {"vectorised": native, "SyncVectorEnv": looped, "ratio": native / looped}
    return pd.DataFrame(rows).T


def theirs(algorithm: str, steps: int, seed: int) -> Any:
    """Stock settings."""
    env = make_vec_env(lambda: gym.make("noma_aoi/Harq-v0", net=NET), seed=seed)
    return from_sb3(getattr(sb3, algorithm.upper())("MlpPolicy", env, seed=seed).learn(steps), NET)


def ours(algorithm: str, steps: int, seed: int) -> Any:
    return train(NET, algorithm, steps=steps, seed=seed, model_free=True, points=1).policy


@cache
def optimum() -> float:
    return na.solve(NET, tol=2e-4).lower


def measure(learn: Callable[[str, int, int], Any], algorithm: str, steps: int, seed: int) -> None:
    row = {"case": f"{algorithm} {steps}", "learner": "noma-aoi" if learn is ours else "SB3", "seed": seed}
    if PEERS.exists() and (pd.read_csv(PEERS)[KEY] == pd.Series(row)).all(axis=1).any():
        return
    ours(algorithm, WARM_UP_STEPS, seed)
    start = time.process_time()
    policy = learn(algorithm, steps, seed)
    spent, found = time.process_time() - start, score(policy)
    figures = {"cpu_s": round(spent, 1), "gap": found["aoi"] / optimum() - 1}
    store(PEERS, pd.DataFrame([row | figures | found]).drop(columns="throughput"))


def main() -> None:
    torch.set_num_threads(1)
    print(f"Steps a second, {COPIES} copies:\n{environment_speed().round().astype(int)}\n", flush=True)
    for algorithm in "dqn", "ppo":
        measure(theirs, algorithm, STEPS, SEEDS[0])
        for seed in FRESH[:3]:
            measure(ours, algorithm, STEPS, seed)
    runs = pd.read_csv(PEERS).eval("gap_percent = 100 * gap").groupby(["case", "learner"])
    table = runs[["gap_percent", "cpu_s"]].median().assign(seeds=runs.size())
    print(f"Medians at 14 dB, by algorithm and steps:\n{table.round(2)}")


if __name__ == "__main__":
    main()
