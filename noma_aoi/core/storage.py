"""The archive format: arrays and a JSON header in one .npz file, without pickle."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noma_aoi.core.errors import InputError
from noma_aoi.core.migrations import migrated
from noma_aoi.core.writing import FileKind, PathLike, atomic

# What reading a broken or foreign file can raise.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, NotImplementedError)

FORMAT_VERSION = 2


def archive_kind(kind: str) -> FileKind:
    """The archives that hold a "solution", an "agent" or "matrices"."""

    def recognises(path: Path) -> bool:
        try:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return bool(json.loads(str(archive["header"]))["kind"] == kind)
        except DAMAGE:
            return False

    return FileKind(f"a saved {kind} file", recognises)


def write_archive(
    path: PathLike, kind: str, header: Mapping[str, Any], arrays: Mapping[str, NDArray]
) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, "kind": kind, **header})
    with (
        atomic(path, archive_kind(kind)) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in {"header": np.array(text), **arrays}.items():
            is_noise = np.asarray(array).dtype == np.float32  # values and weights, which barely compress
            archive.compression = zipfile.ZIP_STORED if is_noise else zipfile.ZIP_DEFLATED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_archive(path: PathLike) -> tuple[dict[str, Any], dict[str, NDArray]]:
    """The header, whose "kind" says what was saved, and the arrays."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(str(arrays.pop("header")))
        version, _ = int(header["format_version"]), header["kind"]
        header = migrated(header, version)
    except DAMAGE as error:
        raise InputError(
            f"{path} is truncated, damaged, or not an .npz archive of noma-aoi ({error})."
        ) from None
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, from a newer noma-aoi: upgrade to read it.")
    return header, arrays
