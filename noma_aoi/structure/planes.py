"""Cuts a plane through a policy's states, and picks the one most worth seeing."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter

from noma_aoi.core.errors import InputError, TooLarge, unknown
from noma_aoi.core.parameters import optional, several, whole
from noma_aoi.core.view import PolicyView
from noma_aoi.core.visits import Visits, group_numbers

CANDIDATES = 90  # planes that are compared
MOST_PAIRS = 10  # of axes that are tried, since each takes a pass over the run; all those of five users
TIME_EXPONENT = 0.35  # in a plane's score, so that a rarer plane with a boundary beats a busy flat one
LEAST_VARIETY = 1e-3  # added to each, so that the busiest wins among flat planes
LEAST_WEIGHT = 0.1  # added to each state's presence, so that rare states count a little
MOST_AGES = 40  # on an axis; beyond that they are spaced geometrically
FEWEST_AGES = 10
MAX_AGE = 10**6
FEW_SIDES = 16  # so many can each be named on an axis, and are shown whole by default
MAX_CELLS = 500_000
COVERED = 0.999  # of the time spent in the plane's side states
COMMON, RARE = 1e-2, 1e-5  # shares of the plane's time, between which a state fades
NO_STATE = -1  # the side state and the action of a cell that the model lacks

Direction = int | str  # a user, for its age, or the name of one of a view's `side_axes`


class Axis(NamedTuple):
    """Each cell reaches from its start up to the next."""

    name: str  # of its column in the map's data
    label: str
    starts: NDArray  # ages, or else 0, 1, 2 and so on
    values: NDArray  # that those stand for
    ticks: Sequence[str] = ()  # the name of each cell, unless they are ages


class Plane(NamedTuple):
    """The states that differ from one only along the `axes`, of which there are two or one."""

    axes: tuple[Axis, ...]
    sides: NDArray  # by cell, in one row
    ages: NDArray  # (cells, users)
    shares: NDArray  # of all time, with a dimension for each axis
    caption: str
    is_reachability_known: bool = False  # if so, every unreachable cell has the side state NO_STATE

    def actions(self, view: PolicyView) -> NDArray:
        exists = self.sides != NO_STATE
        if not exists.any():
            return self.sides
        taken = view.decide(self.sides[exists], self.ages[exists])
        actions = np.full(len(exists), NO_STATE, np.result_type(taken, np.int64))
        actions[exists] = taken
        return actions

    @property
    def presence(self) -> NDArray:
        """A state takes after its most visited neighbour in age, since a periodic policy skips some ages."""
        shares = maximum_filter(self.shares, [1 if axis.ticks else 3 for axis in self.axes])
        return presence(shares / self.shares.sum() if self.shares.any() else shares)


def presence(shares: NDArray) -> NDArray:
    """From 0 for rare states to 1 for common ones."""
    return np.log(np.clip(shares, RARE, COMMON) / RARE) / np.log(COMMON / RARE)


class Wanted(NamedTuple):
    """What the user fixed of a map; see `plots.policy_map`."""

    users: Sequence[int] | None = None
    x: str | None = None
    y: str | None = None
    state: Any = None
    max_age: int | None = None


def choose_plane(
    view: PolicyView, visits: Visits, wanted: Wanted, known_sides: NDArray | None = None
) -> Plane:
    """Of the planes that are `wanted`, the one that best combines much time spent with an action that varies.

    If `known_sides` are given, an axis of side states holds no others.
    """
    max_age = optional(whole(2, MAX_AGE))("max_age", wanted.max_age)
    options, planes, shares = _directions(view, wanted), [], []
    options = options[:: ceil(len(options) / MOST_PAIRS)]
    for directions in options:
        if wanted.state is None:
            anchors = list(_busiest(view, visits, directions, max(CANDIDATES // len(options), 1)))
        else:
            anchors = [(*view.locate(wanted.state), 1.0)]
        for side, ages, share in anchors:
            plane = _cut(view, visits, int(side), ages, directions, max_age)
            if known_sides is not None and any(axis.ticks for axis in plane.axes):
                plane = plane._replace(
                    sides=np.where(np.isin(plane.sides, [side, *known_sides]), plane.sides, NO_STATE)
                )
            planes.append(plane)
            shares.append(share)
    planes = _remove_unreachable(view, planes)
    scores = [_score_plane(view, plane, share) for plane, share in zip(planes, shares, strict=True)]
    chosen = planes[np.argmax(scores)]
    if len(planes) > 1 and not chosen.is_reachability_known:  # one plane spans fewer ages than all of them
        (chosen,) = _remove_unreachable(view, [chosen])
    return chosen


def _score_plane(view: PolicyView, plane: Plane, time_fraction: float) -> float:
    exists = plane.sides != NO_STATE
    if not exists.any():
        return 0.0
    variety = view.variety(plane.actions(view)[exists], plane.presence.ravel()[exists] + LEAST_WEIGHT)
    return time_fraction**TIME_EXPONENT * (variety + LEAST_VARIETY)


def _remove_unreachable(view: PolicyView, planes: list[Plane]) -> list[Plane]:
    """The planes without their unreachable cells, or unchanged if reachability is unknown."""
    sides = np.concatenate([plane.sides for plane in planes])
    is_reachable = view.mark_reachable(sides, np.concatenate([plane.ages for plane in planes]))
    if is_reachable is None:
        return planes
    parts = np.split(
        np.where(is_reachable, sides, NO_STATE), np.cumsum([len(plane.sides) for plane in planes])[:-1]
    )
    return [
        plane._replace(sides=part, is_reachability_known=True)
        for plane, part in zip(planes, parts, strict=True)
    ]


def _directions(view: PolicyView, wanted: Wanted) -> list[tuple[Direction, ...]]:
    """The pairs of axes to choose from. A map of one user with one side state has one axis."""
    if wanted.users is not None:
        if wanted.x is not None or wanted.y is not None:
            raise InputError("users sets both axes of a map, so leave out x and y, or else users.")
        users = tuple(user - 1 for user in several(whole(1, view.users))("users", wanted.users))
        if not len(users) == len(set(users)) == min(view.users, 2):
            raise InputError(f"users must name two different users, such as 1,2, not {wanted.users!r}.")
        if view.users > 1:
            return [users]
    x, y = _direction(view, "x", wanted.x), _direction(view, "y", wanted.y)
    if x is not None and y is not None:
        if x == y or _fields(view, [x]) & _fields(view, [y]):
            raise InputError(
                f"x and y must be different parts of the state, not {wanted.x!r} and {wanted.y!r}."
            )
        return [(x, y)]
    if x is None and y is None and view.users > 1:
        return list(view.map_users)
    if y is None:
        first = 0 if x is None else x
        return [(first, other) for other in _partners(view, first)] or [(first,)]
    return [(other, y) for other in _partners(view, y)] or [(y,)]


def _direction(view: PolicyView, option: str, name: str | None) -> Direction | None:
    if name is None or name in view.side_axes:
        return name
    if name == "age" and view.users == 1:
        return 0
    ages = [f"age_{user + 1}" for user in range(view.users)]
    if name not in ages:
        raise unknown(option, name, [*ages, *view.side_axes])
    return ages.index(name)


def _partners(view: PolicyView, given: Direction) -> list[Direction]:
    """What the other axis may be: an age if one is left, or else the side state or one of its fields."""
    if users := [user for user in range(view.users) if user != given]:
        return [*users]
    fields = [name for name in view.side_axes if name != "side"]
    whole_side = view.side_axes.get("side")
    if whole_side and (not fields or (len(fields) > 1 and len(whole_side.values) <= FEW_SIDES)):
        return ["side"]
    return [*fields]


def _users(directions: Sequence[Direction]) -> tuple[int, ...]:
    return tuple(each for each in directions if isinstance(each, int))


def _fields(view: PolicyView, directions: Sequence[Direction]) -> frozenset[str]:
    """Those of the side state that vary along `directions`."""
    return frozenset().union(*(view.side_axes[each].fields for each in directions if isinstance(each, str)))


def _families(view: PolicyView, fields: frozenset[str]) -> NDArray:
    """By side state, a number that is the same for those that differ only in `fields`."""
    fixed = [axis.places for axis in view.side_axes.values() if not axis.fields & fields]
    return group_numbers(*fixed) if fixed else np.zeros_like(next(iter(view.side_axes.values())).places)


def _busiest(
    view: PolicyView, visits: Visits, directions: tuple[Direction, ...], count: int
) -> Iterator[tuple[int, NDArray, float]]:
    """A state of each of the busiest planes, and the plane's share of time."""
    fields = _fields(view, directions)
    alike = visits._replace(sides=_families(view, fields)[visits.sides]) if fields else visits
    planes = visits.merged(alike.lines(*_users(directions))).take(slice(count))
    return zip(planes.sides, planes.ages, planes.shares, strict=True)


