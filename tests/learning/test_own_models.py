import copy
from dataclasses import dataclass
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env as check_for_sb3

import noma_aoi as na
from noma_aoi.learning import from_sb3, train
from noma_aoi.model.features import SideEncoder
from tests.model.models import Broadcast, Buffers, Bursty, Harvester, SharedFade

BRIEF = {"steps": 1200, "lanes": 8, "batch": 32, "hidden": (8,), "points": 2}


class Link(NamedTuple):
    weather: str | None
    queue: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Mixed(na.Model):
    weathers: tuple[str, ...] = ("sun", "rain")

    def start(self):
        return None

    def actions(self, link):
        return [("send", 1.5), None] if link and link.queue else [None]

    def outcomes(self, link, action):
        for weather in self.weathers:
            for queue in (), (1,), (2, 1):
                yield na.Outcome(1 / (3 * len(self.weathers)), Link(weather, queue), [0.7 if action else 0])


class Ring(na.Model):
    def start(self):
        return "0"

    def actions(self, place):
        return ["send"]

    def outcomes(self, place, action):
        yield na.Outcome(1, str((int(place) + 1) % 10_000), [0.5])


@pytest.fixture(autouse=True)
def short_scores(monkeypatch):
    monkeypatch.setattr("noma_aoi.learning.training.SCORE_SLOTS", 6)
    monkeypatch.setattr("noma_aoi.learning.training.SCORE_WARM_UP", 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [Harvester(), Buffers(deadline=(3, 5)), SharedFade(), Mixed()], ids=repr)
def test_passes_both_checkers(model):
    env = na.make_env(model)
    check_env(env.unwrapped)
    check_for_sb3(env)


@pytest.mark.parametrize(
    "model", [Harvester(), Buffers(deadline=(3, 5), weights=(1, 2)), SharedFade(age_cap=3)], ids=repr
)
def test_rewards_and_named_costs_average_to_the_exact_ones(model):
    exact, envs = na.evaluate(model, "max-weight"), na.make_env(model, 2048)
    batch, numbers, slots = envs.lanes, model.system.model.action_numbers, []
    envs.reset(seed=0)
    for _ in range(160):
        _, rewards, _, _, info = envs.step(numbers[exact.policy.decide(batch.sides, None, batch.ages)])
        costs = [info["costs"][name].mean() for name in exact.costs]
        slots.append([-rewards.mean(), *costs, *batch.control_variates().mean(0)])
    expected = [exact.aoi, *exact.costs.values(), *[0] * model.users]
    assert np.mean(slots[40:], 0) == pytest.approx(expected, rel=0.015, abs=0.004)


def test_a_forbidden_action_becomes_the_first_that_the_side_state_lists():
    env = na.make_env(Harvester(harvest=0.5))
    info, actions, charges = env.reset(seed=0)[1], env.unwrapped.actions, set()
    assert info["costs"] == {"energy": 0}
    for _ in range(30):
        charge = info["state"].side
        assert info["action_mask"].tolist() == env.unwrapped.action_masks().tolist() == [1, charge > 0]
        info = env.step(actions.index("send"))[4]
        assert info["costs"] == {"energy": charge > 0}
        charges.add(charge)
    assert charges == {0, 1}


def test_one_vectorised_copy_gives_the_single_environments_info():
    looped = gym.vector.SyncVectorEnv([lambda: na.make_env(Harvester(), max_episode_steps=7)])
    pair = [na.make_env(Harvester(), 1, max_episode_steps=7), looped]
    ours, theirs = map(gym.wrappers.vector.DictInfoToList, pair)
    np.testing.assert_equal(ours.reset(seed=3), theirs.reset(seed=3))
    for _ in range(20):
        np.testing.assert_equal(ours.step([1]), theirs.step([1]))


def test_a_vector_environments_states_stay_those_of_their_slot():
    envs = na.make_env(Bursty(), 5)
    first = envs.reset(seed=0)[1]["state"]
    _, rewards, _, _, info = envs.step([0, 1, 0, 1, 0])
    assert list(first) == copy.deepcopy(first) == [na.ModelState((1, 1), ("good", "good"))] * 5
    assert [np.mean(state.ages) for state in info["state"]] == (-rewards).tolist()
    assert info["state"][np.arange(5) > 3].tolist() == [info["state"][-1]]
    assert "state" not in na.make_env(Bursty(), 5, state_in_info=False).reset()[1]


LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("ab", max_size=2)
LABELS = st.recursive(LEAVES, lambda parts: st.lists(parts, max_size=3).map(tuple), max_leaves=6)


