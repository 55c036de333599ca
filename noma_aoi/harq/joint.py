"""Chances of success under `decoding="joint"`, where one fade in each round serves all of a user's SIC steps.

The chance is the mean, over the fades of this slot and of the slots before it, of a product of *steps*: each
is the chance to decode one message, given those fades. All packets end in this slot, so their last rounds
share a fade, as do the rounds before those. The mean is a trapezoid rule in each fade.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.jit import jit
from noma_aoi.core.errors import TooLarge
from noma_aoi.harq.channel import FadePoints, combined, compiled_sinr, fade_points, fading_of, mean_snrs
from noma_aoi.harq.curve import CurveTables, active_range, curve_tables, read_curve, success_curve
from noma_aoi.harq.packets import UNSERVED, Transmissions
from noma_aoi.harq.parameters import HarqParameters
from noma_aoi.link.decoding import interference, message_sinr

POINTS_IN_RISE = 4.5  # over the log SINR in which a curve would rise from 0 to 1 at its steepest
POINTS_IN_DEVIATION = 2.0  # over the standard deviation of the log gain
WIDEST_SPACING = 0.08  # of the log gain: the far tail of the fading needs this, however flat the curve
# A curve with a jump would ask for endless points. The mean over the last fade smooths it for those before.
MOST_POINTS_ALONE, MOST_LAST_POINTS, MOST_EARLIER_POINTS = 20_000, 2000, 300
NEGLIGIBLE = 1e-120  # a mass: far below the least chance of success that is resolved
MAX_WORK = 1e11  # state-actions times users times combinations of points: a few minutes
MAX_STEP_VALUES = 2**23  # held at once
AT_ONCE = 2**18  # state-actions among which equal products are averaged only once


class Steps(NamedTuple):
    """Messages to decode, each with its rounds. A packet with fewer rounds is padded in front."""

    message: NDArray
    own: NDArray  # (steps, rounds): levels; 0 in the last round if there is nothing to decode
    disturbing: NDArray  # (steps, rounds)


class Receiver:
    """One user's fades, as SNRs for one power level."""

    def __init__(self, net: HarqParameters, user: int) -> None:
        self._fading, self._snr = fading_of(net), mean_snrs(net)[user]
        ranges = [active_range(success_curve(net, message)) for message in range(net.users)]
        least_sinr = min(each.start for each in ranges)
        if net.combining == "ir":  # a round multiplies by 1 + SINR, which matters however high the rate
            least_sinr = min(least_sinr, 1)
        self._smallest = least_sinr / (self._snr * max(net.totals))
        self._spacing = min(
            1 / (POINTS_IN_RISE * max(each.slope for each in ranges)),
            1 / (POINTS_IN_DEVIATION * self._fading.decay_rate**0.5),
            WIDEST_SPACING,
        )

    def points(self, earlier_rounds: int) -> tuple[FadePoints, FadePoints]:
        """For each of the earlier rounds, and for the last."""
        most_last = MOST_LAST_POINTS if earlier_rounds else MOST_POINTS_ALONE
        return self._points(MOST_EARLIER_POINTS), self._points(most_last)

    def _points(self, most: int) -> FadePoints:
        gains, masses = fade_points(self._fading, self._smallest, self._spacing, most)
        kept = masses > NEGLIGIBLE
        return FadePoints(self._snr * gains[kept], masses[kept] / masses.sum())


def check_work(net: HarqParameters, counts: NDArray) -> None:
    """Refuse a network whose integrals would take too long: each round multiplies their points.

    `counts` has the number of state-actions with 0, 1, ... earlier rounds.
    """
    work = 0.0
    for user in range(net.users):
        receiver = Receiver(net, user)
        for earlier_rounds, count in enumerate(counts):
            earlier, last = receiver.points(earlier_rounds)
            work += count * float(len(earlier.gains)) ** earlier_rounds * len(last.gains)
    if work > MAX_WORK:
        raise TooLarge(
            f"Joint decoding averages over the fades of {net.max_rounds} rounds at once, which here takes "
            f"{work:.2g} terms; the limit is {MAX_WORK:.0g}. Reduce max_rounds, power_levels or the number "
            'of users, or use decoding="independent".'
        )


def joint_success(net: HarqParameters, sent: Transmissions) -> NDArray:
    """Each user's chance to decode its own message and all farther ones, as (state-actions, users)."""
    order, curves = sent.powers.order, curve_tables(net)
    success = (sent.powers.levels > 0).astype(float)[sent.vectors]
    lengths = np.array([len(packet) for packet in sent.packets])
    for place, user in enumerate(order):
        receiver, messages = Receiver(net, user), np.array(order[place:][::-1])
        for part, packets, rounds in sent.parts(AT_ONCE):
            codes = np.ravel_multi_index((messages, packets[messages].T, rounds[messages].T), _shape(sent))
            earlier_rounds = lengths[packets[messages]].max(0)
            chances = success[part, user]
            for count in np.unique(earlier_rounds).tolist():
                chosen = (earlier_rounds == count) & (chances > 0)
                products, product_of = np.unique(codes[chosen], axis=0, return_inverse=True)
                chances[chosen] = _means(net, sent, curves, receiver, products, count)[product_of.ravel()]
    return np.minimum(success, 1, out=success)


