"""How much of the state space a search examined."""

from math import floor
from typing import NamedTuple

from noma_aoi.core.vocabulary import bracketed

PER_MILLE = 1000


class Coverage(NamedTuple):
    """What a verdict on thresholds rests on. With several users, each fraction is the smallest of theirs.

    Attributes
    ----------
    is_complete : bool
        Whether every reachable state was searched, at all ages.
    state_fraction : float or None
        The fraction searched of the reachable states up to `max_ages`. None if their number is unknown.
    time_fraction : float
        The fraction of time that the policy spends in the searched states, estimated from a run.
    max_ages : tuple of int or None
        The oldest age searched for each user. None if only the states of a run were searched.
    """

    is_complete: bool
    state_fraction: float | None
    time_fraction: float
    max_ages: tuple[int, ...] | None

    def describe_states(self) -> str:
        """The searched states, as a noun phrase."""
        if self.is_complete:
            return "every reachable state"
        time = f"an estimated {format_estimate(self.time_fraction)} of the time"
        if self.max_ages is None:
            return f"the states of a simulated run, which take {time}"
        ages = f"with ages up to {self.max_ages[0] if len(self.max_ages) == 1 else bracketed(self.max_ages)}"
        if self.state_fraction is None:
            return f"a sample of the states {ages}, which takes {time}"
        amount = "all" if self.state_fraction == 1 else f"{format_estimate(self.state_fraction)} of the"
        return f"{amount} reachable states {ages}, which take {time}"


def format_estimate(fraction: float) -> str:
    """A percentage that is rounded down, and so is never 100%: a run cannot show that nothing is left."""
    return f"{min(floor(fraction * PER_MILLE), PER_MILLE - 1) / PER_MILLE:.1%}"
