"""What a network's parameters mean for one receiver: its SNR, its fades, and how it combines rounds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.jit import inlined, jit
from noma_aoi.harq.parameters import HarqParameters
from noma_aoi.link.decoding import message_sinr
from noma_aoi.link.fading import Fading

HIGHEST_DB = 1000.0  # of an SNR or an SINR, so that a product of two is still a float
HIGHEST_SINR = 10 ** (HIGHEST_DB / 10)
GREATEST_LOG_GAIN = 6.5  # a Rayleigh gain is higher with a chance of 1e-289
SQUEEZED_STEPS = 3.3  # below the knee, which reach down to a Rayleigh chance of 1e-13

compiled_sinr = jit(message_sinr, allocates=False, forceinline=True)


class FadePoints(NamedTuple):
    """A rule for the mean of a function of the gain: the sum of its values at `gains`, times `masses`."""

    gains: NDArray
    masses: NDArray


def mean_snrs(net: HarqParameters) -> NDArray:
    """Each user's mean received SNR for one power level."""
    decibels = net.snr_db - 10 * net.path_loss_exponent * np.log10(net.distances)
    return 10 ** (np.clip(decibels, -HIGHEST_DB, HIGHEST_DB) / 10) / net.power_levels


def fading_of(net: HarqParameters) -> Fading:
    return Fading(nakagami_m=net.nakagami_m, rician_factor=net.rician_factor)


def fade_points(fading: Fading, smallest: float, spacing: float, most: float = np.inf) -> FadePoints:
    """The trapezoid rule in the logarithm of the gain, which converges geometrically.

    The steps widen rapidly below the gain `smallest`, where no SINR matters. They are `spacing` long
    elsewhere, or longer if there would be over `most` points.
    """
    knee = min(np.log(smallest), 0) - 1
    first = knee - SQUEEZED_STEPS + np.log(min(fading.nakagami_m, 1))  # a low m has more deep fades
    spacing = max(spacing, (GREATEST_LOG_GAIN - first) / most)
    steps = np.arange(first, GREATEST_LOG_GAIN, spacing)
    squeeze = np.exp(knee - steps)
    gains = np.exp(steps - squeeze)
    return FadePoints(gains, spacing * (1 + squeeze) * gains * fading.density(gains))


@inlined
def combined(gathered: float, sinr: float, incremental: bool) -> float:
    """A packet's SINR after one more round. Incremental redundancy multiplies the rounds' 1 + SINR."""
    if incremental:
        return min(gathered + sinr + gathered * sinr, HIGHEST_SINR)
    return gathered + sinr
