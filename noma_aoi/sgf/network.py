"""The uplink as users meet it. Imports nothing heavy until `system` is first used."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from noma_aoi.core.parameters import whole
from noma_aoi.sgf.parameters import BEAMFORMERS, SgfParameters

if TYPE_CHECKING:
    from aoi_solvers import TabularMDP
    from noma_aoi.sgf.system import SgfSystem


@dataclass(frozen=True, kw_only=True)
class SgfNetwork(SgfParameters):
    """Grant-free users who contend for the power levels that grant-based users can spare.

    Every `period` slots, each grant-free user gets a new update. The interference that a grant-based user
    can bear is cut into a *ladder* of received power levels. In each slot a policy chooses one probability,
    with which every waiting user tries a level picked at random. See docs/models/uplink.md.

    Parameters
    ----------
    users : int, default 5
        Grant-free users.
    period : int, default 3
        Slots between updates.
    ladders : tuple of int, or dict from such tuples to chances, optional
        The levels under each grant-based user, or their distribution. If given, no channels are drawn.
    affordable : tuple of float, optional
        The chance of having the power for each level, weakest first. The default comes from the channels,
        or is 1 beside `ladders`.
    served_users : float, optional
        Beside `ladders`, the mean number of grant-based users served. The default is one for each ladder.
    collisions : {"sic", "level", "capacity", "link"}, default "sic"
        Which senders are delivered. "link" samples that, and the cost "outage", from the real receiver.
    collision_tables : sequence of (ladders, chances, outage), optional
        Beside `ladders`, the tables for "link". `chances[m][k]` is that of k deliveries when m users try,
        and `outage[m]` is the cost. See docs/how-to/link-level.md.
    age : {"reset", "generation", "hold"}, default "reset"
        What a delivery does to the age.
    sees_levels : bool, default True
        Whether the policy sees each slot's ladders.
    grant_users, antennas : int, default 3
        Grant-based users, and receive antennas.
    target_rate : float, default 3
        Every user's rate, in bit/s/Hz.
    beamformer : {"max-budget", "zf", "mmse", "matched"} or callable, default "max-budget"
        A function maps channels of shape (slots, antennas, grant_users) to beams of that shape.
    ladder : {"cumulative", "printed"}, default "cumulative"
        Whether a level is spaced against all weaker ones, or against the next weaker one only.
    max_levels : int, optional
        The most levels in a ladder; 1 is OMA.
    margin_db : float, default 0
        How far each level's SINR target lies above what the rate needs, in dB. It shortens the ladders.
    power_dbm, noise_dbm : float, default 23 and -110
        Every user's transmit power, and the noise power over the band, in dBm.
    bandwidth_mhz : float, default 1
        The bandwidth in MHz, which only scales `throughput_mbps`.
    spread_m : float, default 1500
        The standard deviation of each coordinate of a user, in metres.
    rician_factor : float, default 1
        Line-of-sight power over scattered power, as a plain ratio.
    path_loss_db, path_loss_exponent : float, default 30 and 2.2
        The path loss at 1 m in dB, and the power of the distance by which it grows.
    draws, channel_seed : int, default 200000 and 0
        The number of channel draws behind the distribution of ladders and the link's tables, and their seed.
    age_cap : int, optional
        The age, in slots, at which ages stop growing. This understates the AoI.
    deadline : int, optional
        Minimise the chance that an age exceeds this many slots, in place of the mean age.
    penalty, penalty_slope : tuple of float and float, optional
        Minimise this cost of ages 1, 2, ..., which rises by the slope in each slot past its last value.

    Examples
    --------
    Two users share one level and always have an update. Each gets through in a quarter of the slots:

    >>> import noma_aoi as na
    >>> net = na.SgfNetwork(users=2, period=1, ladders=(1,))
    >>> round(na.evaluate(net, "fixed:0.5").aoi, 6)
    4.0
    """

    @cached_property
    def system(self) -> SgfSystem:
        from noma_aoi.sgf.system import SgfSystem

        return SgfSystem(self)

    @property
    def parameters(self) -> dict[str, Any]:
        """JSON cannot hold a beamformer that is a function, so what it yields stands in for it."""
        if not callable(self.beamformer):
            return super().parameters
        named = self.replace(beamformer=BEAMFORMERS[0])
        if self.ladders is None:
            drawn = self.system.access.distribution
            yielded: dict[str, Any] = {"affordable": drawn.affordable[: max(drawn.ladders.max(), 1)]}
            if self.collisions == "link":
                yielded = {"collision_tables": self.system.access.link.as_parameter()}
            named = named.replace(ladders=drawn.as_dict(), served_users=drawn.served, **yielded)
        return named.parameters

    def mdp(self, probabilities: int = 101) -> TabularMDP:
        """The model as explicit matrices, with its `states` and `actions`. It needs an `age_cap`.

        The actions are `probabilities` evenly spaced values from 0 to 1.

        Examples
        --------
        >>> SgfNetwork(users=2, ladders=(1,), age_cap=4).mdp(probabilities=3).actions
        [0.0, 0.5, 1.0]
        """
        return self.system.mdp(whole(2, 100_000)("probabilities", probabilities))
