"""Every writer replaces its own kind of file, and nothing else."""

import os
import stat

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat, savemat

import noma_aoi as na
from noma_aoi import learning, plots
from noma_aoi.core.writing import protecting

NET = na.HarqNetwork(snr_db=9, distances=(1.5, 3), power_levels=6, age_cap=4)
UPLINK = na.SgfNetwork(users=2, ladders=(2,))
CURVE = pd.DataFrame({"policy": "optimal", "snr_db": [1, 2], "aoi": [4.0, 3.0]})


def draw(path):
    written = plots.save(plots.aoi_curves(CURVE), path)
    plt.close("all")
    return written


WRITERS = {
    "solution.npz": lambda path: na.solve(NET).save(path),
    "agent.npz": lambda path: learning.train(UPLINK, steps=4096, points=1, checkpoint=path).save(path),
    "matrices.npz": lambda path: na.export(NET, path),
    "matrices.mat": lambda path: na.export(NET, path),
    "table.csv": lambda path: na.write_policy_table(na.solve(NET), path),
    "figure.pdf": draw,
    "figure.svg": draw,
    "figure.png": draw,
}


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    """A file of every kind, ours and others'."""
    folder = tmp_path_factory.mktemp("kinds")
    for name, write in WRITERS.items():
        write(folder / name)
    savemat(folder / "own.mat", {"P": [1.0]})
    found = {path.name: path.read_bytes() for path in folder.iterdir()}
    paper = b"%PDF-1.5\n%\xd0\xd4\xc5\xd8\n/PTEX.InfoDict << /Creator (Matplotlib v3.9) >>"
    return found | {"curve.csv": b"SINR,BLER\n0,0.5\n", "paper.pdf": paper}


@pytest.mark.parametrize("name", WRITERS)
def test_only_a_file_of_the_same_kind_is_replaced(tmp_path, contents, name):
    path = tmp_path / name
    for other, content in contents.items():
        path.write_bytes(content)
        if other == name or (WRITERS.get(other) is draw and WRITERS[name] is draw):
            WRITERS[name](path)
            continue
        with pytest.raises(na.InputError, match="Refusing to overwrite .*: it is not a"):
            WRITERS[name](path)
        assert path.read_bytes() == content


@pytest.mark.parametrize("name", WRITERS)
def test_an_input_or_a_read_only_file_is_kept(tmp_path, contents, name):
    path = tmp_path / name
    path.write_bytes(contents[name])
    with protecting([path]), pytest.raises(na.InputError, match="an input"):
        WRITERS[name](path)
    path.chmod(stat.S_IRUSR)
    with pytest.raises(na.InputError, match="read-only"):
        WRITERS[name](path)


@given(st.binary(min_size=1, max_size=300), st.sampled_from(["solution.npz", "matrices.mat", "table.csv"]))
def test_no_stray_bytes_pass_for_our_own(tmp_path_factory, content, name):
    path = tmp_path_factory.mktemp("stray") / name
    path.write_bytes(content)
    with pytest.raises(na.InputError, match="Refusing"):
        WRITERS[name](path)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_an_empty_file_is_replaced_and_stays_private(tmp_path):
    (path := tmp_path / "best").touch(0o600)
    WRITERS["solution.npz"](path)
    assert na.load(path).net == NET and stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_figures_data_goes_around_other_tables(tmp_path):
    (tmp_path / "a.csv").write_text("point,snr,bler\n1,0,0.5\n", "utf-8")
    data = draw(tmp_path / "a.svg")[1]
    assert data.name == "a.plot.csv" and draw(tmp_path / "a.svg")[1] == data
    data.chmod(stat.S_IRUSR)
    assert draw(tmp_path / "a.svg")[1].name == "a.plot.plot.csv"


@pytest.mark.parametrize("name", ["results.csv", "results.mat"])
@pytest.mark.parametrize("swept_before", [False, True])
def test_a_sweep_keeps_the_users_results(tmp_path, name, swept_before):
    (tmp_path / "cases").mkdir()
    if swept_before:
        na.sweep(UPLINK, policies="greedy", out=tmp_path)
    (tmp_path / name).write_text("my,own\n1,2\n", "utf-8")
    cases = list(tmp_path.glob("cases/*"))
    with pytest.raises(na.InputError, match=name):
        na.sweep(UPLINK, out=tmp_path)
    assert (tmp_path / name).read_text("utf-8") == "my,own\n1,2\n" and list(tmp_path.glob("cases/*")) == cases


def test_matlab_gets_no_integers(tmp_path):
    for net in (NET, UPLINK.replace(age_cap=4)):
        na.export(net, tmp_path / "model.mat")
        arrays = loadmat(tmp_path / "model.mat", mat_dtype=True)
        labels = [array for name, array in arrays.items() if name.startswith(("state", "action"))]
        assert labels and {array.dtype.name for array in labels} <= {"float64", "bool"}
