"""Finds the SNR above which retransmissions stop paying."""

from dataclasses import dataclass, field
from math import inf, log10

import pandas as pd

from noma_aoi.core.api import solve
from noma_aoi.core.errors import InputError
from noma_aoi.core.keywords import suggesting
from noma_aoi.core.parameters import real
from noma_aoi.core.report import Report
from noma_aoi.core.summaries import Row
from noma_aoi.core.text import percent
from noma_aoi.harq.parameters import HarqParameters

START_DB = 48.0  # the farthest user's mean SNR, at which the search begins
STRIDE_DB = 4.0
STRIDES = 25  # by then no packet gets through
TIGHTENINGS = (0.5, 0.05, 0.005)  # the solver's tolerances, as shares of the loss


@dataclass(frozen=True, kw_only=True, eq=False)
class RetransmissionLimit(Report):
    """Forbidding retransmission is proven to cost over `loss` at `below`, and at most that at `snr_db`
    and at each higher SNR in `checks`. An end that the search did not find is infinite."""

    snr_db: float
    below: float
    loss: float
    checks: pd.DataFrame = field(repr=False)  # snr_db, and the `least` and `most` that the loss can be

    _headline = ("below", "snr_db", "loss")

    @property
    def sentence(self) -> str:
        """The limit in words."""
        return (
            f"Forbidding retransmission costs over {percent(self.loss)} at {self.below:g} dB, "
            f"and less from {self.snr_db:g} dB up."
        )

    def _rows(self) -> list[Row]:
        return [("Limit", self.sentence)]

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"Bounds on the relative cost at each SNR": self.checks}


@suggesting
def retransmission_limit(
    net: HarqParameters, loss: float = 1e-3, resolution: float = 0.1
) -> RetransmissionLimit:
    """Find the SNR above which new packets alone come within `loss` of the optimum.

    The search steps down from a very high SNR and then bisects, with proven bounds at each SNR.

    Parameters
    ----------
    net : HarqNetwork
        A downlink with `max_rounds` of 2 or more. Its own `snr_db` is not used.
    loss : float, default 0.001
        The relative rise in the optimum that forbidding retransmission may cost: 0.001 is 0.1%.
    resolution : float, default 0.1
        The width in dB to which the limit is bracketed.

    Returns
    -------
    RetransmissionLimit
        The limit lies between `below` and `snr_db`, in dB. `checks` lists each SNR that was tried.

    Examples
    --------
    >>> import noma_aoi as na
    >>> net = na.HarqNetwork(snr_db=10, distances=(1.5, 3), power_levels=8)
    >>> limit = na.retransmission_limit(net, loss=0.01, resolution=1)
    >>> limit.below, limit.snr_db
    (14.0, 15.0)
    """
    if not isinstance(net, HarqParameters) or net.max_rounds == 1:
        raise InputError("The search needs a HARQ network that can retransmit: max_rounds of 2 or more.")
    loss, resolution = real(1e-6)("loss", loss), real(1e-3)("resolution", resolution)
    checks: list[tuple[float, float, float]] = []
    below, above = -inf, inf

    def check(snr_db: float) -> bool:
        """Move an end of the bracket to `snr_db`, unless the bounds cannot tell which."""
        nonlocal below, above
        least, most = _loss(net.replace(snr_db=snr_db), loss)
        checks.append((snr_db, least, max(most, least)))  # rounding may cross them
        if least > loss:
            below = snr_db
        if most <= loss:
            above = snr_db
        return least > loss or most <= loss

    start = round(START_DB + 10 * net.path_loss_exponent * log10(max(net.distances)))
    for stride in range(STRIDES):
        if below == -inf:
            check(start - stride * STRIDE_DB)
    while resolution < above - below < inf:
        middle = (below + above) / 2
        sides = (
            max(middle - resolution / 2, (below + middle) / 2),
            min(middle + resolution / 2, (middle + above) / 2),
        )
        if not check(middle) and not any([check(side) for side in sides if below < side < above]):
            break
    table = pd.DataFrame(sorted(checks), columns=["snr_db", "least", "most"])
    return RetransmissionLimit(snr_db=above, below=below, loss=loss, checks=table)


def _loss(net: HarqParameters, target: float) -> tuple[float, float]:
    """Bounds on the relative cost of forbidding retransmission, narrowed until they leave `target` out."""
    for share in TIGHTENINGS:
        free, barred = (solve(each, share * target) for each in (net, net.replace(max_rounds=1)))
        least = max(barred.lower / free.upper - 1, 0.0) if free.upper else 0.0
        most = barred.upper / free.lower - 1 if free.lower else inf if barred.upper else 0.0
        if not least <= target < most or not (free.converged and barred.converged):
            break
    return least, most
