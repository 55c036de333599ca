"""MATLAB's .mat files."""

import re
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.io import savemat, whosmat
from scipy.io.matlab import MatReadError

from noma_aoi.core.transliteration import transliterate
from noma_aoi.core.writing import FileKind, PathLike, atomic

LONGEST_NAME = 63  # of a variable


def mat_kind(name: str, variables: set[str]) -> FileKind:
    """The .mat files that hold all these variables."""

    def recognises(path: Path) -> bool:
        try:
            return variables <= {variable for variable, _, _ in whosmat(path, appendmat=False)}
        except (MatReadError, NotImplementedError, ValueError, TypeError, IndexError, OSError, zlib.error):
            return False

    return FileKind(name, recognises)


def write_mat(
    path: PathLike, kind: FileKind, variables: Mapping[str, NDArray | str], vectors: str = "row"
) -> None:
    """Write each variable, with one-dimensional `vectors` as a "row" or a "column"."""
    converted: dict[str, NDArray | str] = {}
    for name, value in variables.items():
        converted[_variable_name(name, converted)] = _for_matlab(value)
    with atomic(path, kind) as file:
        savemat(file, converted, oned_as=vectors, long_field_names=True, do_compression=True)


def _variable_name(name: str, taken: Collection[str]) -> str:
    """A name that MATLAB accepts, for one that a user chose: "tx power" becomes tx_power."""
    plain = re.sub(r"\W", "_", transliterate(name), flags=re.ASCII)
    plain = plain if plain[:1].isalpha() else f"x{plain}"
    found, copies = plain[:LONGEST_NAME], 1
    while found in taken:
        copies += 1
        found = f"{plain[: LONGEST_NAME - len(str(copies)) - 1]}_{copies}"
    return found


def _for_matlab(value: NDArray | str) -> NDArray | str:
    """Whole numbers become doubles, or MATLAB would round every result. Texts become a cell, unpadded."""
    if isinstance(value, np.ndarray) and np.issubdtype(value.dtype, np.integer):
        return value.astype(float)
    if isinstance(value, np.ndarray) and np.issubdtype(value.dtype, np.str_):
        return value.astype(object)
    return value
