"""Side states of any form as vectors of numbers, for a learner's observations."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from noma_aoi.core.errors import InputError, TooLarge
from noma_aoi.model.dynamics import Label
from noma_aoi.model.labels import shown

MAX_STEPS = 16  # columns for a number
MAX_ONE_HOT = 64  # more kinds than this are written as binary digits
MAX_ENTRIES = 2e8  # of the table of features, at four bytes each

Place = tuple[int, ...]  # of a part within nested tuples
NUMBER, ABSENT = ("number",), ("absent",)  # kinds of part; so are None, each string and each tuple length


class SideEncoder:
    """Each place within the side states gets its own columns, which lie from -1 to 1.

    A number rises through up to `MAX_STEPS` columns in turn, by its rank among the values seen there: a
    thermometer code. Strings, None and tuples of different lengths are kinds, with a column for each.
    A place that never varies gets no column.
    """

    def __init__(self, sides: Sequence[Label]) -> None:
        kinds: dict[Place, dict] = {}
        numbers: dict[Place, set] = {}
        counts: dict[Place, int] = {}
        for place, part in chain.from_iterable(map(_parts, sides)):
            kinds.setdefault(place, {})[_kind(part)] = None
            counts[place] = counts.get(place, 0) + 1
            if _kind(part) is NUMBER:
                numbers.setdefault(place, set()).add(part)
        for place, count in counts.items():
            if count < len(sides):
                kinds[place][ABSENT] = None
        self._kinds = {
            place: {kind: number for number, kind in enumerate(sorted(seen, key=repr))}
            for place, seen in sorted(kinds.items())
        }
        self._numbers = {place: sorted(values) for place, values in sorted(numbers.items())}

    def encode(self, sides: Sequence[Label]) -> NDArray[np.float32]:
        """A row for each side state. A number that was not seen counts as the next above, or the largest.

        Raises `InputError` for a kind that was not seen in its place.
        """
        kind_codes = {place: _kind_codes(len(kinds)) for place, kinds in self._kinds.items()}
        number_codes = {place: _thermometer(len(values)) for place, values in self._numbers.items()}
        width = sum(codes.shape[1] for codes in chain(kind_codes.values(), number_codes.values()))
        if width * len(sides) > MAX_ENTRIES:
            raise TooLarge(
                f"{len(sides):,} side states with {width:,} features each are too many to learn. "
                "Reduce the side states, or their parts."
            )
        kinds = {place: np.full(len(sides), seen.get(ABSENT, 0)) for place, seen in self._kinds.items()}
        ranks = {place: np.zeros(len(sides), np.int64) for place in self._numbers}
        for row, side in enumerate(sides):
            for place, part in _parts(side):
                if _kind(part) not in self._kinds.get(place, ()):
                    raise InputError(
                        f"The agent cannot read the side state {shown(side)}: {shown(part)} is new to it."
                    )
                kinds[place][row] = self._kinds[place][_kind(part)]
                if _kind(part) is NUMBER:
                    values = self._numbers[place]
                    ranks[place][row] = min(bisect_left(values, part), len(values) - 1)
        columns = [kind_codes[place][rows] for place, rows in kinds.items()]
        return np.hstack(columns + [number_codes[place][rows] for place, rows in ranks.items()])


def _parts(label: Label, place: Place = ()) -> Iterator[tuple[Place, Label]]:
    """The label, and all that lies within it."""
    yield place, label
    if isinstance(label, tuple):
        for index, part in enumerate(label):
            yield from _parts(part, (*place, index))


def _kind(part: Label) -> object:
    if isinstance(part, tuple):
        return len(part)
    if isinstance(part, str):
        return str.__str__(part)  # as it is saved, if it is of a subclass
    return None if part is None else NUMBER


def _kind_codes(count: int) -> NDArray[np.float32]:
    """A row for each of `count` kinds."""
    if 2 < count <= MAX_ONE_HOT:
        return np.eye(count, dtype=np.float32)
    digits = np.arange(count)[:, None] >> np.arange((count - 1).bit_length()) & 1
    return (2 * digits - 1).astype(np.float32)


def _thermometer(count: int) -> NDArray[np.float32]:
    """A row for each of `count` ranks. With few enough, column k is 1 for the ranks above k, or else -1."""
    steps = min(count - 1, MAX_STEPS)
    filled = (np.linspace(0, steps, count)[:, None] - np.arange(steps)).clip(0, 1)
    return (2 * filled - 1).astype(np.float32)
