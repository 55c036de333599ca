"""What the upper level of the hierarchy sees and does: from channels to a detection matrix."""

from abc import abstractmethod

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from aoi_solvers.jit import jit
from noma_aoi.core.batch import View
from noma_aoi.core.errors import InputError
from noma_aoi.learning.networks import Gaussian
from noma_aoi.sgf.beam_batch import raw_beams, raw_features
from noma_aoi.sgf.network import SgfNetwork

LEAST_LENGTH = 1e-150  # so that an axis of no length stays zero
LEAST_SNR = 1e-30  # so that its logarithm is finite
NEARLY_ONE = 1.001  # above any squared correlation, so that the logarithm of the difference is finite


class BeamActor(Gaussian):
    @abstractmethod
    def observe(self, channels: NDArray) -> tuple[View, NDArray]:
        """The view of (slots, antennas, users) channels, and what `beams` needs besides the actions."""

    @abstractmethod
    def beams(self, frames: NDArray, actions: NDArray) -> NDArray: ...

    def beamformer(self, channels: NDArray) -> NDArray:
        """The detection matrices without exploration, as `SgfNetwork(beamformer=...)` takes them."""
        view, frames = self.observe(np.ascontiguousarray(channels, complex))
        first_layer = next(layer for layer in self.modules() if isinstance(layer, nn.Linear))
        if view["features"].shape[1] != first_layer.in_features:
            raise InputError(
                "These beams were learned for other numbers of antennas and grant_users. "
                "Name another beamformer to use the agent's access policy alone."
            )
        return self.beams(frames, self.act(view))


class MatrixActor(BeamActor):
    """All channels in, the whole matrix out."""

    def __init__(self, net: SgfNetwork, hidden: tuple[int, ...]) -> None:
        entries = 2 * net.antennas * net.grant_users
        super().__init__(entries + net.grant_users, hidden, entries)

    def observe(self, channels: NDArray) -> tuple[View, NDArray]:
        return {"features": raw_features(channels)}, channels

    def beams(self, frames: NDArray, actions: NDArray) -> NDArray:
        return raw_beams(actions, frames.shape[1])


class FrameActor(BeamActor):
    """One network for every user, in axes that hide what cannot matter: phases, rotations and user order.

    The first axis is the user's own channel, and each further one is where the interference takes the last
    (Lanczos). There the interference's covariance is real and tridiagonal. The network reads it, and
    gives the beam's coordinates; nothing is inverted for it.

    `scaled` axes each take in as much noise and interference as the first. An error then costs the same on
    every axis, and the best coordinates are of order one even beside a far stronger user.
    """

    def __init__(self, net: SgfNetwork, hidden: tuple[int, ...], scaled: bool) -> None:
        axes = min(net.antennas, net.grant_users)
        super().__init__(3 * axes - 1, hidden, axes)
        self.scaled = scaled

    def best(self, view: View) -> Tensor:
        return nn.functional.normalize(super().best(view))

    def observe(self, channels: NDArray) -> tuple[View, NDArray]:
        features, frames = _frames(channels)
        if self.scaled:
            log_amplitudes = features[:, :, 1 : 1 + frames.shape[2], None]
            frames *= np.exp(log_amplitudes[:, :, :1] - log_amplitudes)
        return {"features": features.reshape(-1, features.shape[2])}, frames

    def beams(self, frames: NDArray, actions: NDArray) -> NDArray:
        return np.einsum("suxa,sux->sau", frames, actions.reshape(frames.shape[:3]), order="C")


@jit
def _frames(channels: NDArray) -> tuple[NDArray, NDArray]:
    """Features [slot, user, feature] and axes [slot, user, axis, antenna].

    The features are the user's SNR; its ratio to the noise and interference on each axis; and the
    correlation of neighbouring axes, with the logarithm of what is left once that is taken out.
    Each is scaled and shifted to be of order one. Saved agents rely on those factors.
    """
    slots, antennas, users = channels.shape
    axes = min(antennas, users)
    features = np.zeros((slots, users, 3 * axes - 1), np.float32)
    frames, turned = (
        np.zeros((slots, users, axes, antennas), np.complex128),
        np.empty(antennas, np.complex128),
    )
    for slot in range(slots):
        for user in range(users):
            frame, row = frames[slot, user], features[slot, user]
            turned[:], own, before = channels[slot, :, user], 1.0, 1.0
            for axis in range(axes):
                square = 0.0
                for antenna in range(antennas):
                    square += turned[antenna].real ** 2 + turned[antenna].imag ** 2
                length, power = np.sqrt(square), 1.0
                for antenna in range(antennas):
                    frame[axis, antenna], turned[antenna] = turned[antenna] * (1 / (length + LEAST_LENGTH)), 0
                for other in range(users):
                    if other != user:
                        share = _inner(channels[slot, :, other], frame[axis])
                        power += share.real**2 + share.imag**2
                        for antenna in range(antennas):
                            turned[antenna] += share * channels[slot, antenna, other]
                for earlier in range(axis + 1):
                    share = _inner(frame[earlier], turned)
                    for antenna in range(antennas):
                        turned[antenna] -= share * frame[earlier, antenna]
                if axis:
                    correlation = min(length / np.sqrt(before * power), 1.0)
                    row[axes + axis] = 4 * correlation - 2
                    row[2 * axes - 1 + axis] = 0.5 * np.log(NEARLY_ONE - correlation**2) + 0.5
                else:
                    own = square + LEAST_SNR
                    row[0] = 0.25 * np.log(own) - 2
                row[1 + axis], before = 0.5 * np.log(power / own), power
    return features, frames


@jit(inline="always")
def _inner(left: NDArray, right: NDArray) -> complex:
    total = 0j
    for place in range(len(left)):
        total += left[place].conjugate() * right[place]
    return total
