"""Block errors, and the decoding of superposed messages by successive interference cancellation (SIC)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from noma_aoi.core.errors import InputError
from noma_aoi.core.parameters import real


def block_error_rate(sinr: ArrayLike, bits: ArrayLike = 160, symbols: ArrayLike = 200) -> NDArray:
    """The chance that a block is not decoded, by the normal approximation for finite blocks.

    It is `Q((log2(1 + sinr) - bits / symbols) / sqrt(V / symbols))`, where
    `V = (1 - (1 + sinr)**-2) log2(e)**2`.

    Parameters
    ----------
    sinr : array_like
        Signal over interference and noise, as a ratio. Under Chase combining, the sum over the rounds.
    bits, symbols : array_like, default 160 and 200
        The bits in the block, and its channel uses.

    Returns
    -------
    ndarray
        In the shape to which the arguments broadcast, and accurate in relative terms where it is tiny.

    Examples
    --------
    >>> block_error_rate([0.5, 0.75, 1]).round(4)
    array([0.9977, 0.465 , 0.0118])
    """
    return ndtr(-_margin(sinr, bits, symbols))


def block_success_rate(sinr: ArrayLike, bits: ArrayLike = 160, symbols: ArrayLike = 200) -> NDArray:
    """One minus `block_error_rate`, with the same arguments, but accurate where success is rare.

    Examples
    --------
    >>> print(f"{block_success_rate(0.1):.3g}")
    4.35e-55
    """
    return ndtr(_margin(sinr, bits, symbols))


def sic_sinrs(powers: ArrayLike, snr: ArrayLike, sic_residual: float = 0.0) -> NDArray:
    """The SINR at which one receiver meets each of several superposed messages.

    The last message is decoded first, against all the others, and is then cancelled; and so on to the first.

    Parameters
    ----------
    powers : array_like, shape (messages,)
        Each message's share of the full power, nearest user first.
    snr : array_like
        The receiver's SNR at full power, as a ratio: the transmit SNR times its channel gain.
    sic_residual : float, default 0
        The share of each cancelled signal's power that remains as interference.

    Returns
    -------
    ndarray
        In the shape of `snr`, with one more axis for the messages.

    Examples
    --------
    >>> sic_sinrs([0.2, 0.8], 10).round(3)
    array([2.   , 2.667])
    """
    own = _checked("powers", powers)
    if own.ndim != 1 or not len(own):
        raise InputError(f"powers must be a list with a share for each message, not {powers!r}.")
    weaker, stronger = own.cumsum() - own, own[::-1].cumsum()[::-1] - own
    disturbing = interference(weaker, stronger, real(0, 1)("sic_residual", sic_residual))
    return message_sinr(own, disturbing, _checked("snr", snr)[..., None])


def success_chances(
    powers: ArrayLike, snrs: ArrayLike, bits: ArrayLike = 160, symbols: int = 200, sic_residual: float = 0.0
) -> NDArray:
    """Each user's chance to receive its message in one round, given its channel gain.

    A user must decode the messages of all farther users, and then its own. A user with no power fails, and
    nobody has to decode a message for it.

    Parameters
    ----------
    powers : array_like, shape (users,)
        Each user's share of the full power, nearest user first.
    snrs : array_like, shape (..., users)
        Each user's SNR at full power, as a ratio: the transmit SNR times its channel gain.
    bits : int or sequence of int, default 160
        The bits in each message, or in each user's.
    symbols : int, default 200
        The channel uses in the round.
    sic_residual : float, default 0
        The share of each cancelled signal's power that remains as interference.

    Returns
    -------
    ndarray, shape (..., users)

    Examples
    --------
    >>> success_chances([0.2, 0.8], [5, 1.2]).round(3)
    array([0.988, 0.626])
    """
    sinrs = sic_sinrs(powers, snrs, sic_residual)  # (..., receivers, messages)
    served = np.asarray(powers, float) > 0
    users = len(served)
    if np.shape(snrs)[-1:] != (users,):
        raise InputError(f"snrs needs a last axis for the {users} users, but its shape is {np.shape(snrs)}.")
    if np.shape(bits) not in ((), (users,)):
        raise InputError(f"bits must be one number, or one for each of {users} users, not {bits!r}.")
    must_decode = np.triu(np.ones((users, users), bool)) & served
    return np.where(served, block_success_rate(sinrs, bits, symbols).prod(-1, where=must_decode), 0.0)


def interference(weaker: NDArray, stronger: NDArray, sic_residual: float) -> NDArray:
    """The power that disturbs a message: the weaker ones, and what remains of the cancelled ones."""
    return weaker + sic_residual * stronger


def message_sinr(own: NDArray, disturbing: NDArray, snr: NDArray) -> NDArray:
    """`snr` is that of one unit of the two powers. Compiled code uses this too."""
    return own * snr / (disturbing * snr + 1)


def _margin(sinr: ArrayLike, bits: ArrayLike, symbols: ArrayLike) -> NDArray:
    """Capacity less rate, in standard deviations of a block's information."""
    sinr, bits, symbols = _checked("sinr", sinr), _checked("bits", bits, 1), _checked("symbols", symbols, 1)
    with np.errstate(divide="ignore"):
        spread = np.sqrt(sinr / (1 + sinr) * (2 + sinr) / (1 + sinr) / symbols)
        return (np.log1p(sinr) - bits / symbols * np.log(2)) / spread


def _checked(name: str, values: ArrayLike, least: float = 0) -> NDArray:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number or an array of numbers, not {values!r}.") from None
    wrong = array[~(np.isfinite(array) & (array >= least))]
    if wrong.size:
        unit = "" if least else " It is a ratio, not in dB."
        raise InputError(f"{name} must be finite and at least {least:g}, not {wrong[0]:g}.{unit}")
    return array + 0.0  # turns -0.0 into 0.0
