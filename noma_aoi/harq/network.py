"""The downlink as users meet it. Imports nothing heavy until `system` is first used."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from noma_aoi.core.errors import InputError
from noma_aoi.core.parameters import several, whole
from noma_aoi.harq.parameters import HarqParameters

if TYPE_CHECKING:
    from noma_aoi.harq.system import HarqSystem


@dataclass(frozen=True, kw_only=True)
class HarqNetwork(HarqParameters):
    """A base station that superposes packets to several users, with HARQ.

    In each slot a policy shares the power among the users, and chooses for each whether to send its last
    packet again. A user decodes the messages of all farther users, cancels them, and then decodes its own.
    See docs/models/downlink.md.

    Parameters
    ----------
    snr_db : float
        The transmit power over the noise power, in dB.
    distances : tuple of float, default (1.5, 2, 2.5, 3)
        Each user's distance, in units of the distance at which the mean gain is 1. Any order is kept.
    path_loss_exponent : float, default 2
        The mean gain is distance ** -exponent.
    bits : int or tuple of int, default 160
        The bits in a packet: one number for all users, or one for each.
    symbols : int, default 200
        The channel uses in one round.
    power_levels : int, default 20
        The equal parts into which the power is cut.
    max_rounds : int, default 2
        The most transmissions of one packet; 1 means no retransmission.
    weights : tuple of float, optional
        Each user's weight, used as given. The default is 1/N each.
    scheme : {"at-will", "after-nack"}, default "at-will"
        Whether any packet may be sent again, or only one that is still undelivered.
    serve : {"all", "any"}, default "all"
        Whether every user is served in every slot, or the policy also chooses whom to serve.
    sic_residual : float, default 0
        The share of each cancelled signal's power that remains as interference.
    bler_table : path, table, pair of arrays or callable, optional
        Your own block error rate against the SINR in dB, in place of `bits` and `symbols`.
    decoding : {"independent", "joint"}, default "independent"
        Whether each of a user's SIC steps is averaged over fades of its own, as in the paper, or one fade
        in each round serves them all, as on a real link.
    nakagami_m, rician_factor : float, default 1 and 0
        The shape of Nakagami fading, or the Rician factor as a ratio. The defaults are Rayleigh fading.
    combining : {"chase", "ir"}, default "chase"
        Whether a packet's rounds add their SINRs or, as incremental redundancy, their log(1 + SINR).
    total_levels : tuple of int, optional
        The sums that a power vector may have, in place of `power_levels` alone; 0 is a silent slot.
        Results then have the cost "power", the sum over `power_levels`, which `at_most` can limit.
    max_served : int, optional
        With `serve="any"`, the most users who are served in one slot.
    age_cap : int, optional
        The age, in slots, at which ages stop growing. This understates the AoI.
    deadline : int or tuple of int, optional
        Minimise the chance that an age exceeds this many slots: one for all users, or one for each.
    penalty, penalty_slope : tuple of float and float, optional
        Minimise this cost of ages 1, 2, ..., which rises by the slope in each slot past its last value.
        Either may also be given for each user.

    Examples
    --------
    >>> import noma_aoi as na
    >>> best = na.solve(na.HarqNetwork(snr_db=8, distances=(1.5, 3)))
    >>> best.policy(na.HarqState(ages=(2, 40), rounds=(1, 1), history=((5, 15),))).retransmit
    (True, True)
    """

    @cached_property
    def system(self) -> HarqSystem:
        from noma_aoi.harq.system import HarqSystem

        return HarqSystem(self)

    def error_rate(self, user: int, rounds: Sequence[Sequence[int]], message: int | None = None) -> float:
        """The chance that a user fails to decode one message, averaged over the fades of all its rounds.

        Parameters
        ----------
        user : int
            The user who decodes, counted from 1.
        rounds : sequence of tuples of int
            For each round, the message's own power level and the sum of the weaker levels. A third number is
            the sum of the stronger levels, which is otherwise the rest of the highest total.
        message : int, optional
            The user whose message it is, if `bits` differ by user. The default is `user`.

        Examples
        --------
        >>> round(HarqNetwork(snr_db=10).error_rate(4, [(12, 8), (8, 12)]), 6)
        0.684149
        """
        from noma_aoi.harq.independent import decoding_chances

        user = whole(1, self.users)("user", user)
        message = user if message is None else whole(1, self.users)("message", message)
        total = max(self.totals)
        packet = several(several(whole(0, total)))("rounds", rounds)
        if any(len(each) not in (2, 3) or sum(each) > total for each in packet):
            raise InputError(f"Each round is a pair of levels that sum to {total} at most: {rounds!r}.")
        *earlier, last = [each if len(each) == 3 else (*each, total - sum(each)) for each in packet]
        return 1 - float(decoding_chances(self, [tuple(earlier)], [last], 1, message - 1)[user - 1, 0, 0])
