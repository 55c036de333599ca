"""Packets arrive at random and wait in a buffer, so they are already old when they are delivered."""

from dataclasses import dataclass
from itertools import product
from math import prod

import noma_aoi as na

EMPTY = 0


@dataclass(frozen=True, kw_only=True)
class Buffers(na.Model):
    rates: tuple[float, ...] = (0.5, 0.3)  # each user's chance of a new packet in a slot
    reliability: tuple[float, ...] = (0.8, 0.6)  # each user's chance of success when it is served
    lifetime: int = 5  # the age at which a packet is dropped; 1 means no buffer

    @property
    def users(self):
        return len(self.rates)

    def start(self):
        return (EMPTY,) * self.users  # the side state is the age of each user's newest packet

    def actions(self, packets):
        return range(self.users)  # whom to serve

    def outcomes(self, packets, served):
        # The next side state depends on the delivery, so a delivery and a failure are separate outcomes.
        reliability = self.reliability[served] if packets[served] != EMPTY else 0
        for delivered, delivery_chance in (True, reliability), (False, 1 - reliability):
            kept = [age + 1 if EMPTY < age < self.lifetime else EMPTY for age in packets]
            success = [0] * self.users
            if delivered:
                kept[served], success[served] = EMPTY, 1
            for arrived, arrival_chance in self.arrivals():
                after = tuple(1 if new else age for new, age in zip(arrived, kept, strict=True))
                yield na.Outcome(delivery_chance * arrival_chance, after, success, fresh=packets[served])

    def arrivals(self):
        """Who may get a new packet, and the chance of that."""
        for arrived in product((True, False), repeat=self.users):
            chances = [rate if new else 1 - rate for new, rate in zip(arrived, self.rates, strict=True)]
            yield arrived, prod(chances)


if __name__ == "__main__":
    table = na.sweep(Buffers(), {"lifetime": range(1, 7)}, policies=["optimal", "max-weight"], tol=1e-4)
    print(table[["lifetime", "policy", "aoi"]])

    ax = na.plots.aoi_curves(table)
    ax.set_xlabel("Lifetime of a packet (slots)")
    na.plots.save(ax, "buffers.png")
