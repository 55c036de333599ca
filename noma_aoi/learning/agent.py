"""A learner's networks, the policy that they make, and their file."""

from collections.abc import Mapping
from copy import copy
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from noma_aoi.core.display import html_table
from noma_aoi.core.errors import InputError
from noma_aoi.core.observing import Observe, Observer
from noma_aoi.core.storage import write_archive
from noma_aoi.core.summaries import agent_rows
from noma_aoi.core.system import Network, Policy
from noma_aoi.core.writing import PathLike
from noma_aoi.learning.algorithm import one_copy
from noma_aoi.learning.algorithms import algorithm_name, algorithms_for
from noma_aoi.learning.learner import Live, named
from noma_aoi.learning.settings import Settings
from noma_aoi.learning.torch_state import use_torch_defaults
from noma_aoi.systems import network_in


class Encoding(NamedTuple):
    """A user's own encoding, and the states in which the observer's examples were taken."""

    observer: Observer
    states: dict[str, NDArray]

    @classmethod
    def of(cls, observe: Observe, net: Network) -> "Encoding":
        envs = one_copy(net)
        states = envs.example_states()
        return cls(envs.observer_for(observe, states), states)


class Agent:
    """A trained learner, as `train` returns it and `noma_aoi.load` reads it.

    Every tool takes it in place of a policy.

    Attributes
    ----------
    policy : Policy
        The action without exploration, as a function of the state of `net`.
    net : Network
        That is `trained_on`, with the learned beamformer if the agent has one.
    algorithm, settings, seed : str, Settings and int
        What decided the run.
    steps : int
        The slots that it has learned from.
    curve : dict of arrays
        Simulated scores along the run: "steps", "aoi" and, with learned beams, "throughput".
    """

    net: Network
    policy: Policy

    @use_torch_defaults()
    def __init__(
        self, net: Network, algorithm: str, settings: Settings, seed: int, encoding: Encoding | None = None
    ) -> None:
        self.trained_on, self.algorithm, self.settings, self.seed = net, algorithm, settings, seed
        self.steps, self.encoding = 0, encoding
        self.curve: dict[str, NDArray] = {}
        inputs = self.observer.size if self.observer else one_copy(net).feature_count
        self.networks = algorithms_for(net)[algorithm].networks(net, settings, inputs)
        self.refresh()

    @property
    def observer(self) -> Observer | None:
        return self.encoding.observer if self.encoding else None

    def with_observe(self, observe: Observe) -> "Agent":
        """This agent with its encoding restored. `observe` must give the numbers that it learned from."""
        if self.encoding is None:
            raise InputError("This agent learned without observe=, so leave it out.")
        observer = one_copy(self.trained_on).observer_for(observe, self.encoding.states)
        if not observer.agrees_with(self.encoding.observer):
            raise InputError("This agent learned with another observe: the same states give other numbers.")
        agent = copy(self)
        agent.encoding = self.encoding._replace(observer=observer)
        agent.refresh()
        return agent

    def refresh(self) -> None:
        """Make `net` and `policy` anew, since a network keeps what it worked out from learned beams."""
        self.net = algorithms_for(self.trained_on)[self.algorithm].acts_on(self.trained_on, self.networks)
        self.policy = self.net.system.learned_policy(self.networks["actor"].act, self.observer)

    def __repr__(self) -> str:
        return f"Agent({self.algorithm} on {self.net.name}, seed {self.seed}, {self.steps:,} steps)"

    def _repr_html_(self) -> str:
        return html_table(f"Agent for {self.trained_on!r}", agent_rows(self))

    def identity(self) -> dict[str, Any]:
        """All that decides a run."""
        run = {"algorithm": self.algorithm, "seed": self.seed, "settings": asdict(self.settings)}
        return self.trained_on.file_header() | run

    def weights(self) -> Live:
        return named({"weights": nn.ModuleDict(self.networks).state_dict()})

    def save(self, path: PathLike) -> None:
        """Write arrays and JSON to one .npz file, atomically. `noma_aoi.load` reads it."""
        self.write(path, {}, {})

    def write(self, path: PathLike, header: Mapping[str, Any], arrays: Live) -> None:
        """As `save`, with more in the file."""
        live = self.weights() | named({"curve": self.curve}) | arrays
        plain = {name: torch.as_tensor(array).cpu().numpy() for name, array in live.items()}
        if self.encoding:
            plain |= named({"examples": self.encoding.states | {"features": self.encoding.observer.examples}})
        plain |= self.trained_on.file_arrays()
        write_archive(path, "agent", {**self.identity(), "steps": self.steps, **header}, plain)

    def read(self, header: Mapping[str, Any], arrays: Mapping[str, NDArray]) -> None:
        overwrite(self.weights(), arrays)
        self.steps = header["steps"]
        self.curve = _part(arrays, "curve")


@use_torch_defaults()
def restore(header: dict[str, Any], arrays: Mapping[str, NDArray]) -> Agent:
    """The agent in a file, on the CPU. A setting that is newer than the file has its class's default."""
    net = network_in(header, arrays)
    algorithm = algorithm_name(net, header["algorithm"])
    settings = algorithms_for(net)[algorithm].settings.from_values(header["settings"])
    examples = _part(arrays, "examples")
    encoding = Encoding(Observer(None, examples.pop("features")), examples) if examples else None
    with torch.random.fork_rng(devices=()):
        agent = Agent(net, algorithm, settings, header["seed"], encoding)
    agent.read(header, arrays)
    return agent


def _part(arrays: Mapping[str, NDArray], part: str) -> dict[str, NDArray]:
    """The inverse of `named`, for one part."""
    prefix = f"{part}."
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def overwrite(live: Live, arrays: Mapping[str, NDArray]) -> None:
    """Copy saved arrays into the live arrays and tensors of the same names."""
    for name, array in live.items():
        target, saved = torch.as_tensor(array), arrays.get(name)
        if saved is None or saved.shape != target.shape or not np.isfinite(saved).all():
            raise InputError(f"the agent's {name} is missing or damaged.")
        target.copy_(torch.as_tensor(saved))
