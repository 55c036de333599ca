import pickle
import shutil
from copy import deepcopy
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch

import noma_aoi as na
from aoi_solvers.threads import limited_to
from noma_aoi.core.storage import read_archive, write_archive
from noma_aoi.learning import from_sb3, train
from noma_aoi.learning.harq.staged import StagedActor
from noma_aoi.learning.networks import Exploration
from noma_aoi.model.batch import ModelBatch

PAIR = na.HarqNetwork(snr_db=6, distances=(1.5, 3), power_levels=10)
BUSY_UPLINK = na.SgfNetwork(users=3, period=6, ladders=(2,))
UPLINK = na.SgfNetwork(users=3, draws=10_000)
BRIEF = {"steps": 1200, "lanes": 8, "batch": 32, "hidden": (8,), "points": 2}
LEARNERS = [
    (PAIR, "dqn", {"warm_up": 100, "replay": 500}),
    (PAIR.replace(serve="any", scheme="after-nack", age_cap=6), "ppo", {}),
    (PAIR.replace(serve="any", deadline=(3, 4)), "dqn", {"model_free": True, "warm_up": 100}),
    (PAIR.replace(serve="any", scheme="after-nack"), "ppo", {"model_free": True}),
    (PAIR.replace(deadline=3), "dqn", {"preset": "paper"}),
    (BUSY_UPLINK.replace(sees_levels=False, penalty=(0, 2, 5), penalty_slope=1), "ppo", {"model_free": True}),
    (UPLINK, "hierarchical", {}),
    (UPLINK, "hierarchical", {"preset": "paper"}),
]


@pytest.fixture(autouse=True)
def short_scores(monkeypatch):
    monkeypatch.setattr("noma_aoi.learning.training.SCORE_SLOTS", 6)
    monkeypatch.setattr("noma_aoi.learning.training.SCORE_WARM_UP", 0)


def weights(agent):
    return {name: array.numpy() for name, array in agent.weights().items()}


def kill(agent):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "algorithm, settings",
    [
        ("dqn", {"steps": 40_000}),
        ("dqn", {"steps": 80_000, "model_free": True, "lanes": 256, "batch": 512, "epsilon_decay": 0.9999}),
        ("ppo", {"steps": 100_000}),
        ("ppo", {"steps": 200_000, "model_free": True, "lanes": 512, "batch": 512}),
    ],
)
def test_the_downlinks_learners_near_the_optimum(algorithm, settings):
    agent, best = train(PAIR, algorithm, points=1, **settings), na.solve(PAIR)
    assert (
        best.lower <= na.evaluate(PAIR, agent).aoi < 1.03 * best.lower < na.evaluate(PAIR, "fixed-power").aoi
    )


def test_access_ppo_beats_greedy():
    found = na.validate(train(BUSY_UPLINK, steps=200_000, points=1), na.solve(BUSY_UPLINK))
    assert found.gap < 0.01 and found.aoi < 0.98 * na.evaluate(BUSY_UPLINK, "greedy").aoi


def test_the_hierarchy_learns_beams_from_nothing():
    def throughput(net):
        return na.evaluate(net, "greedy").throughput / na.evaluate(UPLINK, "greedy").throughput

    untrained = train(UPLINK, "hierarchical", steps=3072, points=1, beam_rate=1e-12)
    agent = train(UPLINK, "hierarchical", steps=60_000, points=2, progress=lambda each: throughput(each.net))
    assert throughput(untrained.net) < 0.5 and 0.9 < throughput(agent.net) <= 1


@pytest.mark.parametrize("net, algorithm, settings", LEARNERS)
def test_a_killed_run_resumes_to_the_same_agent_and_its_file_acts_alike(net, algorithm, settings, tmp_path):
    path, options, seen = tmp_path / "agent.npz", BRIEF | settings, []
    unbroken = train(net, algorithm, **options)
    with pytest.raises(KeyboardInterrupt):
        train(net, algorithm, checkpoint=path, progress=kill, **options)
    assert 0 < na.load(path).steps < unbroken.steps <= BRIEF["steps"]
    resumed = train(net, algorithm, checkpoint=path, progress=seen.append, **options)
    assert len(seen) == 1
    for agent in (resumed, na.load(path), train(net, algorithm, checkpoint=path, progress=kill, **options)):
        np.testing.assert_equal(weights(agent), weights(unbroken))
        np.testing.assert_equal(agent.curve, unbroken.curve)
    loaded = na.load(path)
    assert na.simulate(loaded.net, loaded, 200).aoi == na.simulate(unbroken.net, unbroken, 200).aoi


def test_the_seed_decides_the_run_and_leaves_torch_alone():
    before, threads = torch.random.get_rng_state(), torch.get_num_threads()
    first, second = (weights(train(BUSY_UPLINK, seed=seed, **BRIEF)) for seed in (1, 2))
    assert not any(np.array_equal(first[name], second[name]) for name in first)
    assert torch.equal(before, torch.random.get_rng_state()) and torch.get_num_threads() == threads


