"""The distribution of a channel's power gain: Rayleigh, Nakagami or Rician."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import leggauss
from numpy.typing import ArrayLike, NDArray
from scipy.special import chndtrix, gammaincinv, gammaln, i0e, xlogy

from noma_aoi.core.errors import InputError
from noma_aoi.core.parameters import Parameters, whole
from noma_aoi.link.parameters import check_one_fading, nakagami_parameter, rician_parameter

LEAST_GAIN, GREATEST_GAIN = 1e-20, 1500.0  # the chances beyond are below 1e-10, and below any float
PANEL = 0.04  # of the log gain: 8 nodes in each resolve the error curve of a block of 10,000 symbols
PANEL_NODES, PANEL_WEIGHTS = leggauss(8)
MAX_LEVELS = 10_000

OfGains = Callable[[NDArray], ArrayLike]


@dataclass(frozen=True, kw_only=True)
class Fading(Parameters):
    """A random power gain of mean 1. It is Rayleigh fading, with an exponential gain, by default.

    Multiply the gain by a user's mean SNR to get its SNR in one slot. Give at most one parameter.

    Parameters
    ----------
    nakagami_m : float, default 1
        The shape of Nakagami fading, from 0.5 to 100. The gain has a gamma distribution of variance 1/m.
    rician_factor : float, default 0
        The power of the line of sight over that of the scattered paths, as a ratio of up to 100.

    Examples
    --------
    >>> Fading().level_edges(2).round(3)
    array([0.   , 0.693,   inf])
    >>> Fading().level_means(lambda gain: gain, 2).round(3)
    array([0.307, 1.693])
    """

    nakagami_m: float = nakagami_parameter()
    rician_factor: float = rician_parameter()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_one_fading(self.nakagami_m, self.rician_factor)

    @property
    def is_rayleigh(self) -> bool:
        return self.nakagami_m == 1 and self.rician_factor == 0

    @property
    def decay_rate(self) -> float:
        """Far out, the density falls about as exp(-decay_rate * gain)."""
        return self.nakagami_m + self.rician_factor

    def density(self, gain: ArrayLike) -> NDArray:
        """The probability density at each gain, which must not be negative."""
        gain, m, factor = np.asarray(gain, float), self.nakagami_m, self.rician_factor
        if not factor:
            return np.exp(m * np.log(m) - gammaln(m) + xlogy(m - 1, gain) - m * gain)
        direct, received = np.sqrt(factor), np.sqrt((factor + 1) * gain)
        return (factor + 1) * np.exp(-((received - direct) ** 2)) * i0e(2 * direct * received)

    def sample(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> NDArray:
        """An array of independent gains, in the shape `size`."""
        if factor := self.rician_factor:
            return rng.noncentral_chisquare(2, 2 * factor, size) / (2 * factor + 2)
        return rng.gamma(self.nakagami_m, 1 / self.nakagami_m, size)

    def level_edges(self, levels: int) -> NDArray:
        """The `levels` + 1 edges, from 0 to infinity, of equally likely levels of the gain."""
        count = whole(1, MAX_LEVELS)("levels", levels)
        below = np.arange(1, count) / count
        if factor := self.rician_factor:
            inner = chndtrix(below, 2, 2 * factor) / (2 * factor + 2)
        else:
            inner = gammaincinv(self.nakagami_m, below) / self.nakagami_m
        return np.concatenate([[0], inner, [np.inf]])

    def level_means(self, function: OfGains, levels: int) -> NDArray:
        """The mean of a function of the gain, within each of several equally likely levels.

        The integral is by Gauss-Legendre quadrature in the logarithm of the gain. A function with a jump
        is averaged only to about 0.002 times `levels`.

        Parameters
        ----------
        function : callable
            Takes an array of gains, and returns an array whose first axis has a value for each.
        levels : int
            The number of levels.

        Returns
        -------
        ndarray
            The first axis has the levels, weakest first. Any other axes are the function's.

        Examples
        --------
        >>> from noma_aoi.link import success_chances
        >>> def chances(gain):
        ...     return success_chances([0.2, 0.8], np.outer(gain, [10, 3]))
        >>> Fading(rician_factor=3).level_means(chances, 2).round(2)  # (levels, users)
        array([[0.67, 0.65],
               [1.  , 1.  ]])
        """
        inner_edges = np.log(self.level_edges(levels)[1:-1])
        cuts = np.union1d(np.arange(np.log(LEAST_GAIN), np.log(GREATEST_GAIN), PANEL), inner_edges)
        half_widths = np.diff(cuts)[:, None] / 2
        logs = (cuts[:-1, None] + half_widths * (1 + PANEL_NODES)).ravel()
        gains = np.exp(logs)
        masses = (half_widths * PANEL_WEIGHTS).ravel() * gains * self.density(gains)
        values = np.asarray(function(gains), float)
        if values.shape[:1] != gains.shape:
            raise InputError(
                f"The function must return a value or a row for each of the {len(gains)} gains that it is "
                f"given, not an array of shape {values.shape}."
            )
        starts = np.append(0, logs.searchsorted(inner_edges))
        return (np.add.reduceat(values.T * masses, starts, -1) / np.add.reduceat(masses, starts)).T

    def mean(self, function: OfGains) -> NDArray:
        """The mean of a function of the gain over the whole distribution, found as by `level_means`.

        Examples
        --------
        >>> print(Fading(nakagami_m=4).mean(lambda gain: gain**2).round(6))
        1.25
        """
        return self.level_means(function, 1)[0]
