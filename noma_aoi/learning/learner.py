"""What the learners share: a batch of environments, an optimiser, and a state that can be saved."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from noma_aoi.core.batch import Batch, View
from noma_aoi.learning.networks import Actor
from noma_aoi.learning.settings import Settings

Live = dict[str, Any]  # arrays and tensors by name, which loading overwrites in place
ADAM_DECAYS = 0.9, 0.99  # the second is below the usual 0.999, since the targets keep moving
MAX_GRADIENT_NORM = 1.0  # so that one starved user cannot wreck the weights


class Learner(ABC):
    """Learns in rounds. Between two, `state`, `steps` and the batch's generator fix all that follows."""

    settings: Settings

    def __init__(self, envs: Batch, settings: Settings, actor: Actor) -> None:
        self.envs, self.settings, self.actor, self.steps = envs, settings, actor, 0

    @property
    @abstractmethod
    def round_slots(self) -> int:
        """The slots of each copy in one round."""

    @abstractmethod
    def learn(self) -> None:
        """Play one round and learn from it."""

    @abstractmethod
    def state(self) -> Live: ...

    def advance(self) -> None:
        if self.steps // self.envs.count % self.settings.episode < self.round_slots:
            self.envs.reset()
        self.learn()
        self.steps += self.round_steps

    def exploit(self, envs: Batch) -> None:
        """Play one slot of other environments without exploring or learning."""
        envs.play(self.actor.act(envs.view()))

    @property
    def round_steps(self) -> int:
        return self.round_slots * self.envs.count

    @property
    def done(self) -> float:
        """The share of the run that is over."""
        return self.steps / self.settings.steps

    def value_scales(self, ages: NDArray | None = None) -> NDArray:
        """The unit of the values in each state."""
        scales = self.envs.value_scales(ages, self.settings.scale_margin)
        return scales if self.settings.centred else np.ones_like(scales)


class Optimiser:
    """Adam on one network, with its gradient's norm limited."""

    def __init__(self, network: nn.Module, rate: float, anneal: bool) -> None:
        self.network, self.rate, self.anneal = network, rate, anneal
        self.parameters = list(network.parameters())
        self.adam = torch.optim.Adam(self.parameters, rate, ADAM_DECAYS, fused=True)
        for each in self.parameters:  # Adam would make these at its first step, too late to load them
            moments = {name: torch.zeros_like(each) for name in ("exp_avg", "exp_avg_sq")}
            self.adam.state[each] = {"step": each.new_zeros(()), **moments}

    def descend(self, loss: Tensor, done: float) -> None:
        self.adam.param_groups[0]["lr"] = self.rate * (1 - done) if self.anneal else self.rate
        self.adam.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM, foreach=True)
        self.adam.step()

    def state(self) -> Live:
        moments = {str(number): self.adam.state[each] for number, each in enumerate(self.parameters)}
        return named({"network": self.network.state_dict(), **moments})


def mean_error(errors: Tensor, scales: Tensor) -> Tensor:
    """The reward that, taken from every slot, best explains these temporal-difference errors."""
    weights = scales**-2
    return (errors * weights).sum(0) / weights.sum()


def rows(view: View, index: Tensor) -> View:
    return {name: tensor.index_select(0, index) for name, tensor in view.items()}


def joined(views: Iterable[View]) -> View:
    views = list(views)
    return {name: torch.cat([view[name] for view in views]) for name in views[0]}


def named(parts: Mapping[str, Mapping[str, Any]]) -> Live:
    """All arrays under the keys "PART.NAME", which are those of the saved file."""
    return {f"{part}.{name}": array for part, arrays in parts.items() for name, array in arrays.items()}
