import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_checker import check_env as check_for_sb3

import noma_aoi as na
from noma_aoi.learning.sgf.beams import FrameActor
from noma_aoi.sgf.physical import draw_channels, form_beams, receive

PAIR = {"snr_db": 10, "distances": (3, 1.5), "power_levels": 6}
UPLINK = na.SgfNetwork(draws=20_000)
NETS = {"Harq": na.HarqNetwork(**PAIR), "Access": UPLINK, "Joint": UPLINK}
HARQ_VARIANTS = [
    {},
    {"scheme": "after-nack", "max_rounds": 3},
    {"serve": "any"},
    {"serve": "any", "scheme": "after-nack", "age_cap": 4},
    {"max_rounds": 1, "deadline": 2, "weights": (1, 3)},
    {"penalty": (0, 1, 4), "penalty_slope": 2},
]


def mean_reward(envs, choose, slots=240):
    observations, _ = envs.reset(seed=0)
    return np.mean([envs.step(choose())[1] for _ in range(slots)][60:])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("task", NETS)
def test_passes_both_checkers(task):
    env = gym.make(f"noma_aoi/{task}-v0", net=NETS[task])
    check_env(env.unwrapped)
    check_for_sb3(env)


@pytest.mark.parametrize("task", NETS)
def test_one_vectorised_copy_is_the_single_environment(task):
    name, options = f"noma_aoi/{task}-v0", {"net": NETS[task], "max_episode_steps": 7}
    native, looped = gym.make_vec(name, 1, **options), gym.make_vec(name, 1, "sync", **options)
    np.testing.assert_array_equal(native.reset(seed=3)[0], looped.reset(seed=3)[0])
    native.action_space.seed(0)
    truncations = 0
    for _ in range(20):
        actions = native.action_space.sample()
        ours, theirs = native.step(actions), looped.step(actions)
        np.testing.assert_equal(ours[:4], theirs[:4])
        assert ours[4].keys() == theirs[4].keys() and not ours[2].any()
        truncations += ours[3].sum()
    assert truncations == 2


@pytest.mark.parametrize("variant", HARQ_VARIANTS)
def test_masks_allow_exactly_the_models_actions(variant):
    net = na.HarqNetwork(**PAIR, **variant)
    batch, model = net.system.batch(16, np.random.default_rng(0)), net.system.model
    coding, everything = batch.coding, np.arange(batch.action_count)
    for _ in range(6):
        batch.step(batch.random_actions())
        for side, ages, mask in zip(batch.sides, batch.ages, batch.masks(batch.view()), strict=True):
            undelivered = (ages > model.tables.choices.delivered_age[side]) @ [1, 2]
            offered = model.tables.offered(side)
            if net.scheme == "after-nack":
                offered = offered[model.split_action(model.action_numbers[offered])[0] & ~undelivered == 0]
            taken = coding.state_actions(0 * everything + side, np.tile(ages, (len(mask), 1)), everything)
            assert sorted(taken[mask]) == sorted(offered)
            assert set(taken[~mask]) <= set(taken[mask])
            assert np.array_equal(model.action_numbers[taken[mask]], everything[mask])


@pytest.mark.parametrize("variant", HARQ_VARIANTS)
def test_downlink_rewards_average_to_the_exact_cost(variant):
    net = na.HarqNetwork(**PAIR, **variant)
    policy, envs = net.system.baseline("max-weight"), gym.make_vec("noma_aoi/Harq-v0", 2048, net=net)
    actions = net.system.model.action_numbers
    found = mean_reward(envs, lambda: actions[policy.decide(envs.lanes.sides, None, envs.lanes.ages)])
    assert -found == pytest.approx(na.evaluate(net, policy).aoi, rel=0.015)
    assert envs.lanes.user_costs(envs.lanes.ages).sum(1) == pytest.approx(envs.lanes.cost_of_ages())


