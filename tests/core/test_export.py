"""Exported matrices of a user's model keep every label and every named cost."""

import json
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat

import noma_aoi as na
from noma_aoi.core.matlab import mat_kind, write_mat


class Node(NamedTuple):
    charge: int
    mode: str | None


@dataclass(frozen=True, kw_only=True)
class Ring(na.Model):
    labels: tuple = ()

    def start(self):
        return self.labels[0]

    def actions(self, side):
        return ["wait", "transmit"]

    def outcomes(self, side, action):
        after = self.labels[(self.labels.index(side) + 1) % len(self.labels)]
        yield na.Outcome(1, after, [0.5 if action == "transmit" else 0])

    def costs(self, side, action):
        return {"tx power": 2 if action == "transmit" else 0}


def exported(folder, labels):
    for suffix in ("npz", "mat"):
        mdp = na.export(Ring(labels=labels, age_cap=2), folder / f"ring.{suffix}")
    with np.load(folder / "ring.npz", allow_pickle=False) as file:
        return mdp, dict(file), loadmat(folder / "ring.mat", squeeze_me=True)


def test_named_fields_and_costs_get_their_own_arrays(tmp_path):
    mdp, npz, mat = exported(tmp_path, (Node(0, "on"), Node(1, None)))
    for file in (npz, mat):
        assert file["actions"].tolist() == ["wait", "transmit"]
        assert file["state_side_charge"].tolist() == [state.side.charge for state in mdp.states]
        assert list(map(json.loads, file["state_side_mode"])) == [state.side.mode for state in mdp.states]
    assert npz["costs_tx power"].tolist() == mat["costs_tx_power"].tolist() == [[0, 2]] * len(mdp.states)


def as_tuples(value):
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


LABELS = st.recursive(
    st.none() | st.integers() | st.sampled_from(["a", "é b"]),
    lambda each: st.lists(each, max_size=3).map(tuple),
)


@given(st.lists(LABELS, max_size=3, unique=True))
def test_any_mix_of_labels_is_kept(tmp_path_factory, labels):
    mdp, npz, mat = exported(tmp_path_factory.mktemp("export"), (0.5, (0.5,), *labels))
    for file in (npz, mat):
        assert [as_tuples(json.loads(text)) for text in file["state_side"]] == [s.side for s in mdp.states]


@pytest.mark.parametrize("labels", [(0, 1.5), ("good", "bad"), ((0, 1), (1, 0))])
def test_labels_that_are_alike_stay_plain(tmp_path, labels):
    mdp, npz, _ = exported(tmp_path, labels)
    assert as_tuples(npz["state_side"].tolist()) == tuple(state.side for state in mdp.states)


def test_matlab_variable_names_are_transliterated(tmp_path):
    kind = mat_kind("a test file", set())
    write_mat(tmp_path / "costs.mat", kind, {"costs_α": np.ones(1), "costs_β": np.zeros(1)})
    variables = loadmat(tmp_path / "costs.mat")
    assert (variables["costs_alpha"].item(), variables["costs_beta"].item()) == (1, 0)
