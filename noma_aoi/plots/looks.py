"""The colours, markers and dashes of series. A policy or an action keeps its colour from figure to figure."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeVar
from zlib import crc32

from matplotlib.colors import is_color_like

from noma_aoi.core.errors import InputError, unknown
from noma_aoi.core.vocabulary import Vocabulary
from noma_aoi.systems import NETWORKS

# Okabe and Ito's colours, which stay apart for the colour-blind. They are for users and built-in policies.
FIRST_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#666666")
FURTHER_COLOURS = (
    *("#332288", "#882255", "#999933", "#7A3FB8", "#8C510A", "#000000", "#E7298A", "#117733", "#17A5B5"),
    *("#C1121F", "#66A61E", "#7F7FE0", "#004D4D", "#FA8072", "#5C5C00", "#AA4499", "#B08D6E"),
)
COLOURS = FIRST_COLOURS + FURTHER_COLOURS
MARKERS = "osv^DPX<>*hp"
GAP, DOT = 1.5, 1.0  # in line widths, as the lengths of dashes are
DASHES: tuple[Any, ...] = (
    *("-", "--", ":", "-."),
    *((0, (dash, GAP, *(DOT, GAP) * dots)) for dots in (0, 2, 1, 3) for dash in (9, 2.2, 14, 5.5, 19)),
)
PLAIN_DASHES = 6  # the first so many are told apart at a glance

Name = TypeVar("Name", bound=Hashable)


class Palette:
    """Gives names the numbers of colours, and remembers them.

    A name has the colour that it wishes for unless another has that, so it seldom matters what was drawn
    before. It gives up a colour only where two names with that colour meet in one figure.
    """

    def __init__(self, size: int, reserved: Mapping[Any, int] | None = None) -> None:
        self.size, self._given = size, dict(reserved or {})

    def numbers(self, wishes: Mapping[Name, int]) -> dict[Name, int]:
        """The colours for one figure. They all differ, if there are enough."""
        chosen: dict[Name, int] = {}
        for name, number in self._given.items():
            if name in wishes and number not in chosen.values():
                chosen[name] = number
        for name in [each for each in wishes if each not in chosen]:
            in_turn = [(wishes[name] + step) % self.size for step in range(self.size)]
            free = [number for number in in_turn if number not in chosen.values()]
            never_given = [number for number in free if number not in self._given.values()]
            chosen[name] = (never_given or free or in_turn)[0]
            self._given.setdefault(name, chosen[name])
        return chosen


_VOCABULARIES = (Vocabulary(), *(each.vocabulary for each in NETWORKS.values()))
_POLICIES = Palette(
    len(COLOURS), {name: place for each in _VOCABULARIES for place, name in enumerate(each.policies)}
)


def policy_looks(policies: Iterable[str], colours: Mapping[str, str] | None) -> dict[str, dict[str, Any]]:
    """The look of each policy in one figure. The user may have chosen some `colours`."""
    # Python's own hash of a text changes from run to run.
    wishes = {name: len(FIRST_COLOURS) + crc32(name.encode()) % len(FURTHER_COLOURS) for name in policies}
    colours = colours or {}
    for name, colour in colours.items():
        if not is_color_like(colour):
            raise InputError(
                f'The colour of {name!r} must be one such as "red" or "#0072B2", not {colour!r}.'
            )
    if colours and not colours.keys() & wishes.keys():  # one dict may serve figures with different policies
        raise unknown("policy in colours:", next(iter(colours)), wishes)
    # A colour of the palette brings its marker and dashes.
    numbers = {name: COLOURS.index(colour) for name, colour in colours.items() if colour in COLOURS}
    numbers |= _POLICIES.numbers({name: wish for name, wish in wishes.items() if name not in numbers})
    return {
        name: look(numbers[name]) | {"color": colours.get(name, COLOURS[numbers[name]])} for name in wishes
    }


def look(number: int) -> dict[str, Any]:
    """The colour, marker and dashes of a series. Only the first is solid, as the optimum is."""
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": MARKERS[number % len(MARKERS)],
        "fillstyle": "none" if number else "full",
        "linestyle": DASHES[1 + (number - 1) % (PLAIN_DASHES - 1) if number else 0],
    }