@pytest.mark.parametrize(
    "variant",
    [
        {"draws": 20_000},
        {"ladders": (1, 2), "age": "generation", "affordable": (1, 0.6)},
        {"ladders": "2,1:0.5;3:0.5", "age": "hold", "sees_levels": False, "age_cap": 5},
        {"ladders": (2,), "collisions": "capacity", "deadline": 3},
    ],
)
def test_access_rewards_average_to_the_exact_cost_and_control_variates_to_zero(variant):
    net = na.SgfNetwork(**variant)
    envs, actions = gym.make_vec("noma_aoi/Access-v0", 2048, net=net), np.full((2048, 1), -0.2)
    assert -mean_reward(envs, lambda: actions) == pytest.approx(na.evaluate(net, "fixed:0.4").aoi, rel=0.015)
    batch = net.system.batch(20_000, np.random.default_rng(0))
    batch.reset()
    for _ in range(4):
        batch.step(batch.random_actions())
        assert np.abs(batch.control_variates().mean(0)).max() < 0.012 and batch.control_variates().std() > 0.2


def test_joint_rewards_match_the_access_model_of_the_same_beams():
    net = UPLINK.replace(beamformer="zf")
    envs = gym.make_vec("noma_aoi/Joint-v0", 256, net=net)

    def zero_forcing():
        beams = form_beams(net, envs.lanes.channels).reshape(256, -1).view(float)
        return np.hstack([beams / np.abs(beams).max(1, keepdims=True), np.full((256, 1), 0.6)])

    exact = na.evaluate(net, "fixed:0.8")
    assert mean_reward(envs, zero_forcing) == pytest.approx(exact.throughput - exact.aoi, rel=0.01)


@given(st.integers(1, 5), st.integers(1, 4), st.integers(0, 1000))
def test_learned_beams_ignore_rotations_phases_and_user_order(users, antennas, seed):
    net, rng = na.SgfNetwork(grant_users=users, antennas=antennas), np.random.default_rng(seed)
    actor, channels = FrameActor(net, (8,), scaled=True), draw_channels(net, rng, 4, users)
    rotation = np.linalg.qr(rng.normal(size=(antennas, antennas, 2)) @ [1, 1j])[0]
    order = rng.permutation(users)
    moved = np.ascontiguousarray((rotation @ channels * np.exp(1j * rng.uniform(0, 7, users)))[:, :, order])
    first, second = (
        receive(net, actor.beamformer(each), each, each).grant_gains for each in (channels, moved)
    )
    np.testing.assert_allclose(first[:, order][:, :, order], second, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "task, action", [("Harq", -1), ("Harq", 8), ("Harq", 0.5), ("Access", [np.nan]), ("Joint", [0.0])]
)
def test_an_action_outside_the_space_is_refused(task, action):
    env = gym.make(f"noma_aoi/{task}-v0", net=NETS[task]).unwrapped
    env.reset(seed=0)
    with pytest.raises(na.InputError, match="must lie in"):
        env.step(action)


@pytest.mark.parametrize("net", [NETS["Harq"].replace(max_rounds=3, age_cap=4), UPLINK])
def test_a_function_of_the_named_state_can_drive_the_environment(net):
    env, policy = na.make_env(net), na.evaluate(net, net.system.baselines[-1]).policy
    actions, state, sent = env.unwrapped.actions, env.reset(seed=0)[1]["state"], []
    for slot in range(1, 30):
        sent.append(policy(state))
        *_, info = env.step(actions.index(sent[-1]) if actions else np.array([2 * sent[-1] - 1]))
        state = info["state"]
        assert info["aoi"] == pytest.approx(np.mean(state.ages))
        if actions and slot > 1:
            assert state.history == (sent[-2].powers, sent[-1].powers)
        elif not actions:
            assert state.phase == slot % net.period and len(state.ladders) == net.grant_users


def test_environments_need_no_torch():
    code = "import sys; sys.modules['torch'] = None; import noma_aoi as na; "
    code += "na.make_env(na.SgfNetwork(ladders=(2,))).reset()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_parameters_stand_in_for_the_network():
    assert gym.make("noma_aoi/Harq-v0", **PAIR).unwrapped.net == NETS["Harq"]
    with pytest.raises(na.InputError, match="net=HarqNetwork"):
        gym.make("noma_aoi/Harq-v0", net=UPLINK)
    with pytest.raises(na.InputError, match="real channels"):
        gym.make("noma_aoi/Joint-v0", ladders=(2, 1))


