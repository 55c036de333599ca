import os
import random
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest
from distributed import LocalCluster
from scipy.io import loadmat

import noma_aoi as na
from noma_aoi.study.choices import spread, spread_lists

NET = na.HarqNetwork(snr_db=10, distances=(1.5, 3), power_levels=8)
GRID = {"snr_db": "8:19.75:0.25"}
COMMAND = [sys.executable, "-m", "noma_aoi", "sweep", "harq", "--distances", "1.5,3", "--power-levels", "8"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    return na.sweep(NET, GRID, out=folder), folder


def start(folder, snr_db=GRID["snr_db"]):
    return subprocess.Popen([*COMMAND, "--snr-db", snr_db, "--out", folder], stdout=subprocess.DEVNULL)


def wait_for(process, folder, cases):
    while process.poll() is None and len(list(folder.glob("cases/*.json"))) < cases:
        time.sleep(0.002)


def same_tables(one, other):
    pd.testing.assert_frame_equal(*(pd.read_csv(f / "results.csv") for f in (one, other)), rtol=1e-9)
    return True


@pytest.mark.parametrize(
    "given, read, values",
    [
        ("8:12:2", spread, [8, 10, 12]),
        ("0.1:0.3:0.1,7", spread, [0.1, 0.2, 0.3, "7"]),
        ("2:-2:-2", spread, [2, 0, -2]),
        (range(2), spread, [0, 1]),
        ((1.5, 3), spread_lists, [[1.5, 3]]),
        (["1,2", (1, 3)], spread_lists, ["1,2", (1, 3)]),
    ],
)
def test_values(given, read, values):
    assert read("x", given) == values


@pytest.mark.parametrize(
    "grid, cause",
    [
        ({"snr": [1]}, "Did you mean"),
        ({"snr_db": "9:1:2"}, "not a range"),
        ({"snr_db": "0:9:1e-9"}, "limit"),
        ({"scheme": "a,b"}, "scheme"),
    ],
)
def test_a_faulty_grid_is_refused_at_once(grid, cause):
    with pytest.raises(na.InputError, match=cause):
        na.sweep(NET, grid)


def test_the_tables_hold_what_solve_gives(unbroken):
    table, folder = unbroken
    best, row = na.solve(NET), table.set_index("snr_db").loc[10]
    assert (row["lower"], row["aoi"], row["per_user_2"]) == pytest.approx(
        (best.lower, best.aoi, best.per_user[1])
    )
    assert len(table) == 48 and set(NET.parameters) < set(table)
    assert pd.read_csv(folder / "results.csv")["aoi"].tolist() == pytest.approx(table["aoi"].tolist())
    assert loadmat(folder / "results.mat")["aoi"][:, 0].tolist() == table["aoi"].tolist()


def test_policies_seeds_and_failures(tmp_path):
    policies = {
        "optimal": "optimal",
        "=mine": lambda state: ((2, 6), (0, 0)),
        "fatal": lambda state: os._exit(1),
    }
    table = na.sweep(NET, {"power_levels": [8, 2]}, policies=policies, seeds=[4], slots=2000, out=tmp_path)
    assert table["aoi"][0] == na.simulate(NET, na.solve(NET), 2000, 4).aoi and table["lower"][0] > 1
    assert table["ci_low"][1] < table["aoi"][1] < table["ci_high"][1] < 2 * table["aoi"][1]
    assert "worker died" in table["error"][2] and table["error"][3:].str.contains("No power vector").all()
    assert "'=mine" in set(pd.read_csv(tmp_path / "results.csv")["policy"])


def test_only_unchanged_cases_are_reused(tmp_path):
    def sweep(rate, **options):
        (tmp_path / "curve.csv").write_text(f"-3,1\n0,{rate}\n3,0", "utf-8")
        counts, grid = [], {"bler_table": tmp_path / "curve.csv"}
        table = na.sweep(
            NET, grid, out=tmp_path / "out", progress=lambda done, _: counts.append(done), **options
        )
        return counts[0], table["aoi"][0]

    first, again, edited, tighter = sweep(0.1), sweep(0.1), sweep(0.3), sweep(0.3, tol=1e-4)
    assert [first[0], again[0], edited[0], tighter[0]] == [0, 1, 0, 0]
    assert first[1] == again[1] < edited[1]


def test_a_killed_sweep_resumes(unbroken, tmp_path):
    for cases in sorted(random.Random(0).sample(range(1, 30), 2)):
        process = start(tmp_path)
        wait_for(process, tmp_path, cases)
        workers = psutil.Process(process.pid).children(recursive=True)
        assert workers
        process.kill()
        assert process.wait() != 0
        assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(workers, 30)[1])
    assert start(tmp_path).wait() == 0 and same_tables(tmp_path, unbroken[1])


def test_a_killed_worker_loses_nothing(unbroken, tmp_path):
    def kill_workers(done, _):
        for child in psutil.Process().children() if done == 5 else ():
            if "popen_loky" in " ".join(child.cmdline()):
                killed.append(child.kill())

    killed = []
    na.sweep(NET, GRID, out=tmp_path, progress=kill_workers)
    assert killed and same_tables(tmp_path, unbroken[1])


def test_two_sweeps_share_a_folder(unbroken, tmp_path):
    both = [start(tmp_path, snr_db) for snr_db in ("8:15:0.25", "13:19.75:0.25")]
    assert [each.wait() for each in both] == [0, 0] and same_tables(tmp_path, unbroken[1])


def test_dask_agrees_even_if_a_worker_is_killed(unbroken, tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster:
        victim = psutil.Process(cluster.workers[0].pid)
        kill = lambda done, _: done == 5 and victim.kill()  # noqa: E731
        na.sweep(NET, GRID, out=tmp_path, scheduler=cluster.scheduler_address, progress=kill)
    assert same_tables(tmp_path, unbroken[1])


def test_a_strangers_results_are_not_overwritten(tmp_path):
    (tmp_path / "results.csv").write_text("mine", "utf-8")
    with pytest.raises(na.InputError, match="another folder"):
        na.sweep(NET, out=tmp_path)


def test_a_measure_never_replaces_a_parameter():
    net = na.SgfNetwork(users=2, draws=2000)
    row = na.sweep(net, policies="greedy").iloc[0]
    assert all(row[name] == value for name, value in net.parameters.items()) and row["served"] > 2
