"""The downlink as a learner's observations and numbered actions."""

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.tables import MAX_JOINT_USERS, undelivered_users
from aoi_solvers.jit import jit
from noma_aoi.core.batch import View
from noma_aoi.core.errors import TooLarge
from noma_aoi.harq.model import HarqModel
from noma_aoi.model.batch import Coding, write_age_features

MAX_ACTIONS = 50_000
MAX_ENTRIES = 1e8  # of a table over patterns of retransmission
AGE_FEATURES = 3  # for each user: the log of its age, its age over the mean, and whether it is undelivered
LEAST_SPREAD = 0.1  # added to a standard deviation, so that nearly equal levels are not blown up


class HarqCoding(Coding):
    """A view's "repeatable" has a bit for each user whose packet may be sent again.

    A retransmission that is not allowed becomes a new packet.
    """

    model: HarqModel

    def __init__(self, model: HarqModel) -> None:
        super().__init__(model)
        users, choices = model.net.users, model.tables.choices
        self.action_count, self.rounds = model.action_count, choices.delivered_age
        if users > MAX_JOINT_USERS:
            raise TooLarge(f"Learners take a downlink of at most {MAX_JOINT_USERS} users, not {users}.")
        if self.action_count > MAX_ACTIONS or max(self.action_count, len(self.rounds)) << users > MAX_ENTRIES:
            raise TooLarge(
                f"{self.action_count:,} actions for {users} users are too many to learn. "
                "Reduce the users, power_levels or max_rounds."
            )
        self.after_nack = model.net.scheme == "after-nack"
        self.served = (model.powers.levels > 0) @ (1 << np.arange(users))  # by power vector

        offering = np.arange(len(self.rounds)).repeat(np.diff(choices.offer_start))
        self.set_of = np.zeros((len(self.rounds), 1 << users), np.int64)  # by side state and repeats
        self.set_of[offering, model.set_repeats[choices.offer_set]] = choices.offer_set
        self.repeatable = model.set_repeats[choices.offer_set[choices.offer_start[1:] - 1]]  # the last offer
        sets = np.arange(len(model.set_repeats))
        self.state_action_of = np.zeros((len(sets), len(self.served)), np.int64)  # by set and power vector
        self.state_action_of[sets.repeat(np.diff(choices.set_start)), model.action_vectors] = np.arange(
            model.tables.state_actions
        )

        repeats, vectors = model.split_action(np.arange(self.action_count))
        never = np.where(repeats & ~self.served[vectors], 1 << users, 0)  # nobody unserved can be repeated
        small = np.min_scalar_type(1 << users)
        needs, repeatable = (repeats | never).astype(small), np.arange(1 << users, dtype=small)
        self.allowed = needs & ~repeatable[:, None] == 0  # by the bits of "repeatable", and action
        self._side_features = _side_features(model)
        self.feature_count = AGE_FEATURES * users + self._side_features.shape[1]

    def view(self, sides: NDArray, ages: NDArray) -> View:
        features, repeatable = _observe(
            self._side_features, self.rounds, self.repeatable, self.after_nack, self.age_cap, sides, ages
        )
        return {"features": features, "sides": sides, "repeatable": repeatable}

    def masks(self, view: View) -> NDArray:
        return self.allowed.take(view["repeatable"], 0)

    def state_actions(self, sides: NDArray, ages: NDArray, actions: NDArray) -> NDArray:
        return _state_actions(
            self.set_of, self.state_action_of, self.served, self.rounds, self.repeatable, self.after_nack,
            sides, ages, actions,
        )  # fmt: skip

    def action_features(self) -> NDArray:
        """For each action: each user's standardised log level, and then 1 if it is repeated, or else -1."""
        repeats, vectors = self.model.split_action(np.arange(self.action_count))
        levels = np.log1p(self.model.powers.levels[vectors])
        repeated = repeats[:, None] >> np.arange(self.model.net.users) & 1
        return np.hstack([_standardised(levels), 2.0 * repeated - 1]).astype(np.float32)


def _standardised(values: NDArray) -> NDArray:
    return (values - values.mean(0)) / (values.std(0) + LEAST_SPREAD)


def _side_features(model: HarqModel) -> NDArray:
    """For each user: its round, whether it can be repeated, and the levels of each round that is kept."""
    users, kept = model.net.users, model.net.max_rounds - 1
    # A round has the user's own level, then that of nearer users, then that of farther ones if it tells more.
    width = 3 if model.powers.residual_splits_sides else 2
    features = np.zeros((len(model.sides), users, 2 + width * kept), np.float32)
    packets = model.packets.unspent
    by_packet = np.zeros((len(packets.items) + 1, features.shape[2]), np.float32)
    by_packet[-1, 0] = model.net.max_rounds  # for spent ones
    for row, packet in enumerate(packets.items):
        levels = [np.log1p(level) for sent in reversed(packet) for level in sent[:width]]
        by_packet[row, : 2 + len(levels)] = len(packet), bool(packet), *levels
    for user, places in enumerate(packets.places):
        features[:, user] = by_packet[np.append(places, -1)[model.sides[:, user]]]
    for user in range(users):  # a user's levels differ little, so spread them over the range
        for column in range(2, features.shape[2]):
            own_level = column - (column - 2) % width
            values, chosen = features[:, user, column], features[:, user, own_level] > 0
            if chosen.any():
                values[chosen] = _standardised(values[chosen])
    return features.reshape(len(model.sides), -1)


@jit(inline="always")
def _repeatable_now(repeatable: int, after_nack: bool, rounds: NDArray, ages: NDArray) -> int:
    return repeatable & undelivered_users(rounds, ages) if after_nack else repeatable


@jit
def _observe(
    side_features: NDArray, rounds: NDArray, repeatable: NDArray, after_nack: bool, cap: int,
    sides: NDArray, ages: NDArray,
) -> tuple[NDArray, NDArray]:  # fmt: skip
    count, users = ages.shape
    features = np.empty((count, AGE_FEATURES * users + side_features.shape[1]), np.float32)
    now = np.empty(count, np.int64)
    for row, side in enumerate(sides):
        write_age_features(ages, cap, row, features)
        for user in range(users):
            features[row, 2 * users + user] = min(ages[row, user], cap) > rounds[side, user]
        for column in range(side_features.shape[1]):
            features[row, AGE_FEATURES * users + column] = side_features[side, column]
        now[row] = _repeatable_now(repeatable[side], after_nack, rounds[side], ages[row])
    return features, now


@jit
def _state_actions(
    set_of: NDArray, state_action_of: NDArray, served: NDArray, rounds: NDArray, repeatable: NDArray,
    after_nack: bool, sides: NDArray, ages: NDArray, actions: NDArray,
) -> NDArray:  # fmt: skip
    taken = np.empty(len(sides), np.int64)
    for row, side in enumerate(sides):
        repeats, vector = divmod(actions[row], len(served))  # as `HarqModel.split_action`
        allowed = served[vector] & _repeatable_now(repeatable[side], after_nack, rounds[side], ages[row])
        taken[row] = state_action_of[set_of[side, repeats & allowed], vector]
    return taken
