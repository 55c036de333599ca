"""A separate random generator for each copy of a vector environment."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.utils.seeding import np_random
from numpy.typing import NDArray

Shape = int | tuple[int, ...]
UNKNOWN_SEED = -1  # Gymnasium's `np_random_seed` for a generator that was not made from a seed


class GeneratorStack(tuple[np.random.Generator, ...]):
    """Stands in for a batch's generator. Row `i` of each array of samples comes from generator `i`."""

    def random(self, size: Shape) -> NDArray:
        return self._sample_rows(np.random.Generator.random, size)

    def standard_normal(self, size: Shape) -> NDArray:
        return self._sample_rows(np.random.Generator.standard_normal, size)

    def select_copies(self, mask: NDArray) -> "GeneratorStack":
        """Return a stack that advances only the generators where `mask` is true. Other rows are filler."""
        filler = np.random.default_rng(0)
        return GeneratorStack(
            rng if is_selected else filler for rng, is_selected in zip(self, mask, strict=True)
        )

    def _sample_rows(self, distribution: Callable[..., NDArray], size: Shape) -> NDArray:
        row_shape = size[1:] if isinstance(size, tuple) else ()
        return np.stack([distribution(rng, row_shape) for rng in self])


def seed_copies(
    seeds: Sequence[int | None], previous_rng: Any, previous_seeds: Any
) -> tuple[GeneratorStack, tuple[int, ...]]:
    """Return each copy's generator and its seed. A seed of None keeps the copy's previous random stream."""
    if isinstance(previous_rng, GeneratorStack):
        previous = list(zip(previous_rng, previous_seeds, strict=True))
    else:
        previous = [(child, UNKNOWN_SEED) for child in previous_rng.spawn(len(seeds))]
    pairs = [pair if seed is None else np_random(seed) for seed, pair in zip(seeds, previous, strict=True)]
    generators, used_seeds = zip(*pairs, strict=True)
    return GeneratorStack(generators), used_seeds
