"""The search for a policy's chain."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noma_aoi as na
from aoi_solvers.ages import evaluation, reachable
from aoi_solvers.ages.chain import NotExactlySolvable
from aoi_solvers.ages.controller import Controller
from aoi_solvers.ages.distribution import ChainDistribution
from aoi_solvers.ages.grid import AgeGrid
from tests.ages.random_tables import random_tables

USERS = 2


def random_controller(seed, period):
    """Tables, and random decisions on counters whose first cells are wide."""
    rng, tables = np.random.default_rng(seed), random_tables(seed, USERS, least_success=0.2)
    grid, counters = AgeGrid.full([12] * USERS), AgeGrid((np.array([1, 3, 7, 15]),) * USERS, period)
    decisions = [rng.choice(tables.offered(side), grid.size) for side in range(tables.sides)]
    return tables, Controller(grid, np.array(decisions, np.int32), counters=counters)


def labels_by_edge(chain):
    counts = np.diff(chain.edge_start)
    labels = (chain.first_label - chain.edge_start[:-1]).repeat(counts) + np.arange(counts.sum())
    return np.stack([part[labels] for part in chain.labels], 1)


@settings(max_examples=20)
@given(st.integers(0, 1000), st.sampled_from([1, 2, 8]))
def test_each_node_has_the_labels_of_its_own_action(seed, period):
    tables, controller = random_controller(seed, period)
    found = reachable.follow_controller(tables, controller)
    chances, delivered, fresh_row = labels_by_edge(found.chain).T
    outcomes, is_slot = tables.outcomes, found.chain.is_slot

    def by_node(by_edge):
        return np.add.reduceat(by_edge, found.chain.edge_start[:-1])[is_slot]

    assert by_node(chances) == pytest.approx(1)
    for user in range(USERS):
        fresh = (delivered.astype(int) >> user & 1) * outcomes.fresh_ages[fresh_row.astype(int), user]
        expected = tables.expected(outcomes.success[:, user] * outcomes.fresh_ages[outcomes.fresh_row, user])
        assert by_node(chances * fresh) == pytest.approx(expected[found.decisions[is_slot]])


def test_nodes_share_labels_and_come_in_the_order_of_the_phases():
    found = reachable.follow_controller(*random_controller(1, 16))
    assert len(found.chain.labels.chances) < len(found.chain.targets) / 5
    assert (np.diff(found.phases) >= 0).all()
    assert ChainDistribution(found.chain).occupancy @ (found.phases == 3) == pytest.approx(1 / 16)


def test_a_chain_is_refused_only_if_it_passes_the_memory(monkeypatch):
    monkeypatch.setattr(reachable, "NODES_AT_ONCE", 8)
    tables, controller = random_controller(1, 16)
    needed = reachable.follow_controller(tables, controller).memory
    assert reachable.follow_controller(tables, controller, needed).memory == needed
    with pytest.raises(NotExactlySolvable, match="transitions"):
        reachable.follow_controller(tables, controller, 0.8 * needed)


def test_a_solve_goes_on_after_a_chain_that_did_not_fit(monkeypatch):
    net = na.HarqNetwork(snr_db=4, distances=(1.5, 3))
    followed = []

    def refusing_the_first_new_counters(tables, controller, memory):
        if controller.counters not in followed:
            followed.append(controller.counters)
            memory = 0 if len(followed) == 2 else memory
        return reachable.follow_controller(tables, controller, memory)

    monkeypatch.setattr(evaluation, "follow_controller", refusing_the_first_new_counters)
    best = na.solve(net)
    assert len(followed) > 2 and best.converged
    assert na.evaluate(net, best.policy).aoi == best.upper


def test_a_simulation_follows_the_ages_as_the_chain_does_where_the_first_cells_are_wide(monkeypatch):
    monkeypatch.setattr("aoi_solvers.ages.optimum.select_table", lambda *_: None)
    net = na.HarqNetwork(snr_db=2, distances=(1.5, 3))
    best = na.solve(net, tol=0.02)
    assert all(own[0] > 1 for own in best.policy.controller.counters.widths)
    run = na.simulate(net, best.policy, slots=4_000_000, seed=1)
    low, high = run.interval
    assert abs(run.aoi - best.upper) <= high - low < 0.02 * best.upper
