"""How far a result rests on the part of a BLER curve that was continued and not measured."""

import math
from dataclasses import replace
from typing import TypeVar

from scipy.special import ndtr

from noma_aoi.core.errors import InputError
from noma_aoi.core.objective import objective_name
from noma_aoi.core.results import Evaluation, Result
from noma_aoi.core.system import Measure
from noma_aoi.harq.curve_ends import End, continued, open_ends
from noma_aoi.harq.parameters import HarqParameters

SLOPE_CHANGE = 0.25  # how wrong a continued slope may well be
LARGEST_MOVE = 0.05  # of a result under that change, beyond which it is refused
AMPLE_MARGIN = 3.0  # rows from BLER 0.999 to 0.001 leave little to continue

AnyResult = TypeVar("AnyResult", bound=Result)


def with_sensitivity(net: HarqParameters, result: AnyResult, measure: Measure) -> AnyResult:
    """`result` with `bler_sensitivity`: the share by which its `aoi` moves if the slopes of the ends change.

    Both ends change for the better, and then both for the worse, so that their effects cannot cancel.
    """
    if not 0 < result.aoi < math.inf:
        return result
    moves = []
    for optimism in (SLOPE_CHANGE, -SLOPE_CHANGE):
        other_net = net.replace(bler_table=continued(net.bler_rows, optimism))
        other = measure(other_net, result.policy)
        moves.append(abs(other.aoi / result.aoi - 1))
        beyond_noise = abs(other.aoi - result.aoi) > _noise(result) + _noise(other)
        if moves[-1] > LARGEST_MOVE and beyond_noise:
            raise InputError(
                f"The BLER table stops too short: the {objective_name(net.parameters)} moves by "
                f"{moves[-1]:.1%} if its ends are continued a quarter steeper or flatter, and the limit is "
                f"{LARGEST_MOVE:.0%}. Add rows {_missing_rows(open_ends(net.bler_rows))}."
            )
    return replace(result, details={**result.details, "bler_sensitivity": max(moves)})


def _noise(result: Result) -> float:
    """The whole width of a simulated result's interval, which chance alone hardly ever exceeds."""
    return result.interval[1] - result.interval[0] if isinstance(result, Evaluation) else 0.0


def _missing_rows(ends: list[End]) -> str:
    """The SINRs to measure: out to an ample margin, and at least one unit of margin further than now."""
    short = [end for end in ends if end.direction * end.margin < AMPLE_MARGIN]
    stretches = []
    for end in short or ends:
        margin = end.direction * max(AMPLE_MARGIN, end.direction * end.margin + 1)
        stretches.append(
            f"from {end.decibels:g} dB {'up' if end.direction > 0 else 'down'} to about "
            f"{end.reaches(margin):.1f} dB, where the BLER should be near {ndtr(-margin):.3g}"
        )
    return ", and ".join(stretches)