def _shape(sent: Transmissions) -> tuple[int, int, int]:
    """A step's code is its place in an array by message, packet and round."""
    return len(sent.powers.order), len(sent.packets), len(sent.rounds)


def _means(
    net: HarqParameters,
    sent: Transmissions,
    curves: CurveTables,
    receiver: Receiver,
    products: NDArray,
    earlier_rounds: int,
) -> NDArray:
    """The mean of each product, which is a row of steps' codes."""
    earlier, last = receiver.points(earlier_rounds)
    means, at_once = np.zeros(len(products)), MAX_STEP_VALUES // (len(last.gains) * products.shape[1])
    for first in range(0, len(products), at_once):
        part = slice(first, first + at_once)
        codes, rows = np.unique(products[part], return_inverse=True)
        steps = _steps(net, sent, codes, earlier_rounds)
        last_sinrs = message_sinr(steps.own[:, -1:], steps.disturbing[:, -1:], last.gains)
        rows, incremental = rows.reshape(products[part].shape), net.combining == "ir"
        _integrate(curves, steps, rows, earlier, last_sinrs, last.masses, incremental, means[part])
    return means


def _steps(net: HarqParameters, sent: Transmissions, codes: NDArray, earlier_rounds: int) -> Steps:
    messages, packets, rounds = np.unravel_index(codes, _shape(sent))
    levels = [
        [UNSERVED] * (earlier_rounds - len(sent.packets[packet])) + [*sent.packets[packet], sent.rounds[last]]
        for packet, last in zip(packets, rounds, strict=True)
    ]
    own, weaker, stronger = np.moveaxis(np.array(levels, float), -1, 0).copy()
    return Steps(messages.copy(), own, interference(weaker, stronger, net.sic_residual))


@jit
def _integrate(
    curves: CurveTables, steps: Steps, products: NDArray, earlier: FadePoints,
    last_sinrs: NDArray, last_masses: NDArray, incremental: bool, means: NDArray,
) -> None:  # fmt: skip
    """Add to `means` the share of each combination of earlier fades."""
    earlier_rounds, points = steps.own.shape[1] - 1, len(earlier.gains)
    chances, gains = np.ones(last_sinrs.shape), np.empty(earlier_rounds)
    partial = np.empty((products.shape[1], len(last_masses)))
    for combination in range(points**earlier_rounds):
        mass, digits = 1.0, combination
        for past in range(earlier_rounds):
            digits, point = divmod(digits, points)
            gains[past] = earlier.gains[point]
            mass *= earlier.masses[point]
        if mass > NEGLIGIBLE:
            _decode(curves, steps, gains, last_sinrs, incremental, chances)
            _add_products(products, chances, last_masses, mass, partial, means)


@jit(allocates=False)
def _decode(
    curves: CurveTables,
    steps: Steps,
    gains: NDArray,
    last_sinrs: NDArray,
    incremental: bool,
    chances: NDArray,
) -> None:
    """Set each step's chance at each point of the last fade, after the earlier fades `gains`."""
    for step, message in enumerate(steps.message):
        if steps.own[step, -1] > 0:
            gathered = 0.0
            for past, gain in enumerate(gains):
                sinr = compiled_sinr(steps.own[step, past], steps.disturbing[step, past], gain)
                gathered = combined(gathered, sinr, incremental)
            for point in range(chances.shape[1]):
                sinr = combined(gathered, last_sinrs[step, point], incremental)
                chances[step, point] = read_curve(curves, message, sinr)


@jit(allocates=False, fastmath={"contract", "reassoc"})  # the sum may be taken in any order
def _add_products(
    products: NDArray, chances: NDArray, masses: NDArray, mass: float, partial: NDArray, means: NDArray
) -> None:
    """The rows of `products` are sorted, so most reuse the `partial` products of the row before."""
    last, points = products.shape[1] - 1, len(masses)
    for point in range(points):
        partial[0, point] = masses[point]
    for row in range(len(products)):
        shared = 0
        while row > 0 and shared < last and products[row, shared] == products[row - 1, shared]:
            shared += 1
        for place in range(shared, last):
            step = products[row, place]
            for point in range(points):
                partial[place + 1, point] = partial[place, point] * chances[step, point]
        total, step = 0.0, products[row, last]
        for point in range(points):
            total += partial[last, point] * chances[step, point]
        means[row] += mass * total
