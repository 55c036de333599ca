"""Sorts the rows of a sweep's table into series along one axis."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noma_aoi.core.errors import InputError, unknown
from noma_aoi.core.text import ON_THE_LINK
from noma_aoi.core.vocabulary import Vocabulary
from noma_aoi.core.writing import PathLike
from noma_aoi.model.fields import OWN_PREFIX
from noma_aoi.plots.sweep_file import NUMBERED, PARAMETERS, read_sweep
from noma_aoi.study.table import (
    AT_MOST,
    COSTS,
    DIGEST,
    OTHER_SCHEME,
    OVER_BUDGET,
    PRICES,
    SOLVER_SETTINGS,
    UPPER_PROVEN,
    column_of,
    is_table_column,
)
from noma_aoi.systems import NETWORKS

MAX_SERIES = 24
MEANING = ("system", "discount", "_how")  # like parameters they change what is measured, but are never x
ACCURACY = ("slots", *SOLVER_SETTINGS)  # these may change along one curve
USUAL_AXES = [each.sweep_axes.usual for each in NETWORKS.values()]
USER_LISTS = [each.sweep_axes.lists_users for each in NETWORKS.values() if each.sweep_axes.lists_users]
FLAGS = ("link_level", OVER_BUDGET, OTHER_SCHEME, UPPER_PROVEN)
FLAG_VALUES = dict.fromkeys(("true", "yes", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "0", "0.0"), False
)
NUMERIC_COLUMN = re.compile(rf"lower|upper|ci_low|ci_high|seed|discount|{AT_MOST}.*|{NUMBERED.pattern}")


class Series(NamedTuple):
    """The rows of one curve."""

    name: str  # in the figure's data, where parameters go by their columns' names
    policy: str  # which sets the colour
    title: str  # the policy in a legend
    setting: str  # all else that tells it from other series, in words; this sets the dashes
    rows: pd.DataFrame

    @property
    def label(self) -> str:
        return ", ".join(filter(None, (self.title, self.setting)))


class SweepTable:
    """The rows that have a value of `y`, each at one of `places`. These have `names` unless x is a number."""

    def __init__(self, table: pd.DataFrame | PathLike, x: str | None, y: str) -> None:
        rows = table if isinstance(table, pd.DataFrame) else read_sweep(Path(table))
        if x and column_of(x) in rows:  # x="error" means the model's field
            x = column_of(x)
        rows = _prepare_rows(rows, x, y)
        parameters, self.vocabulary = _parameters(rows), _vocabulary(rows)
        if not (x or parameters):
            raise InputError("The table has no parameter to draw against: name a column with x (--x).")
        self.x, self.y = x or max(parameters, key=lambda name: rows[name].nunique(dropna=False)), y
        self._others = [
            name for name in (*parameters, *MEANING, *ACCURACY) if name in rows and name not in (self.x, y)
        ]
        swept = self._find_swept_parameter(rows, parameters)
        if swept:
            rows = rows.dropna(subset=self.x)
            cases = rows.groupby(["policy", *self._others], dropna=False)
            rows = rows.assign(**{self.x: cases[self.x].transform("mean")})  # over the seeds
            self._others.remove(swept)
        self._swept = swept or self.x
        places, self.names = rows[self.x], list[str]()
        if pd.api.types.is_string_dtype(places):
            with suppress(ValueError):  # lists of one number each, such as one user's distance
                places = pd.to_numeric(places)
        if not pd.api.types.is_any_real_numeric_dtype(places) or places.isna().any():
            places, names = pd.factorize(places.map(_text))
            self.names = list(names)
        steps = _rank_values(rows[swept]) if swept else places
        self.rows, self.places = rows.assign(_place=places, _step=steps), np.unique(places)

    def _find_swept_parameter(self, rows: pd.DataFrame, parameters: list[str]) -> str | None:
        """If x is a result, the parameter that each curve follows: x's budget, or its best predictor."""
        varied = [name for name in parameters if name != self.y and rows[name].nunique(dropna=False) > 1]
        if self.x in (*parameters, *MEANING, *ACCURACY, "seed") or not varied:
            return None
        is_numeric = pd.api.types.is_any_real_numeric_dtype(rows[self.x]) and rows[self.x].nunique() > 1
        if not is_numeric or _most_values(rows, ["policy", "seed", *self._others], self.x) > 1:
            return None  # a parameter that the user added as a column
        if (budget := re.sub(f"^({COSTS}|{PRICES})", AT_MOST, self.x)) in varied:
            return budget

        def compute_residual(name: str) -> float:
            means = rows.groupby(["policy", name], dropna=False)[self.x].transform("mean")
            return float((rows[self.x] - means).abs().sum())

        return min(varied, key=compute_residual)

    def series(self) -> Iterator[Series]:
        """The optimum's come first, and those of each policy together."""
        keys = ["policy", OVER_BUDGET]
        for name in self._others:
            if self._splits(keys, name):
                keys.append(name)
        groups = self.rows.groupby(keys, sort=False, dropna=False)
        if groups.ngroups > MAX_SERIES:
            raise InputError(
                f"The table has {groups.ngroups} series along {self.x}; at most {MAX_SERIES} can be told "
                "apart. Draw a part of it."
            )
        order = list(dict.fromkeys(["optimal", *self.rows.policy]))
        for _, rows in sorted(groups, key=lambda group: order.index(group[1].policy.iloc[0])):
            series = self._named(rows, keys)
            if _most_values(rows, ["_step", "seed"], self.y) > 1:
                raise InputError(
                    f"The table holds different results for {series.name!r} at one value of {self._swept}, "
                    "with no parameter or seed to tell them apart. Give each its own label in the policy "
                    "column, or draw the sweep's folder."
                )
            yield series

    def _named(self, rows: pd.DataFrame, keys: list[str]) -> Series:
        row = rows.iloc[0]
        policy, on_the_link = str(row["policy"]), row["_how"] == ON_THE_LINK
        title = "model-optimal" if on_the_link and policy == "optimal" else policy
        names, words = [f"{title} (over budget)" if row[OVER_BUDGET] else title], []
        for key in keys:
            if key in ("policy", OVER_BUDGET, "_how") or (key in ACCURACY and pd.isna(row[key])):
                continue
            value = _text(row[key])
            if key.startswith(AT_MOST):
                names.append(
                    key.removeprefix(AT_MOST) + (" unlimited" if pd.isna(row[key]) else f" ≤ {value}")
                )
                words.append(names[-1].replace("_", " "))
            else:
                names.append(f"{field_name(key)} = {value}")
                words.append(self.vocabulary.setting(field_name(key), value))
        if row["_how"] and (on_the_link or "_how" in keys):
            names.append(row["_how"])
            words.append(row["_how"])
        if row[OVER_BUDGET]:  # such a row may lie below the optimum
            words.append("over budget")
        title = self.vocabulary.policy(title)
        if self._is_other_scheme(rows):  # and so may this
            title += " (outside the model)"
        return Series(", ".join(names), policy, title, ", ".join(words), rows)

    def _is_other_scheme(self, rows: pd.DataFrame) -> bool:
        """The table says so, whatever label the user gave. In a table that does not, the name decides."""
        if rows[OTHER_SCHEME].notna().any():
            return bool(rows[OTHER_SCHEME].any())
        return rows.policy.iloc[0] in self.vocabulary.other_schemes

    def _splits(self, keys: list[str], name: str) -> bool:
        """Whether the series that `keys` make must be split by this column too."""
        rows = self.rows
        if name == "users" and self._swept in USER_LISTS:  # the one is counted from the other
            return False
        if _most_values(rows, [*keys, "_step"], name) > 1:
            return True
        if name in ACCURACY or _most_values(rows, keys, name) == 1:
            return False
        # It changes along the axis. Only a parameter with a new value at each place is a part of x, as the
        # weights are of the number of users.
        return name in MEANING or _most_values(rows, [*keys, name], "_step") > 1

    def order_points(self, rows: pd.DataFrame, values: pd.Series) -> pd.Series:
        """The `values` of `along` that are present, in the order in which a line joins them."""
        return values.loc[rows.sort_values("_step")["_place"].unique()].dropna()

    def along(self, rows: pd.DataFrame, columns: list[str], how: str) -> pd.Series:
        """The "mean", "min" or "max" of some columns at each place; missing where they are."""
        by_row = getattr(rows.reindex(columns=columns).astype(float), how)(axis=1)
        return by_row.groupby(rows["_place"]).agg(how).reindex(self.places)


