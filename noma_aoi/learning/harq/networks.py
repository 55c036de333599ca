"""Networks that score the downlink's actions: as values for the DQN, and as logits for PPO."""

import numpy as np
import torch
from torch import Tensor, nn

from noma_aoi.core.batch import View
from noma_aoi.harq.coding import HarqCoding
from noma_aoi.learning.dueling import FORBIDDEN, Dueling, PlainDueling
from noma_aoi.learning.harq.patterns import Patterns
from noma_aoi.learning.networks import Exploration, mlp

ACTION_RANK, GAIN_RANK = 32, 8  # learned features of an action: for its advantage, and for a delivery's gain
GAIN_CONSTANT = 3.0  # the last of the second kind, which carries the gain that all actions share
USER_RANK = 16  # learned features of an action, where each user has a part of the advantage
PATTERN_BARRIER = 0.4  # times the entropy's weight
EMBEDDING_WIDTH = 64  # of the hidden layer that makes those features


class HarqDueling(Dueling):
    """Knows which actions the downlink forbids, and explores its patterns of retransmission."""

    barred: Tensor  # [repeatable, action]
    action_repeats: Tensor  # how many packets each action repeats

    def know_actions(self, coding: HarqCoding) -> None:
        self.patterns = Patterns(coding, PATTERN_BARRIER)
        self.register_buffer("barred", torch.tensor(~coding.allowed) * FORBIDDEN, False)
        repeats = self.patterns.repeats.repeat_interleave(len(coding.model.powers))
        self.register_buffer("action_repeats", repeats, False)

    def penalties(self, view: View) -> Tensor:
        return self.barred.index_select(0, view["repeatable"])

    def explored_scores(self, view: View, repeat_bonus: float) -> Tensor:
        return self(view).add_(self.action_repeats, alpha=repeat_bonus)

    def bonus(self, view: View, chances: Tensor, logs: Tensor, exploration: Exploration) -> Tensor:
        by_pattern = chances.view(len(logs), len(self.patterns.repeats), -1).sum(2)
        entropy_bonus = super().bonus(view, chances, logs, exploration)
        return entropy_bonus + self.patterns.bonus(view, by_pattern, exploration)


class PlainHarqDueling(HarqDueling, PlainDueling):
    """The paper's network: an output for each action."""

    def __init__(self, coding: HarqCoding, inputs: int, hidden: tuple[int, ...], parts: int) -> None:
        super().__init__(inputs, hidden, coding.action_count, parts)
        self.know_actions(coding)


class DuelingByUser(HarqDueling):
    """Each user's part of the advantage is linear in learned features of the action, which they share."""

    action_features: Tensor

    def __init__(self, coding: HarqCoding, inputs: int, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.know_actions(coding)
        self.users = coding.model.net.users
        self.trunk = mlp(inputs, hidden, self.users * (USER_RANK + 1), 0.1)
        self.embed = mlp(2 * self.users, (EMBEDDING_WIDTH,), USER_RANK, 0.5)
        self.register_buffer("action_features", torch.tensor(coding.action_features()), False)

    def _parts(self, view: View) -> tuple[Tensor, Tensor]:
        """Slopes by state and user, and the features by action. The last is 1, for the state's value."""
        slopes = self.trunk(view["features"]).unflatten(1, (self.users, -1))
        learned = self.embed(self.action_features)
        return slopes, nn.functional.pad(learned - learned.mean(0), (0, 1), value=1.0)

    def forward(self, view: View) -> Tensor:
        slopes, features = self._parts(view)
        return self.penalties(view).addmm_(slopes.sum(1), features.T)

    def value(self, view: View, actions: Tensor, variates: Tensor | None = None) -> Tensor:
        slopes, features = self._parts(view)
        return (slopes * features.index_select(0, actions)[:, None]).sum(2)


class FactoredDueling(HarqDueling):
    """The advantage is linear in learned features of the action, so that like actions share their data.

    With `chances`, it also learns what each user's delivery gains, and weighs that by the model's chance
    of the delivery.
    """

    action_features: Tensor
    set_of: Tensor
    success: Tensor  # a row for each action set and user, a column for each power vector
    user_numbers: Tensor

    def __init__(self, coding: HarqCoding, inputs: int, hidden: tuple[int, ...], chances: bool) -> None:
        super().__init__()
        self.know_actions(coding)
        self.users, self.chances = coding.model.net.users, chances
        self.sizes = [1, ACTION_RANK, self.users * GAIN_RANK if chances else 0]
        self.trunk = mlp(inputs, hidden, sum(self.sizes), 0.1)
        self.embed = mlp(2 * self.users, (EMBEDDING_WIDTH,), ACTION_RANK + GAIN_RANK - 1, 0.5)
        self.register_buffer("action_features", torch.tensor(coding.action_features()), False)
        if chances:
            success = coding.model.tables.delivery_chances.astype(np.float32)[coding.state_action_of]
            self.register_buffer("success", torch.tensor(success).transpose(1, 2).flatten(0, 1), False)
            self.register_buffer("set_of", torch.tensor(coding.set_of * self.users), False)
            self.register_buffer("user_numbers", torch.arange(self.users), False)

    def _parts(self, view: View) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """The state's value, slopes and gains, and the features of actions that the last two multiply."""
        value, slopes, gains = self.trunk(view["features"]).split(self.sizes, 1)
        learned = self.embed(self.action_features)
        learned = learned - learned.mean(0)
        for_gains = nn.functional.pad(learned[:, ACTION_RANK:], (0, 1), value=GAIN_CONSTANT)
        return value, slopes, gains, learned[:, :ACTION_RANK], for_gains

    def forward(self, view: View) -> Tensor:
        value, slopes, gains, for_slopes, for_gains = self._parts(view)
        scores = torch.addmm(self.penalties(view), slopes, for_slopes.T) + value
        if not self.chances:
            return scores
        rows = self.set_of[view["sides"]][:, None, :] + self.user_numbers[:, None]
        success = self.success.index_select(0, rows.flatten()).view(len(scores), self.users, -1)
        return scores + ((gains.reshape(-1, GAIN_RANK) @ for_gains.T).view_as(success) * success).sum(1)

    def value(self, view: View, actions: Tensor, variates: Tensor | None = None) -> Tensor:
        value, slopes, gains, for_slopes, for_gains = self._parts(view)
        scores = value + (slopes * for_slopes.index_select(0, actions)).sum(1, keepdim=True)
        if not self.chances:
            return scores
        repeats, vectors = actions // self.success.shape[1], actions % self.success.shape[1]
        rows = self.set_of[view["sides"], repeats][:, None] + self.user_numbers
        success = self.success[rows, vectors[:, None]]
        gains = gains.unflatten(1, (self.users, GAIN_RANK)) * for_gains.index_select(0, actions)[:, None]
        delivered = success if variates is None else success + variates
        return scores + (gains.sum(2) * delivered).sum(1, keepdim=True)
