import json
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat
from scipy.sparse import load_npz

import noma_aoi as na
from aoi_solvers import TabularMDP, relative_value_iteration
from noma_aoi.core.writing import atomic
from tests.methods import use_method

NET = na.HarqNetwork(snr_db=9, distances=(3, 1.5), power_levels=8)


@pytest.fixture
def saved(tmp_path):
    with use_method("sliding"):  # so that the file has counters
        na.solve(NET).save(tmp_path / "best.npz")
    return tmp_path / "best.npz"


@pytest.mark.parametrize(
    "changes", [{}, {"serve": "any", "max_rounds": 3}, {"age_cap": 6}, {"snr_db": -8}], ids=str
)
def test_a_loaded_result_is_the_saved_one(tmp_path, changes):
    best = na.solve(NET.replace(**changes))
    best.save(tmp_path / "best")
    loaded = na.load(tmp_path / "best")
    assert loaded == best
    assert na.evaluate(loaded.net, loaded.policy).aoi == best.upper
    assert np.array_equal(*(na.trace(each.net, each.policy, 2000) for each in (best, loaded)))


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_named(saved, share):
    saved.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with pytest.raises(na.InputError, match="truncated"):
        na.load(saved)


@pytest.mark.parametrize(
    "name, change, cause",
    [
        ("header", lambda h: json.dumps(json.loads(str(h)) | {"format_version": 99}), "newer"),
        ("header", lambda h: str(h).replace('"power_levels": 8', '"power_levels": 9'), "damaged"),
        ("decisions", lambda d: d + 1000, "not allowed"),
        ("cell_starts", lambda s: s[:-1], "wrong shape"),
        ("counter_period", lambda p: 0 * p, "counters of ages"),
        ("counter_starts", lambda s: np.append(s, 2**63 - 1), "grid of ages"),
        ("counter_period", lambda p: np.array(np.inf), "grid of ages"),
        ("values", lambda v: np.array([print], object), "pickle"),
    ],
)
def test_a_changed_file_is_refused(saved, name, change, cause):
    with np.load(saved) as archive:
        arrays = dict(archive)
    np.savez(saved, **arrays | {name: change(arrays[name])})
    with pytest.raises(na.InputError, match=cause):
        na.load(saved)


def test_a_failed_write_keeps_the_old_file(saved):
    before = saved.read_bytes()
    with pytest.raises(KeyboardInterrupt), atomic(saved) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_exported_matrices_have_the_same_optimum(tmp_path):
    net = NET.replace(age_cap=6)
    optimum, mdp = na.solve(net, 1e-9).aoi, na.export(net, tmp_path / "model.npz")
    na.export(net, tmp_path / "model.mat")
    stacked, matlab, states = (
        load_npz(tmp_path / "model.npz"),
        loadmat(tmp_path / "model.mat"),
        len(mdp.states),
    )
    with np.load(tmp_path / "model.npz") as arrays:
        blocks = [stacked[first : first + states] for first in range(0, stacked.shape[0], states)]
        from_npz = TabularMDP(blocks, arrays["costs"], arrays["allowed"])
        assert arrays["state_ages"].mean(1) == pytest.approx(arrays["costs"][:, 0])
    for each in (from_npz, TabularMDP.from_pymdptoolbox(list(matlab["P"][0]), matlab["R"])):
        assert relative_value_iteration(each, tol=1e-9).gain == pytest.approx(optimum)


@pytest.mark.parametrize("name", ["format-1-harq", "format-1-sgf", "format-1-sgf-blind"])
def test_files_from_every_release_still_open(name):
    best = na.load(Path(__file__).parent / "saved" / f"{name}.npz")
    assert na.evaluate(best.net, best.policy).aoi == pytest.approx(best.upper, rel=1e-7)


def test_an_agent_from_the_first_release_acts_as_it_did():
    agent = na.load(Path(__file__).parent / "saved" / "format-1-agent.npz")
    assert na.evaluate(agent.net, agent).aoi == pytest.approx(2.782848, rel=1e-4)


@use_method("sliding")
def test_counters_must_keep_the_ages_that_forbid_actions(tmp_path):
    na.solve(NET.replace(scheme="after-nack")).save(tmp_path / "best.npz")
    with np.load(tmp_path / "best.npz") as archive:
        arrays = dict(archive)
    starts = arrays["counter_starts"]
    np.savez(tmp_path / "best.npz", **arrays | {"counter_starts": starts[starts != 2]})
    with pytest.raises(na.InputError, match="counters of ages"):
        na.load(tmp_path / "best.npz")
