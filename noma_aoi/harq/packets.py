"""The packets that can be sent, as numbers, and what each state-action sends."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from noma_aoi.harq.parameters import HarqParameters
from noma_aoi.harq.powers import PowerVectors, Round

Packet = tuple[Round, ...]  # a message's rounds so far
UNSERVED: Round = (0, 0, 0)


class Shared:
    """The distinct `items` of a list for each user. Users with the same packets share the work on them."""

    def __init__(self, by_user: Sequence[Sequence[Packet | Round]]) -> None:
        known: dict = {}
        self.places = [np.array([known.setdefault(item, len(known)) for item in own]) for own in by_user]
        self.items = list(known)

    def places_of(self, numbers: NDArray) -> NDArray[np.int64]:
        """For rows with a number in each user's list, the places among `items`, as (users, rows)."""
        return np.array([own[column] for own, column in zip(self.places, numbers.T, strict=True)])


class Packets:
    """Numbers each user's packets, the shorter ones first. Arrays of numbers have a column for each user.

    A user's different rounds are its *digits*, from 1 to its base, and a packet is the number with the digits
    of its rounds. So 0 is no packet. A packet that has had its last round is `spent`, whatever its digits.
    """

    def __init__(self, net: HarqParameters, powers: PowerVectors) -> None:
        # Signals that are cancelled in full leave no trace, so packets need not differ by them.
        felt = powers.stronger if net.sic_residual else np.zeros_like(powers.stronger)
        rounds: list[list[Round]] = []  # by user and digit
        self.digits = np.zeros(powers.levels.shape, np.int32)  # by power vector; 0 if it is not served
        for user, served in enumerate(powers.levels.T > 0):
            known = {UNSERVED: 0}
            levels = (each[served, user].tolist() for each in (powers.levels, powers.weaker, felt))
            sent = zip(*levels, strict=True)
            self.digits[served, user] = [known.setdefault(each, len(known)) for each in sent]
            rounds.append(list(known))
        self.bases = self.digits.max(0)
        # Row k has the first packet with k + 1 rounds.
        self._firsts = (self.bases ** np.arange(net.max_rounds)[:, None]).cumsum(0).astype(np.int32)
        self.spent = self._firsts[-1]
        lengths = range(net.max_rounds)
        self.rounds = Shared(rounds)
        self.unspent = Shared(
            [[each for k in lengths for each in product(own[1:], repeat=k)] for own in rounds]
        )

    def lengths(self, packets: NDArray) -> NDArray[np.int64]:
        """The rounds that each packet has had."""
        return sum((packets >= first for first in self._firsts), np.zeros(packets.shape, np.int64))

    def after(self, packets: NDArray, vectors: NDArray) -> NDArray:
        """Each row of packets after one more round, on its power vector."""
        digits = self.digits[vectors]
        return np.minimum(packets * self.bases + digits, self.spent) * (digits > 0)

    def repeatable(self, packets: NDArray) -> NDArray:
        """The packets without those that are spent."""
        return packets * (packets < self.spent)

    def first_alike(self, packets: NDArray) -> NDArray:
        """The first packets that lead to the same ones: all that go into their last round are spent alike."""
        return np.minimum(packets, self._firsts[-2]) if len(self._firsts) > 1 else packets

    def number(self, user: int, vectors: Sequence[int]) -> int:
        """The packet that was sent on these vectors: 0 if the last drops it, and -1 if another does."""
        digits, number = [self.digits.item(vector, user) for vector in vectors], 0
        if not all(digits):
            return -1 if digits[-1] else 0
        for digit in digits:
            number = number * self.bases.item(user) + digit
        return number


class Transmissions:
    """In a state-action, each message is one of `packets` followed by one of `rounds`, which all users share.

    `set_start` slices the state-actions into the action `sets`, and `vectors` is each one's power vector.
    """

    def __init__(
        self, powers: PowerVectors, packets: Packets, sets: NDArray, set_start: NDArray, vectors: NDArray
    ) -> None:
        self.powers, self._set_start, self.vectors = powers, set_start, vectors
        self.packets, self._set_packets = packets.unspent.items, packets.unspent.places_of(sets)
        self.rounds, self._vector_rounds = packets.rounds.items, packets.rounds.places_of(packets.digits)

    def parts(self, size: int) -> Iterator[tuple[slice, NDArray, NDArray]]:
        """Slices of `size` state-actions, with their packets and rounds as (messages, state-actions).

        Round 0 is `UNSERVED`.
        """
        for start in range(0, len(self.vectors), size):
            part = slice(start, min(start + size, len(self.vectors)))
            first, last = self._set_start.searchsorted([part.start, part.stop - 1], "right") - 1
            counts = np.diff(self._set_start[first : last + 2].clip(part.start, part.stop))
            packets = self._set_packets[:, first : last + 1].repeat(counts, 1)
            yield part, packets, self._vector_rounds.take(self.vectors[part], 1)