@pytest.mark.parametrize("net, algorithm", [(PAIR, "dqn"), (PAIR, "ppo"), (BUSY_UPLINK, "ppo")])
def test_a_model_free_run_does_not_depend_on_the_models_chances(net, algorithm, monkeypatch):
    expected = weights(train(net, algorithm, model_free=True, **BRIEF))
    for batch in ("model.batch.ModelBatch", "sgf.batch.AccessBatch"):
        monkeypatch.setattr(
            f"noma_aoi.{batch}.control_variates", lambda self: np.full(self.ages.shape, np.nan)
        )
    agent = train(net, algorithm, model_free=True, **BRIEF)
    np.testing.assert_equal(weights(agent), expected)
    assert not hasattr(agent.networks["actor"], "success")


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
@pytest.mark.parametrize("model_free", [True, False])
def test_a_model_free_run_depends_on_nothing_but_its_slots(algorithm, model_free, monkeypatch):
    """The learner is handed a network of another SNR, while its slots still come from `PAIR`."""
    options, make_batch = BRIEF | {"model_free": model_free}, ModelBatch.__init__
    expected = weights(train(PAIR, algorithm, **options))

    def with_the_slots_of_pair(self, coding, count, rng):
        make_batch(self, coding, count, rng)
        self.model = PAIR.system.model

    monkeypatch.setattr(ModelBatch, "__init__", with_the_slots_of_pair)
    found = weights(train(PAIR.replace(snr_db=20), algorithm, **options))
    assert all(np.array_equal(found[name], expected[name]) for name in found) == model_free


@pytest.mark.parametrize("scheme", ["at-will", "after-nack"])
def test_the_staged_actor_draws_allowed_actions_with_the_chances_that_it_reports(scheme):
    envs = PAIR.replace(serve="any", scheme=scheme).system.batch(64, rng := np.random.default_rng(0))
    actor, everything = StagedActor(envs.coding, envs.feature_count, (8,)), range(envs.action_count)
    for _ in range(3):
        envs.play(envs.random_actions())
    view, allowed = actor.tensors(envs.view()), envs.masks(envs.view())
    with torch.no_grad():
        logs = [
            actor.likelihood(view, torch.full((64,), each), Exploration(0, 0, 0))[0] for each in everything
        ]
        chances, (drawn, drawn_logs) = torch.stack(logs, 1).exp().numpy(), actor.sample(view, rng, 0)
    assert np.array_equal(chances > 1e-9, allowed) and chances.sum(1) == pytest.approx(1, abs=1e-5)
    assert drawn_logs.exp().numpy() == pytest.approx(chances[range(64), drawn], rel=1e-4)


def test_a_checkpoint_of_format_1_goes_on_as_an_unbroken_run(tmp_path):
    """The file holds the first half of this run."""
    path = shutil.copy(Path(__file__).with_name("format-1-checkpoint.npz"), tmp_path)
    options, seen = BRIEF | {"warm_up": 100, "replay": 500}, []
    saved_weights, weights_by_point = weights(na.load(path)), []
    resumed = train(PAIR, "dqn", checkpoint=path, progress=seen.append, **options)
    train(PAIR, "dqn", progress=lambda agent: weights_by_point.append(deepcopy(weights(agent))), **options)
    assert len(seen) == 1 and len(weights_by_point) == 2
    if not all(
        np.allclose(array, saved_weights[name], 0, 1e-6) for name, array in weights_by_point[0].items()
    ):
        pytest.skip("this processor or version of PyTorch rounds the first half unlike the one that saved it")
    for name, array in weights_by_point[1].items():
        np.testing.assert_allclose(weights(resumed)[name], array, atol=1e-4)


def test_a_checkpoint_of_format_1_keeps_the_defaults_that_it_began_with(tmp_path):
    path = shutil.copy(Path(__file__).with_name("format-1-model-free-checkpoint.npz"), tmp_path)
    net = na.HarqNetwork(snr_db=10, distances=(1.5, 3), power_levels=8)
    options = {"model_free": True, "steps": 1024, "lanes": 8, "points": 2, "hidden": (8,)}
    with pytest.raises(na.InputError, match="its clip is 0.2, not 0.3"):
        train(net, "ppo", checkpoint=path, clip=0.3, **options)
    resumed = train(net, "ppo", checkpoint=path, **options)
    assert resumed.curve["steps"].tolist() == [504, 1008]  # whole rounds of 72 slots
    assert not resumed.settings.staged and resumed.settings.repeat_bonus == 2


def test_another_runs_file_is_not_overwritten(tmp_path):
    path = tmp_path / "agent.npz"
    train(BUSY_UPLINK, checkpoint=path, **BRIEF)
    saved = path.read_bytes()
    with pytest.raises(na.InputError, match="its seed is 0, not 1"):
        train(BUSY_UPLINK, checkpoint=path, seed=1, **BRIEF)
    with pytest.raises(na.InputError, match="its period is 6, not 2"):
        train(BUSY_UPLINK.replace(period=2), checkpoint=path, **BRIEF)
    assert path.read_bytes() == saved


