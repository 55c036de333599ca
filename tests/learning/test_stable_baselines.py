"""A Stable-Baselines3 model is scored as the policy that its own rollout follows."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnvWrapper,
    VecExtractDictObs,
    VecFrameStack,
    VecNormalize,
)

import noma_aoi as na
from noma_aoi import plots
from noma_aoi.learning import from_sb3

DOWNLINK = na.HarqNetwork(snr_db=10, distances=(1.5, 3), power_levels=8)
UPLINK = na.SgfNetwork(users=2, period=3, ladders={(1,): 0.5, (2,): 0.3, (0,): 0.2})
NETS = pytest.mark.parametrize("net", [DOWNLINK, UPLINK], ids=["downlink", "uplink"])


class ShapedReward(gym.Wrapper):
    def step(self, action):
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, -np.log(info["aoi"]), terminated, truncated, info


class Twice(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


def bare(net):
    return gym.make("noma_aoi/Harq-v0" if net.name == "harq" else "noma_aoi/Access-v0", net=net)


def vector(env):
    return DummyVecEnv([lambda: env])


def reversed_features(env):
    return wrappers.TransformObservation(env, lambda features: features[::-1].copy(), env.observation_space)


def split_observation(features):
    return {"all": features, "first": features[:1]}


def split_features(env):
    """Return `env` with Dict observations."""
    box = env.observation_space
    space = gym.spaces.Dict(all=box, first=gym.spaces.Box(box.low[:1], box.high[:1]))
    return wrappers.TransformObservation(env, split_observation, space)


SETUPS = {  # the algorithm, its wrappers, and whether the policy has a memory
    "plain": (PPO, vector, False),
    "shaped reward": (PPO, ShapedReward, False),
    "VecNormalize": (PPO, lambda env: VecNormalize(vector(env)), False),
    "NormalizeObservation": (PPO, wrappers.NormalizeObservation, False),
    "TransformObservation": (PPO, reversed_features, False),
    "VecFrameStack": (PPO, lambda env: VecNormalize(VecFrameStack(vector(env), 3)), True),
    "FrameStackObservation": (PPO, lambda env: wrappers.FrameStackObservation(env, 2), True),
    "Dict": (PPO, lambda env: VecNormalize(vector(split_features(env))), False),
    "Dict VecFrameStack": (PPO, lambda env: VecFrameStack(vector(split_features(env)), 2), True),
    "VecExtractDictObs": (PPO, lambda env: VecExtractDictObs(vector(split_features(env)), "all"), False),
    "recurrent": (RecurrentPPO, lambda env: VecNormalize(vector(env)), True),
}


def trained(algorithm, env):
    """A short run fills the wrappers' statistics; larger weights then make the action depend on the state."""
    recurrent = algorithm is RecurrentPPO
    layers = {"net_arch": [16], **({"lstm_hidden_size": 8} if recurrent else {})}
    feedforward = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
    model = algorithm(
        "MlpLstmPolicy" if recurrent else feedforward,
        env, n_steps=64, n_epochs=1, policy_kwargs=layers, seed=0, device="cpu",
    ).learn(64)  # fmt: skip
    with torch.no_grad():
        model.policy.action_net.weight *= 40
    return model


def check_against_rollout(model, net, policy, slots=150):
    """Run the model in its own environment, and `policy` beside it on the states of that run."""
    env, hidden, taken = model.get_env(), None, set()
    if model.get_vec_normalize_env():
        model.get_vec_normalize_env().training = False
    inner = env.unwrapped.envs[0]
    inner.set_wrapper_attr("update_running_mean", False)
    observation, lanes = env.reset(), inner.unwrapped.lanes
    for _ in range(slots):
        masks = {"action_masks": inner.unwrapped.action_masks()} if isinstance(model, MaskablePPO) else {}
        action, hidden = model.predict(observation, hidden, deterministic=True, **masks)
        state = lanes.named_state(lanes.arrays(), 0)
        if net.name == "harq":
            (taken_now,) = lanes.coding.state_actions(lanes.sides, lanes.ages, action)
            assert policy(state) == lanes.coding.describe(lanes.model.action_numbers[taken_now])
        else:
            low, high = model.action_space.low[0], model.action_space.high[0]
            assert policy(state) == pytest.approx((action.item() - low) / (high - low), abs=1e-5)
        taken.add(action.item())
        observation, _, (is_done,), _ = env.step(action)
        hidden = None if is_done else hidden
    assert len(taken) > 1


