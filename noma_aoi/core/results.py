"""What `solve`, `evaluate` and `simulate` return."""

import math
import pickle
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from os import PathLike
from typing import Any

import cloudpickle

from noma_aoi.core.display import Displayed, html_table
from noma_aoi.core.storage import write_archive
from noma_aoi.core.summaries import result_rows, short_repr
from noma_aoi.core.system import Network, Policy
from noma_aoi.core.table_estimate import TableEstimate, estimate_table_cost


@dataclass(frozen=True, kw_only=True)
class Result(Displayed):
    """A policy's performance on a network.

    Attributes
    ----------
    net, policy
        The network, and the policy. The figures are those of `policy.create_controller()`. Calling `policy`
        with a state reads its table at the true ages, which is the same rule if `policy.tracks_true_ages`.
    aoi : float
        The mean weighted age in slots, or else the cost under the cap, deadline, penalty or discount.
    per_user : tuple of float
        The same for each user, unweighted, in the caller's order of users.
    true_aoi : float or None
        The long-run mean weighted age without any cap; None if it is not known.
    discount : float or None
        The discount for each slot; None for the long run.
    costs : dict from str to float
        The long-run mean of each named cost, for one slot.
    note : str
        What you should know about this result, or empty.
    details : dict
        The system's own figures, such as `round_shares` or `throughput`. Each is also an attribute.
    """

    net: Network = field(repr=False)
    policy: Policy = field(repr=False, compare=False)
    aoi: float
    per_user: tuple[float, ...]
    true_aoi: float | None
    discount: float | None = None
    costs: Mapping[str, float] = field(default_factory=dict)
    note: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        figures = {name: getattr(self, name, None) for name in ("aoi", "method", "width", "converged")}
        figures |= {} if getattr(self, "upper_proven", True) else {"upper_proven": False}
        return short_repr(f"{type(self).__name__} for {self.net.name}", figures)

    def _repr_html_(self) -> str:
        return html_table(f"{type(self).__name__} for {self.net!r}", result_rows(self))

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.details]

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["details"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}") from None

    def __getstate__(self) -> bytes:
        """A policy or a parameter may be a lambda or a local function, which `pickle` alone refuses."""
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    def own_fields(self) -> dict[str, Any]:
        """The fields that are plain data."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}

    def to_dict(self) -> dict[str, Any]:
        """The fields, details and parameters for strict JSON, in which an unbounded figure is None."""
        own = self.own_fields()
        details = own.pop("details")
        return finite(
            {"system": self.net.name, **own, **details, "parameters": self.net.file_header()["parameters"]}
        )


@dataclass(frozen=True, kw_only=True)
class Evaluation(Result):
    """What `evaluate` and `simulate` return: the fields of a `Result`, and how they were found.

    Attributes
    ----------
    net, policy, aoi, per_user, true_aoi, discount, costs, note, details
        As in every `Result`.
    method : {"exact", "capped", "simulated", "at least"}
        "capped" is computed with the policy seeing all but the rarest ages. "at least" is a run whose ages
        never settled.
    interval : pair of float
        With 95% confidence if simulated; (aoi, aoi) if computed.
    starved : tuple of int
        The users, counted from 1, whose ages grow without bound.
    slots : int or None
        The length of the run, if there was one.
    """

    method: str
    interval: tuple[float, float]
    starved: tuple[int, ...] = ()
    slots: int | None = None


@dataclass(frozen=True, kw_only=True)
class Solution(Result):
    """What `solve` returns: the fields of a `Result` for the best policy, and bounds on the optimum.

    Attributes
    ----------
    net, policy, aoi, per_user, true_aoi, discount, costs, note, details
        As in every `Result`.
    lower, upper : float
        No policy does better than `lower`. `upper`, which is also `aoi`, is the exact cost of `policy` as its
        controller runs it. Where `tracks_true_ages` is False, its table has another cost: `table_estimate`.
    upper_proven : bool
        False if `policy` can only be simulated. Only `lower` is then proven: `aoi` and the other figures are
        the means of a run, and `upper` is the top of that run's 99.9% confidence interval.
    tol : float
        The relative width that was asked for.
    converged : bool
        Whether `width` is at most `tol`. If not, `note` says what would narrow it.
    at_most, prices : dict from str to float
        The budgets, and about how much the optimum falls for each further unit of each.
    """

    lower: float
    upper: float
    converged: bool
    tol: float
    upper_proven: bool = True
    at_most: Mapping[str, float] = field(default_factory=dict)
    prices: Mapping[str, float] = field(default_factory=dict)

    @property
    def width(self) -> float:
        """The interval's width over `lower`."""
        if self.upper == self.lower:
            return 0.0
        return (self.upper - self.lower) / self.lower if self.lower else math.inf

    @property
    def tracks_true_ages(self) -> bool:
        """Whether the controller and the table are one policy, so that `aoi` and `costs` hold for both."""
        return self.policy.tracks_true_ages

    @cached_property
    def table_policy(self) -> Policy:
        """The table on the true ages, as a policy for `evaluate`, `simulate` and `validate`.

        It is the rule that `policy(state)`, `policy_table` and the maps give. A run of it rounds only
        ages above two million.
        """
        return self.policy.create_table_policy()

    @cached_property
    def table_estimate(self) -> TableEstimate | None:
        """The cost of `table_policy`, simulated on first use with a fixed seed. None if it is `policy`."""
        return None if self.tracks_true_ages else estimate_table_cost(self.table_policy, self.discount)

    def to_dict(self) -> dict[str, Any]:
        """As for any `Result`, with `tracks_true_ages` and `table_estimate`."""
        estimate = finite(asdict(self.table_estimate)) if self.table_estimate else None
        return super().to_dict() | {"tracks_true_ages": self.tracks_true_ages, "table_estimate": estimate}

    def save(self, path: str | PathLike[str]) -> None:
        """Write arrays and JSON to one .npz file, atomically. `noma_aoi.load` reads it."""
        header = self.net.file_header() | {"result": self.own_fields()}
        write_archive(path, "solution", header, self.net.file_arrays() | self.policy.arrays())


def finite(value: Any) -> Any:
    """`value` with None for every infinite number in it."""
    if isinstance(value, Mapping):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
