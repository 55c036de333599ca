"""The downlink on real fades: one fade decides all of a user's SIC steps, and stays in its buffer."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.tables import Outcomes
from aoi_solvers.decomposition.greedy import Savings
from aoi_solvers.jit import jit
from noma_aoi.harq.channel import combined, compiled_sinr, fading_of, mean_snrs
from noma_aoi.harq.curve import CurveTables, curve_tables, read_curve
from noma_aoi.harq.model import HarqModel
from noma_aoi.harq.parameters import HarqParameters
from noma_aoi.harq.powers import nearest_first, weaker_and_stronger
from noma_aoi.link.decoding import interference
from noma_aoi.model.policies import ModelPolicy
from noma_aoi.model.simulator import Lookup, ModelRun, RunState, begin_slot, end_slot

FADE = 2  # which of a user's draws in a slot gives its fade


class Link(NamedTuple):
    snrs: NDArray  # by user
    order: NDArray  # the users, nearest first
    levels: NDArray  # (vectors, users)
    disturbing: NDArray  # (vectors, users)
    curves: CurveTables
    incremental: bool
    gathered: NDArray  # (users, messages): each packet's SINR over its rounds; this is the link's state


class LinkRun(ModelRun):
    """The model's run, with each slot's chances of success taken from drawn fades."""

    draws_for_each_user = 3

    def __init__(self, model: HarqModel, policy: ModelPolicy, rng: np.random.Generator) -> None:
        super().__init__(policy, rng)
        self._link, self._fading = make_link(model.net, model.powers.levels), fading_of(model.net)
        self._vectors, self._success = model.action_vectors, np.empty(model.net.users)

    def channels(self, user_draws: NDArray) -> NDArray:
        """A gain for each slot and user. Only Rayleigh's quantiles are quick; other gains are drawn anew."""
        draws = user_draws[:, FADE]
        if self._fading.is_rayleigh:
            return -np.log1p(-draws)[..., None]
        return self._fading.sample(self._rng, (*draws.shape, 1))

    def run_compiled(
        self,
        lookup: Lookup | None,
        savings: Savings | None,
        slot_draws: NDArray,
        user_draws: NDArray,
        trace: NDArray,
    ) -> None:
        tables = self.model.tables
        _run(
            self._link, self._vectors, tables.choices.delivered_age, self.channels(user_draws),
            self._success, tables.outcomes, lookup, savings, self.state, slot_draws, user_draws, trace,
        )  # fmt: skip

    def success(self, action: int, outcome: int, channel: NDArray) -> NDArray:
        tables = self.model.tables
        rounds = tables.choices.delivered_age[tables.outcomes.next_side.item(outcome)]
        receive(self._link, self._vectors.item(action), rounds, channel, self._success)
        return self._success


def make_link(net: HarqParameters, levels: NDArray) -> Link:
    return Link(
        mean_snrs(net),
        np.array(nearest_first(net)),
        levels.astype(float),
        interference(*weaker_and_stronger(net, levels), net.sic_residual).astype(float),
        curve_tables(net),
        net.combining == "ir",
        np.zeros((net.users, net.users)),
    )


@jit(allocates=False)
def _run(
    link: Link, vectors: NDArray, side_rounds: NDArray, gains: NDArray, success: NDArray,
    outcomes: Outcomes, lookup: Lookup | None, savings: Savings | None, state: RunState,
    slot_draws: NDArray, user_draws: NDArray, trace: NDArray,
) -> None:  # fmt: skip
    for slot in range(len(trace)):
        action = begin_slot(outcomes, lookup, savings, state, slot_draws[slot])  # also its outcome's number
        receive(link, vectors[action], side_rounds[outcomes.next_side[action]], gains[slot], success)
        end_slot(outcomes, lookup, state, action, success, user_draws[slot], trace[slot])


@jit(allocates=False, forceinline=True)
def receive(link: Link, vector: int, rounds: NDArray, gains: NDArray, success: NDArray) -> None:
    """Combine one slot's signals, and set each user's chance of decoding.

    `gains` has a row for each user: one gain for all messages, or one for each.
    """
    for place in range(len(rounds)):
        user = link.order[place]
        success[user] = rounds[user] > 0
        for message in link.order[place:]:
            if rounds[message]:
                snr = gains[user, min(message, gains.shape[1] - 1)] * link.snrs[user]
                sinr = compiled_sinr(link.levels[vector, message], link.disturbing[vector, message], snr)
                if rounds[message] > 1:
                    sinr = combined(link.gathered[user, message], sinr, link.incremental)
                link.gathered[user, message] = sinr
                success[user] *= read_curve(link.curves, message, sinr)