@NETS
@pytest.mark.parametrize("setup", SETUPS)
def test_the_policy_acts_as_the_model_does_in_its_own_environment(net, setup):
    algorithm, wrap, has_memory = SETUPS[setup]
    model = trained(algorithm, wrap(bare(net)))
    policy = from_sb3(model, net)
    check_against_rollout(model, net, policy)
    policy.simulated_slots = 300
    result = na.evaluate(net.replace(age_cap=6), policy) if not has_memory else na.evaluate(net, policy)
    assert (result.slots is not None) == has_memory
    again = pickle.loads(pickle.dumps(result))
    assert np.array_equal(na.trace(again.net, again, 50), na.trace(result.net, policy, 50))


class LatePhaseFlag(gym.Wrapper):
    """Negates the observations after slot 250 of an episode."""

    def reset(self, **options):
        self.elapsed_slots = 0
        return self.env.reset(**options)

    def step(self, action):
        observation, *rest = self.env.step(action)
        self.elapsed_slots += 1
        return -observation if self.elapsed_slots > 250 else observation, *rest


@pytest.mark.parametrize(
    "algorithm, wrap, episode_length",
    [
        (PPO, lambda env: wrappers.TimeAwareObservation(env, normalize_time=True), 20),
        (PPO, lambda env: wrappers.TimeAwareObservation(env, flatten=False, normalize_time=True), 20),
        (PPO, lambda env: wrappers.TimeLimit(wrappers.TimeAwareObservation(env), 7), 20),
        (PPO, lambda env: VecFrameStack(vector(env), 3), 20),
        (PPO, LatePhaseFlag, 260),
        (RecurrentPPO, vector, 20),
    ],
    ids=["time", "time in Dict", "outer TimeLimit", "VecFrameStack", "late phase", "recurrent"],
)
def test_memory_is_cleared_at_episode_boundaries(algorithm, wrap, episode_length):
    model = trained(algorithm, wrap(na.make_env(UPLINK, max_episode_steps=episode_length)))
    check_against_rollout(model, UPLINK, from_sb3(model, UPLINK), slots=2 * episode_length + 5)


def test_time_dependent_model_scores_its_long_run_aoi():
    """The user sends only in the first half of each 10-slot episode, and always succeeds."""
    net = na.SgfNetwork(users=1, period=1, ladders=(1,))
    env = wrappers.TimeAwareObservation(na.make_env(net, max_episode_steps=10), normalize_time=True)
    model = PPO("MlpPolicy", env, policy_kwargs={"net_arch": []}, device="cpu")
    with torch.no_grad():
        model.policy.action_net.weight.zero_()[0, -1] = -100
        model.policy.action_net.bias.fill_(45)
    expected = np.mean([1, 1, 1, 1, 1, 2, 3, 4, 5, 6])
    assert na.simulate(net, model, 1000).aoi == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("observe", [None, lambda state: np.log(state.ages)], ids=["default", "observe"])
def test_model_with_only_reward_normalization_needs_no_wrapper(observe, tmp_path):
    path, env = tmp_path / "model.zip", na.make_env(UPLINK, observe=observe)
    model = trained(PPO, VecNormalize(vector(env), norm_obs=False))
    model.save(path)
    check_against_rollout(model, UPLINK, from_sb3(PPO.load(path, model.get_env()), UPLINK))
    check_against_rollout(model, UPLINK, from_sb3(PPO.load(path), UPLINK, env))
    check_against_rollout(model, UPLINK, from_sb3(PPO.load(path, env), UPLINK, env))
    with pytest.raises(na.InputError, match="If it had norm_obs=False"):
        from_sb3(PPO.load(path, env), UPLINK)


