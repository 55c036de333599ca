"""Writes a model's explicit matrices for other tools."""

import json
from pathlib import Path

import numpy as np
from scipy.sparse import vstack

from aoi_solvers import TabularMDP
from noma_aoi.core.api import solve, system_of
from noma_aoi.core.errors import InputError
from noma_aoi.core.label_arrays import label_arrays
from noma_aoi.core.matlab import mat_kind, write_mat
from noma_aoi.core.storage import archive_kind, write_archive
from noma_aoi.core.system import Network
from noma_aoi.core.writing import PathLike, check_writable

MATLAB_MATRICES = mat_kind("a file of exported matrices", {"P", "R", "costs", "allowed", "parameters"})
SPARSE_PARTS = ("data", "indices", "indptr", "shape", "format")  # what scipy.sparse.load_npz reads


def export(net: Network, path: PathLike) -> TabularMDP:
    """Write a network's model as explicit matrices, for other solvers.

    For S states and A actions, the file holds A transition matrices of shape (S, S), the (S, A) arrays
    `costs` and `allowed`, another for each named cost, and the labels of the states and the actions.
    docs/reference/files.md gives the layout.

    Parameters
    ----------
    net : Network
        A network with an `age_cap`, in slots, which makes its states finite.
    path : str or path
        A name that ends in .npz, for NumPy and SciPy, or in .mat, for MATLAB. An existing file is
        replaced only if it is an earlier export.

    Returns
    -------
    TabularMDP
        The model that was written, which is `net.mdp()`.

    Examples
    --------
    >>> import tempfile
    >>> import noma_aoi as na
    >>> from scipy.io import loadmat
    >>> net = na.HarqNetwork(snr_db=10, distances=(1.5, 3), power_levels=4, age_cap=3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mdp = na.export(net, f"{folder}/model.mat")
    ...     written = loadmat(f"{folder}/model.mat")
    >>> written["costs"].shape == (len(mdp.states), len(mdp.actions))
    True
    >>> written["action_powers"][0] / net.power_levels
    array([0.25, 0.75])
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".npz", ".mat"):
        raise InputError(f"Cannot export to {path}: the name must end in .npz or .mat.")
    check_writable(path, archive_kind("matrices") if suffix == ".npz" else MATLAB_MATRICES)
    mdp = system_of(net).mdp()
    if net.system.extrapolates:
        solve(net)  # refuses an optimum that rests on the extrapolation, as another solver would not
    header = net.file_header()
    is_own_model = "digest" in header
    arrays = {
        "costs": mdp.costs,
        "allowed": mdp.allowed,
        **{f"costs_{name}": costs for name, costs in getattr(mdp, "named_costs", {}).items()},
        **label_arrays("state", list(mdp.states), is_own_model),
        **label_arrays("action", list(mdp.actions), is_own_model),
    }
    if suffix == ".npz":
        stacked = vstack(mdp.transitions, "csr")
        sparse = {name: np.asarray(getattr(stacked, name)) for name in SPARSE_PARTS}
        write_archive(path, "matrices", header, sparse | arrays)
    else:
        matrices, rewards = mdp.to_pymdptoolbox()
        cells = np.empty(len(matrices), object)
        for action, matrix in enumerate(matrices):
            cells[action] = matrix
        parameters = json.dumps(header["parameters"])
        write_mat(path, MATLAB_MATRICES, {"P": cells, "R": rewards, "parameters": parameters, **arrays})
    return mdp
