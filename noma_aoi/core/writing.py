"""The one way in which files are written, whole or not at all and never over something else.

Imports nothing heavy.
"""

import os
import re
import secrets
import shutil
import stat
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, NamedTuple

from noma_aoi.core.errors import InputError

PathLike = str | os.PathLike[str]

HEAD_BYTES = 2**16  # enough for the header of a table with thousands of columns
# Windows cannot replace a file that is open. A virus scanner or another sweep lets go within a second.
REPLACE_ATTEMPTS = 5
REPLACE_PAUSE_SECONDS = 0.2

_inputs = ContextVar[tuple[Path, ...]]("inputs", default=())


class FileKind(NamedTuple):
    """Something that this package writes. A file is replaced only by another of its own kind."""

    name: str  # for messages, such as "a saved solution"
    recognises: Callable[[Path], bool]  # from the contents of an existing file


@contextmanager
def protecting(inputs: Iterable[PathLike]) -> Iterator[None]:
    """Within this block, no writer replaces one of `inputs`."""
    token = _inputs.set((*_inputs.get(), *map(Path, inputs)))
    try:
        yield
    finally:
        _inputs.reset(token)


def check_writable(path: PathLike, kind: FileKind | None = None) -> Path:
    """Fail now, and not after a long computation, if a file of this kind must not be written to `path`."""
    path = Path(path)
    folder = path.resolve().parent
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: the folder {path.parent} is read-only.")
    if reason := reason_to_keep(path, kind):
        raise InputError(f"Refusing to overwrite {path}: {reason}. Choose another name, or move it away.")
    return path


def reason_to_keep(path: Path, kind: FileKind | None) -> str:
    """Why a file of this kind must not replace what is at `path`, or "" if it may."""
    if not path.exists():
        return ""
    if not path.is_file():
        return "it is a folder" if path.is_dir() else "it is not an ordinary file"
    if any(each.exists() and each.samefile(path) for each in _inputs.get()):
        return "it is an input of this command"
    status = path.stat()
    if not (status.st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):  # root passes the second test
        return "it is read-only"
    if kind and status.st_size > 0 and not kind.recognises(path):
        return f"it is not {kind.name}"
    return ""


@contextmanager
def atomic(path: PathLike, kind: FileKind | None = None) -> Iterator[IO[bytes]]:
    """A binary file that replaces `path` only once it is whole. `check_writable` guards it.

    Every name that a user chose needs a `kind`. Without one, the contents of an old file are not looked at.
    """
    target = check_writable(path, kind).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(draft, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        _replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _replace(draft: Path, target: Path) -> None:
    for _ in range(REPLACE_ATTEMPTS):
        try:
            return os.replace(draft, target)
        except PermissionError:
            time.sleep(REPLACE_PAUSE_SECONDS)
    raise InputError(f"Cannot replace {target}. If another program has it open, close it there.")


def head(path: Path) -> bytes:
    """The start of a file, by which its kind is told."""
    with open(path, "rb") as file:
        return file.read(HEAD_BYTES)


def column_names(path: Path) -> list[str]:
    """The words in the first line of a table, also after a spreadsheet has saved it."""
    first_line = head(path).partition(b"\n")[0]
    return re.findall(r"[\w.]+", first_line.decode("utf-8-sig", "replace"))


def names_saved_file(policy: object, folder: Path = Path()) -> bool:
    """Whether a policy is given as a file in `folder`, with any name, and not as a baseline or an object."""
    if not isinstance(policy, str):
        return isinstance(policy, os.PathLike)
    looks_like_path = policy.lower().endswith(".npz") or os.path.basename(policy) != policy
    return looks_like_path or zipfile.is_zipfile(folder / policy)


def inert(text: str) -> str:
    """`text` as a cell that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
