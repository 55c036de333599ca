"""Numbers rows of whole numbers in the order in which they first appear, over many batches."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from math import prod

import numpy as np
from numpy.typing import NDArray

FEW_ROWS = 10**5  # that are possible; below this, a sort takes longer to start than a dict to finish
END = 2**63 - 1  # above every sorted key


class Numbering:
    """With a dict, which takes any rows."""

    def __init__(self) -> None:
        self._known: dict[bytes, int] = defaultdict(count().__next__)

    def add(self, rows: NDArray) -> tuple[NDArray[np.int32], NDArray]:
        """The number of each row, and the rows that are new."""
        known = len(self._known)
        numbers = np.fromiter(map(self._known.__getitem__, as_bytes(rows).tolist()), np.int32, len(rows))
        firsts = np.maximum.accumulate(numbers).searchsorted(np.arange(known, len(self._known)))
        return numbers, rows[firsts]


class SortedNumbering:
    """Four times as fast for millions of rows. A row's *key* has its entries as digits, in these `bases`."""

    def __init__(self, bases: Sequence[int]) -> None:
        self._places = np.cumprod([1, *bases[:-1]])
        self._keys, self._numbers = np.array([END]), np.array([-1], np.int32)  # of the known rows, by key

    def add(self, rows: NDArray) -> tuple[NDArray[np.int32], NDArray]:
        """The number of each row, and the rows that are new."""
        keys, firsts, inverse = np.unique(rows @ self._places, return_index=True, return_inverse=True)
        spots = self._keys.searchsorted(keys)
        numbers, new = self._numbers[spots], np.flatnonzero(self._keys[spots] != keys)
        in_order = new[firsts[new].argsort()]
        numbers[in_order] = len(self._keys) - 1 + np.arange(len(new))
        self._keys = np.insert(self._keys, spots[new], keys[new])
        self._numbers = np.insert(self._numbers, spots[new], numbers[new])
        return numbers[inverse], rows[firsts[in_order]]


def numbering(bases: Sequence[int]) -> Numbering | SortedNumbering:
    """The faster kind for rows whose entries are below these `bases`."""
    return SortedNumbering(bases) if FEW_ROWS < prod(bases) <= END else Numbering()


def as_bytes(rows: NDArray) -> NDArray:
    """Each row as one item."""
    return np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
