"""The downlink's dynamics as tables, built far faster than a search over its outcomes could."""

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.ages.tables import MAX_FRESH_ROWS, AgeTables, Choices, Outcomes, starts_of
from noma_aoi.core.errors import TooLarge
from noma_aoi.harq.independent import independent_success
from noma_aoi.harq.joint import check_work, joint_success
from noma_aoi.harq.numbering import Numbering
from noma_aoi.harq.outline import Outline
from noma_aoi.harq.packets import Packets, Transmissions
from noma_aoi.harq.parameters import HarqParameters
from noma_aoi.harq.powers import BYTES_PER_LEVEL, SMALLER, PowerVectors

# The peak memory of building the tables. An *entry* is one user's part of a row.
BYTES_PER_STATE_ACTION, BYTES_PER_FLOAT, BYTES_PER_OFFER = 28, 8, 16
BYTES_PER_SIDE_STATE, BYTES_PER_SIDE_ENTRY = 60, 32
BYTES_PER_PACKET, BYTES_PER_ROUND = 3000, 100_000  # the weights of their SINRs, at the usual number of nodes
BYTES_PER_CHANCE = 24  # of a user to decode a packet after one more round


def needed_memory(net: HarqParameters, packets: Packets, outline: Outline) -> int:
    """The bytes that `build_tables` takes at its peak, with its arguments."""
    floats, rounds = net.users + bool(net.total_levels), len(packets.rounds.items)
    return (
        int(outline.set_sizes.sum()) * (BYTES_PER_STATE_ACTION + BYTES_PER_FLOAT * floats)
        + len(outline.offer_set) * BYTES_PER_OFFER
        + len(outline.sides) * (BYTES_PER_SIDE_STATE + BYTES_PER_SIDE_ENTRY * net.users)
        + len(packets.unspent.items) * (BYTES_PER_PACKET + BYTES_PER_CHANCE * net.users * rounds)
        + rounds * BYTES_PER_ROUND
        + packets.digits.size * BYTES_PER_LEVEL
    )


def build_tables(
    net: HarqParameters, weights: NDArray, powers: PowerVectors, packets: Packets, outline: Outline
) -> tuple[AgeTables, NDArray[np.int32]]:
    """The tables, and each state-action's power vector."""
    is_joint = net.decoding == "joint" and net.most_served > 1  # with one message the two rules agree
    if is_joint:
        check_work(net, np.bincount(packets.lengths(outline.sets).max(1), outline.set_sizes))
    offer_set, rounds = outline.offer_set, packets.lengths(outline.sides)
    is_at_will = net.scheme == "at-will"
    needs = np.zeros(len(offer_set), np.int64) if is_at_will else repeat_bits(outline.sets)[offer_set]
    choices = Choices(outline.offer_start, offer_set, needs, starts_of(outline.set_sizes), rounds)

    fresh_ages, side_rows = _fresh_ages(rounds)
    by_move = outline.vectors, outline.next_sides, side_rows[outline.next_sides]
    vectors, next_side, fresh_row = _taken(by_move, outline.moves())
    sent = Transmissions(powers, packets, outline.sets, choices.set_start, vectors)
    success = joint_success(net, sent) if is_joint else independent_success(net, sent)
    del sent  # frees its memory for the arrays below
    count = len(vectors)
    outcomes = Outcomes(
        np.arange(count + 1, dtype=np.int32), np.ones(count), next_side, success, fresh_row, fresh_ages
    )
    costs = powers.spent[vectors, None] if net.total_levels else np.zeros((count, 0))
    return AgeTables(weights, choices, outcomes, costs, outline.group_start), vectors


def repeat_bits(sets: NDArray) -> NDArray[np.int64]:
    """By action set, a bit for each user whose packet is sent again."""
    return (sets > 0) @ (1 << np.arange(sets.shape[1]))


def _taken(arrays: tuple[NDArray, ...], places: NDArray) -> list[NDArray]:
    return [array.take(places) for array in arrays]


def _fresh_ages(rounds: NDArray) -> tuple[NDArray[np.int64], NDArray[np.uint16]]:
    """The distinct rows of fresh ages, sorted, and each side state's row. A packet is as old as its round."""
    rows, ages = Numbering().add(np.maximum(rounds.astype(np.int8), 1))
    if len(ages) > MAX_FRESH_ROWS:
        raise TooLarge(
            f"The users' rounds have {len(ages):,} combinations; the limit is {MAX_FRESH_ROWS:,}. {SMALLER}."
        )
    order = np.lexsort(ages.T[::-1])
    return ages[order].astype(np.int64), order.argsort().astype(np.uint16)[rows]
