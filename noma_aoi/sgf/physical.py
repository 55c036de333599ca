"""The physical layer for batches of slots: channels, beams, interference budgets and ladders.

Channels and beams are (slots, antennas, users) arrays. A channel includes the transmit power and is in
units of the noise, so |beam^H channel|^2 is a received SNR.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.jit import jit
from noma_aoi.core.errors import InputError
from noma_aoi.sgf.parameters import MAX_LEVELS, SgfParameters

BATCH_ENTRIES = 2**17  # complex numbers in one array, so that memory does not grow with the slots
MAX_POWER = 1e290  # of a level: beyond any budget, and its sum over a ladder does not overflow
LEAST_POWER = 1e-300  # stands in for that of a direction in which nothing is received
LEAST_ROOT = 1e-150  # of the secular equation: positive, and its inverse square is still a float
ROOT_ACCURACY = (
    1e-11  # relative; Newton's steps converge quadratically, so the next would be lost in rounding
)
NEWTON_STEPS = 100  # far more than they take


class Slots(NamedTuple):
    """What the receiver meets in each of a batch of slots."""

    grant_gains: NDArray  # [slot, beam, grant-based user]: SNR
    free_gains: NDArray  # [slot, beam, grant-free user]: SNR at full power
    budgets: NDArray  # [slot, beam]: the interference that its user can bear; served if not negative
    ladders: NDArray  # [slot, beam]: levels


def threshold(net: SgfParameters) -> float:
    """The SINR that the target rate needs."""
    return 2**net.target_rate - 1


def level_powers(net: SgfParameters) -> NDArray:
    """The received SNR of each level, weakest first, to one past the limit if there is no `max_levels`."""
    powers: list[float] = []
    target = threshold(net) * 10 ** (net.margin_db / 10)
    for _ in range(net.max_levels or MAX_LEVELS + 1):
        below = sum(powers if net.ladder == "cumulative" else powers[-1:])
        powers.append(min(target * (1 + below), MAX_POWER))
    return np.array(powers)


def batch_size(net: SgfParameters, free_users: int) -> int:
    side = max(net.antennas, net.grant_users)
    return max(BATCH_ENTRIES // (side * max(side, free_users)), 1)


def draw_channels(net: SgfParameters, rng: np.random.Generator, slots: int, users: int) -> NDArray:
    """Rician channels from fresh positions."""
    snr = 10 ** ((net.power_dbm - net.noise_dbm - net.path_loss_db) / 10)
    normals = rng.standard_normal((slots, users, net.antennas + 1, 2))
    return _channels(normals, snr, net.spread_m, net.path_loss_exponent, net.rician_factor)


@jit
def _channels(normals: NDArray, snr: float, spread: float, exponent: float, factor: float) -> NDArray:
    slots, users, antennas = len(normals), normals.shape[1], normals.shape[2] - 1
    channels = np.empty((slots, antennas, users), np.complex128)
    for slot in range(slots):
        for user in range(users):
            x, y = normals[slot, user, antennas, 0], normals[slot, user, antennas, 1]
            radius = np.sqrt(x * x + y * y)
            amplitude = np.sqrt(snr * max(spread * radius, 1.0) ** -exponent / (1 + factor))
            sight, turn = complex(np.sqrt(factor)), np.exp(1j * np.pi * y / radius)
            for antenna in range(antennas):
                scatter = complex(normals[slot, user, antenna, 0], normals[slot, user, antenna, 1])
                channels[slot, antenna, user] = amplitude * (sight + scatter * np.sqrt(0.5))
                sight *= turn
    return channels


def form_beams(net: SgfParameters, channels: NDArray) -> NDArray:
    """The detection matrices of the network's beamformer. Their columns may have any norm."""
    if callable(net.beamformer):
        return _checked(net.beamformer(channels.copy()), channels.shape)
    if net.beamformer == "matched":
        return channels
    basis, powers, rotated = _decomposed(channels, precise=net.beamformer == "zf")
    if net.beamformer == "max-budget":
        return basis @ _max_budget(powers, rotated, threshold(net))
    noise = 1.0 if net.beamformer == "mmse" else 0.0  # zero forcing ignores it
    return basis @ (rotated / (powers[:, :, None] + noise).clip(LEAST_POWER))


