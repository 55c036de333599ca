"""Channels with memory: each is good or bad, is seen before acting, and now and then flips."""

from dataclasses import dataclass
from itertools import product
from math import prod

import noma_aoi as na

RELIABILITY = {"good": 0.8, "bad": 0.2}


@dataclass(frozen=True, kw_only=True)
class Bursty(na.Model):
    flips: tuple[float, ...] = (0.1, 0.3)  # the chance that each user's channel flips after a slot

    @property
    def users(self):
        return len(self.flips)

    def start(self):
        return ("good",) * self.users  # the side state is each user's channel

    def actions(self, channels):
        return range(1, self.users + 1)  # whom to serve, counted from 1 as on the figure's axes

    def outcomes(self, channels, served):
        success = [0] * self.users
        success[served - 1] = RELIABILITY[channels[served - 1]]
        for after in product(RELIABILITY, repeat=self.users):
            moves = zip(channels, after, self.flips, strict=True)
            chance = prod(1 - flip if old == new else flip for old, new, flip in moves)
            yield na.Outcome(chance, after, success)


def best_channel(state):
    """A rule of thumb: serve the oldest user with a good channel, or else the oldest."""
    ranks = [(channel == "good", age) for channel, age in zip(state.side, state.ages, strict=True)]
    return ranks.index(max(ranks)) + 1


if __name__ == "__main__":
    best = na.solve(Bursty())
    for policy, name in (best_channel, "The rule of thumb"), ("max-weight", "Max-weight"):
        print(f"{name} is {na.validate(policy, best).gap:.1%} above the optimum of {best.aoi:.2f} slots.")

    state = na.ModelState(ages=(1, 1), side=("bad", "good"))  # the maps keep its side state
    left, right = na.plots.policy_maps("max-weight", best, state=state, max_age=16, fade=False)
    left.set_title("Optimal, when only user 2's channel is good")
    right.set_title("Max-weight, in the same channels")
    na.plots.save(left, "bursty.png")
