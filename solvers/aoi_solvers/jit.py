"""The one way in which this project compiles code with numba.

numba's own cache lies inside the package, where it outlives an uninstall, and it does not notice a change
to a function that another file calls. So machine code is kept in the user's cache folder, under a digest
of the kernel's source file and of every file of this project that it imports, directly or not.
"""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable
from platformdirs import user_cache_dir

from aoi_solvers.kernel_cache import ENTRY_SUFFIX, KernelCache

U = np.uint64  # numba tests signed indices for wrap-around, which slows inner loops

# Fused multiply-add only: full fastmath would break comparisons with inf and NaN.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_IMPORT = re.compile(r"^from (\.+|(?=noma_aoi|aoi_solvers))([\w.]*) import ([\w, ]*)", re.MULTILINE)
_SETTINGS: Any = numba.config


def jit(function: Callable[..., Any] | None = None, /, allocates: bool = True, **options: Any) -> Any:
    """Compile on the first call, and cache the machine code if the cache directory can be written.

    A function that `allocates` no array is compiled without reference counts, which is faster.
    """

    def compile_(function: Callable[..., Any]) -> Any:
        chosen: dict[str, Any] = _OPTIONS | options | {"nogil": True, "_nrt": allocates}
        kernel: Any = numba.njit(function, **chosen)
        if not _SETTINGS.DISABLE_JIT:
            kernel._cache = KernelCache(function, _get_cache_directory(Path(function.__code__.co_filename)))
        return kernel

    return compile_(function) if function else compile_


def inlined(function: Callable[..., Any]) -> Any:
    """Make a helper that allocates no array part of each kernel that calls it.

    It compiles faster than with `jit`, since it gets no entry from Python. There it stays a plain function.
    """
    return register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function)


def has_empty_cache(module: ModuleType) -> bool:
    """Whether a module's kernels can be cached, and none has been yet."""
    if _SETTINGS.DISABLE_JIT:
        return False
    directory = _get_cache_directory(Path(str(module.__file__)))
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(directory, os.W_OK) and not any(directory.glob(f"*{ENTRY_SUFFIX}"))


@cache
def _get_cache_directory(source: Path) -> Path:
    digest = hashlib.sha256(f"{numba.__version__} {_SETTINGS.BOUNDSCHECK}".encode())
    files = [source]
    for file in files:
        digest.update(_text(file).encode())
        files += [each for each in _imports(file) if each not in files]
    return Path(_SETTINGS.CACHE_DIR or user_cache_dir("noma-aoi")) / digest.hexdigest()[:16]


@cache
def _text(file: Path) -> str:
    return file.read_text("utf-8")


@cache
def _imports(file: Path) -> list[Path]:
    """The files of this project that `file` imports at its top level."""
    found = []
    for dots, module, names in _IMPORT.findall(_text(file)):
        parts = module.split(".")
        root = file.parents[len(dots) - 1] if dots else _packages_folder(parts[0])
        place = root.joinpath(*parts)
        if place.is_dir():
            found += [place / f"{name}.py" for name in names.split(", ")]
        else:
            found.append(place.with_suffix(".py"))
    return [each for each in dict.fromkeys(found) if each.is_file()]


@cache
def _packages_folder(package: str) -> Path:
    spec = find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parents[1]
