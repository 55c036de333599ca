"""The values that a sweep runs over: each parameter's, the policies and the seeds."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sized
from dataclasses import Field
from decimal import Decimal
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from noma_aoi.core.errors import InputError, TooLarge
from noma_aoi.core.parameters import default_of, depth, parse_value, real, whole
from noma_aoi.core.scalars import is_array
from noma_aoi.core.system import AnyPolicy
from noma_aoi.core.writing import names_saved_file
from noma_aoi.loading import load
from noma_aoi.model.fields import for_json
from noma_aoi.study.table import cell, digest

MAX_CASES = 100_000
LONGEST_LABEL = 200  # characters; a longer value is shown as a digest
LABEL_DIGITS = 8  # of such a digest

Policies = AnyPolicy | Iterable[AnyPolicy] | Mapping[str, AnyPolicy]
Seeds = int | str | Iterable[int | str]


class Choice(NamedTuple):
    """One value of a parameter, or one policy."""

    value: Any
    label: Any  # for the table
    digest: str | None  # of the content; None for a function, since nothing tells whether it has changed


def parameter_choices(parameter: Field, given: object) -> list[Choice]:
    """The values of one parameter that `given` stands for, each checked by itself."""
    if "field_type" in parameter.metadata:
        values = _expand_field_values(parameter, given)
    else:
        values = (spread if parameter.metadata["scalar"] else spread_lists)(parameter.name, given)
    return _distinct(parameter_choice(parameter, value) for value in values)


def _expand_field_values(parameter: Field, given: object) -> list[Any]:
    """The values for a field of a user's model. A string in a list is text only if it cannot be a value."""
    name, accepts_strings = parameter.name, parameter.metadata["field_type"].accepts_strings
    if not parameter.metadata["scalar"]:
        is_one_matrix = depth(given) == depth(default_of(parameter)) > 1
        if is_one_matrix or (is_array(given) and depth(given) == 1):
            return [given]
        return [parse_value(parameter, value) for value in spread_lists(name, given)]
    if accepts_strings and not isinstance(given, str):
        return _listed(name, given)
    if isinstance(given, str) and not parameter.metadata["field_type"].accepts_numbers:
        return [parse_value(parameter, text) for text in given.split(",")]  # a colon is no range
    return [parse_value(parameter, value) for value in spread(name, given)]


def parse_label(parameter: Field, label: object) -> Choice:
    """The choice that a stored row's cell stands for."""
    field_type = parameter.metadata.get("field_type")
    is_value = field_type and field_type.accepts_strings and parameter.metadata["scalar"]
    return parameter_choice(parameter, label if is_value else parse_value(parameter, label))


def parameter_choice(parameter: Field, given: object) -> Choice:
    value = parameter.metadata["check"](parameter.name, given)
    if callable(value):
        return Choice(value, f"function {_name_of(value)}", None)
    if "field_type" in parameter.metadata:
        return plain_choice(for_json(value))._replace(value=value)
    choice = plain_choice(value)
    if parameter.metadata["file"] and isinstance(given, str | os.PathLike) and value is not None:
        return choice._replace(label=f"{Path(given).name} #{digest(value)[:LABEL_DIGITS]}")
    if parameter.metadata["scalar"] and isinstance(value, tuple):  # a value for each user, as it is typed
        return choice._replace(label=choice.label.replace(",", ";"))
    if parameter.name == "penalty" and depth(value) > 1:
        return choice._replace(label=plain_choice(";".join(map(cell, value))).label)
    return choice


def plain_choice(value: object) -> Choice:
    """For a value that JSON can hold."""
    label, content = cell(value), digest(value)
    if isinstance(label, str) and len(label) > LONGEST_LABEL:
        label = f"table #{content[:LABEL_DIGITS]}"
    return Choice(value, label, content)


def budget_choices(at_most: Mapping[str, object] | None) -> list[dict[str, float]]:
    """Every combination of the budgets. Without any, that is one empty set of them."""
    if not isinstance(at_most, Mapping | None):
        raise InputError(f'at_most gives the budgets by name, as {{"energy": [0.1, 0.2]}}, not {at_most!r}.')
    axes = {}
    for name, given in (at_most or {}).items():
        what = f"The budget for {name}"
        axes[name] = dict.fromkeys(real()(what, limit) for limit in spread(what, given))
    if (count := prod(map(len, axes.values()))) > MAX_CASES:
        raise TooLarge(f"at_most has {count:,} combinations; the limit is {MAX_CASES:,} cases.")
    return [dict(zip(axes, limits, strict=True)) for limits in product(*axes.values())]


