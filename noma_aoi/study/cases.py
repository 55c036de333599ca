"""One case of a sweep, and how its row is computed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from noma_aoi.core.api import OPTIMAL, evaluate, is_sb3_model, overspending_of_run, resolve, simulate, solve
from noma_aoi.core.budgets import over_budget
from noma_aoi.core.errors import InputError
from noma_aoi.core.messages import sentences
from noma_aoi.core.origin import learned_parameters, with_learned
from noma_aoi.core.results import Evaluation, Solution
from noma_aoi.core.system import Network
from noma_aoi.core.text import ON_THE_LINK
from noma_aoi.loading import load
from noma_aoi.model.definition import Model
from noma_aoi.study.choices import Choice, file_digest
from noma_aoi.study.points import Point, reason
from noma_aoi.study.table import (
    AT_MOST,
    OTHER_SCHEME,
    OVER_BUDGET,
    SOLVER_SETTINGS,
    Row,
    cell,
    digest,
    key_of,
)

VERSION = version("noma-aoi")

_latest: dict[str, Network] = {}  # the cases of one network come one after another


@dataclass(frozen=True)
class Case:
    point: Point
    at_most: Mapping[str, float]
    policy: Choice
    seed: int | None  # None for exact evaluation
    settings: Mapping[str, Any]  # those that bear on this case

    @cached_property
    def labels(self) -> Row:
        """The cells that say which case a row is."""
        return {
            **self.point.labels,
            **{AT_MOST + name: limit for name, limit in self.at_most.items()},
            "policy": self.policy.label,
            "seed": self.seed,
            **self.settings,
        }

    @cached_property
    def key(self) -> str:
        return key_of(self.labels)

    @cached_property
    def inputs(self) -> str | None:
        """A digest of what lies behind the labels, or None if that includes a function."""
        digests = [*self.point.digests, self.policy.digest]
        return None if None in digests else digest([VERSION, digests])

    def for_worker(self) -> "Case":
        """A Stable-Baselines3 model holds open files and environments, so only its policy is sent."""
        if not is_sb3_model(self.policy.value):
            return self
        policy = resolve(self.point.network(), self.policy.value).policy
        return replace(self, policy=self.policy._replace(value=policy))

    def failed(self, reason: str) -> Row:
        return self.labels | {"error": reason}

    def run(self) -> Row:
        """The case's row. Whatever goes wrong is reported in it, so that the other cases go on."""
        try:
            return self.labels | self._measure() | {"error": ""}
        except Exception as error:
            return self.failed(reason(error))

    def _measure(self) -> Row:
        if self.policy.digest == OPTIMAL:
            return self._measure_optimum()
        policy, given = self._given_policy(), _reused(self.point.network())
        net = with_learned(given, policy)
        row = self._judge(net, policy)
        learned = {
            name: "learned"
            for name in learned_parameters(policy)
            if getattr(net, name) != getattr(given, name)
        }
        return row | learned

    def _measure_optimum(self) -> Row:
        net = _reused(self.point.network())
        settings = {name: self.settings[name] for name in (*SOLVER_SETTINGS, "discount")}
        best = _solved(net, tuple(self.at_most.items()), **settings)
        if self.seed is None:
            return (
                _cells(best)
                | {"method": "exact" if best.upper_proven else "simulated"}
                | self._verdict(best.costs)
            )
        row = self._judge(net, best)
        if not self.settings["link_level"]:  # the bounds hold for the model, and say nothing about the link
            row |= {name: getattr(best, name) for name in ("lower", "upper", "upper_proven", "converged")}
            row |= _flat({"prices": best.prices})
        return row | {"note": sentences(row["note"], best.note)}

    def _given_policy(self) -> Any:
        policy = self.policy.value
        if not isinstance(policy, Path):
            return policy
        saved = load(policy)
        if file_digest(policy) != self.policy.digest:
            raise InputError(f"{policy} is not the file that the sweep began with. Run the sweep again.")
        return saved

    def _judge(self, net: Network, policy: Any) -> Row:
        if self.seed is None:
            result = evaluate(net, policy, at_most=self.at_most, discount=self.settings["discount"])
            return _cells(result) | self._verdict(result.costs)
        if isinstance(policy, str):
            policy = net.system.policy(policy, self.at_most)
        link_level = self.settings["link_level"]
        run = simulate(net, policy, self.settings["slots"], self.seed, link_level=link_level)
        excess = overspending_of_run(run, self.at_most, link_level)
        verdict = {OVER_BUDGET: bool(excess)} if self.at_most else {}
        remark = f"Simulated {ON_THE_LINK}, where the model's bounds do not hold." if link_level else ""
        return _cells(run) | verdict | {"note": sentences(excess, remark, run.note)}

    def _verdict(self, costs: Mapping[str, float]) -> Row:
        return {OVER_BUDGET: bool(over_budget(costs, self.at_most))} if self.at_most else {}


def _reused(net: Network) -> Network:
    """The last case's network, with its tables, if it is equal. If not, those tables are let go."""
    if isinstance(net, Model):  # it comes with its tables, and its fields need not be comparable
        return net
    if (last := _latest.get("network")) is not None and last == net:
        return last
    clear_case_caches()
    _latest["network"] = net
    return net


def clear_case_caches() -> None:
    """Release the network and the solution that consecutive cases share."""
    _latest.clear()
    _solved.cache_clear()


@lru_cache(1)  # the seeds of one network come one after another
def _solved(net: Network, at_most: tuple[tuple[str, float], ...], **settings: Any) -> Solution:
    return solve(net, at_most=dict(at_most), **settings)


def _cells(result: Solution | Evaluation) -> Row:
    measures = result.own_fields()
    measures |= measures.pop("details")
    if result.net.system.other_schemes:
        measures[OTHER_SCHEME] = result.policy.is_other_scheme
    if isinstance(result, Evaluation):
        del measures["interval"], measures["starved"]
        if result.slots:
            measures["ci_low"], measures["ci_high"] = result.interval
    return _flat(measures)


def _flat(measures: Mapping[str, Any]) -> Row:
    """One number or text in each cell: per_user becomes per_user_1 and so on, and costs costs_energy."""
    row: Row = {}
    for name, value in measures.items():
        if isinstance(value, tuple | list):
            value = dict(enumerate(value, 1))
        if isinstance(value, Mapping):
            row |= {f"{name}_{part}": cell(item) for part, item in value.items()}
        else:
            row[name] = value
    return row
