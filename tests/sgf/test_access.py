"""Collisions against brute force, the simulator against the exact distribution, and users' functions."""

import json
import random
from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import noma_aoi as na
from noma_aoi.sgf.collisions import Collisions
from noma_aoi.sgf.policies import SgfPolicy

RULES, AGES = ["sic", "level", "capacity"], ["reset", "generation", "hold"]
SMALL = na.SgfNetwork(users=3, ladders=(2, 1))


def delivered(rule, levels, sent):
    load = Counter(sent)
    if rule == "capacity":
        return len(sent) if len(sent) <= len(levels) else 0
    clashes = [place for place, count in load.items() if count > 1 and rule == "sic"]
    return sum(load[beam, n] == 1 and not any(b == beam and m > n for b, m in clashes) for beam, n in sent)


@given(
    st.sampled_from(RULES),
    st.lists(st.integers(0, 3), min_size=1, max_size=2).filter(any),
    st.lists(st.floats(0, 1), min_size=3, max_size=3),
)
def test_collision_tables_match_brute_force(rule, ladders, affordable):
    levels = [(beam, n) for beam, count in enumerate(ladders) for n in range(count)]
    chances = {place: affordable[place[1]] / len(levels) for place in levels}
    chances[None] = 1 - sum(chances.values())
    table = Collisions(rule, np.array(affordable), 4).tables([ladders])[0]
    for tries in range(5):
        expected = np.zeros(table.shape[1])
        for picks in product(chances, repeat=tries):
            expected[delivered(rule, levels, list(filter(None, picks)))] += np.prod(
                [chances[p] for p in picks]
            )
        assert table[tries] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("rule", "age"), [*product(RULES, AGES)])
def test_simulated_ages_have_the_exact_distribution(rule, age):
    ladders = {(3, 1): 0.6, (1,): 0.3, (0,): 0.1}
    net = na.SgfNetwork(
        ladders=ladders, affordable=(1, 0.8, 0.5), collisions=rule, age=age, sees_levels=age != "hold"
    )
    policy = net.system.policy("greedy")
    exact, run = net.system.analyse(policy, 1.0), net.system.run(policy, np.random.default_rng(1), False)
    ages = run.advance(300_000)
    shares = exact.ages.distribution(300)[0]
    assert (shares.sum(), shares @ np.arange(1, 301)) == pytest.approx((1, exact.ages.means[0]))
    assert np.bincount(ages.ravel())[1:13] / ages.size == pytest.approx(shares[:12], abs=2e-3)
    assert run.details()["throughput"] == pytest.approx(exact.details["throughput"], rel=5e-3)
    phases = np.arange(1, len(ages))[:, None] % 3
    won = (ages[:-1] > phases) & (ages[1:] <= phases + 1)
    assert ages[:-1][won].mean() == pytest.approx(exact.ages.peaks[0], rel=0.01)


def test_the_interval_covers_at_about_its_stated_rate():
    exact = na.evaluate(SMALL, "adaptive").aoi
    intervals = [na.simulate(SMALL, "adaptive", 6000, seed).interval for seed in range(200)]
    assert np.isfinite(intervals).all()
    assert 0.9 <= np.mean([low <= exact <= high for low, high in intervals]) <= 0.99


def test_a_function_that_ignores_the_ages_is_exact_for_many_users():
    net = na.SgfNetwork(users=100, ladders="3,2:0.5;1:0.5")
    result = na.evaluate(net, lambda state: min(1, sum(state.ladders) / state.waiting))
    assert (result.aoi, result.method) == (pytest.approx(na.evaluate(net, "load-matched").aoi), "exact")


def eager_when_old(state):
    return 0.9 if max(state.ages) > 4 else 0.4 + 0.1 * min(state.ages) / 4


@pytest.mark.parametrize("age", AGES)
def test_a_function_of_the_ages_is_evaluated_as_it_is_simulated(age):
    net = SMALL.replace(age=age)
    result = na.evaluate(net, eager_when_old)
    assert result.method == "capped"
    assert na.simulate(net, eager_when_old, 60_000).aoi == pytest.approx(result.aoi, rel=0.015)


