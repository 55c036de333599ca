"""The parameters that say what an age costs, which every network has. Imports nothing heavy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import Field, dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from noma_aoi.core.errors import InputError
from noma_aoi.core.parameters import Parameters, for_each_user, optional, parameter, real, several, whole

if TYPE_CHECKING:
    from aoi_solvers.ages.cost import UserCosts

MAX_TABLE_AGE = 100_000
MAX_COST = 1e12
OBJECTIVES = ("age_cap", "deadline", "penalty")  # a network takes at most one


@dataclass(frozen=True, kw_only=True)
class Objective(Parameters):
    """By default an age costs itself. A deadline, a penalty and its slope may differ by user."""

    age_cap: int | None = parameter(
        optional(whole(1, MAX_TABLE_AGE)),
        "Stop ages here, as most papers do. This understates the AoI.",
        None,
    )
    deadline: int | tuple[int, ...] | None = parameter(
        optional(for_each_user(whole(1, MAX_TABLE_AGE))),
        'Minimise the chance that an age exceeds this, not the mean. "3;5" gives each user its own.',
        None,
    )
    penalty: tuple[float, ...] | tuple[tuple[float, ...], ...] | None = parameter(
        optional(for_each_user(several(real(0, MAX_COST)), ";")),
        "Minimise this cost of ages 1, 2, ..., not the mean. Semicolons separate users.",
        None,
        scalar=False,
    )
    penalty_slope: float | tuple[float, ...] | None = parameter(
        optional(for_each_user(real(0, MAX_COST))),
        "The rise of the penalty in each slot past its last value.",
        None,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [name for name in OBJECTIVES if getattr(self, name) is not None]
        if len(given) > 1:
            raise InputError(f"{' and '.join(given)} each set the cost of an age: give only one.")
        if (self.penalty is None) != (self.penalty_slope is None):
            raise InputError("penalty and penalty_slope go together: give both, with slope 0 for a flat end.")
        tables: tuple[Any, ...] = self.by_user().get("penalty", (self.penalty or (),))
        for table in tables:
            for age, (earlier, later) in enumerate(pairwise(table), 2):
                if later < earlier:
                    raise InputError(
                        f"penalty must not decrease, but falls from {earlier:g} to {later:g} at age {age}."
                    )

    @classmethod
    def declared(cls) -> list[Field]:
        """The system's own parameters, then the objectives."""
        return sorted(super().declared(), key=lambda each: each.name in Objective.__dataclass_fields__)

    def by_user(self) -> dict[str, tuple[Any, ...]]:
        """The parameters that were given with a value for each user."""
        penalties = self.penalty if self.penalty and isinstance(self.penalty[0], tuple) else None
        values = {"deadline": self.deadline, "penalty": penalties, "penalty_slope": self.penalty_slope}
        values["weights"] = getattr(self, "weights", None)
        return {name: value for name, value in values.items() if isinstance(value, tuple)}

    def age_costs(self, users: int) -> UserCosts:
        """The cost of each user's age."""
        from aoi_solvers.ages.cost import AgeCost, UserCosts

        def cost_for(user: int) -> AgeCost:
            own = vars(self) | {name: values[user] for name, values in self.by_user().items()}
            if self.age_cap:
                return AgeCost(tuple(map(float, range(1, self.age_cap + 1))), 0.0)
            if self.deadline:
                return AgeCost((0.0,) * own["deadline"] + (1.0,), 0.0)
            return AgeCost(own["penalty"], own["penalty_slope"]) if self.penalty else AgeCost()

        if self.by_user().keys() <= {"weights"}:
            return UserCosts((cost_for(0),) * users)
        return UserCosts(tuple(map(cost_for, range(users))))


def weights_parameter() -> Any:
    """The field `weights`, for a network whose users differ."""
    return parameter(
        optional(_weights), "Each user's weight, used as given. 1/N if left out.", None, scalar=False
    )


def _weights(name: str, value: Any) -> tuple[float, ...]:
    weights = several(real(0, MAX_COST))(name, value)
    if not any(weights):
        raise InputError("weights are all 0, which leaves nothing to minimise.")
    return weights


def objective_name(parameters: Mapping[Any, Any]) -> str:
    """What a result's `aoi` measures, given its network's parameters and any "discount"."""
    name = "AoI"
    if deadline := parameters.get("deadline"):
        shown = str(deadline).removesuffix(".0")
        name = f"P(age > {shown if shown.isdigit() else 'deadline'})"
    elif parameters.get("penalty"):
        name = "penalty"
    elif parameters.get("age_cap"):
        name = "capped AoI"
    return f"Discounted {name}" if parameters.get("discount") else name
