"""The rows of a sweep, and the table that they make."""

import hashlib
import json
import re
import string
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from noma_aoi.model.fields import kept_apart

Row = dict[str, Any]

MEASURES = ("method", "aoi", "lower", "upper", "converged", "ci_low", "ci_high", "true_aoi")
SOLVER_SETTINGS = ("tol", "effort", "memory_gb")
SIMULATION_SETTINGS = ("slots", "link_level")
DIGEST_DIGITS = 32
DIGEST = "digest"  # the column that stands for the compiled tables of a user's model
OVER_BUDGET = "over_budget"
UPPER_PROVEN = "upper_proven"  # False where `upper` is the top of a simulated interval
OTHER_SCHEME = "other_scheme"  # whether the policy has actions that the model lacks
AT_MOST, COSTS, PRICES = "at_most_", "costs_", "prices_"  # each is followed by a cost's name
COLUMNS = (
    *(
        "system",
        "policy",
        "seed",
        "discount",
        "note",
        "error",
        DIGEST,
        OVER_BUDGET,
        OTHER_SCHEME,
        UPPER_PROVEN,
    ),
    *MEASURES,
    *SOLVER_SETTINGS,
    *SIMULATION_SETTINGS,
)


def column_of(field: str) -> str:
    """The column for a field of a user's model: `model_error` for `error`, which every table has."""
    return kept_apart(field, is_table_column)


def is_table_column(name: str) -> bool:
    """Whether a column is the table's own, and so no parameter. Letter case is no difference."""
    name = name.lower()
    return name in COLUMNS or re.fullmatch(rf"per_user_\d+|({AT_MOST}|{COSTS}|{PRICES}).*", name) is not None


def tidy(rows: Iterable[Row]) -> pd.DataFrame:
    """One row for each case: its parameters, the main measures, the rest by name, and last the error."""
    rows = list(rows)
    parameters = dict.fromkeys(name for row in rows for name in _parameter_names(row))
    first, last = [*parameters, "policy", "seed", *MEASURES], ["note", "error"]
    rest = {name for row in rows for name in row} - {*first, *last}
    columns = [*first, *sorted(rest, key=_natural_order), *last]
    return pd.DataFrame(rows, columns=columns).astype({"seed": "Int64"})


def case_columns(table: pd.DataFrame) -> list[str]:
    """The system, its parameters, the budgets, the policy and the seed."""
    return list(table.loc[:, :"seed"])


def key_of(row: Row) -> str:
    """A digest of the cells that say which case a row is, whatever its results."""
    names = [*_parameter_names(row), "policy", "seed", "discount", *SOLVER_SETTINGS]
    if row["seed"] is not None:  # otherwise `slots` is a result, of an evaluation that had to simulate
        names += SIMULATION_SETTINGS
    return _digest_of_cells(row, names)


def network_labels(row: Row) -> Row:
    """The cells that say which network a row is for."""
    return {name: row[name] for name in _parameter_names(row) if not name.startswith(AT_MOST)}


def network_key(labels: Row) -> str:
    return _digest_of_cells(labels, labels)


def _digest_of_cells(row: Row, names: Iterable[str]) -> str:
    """1 and 1.0 are one label."""
    cells = {name: row[name] for name in sorted(names) if row.get(name) is not None}
    return digest({name: float(cell) if type(cell) is int else cell for name, cell in cells.items()})


def cell(value: Any) -> Any:
    """A value as one cell. A list is written as it is typed, and a list of lists as JSON."""
    if not isinstance(value, tuple | list | Mapping):
        return value
    if isinstance(value, Mapping) or any(isinstance(item, tuple | list) for item in value):
        return json.dumps(value)
    return ",".join(str(item).removesuffix(".0") for item in value)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:DIGEST_DIGITS]


def _parameter_names(row: Row) -> list[str]:
    """A row begins with its system and parameters, and the policy follows them."""
    names = list(row)
    return names[: names.index("policy")]


def _natural_order(name: str) -> tuple[str, int, str]:
    """So that per_user_2 comes before per_user_10."""
    return name.rstrip(string.digits), len(name), name
