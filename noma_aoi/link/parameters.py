"""The parameters that choose a fading distribution. Imports nothing heavy."""

from typing import Any

from noma_aoi.core.errors import InputError
from noma_aoi.core.parameters import parameter, real

LEAST_M = 0.5  # by the definition of the Nakagami distribution
STEADIEST = 100  # of m and of the Rician factor: the gain then varies by about 0.5 dB


def nakagami_parameter() -> Any:
    """The field `nakagami_m`."""
    return parameter(real(LEAST_M, STEADIEST), "The shape of Nakagami fading; 1 is Rayleigh.", 1.0)


def rician_parameter() -> Any:
    """The field `rician_factor`."""
    return parameter(real(0, STEADIEST), "Direct over scattered power, not in dB; 0 is Rayleigh.", 0.0)


def check_one_fading(nakagami_m: float, rician_factor: float) -> None:
    if nakagami_m != 1 and rician_factor != 0:
        raise InputError("nakagami_m and rician_factor each set the fading: give only one.")
