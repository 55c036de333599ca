"""Budgets: limits on the long-run means of named costs. Imports nothing heavy."""

from collections.abc import Mapping, Sequence

from noma_aoi.core.errors import InputError, unknown
from noma_aoi.core.parameters import real

OVERSPENT = 1e-7  # relative to a budget, or absolute for one of 0; less is rounding
OWN_COSTS = "A Model has costs()."


def checked_budgets(
    at_most: Mapping[str, float] | None, cost_names: Sequence[str], how_to_add: str = OWN_COSTS
) -> dict[str, float]:
    if at_most is None:
        return {}
    if not isinstance(at_most, Mapping):
        raise InputError(
            f'at_most gives a limit for each named cost, such as {{"energy": 0.2}}, not {at_most!r}.'
        )
    for name in at_most:
        if not cost_names:
            raise InputError(f"at_most limits {name!r}, but this network has no named costs. {how_to_add}")
        if name not in cost_names:
            raise unknown("cost", name, cost_names)
    return {name: real()(f"The budget for {name}", limit) for name, limit in at_most.items()}


def unmet_budgets(at_most: Mapping[str, float], weights: Mapping[str, float], least: float) -> InputError:
    """The error for budgets that no policy meets: the costs with these `weights` sum to `least` or more."""
    weights = {name: weight for name, weight in weights.items() if weight > 0}
    asked = " and ".join(f"{name} at most {at_most[name]:g}" for name in weights)
    total = " + ".join(name if weight == 1 else f"{weight:.4g} * {name}" for name, weight in weights.items())
    return InputError(f"No policy keeps {asked}: the least possible mean of {total} is {least:.6g}.")


def over_budget(costs: Mapping[str, float], at_most: Mapping[str, float]) -> list[str]:
    """The names of the budgets that a policy's mean `costs` exceed."""
    return [name for name, limit in at_most.items() if costs[name] > limit + _rounding(limit)]


def _rounding(limit: float) -> float:
    return OVERSPENT * abs(limit) if limit else OVERSPENT


def overspending(costs: Mapping[str, float], at_most: Mapping[str, float]) -> str:
    """A sentence on the budgets that a policy's mean `costs` exceed, or "" if there are none."""
    over = [
        f"{name} is {costs[name]:.4g}, not at most {at_most[name]:g}" for name in over_budget(costs, at_most)
    ]
    return f"This policy is over budget: {'; '.join(over)}." if over else ""
