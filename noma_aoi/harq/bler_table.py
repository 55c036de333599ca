"""A user's own error curve, from a file, columns, arrays or a function, as one checked table."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noma_aoi.core.errors import InputError
from noma_aoi.harq.bler_file import FROM_COUNTS, read_columns

Table = tuple[tuple[float, ...], tuple[float, ...]]  # SINRs in dB, rising, and their BLERs

LOWEST_DB, HIGHEST_DB = -60.0, 75.0  # the SINRs that the integration over fades covers
SAMPLED_DB = np.arange(-4000, 7001) / 100  # where a function is tabulated
STEP_DB = 1e-9  # the width of a jump
DIGITISED_ONE = 1.05  # a rate up to this is a 1 that was read off a plot
FEWEST_BLOCKS = 100  # that a simulated row is taken to rest on
NOISE_LIMIT = 4.0  # standard deviations by which a simulated rate may exceed an earlier one


def as_table(source: Any) -> Table:
    """The table for a path, named columns, a pair of arrays (SINRs in dB, BLERs), or a function of dB."""
    if isinstance(source, str | PathLike):
        columns = _parsed(_file_text(Path(source)), f"the BLER table {source}")
    elif hasattr(source, "keys") or hasattr(source, "columns") or _get_field_names(source):
        columns = _parsed(_format_columns(source), "bler_table")
    else:
        columns = _checked(_sampled(source) if callable(source) else _stack_columns(source))
    return tuple(columns[0].tolist()), tuple(columns[1].tolist())


def _file_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"The BLER table {path} cannot be read as UTF-8 text ({error}).") from None


def _get_field_names(source: Any) -> tuple[str, ...]:
    """The names of the fields of a structured array, and none for anything else."""
    return getattr(getattr(source, "dtype", None), "names", None) or ()


def _format_columns(source: Any) -> str:
    """Named columns as CSV, so that their names mean what they do in a file."""
    import pandas as pd

    if isinstance(source, Mapping):  # loadmat gives matrices, and adds keys such as __header__
        source = {name: _squeeze(values) for name, values in source.items() if not str(name).startswith("__")}
    try:
        frame = pd.DataFrame(source)
    except ValueError as error:
        raise InputError(f"bler_table must have columns of equal length ({error}).") from None
    has_index = any(frame.index.names)
    if frame.shape[1] == 1 and not has_index:
        if isinstance(frame.index, pd.RangeIndex) and frame.index.equals(pd.RangeIndex(len(frame))):
            raise InputError(
                "bler_table has one column and the default index 0, 1, 2, ... Give it the SINRs in dB as "
                'its index, or name this index with rename_axis("SINR") if it holds them.'
            )
        has_index = True
    header = [name if isinstance(name, str) else "" for name in frame.columns]
    return frame.to_csv(header=header, index=has_index)


def _squeeze(values: Any) -> Any:
    """A MATLAB row or column vector as a one-dimensional array, and a 1-by-1 matrix as a scalar."""
    return values.squeeze()[()] if type(values) is np.ndarray else values


def _parsed(text: str, origin: str) -> NDArray:
    try:
        columns = _checked(read_columns(text))
        _check_one_curve(*columns)
    except InputError as error:
        raise InputError(f"In {origin}: {error}") from None
    return columns


def _stack_columns(source: Any) -> NDArray:
    try:
        columns = np.array([np.atleast_1d(np.squeeze(np.asarray(column))) for column in source], float)
    except (TypeError, ValueError):
        columns = np.empty(0)
    if columns.ndim != 2 or 2 not in columns.shape:
        has_three_columns = columns.ndim == 2 and 3 in columns.shape
        raise InputError(
            "bler_table must be a file, a pair (SINRs in dB, BLERs) of equal length, or a function of dB."
            + (f" Its three columns may hold counts. {FROM_COUNTS}" if has_three_columns else "")
        )
    return columns if len(columns) == 2 else columns.T


def _sampled(function: Callable[[float], float]) -> NDArray:
    """The function every 0.01 dB, without its flat ends. Two more rows keep it from being continued."""
    rates = np.array([function(decibels) for decibels in SAMPLED_DB], float).reshape(-1)
    first = max(int(np.argmax(rates != 1)) - 1, 0)
    last = np.flatnonzero(rates != rates[-1]).max(initial=first) + 2
    rows = list(zip(SAMPLED_DB[first:last], rates[first:last], strict=True))
    if rates[0] < 1:
        rows.append((SAMPLED_DB[0] - STEP_DB, 1.0))
    if rates[-1] > 0:
        rows.append((HIGHEST_DB, rates[-1]))
    return np.array(rows).T


def _checked(columns: NDArray) -> NDArray:
    if not np.isfinite(columns).all():
        raise InputError("A BLER table must hold finite numbers only.")
    for decibel, rate in columns.T[(columns[1] < 0) | (columns[1] > DIGITISED_ONE)][:1]:
        raise InputError(
            f"The BLER at {decibel:g} dB is {rate:g}, outside 0 to 1. "
            "SINR in dB comes first and BLER second, as a fraction or marked with %."
            + ("" if (columns[1] % 1).any() or rate < 0 else f" These may be counts. {FROM_COUNTS}")
        )
    decibels, rates = columns = np.unique([columns[0], np.minimum(columns[1], 1)], axis=1)
    for row in np.flatnonzero(np.diff(decibels) == 0)[:1]:
        raise InputError(
            f"{decibels[row]:g} dB has two BLERs, {rates[row]:g} and {rates[row + 1]:g}: keep one curve."
        )
    if len(rates) < 2 or rates[-1] > rates[0] or rates.min() == rates[0]:
        raise InputError("A BLER table needs at least two rows, and a BLER that falls as the SINR rises.")
    if decibels[0] < LOWEST_DB or decibels[-1] > HIGHEST_DB:
        raise InputError(
            f"SINRs must be in dB, from {LOWEST_DB:g} to {HIGHEST_DB:g}, "
            f"but run from {decibels[0]:g} to {decibels[-1]:g}."
        )
    return columns


def _check_one_curve(decibels: NDArray, rates: NDArray) -> None:
    """Refuse a rise that Monte Carlo noise cannot explain.

    The arcsine of the root of a rate over n blocks has variance 1 / (4 n), and a rate p takes 1 / p blocks.
    """
    lowest = np.minimum.accumulate(rates)
    one_error = np.where(lowest > 0, np.minimum(lowest, 1 / FEWEST_BLOCKS), 1 / FEWEST_BLOCKS)  # 1 / n
    rises = np.arcsin(np.sqrt(rates)) - np.arcsin(np.sqrt(lowest))
    for row in np.flatnonzero(rises > NOISE_LIMIT * np.sqrt(one_error / 2))[:1]:
        raise InputError(
            f"the BLER rises from {lowest[row]:g} to {rates[row]:g} at {decibels[row]:g} dB, which is more "
            "than noise, so it seems to hold several curves. Keep one code's rows."
        )
