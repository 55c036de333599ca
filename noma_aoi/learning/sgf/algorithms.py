"""The uplink's PPO for access, and its hierarchy for beams and access."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noma_aoi.core.system import Network
from noma_aoi.learning.algorithm import Algorithm
from noma_aoi.learning.networks import Actor, Gaussian
from noma_aoi.learning.ppo import PpoLearner
from noma_aoi.learning.settings import PLAIN, HierarchySettings, PpoSettings
from noma_aoi.learning.sgf.beams import FrameActor, MatrixActor
from noma_aoi.learning.sgf.hierarchy import Hierarchy
from noma_aoi.sgf.beam_batch import BeamBatch
from noma_aoi.sgf.network import SgfNetwork

PAPER_PPO = PLAIN | {
    "discount": 0.99, "learning_rate": 3e-4, "critic_rate": 1e-3, "clip": 0.1, "epochs": 5, "trace": 0,
    "steps": 500_000, "lanes": 64, "update_period": 32, "batch": 256, "hidden": (64, 64), "entropy": 0,
}  # fmt: skip
_PAPER_BEAMS = {"beam_period": 64, "beam_hidden": (128, 128), "beam_rate": 3e-4, "final_beam_noise": 0.05}
_ACCESS = {
    "steps": 1_500_000, "lanes": 256, "update_period": 12, "epochs": 2, "batch": 512, "hidden": (64, 64),
    "trace": 0.2, "learning_rate": 4e-3, "critic_rate": 4e-3, "final_noise": 0.15,
}  # fmt: skip
_HIERARCHY = _ACCESS | {"steps": 500_000, "scaled_axes": True}


class AccessActor(Gaussian):
    """The output is a logit, stretched so that a probability of exactly 1 is within reach."""

    def decode(self, outputs: NDArray) -> NDArray:
        return np.minimum(1.1 * np.tanh(outputs / 2) + 0.1, 1)


class AccessAlgorithm(Algorithm):
    def networks(self, net: Network, settings: Any, inputs: int) -> dict[str, Actor]:
        return {"actor": AccessActor(inputs, settings.hidden, 1)}


class HierarchyAlgorithm(AccessAlgorithm):
    def networks(self, net: Any, settings: HierarchySettings, inputs: int) -> dict[str, Actor]:
        hidden = settings.beam_hidden
        beams = (
            FrameActor(net, hidden, settings.scaled_axes) if settings.structured else MatrixActor(net, hidden)
        )
        return super().networks(net, settings, inputs) | {"beams": beams}

    def batch(self, net: SgfNetwork, count: int, rng: np.random.Generator) -> BeamBatch:
        return BeamBatch(net, count, rng)

    def learns_on(self, net: SgfNetwork) -> Network:
        """A beamformer that is a function is about to be replaced, and a file cannot hold it."""
        return net.replace(beamformer="max-budget") if callable(net.beamformer) else net

    def acts_on(self, net: Network, networks: Mapping[str, Any]) -> Network:
        return net.replace(beamformer=networks["beams"].beamformer)


SGF_ALGORITHMS = {
    "ppo": AccessAlgorithm(PpoLearner, PpoSettings, {"default": _ACCESS, "paper": PAPER_PPO}),
    "hierarchical": HierarchyAlgorithm(
        Hierarchy,
        HierarchySettings,
        {"default": _HIERARCHY, "paper": PAPER_PPO | _PAPER_BEAMS},
    ),
}