def test_action_wrappers_and_masks_are_followed():
    model = trained(PPO, wrappers.RescaleAction(bare(UPLINK), np.float32(-0.5), np.float32(2)))
    check_against_rollout(model, UPLINK, from_sb3(model, UPLINK))
    model = trained(MaskablePPO, VecNormalize(vector(bare(DOWNLINK))))
    check_against_rollout(model, DOWNLINK, from_sb3(model, DOWNLINK))


@NETS
def test_a_recurrent_model_sees_every_slot_once_in_each_tool(net, monkeypatch):
    model, best, calls = trained(RecurrentPPO, bare(net)), na.solve(net, 1e-4), []
    policy, predict = from_sb3(model, net), model.policy.predict
    policy.simulated_slots = 3000

    def spy(observation, hidden, **options):
        calls.append(hidden is None)
        return predict(observation, hidden, **options)

    monkeypatch.setattr(model.policy, "predict", spy)
    for _ in range(2):
        calls.clear()
        na.simulate(net.replace(deadline=5), policy, 200)
        assert calls == [True] + [False] * 209
    for tool in na.structure_of, plots.policy_map, plots.policy_maps:
        calls.clear()
        tool(policy, best)
        assert np.flatnonzero(calls).tolist() == [0, 1000] and len(calls) <= 1200  # two episodes
    found = na.validate(policy, best)
    assert found.method == "simulated" and found.threshold_agreement is None and "has a memory" in found.note
    with pytest.raises(na.InputError, match="has a memory"):
        na.policy_table(policy)


@NETS
def test_a_saved_model_needs_the_wrappers_that_it_learned_with(net, tmp_path):
    env = VecNormalize(vector(bare(net)))
    model = trained(PPO, env)
    model.save(tmp_path / "model.zip")
    env.save(tmp_path / "statistics.pkl")
    for given in None, bare(net):
        with pytest.raises(na.InputError, match="that wrapper is missing"):
            na.validate(PPO.load(tmp_path / "model.zip", given), net)
    restored = VecNormalize.load(tmp_path / "statistics.pkl", vector(bare(net)))
    check_against_rollout(model, net, from_sb3(PPO.load(tmp_path / "model.zip"), net, restored))

    model = trained(PPO, bare(net))
    model.save(tmp_path / "model.zip")
    check_against_rollout(model, net, from_sb3(PPO.load(tmp_path / "model.zip"), net))


@pytest.mark.parametrize("normalised", [False, True])
def test_a_saved_off_policy_model_is_judged_alike(normalised, tmp_path):
    env = vector(bare(DOWNLINK))
    model = DQN("MlpPolicy", VecNormalize(env) if normalised else env, buffer_size=100, seed=0).learn(50)
    model.save(tmp_path / "model.zip")
    loaded = DQN.load(tmp_path / "model.zip")
    if normalised:
        with pytest.raises(na.InputError, match="that wrapper is missing"):
            from_sb3(loaded, DOWNLINK)
    else:
        assert np.array_equal(*(na.trace(DOWNLINK, from_sb3(each, DOWNLINK)) for each in (loaded, model)))


class Unknown(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        return self.venv.step_wait()


@pytest.mark.parametrize(
    "wrap, cause",
    [
        (Twice, "repeat actions"),
        (lambda env: wrappers.StickyAction(env, 0.5), "StickyAction cannot be replayed"),
        (lambda env: Unknown(vector(env)), "Unknown cannot be replayed"),
    ],
)
def test_wrappers_that_cannot_be_replayed_are_refused(wrap, cause):
    with pytest.raises(na.InputError, match=cause):
        from_sb3(PPO("MlpPolicy", wrap(bare(DOWNLINK)), device="cpu"), DOWNLINK)


def test_wrappers_in_other_processes_are_noticed():
    plain, wrapped = (
        SubprocVecEnv([make]) for make in (lambda: bare(UPLINK), lambda: reversed_features(bare(UPLINK)))
    )
    try:
        assert from_sb3(PPO("MlpPolicy", plain, device="cpu"), UPLINK).net == UPLINK
        with pytest.raises(na.InputError, match="TransformObservation live in other processes"):
            from_sb3(PPO("MlpPolicy", wrapped, device="cpu"), UPLINK)
    finally:
        plain.close()
        wrapped.close()