def _cut(
    view: PolicyView,
    visits: Visits,
    side: int,
    ages: NDArray,
    directions: tuple[Direction, ...],
    max_age: int | None,
) -> Plane:
    users, fields = _users(directions), _fields(view, directions)
    if fields:
        families = _families(view, fields)
        members = np.flatnonzero(families == families[side])
        there = visits.take(np.isin(visits.sides, members))
    else:
        members, there = np.array([side]), view.plane_visits(visits, side, ages, users)

    axes, visited = [], []
    places: list[slice | NDArray] = []  # of the `members` along each axis
    for direction, age_label in zip(directions, view.age_labels, strict=False):
        if isinstance(direction, int):
            starts = _shown_ages(view, there, direction, view.youngest(side)[direction], max_age)
            axes.append(Axis(f"age_{direction + 1}", age_label.format(direction + 1), starts, starts))
            visited.append(there.ages[:, direction])
            places.append(slice(None))
        else:
            own = view.side_axes[direction]
            values = np.fromiter(own.values, object)
            axes.append(Axis(direction, own.label, np.arange(len(values)), values, own.names))
            visited.append(own.places[there.sides])
            places.append(own.places[members])

    shape = [len(axis.starts) for axis in axes]
    if np.prod(shape) > MAX_CELLS:
        raise TooLarge(
            f"The map would have over {MAX_CELLS:,} cells. Choose axes with fewer values as x and y."
        )
    sides = np.full(shape, NO_STATE)
    side_state_is_down_the_rows = isinstance(directions[0], str) and len(users) == 1
    sides[tuple(places)] = members[:, None] if side_state_is_down_the_rows else members
    all_ages = np.tile(ages, (sides.size, 1))
    for direction, grid in zip(
        directions, np.meshgrid(*(axis.starts for axis in axes), indexing="ij"), strict=True
    ):
        if isinstance(direction, int):
            all_ages[:, direction] = grid.ravel()
    edges = [np.append(axis.starts, axis.starts[-1] + 1) - 0.5 for axis in axes]
    shares, _ = np.histogramdd(np.stack(visited, 1), edges, weights=there.shares)
    return Plane(tuple(axes), sides.ravel(), all_ages, shares, view.caption(side, ages, users, fields))


def _shown_ages(view: PolicyView, there: Visits, user: int, first: int, max_age: int | None) -> NDArray:
    time = np.bincount(there.ages[:, user], there.shares).cumsum()
    usual = time.searchsorted(COVERED * time[-1]) if len(time) else 0
    last = max(min(max_age or max(usual, FEWEST_AGES), view.net.age_cap or np.inf), first)
    if last - first < MOST_AGES:
        return np.arange(first, last + 1)
    return np.unique(np.geomspace(first, last, MOST_AGES).round().astype(np.int64))
