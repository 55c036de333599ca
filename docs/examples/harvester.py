"""A sensor that lives on harvested energy. When is an update worth a unit of charge?"""

from dataclasses import dataclass

import noma_aoi as na


@dataclass(frozen=True, kw_only=True)
class Harvester(na.Model):
    battery: int = 3  # units of charge that it holds; a packet takes one
    harvest: float = 0.3  # the chance of gaining a unit in a slot
    error: float = 0.2  # the chance that a packet is lost
    users = 1

    def start(self):
        return 0  # the side state is the charge

    def actions(self, charge):
        return ["wait", "send"] if charge else ["wait"]

    def outcomes(self, charge, action):
        sent = action == "send"
        success = 1 - self.error if sent else 0
        for gained, chance in (1, self.harvest), (0, 1 - self.harvest):
            yield na.Outcome(chance, min(charge - sent + gained, self.battery), [success])

    def costs(self, charge, action):
        return {"energy": 1 if action == "send" else 0}


if __name__ == "__main__":
    best = na.solve(Harvester(battery=6, harvest=0.15))
    print(f"The least AoI is from {best.lower:.3f} to {best.upper:.3f} slots.")
    print(na.structure_of(best).thresholds[["side", "actions", "thresholds"]])

    ax = na.plots.policy_map(best, max_age=16, fade=False)
    ax.set(ylabel="Charge (units)", title="")
    na.plots.save(ax, "harvester.png")  # or .pdf; the numbers go to harvester.csv
