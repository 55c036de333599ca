"""Every hyperparameter. A preset, kept beside its algorithm, changes some of these defaults.

An older file lacks a newer setting and is read with its default, which must therefore change nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from noma_aoi.core.errors import unknown
from noma_aoi.core.parameters import parameter, real, several, truth, whole

_SHARE, _POSITIVE, _WIDTHS = real(0, 1), real(0, 10, strict=True), several(whole(1, 4096))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What all learners have."""

    steps: int = parameter(whole(1), "Slots to learn from, over all copies.", 500_000)
    lanes: int = parameter(whole(1, 65_536), "Copies of the network in the batch of environments.", 64)
    episode: int = parameter(whole(1), "Slots after which a copy restarts. Targets still bootstrap.", 250)
    hidden: tuple[int, ...] = parameter(_WIDTHS, "The widths of the hidden layers.", (128, 128))
    learning_rate: float = parameter(_POSITIVE, "Adam's step size at the start.", 2e-3)
    anneal: bool = parameter(truth, "Lower the learning rates to zero over the run.", True)
    batch: int = parameter(whole(1, 2**20), "Transitions in one gradient step.", 256)
    discount: float = parameter(_SHARE, "The weight of the next slot's value.", 0.98)
    centred: bool = parameter(truth, "Subtract the mean reward, and scale values by the state's cost.", True)
    scale_margin: float = parameter(real(0.01, 1e6), "Slots of age that are added to that scale.", 1.0)
    structured: bool = parameter(truth, "Use networks shaped for the problem, not plain ones.", True)
    model_free: bool = parameter(truth, "Use none of the model's probabilities.", False)
    repeat_bonus: float = parameter(real(0), "The downlink's bonus for trying a retransmission.", 0.0)
    bonus_share: float = parameter(real(0, 1, strict=True), "The share of the run over which it fades.", 0.5)
    points: int = parameter(whole(1, 10_000), "Points on the learning curve; the run is saved at each.", 10)

    def __post_init__(self) -> None:
        for each in fields(self):
            object.__setattr__(self, each.name, each.metadata["check"](each.name, getattr(self, each.name)))

    def repeat_bonus_at(self, done: float) -> float:
        """When the share `done` of the run is over."""
        return self.repeat_bonus * max(1 - done / self.bonus_share, 0)

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        known = [each.name for each in fields(cls)]
        for name in values.keys() - set(known):
            raise unknown("setting", name, known)
        return cls(**values)


@dataclass(frozen=True, kw_only=True)
class DqnSettings(Settings):
    """After each slot of all copies, the DQN takes one gradient step."""

    replay: int = parameter(whole(1, 10**7), "Transitions that the replay buffer holds.", 100_000)
    warm_up: int = parameter(whole(0), "Steps before the first gradient step.", 1000)
    target_period: int = parameter(whole(1), "Gradient steps between copies to the target network.", 20)
    epsilon: float = parameter(_SHARE, "The chance of a random action at the start.", 1.0)
    epsilon_decay: float = parameter(_SHARE, "The factor by which that chance falls each step.", 0.99996)
    final_epsilon: float = parameter(_SHARE, "The least that it falls to.", 0.05)
    temperature: float = parameter(real(0), "Above 0, other actions follow a softmax of their values.", 0.0)
    cooling: float = parameter(_POSITIVE, "The factor by which the temperature falls over the run.", 0.15)
    by_user: bool = parameter(truth, "Learn each user's part of the value from that user's cost.", False)


@dataclass(frozen=True, kw_only=True)
class PpoSettings(Settings):
    update_period: int = parameter(whole(1, 10_000), "Slots of each copy between updates.", 32)
    epochs: int = parameter(whole(1, 1000), "Passes over the data of one update.", 4)
    clip: float = parameter(_POSITIVE, "How far the probability ratio may move from 1.", 0.2)
    critic_rate: float = parameter(_POSITIVE, "The critic's learning rate at the start.", 2e-3)
    trace: float = parameter(_SHARE, "Lambda of the advantage estimate; 0 looks one slot ahead.", 0.5)
    entropy: float = parameter(real(0), "The bonus for mixing discrete actions; it falls to zero.", 0.05)
    jolt: bool = parameter(truth, "Start each round with a slot of random actions, to break cycles.", False)
    staged: bool = parameter(truth, "On the downlink, choose retransmissions first, and then powers.", False)
    noise: float = parameter(_POSITIVE, "The spread of real actions at the start.", 0.8)
    final_noise: float = parameter(_POSITIVE, "Their spread at the end.", 0.3)


@dataclass(frozen=True, kw_only=True)
class HierarchySettings(PpoSettings):
    """The settings of the lower level, and those in which the upper one differs."""

    beam_period: int = parameter(whole(1, 10_000), "Slots of each copy between updates of the beams.", 2)
    beam_hidden: tuple[int, ...] = parameter(_WIDTHS, "The upper level's hidden layers.", (64, 64, 64))
    beam_rate: float = parameter(_POSITIVE, "Its learning rate at the start.", 2e-3)
    scaled_axes: bool = parameter(truth, "Shorten the beams' axes that carry more interference.", False)
    beam_noise: float = parameter(_POSITIVE, "The spread of its actions at the start.", 0.2)
    final_beam_noise: float = parameter(_POSITIVE, "Their spread at the end.", 0.02)

    @property
    def upper(self) -> PpoSettings:
        return replace(
            self,
            hidden=self.beam_hidden,
            learning_rate=self.beam_rate,
            noise=self.beam_noise,
            final_noise=self.final_beam_noise,
            # A user's own rate does not depend on earlier beams.
            discount=0 if self.structured else self.discount,
        )


NAMES = sorted({each.name for cls in (DqnSettings, HierarchySettings) for each in fields(cls)})
# Both papers' learners have plain networks, sampled targets and constant learning rates.
PLAIN = {"anneal": False, "centred": False, "structured": False, "model_free": True, "episode": 1000}
