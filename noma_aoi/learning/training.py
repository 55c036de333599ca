"""Runs a learner: scores it along the way, and saves it so that a killed run can go on."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from noma_aoi.core.api import system_of
from noma_aoi.core.batch import Batch
from noma_aoi.core.errors import InputError
from noma_aoi.core.observing import Observe
from noma_aoi.core.parameters import whole
from noma_aoi.core.progress import Line, reporting
from noma_aoi.core.storage import archive_kind, read_archive
from noma_aoi.core.system import Network
from noma_aoi.core.writing import PathLike, check_writable
from noma_aoi.learning.agent import Agent, Encoding, overwrite, restore
from noma_aoi.learning.algorithms import algorithms_for, choose, format_1_settings
from noma_aoi.learning.learner import Learner, named
from noma_aoi.learning.torch_state import isolate_training

SCORE_COPIES, SCORE_SLOTS, SCORE_WARM_UP = 128, 300, 60  # for a point of the curve that is good to about 1%
NO_BUDGETS = (
    "The learners keep to no budget, so train takes no at_most. solve finds the optimum within one, and "
    "validate says whether an agent exceeds it."
)


def train(
    net: Network,
    algorithm: str | None = None,
    *,
    preset: str = "default",
    seed: int = 0,
    observe: Observe | None = None,
    device: str = "cpu",
    checkpoint: PathLike | None = None,
    progress: Callable[[Agent], None] | bool | None = None,
    **settings: Any,
) -> Agent:
    """Learn a policy for a network by reinforcement learning.

    Parameters
    ----------
    net : Network
        The network to learn on: a built-in one, or your own `Model`.
    algorithm : str, optional
        "dqn" (the default) or "ppo" on the downlink and on your own model; "ppo" (the default) or
        "hierarchical" on the uplink.
    preset : {"default", "paper"}
        "paper" gives the published hyperparameters of a built-in network.
    seed : int, default 0
        Fixes the environment, the exploration and the first weights.
    observe : callable, optional
        Your own encoding: a function from the named state to the numbers that the agent sees. The learner
        is then model-free, unless you set `model_free=False`.
    device : str, default "cpu"
        The PyTorch device of the neural networks.
    checkpoint : str or path, optional
        A file to which the run is saved at each point of its learning curve. If it exists, the run goes on
        from it, and ends as an unbroken run would have.
    progress : callable or bool, optional
        Called with the agent at each point of the curve. True shows the point beside a bar.
    **settings
        Override the preset's, such as `steps`, the slots to learn from. `settings.py` lists them.

    Returns
    -------
    Agent
        The agent at the end of the run, with its `policy` and its learning `curve`.

    Examples
    --------
    >>> import noma_aoi as na
    >>> net = na.HarqNetwork(snr_db=14, distances=(1.5, 3))
    >>> agent = train(net, "ppo", steps=2000, points=1)
    >>> agent
    Agent(ppo on harq, seed 0, 1,152 steps)
    >>> agent.policy(na.HarqState(ages=(2, 5), rounds=(2, 2), history=((1, 19),))).retransmit
    (False, False)
    """
    net, seed = system_of(net).net, whole(0)("seed", seed)
    if "at_most" in settings:
        raise InputError(NO_BUDGETS)
    if observe is not None:
        settings = {"model_free": True} | settings
    algorithm, chosen = choose(net, algorithm, preset, settings)
    method, place = algorithms_for(net)[algorithm], _device(device)
    path = None if checkpoint is None else check_writable(checkpoint, archive_kind("agent"))
    saved = read_archive(path) if path and path.exists() and path.stat().st_size else None
    if saved and saved[0]["format_version"] == 1:
        chosen = format_1_settings(method, preset, settings, saved[0].get("settings", ()))
    net = method.learns_on(net)
    with isolate_training(seed), reporting(progress, _curve_line) as report:
        agent = Agent(net, algorithm, chosen, seed, None if observe is None else Encoding.of(observe, net))
        envs = _batch(agent, chosen.lanes, np.random.default_rng(seed))
        learner = method.learner(envs, chosen, *(each.to(place) for each in agent.networks.values()))
        rounds = chosen.steps // learner.round_steps
        if not rounds:
            raise InputError(f"steps must be at least {learner.round_steps:,}, one round of all copies.")
        if path and saved:
            _resume(agent, learner, path, *saved)
        del saved  # it may hold a whole replay buffer
        for point in range(1, chosen.points + 1):
            goal = rounds * point // chosen.points * learner.round_steps
            if goal <= agent.steps:
                continue
            while learner.steps < goal:
                learner.advance()
            _add_point(agent, learner, _batch(agent, SCORE_COPIES, np.random.default_rng([seed, 1])))
            if path and point < chosen.points:
                agent.write(path, {"rng": envs.rng.bit_generator.state}, named({"run": learner.state()}))
            elif path:
                agent.save(path)
            report(agent)
    for network in agent.networks.values():
        network.cpu()
    return agent


def _batch(agent: Agent, count: int, rng: np.random.Generator) -> Batch:
    envs = algorithms_for(agent.trained_on)[agent.algorithm].batch(agent.trained_on, count, rng)
    envs.observe_with(agent.observer)
    return envs


def _curve_line(agent: Agent, /) -> Line:
    """What `progress=True` shows: the latest point of the learning curve."""
    scores = "   ".join(f"{name} {values[-1]:.4g}" for name, values in agent.curve.items() if name != "steps")
    text = f"seed {agent.seed}   step {agent.steps:>9,} of {agent.settings.steps:,}   {scores}"
    return Line(text, len(agent.curve["steps"]) / agent.settings.points)


def _add_point(agent: Agent, learner: Learner, envs: Batch) -> None:
    """Score the present policy on `envs`, whose draws are the same at every point and teach it nothing."""
    if not all(weights.isfinite().all() for weights in agent.weights().values()):
        raise InputError(f"The weights overflowed by step {learner.steps:,}: lower the learning rates.")
    envs.reset()
    slots = []
    for _ in range(SCORE_WARM_UP + SCORE_SLOTS):
        learner.exploit(envs)
        slots.append({name: values.mean() for name, values in envs.measures().items()})
    point = {name: np.mean([slot[name] for slot in slots[SCORE_WARM_UP:]]) for name in slots[0]}
    agent.steps = learner.steps
    agent.refresh()
    for name, value in {"steps": learner.steps, **point}.items():
        agent.curve[name] = np.array([*agent.curve.get(name, ()), value])


def _resume(
    agent: Agent, learner: Learner, path: Path, header: dict[str, Any], arrays: dict[str, NDArray]
) -> None:
    earlier = _saved_agent(path, header, arrays)
    saved = _flat(earlier.identity())
    for (part, name), value in _flat(agent.identity()).items():
        if (found := saved.get((part, name))) != value:
            raise _another_run(path, f"its {name} is {found}, not {value}")
    mine, theirs = agent.observer, earlier.observer
    if (mine or theirs) and not (mine and theirs and mine.agrees_with(theirs)):
        raise _another_run(path, "its observe differs")
    agent.read(header, arrays)
    if "rng" in header:
        overwrite(named({"run": learner.state()}), _migrated(arrays, header["format_version"]))
        learner.envs.rng.bit_generator.state, learner.steps = header["rng"], agent.steps
    elif agent.steps + learner.round_steps <= agent.settings.steps:
        raise InputError(f"{path} is a snapshot of an unfinished run, without what it takes to go on.")


def _another_run(path: Path, difference: str) -> InputError:
    return InputError(f"{path} holds another run: {difference}. Delete it, or choose another file.")


def _saved_agent(path: Path, header: dict[str, Any], arrays: dict[str, NDArray]) -> Agent:
    try:
        return restore(header, arrays)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"Cannot go on from {path}: a part of it is missing or damaged ({error}).") from None


def _migrated(arrays: dict[str, NDArray], version: int) -> dict[str, NDArray]:
    """A checkpoint's arrays under today's names. Version 1 had no histories, which only `observe` reads."""
    if version > 1:
        return arrays
    for old, new in {".lanes.": ".envs.", ".contexts": ".sides", ".luck": ".variates"}.items():
        arrays = {name.replace(old, new): array for name, array in arrays.items()}
    sides = [name for name in arrays if name.endswith(".sides")]
    return arrays | {name.replace(".sides", ".histories"): np.zeros_like(arrays[name]) for name in sides}


def _flat(identity: dict[str, Any]) -> dict[tuple[str, str], Any]:
    """By part and name. A model's digest comes last, since its parameters say better how two runs differ."""
    run = json.loads(json.dumps(identity))
    parts = {
        "run": run,
        "parameters": run.pop("parameters"),
        "settings": run.pop("settings"),
        "tables": {"digest of tables": run.pop("digest", None)},
    }
    return {(part, name): value for part, values in parts.items() for name, value in values.items()}


def _device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(f"The device {name!r} cannot be used: {str(error).splitlines()[0]}") from None
