"""The downlink's parameters, states and actions. Imports nothing heavy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, cast

from noma_aoi.core.errors import InputError
from noma_aoi.core.objective import weights_parameter
from noma_aoi.core.parameters import choice, for_each_user, optional, parameter, real, several, whole
from noma_aoi.core.system import Network, SweepAxes
from noma_aoi.harq.vocabulary import VOCABULARY
from noma_aoi.link.parameters import check_one_fading, nakagami_parameter, rician_parameter

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

    from noma_aoi.harq.bler_table import Table

    BlerSource: TypeAlias = (
        str
        | PathLike
        | pd.DataFrame
        | pd.Series
        | Mapping[str, ArrayLike]
        | Sequence[ArrayLike]
        | Callable[[Any], ArrayLike]
    )

MAX_RATE = 20  # bits a symbol
MAX_LEVELS = 10_000


@dataclass(frozen=True)
class HarqState:
    """What a policy sees before a slot. Users are in the order of `distances`.

    Attributes
    ----------
    ages : tuple of int
        Each user's age, in slots.
    rounds : tuple of int
        How often each user's last packet has been sent; 0 for a user who was not served.
    history : tuple of tuples of int
        The last `max_rounds` - 1 power vectors, oldest first.
    """

    ages: tuple[int, ...]
    rounds: tuple[int, ...]
    history: tuple[tuple[int, ...], ...]


class HarqAction(NamedTuple):
    """What a policy returns.

    Attributes
    ----------
    powers : tuple of int
        Each user's power, in levels out of `power_levels`.
    retransmit : tuple of bool
        Whether each user's last packet is sent again, in place of a new one.
    """

    powers: tuple[int, ...]
    retransmit: tuple[bool, ...]


def _bler_table(name: str, value: Any) -> "Table":
    from noma_aoi.harq.bler_table import as_table

    return as_table(value)


def _total_levels(name: str, value: Any) -> tuple[int, ...]:
    totals = several(whole(0, MAX_LEVELS))(name, value)
    if not any(totals):
        raise InputError("total_levels needs a sum above 0, or nothing is ever sent.")
    return tuple(sorted(set(totals)))


@dataclass(frozen=True, kw_only=True)
class HarqParameters(Network):
    """The fields of `HarqNetwork`, which describes them, and their checks."""

    name = "harq"
    sweep_axes = SweepAxes("snr_db", lists_users="distances")
    vocabulary = VOCABULARY

    snr_db: float = parameter(real(-200, 200), "Transmit power over noise, in dB.")
    distances: tuple[float, ...] = parameter(
        several(real(0, strict=True)),
        "Each user's distance, in any order.",
        (1.5, 2.0, 2.5, 3.0),
        scalar=False,
    )
    path_loss_exponent: float = parameter(real(0, 20), "The mean gain is distance ** -exponent.", 2.0)
    bits: int | tuple[int, ...] = parameter(
        for_each_user(whole(1)), 'Bits in a packet. "80;240" gives each user its own.', 160
    )
    symbols: int = parameter(whole(1, 100_000), "Channel uses in a round.", 200)
    power_levels: int = parameter(whole(1, MAX_LEVELS), "Equal parts into which the power is cut.", 20)
    max_rounds: int = parameter(whole(1, 32), "Transmissions of one packet; 1 means no retransmission.", 2)
    weights: tuple[float, ...] | None = weights_parameter()
    scheme: str = parameter(
        choice("at-will", "after-nack"), "at-will, or after-nack: repeat only undelivered packets.", "at-will"
    )
    serve: str = parameter(choice("all", "any"), "all users in every slot, or any subset of them.", "all")
    sic_residual: float = parameter(real(0, 1), "The share of each cancelled signal that remains.", 0.0)
    bler_table: "BlerSource | None" = parameter(
        optional(_bler_table),
        "A file of SINR in dB and BLER, used in place of bits and symbols.",
        None,
        scalar=False,
        file=True,
    )
    decoding: str = parameter(
        choice("independent", "joint"),
        "independent SIC steps, as in the paper, or joint: one fade serves them all, as on a link.",
        "independent",
    )
    nakagami_m: float = nakagami_parameter()
    rician_factor: float = rician_parameter()
    combining: str = parameter(choice("chase", "ir"), "chase, or ir: incremental redundancy.", "chase")
    total_levels: tuple[int, ...] | None = parameter(
        optional(_total_levels),
        "The sums that a power vector may have; 0 is a silent slot. Adds the cost named power.",
        None,
        scalar=False,
    )
    max_served: int | None = parameter(optional(whole(1)), "With serve any, the most users in a slot.", None)

    @classmethod
    def hint_for(cls, name: str) -> str:
        if name == "users":
            return "Give one distance for each user, such as distances=(1.5, 2, 3) for three."
        return ""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_one_fading(self.nakagami_m, self.rician_factor)
        if self.serve == "all":
            self._check_all_are_served()
        if self.age_cap is not None and self.age_cap <= self.max_rounds:
            raise InputError(
                f"age_cap must be at least max_rounds + 1 = {self.max_rounds + 1}: "
                "a lower cap would confuse delivered packets with undelivered ones."
            )
        if (rate := max(self.message_bits) / self.symbols) > MAX_RATE:
            raise InputError(f"bits / symbols is {rate:g}; the limit is {MAX_RATE} bits a symbol.")
        if self.bler_table is not None and len(set(self.message_bits)) > 1:
            raise InputError(
                "bler_table is the curve of one code, so bits cannot differ by user: leave one of them out."
            )

    @property
    def bler_rows(self) -> "Table":
        """A `bler_table` that was given, in the one form in which its check leaves it."""
        return cast("Table", self.bler_table)

    def _check_all_are_served(self) -> None:
        if self.most_served < self.users:
            raise InputError(
                f'max_served = {self.max_served} leaves users unserved, so it needs serve="any".'
            )
        least, lowest = self.users * (self.users + 1) // 2, min(set(self.totals) - {0})
        if lowest < least:
            name = "each of total_levels but 0" if self.total_levels else "power_levels"
            raise InputError(
                f"No power vector fits: {self.users} users need distinct levels, "
                f"so {name} must be at least {least}, not {lowest}. "
                'Or serve a few users in each slot, with serve="any", max_served=2.'
            )

    @property
    def users(self) -> int:
        return len(self.distances)

    @property
    def most_served(self) -> int:
        """The most users who may be served in one slot."""
        return min(self.max_served or self.users, self.users)

    @property
    def totals(self) -> tuple[int, ...]:
        """The sums that a power vector may have, in rising order."""
        return self.total_levels or (self.power_levels,)

    @property
    def message_bits(self) -> tuple[int, ...]:
        """The bits in each user's packets."""
        return self.bits if isinstance(self.bits, tuple) else (self.bits,) * self.users

    def by_user(self) -> dict[str, tuple[Any, ...]]:
        return super().by_user() | ({"bits": self.bits} if isinstance(self.bits, tuple) else {})

    def summary(self) -> str:
        fading = "Rayleigh fading"
        if self.nakagami_m != 1:
            fading = f"Nakagami fading with m = {self.nakagami_m:g}"
        elif self.rician_factor:
            fading = f"Rician fading with factor {self.rician_factor:g}"
        combining = {"chase": "Chase combining", "ir": "incremental redundancy"}[self.combining]
        if self.max_rounds == 1:
            combining = "no retransmission"
        return f"{super().summary()}: {self.decoding} decoding, {fading}, {combining}"

    def unused_parameters(self) -> dict[str, str]:
        unused: dict[str, str] = {}
        if self.bler_table is not None:
            unused |= dict.fromkeys(("bits", "symbols"), "beside bler_table")
        if self.max_rounds == 1:
            unused |= dict.fromkeys(("scheme", "combining"), "with max_rounds = 1")
        return unused
