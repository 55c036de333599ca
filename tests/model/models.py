"""Models whose optima a separate solver found. Those that are also examples are written there."""

from dataclasses import dataclass
from itertools import product
from math import prod

import noma_aoi as na
from docs.examples.arq import Broadcast as Broadcast
from docs.examples.buffers import Buffers as Buffers
from docs.examples.bursty import Bursty as Bursty
from docs.examples.harvester import Harvester as Harvester


def coins(chances):
    """Each combination of independent events, and its chance."""
    for events in product((True, False), repeat=len(chances)):
        yield (
            events,
            prod(chance if event else 1 - chance for event, chance in zip(events, chances, strict=True)),
        )


def only(user, users, success):
    return [success if each == user else 0 for each in range(users)]


@dataclass(frozen=True, kw_only=True)
class Arrivals(na.Model):
    rates: tuple[float, ...] = (0.6, 0.3)
    users = 2

    def start(self):
        return (False, False)

    def actions(self, held):
        return range(2)

    def outcomes(self, held, served):
        return [
            na.Outcome(chance, arrived, only(served, 2, held[served]))
            for arrived, chance in coins(self.rates)
        ]


@dataclass(frozen=True, kw_only=True)
class SharedFade(na.Model):
    users = 2

    def actions(self, side):
        return ["near", "far", "both"]

    def outcomes(self, side, action):
        if action == "both":
            return [
                na.Outcome(0.35, side, [1, 1]),
                na.Outcome(0.3, side, [1, 0]),
                na.Outcome(0.35, side, [0, 0]),
            ]
        return [na.Outcome(1, side, [0.9, 0] if action == "near" else [0, 0.6])]

    def costs(self, side, action):
        return {"energy": 2 if action == "both" else 1}
