"""Random streams that stay independent of those that a user's program creates."""

import numpy as np

from noma_aoi.core.parameters import whole

SPAWN_KEY = (int.from_bytes(b"noma", "big"),)


def create_generator(seed: int) -> np.random.Generator:
    """A reproducible generator whose stream is not that of `default_rng(n)` for any n.

    A spawn key alone is equivalent to a long integer seed, so the bit generator differs from the default too.
    """
    sequence = np.random.SeedSequence(whole(0)("seed", seed), spawn_key=SPAWN_KEY)
    return np.random.Generator(np.random.PCG64DXSM(sequence))
