"""A sweep keeps within the machine's limits, and trusts only workers like itself."""

import math
import multiprocessing
import os
import threading

import numba
import pytest
from distributed import Client, LocalCluster

import noma_aoi as na
from aoi_solvers import cgroups, threads
from aoi_solvers.threads import limited_to
from noma_aoi.study import cluster, resources

NET = na.SgfNetwork(users=2, ladders=(1,))
ALWAYS_WAITING = NET.replace(period=1)
LOCAL = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sixteen cores, and control groups that a test writes."""

    def write(own, files):
        for name, text in {"own": own, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n", "utf-8")

    for name in (*resources.THREAD_VARIABLES, "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(cgroups, "MEMBERSHIP_FILE", tmp_path / "own")
    monkeypatch.setattr(cgroups, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "cpu_count", lambda: 16)
    return write


def test_the_users_limits_on_threads_stand(machine, monkeypatch):
    with limited_to(1):
        assert resources.default_workers(100, 0.01) == 1
        assert set(resources.thread_settings(1).values()) == {"1"}
    monkeypatch.setattr(resources, "thread_limit", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    settings = resources.thread_settings(2)
    assert (settings["NUMBA_NUM_THREADS"], settings["OMP_NUM_THREADS"]) == ("4", "1")


@pytest.mark.parametrize(
    "own, files",
    [
        ("0::/", {"memory.max": 2 * 10**9}),
        ("0::/job/step", {"job/memory.max": 2 * 10**9, "job/step/memory.max": "max"}),
        ("4:memory:/hidden\n1:cpu:/", {"memory/memory.limit_in_bytes": 2 * 10**9}),
    ],
)
def test_a_control_groups_memory_limit_is_kept(machine, own, files):
    assert resources.affordable_budget(4) == 4
    machine(own, files)
    assert resources.memory_limit_gb() == 2 and resources.affordable_budget(4) == 1
    assert resources.default_workers(100, 1) == 1


@pytest.mark.parametrize(
    "membership, files, expected",
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/job/step", {"job/cpu.max": "50000 100000", "job/step/cpu.max": "max 100000"}, 1),
        ("2:cpu,cpuacct:/hidden", {"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000}, 2),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 16),
    ],
)
def test_cpu_quota_limits_threads_and_workers(machine, monkeypatch, membership, files, expected):
    machine(membership, files)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 16)
    assert threads._count_available_threads() == expected
    with limited_to(threads._count_available_threads()):
        assert resources.cores() == expected
    monkeypatch.setenv("NUMBA_NUM_THREADS", "16")
    assert threads._count_available_threads() == 16


def test_slurms_memory_limit_is_kept(machine, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2048")
    assert na.sweep(NET).memory_gb[0] == 1.1


def test_a_worker_with_another_version_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "VERSION", "99.0")
    with LocalCluster(n_workers=1, **LOCAL) as dask, pytest.raises(na.InputError, match="same version"):
        na.sweep(NET, out=tmp_path, scheduler=dask.scheduler_address)
    assert not list(tmp_path.glob("cases/*"))


def test_scheduler_without_workers_times_out_and_releases_tasks(capsys):
    with LocalCluster(n_workers=0, **LOCAL) as dask, Client(dask, set_as_default=False) as client:
        for scheduler in dask.scheduler_address, dask, client:
            with pytest.raises(na.InputError, match="no workers for worker_timeout=0.2 s") as failure:
                na.sweep(NET, scheduler=scheduler, worker_timeout=0.2)
            assert "Waiting up to 0.2 s" in capsys.readouterr().err
        client.nthreads()  # a round trip through the event loop, which releases the futures
        assert failure.traceback and not client.futures  # although the traceback refers to them


def test_client_waits_for_late_worker_and_stays_open(monkeypatch):
    with LocalCluster(n_workers=0, processes=False, protocol="tcp", **LOCAL) as dask:
        scaling = threading.Timer(0.3, dask.scale, [1])
        monkeypatch.setattr(cluster, "warn", lambda message: scaling.start())
        with Client(dask, set_as_default=False) as client:
            table = na.sweep(ALWAYS_WAITING, policies="fixed:0.5", scheduler=client, worker_timeout=math.inf)
            assert table.aoi.tolist() == pytest.approx([4])
            assert client.submit(abs, -1).result() == 1
        with pytest.raises(na.InputError, match="its status is 'closed'"):
            na.sweep(NET, scheduler=client)


@pytest.mark.parametrize(
    "options, message", [({"scheduler": 8786}, "must be an address"), ({"worker_timeout": -1}, "at least 0")]
)
def test_invalid_scheduler_options_are_rejected(options, message):
    with pytest.raises(na.InputError, match=message):
        na.sweep(NET, **options)


def test_sweep_runs_inside_daemonic_pool():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for worker_count in 1, 2, None:
            options = {"policies": "fixed:0.5", "workers": worker_count}
            table = pool.apply(na.sweep, (ALWAYS_WAITING, {"users": "1:3"}), options)
            assert table.aoi.tolist() == pytest.approx([2, 4, 8])


def test_a_table_that_is_open_in_a_spreadsheet_costs_no_case(tmp_path, monkeypatch):
    def replace(source, target, replace=os.replace):
        if target.name == "results.csv":
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    with monkeypatch.context() as windows, pytest.raises(na.InputError, match="close it .* No case is lost"):
        windows.setattr(os, "replace", replace)
        na.sweep(NET, policies="greedy", out=tmp_path)
    counts = []
    na.sweep(NET, policies="greedy", out=tmp_path, progress=lambda done, _: counts.append(done))
    assert counts == [1] and {path.name for path in tmp_path.iterdir()} == {
        "cases",
        "results.csv",
        "results.mat",
    }
