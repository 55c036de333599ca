"""Stores a kernel's machine code on disk. A missing, corrupt or unwritable entry costs only a compilation.

numba's own cache raises on a corrupt file or a failed write. It also numbers a function's signatures in a
shared index without a lock, so two processes can pair one signature with the machine code of another.
Here each signature has one self-contained file, which is written atomically and carries a checksum.
"""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

ENTRY_SUFFIX = ".kernel"
CHECKSUM_BYTES = hashlib.sha256().digest_size
NAME_DIGEST_LENGTH = 16


class KernelCache(NullCache):
    """The cache of a numba dispatcher. `directory` must be specific to the source code of `function`."""

    def __init__(self, function: Callable[..., Any], directory: Path) -> None:
        self._function, self._directory = function, directory

    @property
    def cache_path(self) -> str:
        return str(self._directory)

    def load_overload(self, signature: Any, target_context: Any) -> CompileResult | None:
        """Return the cached compilation for `signature`, or None to have numba compile it."""
        target_context.refresh()
        try:
            content = self._build_path(signature, target_context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(payload).digest():
            return None
        try:
            stored_signature, state = pickle.loads(payload)
        except (ImportError, AttributeError):  # an argument's class is not importable in this process
            return None
        # Named tuples of different modules can have the same repr, and therefore the same path.
        return CompileResult._rebuild(target_context, *state) if stored_signature == signature else None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Write the entry for `signature`, unless its code holds addresses that are valid only here."""
        if result.library.has_dynamic_globals or result.lifted:
            return
        payload = dumps((signature, result._reduce()))
        path = self._build_path(signature, result.codegen)
        temporary_path = path.with_name(f"{uuid.uuid4().hex}.tmp")
        with suppress(OSError):
            self._directory.mkdir(parents=True, exist_ok=True)
            try:
                temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
                temporary_path.replace(path)
            finally:
                temporary_path.unlink(missing_ok=True)

    def _build_path(self, signature: Any, codegen: Any) -> Path:
        """Name the entry after everything but the source code that determines the machine code."""
        function = self._function
        location = function.__module__, function.__qualname__, function.__code__.co_firstlineno
        platform = sys.implementation.cache_tag, getattr(sys, "abiflags", ""), codegen.magic_tuple()
        closure_values = [cell.cell_contents for cell in function.__closure__ or ()]
        digest = hashlib.sha256(repr((location, platform, signature)).encode() + dumps(closure_values))
        return (
            self._directory / f"{function.__name__}-{digest.hexdigest()[:NAME_DIGEST_LENGTH]}{ENTRY_SUFFIX}"
        )
