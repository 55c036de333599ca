"""The uplink on drawn channels: the beams decide the ladders for which the grant-free users contend."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.jit import jit
from noma_aoi.core.batch import FEATURE_LIMIT, View
from noma_aoi.core.errors import InputError
from noma_aoi.core.observing import Observer
from noma_aoi.sgf.batch import AccessBatch, access_view, count_above, end_slot
from noma_aoi.sgf.ladders import longest_first
from noma_aoi.sgf.network import SgfNetwork
from noma_aoi.sgf.parameters import SgfState
from noma_aoi.sgf.physical import Slots, draw_channels, receive
from noma_aoi.sgf.receiver import Link, make_link
from noma_aoi.sgf.step import link_step


class BeamBatch(AccessBatch):
    """A slot has two moves: `aim` the beams at `channels`, then `view` and `step` the access layer.

    The link's tables hold for the network's own beams only, so under the rule "link" the receiver decides.
    """

    def __init__(self, net: SgfNetwork, count: int, rng: np.random.Generator) -> None:
        if net.ladders is not None:
            raise InputError(
                "Learning beams needs real channels, so it cannot use given ladders: leave them out."
            )
        super().__init__(net.system.access, count, rng)
        self.channels = np.zeros((count, net.antennas, net.grant_users), complex)
        self._served, self._link = np.zeros(count), make_link(net)

    def _draw(self) -> None:
        self.channels[:] = draw_channels(self.net, self.rng, self.count, self.net.grant_users)

    def received(self, beams: NDArray) -> Slots:
        return receive(self.net, beams, self.channels, np.empty((self.count, self.net.antennas, 0), complex))

    def aim(self, beams: NDArray) -> Slots:
        if self.model.is_link:
            free_channels = draw_channels(self.net, self.rng, self.count, self.net.users)
            self._slots = slots = receive(self.net, beams, self.channels, free_channels)
        else:
            slots = self.received(beams)
        self.ladders[:] = longest_first(slots.ladders).clip(0, len(self._access.affordable))
        self._served = (slots.budgets >= 0).sum(1)
        return slots

    def _advance(self, p: NDArray, draws: NDArray) -> NDArray:
        if not self.model.is_link:
            return super()._advance(p, draws)
        copies = self.phases, self.ages, self.delivered
        waiting, decoded = _link_steps(self._link, self._slots, self.net.period, p, draws, *copies)
        if mean_served := self.model.distribution.served:
            self.outage[:] = np.maximum(self._served - decoded, 0) / mean_served
        self._served = decoded
        return waiting

    def control_variates(self) -> NDArray:
        """The chance of a delivery on the link is not known for these beams, so nothing is taken off."""
        return np.zeros(self.ages.shape, np.float32) if self.model.is_link else super().control_variates()

    def throughputs(self) -> NDArray:
        return self.net.target_rate * (self._served + self.delivered.sum(1))

    def measures(self) -> dict[str, NDArray]:
        return super().measures() | {"throughput": self.throughputs()}

    def arrays(self) -> dict[str, NDArray]:
        return super().arrays() | {"channels": self.channels}

    def state_arrays(self) -> dict[str, NDArray]:
        return super().arrays()


class JointBatch(BeamBatch):
    """Both moves at once. An action is the detection matrix, as `raw_beams` reads it, then the access action.

    The reward is the throughput less the cost of the ages.
    """

    def __init__(self, net: SgfNetwork, count: int, rng: np.random.Generator) -> None:
        super().__init__(net, count, rng)
        self.feature_count = self.view()["features"].shape[1]
        self.action_size = 2 * net.antennas * net.grant_users + 1

    def named_state(self, arrays: dict[str, NDArray], copy: int) -> SgfState:
        return replace(super().named_state(arrays, copy), ladders=None)  # the action's beams decide them

    def view(self) -> View:
        ages = access_view(self.model, None, self.phases, self.ages, self.ladders[:, :0])["features"]
        return {"features": np.hstack([ages, raw_features(self.channels)])}

    def observe_with(self, observer: Observer | None) -> None:
        if observer:
            raise InputError("The Joint environment takes no observe, since a named state has no channels.")

    def play(self, actions: NDArray) -> None:
        self.aim(raw_beams(actions[:, :-1], self.net.antennas))
        super().play(actions)

    def rewards(self, measures: dict[str, NDArray]) -> NDArray:
        return measures["throughput"] - measures["aoi"]


def raw_beams(actions: NDArray, antennas: int) -> NDArray:
    """Each row holds an (antennas, users) matrix row by row, with each entry's real then imaginary part."""
    return np.ascontiguousarray(actions, float).view(complex).reshape(len(actions), antennas, -1)


@jit
def _link_steps(
    link: Link, slots: Slots, period: int, p: NDArray, draws: NDArray, phases: NDArray, ages: NDArray,
    delivered: NDArray,
) -> tuple[NDArray, NDArray]:  # fmt: skip
    """Returns how many were waiting in each copy, and how many grant-based users were decoded."""
    waiting, decoded = np.zeros(len(ages), np.int64), np.zeros(len(ages), np.int64)
    for copy in range(len(ages)):
        waiting[copy] = count_above(ages[copy], phases[copy])
        _, decoded[copy], _ = link_step(
            link, slots.grant_gains[copy], slots.free_gains[copy], slots.ladders[copy],
            p[copy], phases[copy], ages[copy], draws[copy],
        )  # fmt: skip
        end_slot(copy, period, link.picks, phases, ages, delivered)
    return waiting, decoded


@jit
def raw_features(channels: NDArray) -> NDArray:
    """The channels scaled to norm 1, laid out as in `raw_beams`, then the logarithm of each one's SNR."""
    count, antennas, users = channels.shape
    features = np.empty((count, (2 * antennas + 1) * users), np.float32)
    for row in range(count):
        for user in range(users):
            power = 1e-300
            for antenna in range(antennas):
                power += channels[row, antenna, user].real ** 2 + channels[row, antenna, user].imag ** 2
            for antenna in range(antennas):
                entry, place = channels[row, antenna, user] * power**-0.5, 2 * (antenna * users + user)
                features[row, place], features[row, place + 1] = entry.real, entry.imag
            features[row, 2 * antennas * users + user] = max(np.log10(power) - 3, -FEATURE_LIMIT)
    return features
