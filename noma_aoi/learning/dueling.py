"""Networks that score numbered actions: as values for the DQN, and as logits for PPO."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from noma_aoi.core.batch import View
from noma_aoi.learning.networks import Actor, Exploration, argmax, draw, mlp

FORBIDDEN = -1e30  # added to the score of an action that is not allowed
LEAST_LOG = -30  # of a chance within a bonus, which keeps forbidden actions from making it infinite


class Dueling(Actor):
    """`forward` scores every action, far below the rest where it is not allowed.

    A score is the state's value plus the action's advantage, whose mean over actions is zero.
    """

    def penalties(self, view: View) -> Tensor:
        """`FORBIDDEN` or 0, as (states, actions)."""
        return torch.where(view["allowed"], 0, FORBIDDEN)

    def best(self, view: View) -> Tensor:
        return argmax(self(view))

    def explored_scores(self, view: View, repeat_bonus: float) -> Tensor:
        """The scores by which the DQN explores. Only the downlink has retransmissions to give a bonus."""
        return self(view)

    def sample(self, view: View, rng: np.random.Generator, noise: float) -> tuple[Tensor, Tensor]:
        return draw(self(view), rng)

    def likelihood(self, view: View, actions: Tensor, exploration: Exploration) -> tuple[Tensor, Tensor]:
        logs = self(view).log_softmax(1)
        bounded = logs.clamp(min=LEAST_LOG)
        bonus = self.bonus(view, bounded.exp(), bounded, exploration)
        return logs.gather(1, actions[:, None])[:, 0], bonus / len(logs)

    def bonus(self, view: View, chances: Tensor, logs: Tensor, exploration: Exploration) -> Tensor:
        """For exploring, summed over the states: the weighted entropy."""
        return -exploration.entropy * (chances * logs).sum()

    @abstractmethod
    def value(self, view: View, actions: Tensor, variates: Tensor | None = None) -> Tensor:
        """The score of one action in each state, as (states, parts): one part, or one for each user.

        With the control `variates`, it is the score given who was delivered.
        """


class PlainDueling(Dueling):
    """An output for each action, in each of the `parts` of a score."""

    def __init__(self, inputs: int, hidden: tuple[int, ...], actions: int, parts: int = 1) -> None:
        super().__init__()
        self.parts, self.trunk = parts, mlp(inputs, hidden, parts * (1 + actions), 0.1)

    def _scores(self, view: View) -> Tensor:
        """As (states, parts, actions)."""
        outputs = self.trunk(view["features"]).unflatten(1, (self.parts, -1))
        value, advantages = outputs[:, :, :1], outputs[:, :, 1:]
        return advantages + (value - advantages.mean(2, keepdim=True))

    def forward(self, view: View) -> Tensor:
        return self._scores(view).sum(1) + self.penalties(view)

    def value(self, view: View, actions: Tensor, variates: Tensor | None = None) -> Tensor:
        return self._scores(view).take_along_dim(actions[:, None, None], 2)[:, :, 0]
