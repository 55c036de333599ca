"""The chance of decoding a block, as a function of its total SINR."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from aoi_solvers.jit import inlined
from noma_aoi.harq.curve_ends import CERTAIN, continued, margins_of
from noma_aoi.harq.parameters import HarqParameters
from noma_aoi.link.decoding import block_success_rate

Curve = Callable[[NDArray], NDArray]
TABLE_POINTS = 2**14  # linear interpolation between so many is good to about 1e-7 for the paper's curve
LAST_SINR = 1e30  # stands for infinity in a table
LOG_SINRS = (-14, 18)  # natural logarithms, about -61 to 78 dB: every allowed curve rises between them
SEARCH_POINTS = 641  # steps of 0.05 over that range
RISEN = 1e-3  # the share of its largest value at which a curve has begun to rise
LEVELLED = 1e-12  # the distance from its last value within which a curve has levelled off
LEAST_SLOPE = 0.5  # against the logarithm; a flatter curve is integrated as finely as this


class ActiveRange(NamedTuple):
    """The SINRs at which a curve begins to rise, is half way up and has levelled off."""

    start: float
    middle: float
    end: float
    slope: float  # the steepest, against the logarithm of the SINR


class CurveTables(NamedTuple):
    """Each message's curve for compiled code, at equal steps of SINR / (SINR + middle) from 0 to 1."""

    chances: NDArray  # (messages, TABLE_POINTS)
    middles: NDArray


def success_curve(net: HarqParameters, message: int = 0) -> Curve:
    """The curve of one user's message. A table is interpolated as normal quantiles against dB."""
    if net.bler_table is None:
        return lambda sinr: block_success_rate(sinr, net.message_bits[message], net.symbols)
    decibels, rates = continued(net.bler_rows)
    margins = margins_of(rates)

    def curve(sinr: NDArray) -> NDArray:
        with np.errstate(divide="ignore"):
            margin = np.interp(10 * np.log10(sinr), decibels, margins, left=-CERTAIN)
        return np.where(margin > -CERTAIN, ndtr(margin), 0.0)

    return curve


def active_range(curve: Curve) -> ActiveRange:
    logs = np.linspace(*LOG_SINRS, SEARCH_POINTS)
    for _ in range(2):  # find the rise, then look closely at it
        chances = curve(np.exp(logs))
        first = max(int(np.argmax(chances > RISEN * chances.max())) - 1, 0)
        middle = logs[np.argmax(chances > chances.max() / 2)]
        moving = np.flatnonzero(np.abs(chances - chances[-1]) > LEVELLED)
        last = min(moving.max(initial=first) + 1, len(logs) - 1)
        slope = np.abs(np.diff(chances)).max() / (logs[1] - logs[0])
        logs = np.linspace(logs[first], logs[last], SEARCH_POINTS)
    start, middle, end = np.exp([logs[0], middle, logs[-1]]).tolist()
    return ActiveRange(start, middle, end, max(float(slope), LEAST_SLOPE))


def curve_tables(net: HarqParameters) -> CurveTables:
    curves = [success_curve(net, message) for message in range(net.users)]
    middles = np.array([active_range(curve).middle for curve in curves])
    steps = np.linspace(0, 1, TABLE_POINTS)[:-1]
    sinrs = np.outer(middles, np.append(steps / (1 - steps), LAST_SINR))
    return CurveTables(np.array([curve(own) for curve, own in zip(curves, sinrs, strict=True)]), middles)


@inlined
def read_curve(curves: CurveTables, message: int, sinr: float) -> float:
    position = sinr / (sinr + curves.middles[message]) * (TABLE_POINTS - 1)
    point = min(int(position), TABLE_POINTS - 2)
    below, above = curves.chances[message, point], curves.chances[message, point + 1]
    return below + (position - point) * (above - below)
