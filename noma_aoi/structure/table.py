"""A policy as a table of states and actions, for use outside Python."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import pandas as pd

from aoi_solvers.ages.chain import NotExactlySolvable
from noma_aoi.core.columns import MAX_ROWS
from noma_aoi.core.controller_columns import NEXT_COUNTER
from noma_aoi.core.errors import InputError
from noma_aoi.core.keywords import suggesting
from noma_aoi.core.parameters import optional, whole
from noma_aoi.core.policy_checks import repeatable
from noma_aoi.core.results import Solution
from noma_aoi.core.system import AnyPolicy, Network
from noma_aoi.core.writing import FileKind, PathLike, atomic, column_names, inert
from noma_aoi.structure.views import given_policy, network_of, policy_of, view_of
from noma_aoi.systems import NETWORKS


def _is_policy_table(path: Path) -> bool:
    """It has ranges of ages or, if the policy ignores the ages, the columns that its system then writes."""
    names, marks = set(column_names(path)), [each.vocabulary.ageless_columns for each in NETWORKS.values()]
    return "age_1_to" in names or any(mark and names.issuperset(mark) for mark in marks)


POLICY_TABLE = FileKind("a policy's table", _is_policy_table)
COUNTER_TABLE = FileKind("a controller's table of counters", lambda path: NEXT_COUNTER in column_names(path))


@suggesting
def policy_table(
    policy: AnyPolicy, net: Network | Solution | None = None, *, max_age: int | None = None
) -> pd.DataFrame:
    """List a policy: the state's columns and then the action's. Adjacent ages with one action share a row.

    A solution's table has the solution's `aoi` only if `tracks_true_ages` is True. Otherwise its cost is
    `table_estimate`, and `write_controller_tables` gives the policy that achieves `aoi`.

    Parameters
    ----------
    policy : Solution, Agent, str or callable
        Anything that `validate` takes, but for a policy with memory or a random function.
    net : Network or Solution, optional
        Needed for a function or a baseline's name.
    max_age : int, optional
        Ask the policy at each age up to this, in slots, which then stands for all older ages. By default
        a solved policy is listed whole, on its own grid, and any other up to the `age_cap` or 8.

    Returns
    -------
    pandas.DataFrame
        A row holds for the ages from `age_i` to `age_i_to`, which is empty where there is no end. A
        randomised policy has a row for each action that it may take, with its `chance`.

    Examples
    --------
    >>> import noma_aoi as na
    >>> net = na.HarqNetwork(snr_db=10, distances=(1.5, 3), max_rounds=1)
    >>> table = na.policy_table("max-weight", net, max_age=2)
    >>> table[["age_1", "age_2", "power_1", "power_2"]]
       age_1  age_2  power_1  power_2
    0      1      1        4       16
    1      1      2        3       17
    2      2      1        5       15
    3      2      2        4       16
    """
    return pd.concat(_parts(policy, net, max_age), ignore_index=True)


@suggesting
def write_policy_table(
    policy: AnyPolicy, path: PathLike, net: Network | Solution | None = None, *, max_age: int | None = None
) -> int:
    """Write `policy_table` as CSV, atomically and a part at a time.

    Text that a spreadsheet would run as a formula, such as "=1+1" or "-3 dB", gets an apostrophe in front.

    Parameters
    ----------
    policy, net, max_age
        As for `policy_table`.
    path : str or Path
        The file to write. It replaces only another policy's table.

    Returns
    -------
    int
        The number of rows.

    Examples
    --------
    >>> import tempfile
    >>> import noma_aoi as na
    >>> net = na.HarqNetwork(snr_db=10, distances=(1.5, 3), max_rounds=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     na.write_policy_table("max-weight", f"{folder}/policy.csv", net, max_age=5)
    15
    """
    with atomic(path, POLICY_TABLE) as file:
        return _write_csv(_parts(policy, net, max_age), file)


@suggesting
def write_controller_tables(
    policy: AnyPolicy, actions_path: PathLike, counters_path: PathLike
) -> tuple[int, int]:
    """Write the controller that achieves a solution's `upper` as two CSV files, for use outside Python.

    Neither file is replaced until both are complete. docs/how-to/controller.md describes the columns.

    Parameters
    ----------
    policy : Solution, its policy, or a saved file
        It must have counters. Any other is a function of the state, which `write_policy_table` writes.
    actions_path : str or Path
        The file for the actions. It replaces only another policy's table.
    counters_path : str or Path
        The file for the counters' transitions. It replaces only another such file.

    Returns
    -------
    pair of int
        The number of rows in each file.

    Examples
    --------
    >>> import tempfile
    >>> import noma_aoi as na
    >>> best = na.solve(na.HarqNetwork(snr_db=10, distances=(1.5, 3)))
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     row_counts = na.write_controller_tables(best, f"{directory}/a.csv", f"{directory}/c.csv")
    """
    if Path(actions_path).resolve() == Path(counters_path).resolve():
        raise InputError(f"The actions and the counters need two files, but both paths are {actions_path}.")
    policy = given_policy(policy, None)
    tables = policy_of(network_of(policy, None), policy, None).tabulate_controller()
    with atomic(actions_path, POLICY_TABLE) as actions, atomic(counters_path, COUNTER_TABLE) as counters:
        row_counts = (
            _write_csv(tables.list_action_rows(), actions),
            _write_csv(tables.list_counter_rows(), counters),
        )
        actions.flush()  # so that a full disk is an error before the counters' file is replaced
    return row_counts


def _write_csv(parts: Iterable[pd.DataFrame], file: IO[bytes]) -> int:
    """Returns the number of rows."""
    row_count = 0
    for part in parts:
        _with_inert_text(part).to_csv(file, header=not row_count, index=False, lineterminator="\n")
        row_count += len(part)
    return row_count


def _parts(policy: AnyPolicy, net: Network | Solution | None, max_age: int | None) -> Iterator[pd.DataFrame]:
    view, max_age = view_of(policy, net), optional(whole(1, MAX_ROWS))("max_age", max_age)
    try:
        if function := getattr(view.policy, "function", None):
            view = view_of(repeatable(function), view.net)
        yield from view.table(max_age)
    except NotExactlySolvable:
        raise InputError("This policy has a memory or is random, so no table can describe it.") from None


def _with_inert_text(part: pd.DataFrame) -> pd.DataFrame:
    for name in part.select_dtypes(exclude=["number", "bool"]):
        part[name] = pd.Series(
            [inert(cell) if isinstance(cell, str) else cell for cell in part[name]], dtype=object
        )
    return part
