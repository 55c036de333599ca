"""How figures and messages are shown in a terminal."""

import math
import sys
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from rich.console import Console

FILE_WIDTH = 160  # of a line that goes to a file or a pipe, so that tables do not wrap
BOUND_DIGITS = 7
ON_THE_LINK = "on the link"  # marks a result of the link-level simulator
UPPER_CONFIDENCE = 0.999  # of the interval whose top is the upper bound of a policy that is simulated


def console(stderr: bool = False) -> Console:
    """A console that prints text as it is, without markup."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else FILE_WIDTH
    return Console(file=stream, markup=False, highlight=False, emoji=False, width=width, force_jupyter=False)


def warn(text: str) -> None:
    """One line on stderr."""
    console(stderr=True).print(text, soft_wrap=True)


def number(value: float) -> str:
    return "unbounded" if value == math.inf else f"{value:#.6g}".rstrip(".")


def percent(share: float) -> str:
    return "unbounded" if share == math.inf else f"{share:.0%}" if share >= 1 else f"{100 * share:.3g}%"


def bounds(lower: float, upper: float, upper_proven: bool = True) -> str:
    """What is proven, rounded outwards so that the printed interval is true as well."""
    if upper == math.inf:
        return f"{number(lower)} <= optimum"
    low = Context(BOUND_DIGITS, ROUND_FLOOR).create_decimal(lower)
    high = Context(BOUND_DIGITS, ROUND_CEILING).create_decimal(upper)
    width = f" (width {100 * (upper - lower) / lower:.2g}%)" if lower > 0 else ""
    if upper_proven:
        return f"{low:g} <= optimum <= {high:g}{width}"
    return f"only {low:g} <= optimum. With {UPPER_CONFIDENCE:.1%} confidence, optimum <= {high:g}{width}"
