"""What a TabularMDP takes, and what it refuses."""

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

from aoi_solvers import ModelError, TabularMDP, relative_value_iteration, value_iteration

MIXING = np.array([[0.5, 0.5], [0.25, 0.75]])


@pytest.mark.parametrize(
    "form",
    [np.array, np.ndarray.tolist, np.asfortranarray, np.float32]
    + [sparse.csr_array, sparse.csr_matrix, sparse.coo_matrix, sparse.csc_array, sparse.lil_array],
)
def test_every_format_gives_the_same_answer(form):
    assert value_iteration(TabularMDP([form(MIXING)], [1, 2]), 0.9).values == approx([490 / 31, 530 / 31])


def test_one_array_may_hold_all_the_actions():
    mdp = TabularMDP(np.stack([MIXING, np.eye(2), MIXING[::-1]]), [1, 2])
    assert mdp.costs.tolist() == [[1, 1, 1], [2, 2, 2]]
    assert (mdp.transitions[2].toarray() == MIXING[::-1]).all()


@pytest.mark.parametrize("third", [0.333333333333, np.float32(1 / 3), 0.333333])
def test_rounded_rows_are_rescaled(third):
    mdp = TabularMDP([np.full((3, 3), third)], [0, 3, 6])
    assert value_iteration(mdp, 0.999).values.mean() == approx(3000, abs=1e-8)


def test_a_probability_that_rounds_below_zero_is_zero():
    assert TabularMDP([[[0.9, 0.1, 1 - 0.9 - 0.1]] * 3], [1, 2, 3]).transitions[0].min() == 0


def test_forbidden_rows_and_costs_may_hold_anything():
    mdp = TabularMDP([MIXING, [[np.nan, 7], [1, 0]]], [[1, np.inf], [2, 2]], allowed=[[1, 0], [1, 1]])
    assert mdp.transitions[1].toarray().tolist() == [[0, 0], [1, 0]]
    assert relative_value_iteration(mdp).gain == approx(4 / 3)


def test_the_model_does_not_follow_later_changes_to_its_inputs():
    matrix, costs, allowed = sparse.csr_matrix(MIXING), np.array([1.0, 2.0]), np.ones((2, 1), bool)
    mdp = TabularMDP([matrix], costs, allowed)
    matrix.data[:], costs[:], allowed[:] = 0, 0, False
    assert relative_value_iteration(mdp).gain == approx(5 / 3)
    assert mdp.allowed.all() and mdp.costs.all()


def test_from_rows_takes_unsorted_and_repeated_columns_and_leaves_them_alone():
    data = np.array([0.25, 0.5, 0.25, 1, 0.75, 0.25]) * (1 + 1e-9)
    rows = sparse.csr_array((data.copy(), [1, 0, 1, 0, 1, 0], [0, 3, 4, 6]), (3, 2))
    allowed = [[False, True], [True, True]]
    mdp = TabularMDP.from_rows(rows, [1, 2], allowed, states=["low", "high"], actions="ab")
    assert mdp.transitions[0].toarray() == approx(np.array([[0, 0], [1, 0]]))
    assert mdp.transitions[1].toarray() == approx(MIXING, abs=1e-15)
    assert relative_value_iteration(mdp).gain == approx(4 / 3)
    assert (mdp.states, mdp.actions) == (["low", "high"], "ab")
    assert (rows.data == data).all() and rows.indices.tolist() == [1, 0, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": [MIXING, [[1, 0], [0.5, 0.4]]]}, "action 1 in state 1 sums to 0.9"),
        ({"transitions": [[[0, 0], [1, 0]]]}, "action 0 in state 0 sums to 0.*allowed"),
        ({"transitions": [[[1, 0], [1.5, -0.5]]]}, "state 1 holds -0.5"),
        ({"transitions": [[[np.nan, 1], [1, 0]]]}, "state 0 holds nan"),
        ({"transitions": [[[np.inf, 1], [1, 0]]]}, "state 0 sums to inf"),
        ({"transitions": MIXING}, r"pass \[P\]"),
        ({"transitions": sparse.csr_array(MIXING)}, r"pass \[P\]"),
        ({"transitions": None}, "matrix per action"),
        ({"transitions": []}, "empty"),
        ({"transitions": [MIXING, np.eye(3)]}, r"transitions\[1\] has shape \(3, 3\)"),
        ({"transitions": np.ones((2, 3, 2)) / 2}, "axes are"),
        ({"transitions": [[[1], [0.5, 0.5]]]}, "rectangular"),
        ({"transitions": [MIXING + 0j]}, "complex"),
        ({"transitions": [sparse.csr_matrix(([1.0, 1], [0, 5], [0, 1, 2]), (2, 2))]}, "not a valid sparse"),
        ({"costs": [1, np.nan]}, "action 0 in state 1 is nan"),
        ({"costs": [np.inf, 1]}, "state 0 is inf.*allowed"),
        ({"costs": [[1, 2]]}, "costs has shape"),
        ({"costs": ["one", "two"]}, "numbers"),
        ({"allowed": [[True], [False]]}, "state 1 has no allowed action"),
        ({"allowed": [True, True]}, "allowed has shape"),
        ({"allowed": [[1], [2]]}, "True and False"),
        ({"states": "abc"}, "3 labels"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ModelError, match=message):
        TabularMDP(**{"transitions": [MIXING], "costs": [1, 2]} | changes)


def test_from_rows_needs_a_row_per_allowed_pair():
    with pytest.raises(ValueError, match=r"allowed pairs, states\) = \(4, 2\)"):
        TabularMDP.from_rows(sparse.csr_matrix(MIXING), [1, 2], np.ones((2, 2), bool))