@pytest.mark.parametrize(("age", "discount"), [*product(AGES, [None, 0.8])])
def test_a_function_under_a_cap_matches_the_explicit_chain(age, discount):
    net = SMALL.replace(age=age, age_cap=7)
    mdp = net.mdp(11)

    def policy(state):
        return (3 + sum(state.ages) % 7) / 10

    rows = mdp.rows[mdp.first_pair[:-1] + [round(10 * policy(state)) for state in mdp.states]].toarray()
    factor = discount or 1 - 1e-8
    value = np.linalg.solve(np.eye(len(rows)) - factor * rows, mdp.costs[:, 0])[0]
    result = na.evaluate(net, policy, discount=discount)
    assert result.aoi == pytest.approx(value if discount else value * (1 - factor), rel=1e-6)


def test_a_batched_policy_is_evaluated_like_its_function():
    class Batched(SgfPolicy):
        def decide(self, phases, ages, ladders):
            return np.where(ages[:, -1] > 4, 0.9, 0.4 + 0.1 * ages[:, 0] / 4)

    assert na.evaluate(SMALL, Batched(SMALL)).aoi == pytest.approx(na.evaluate(SMALL, eager_when_old).aoi)
    assert Batched(SMALL)(na.SgfState((7, 1, 1), 0, 3, (2, 1))) == 0.9


def test_a_random_function_is_simulated():
    policy = SMALL.system.policy(lambda state, rng=random.Random(0): rng.choice([0.2, 0.9]))  # noqa: B008
    policy.simulated_slots = 3000
    assert na.evaluate(SMALL, policy).method == "simulated"


def test_a_function_that_gives_up_is_not_given_a_finite_number():
    policy = SMALL.system.policy(lambda state: 0.5 * (max(state.ages) < 9))
    policy.simulated_slots = 3000
    assert na.evaluate(SMALL, policy).method == "at least"


@pytest.mark.parametrize(
    ("parameters", "policy", "reason"),
    [
        ({"ladders": (0,)}, "greedy", "no levels"),
        ({"ladders": (2,), "affordable": (0, 0)}, "adaptive", "afford"),
        ({"ladders": (2,)}, "fixed:0", "silent"),
        ({"ladders": (1,)}, "fixed:1", "collide"),
        ({"noise_dbm": 0, "draws": 100}, "adaptive", "budget"),
    ],
)
def test_a_network_that_never_delivers_says_why(parameters, policy, reason):
    net = na.SgfNetwork(**parameters)
    result = na.evaluate(net, policy)
    assert result.aoi == np.inf and "unbounded" in result.note and reason in result.note
    assert na.evaluate(net.replace(age_cap=9), policy).aoi == 9
    if "fixed" not in policy:
        with pytest.raises(na.InputError, match=f"{reason}.*unbounded"):
            na.solve(net)
        assert na.solve(net.replace(age_cap=9)).aoi == 9
        assert na.solve(net, discount=0.5).aoi == pytest.approx(4)


@pytest.mark.parametrize("answer", [1.5, -0.1, float("nan"), None, "0.5", (0.5, 0.5)])
def test_an_answer_that_is_no_probability_is_refused(answer):
    with pytest.raises(na.InputError, match="probability from 0 to 1"):
        na.evaluate(SMALL, lambda state: answer)


def test_ladders_as_text_and_as_json():
    net = na.SgfNetwork(ladders={(2, 1): 0.5, 1: 0.5}, affordable=(1, 0.8), sees_levels=False)
    assert net == na.SgfNetwork(ladders="1:0.5; 2,1:0.5", affordable="1,0.8", sees_levels="no")
    for each in net, SMALL, na.SgfNetwork():
        assert na.SgfNetwork.from_parameters(json.loads(json.dumps(each.parameters))) == each
    assert na.SgfNetwork(users="3", ladders="2, 1") == SMALL == SMALL.replace(ladders=np.array([2, 1]))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"ladders": "2:0.5;1:0.4"}, "sum to 1"),
        ({"ladders": "2;1"}, "gives each its chance"),
        ({"ladders": (2, -1)}, "at least 0"),
        ({"ladders": (2,), "affordable": (1,)}, "each of the 2 levels"),
        ({"age_cap": 2}, "at least period"),
        ({"beamformer": "mms"}, "Did you mean 'mmse'"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(na.InputError, match=message):
        na.SgfNetwork(**parameters)
