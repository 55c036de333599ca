"""Solving in forked processes and in threads, and the cache of machine code."""

import os
import subprocess
import sys

import pytest

SOLVING = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numba
import noma_aoi as na

def optimum(snr_db):
    return na.solve(na.HarqNetwork(snr_db=snr_db), 0.01).upper, na.solve(na.SgfNetwork(ladders=(2, 1))).upper

alone = [optimum(16), optimum(17)]
with ThreadPoolExecutor(2) as pool:
    assert list(pool.map(optimum, [16, 17])) == alone
if "fork" in multiprocessing.get_all_start_methods():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(optimum, [16, 17]) == alone
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        assert list(pool.map(optimum, [16, 17])) == alone
try:
    numba.threading_layer()
except ValueError:
    print("numba's threads were never started")
"""


def python(*arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("layer", ["omp", "workqueue", "tbb"])
def test_solving_works_in_threads_and_forked_pools(layer):
    assert "never started" in python("-c", SOLVING, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="2")


def test_a_change_to_a_kernel_reaches_its_callers_in_other_files(tmp_path):
    package, header = tmp_path / "kernels", "from aoi_solvers.jit import jit\n"
    package.mkdir()
    caller = "from .inner import inner\n@jit\ndef outer():\n    return inner()\nprint(outer())"
    (package / "outer.py").write_text(header + caller, "utf-8")
    variables = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    for value in "1", "2":
        (package / "inner.py").write_text(f"{header}@jit\ndef inner():\n    return {value}", "utf-8")
        code = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import kernels.outer"
        assert python("-c", code, **variables) == value
    assert len(list((tmp_path / "cache").rglob("*.kernel"))) == 4
    assert sorted(path.name for path in package.iterdir()) == ["inner.py", "outer.py"]
