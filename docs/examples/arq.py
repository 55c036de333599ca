"""Updates over a lossy link with acknowledgements (ARQ). How much freshness does an energy budget buy?"""

from dataclasses import dataclass

import noma_aoi as na


@dataclass(frozen=True, kw_only=True)
class Broadcast(na.Model):
    reliability: tuple[float, ...] = (0.9, 0.5)  # each user's chance of success when it is served

    @property
    def users(self):
        return len(self.reliability)

    # Nothing but the ages is remembered, so there is no start() and the side state is always None.

    def actions(self, side):
        return ["wait", *range(self.users)]  # a number says whom to serve

    def outcomes(self, side, served):
        success = [chance if user == served else 0 for user, chance in enumerate(self.reliability)]
        yield na.Outcome(1, side, success)

    def costs(self, side, served):
        return {"energy": 0 if served == "wait" else 1}


if __name__ == "__main__":
    link = Broadcast(reliability=(0.5,))  # one user

    # The optimum waits until the age reaches a threshold, and tosses a coin at that age alone.
    best = na.solve(link, at_most={"energy": 0.35})
    for age in range(3, 7):
        print(f"Age {age}:", best.policy.chances(na.ModelState(ages=(age,))))

    table = na.sweep(link, {}, at_most={"energy": "0.1:1:0.1"}, policies=["optimal", "randomized"])
    ax = na.plots.aoi_curves(table)
    na.plots.save(ax, "arq.png")