@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_stable_baselines_can_make_an_environment_by_name():
    from stable_baselines3.common.env_util import make_vec_env

    envs = make_vec_env("noma_aoi/Access-v0", 2, env_kwargs={"users": 2, "ladders": (2,)})
    assert len(envs.reset()) == 2
    with pytest.raises(na.InputError, match="allows every action"):
        envs.env_method("action_masks")


@pytest.mark.parametrize("task", NETS)
def test_a_reset_mask_restarts_only_its_copies_and_their_episodes(task):
    envs = gym.make_vec(f"noma_aoi/{task}-v0", 3, net=NETS[task], max_episode_steps=5)
    mask, actions = np.array([False, True, False]), np.zeros_like(envs.action_space.sample())
    envs.reset(seed=0)
    for _ in range(2):
        before = envs.step(actions)[0]
    after, info = envs.reset(options={"reset_mask": mask})
    assert np.array_equal(after[~mask], before[~mask]) and np.array_equal(info["_aoi"], mask)
    assert (envs.lanes.ages[mask] == 1).all() and (envs.lanes.ages[~mask] > 1).any()
    steps = [envs.step(actions) for _ in range(5)]
    assert [np.flatnonzero(step[3]).tolist() for step in steps] == [[], [], [0, 2], [], [1]]
    assert np.array_equal(steps[3][1] == 0, ~mask)  # the step that restarts a copy has no reward
    with pytest.raises(na.InputError, match="reset_mask"):
        envs.reset(options={"reset_mask": [0, 2]})


def collect_observations(env, step_count=30):
    env.action_space.seed(0)
    return np.array([env.step(env.action_space.sample())[0] for _ in range(step_count)])


@pytest.mark.parametrize("num_envs", [None, 3])
@pytest.mark.parametrize("task", ["Harq", "Access"])
def test_generator_assigned_after_reset_is_used(task, num_envs):
    trajectories = []
    for seed in 1, 1, 2:
        env = na.make_env(NETS[task], num_envs)
        env.reset(seed=0)
        env.np_random = np.random.default_rng(seed)
        trajectories.append(collect_observations(env))
    assert np.array_equal(trajectories[0], trajectories[1])
    assert not np.array_equal(trajectories[0], trajectories[2])


@pytest.mark.parametrize("task", NETS)
def test_seed_list_matches_sync_vector_env(task):
    name, options = f"noma_aoi/{task}-v0", {"net": NETS[task], "max_episode_steps": 5}
    native, reference = gym.make_vec(name, 3, **options), gym.make_vec(name, 3, "sync", **options)
    native.action_space.seed(0)
    for seeds, mask in [([1, 2, 1], [1, 1, 1]), ([7, None, 9], [1, 1, 0]), (None, [0, 1, 0])]:
        actual, expected = (
            env.reset(seed=seeds, options={"reset_mask": np.array(mask, bool)})[0]
            for env in (native, reference)
        )
        np.testing.assert_allclose(actual, expected, atol=1e-6)
        assert native.np_random_seed == reference.np_random_seed
        for _ in range(8):
            actions = native.action_space.sample()
            for actual, expected in zip(native.step(actions)[:4], reference.step(actions)[:4], strict=True):
                np.testing.assert_allclose(actual, expected, atol=1e-6)
    with pytest.raises(na.InputError, match="num_envs=3 items"):
        native.reset(seed=[1, 2])


@pytest.mark.parametrize("num_envs", [None, 2])
def test_max_episode_steps_of_minus_one_disables_truncation(num_envs):
    env = na.make_env(NETS["Harq"], num_envs, max_episode_steps=-1)
    env.reset(seed=0)
    assert not np.any([env.step(env.action_space.sample())[3] for _ in range(1001)])
    with pytest.raises(na.InputError, match="or -1 for no limit"):
        na.make_env(NETS["Harq"], num_envs, max_episode_steps=0)
