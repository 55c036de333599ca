"""Checks what a user's function returns, from the rules alone."""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Real
from typing import Any

from noma_aoi.core.errors import InputError
from noma_aoi.harq.parameters import HarqAction, HarqParameters
from noma_aoi.harq.powers import nearest_first, not_a_vector


def as_action(returned: Any) -> HarqAction:
    """A pair of sequences as an action that can be looked up."""
    try:
        powers, retransmit = returned
        action = HarqAction(tuple(powers), tuple(retransmit))
        hash(action)
    except (TypeError, ValueError):
        raise InputError(
            f"A policy must return (powers, retransmit), a value for each user, not {returned!r}."
        ) from None
    return action


def allowed_form(net: HarqParameters, action: HarqAction, rounds: Sequence[int]) -> HarqAction:
    """The action without retransmissions of dropped packets; any other fault is an error."""
    if not _is_vector(net, action.powers):
        raise not_a_vector(net, action.powers)
    if len(action.retransmit) != net.users:
        raise InputError(f"retransmit needs a value for each of {net.users} users, not {action.retransmit}.")
    repeats = tuple(map(all, zip(action.retransmit, action.powers, rounds, strict=True)))
    for user, again in enumerate(repeats):
        if again and rounds[user] == net.max_rounds:
            raise InputError(
                f"The policy repeats user {user + 1}'s packet beyond max_rounds = {net.max_rounds}."
            )
    return HarqAction(tuple(map(int, action.powers)), repeats)


def check_after_nack(action: HarqAction, rounds: Sequence[int], ages: Sequence[int]) -> None:
    for user, again in enumerate(action.retransmit):
        if again and ages[user] <= rounds[user]:
            raise InputError(
                f"The policy repeats user {user + 1}'s delivered packet, which after-nack forbids."
            )


def _is_vector(net: HarqParameters, powers: tuple) -> bool:
    if len(powers) != net.users or not all(isinstance(each, Real) and each % 1 == 0 for each in powers):
        return False
    served = [powers[user] for user in nearest_first(net) if powers[user]]
    counts = (0, net.users) if net.serve == "all" else range(net.most_served + 1)
    rises = all(weaker < stronger for weaker, stronger in pairwise([0, *served]))
    return rises and len(served) in counts and sum(served) in net.totals