def policy_choices(policies: Policies, known_files: Mapping[str, Path]) -> list[Choice]:
    """A saved file is called by its name, or by its path if that name stands for a different file.

    The other file may be in this sweep, or among `known_files`, the labels of earlier sweeps.
    """
    if isinstance(policies, Mapping):
        return _distinct(_policy_choice(name, policy) for name, policy in _listed("policy", policies.items()))
    listed = [part for item in _listed("policy", policies) for part in _split_policies(item)]
    choices = [_policy_choice(None, policy) for policy in listed]
    contents = defaultdict(set)
    for choice in choices:
        contents[choice.label].add(choice.digest)
    for label, path in known_files.items():
        if label in contents and path.is_file():
            contents[label].add(file_digest(path))
    for place, (given, choice) in enumerate(zip(listed, choices, strict=True)):
        shares_name = isinstance(choice.value, Path) and len(contents[choice.label]) > 1
        if shares_name and known_files.get(choice.label) != choice.value:
            has_folder = os.path.dirname(given) != ""
            choices[place] = choice._replace(label=str(given if has_folder else choice.value))
    return _distinct(choices)


def seed_choices(seeds: Seeds) -> list[int]:
    return list(dict.fromkeys(whole(0)("seed", seed) for seed in spread("seed", seeds)))


def spread(name: str, given: object) -> list[Any]:
    """Single values. In text, commas separate them, and FIRST:LAST:STEP includes both ends."""
    values: list[Any] = []
    for item in _listed(name, given):
        if not isinstance(item, str):
            values.append(item)
            continue
        for part in item.split(","):
            values += _range(name, part) if ":" in part else [part]
    return values


def spread_lists(name: str, given: object) -> list[Any]:
    """Values that are lists themselves, or files. Plain numbers make one list, such as one of weights."""
    items = _listed(name, given)
    if any(item is None or callable(item) or isinstance(item, Iterable | os.PathLike) for item in items):
        return items
    return [items]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _listed(name: str, given: object) -> list[Any]:
    if not isinstance(given, Iterable) or isinstance(given, str | Mapping):
        return [given]
    if isinstance(given, Sized) and len(given) > MAX_CASES:
        raise TooLarge(f"{name} has {len(given):,} values; the limit is {MAX_CASES:,} cases.")
    items = list(given)
    if not items:
        raise InputError(f"{name} has no values to sweep over.")
    return items


def _range(name: str, text: str) -> list[float]:
    """Decimal arithmetic makes 0.1:0.3:0.1 end at 0.3."""
    what = f"Each part of the range {text!r} for {name}"
    first, last, *steps = (Decimal(repr(real()(what, part))) for part in text.split(":"))
    step = steps[0] if steps else Decimal(1)
    if len(steps) > 1 or step == 0 or (last - first) / step < 0:
        raise InputError(
            f"{name}: {text!r} is not a range FIRST:LAST:STEP whose step leads from first to last."
        )
    count = int((last - first) / step) + 1
    if count > MAX_CASES:
        raise TooLarge(f"{name}: {text!r} has {count:.3g} values; the limit is {MAX_CASES:,} cases.")
    kind = (
        int if float(first).is_integer() and float(step).is_integer() else float
    )  # a user's model may count with it
    return [kind(first + place * step) for place in range(count)]


def _split_policies(item: Any) -> list[Any]:
    if isinstance(item, str) and not os.path.isfile(item):
        return [part.strip() for part in item.split(",")]
    return [item]


def _policy_choice(name: str | None, policy: Any) -> Choice:
    if names_saved_file(policy):
        path = Path(policy)
        load(path)  # a faulty file is refused before any case runs
        return Choice(path.resolve(), name or path.name, file_digest(path))
    if isinstance(policy, str):
        policy = policy.strip().lower().replace("_", "-")
        return Choice(policy, name or policy, policy)
    return Choice(policy, name or _name_of(policy), None)


def _name_of(thing: object) -> str:
    """A function's name, an agent's algorithm, or else the name of the class."""
    name = getattr(thing, "__name__", getattr(thing, "algorithm", None))
    return name if isinstance(name, str) else type(thing).__name__


def _distinct(choices: Iterable[Choice]) -> list[Choice]:
    """Without repeats. Two different choices must not share a label."""
    found: dict[Any, Choice] = {}
    for choice in choices:
        first = found.setdefault(choice.label, choice)
        same = first.value is choice.value if choice.digest is None else first.digest == choice.digest
        if not (same or (isinstance(choice.value, int | float) and first.value == choice.value)):
            raise InputError(
                f"Two different things are called {choice.label!r} in this sweep. Give functions names of "
                "their own, or name policies as policies={'name': policy}."
            )
    return list(found.values())
