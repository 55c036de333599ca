"""What `train` needs to know of an algorithm. As it stands, it suits any system."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from noma_aoi.core.batch import Batch
from noma_aoi.core.parameters import choice
from noma_aoi.core.system import Network
from noma_aoi.learning.dueling import PlainDueling
from noma_aoi.learning.learner import Learner
from noma_aoi.learning.networks import Actor, Gaussian
from noma_aoi.learning.settings import DqnSettings, Settings


def one_copy(net: Network) -> Batch:
    return net.system.batch(1, np.random.default_rng(0))


def value_parts(net: Network, settings: Settings) -> int:
    return net.users if isinstance(settings, DqnSettings) and settings.by_user else 1


@dataclass(frozen=True)
class Algorithm:
    """A subclass may bring neural networks and environments that are shaped for its system."""

    learner: Callable[..., Learner]  # takes the batch, the settings and each neural network
    settings: type[Settings]
    presets: Mapping[str, Mapping[str, Any]]  # each one's changes to the settings
    model_free: Mapping[str, Any] | None = None  # replaces the default preset, if that needs the model

    def preset_name(self, given: str) -> str:
        """In its normal form."""
        return choice(*self.presets)("preset", given)

    def networks(self, net: Network, settings: Any, inputs: int) -> dict[str, Actor]:
        """New neural networks by name. The first, "actor", reads `inputs` features and makes the policy."""
        envs = one_copy(net)
        if envs.action_count is None:
            return {"actor": Gaussian(inputs, settings.hidden, envs.action_size)}
        return {"actor": PlainDueling(inputs, settings.hidden, envs.action_count, value_parts(net, settings))}

    def batch(self, net: Any, count: int, rng: np.random.Generator) -> Batch:
        return net.system.batch(count, rng)

    def learns_on(self, net: Any) -> Network:
        """`net` without what the algorithm is about to replace."""
        return net

    def acts_on(self, net: Network, networks: Mapping[str, Any]) -> Network:
        """`net` with any parameters that the `networks` have learned."""
        return net
