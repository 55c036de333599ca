"""PPO's actor in two stages: who retransmits, and then with which powers."""

import numpy as np
import torch
from torch import Tensor

from noma_aoi.core.batch import View
from noma_aoi.harq.coding import HarqCoding
from noma_aoi.learning.dueling import FORBIDDEN, LEAST_LOG
from noma_aoi.learning.harq.patterns import Patterns
from noma_aoi.learning.networks import Actor, Exploration, argmax, draw, mlp

# Log barriers, times the entropy's weight. A choice that is poor in most states may be the best in one.
PATTERN_BARRIER, POWER_BARRIER = 1.5, 0.2


class StagedActor(Actor):
    """Two short lists of logits cost far less than one over all actions, so a run sees more slots.

    A power vector's logit is its own output plus a quadratic in its levels, which like vectors share.
    """

    barred_patterns: Tensor  # [repeatable, pattern]
    barred_vectors: Tensor  # [pattern, vector]: a user who repeats must be served
    pattern_features: Tensor
    vector_features: Tensor

    def __init__(self, coding: HarqCoding, inputs: int, hidden: tuple[int, ...]) -> None:
        super().__init__()
        users, self.vectors, self.patterns = (
            coding.model.net.users,
            len(coding.model.powers),
            Patterns(coding, PATTERN_BARRIER),
        )
        features = torch.tensor(coding.action_features())
        levels, repeated = features[: self.vectors, :users], features[:: self.vectors, users:]
        buffers = {
            "barred_patterns": (self.patterns.shares == 0) * FORBIDDEN,
            "barred_vectors": torch.tensor(~coding.allowed[-1]).view(-1, self.vectors) * FORBIDDEN,
            "pattern_features": repeated.contiguous(),
            "vector_features": torch.hstack([levels, (levels**2 - 1) / 2]),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, False)
        self.first = mlp(inputs, hidden, 1 << users, 0.1)
        self.second = mlp(inputs + users, hidden, 2 * users + self.vectors, 0.1)

    def _pattern_logits(self, view: View) -> Tensor:
        return self.first(view["features"]) + self.barred_patterns.index_select(0, view["repeatable"])

    def _vector_logits(self, view: View, patterns: Tensor) -> Tensor:
        outputs = self.second(
            torch.hstack([view["features"], self.pattern_features.index_select(0, patterns)])
        )
        slopes, own = outputs.tensor_split([-self.vectors], 1)
        return torch.addmm(
            own + self.barred_vectors.index_select(0, patterns), slopes, self.vector_features.T
        )

    def best(self, view: View) -> Tensor:
        patterns = argmax(self._pattern_logits(view))
        return patterns * self.vectors + argmax(self._vector_logits(view, patterns))

    def sample(self, view: View, rng: np.random.Generator, noise: float) -> tuple[Tensor, Tensor]:
        patterns, pattern_logs = draw(self._pattern_logits(view), rng)
        vectors, vector_logs = draw(self._vector_logits(view, patterns), rng)
        return patterns * self.vectors + vectors, pattern_logs + vector_logs

    def likelihood(self, view: View, actions: Tensor, exploration: Exploration) -> tuple[Tensor, Tensor]:
        patterns, vectors = actions // self.vectors, actions % self.vectors
        by_pattern = self._pattern_logits(view).log_softmax(1).clamp(min=LEAST_LOG)
        by_vector = self._vector_logits(view, patterns).log_softmax(1).clamp(min=LEAST_LOG)
        logs = by_pattern.gather(1, patterns[:, None]) + by_vector.gather(1, vectors[:, None])
        pattern_chances = by_pattern.exp()
        entropy = -(pattern_chances * by_pattern).sum() - (by_vector.exp() * by_vector).sum()
        mixing = entropy + POWER_BARRIER * by_vector.sum() / self.vectors
        bonus = exploration.entropy * mixing + self.patterns.bonus(view, pattern_chances, exploration)
        return logs[:, 0], bonus / len(logs)