@given(st.lists(LABELS, min_size=1, max_size=30, unique=True))
def test_any_side_states_get_distinct_bounded_features_whatever_their_order(sides):
    features = SideEncoder(sides).encode(sides)
    assert len({row.tobytes() for row in features}) == len(sides) and (np.abs(features) <= 1).all()
    assert np.array_equal(SideEncoder(sides[::-1]).encode(sides), features)


@pytest.mark.parametrize("label", [str, float, lambda number: divmod(number, 100)])
def test_ten_thousand_side_states_get_few_features(label):
    sides = list(map(label, range(10_000)))
    features = SideEncoder(sides).encode(sides)
    assert len(np.unique(features, axis=0)) == len(sides) and features.shape[1] <= 32


def test_ten_thousand_side_states_can_be_learned_on():
    assert na.simulate(Ring(), train(Ring(), **BRIEF), 5000).aoi == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("algorithm, steps", [("dqn", 60_000), ("ppo", 150_000)])
def test_the_learners_near_the_optimum_without_the_models_chances(algorithm, steps, monkeypatch):
    monkeypatch.delattr("noma_aoi.model.batch.ModelBatch.control_variates")
    best = na.solve(Harvester())
    found = na.evaluate(Harvester(), train(Harvester(), algorithm, steps=steps, points=1))
    assert best.lower <= found.aoi < 1.03 * best.lower < 0.95 * na.evaluate(Harvester(), "max-weight").aoi


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_a_killed_run_resumes_and_its_file_acts_without_the_class(algorithm, tmp_path):
    def kill(agent):
        raise KeyboardInterrupt

    path, unbroken = tmp_path / "agent.npz", train(Mixed(), algorithm, **BRIEF)
    with pytest.raises(KeyboardInterrupt):
        train(Mixed(), algorithm, checkpoint=path, progress=kill, **BRIEF)
    with pytest.raises(na.InputError, match="its weathers is"):
        train(Mixed(weathers=("fog",)), algorithm, checkpoint=path, **BRIEF)
    train(Mixed(), algorithm, checkpoint=path, **BRIEF)
    loaded = na.load(path)
    assert not isinstance(loaded.net, Mixed)
    assert all(array.equal(unbroken.weights()[name]) for name, array in loaded.weights().items())
    assert na.simulate(loaded.net, loaded, 300).aoi == na.simulate(Mixed(), unbroken, 300).aoi


def test_an_agent_acts_on_other_parameters_where_it_can_read_them():
    agent = train(Harvester(), steps=20_000, points=1)
    larger = na.simulate(Harvester(battery=6, harvest=0.5), agent, 100).policy
    states = [(age, charge) for age in range(1, 12) for charge in range(7)]
    taken = [larger(na.ModelState((age,), charge)) for age, charge in states]
    assert taken == [agent.policy(na.ModelState((age,), min(charge, 3))) for age, charge in states]
    assert set(taken) == {"wait", "send"}

    agent = train(Mixed(), **BRIEF)
    assert na.simulate(Mixed(weathers=("rain",)), agent, 100).aoi >= 1
    with pytest.raises(na.InputError, match="'fog' is new to it"):
        na.evaluate(Mixed(weathers=("fog",)), agent)
    with pytest.raises(na.InputError, match="learned on 1 users, not 2"):
        na.evaluate(Broadcast(), agent)
    with pytest.raises(na.InputError, match="knows none of the actions"):
        na.evaluate(SharedFade(), train(Broadcast(), **BRIEF))


@pytest.mark.parametrize("learner", [PPO, MaskablePPO])
def test_a_stable_baselines_model_acts_as_it_does_in_the_environment(learner):
    net = Harvester(age_cap=9)
    model = learner("MlpPolicy", na.make_env(net), n_steps=64, seed=0).learn(64)
    model.policy.action_net.bias.data[1] += 10
    assert na.validate(model, na.solve(net), slots=1000).aoi == pytest.approx(
        na.evaluate(net, "max-weight").aoi
    )
    assert from_sb3(model, net.replace(battery=5))(na.ModelState((2,), 5)) == "send"
    with pytest.raises(na.InputError, match="not 2"):
        from_sb3(model, Bursty())


def test_mistakes_are_named():
    with pytest.raises(na.InputError, match="num_envs"):
        na.make_env(Harvester(), 0)
    with pytest.raises(na.InputError, match="must lie in"):
        na.make_env(Harvester(), 2).step([0, 2])
    with pytest.raises(na.InputError, match="Choose from: default"):
        train(Harvester(), preset="paper")
    with pytest.raises(na.InputError, match="not its class"):
        na.make_env(Harvester)
