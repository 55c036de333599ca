"""A model read from a file: its saved tables stand in for the user's code."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self

from noma_aoi.core.display import call_text
from noma_aoi.core.errors import InputError
from noma_aoi.model.definition import Model
from noma_aoi.model.dynamics import Label, Outcome
from noma_aoi.model.fields import for_json
from noma_aoi.model.label_types import LabelDecoder
from noma_aoi.model.labels import PASS_MODEL

if TYPE_CHECKING:
    from numpy.typing import NDArray

SHARED = [each.name for each in fields(Model)]


class SavedDynamics:
    """The inverse of `OwnModel.arrays`. It is compiled like any model, which checks it."""

    def __init__(self, title: str, arrays: Mapping[str, NDArray]) -> None:
        self.title = title
        self.arrays = {key: array for key, array in arrays.items() if key.startswith("model_")}
        labels = json.loads(self.arrays["model_labels"].tobytes())
        if "model_typed_labels" in self.arrays:
            labels |= json.loads(self.arrays["model_typed_labels"].tobytes())
        self.decoder = LabelDecoder()
        self.sides, actions = (
            list(map(self.decoder.decode_label, labels[key])) for key in ("sides", "actions")
        )
        self.cost_names, start = labels["costs"], self.arrays["model_action_start"].tolist()
        numbers = self.arrays["model_action_numbers"].tolist()
        self.state_actions = {
            side: {actions[numbers[each]]: each for each in range(start[place], start[place + 1])}
            for place, side in enumerate(self.sides)
        }

    def outcomes(self, state_action: int) -> Iterator[Outcome]:
        own = slice(*self.arrays["model_outcome_start"][state_action : state_action + 2])
        chances, sides, successes, rows = (
            self.arrays["model_outcome_chance"][own],
            self.arrays["model_outcome_next_side"][own],
            self.arrays["model_outcome_success"][own],
            self.arrays["model_outcome_fresh_row"][own],
        )
        columns = (
            chances.tolist(),
            [self.sides[side] for side in sides],
            successes.tolist(),
            self.arrays["model_outcome_fresh_ages"][rows].tolist(),
        )
        return map(Outcome, *columns)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SavedModel(Model):
    """It equals the model that was saved, and has its parameters as attributes."""

    dynamics: SavedDynamics
    own_parameters: Any = field(default_factory=dict)

    @classmethod
    def from_file(cls, header: Mapping[str, Any], arrays: Mapping[str, NDArray]) -> Self:
        given = header["parameters"]
        own = {name: for_json(value) for name, value in given.items() if name not in SHARED}
        return cls(
            dynamics=SavedDynamics(header["model"], arrays),
            own_parameters=own,
            **{name: given[name] for name in SHARED},
        )

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.dynamics.title

    @property
    def users(self) -> int:  # type: ignore[override]
        return self.dynamics.arrays["model_outcome_success"].shape[1]

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SHARED} | self.own_parameters

    def given_parameters(self) -> dict[str, Any]:
        return self.parameters

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["own_parameters"][name]
        except KeyError:
            raise AttributeError(f"The saved model has no parameter {name!r}.") from None

    def replace(self, **changes: Any) -> Self:
        for name in changes.keys() - set(SHARED):
            raise InputError(
                f"A saved model holds only its tables, so {name} cannot change. Use the class {self.name}."
            )
        return super().replace(**changes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self.file_header() == other.file_header()

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return call_text(self.name, self._shown_parameters()[0].items())

    def _check_label_classes(self) -> None:
        if names := self.dynamics.decoder.list_mismatched_classes():
            raise InputError(
                f"A policy function cannot run on the loaded {self.name}: its side states or actions are of "
                f"the class {', '.join(names)}, which load() could not identify. {PASS_MODEL}"
            )

    def file_arrays(self) -> dict[str, NDArray]:
        """The arrays as they were read, which also name the classes that were not found."""
        return dict(self.dynamics.arrays)

    def start(self) -> Label:
        return self.dynamics.sides[0]

    def actions(self, side: Label, /) -> list[Label]:
        return list(self.dynamics.state_actions[side])

    def outcomes(self, side: Label, action: Label, /) -> Iterator[Outcome]:
        return self.dynamics.outcomes(self.dynamics.state_actions[side][action])

    def costs(self, side: Label, action: Label, /) -> dict[str, float]:
        values = self.dynamics.arrays["model_action_costs"][self.dynamics.state_actions[side][action]]
        return dict(zip(self.dynamics.cost_names, values.tolist(), strict=True))
