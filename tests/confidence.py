"""Comparisons with a simulation's confidence interval, which is unbounded if the run starved a user."""

import math

MAX_RELATIVE_WIDTH = 0.25  # a wider interval would agree with nearly any result


def get_interval_width(simulated):
    """Return the width of the 95% interval, after asserting that it is narrow enough to test with."""
    low, high = simulated.interval
    assert math.isfinite(high) and high - low <= MAX_RELATIVE_WIDTH * simulated.aoi, simulated.interval
    return high - low


def matches_simulation(simulated, expected):
    """Return whether `expected` lies within twice the 95% interval."""
    return abs(simulated.aoi - expected) <= get_interval_width(simulated)
