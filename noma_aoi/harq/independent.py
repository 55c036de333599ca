"""Chances of success in the paper's model, which averages each SIC step over fades of its own.

A distribution of SINR is held as weights on a fixed set of nodes, such that the weighted sum of any smooth
function at the nodes is its mean. Combining convolves distributions, and the last round meets the curve.
Under incremental redundancy the nodes hold log(1 + SINR), since that is what adds up.
"""

from collections.abc import Sequence
from functools import cache
from math import prod

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aoi_solvers.jit import jit
from noma_aoi.harq.channel import HIGHEST_SINR, fade_points, fading_of, mean_snrs
from noma_aoi.harq.curve import Curve, active_range, success_curve
from noma_aoi.harq.packets import Packet, Transmissions
from noma_aoi.harq.parameters import HarqParameters
from noma_aoi.harq.powers import Round
from noma_aoi.link.decoding import interference, message_sinr

ORDER = 8  # nodes in each interpolation
LAGRANGE_SCALES = np.array([1 / prod(j - k for k in range(ORDER) if k != j) for j in range(ORDER)])
MAX_NODES = 1200
STEP_OF_RISE = 0.045  # of the log SINR in which a curve would rise from 0 to 1 at its steepest
STEP_OF_DECAY = 0.2  # of the SINR over which the weakest message's density falls by a factor of e
STEPS_IN_SPACING, WIDEST_SPACING = 4, 0.05  # of the points in the log gain
AT_ONCE = 2**13  # state-actions whose products stay in the processor's cache


def independent_success(net: HarqParameters, sent: Transmissions) -> NDArray:
    """Each user's chance to decode its own message and all farther ones, as (state-actions, users)."""
    levels, order = sent.powers.levels, sent.powers.order
    least_levels = levels.min(0, initial=max(net.totals), where=levels > 0)
    chances = {}  # by a message's bits: as (users nearest first, packets times rounds)
    for message, bits in enumerate(net.message_bits):
        if bits not in chances:
            found = decoding_chances(net, sent.packets, sent.rounds, least_levels, message)
            chances[bits] = found[order].reshape(net.users, -1)
    success = np.empty((len(sent.vectors), net.users))
    for part, packets, rounds in sent.parts(AT_ONCE):
        product = (rounds[order] > 0).astype(float)
        for place, message in enumerate(order):
            served = slice(None) if rounds[message].all() else np.flatnonzero(rounds[message])
            columns = packets[message, served] * len(sent.rounds) + rounds[message, served]
            product[: place + 1, served] *= chances[net.message_bits[message]][: place + 1].take(columns, 1)
        for user, own in zip(order, product, strict=True):
            success[part, user] = own
    return success


def decoding_chances(
    net: HarqParameters,
    packets: Sequence[Packet],
    rounds: Sequence[Round],
    least_levels: ArrayLike,
    message: int = 0,
) -> NDArray:
    """The chance that each user decodes each of `packets` after one more of `rounds`, in that axis order.

    The packets have the bits of `message`. Tiny chances are accurate in relative terms for messages of at
    least each user's `least_levels`.
    """
    curve, snrs, fading = _curve_of_sum(net, message), mean_snrs(net), fading_of(net)
    every = {each: row for row, each in enumerate(dict.fromkeys([*rounds, *(r for p in packets for r in p)]))}
    own, weaker, stronger = np.array(list(every), float).T[:, :, None]
    disturbing = interference(weaker, stronger, net.sic_residual)
    offset, step, count = _nodes(net, curve, (snrs * least_levels).min() / fading.decay_rate)
    nodes = offset * np.expm1(step * np.arange(count))
    sums = np.add.outer(nodes, nodes)
    at_sums = np.full(sums.shape, curve(nodes[-1:])[0])
    rising = np.triu(sums < nodes[-1])
    at_sums[rising] = at_sums.T[rising] = curve(sums[rising])

    def chances(snr: float) -> NDArray:
        smallest = offset / (snr * max(net.totals))
        gains, masses = fade_points(fading, smallest, min(STEPS_IN_SPACING * step, WIDEST_SPACING))
        sinrs = message_sinr(own, disturbing, snr * gains)
        terms = np.log1p(sinrs) if net.combining == "ir" else sinrs
        of_round = _spread(np.log1p(terms / offset) / step, masses, count)

        @cache
        def adding(last: Round) -> NDArray:
            return _spread(np.log1p(sums / offset) / step, of_round[every[last]], count)

        @cache
        def of_packet(packet: Packet) -> NDArray:
            if len(packet) > 1:
                return of_packet(packet[:-1]) @ adding(packet[-1])
            return of_round[every[packet[0]]] if packet else np.eye(1, count)[0]

        after_last = at_sums @ of_round[[every[each] for each in rounds]].T
        found = np.array([of_packet(packet) for packet in packets]) @ after_last
        adding.cache_clear()
        return found

    return np.clip([chances(snr) for snr in snrs], 0, 1)


def _curve_of_sum(net: HarqParameters, message: int) -> Curve:
    """The chance of decoding, as a function of what the rounds add up."""
    curve = success_curve(net, message)
    if net.combining == "ir":
        return lambda total: curve(np.expm1(np.minimum(total, np.log(HIGHEST_SINR))))
    return curve


def _nodes(net: HarqParameters, curve: Curve, decay: float) -> tuple[float, float, int]:
    """Nodes are offset * (exp(step * k) - 1) for k < count, dense enough for the curve and for the fading.

    `decay` is the SINR over which the weakest message's density falls by a factor of e.
    """
    offset, _, end, slope = active_range(curve)
    if net.combining == "ir":
        decay *= np.exp(-offset)  # the slope of log(1 + SINR) where the curve begins
    span = np.log1p(1.1 * end / offset)
    step = min(STEP_OF_RISE / slope, STEP_OF_DECAY * decay / offset)
    count = int(np.clip(span / step, 4 * ORDER, MAX_NODES))
    return offset, span / (count - 1), count


def _spread(positions: NDArray, masses: NDArray, count: int) -> NDArray:
    """For each row of fractional node numbers, share out `masses` over the nodes by Lagrange's weights."""
    weights = np.zeros((len(positions), count))
    _add_weights(positions, masses, LAGRANGE_SCALES, np.empty(ORDER), weights)
    return weights


@jit(allocates=False)
def _add_weights(
    positions: NDArray, masses: NDArray, scales: NDArray, left: NDArray, weights: NDArray
) -> None:
    """`left` is scratch space, for the products over the nodes before each."""
    count = weights.shape[1]
    for row in range(len(positions)):
        for point in range(len(masses)):
            position = min(positions[row, point], count - 1)
            first = min(max(int(position) - ORDER // 2 + 1, 0), count - ORDER)
            product, right = masses[point], 1.0
            for j in range(ORDER):
                left[j] = product
                product *= position - first - j
            for j in range(ORDER - 1, -1, -1):
                weights[row, first + j] += scales[j] * left[j] * right
                right *= position - first - j
