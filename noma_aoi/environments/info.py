"""A vector environment's `info`, whose named states are made only when they are read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from noma_aoi.core.batch import Batch


class NamedStates(Sequence):
    """The state of each copy in one slot. It stays as it is while the batch moves on."""

    def __init__(self, batch: Batch) -> None:
        self._batch, self._arrays = batch, {name: rows.copy() for name, rows in batch.state_arrays().items()}

    def __len__(self) -> int:
        return self._batch.count

    def __getitem__(self, index: Any) -> Any:
        """An index, or as for an array a slice, a mask or a list of indices."""
        if isinstance(index, int | np.integer):
            return self._batch.named_state(self._arrays, range(len(self))[index])
        return np.array([self[copy] for copy in np.arange(len(self))[index]], object)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence | np.ndarray) and list(self) == list(other)

    def __reduce__(self) -> tuple:
        """A copy or a pickle holds the states, and not the whole batch."""
        return list, (list(self),)

    def __repr__(self) -> str:
        return f"<the states of {len(self)} copies>"


class VectorInfo(dict):
    def items(self) -> Any:
        """Gymnasium's `DictInfoToList` goes through these, and accepts only true arrays."""
        values = {
            name: value[:] if isinstance(value, NamedStates) else value for name, value in super().items()
        }
        return values.items()