def field_name(column: str) -> str:
    """The inverse of `column_of`."""
    field = column.removeprefix(OWN_PREFIX)
    return field if column_of(field) == column else column


def _parameters(rows: pd.DataFrame) -> list[str]:
    """The columns that may be x, the likeliest first. Those of a user's model stand before `policy`."""
    budgets = [name for name in map(str, rows.columns) if name.startswith(AT_MOST)]
    known = [name for name in dict.fromkeys([*USUAL_AXES, *PARAMETERS]) if name in rows]
    if known and DIGEST not in rows:
        return [*budgets, *known]
    columns = list(rows.columns)
    first = columns.index("system") if "system" in columns else 0
    own = [name for name in columns[first : columns.index("policy")] if not is_table_column(str(name))]
    return list(dict.fromkeys([*budgets, *own, *known]))


def _rank_values(column: pd.Series) -> NDArray:
    """An integer for each value: in ascending order for numbers, and in the table's order otherwise."""
    return pd.factorize(column, sort=pd.api.types.is_numeric_dtype(column), use_na_sentinel=False)[0]


def _most_values(rows: pd.DataFrame, keys: list[str], column: str) -> int:
    """The most values that `column` takes among rows that agree in `keys`."""
    return int(rows.groupby(keys, dropna=False)[column].nunique(dropna=False).max())


