"""Models to and from pymdptoolbox, which maximises."""

import numpy as np
import pytest
from mdptoolbox import example, mdp
from pytest import approx
from scipy import sparse

from aoi_solvers import ModelError, TabularMDP

pytestmark = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")  # its input check


@pytest.mark.parametrize(
    ("arrays", "values", "gain"),
    [
        (example.forest(), [26.244, 29.484, 33.484], 3.24),
        (example.forest(is_sparse=True), [26.244, 29.484, 33.484], 3.24),
        (example.small(), [1825 / 43, 1550 / 43], 35 / 9),
    ],
)
def test_its_examples(solve, arrays, values, gain):
    model = TabularMDP.from_pymdptoolbox(*arrays)
    assert -solve(model, 0.9).values == approx(values, abs=1e-9)
    assert -solve(model).gain == approx(gain, abs=1e-9)


@pytest.mark.parametrize("form", [np.array, list, lambda rewards: [sparse.csr_matrix(r) for r in rewards]])
def test_rewards_per_move_are_averaged(form):
    transitions, rewards = example.small()[0], np.arange(8.0).reshape(2, 2, 2)
    assert TabularMDP.from_pymdptoolbox(transitions, form(rewards)).costs == approx(
        -(transitions * rewards).sum(axis=2).T
    )


def test_rewards_per_move_must_match_the_transitions():
    with pytest.raises(ModelError, match="shape of the transitions"):
        TabularMDP.from_pymdptoolbox(example.small()[0], np.zeros((3, 2, 2)))


def test_it_solves_our_model_with_forbidden_actions_and_rounded_rows(solve):
    rng = np.random.default_rng(1)
    allowed = rng.random((40, 3)) < 0.5
    allowed[:, 2] = True
    model = TabularMDP(np.float32(rng.dirichlet(np.ones(40), (3, 40))), rng.normal(size=(40, 3)), allowed)
    theirs = mdp.PolicyIteration(*model.to_pymdptoolbox(), 0.9)
    theirs.run()
    ours = solve(model, 0.9)
    assert -np.array(theirs.V) == approx(ours.values, abs=1e-9)
    assert list(theirs.policy) == ours.policy.tolist()
    assert solve(TabularMDP.from_pymdptoolbox(*model.to_pymdptoolbox()), 0.9).values == approx(ours.values)
