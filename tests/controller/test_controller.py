import pickle

import numpy as np
import pytest

import noma_aoi as na
from noma_aoi.core.random_streams import create_generator
from tests.controller.coarse_solutions import (
    Side,
    create_relay_solution,
    create_uplink_solution,
    simulate_relay,
    simulate_uplink,
)
from tests.model.models import Broadcast

START = na.ModelState((1, 1), Side("=good"))


@pytest.mark.parametrize("kind", ["counters", "lotteries"])
def test_controller_achieves_upper_where_table_differs(kind):
    best = create_relay_solution(kind)
    table = na.evaluate(best.net, best.table_policy)
    aoi, energy = simulate_relay(best.policy.create_controller(), 25_000)
    assert abs(table.costs["energy"] - best.costs["energy"]) > 0.035
    assert energy == pytest.approx(best.costs["energy"], abs=0.015)
    assert abs(table.aoi / best.upper - 1) > 0.05
    assert aoi == pytest.approx(best.upper, rel=0.025)


def test_uplink_controller_achieves_upper_where_table_differs():
    best = create_uplink_solution()
    assert abs(best.table_estimate.aoi / best.upper - 1) > 0.1
    assert simulate_uplink(best.policy.create_controller(), 8000) == pytest.approx(best.upper, rel=0.05)


def test_controller_of_table_policy_acts_as_calls_do():
    best = create_relay_solution("counters")
    controller = best.table_policy.create_controller()
    for ages in np.random.default_rng(0).integers(1, 20, (100, 2)).tolist():
        state = na.ModelState(tuple(ages), Side("bad"))
        assert controller.select_action(state) == best.policy(state)
        controller.update([False, False])


@pytest.mark.parametrize("name", ["max-weight", "index"])
def test_greedy_policy_has_controller(name):
    policy = Broadcast().system.baseline(name)
    assert policy.create_controller().select_action(na.ModelState((1, 9))) == 1


def test_controller_repeats_for_one_seed_and_survives_pickling():
    policy = create_relay_solution("lotteries").policy
    first, second = (simulate_relay(policy.create_controller(seed), 300) for seed in (1, 2))
    assert simulate_relay(pickle.loads(pickle.dumps(policy.create_controller(1))), 300) == first != second


def test_calls_out_of_order_are_refused():
    controller = create_relay_solution("counters").policy.create_controller()
    with pytest.raises(na.InputError, match="must follow select_action"):
        controller.update([True, False])
    controller.select_action(START)
    with pytest.raises(na.InputError, match="twice in one slot"):
        controller.select_action(START)


@pytest.mark.parametrize("delivered", [True, [True], [0, 2], "no", [None, False]])
def test_update_needs_one_bool_for_each_user(delivered):
    controller = create_relay_solution("counters").policy.create_controller()
    controller.select_action(START)
    with pytest.raises(na.InputError, match="one bool for each user, 2 in all"):
        controller.update(delivered)
    controller.update(np.array([True, False]))


def test_uplink_controller_refuses_state_that_contradicts_updates():
    controller = create_uplink_solution().policy.create_controller()
    controller.select_action(na.SgfState((1, 1, 1), 0, 3, (1,)))
    controller.update([True, False, False])
    with pytest.raises(na.InputError, match="lead to phase 1 and 2 users waiting"):
        controller.select_action(na.SgfState((2, 2, 2), 1, 3, (1,)))


def test_randomised_policy_is_independent_of_default_rng():
    policy = na.solve(Broadcast(reliability=(0.5,)), at_most={"energy": 0.8}).policy
    age, ages, energy = 1, [], []
    for draw in np.random.default_rng(0).random(15_000):
        energy.append(policy(na.ModelState((age,))) != "wait")
        age = 1 if energy[-1] and draw < 0.5 else age + 1
        ages.append(age)
    assert np.mean(ages) == pytest.approx(2.2, abs=0.06)
    assert np.mean(energy) == pytest.approx(0.8, abs=0.01)


def test_set_seed_restarts_calls_and_controllers_leave_them_alone():
    policy = Broadcast().system.baseline("randomized")

    def draw_actions():
        return [policy(na.ModelState((1, 1))) for _ in range(50)]

    initial = draw_actions()
    policy.set_seed(7)
    assert draw_actions() != initial
    policy.set_seed(0)
    policy.create_controller(3).select_action(na.ModelState((1, 1)))
    assert draw_actions() == initial
    with pytest.raises(na.InputError, match="seed"):
        policy.set_seed(-1)


def test_generator_differs_from_default_rng_of_its_own_seed_sequence():
    rng = create_generator(0)
    assert rng.random() != np.random.default_rng(rng.bit_generator.seed_seq).random()