def _vocabulary(rows: pd.DataFrame) -> Vocabulary:
    """That of the table's one built-in system, or else the general one."""
    systems = rows["system"].unique() if "system" in rows and DIGEST not in rows else []
    return NETWORKS[systems[0]].vocabulary if len(systems) == 1 and systems[0] in NETWORKS else Vocabulary()


def _prepare_rows(rows: pd.DataFrame, x: str | None, y: str) -> pd.DataFrame:
    """With the columns that plots rely on: users, method, seed, and how each figure was found."""
    for listed in USER_LISTS:
        if listed in rows and "users" not in rows:
            rows = rows.assign(users=rows[listed].astype(str).str.count(",") + 1)
    for name in filter(None, ("policy", x, y)):
        if name not in rows:
            raise unknown("column", name, map(str, rows.columns))
    if rows[y].isna().all():
        raise InputError(f"No row of the table has a value for {y}; see its error column.")
    for name in rows.columns:
        if (name == y and name not in FLAGS) or NUMERIC_COLUMN.fullmatch(str(name)):
            _check_numbers(rows[name])
            rows = rows.assign(**{name: pd.to_numeric(rows[name])})
    extra = rows.reindex(columns=["method", "seed", *FLAGS])
    flags = {name: _parse_flags(extra[name]) for name in FLAGS}
    extra = extra.assign(**flags, method=extra["method"].astype("string").fillna("").str.strip().str.lower())
    for name, default in (OVER_BUDGET, False), (UPPER_PROVEN, True), ("link_level", False):
        extra[name] = extra[name].fillna(default).astype(bool)
    how = np.select([extra["link_level"], extra.seed.notna()], [ON_THE_LINK, "simulated"], "")
    return rows.assign(**extra, _how=how).dropna(subset=y).reset_index(drop=True)


def _parse_flags(column: pd.Series) -> pd.Series:
    """A column of true and false as nullable booleans, which are missing where a cell is empty."""
    texts = column.astype("string").fillna("").str.strip()
    flags = texts.str.lower().map(FLAG_VALUES).astype("boolean")
    _check_values(texts, flags.notna() | (texts == ""), "TRUE or FALSE")
    return flags


def _check_values(column: pd.Series, is_valid: pd.Series, expected: str) -> None:
    for value in column[~is_valid].head(1):
        raise InputError(f"The column {column.name} has the value {value!r}, but must hold {expected}.")


def _check_numbers(column: pd.Series) -> None:
    is_valid = column.isna() | pd.to_numeric(column, errors="coerce").notna()
    _check_values(column, is_valid, "numbers, with a point as the decimal mark")


def _text(value: object) -> str:
    if pd.isna(value) is True:
        return "none"
    return f"{value:.10g}" if isinstance(value, float) else str(value)
