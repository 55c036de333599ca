"""Every combination of a sweep's values, as cases."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from noma_aoi.core.api import OPTIMAL
from noma_aoi.core.budgets import checked_budgets
from noma_aoi.core.errors import InputError, TooLarge
from noma_aoi.core.origin import inherited_parameters
from noma_aoi.core.parameters import default_of
from noma_aoi.core.system import Network
from noma_aoi.loading import load
from noma_aoi.model.definition import Model
from noma_aoi.model.saved import SavedModel
from noma_aoi.study.cases import Case
from noma_aoi.study.choices import (
    MAX_CASES,
    Choice,
    parameter_choice,
    parameter_choices,
    parse_label,
    plain_choice,
)
from noma_aoi.study.points import Point, built_in_point, own_point
from noma_aoi.study.table import SIMULATION_SETTINGS, SOLVER_SETTINGS, Row, column_of, network_key


class Grid:
    """The values of each parameter.

    What `grid` leaves out comes from `net`; for a class, from the saved policies or else the defaults.
    """

    def __init__(
        self, net: Network | type[Network], grid: Mapping[str, object], policies: Sequence[Choice]
    ) -> None:
        if isinstance(net, Network):
            self.system, base = type(net), net.given_parameters()
        elif isinstance(net, type) and issubclass(net, Network):
            saved = [load(policy.value) for policy in policies if isinstance(policy.value, Path)]
            self.system, base = net, inherited_parameters(net, saved, given=grid)
        else:
            raise InputError(f"A sweep takes a network, its class or a system's name, not {net!r}.")
        self.system_name, self._saved = net.name, net if isinstance(net, SavedModel) else None
        self._axes: dict[str, list[Choice]] = {}
        self._compiled: set[str] = set()
        if self._saved:  # only the weights and the objective can change without the user's code
            own = self._saved.own_parameters
            self._saved.replace(**dict.fromkeys(grid.keys() & own.keys()))
            self._axes = {name: [plain_choice(value)] for name, value in own.items()}
        declaring = Model if self._saved else self.system
        if isinstance(net, Network):
            _refuse_costs(net, grid.keys() - {each.name for each in declaring.declared()})
        declaring.check_names([*grid, *(base.keys() - self._axes.keys())])
        self._parameters = {each.name: each for each in declaring.declared()}
        for name, parameter in self._parameters.items():
            if name in grid:
                self._axes[name] = parameter_choices(parameter, grid[name])
            else:
                self._axes[name] = [parameter_choice(parameter, base.get(name, default_of(parameter)))]

    def cases(
        self,
        budgets: Sequence[Mapping[str, float]],
        policies: Sequence[Choice],
        seeds: Sequence[int | None],
        settings: Mapping[str, Any],
    ) -> list[Case]:
        axes = self._axes
        count = prod(map(len, (*axes.values(), budgets, policies, seeds)))
        if count > MAX_CASES:
            raise TooLarge(f"This sweep has {count:,} cases; the limit is {MAX_CASES:,}.")
        choices = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
        if issubclass(self.system, Model):
            points = list(map(self._own_point, choices))
            self._compiled = {network_key(point.labels) for point in points}
            if known := [point.cost_names for point in points if point.cost_names is not None]:
                checked_budgets(budgets[0], list(dict.fromkeys(name for names in known for name in names)))
        else:
            _refuse_unused(self.system, choices, {name for name, values in axes.items() if len(values) > 1})
            points = [built_in_point(self.system, each) for each in choices]
        return [
            Case(
                self._for_policy(point, values, policy),
                at_most,
                policy,
                seed,
                _bearing(settings, policy, seed),
            )
            for (point, values), at_most, policy, seed in product(
                zip(points, choices, strict=True), budgets, policies, seeds
            )
        ]

    def _for_policy(self, point: Point, choices: Mapping[str, Choice], policy: Choice) -> Point:
        """A user's function gets the model itself, since tables do not keep the classes of side states."""
        if issubclass(self.system, Model) and policy.digest is None:
            return point._replace(network=self._builder(choices))
        return point

    def still_gives(self, labels: Row) -> bool:
        """Whether a user's model compiles today to the tables that a stored row had, at its parameters."""
        if network_key(labels) in self._compiled:
            return True
        choices = {}
        for name, values in self._axes.items():
            label = labels.get(column_of(name))
            if same := [each for each in values if each.label == label]:
                choices[name] = same[0]
            elif name not in self._parameters:  # a saved model cannot tell what its class gives elsewhere
                return False
            else:
                try:
                    choices[name] = parse_label(self._parameters[name], label)
                except InputError:
                    return False
        return network_key(self._own_point(choices).labels) == network_key(labels)

    def _own_point(self, choices: Mapping[str, Choice]) -> Point:
        return own_point(self.system_name, choices, self._builder(choices))

    def _builder(self, choices: Mapping[str, Choice]) -> Callable[[], Network]:
        values = {name: choices[name].value for name in self._parameters}
        return partial(self._saved.replace if self._saved else self.system, **values)


def _refuse_costs(net: Network, unknown_names: set[str]) -> None:
    for name in sorted(unknown_names):
        if name in net.system.cost_names:
            raise InputError(
                f"{name} is a cost, not a parameter. To sweep its budget, give at_most={{{name!r}: [...]}}."
            )


def _refuse_unused(system: type[Network], points: Sequence[Mapping[str, Choice]], varied: set[str]) -> None:
    """A parameter that varies must have an effect on at least one of the networks."""
    unused: dict[str, str] = {}
    for point in points:
        try:
            net = system.from_parameters({name: choice.value for name, choice in point.items()})
        except InputError:  # its own rows will say why
            continue
        unused = net.unused_parameters()
        varied = varied & set(unused)
        if not varied:
            return
    if names := sorted(varied & set(unused)):
        raise InputError(f"Sweeping {names[0]} would repeat one result: it has no effect {unused[names[0]]}.")


def _bearing(settings: Mapping[str, Any], policy: Choice, seed: int | None) -> dict[str, Any]:
    """The settings that can change this case's result."""
    names = ["discount"]
    if policy.digest == OPTIMAL:
        names += SOLVER_SETTINGS
    if seed is not None:
        names += SIMULATION_SETTINGS
    return {name: settings[name] for name in names}
