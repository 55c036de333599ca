"""Users train and score agents with their own encoding of the named state."""

import pickle
import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

import noma_aoi as na
from noma_aoi.learning import from_sb3, train
from tests.model.models import Harvester

BRIEF = {"steps": 1200, "lanes": 8, "batch": 32, "hidden": (8,), "points": 2}


def charge_and_age(state):
    return [state.side - 1.5, state.ages[0] / 4]


def ages_and_history(state):
    return np.concatenate([state.ages, state.rounds, state.history[-1]]) / 4


def waiting_and_levels(state):
    return state.waiting, state.phase, sum(state.ages) / 4, len(state.ladders), state.ladders[0]


CASES = pytest.mark.parametrize(
    "net, observe",
    [
        (Harvester(age_cap=9), charge_and_age),
        (na.HarqNetwork(snr_db=10, distances=(1.5, 3), power_levels=8, age_cap=6), ages_and_history),
        (na.SgfNetwork(users=2, ladders={(1, 2): 0.5, (2,): 0.5}, age_cap=7), waiting_and_levels),
    ],
    ids=["own", "downlink", "uplink"],
)


def check_against_environment(policy, act, net, observe):
    """`policy` does in each named state what `act` does with the environment's observation."""
    env = na.make_env(net, observe=observe)
    (observation, info), actions, taken = env.reset(seed=0), env.unwrapped.actions, set()
    env.action_space.seed(0)
    skipped_count = 0
    for _ in range(60):
        action, chosen = act(observation, info), policy(info["state"])
        if actions is None:
            assert chosen == pytest.approx(np.clip((action.item() + 1) / 2, 0, 1), abs=1e-5)
        elif info["action_mask"][action]:
            assert chosen == actions[action]
        else:
            skipped_count += 1
        taken.add(action.item())
        observation, *_, info = env.step(env.action_space.sample())
    assert skipped_count < 50  # a forbidden action is replaced, so it cannot be compared
    return taken


@CASES
@pytest.mark.filterwarnings("error")
def test_the_observation_is_the_function_of_the_named_state(net, observe):
    check_env(na.make_env(net, observe=observe).unwrapped)
    envs = na.make_env(net, 5, observe=observe, max_episode_steps=6)
    envs.reset(seed=0)
    for _ in range(10):
        observations, *_, info = envs.step(envs.action_space.sample())
        assert observations == pytest.approx(np.array([observe(state) for state in info["state"]]))


@CASES
def test_a_stable_baselines_model_brings_its_encoding_unless_it_was_saved(net, observe, tmp_path):
    model = PPO("MlpPolicy", na.make_env(net, observe=observe), n_steps=64, seed=1, device="cpu").learn(64)
    with torch.no_grad():
        model.policy.action_net.weight.normal_()

    def act(observation, info):
        return model.predict(observation, deterministic=True)[0]

    assert len(check_against_environment(from_sb3(model, net), act, net, observe)) > 1
    model.save(tmp_path / "model.zip")
    loaded = PPO.load(tmp_path / "model.zip", device="cpu")
    assert np.array_equal(na.trace(net, from_sb3(loaded, net, observe=observe)), na.trace(net, model))
    with pytest.raises(na.InputError, match="learned with observe="):
        na.evaluate(net, loaded)


def test_an_encoding_is_found_behind_wrappers_and_in_other_processes(tmp_path):
    net, best = Harvester(age_cap=9), na.solve(Harvester(age_cap=9))
    remote = SubprocVecEnv([lambda: na.make_env(net, observe=lambda state: [state.side])])
    try:
        assert from_sb3(PPO("MlpPolicy", remote, device="cpu"), net).observer.size == 1
    finally:
        remote.close()
    env = VecNormalize(DummyVecEnv([lambda: na.make_env(net, observe=charge_and_age)]))
    model = PPO("MlpPolicy", env, n_steps=64, seed=0, device="cpu").learn(64)
    assert na.validate(model, best, slots=1000).gap >= 0
    model.save(tmp_path / "model.zip")
    with pytest.raises(na.InputError, match="that wrapper is missing"):
        na.validate(PPO.load(tmp_path / "model.zip"), best, observe=charge_and_age)


@CASES
def test_an_agent_acts_on_the_encoding_and_its_file_needs_it_again(net, observe, tmp_path):
    def kill(agent):
        raise KeyboardInterrupt

    path, agent = tmp_path / "agent.npz", train(net, observe=observe, **BRIEF)
    assert agent.settings.model_free
    with pytest.raises(KeyboardInterrupt):
        train(net, observe=observe, checkpoint=path, progress=kill, **BRIEF)
    with pytest.raises(na.InputError, match="its observe differs"):
        train(net, model_free=True, checkpoint=path, **BRIEF)
    train(net, observe=observe, checkpoint=path, **BRIEF)
    loaded = na.load(path, observe=observe)
    assert all(array.equal(agent.weights()[name]) for name, array in loaded.weights().items())
    for other in loaded, pickle.loads(pickle.dumps(agent)):
        assert np.array_equal(na.trace(net, other), na.trace(net, agent))
    assert na.evaluate(net, agent).aoi == pytest.approx(
        na.evaluate(net, lambda state: agent.policy(state)).aoi
    )
    with pytest.raises(na.InputError, match="a file holds no code"):
        na.evaluate(net, path)
    with pytest.raises(na.InputError, match="another observe"):
        na.load(path, observe=lambda state: np.array(observe(state)) + 0.01)


@pytest.mark.parametrize("algorithm, steps", [("dqn", 100_000), ("ppo", 150_000)])
def test_an_agent_is_as_good_as_its_encoding_allows(algorithm, steps, tmp_path):
    best, path = na.solve(Harvester()), tmp_path / "agent.npz"
    train(Harvester(), algorithm, observe=charge_and_age, steps=steps, points=1).save(path)
    assert 0 <= na.validate(path, best, slots=1000, observe=charge_and_age).gap < 0.03
    blind = train(Harvester(), algorithm, observe=lambda state: state.side, **BRIEF)
    assert all(
        len({blind.policy(na.ModelState((age,), side)) for age in range(1, 30)}) == 1 for side in range(4)
    )


@pytest.mark.parametrize(
    "observe, message",
    [
        ([1, 2], "must be a function"),
        (lambda state: None, "finite numbers"),
        (lambda state: ["1"], "finite numbers"),
        (lambda state: [state.side, state.ages], "one flat list"),
        (lambda state: [np.nan], "finite numbers"),
        (lambda state: [0] * state.ages[0], "as many numbers in every state"),
        (lambda state: [random.random()], "depend on the state alone"),
    ],
)
def test_a_faulty_encoding_is_refused_at_once(observe, message):
    for start in na.make_env, train:
        with pytest.raises(na.InputError, match=message):
            start(Harvester(), observe=observe)


def test_observe_is_refused_where_it_has_no_meaning():
    with pytest.raises(na.InputError, match="takes no observe"):
        gym.make("noma_aoi/Joint-v0", draws=500, observe=lambda state: state.ages)
    with pytest.raises(na.InputError, match="only for an agent"):
        na.validate("max-weight", Harvester(), observe=charge_and_age)
    with pytest.raises(na.InputError, match="learned without observe"):
        na.validate(train(Harvester(), **BRIEF), observe=charge_and_age)
