"""Two PPO learners on one uplink: the upper forms the beams, and the lower sets the access probability."""

from math import lcm
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noma_aoi.core.batch import View
from noma_aoi.learning.learner import Live, named
from noma_aoi.learning.networks import Actor
from noma_aoi.learning.ppo import Ppo, PpoLearner
from noma_aoi.learning.settings import HierarchySettings
from noma_aoi.learning.sgf.beams import BeamActor
from noma_aoi.sgf.beam_batch import BeamBatch
from noma_aoi.sgf.physical import Slots


class Hierarchy(PpoLearner):
    """If `structured`, each beam is rewarded by its interference budget, and otherwise all by the throughput.

    Unless `model_free`, the reward that the unperturbed beam would have had takes the place of a critic.
    """

    envs: BeamBatch
    settings: HierarchySettings

    def __init__(self, envs: BeamBatch, settings: HierarchySettings, access: Actor, beams: BeamActor) -> None:
        super().__init__(envs, settings, access)
        self.beams, self.compares = beams, settings.structured and not settings.model_free
        inputs = beams.observe(envs.channels)[0]["features"].shape[1]
        self.upper = Ppo(beams, settings.upper, envs.rng, None if self.compares else inputs)

    @property
    def round_slots(self) -> int:
        return lcm(self.settings.update_period, self.settings.beam_period)

    def learn(self) -> None:
        envs, settings = self.envs, self.settings
        view, frames = self._channels()
        for slot in range(1, self.round_slots + 1):
            actions = self.upper.act(view, self.done)
            rewards = _beam_rewards(envs.aim(self.beams.beams(frames, actions)))
            if self.compares:
                rewards -= _beam_rewards(envs.received(self.beams.beams(frames, self.beams.act(view))))
            self.explore()
            self.upper.record(rewards.ravel() if settings.structured else envs.throughputs())
            view, frames = self._channels()
            if slot % settings.update_period == 0:
                # The last ladders stand in for the next, which are like them.
                self.ppo.update(self.view(), self.done)
            if slot % settings.beam_period == 0:
                self.upper.update(view, self.done)

    def _channels(self) -> tuple[View, NDArray]:
        view, frames = self.beams.observe(self.envs.channels)
        return view | {"scales": np.ones(len(view["features"]), np.float32)}, frames

    def exploit(self, envs: Any) -> None:
        envs.aim(self.beams.beamformer(envs.channels))
        super().exploit(envs)

    def state(self) -> Live:
        return super().state() | named({"upper": self.upper.state()})


def _beam_rewards(slots: Slots) -> NDArray:
    """A budget decides the ladder. It spans many decades on both sides of 0, which arcsinh tames."""
    return np.arcsinh(slots.budgets)
