"""A base station sees two users' quantised fades. What does it gain by serving both at once (NOMA)?"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

import noma_aoi as na


class Fades(NamedTuple):
    """The side state: each user's fading level, from 0, the weakest. The names label maps and tables."""

    near: int
    far: int


@dataclass(frozen=True, kw_only=True)
class FadingDownlink(na.Model):
    snr_db: float = 12.0  # at the transmitter
    gains: tuple[float, float] = (0.4, 0.1)  # the mean power gains of the near and the far user
    levels: int = 3  # equally likely levels of each Rayleigh fade, which is new in every slot
    noma: bool = True
    users = 2

    def start(self):
        return Fades(near=0, far=0)

    def actions(self, fades):
        """The near user's share of the power. The far user gets the rest, so 0 and 1 serve one user."""
        return [0, 0.1, 0.2, 0.3, 1] if self.noma else [0, 1]

    def outcomes(self, fades, share):
        chances = self.success_by_level[share]
        success = [chances[fades.near, 0], chances[fades.far, 1]]
        for near, far in product(range(self.levels), repeat=2):
            yield na.Outcome(1 / self.levels**2, Fades(near, far), success)

    @cached_property
    def success_by_level(self):
        """For each share, the chance of success by (level, user): its mean over the fades in that level."""
        mean_snrs = 10 ** (self.snr_db / 10) * np.array(self.gains)

        def by_level(powers):
            return na.link.Fading().level_means(
                lambda fade: na.link.success_chances(powers, np.outer(fade, mean_snrs)), self.levels
            )

        return {share: by_level([share, 1 - share]) for share in self.actions(self.start())}


if __name__ == "__main__":
    table = na.sweep(FadingDownlink(), {"snr_db": "8:24:2", "noma": [True, False]})
    print(table.pivot(index="snr_db", columns="noma", values="aoi"))

    ax = na.plots.aoi_curves(table)
    na.plots.save(ax, "fading_downlink.png")
