"""The uplink's parameters and states. Imports nothing heavy."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from noma_aoi.core.errors import InputError
from noma_aoi.core.parameters import choice, optional, parameter, real, several, truth, whole
from noma_aoi.core.system import Network
from noma_aoi.sgf.vocabulary import VOCABULARY

if TYPE_CHECKING:
    from aoi_solvers.ages.cost import AgeCost

COLLISIONS = ("sic", "level", "capacity", "link")
OUTAGE = "outage"  # the one named cost
AGES = ("reset", "generation", "hold")
BEAMFORMERS = ("max-budget", "zf", "mmse", "matched")
CHANNELS_ONLY = (  # the parameters that do nothing but decide the drawn ladders
    "grant_users antennas beamformer ladder power_dbm noise_dbm spread_m rician_factor path_loss_db "
    "path_loss_exponent margin_db draws channel_seed"
).split()
MAX_LEVELS = 64  # in one ladder
MAX_LADDERS = 64
SUM_TOLERANCE = 1e-5  # so that chances may be typed to six places

Ladders = tuple[int, ...]
# One set of ladders, or a chance for each of several, also as text. `given_ladders` has them in one form.
GivenLadders = int | str | Sequence[int] | Mapping[Ladders, float] | Sequence[tuple[Ladders, float]]
# A set of ladders, and by the number who try: the chance of each number of deliveries, and the outage.
CollisionTable = tuple[Ladders, tuple[tuple[float, ...], ...], tuple[float, ...]]


@dataclass(frozen=True)
class SgfState:
    """What a policy sees before a slot.

    Attributes
    ----------
    ages : tuple of int
        In slots, and ascending, since users are alike. Those above `phase` are waiting.
    phase : int
        The slot within the period, from 0.
    waiting : int
        How many users hold an undelivered update.
    ladders : tuple of int or None
        The levels under each grant-based user; None without `sees_levels`.
    """

    ages: tuple[int, ...]
    phase: int
    waiting: int
    ladders: Ladders | None


def _one_set(name: str, value: Any) -> Ladders:
    ladders = several(whole(0, MAX_LEVELS))(name, value)
    if len(ladders) > MAX_LADDERS:
        raise InputError(f"{name} lists {len(ladders)} ladders; the limit is {MAX_LADDERS}.")
    return ladders


def _ladders(name: str, value: Any) -> Ladders | tuple[tuple[Ladders, float], ...]:
    """Levels such as (2, 1), or a distribution as pairs of levels and chance."""
    if isinstance(value, str) and (":" in value or ";" in value):
        value = [entry.split(":") for entry in value.split(";") if entry.strip()]
    elif isinstance(value, Mapping):
        value = [(_one_set(name, levels), chance) for levels, chance in value.items()]
    elif not (isinstance(value, list | tuple) and value and isinstance(value[0], Iterable)):
        return _one_set(name, value)
    elif isinstance(value[0], str):
        return _one_set(name, value)
    if not all(isinstance(e, list | tuple) and len(e) == 2 and isinstance(e[0], Iterable) for e in value):
        raise InputError(
            f'A distribution of {name} gives each its chance: "2,1:0.5;1:0.5" or {{(2, 1): 0.5, (1,): 0.5}}.'
        )
    chances: dict[Ladders, float] = {}
    for levels, chance in value:
        key = _one_set(name, levels)
        chances[key] = chances.get(key, 0.0) + real(0, 1)(f"Each chance in {name}", chance)
    if abs(math.fsum(chances.values()) - 1) > SUM_TOLERANCE:
        raise InputError(f"The chances in {name} must sum to 1, not {math.fsum(chances.values()):.8g}.")
    return tuple(sorted(((key, chance) for key, chance in chances.items() if chance), reverse=True))


def _collision_tables(name: str, value: Any) -> tuple[CollisionTable, ...]:
    """Triples as in `CollisionTable`, or their JSON text."""
    try:
        entries = json.loads(value) if isinstance(value, str) else value
        triples = [(ladders, rows, outage) for ladders, rows, outage in entries]
    except (TypeError, ValueError):
        triples = []
    if not triples:
        raise InputError(f"{name} lists triples of ladders, the chances of deliveries, and the outage.")
    tables = tuple(
        (_one_set(name, ladders), several(several(real(0, 1)))(name, rows), several(real(0))(name, outage))
        for ladders, rows, outage in triples
    )
    for ladders, rows, outage in tables:
        if not any(ladders) or outage[0]:
            raise InputError(f"Each of {name} needs a level, and has no outage when nobody tries.")
        for m, row in enumerate(rows):
            if abs(math.fsum(row) - 1) > SUM_TOLERANCE or any(row[m + 1 :]):
                raise InputError(f"In {name}, the chances of 0 to {m} deliveries when {m} try must sum to 1.")
    return tables


def _beamformer(name: str, value: Any) -> Any:
    return value if callable(value) else choice(*BEAMFORMERS)(name, value)


@dataclass(frozen=True, kw_only=True)
class SgfParameters(Network):
    """The fields of `SgfNetwork` and their checks, without the `system` that is built from them."""

    name = "sgf"
    vocabulary = VOCABULARY

    users: int = parameter(whole(1, 1000), "Grant-free users.", 5)
    period: int = parameter(whole(1, 1000), "Slots between updates.", 3)
    ladders: GivenLadders | None = parameter(
        optional(_ladders),
        "Levels under each grant-based user (2,1), or their distribution (2,1:0.5;1:0.5), "
        "in place of the channels.",
        None,
        scalar=False,
    )
    affordable: tuple[float, ...] | None = parameter(
        optional(several(real(0, 1))),
        "The chance of having the power for each level, weakest first.",
        None,
        scalar=False,
    )
    served_users: float | None = parameter(
        optional(real(0, MAX_LADDERS)),
        "Beside ladders: mean grant-based users served, for the throughput. One a ladder if left out.",
        None,
    )
    collisions: str = parameter(
        choice(*COLLISIONS), "Who gets through: sic, level, capacity, or link for the real receiver.", "sic"
    )
    collision_tables: tuple[CollisionTable, ...] | None = parameter(
        optional(_collision_tables),
        "Beside ladders, for the rule link: the tables that the channels would give, as JSON.",
        None,
        scalar=False,
    )
    age: str = parameter(choice(*AGES), "The definition of age: reset, generation or hold.", "reset")
    sees_levels: bool = parameter(truth, "Whether the policy sees each slot's ladders.", True)
    grant_users: int = parameter(whole(1, MAX_LADDERS), "Grant-based users.", 3)
    antennas: int = parameter(whole(1, 256), "Receive antennas.", 3)
    target_rate: float = parameter(real(0.01, 20), "Every user's rate, in bit/s/Hz.", 3.0)
    beamformer: str | Callable[[Any], Any] = parameter(
        _beamformer, "max-budget, zf, mmse or matched.", "max-budget"
    )
    ladder: str = parameter(
        choice("cumulative", "printed"), "How levels are spaced: cumulative or printed.", "cumulative"
    )
    max_levels: int | None = parameter(
        optional(whole(1, MAX_LEVELS)), "The most levels in a ladder; 1 is OMA.", None
    )
    margin_db: float = parameter(
        real(0, 60), "Raises each level's SINR target, which shortens the ladders.", 0.0
    )
    power_dbm: float = parameter(real(-100, 100), "Every user's transmit power.", 23.0)
    noise_dbm: float = parameter(real(-200, 100), "Noise power over the band.", -110.0)
    bandwidth_mhz: float = parameter(real(0, 1e6, strict=True), "Turns bit/s/Hz into Mbit/s.", 1.0)
    spread_m: float = parameter(real(0, 1e7), "The standard deviation of each coordinate.", 1500.0)
    rician_factor: float = parameter(real(0, 1e6), "Line-of-sight power over scattered power.", 1.0)
    path_loss_db: float = parameter(real(-100, 300), "Path loss at 1 m.", 30.0)
    path_loss_exponent: float = parameter(real(0, 10), "Path loss grows as distance ** exponent.", 2.2)
    draws: int = parameter(whole(100, 10**8), "Channel draws behind the distribution of ladders.", 200_000)
    channel_seed: int = parameter(whole(0), "The seed of those draws.", 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.by_user():
            raise InputError(f"The uplink's users are alike, so {name} takes one value for all of them.")
        if self.age_cap is not None and self.age_cap < self.period:
            raise InputError(
                f"age_cap must be at least period = {self.period}: "
                "a lower cap would confuse delivered updates with undelivered ones."
            )
        if self.ladders is None and self.served_users is not None:
            raise InputError(
                "served_users goes with ladders. Without them, the channels decide who is served."
            )
        if self.ladders is not None and self.affordable is not None:
            longest = max(max(ladders) for ladders in self.given_ladders)
            if len(self.affordable) != max(longest, 1):
                raise InputError(
                    f"affordable needs one value for each of the {longest} levels of the longest ladder, "
                    f"not {len(self.affordable)}."
                )
        self._check_link()

    def _check_link(self) -> None:
        if self.collision_tables is not None:
            if self.collisions != "link" or self.ladders is None:
                raise InputError('collision_tables goes with ladders and collisions="link".')
            if any(min(len(rows), len(outage)) <= self.users for _, rows, outage in self.collision_tables):
                raise InputError(f"collision_tables needs entries for 0 to {self.users} users who try.")
        elif self.collisions == "link" and self.ladders is not None:
            raise InputError(
                'collisions="link" draws real channels, so it cannot use given ladders: '
                "leave them out, or give collision_tables too."
            )
        if self.collisions == "link" and self.affordable is not None:
            raise InputError('Under collisions="link" the channels decide what is affordable: leave it out.')

    def summary(self) -> str:
        margin = f", a margin of {self.margin_db:g} dB" if self.margin_db and self.ladders is None else ""
        return f"{super().summary()}, age {self.age}, collisions {self.collisions}{margin}"

    @cached_property
    def cost(self) -> AgeCost:
        """The cost of any user's age."""
        return self.age_costs(1)[0]

    def unused_parameters(self) -> dict[str, str]:
        return {} if self.ladders is None else dict.fromkeys(CHANNELS_ONLY, "beside ladders")

    @property
    def given_ladders(self) -> dict[Ladders, float]:
        """`ladders` as a chance for each tuple."""
        checked = cast(tuple, self.ladders)
        return dict(checked) if isinstance(checked[0], tuple) else {checked: 1.0}