def test_damaged_weights_are_refused(tmp_path):
    path = tmp_path / "agent.npz"
    train(BUSY_UPLINK, **BRIEF).save(path)
    header, arrays = read_archive(path)
    write_archive(path, "agent", header, arrays | {"weights.actor.mean.0.bias": np.zeros(3)})
    with pytest.raises(na.InputError, match="missing or damaged"):
        na.load(path)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"algorithm": "hierarchical"}, "Choose from: dqn, ppo"),
        ({"preset": "papers"}, "Did you mean 'paper'"),
        ({"learning_rat": 1}, "Did you mean 'learning_rate'"),
        ({"at_most": {"power": 0.5}}, "keep to no budget"),
        ({"steps": 3}, "steps must be at least 64"),
        ({"device": "abacus"}, "'abacus' cannot be used"),
        ({"checkpoint": "no/such/folder.npz"}, "does not exist"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(na.InputError, match=message):
        train(PAIR, **options)


@pytest.mark.parametrize(
    "task, net", [("Harq", PAIR.replace(age_cap=8)), ("Access", BUSY_UPLINK.replace(age_cap=9))]
)
def test_a_stable_baselines_model_scores_as_it_does_in_the_environment(task, net):
    name = f"noma_aoi/{task}-v0"
    model = sb3.PPO("MlpPolicy", gym.make(name, net=net), n_steps=64, seed=0).learn(64)
    envs, rewards = gym.make_vec(name, 1024, net=net), []
    observations, _ = envs.reset(seed=0)
    for _ in range(150):
        observations, reward, *_ = envs.step(model.predict(observations, deterministic=True)[0])
        rewards.append(reward)
    assert na.validate(model, net, slots=1000).aoi == pytest.approx(-np.mean(rewards[30:]), rel=0.015)
    with pytest.raises(na.InputError, match="must have learned on"):
        from_sb3(model, na.HarqNetwork(snr_db=20, max_rounds=1))


def test_a_learned_beamformer_can_be_trained_over(tmp_path):
    net = train(UPLINK, "hierarchical", **BRIEF).net
    for algorithm in ("ppo", "hierarchical"):
        agent = train(net, algorithm, checkpoint=tmp_path / algorithm, seed=1, **BRIEF)
        loaded = na.load(tmp_path / algorithm)
        assert na.evaluate(loaded.net, "greedy").aoi == pytest.approx(na.evaluate(agent.net, "greedy").aoi)


def test_too_many_actions_are_refused():
    with pytest.raises(na.TooLarge, match="actions"):
        train(na.HarqNetwork(snr_db=30, distances=range(1, 13), power_levels=86, max_rounds=1))


@pytest.mark.parametrize("net, algorithm, settings", LEARNERS)
def test_an_agent_is_the_same_in_double_precision_and_after_pickling(net, algorithm, settings, tmp_path):
    usual = train(net, algorithm, **BRIEF | settings)
    expected = na.simulate(usual.net, usual, 200)
    torch.set_default_dtype(torch.float64)
    try:
        agent = train(net, algorithm, **BRIEF | settings)
        agent.save(tmp_path / "agent.npz")
        for each in agent, na.load(tmp_path / "agent.npz"), pickle.loads(pickle.dumps(agent)):
            assert all(np.array_equal(array, weights(usual)[name]) for name, array in weights(each).items())
            assert na.simulate(each.net, each, 200).aoi == expected.aoi
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    again = pickle.loads(pickle.dumps(expected))
    assert na.simulate(again.net, again, 200).aoi == expected.aoi


@pytest.mark.parametrize(
    "make_context",
    [torch.inference_mode, torch.no_grad, partial(torch.autocast, "cpu"), partial(torch.device, "meta")],
    ids=["inference_mode", "no_grad", "autocast", "default device"],
)
def test_training_and_loading_ignore_the_callers_torch_mode(make_context, tmp_path):
    expected = train(BUSY_UPLINK, **BRIEF)
    with make_context():
        trained = train(BUSY_UPLINK, checkpoint=tmp_path / "agent.npz", **BRIEF)
        loaded = na.load(tmp_path / "agent.npz")
        aoi = na.simulate(BUSY_UPLINK, loaded, 200).aoi
    for agent in trained, loaded:
        np.testing.assert_equal(weights(agent), weights(expected))
    assert aoi == na.simulate(BUSY_UPLINK, expected, 200).aoi


def test_policies_run_torch_within_the_thread_limit():
    agent = train(BUSY_UPLINK, **BRIEF)
    model = sb3.PPO("MlpPolicy", na.make_env(BUSY_UPLINK), device="cpu")
    original_count, observed_counts = torch.get_num_threads(), []
    torch.set_num_threads(3)
    try:
        for policy, module in (agent, agent.networks["actor"].mean), (model, model.policy.action_net):
            observed_counts.clear()
            module.register_forward_hook(lambda *_: observed_counts.append(torch.get_num_threads()))
            with limited_to(2):
                na.simulate(BUSY_UPLINK, policy, 200)
            assert set(observed_counts) == {2} and torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(original_count)
