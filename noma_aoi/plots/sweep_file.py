"""Reads a sweep's folder, or its table as a sweep or a spreadsheet saved it."""

import io
import re
import unicodedata
from contextlib import suppress
from dataclasses import MISSING
from pathlib import Path

import numpy as np
import pandas as pd

from noma_aoi.core.errors import InputError, unknown
from noma_aoi.study.store import Store
from noma_aoi.study.table import AT_MOST, COLUMNS, DIGEST
from noma_aoi.systems import NETWORKS, network_class

PARAMETERS = {each.name: each for name in NETWORKS for each in network_class(name).declared()}
SHARES = [each.vocabulary.shares for each in NETWORKS.values() if each.vocabulary.shares]
NUMBERED = re.compile(rf"({'|'.join(['per_user', *(each.name for each in SHARES)])})_\d+")
# The header is the first line with a cell "policy". What stands beside that cell separates the columns.
HEADER = re.compile(r'^(?:.*([,;\t]))?[" ]*policy[" ]*(?:([,;\t]).*)?$', re.IGNORECASE | re.MULTILINE)
FORMULA_ESCAPE = r"^'(?=\s*[-+=@])"  # the apostrophe that `inert` writes


def read_sweep(path: Path) -> pd.DataFrame:
    """A folder is read from its cases, since a killed sweep leaves results.csv behind them."""
    if path.is_dir():
        if (store := Store(path)).has_cases():
            return store.table()
        path = path / "results.csv"
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        rows = _parsed(unicodedata.normalize("NFKC", path.read_text("utf-8-sig")))
        _check_cells(rows)
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None
    except ValueError as error:
        raise InputError(f"{path} is not a CSV table in UTF-8: {error}") from None
    return rows


def _parsed(text: str) -> pd.DataFrame:
    header = HEADER.search(text)
    if header is None:
        raise InputError("no column is called policy, so it is not a sweep's table.")
    separator = header[1] or header[2] or ","
    rows = pd.read_csv(
        io.StringIO(text[header.start() :]),
        sep=separator,
        skipinitialspace=True,
        dtype=str,
        keep_default_na=False,
        index_col=False,
    )
    rows = rows.rename(columns=_column_name)
    if not rows.columns.is_unique:
        raise InputError(f"two columns are called {rows.columns[rows.columns.duplicated()][0]}.")
    rows = rows.map(str.strip, na_action="ignore")
    rows = rows.replace(FORMULA_ESCAPE, "", regex=True)
    rows = rows.mask(rows.isin(["", "nan"])).dropna(how="all")
    lists = [name for name, parameter in PARAMETERS.items() if not parameter.metadata["scalar"]]
    for name in rows.columns.difference(["policy", DIGEST, *lists]):
        # Where semicolons separate the columns, a comma is the decimal mark.
        cells = rows[name].replace(",", ".", regex=True) if separator == ";" else rows[name]
        with suppress(ValueError):
            rows[name] = pd.to_numeric(cells)
    if "system" in rows and DIGEST not in rows:  # a model of the user's keeps its name
        rows["system"] = rows["system"].astype("string").str.lower()
    return rows


def _column_name(name: str) -> str:
    """A sweep's own name for "SNR dB" and the like. A column that the user added keeps its name."""
    plain = re.sub(r"[ -]+", "_", name.strip().lower())
    is_ours = plain in COLUMNS or plain in PARAMETERS or NUMBERED.fullmatch(plain)
    is_reformatted_budget = plain.startswith(AT_MOST) and not name.strip().startswith(AT_MOST)
    return plain if is_ours or is_reformatted_budget else name.strip()


def _check_cells(rows: pd.DataFrame) -> None:
    """A stray row or cell would otherwise be drawn as a series, or turn the axis into one of names."""
    if rows["policy"].isna().any():
        raise InputError(f"row {rows['policy'].isna().argmax() + 1} below the header has no policy.")
    systems = rows["system"].dropna().unique() if "system" in rows else []
    for system in systems:
        if system not in NETWORKS and DIGEST in rows:
            continue
        if system not in NETWORKS:
            raise unknown("system", system, NETWORKS)
        own = rows[rows["system"] == system]
        for parameter in network_class(system).declared():
            is_number = parameter.default is MISSING or type(parameter.default) in (int, float)
            if parameter.metadata["scalar"] and is_number and parameter.name in own:
                cells = own[parameter.name]
                faulty = cells[~np.isfinite(pd.to_numeric(cells, errors="coerce"))]
                if len(faulty):
                    raise InputError(
                        f"row {faulty.index[0] + 1} below the header has {str(faulty.iloc[0])!r} as its "
                        f"{parameter.name}, where a number belongs."
                    )
