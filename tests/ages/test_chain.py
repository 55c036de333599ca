import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import breadth_first_order, connected_components

from aoi_solvers.ages import recurrence
from aoi_solvers.ages.chain import AgeChain, Labels
from aoi_solvers.ages.cost import AgeCost
from aoi_solvers.ages.distribution import ChainDistribution


def random_chain(seed, nodes, fan):
    """A chain with one user, and its matrices of failures and successes. All nodes can be reached."""
    rng = np.random.default_rng(seed)
    targets = np.clip(np.arange(nodes)[:, None] + rng.integers(-4, 6, (nodes, fan)), 0, nodes - 1)
    if seed % 2:
        targets = rng.integers(0, nodes, (nodes, fan))
    links = np.zeros((nodes, nodes))
    links[np.arange(nodes)[:, None], targets] = 1
    order = breadth_first_order(links, 0, return_predecessors=False)
    rank = np.zeros(nodes, np.int32)
    rank[order] = np.arange(len(order))
    targets, nodes = rank[targets[order]], len(order)
    chances, delivered = rng.dirichlet(np.full(fan, 3), nodes), np.tile(np.arange(fan) == 0, (nodes, 1))
    matrices = np.zeros((2, nodes, nodes))
    np.add.at(matrices, (delivered.astype(int), np.arange(nodes)[:, None], targets), chances)
    fresh_row = rng.integers(0, 3, nodes, np.uint16)[targets]  # by target, for the dense algebra
    return AgeChain(
        np.arange(nodes + 1) * fan,
        targets.ravel(),
        np.arange(nodes, dtype=np.uint32) * np.uint32(fan),
        Labels(chances.ravel(), delivered.ravel().astype(np.uint16), fresh_row.ravel()),
        np.ones(nodes, bool),
        np.array([[1], [2], [3]]),
    ), matrices


@given(st.integers(0, 1000), st.sampled_from([5, 40, 400]), st.integers(1, 3), st.booleans())
def test_closed_classes(seed, nodes, fan, as_if_large):
    chain, matrices = random_chain(seed, nodes, fan)
    _, labels = connected_components(matrices.sum(0) > 0, connection="strong")
    sources, targets = np.nonzero(matrices.sum(0))
    closed = ~np.isin(labels, labels[sources[labels[sources] != labels[targets]]])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recurrence, "LARGE_NODES", 0 if as_if_large else nodes + 1)
        found = recurrence.closed_classes(chain)
    assert np.array_equal(found >= 0, closed)
    assert (
        len(set(zip(found[closed], labels[closed], strict=True)))
        == len(set(labels[closed]))
        == found.max() + 1
    )


@given(st.integers(0, 1000), st.sampled_from([5, 40, 400]), st.sampled_from([1.0, 0.9]))
def test_the_distribution_matches_dense_algebra(seed, nodes, discount):
    chain, (failure, success) = random_chain(seed, nodes, 3)
    eye, found = np.eye(len(failure)), ChainDistribution(chain, discount)
    lazy = (eye + failure + success) / 2
    for _ in range(40):
        lazy = lazy @ lazy
        lazy /= lazy.sum(1, keepdims=True)
    share = (
        lazy[0] if discount == 1 else np.linalg.solve(eye - discount * (failure + success).T, eye[0]) * 0.1
    )
    mass, distribution, fresh = np.zeros(len(eye)), [], np.zeros(len(eye))
    fresh[chain.targets] = chain.fresh_ages[chain.labels.fresh_row, 0]
    for age in range(1, 400):
        mass = discount * (mass @ failure + share @ success * (fresh == age))
        mass[0] += (1 - discount) * (age == 1)
        distribution.append(mass.sum())
    cost = AgeCost((0.0, 2.0, 2.0, 7.0), 0.5)
    assert found.occupancy == pytest.approx(share, abs=1e-8)
    assert found.distribution(399)[0] == pytest.approx(distribution, abs=1e-8)
    assert found.means[0] == pytest.approx(np.arange(1, 400) @ distribution)
    assert found.mean_costs(cost)[0] == pytest.approx(cost(np.arange(1, 400)) @ distribution)


@pytest.mark.parametrize("length", [3, 200])
def test_two_closed_classes_are_weighed_by_the_chance_of_ending_there(length):
    """Node 0 leads to a self-loop with chance 0.25, or else to a cycle with one success."""
    targets = np.array([1, 2, 1, *range(3, length + 2), 2], np.int32)
    delivered = np.array([0, 0, 1] + [0] * (length - 1) + [1], np.uint16)
    starts, chances = np.array([0, *range(2, length + 4)]), np.array([0.25, 0.75] + [1.0] * (length + 1))
    found = ChainDistribution(
        AgeChain(
            starts,
            targets,
            starts[:-1].astype(np.uint32),
            Labels(chances, delivered, 0 * delivered),
            np.ones(length + 2, bool),
            np.ones((1, 1), int),
        )
    )
    assert found.means[0] == pytest.approx(0.25 + 0.75 * (length + 1) / 2)


@pytest.mark.parametrize(
    "table, slope, age", [((1,), 1, 1), ((1, 2, 3), 0, 1), ((0, 0, 0, 1), 0, 3), ((1, 4, 9), 7, 3)]
)
def test_where_a_cost_turns_concave(table, slope, age):
    assert AgeCost(table, slope).concave_from == age


def test_concavity_error_covers_bends_that_count_as_noise():
    cost = AgeCost((1.0, 2.0, 3.0 + 2**-45, 4.0), 1.0)
    assert cost.concave_from == 1 and 2**-45 <= cost.concavity_error < 2**-42
