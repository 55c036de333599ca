"""The second process that compiles beside the first `solve`."""

import subprocess

import pytest

import noma_aoi as na
from aoi_solvers import jit
from aoi_solvers.ages import reachable
from aoi_solvers.threads import limited_to
from noma_aoi.cli import warm_up

DOWNLINK = na.HarqNetwork(snr_db=10, distances=(1.5, 3))


@pytest.fixture
def started(monkeypatch):
    """The processes that are started while the cache seems empty."""
    processes, start = [], subprocess.Popen

    def recording(*arguments, **options):
        processes.append(start(*arguments, **options))
        return processes[-1]

    monkeypatch.setattr(warm_up, "has_empty_cache", lambda module: True)
    monkeypatch.setattr(subprocess, "Popen", recording)
    return processes


def test_it_runs_to_its_end_and_fills_the_cache(started):
    with limited_to(2), warm_up.warming_up(DOWNLINK):
        assert started[0].wait() == 0
    assert not jit.has_empty_cache(reachable)


def test_it_does_not_outlive_a_command_that_fails(started):
    with pytest.raises(na.InputError), limited_to(2), warm_up.warming_up(DOWNLINK):
        raise na.InputError("bad")
    assert started[0].returncode not in (None, 0)


@pytest.mark.parametrize("net, threads", [(DOWNLINK, 1), (na.SgfNetwork(ladders=(2, 1)), 2)])
def test_it_is_not_started_without_a_second_core_or_a_use(started, net, threads):
    with limited_to(threads), warm_up.warming_up(net):
        assert not started