def _decomposed(channels: NDArray, precise: bool) -> tuple[NDArray, NDArray, NDArray]:
    """Eigenvectors and eigenvalues of the received covariance, and the channels in that basis."""
    if precise or channels.shape[2] < channels.shape[1]:
        basis, singular, right = np.linalg.svd(channels, full_matrices=False)
        return basis, singular**2, singular[:, :, None] * right
    powers, basis = np.linalg.eigh(channels @ _adjoint(channels))
    return basis, np.maximum(powers, 0), _adjoint(basis) @ channels


def _adjoint(matrices: NDArray) -> NDArray:
    return matrices.conj().swapaxes(1, 2)


@jit
def _max_budget(powers: NDArray, channels: NDArray, needed: float) -> NDArray:
    """The top eigenvector of (1 + 1/needed) h h^H - diag(powers), for each column h.

    It is h / (powers + x), where x solves the secular equation; Newton's steps rise to that root.
    """
    beams, goal = np.empty_like(channels), needed / (1 + needed)
    gaps, weights = np.empty(powers.shape[1]), np.empty(powers.shape[1])
    for slot in range(len(powers)):
        least = powers[slot].min()
        for user in range(channels.shape[2]):
            x = LEAST_ROOT
            for i in range(len(gaps)):
                entry = channels[slot, i, user]
                gaps[i], weights[i] = powers[slot, i] - least, (entry.real**2 + entry.imag**2) / goal
                x = max(x, weights[i] - gaps[i])
            for _ in range(NEWTON_STEPS):
                total = slope = 0.0
                for i in range(len(gaps)):
                    inverse = 1 / (gaps[i] + x)
                    total, slope = total + weights[i] * inverse, slope + weights[i] * inverse * inverse
                step = (total - 1) * total / slope
                if not step > ROOT_ACCURACY * x:
                    break
                x += step
            for i in range(len(gaps)):
                beams[slot, i, user] = channels[slot, i, user] * (x / (gaps[i] + x))
    return beams


def _checked(beams: NDArray, shape: tuple[int, ...]) -> NDArray:
    beams = np.asarray(beams)
    if beams.shape != shape or beams.dtype.kind not in "iufc":
        raise InputError(
            f"A beamformer must return numbers in the shape of the channels, (slots, antennas, grant_users) "
            f"= {shape}, not {beams.dtype} in the shape {beams.shape}."
        )
    if not np.isfinite(beams).all():
        raise InputError("The beamformer returned a value that is not finite.")
    return beams


def receive(net: SgfParameters, beams: NDArray, channels: NDArray, free_channels: NDArray) -> Slots:
    """Gains, budgets and ladders under `beams`, whose columns are first scaled to norm 1."""
    beams = np.ascontiguousarray(beams, np.complex128)
    gains, own = _gains(beams, channels), np.eye(net.grant_users, dtype=bool)
    budgets = np.einsum("skj,kj->sk", gains, np.where(own, 1 / threshold(net), -1.0)) - 1
    ladders = level_powers(net).cumsum().searchsorted(budgets, "right")
    if ladders.max(initial=0) > MAX_LEVELS:
        raise InputError(
            f"A ladder has more than {MAX_LEVELS} levels, the limit. Raise target_rate or set max_levels."
        )
    return Slots(gains, _gains(beams, free_channels), budgets, ladders)


@jit
def _gains(beams: NDArray, channels: NDArray) -> NDArray:
    slots, antennas, count = beams.shape
    gains = np.zeros((slots, count, channels.shape[2]))
    for slot in range(slots):
        for beam in range(count):
            norm = 0.0
            for antenna in range(antennas):
                norm += beams[slot, antenna, beam].real ** 2 + beams[slot, antenna, beam].imag ** 2
            if norm == 0:  # a beam that receives nothing
                continue
            for user in range(channels.shape[2]):
                total = 0j
                for antenna in range(antennas):
                    total += beams[slot, antenna, beam].conjugate() * channels[slot, antenna, user]
                gains[slot, beam, user] = (total.real**2 + total.imag**2) / norm
    return gains


def draw_slots(net: SgfParameters, rng: np.random.Generator, slots: int, free_users: int) -> Slots:
    channels = draw_channels(net, rng, slots, net.grant_users)
    return receive(net, form_beams(net, channels), channels, draw_channels(net, rng, slots, free_users))
