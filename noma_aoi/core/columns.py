"""The columns that every policy's table has, and the limit on its rows."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noma_aoi.core.errors import TooLarge
from noma_aoi.core.visits import group_numbers

DEFAULT_AGES = 8  # listed for a policy that has no grid of its own
MAX_ROWS = 20_000_000  # before they are joined; about a gigabyte of CSV
NO_END = np.iinfo(np.int64).max


def check_rows(rows: float) -> None:
    if rows > MAX_ROWS:
        raise TooLarge(f"The table would cover over {MAX_ROWS:,} states. Give a lower max_age (--max-age).")


def numbered(name: str, values: Iterable[Any]) -> dict[str, Any]:
    """Columns name_1, name_2 and so on."""
    return {f"{name}_{place}": value for place, value in enumerate(values, 1)}


def age_rows(starts: Sequence[NDArray]) -> NDArray:
    """Every combination of one age for each user."""
    check_rows(prod(map(len, starts)))
    return np.stack(np.meshgrid(*starts, indexing="ij"), -1).reshape(-1, len(starts))


def merged_ages(starts: Sequence[NDArray], ages: NDArray, *keys: NDArray) -> tuple[NDArray, dict[str, Any]]:
    """Join cells that touch and agree in all `keys`: along each user's age, the last user's first.

    `ages` holds the first ages of each cell. Returns the row of the first cell of each joined block, in their
    order, and the blocks' columns of first and last ages.
    """
    after = np.stack(  # the first ages past each cell
        [
            np.append(firsts, NO_END)[firsts.searchsorted(own, "right")]
            for firsts, own in zip(starts, ages.T, strict=True)
        ],
        1,
    )
    rows = np.arange(len(ages))
    for user in reversed(range(len(starts))):
        others = [*np.delete(ages[rows], user, 1).T, *np.delete(after[rows], user, 1).T]
        alike = group_numbers(*(key[rows] for key in keys), *others)
        order = np.lexsort((ages[rows, user], alike))
        rows, alike = rows[order], alike[order]
        goes_on = (alike[1:] == alike[:-1]) & (ages[rows[1:], user] == after[rows[:-1], user])
        firsts, lasts = rows[np.append(True, ~goes_on)], rows[np.append(~goes_on, True)]
        after[firsts, user] = after[lasts, user]
        rows = np.sort(firsts)
    columns: dict[str, Any] = {}
    for user, (first, past) in enumerate(zip(ages[rows].T, after[rows].T, strict=True), 1):
        columns |= {f"age_{user}": first, f"age_{user}_to": pd.arrays.IntegerArray(past - 1, past == NO_END)}
    return rows, columns
