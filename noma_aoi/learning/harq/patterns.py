"""Patterns of retransmission: who repeats a packet, as a bit for each user."""

import torch
from torch import Tensor, nn

from noma_aoi.core.batch import View
from noma_aoi.harq.coding import HarqCoding
from noma_aoi.learning.networks import Exploration


class Patterns(nn.Module):
    """Good policies are cycles of new and repeated packets, and a learner stays in the first that it finds.

    A bonus for repeats holds each copy in the cycle that a random action put it in, until every cycle has
    good powers and a true value.
    """

    shares: Tensor  # [repeatable, pattern]: an even share for those allowed
    repeats: Tensor  # by pattern: how many bits are set

    def __init__(self, coding: HarqCoding, barrier: float) -> None:
        """`barrier` weighs a log barrier, which keeps alive the patterns that lead to other cycles."""
        super().__init__()
        self.barrier, count = barrier, len(coding.allowed)
        allowed = torch.tensor(coding.allowed.reshape(count, count, -1).any(2))
        self.register_buffer("shares", allowed / allowed.sum(1, keepdim=True), False)
        self.register_buffer(
            "repeats", torch.tensor([float(bits.bit_count()) for bits in range(count)]), False
        )

    def bonus(self, view: View, chances: Tensor, exploration: Exploration) -> Tensor:
        """PPO's, summed over the states, given the `chances` of each pattern."""
        barrier = (self.shares.index_select(0, view["repeatable"]) * chances.log()).sum()
        return (
            exploration.entropy * self.barrier * barrier
            + exploration.repeat_bonus * (chances @ self.repeats).sum()
        )
