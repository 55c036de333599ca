"""A corrupt, unwritable or concurrently written compile cache costs only a compilation."""

import errno
import shutil
from pathlib import Path

import numba
import pytest

from aoi_solvers import jit


def double_value(value):
    return 2 * value


@pytest.fixture
def use_cache_root(monkeypatch):
    def set_root(path):
        monkeypatch.setattr(numba.config, "CACHE_DIR", str(path))
        jit._get_cache_directory.cache_clear()

    yield set_root
    jit._get_cache_directory.cache_clear()


def call_new_dispatcher(value):
    """Return the result and whether the machine code came from the cache, as a new process would."""
    kernel = jit.jit(double_value)
    return kernel(value), bool(kernel.stats.cache_hits)


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:500] + bytes(500) + data[1000:],
    ],
    ids=["empty", "truncated", "zeroed block"],
)
def test_corrupt_entry_is_recompiled_and_replaced(corrupt, use_cache_root, tmp_path):
    use_cache_root(tmp_path)
    assert call_new_dispatcher(3) == (6, False)
    for path in list_files(tmp_path):
        path.write_bytes(corrupt(path.read_bytes()))
    assert call_new_dispatcher(3) == (6, False)
    assert call_new_dispatcher(3) == (6, True)


def test_kernel_runs_if_cache_directory_cannot_be_created(use_cache_root, tmp_path):
    (tmp_path / "file").touch()
    use_cache_root(tmp_path / "file")
    assert call_new_dispatcher(3) == (6, False)
    assert not jit.has_empty_cache(jit)


def test_full_disk_keeps_existing_entries_and_leaves_no_partial_file(use_cache_root, tmp_path, monkeypatch):
    def write_partially(path, data):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    use_cache_root(tmp_path)
    call_new_dispatcher(3)
    monkeypatch.setattr(Path, "write_bytes", write_partially)
    assert call_new_dispatcher(0.25) == (0.5, False)
    assert call_new_dispatcher(3) == (6, True)
    assert len(list_files(tmp_path)) == 1


def test_concurrent_writers_of_two_signatures_share_no_file(use_cache_root, tmp_path):
    """Each writer starts from an empty cache, and the merge overwrites any file that both wrote."""
    for name, value in {"integer": 3, "float": 0.25}.items():
        use_cache_root(tmp_path / name)
        call_new_dispatcher(value)
        shutil.copytree(tmp_path / name, tmp_path / "merged", dirs_exist_ok=True)
    use_cache_root(tmp_path / "merged")
    assert [call_new_dispatcher(3), call_new_dispatcher(0.25)] == [(6, True), (0.5, True)]


def test_entry_of_another_signature_is_ignored(use_cache_root, tmp_path):
    use_cache_root(tmp_path)
    call_new_dispatcher(3)
    (integer_entry,) = list_files(tmp_path)
    call_new_dispatcher(0.25)
    (float_entry,) = set(list_files(tmp_path)) - {integer_entry}
    shutil.copy(integer_entry, float_entry)
    assert call_new_dispatcher(0.25) == (0.5, False)
