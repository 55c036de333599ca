"""Every tool takes every kind of policy, and finds the same in it."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from stable_baselines3 import PPO

import noma_aoi as na
from noma_aoi.learning import from_sb3, train
from tests.model.models import Harvester

NET = Harvester(age_cap=8)
KINDS = ["optimal", "name", "function", "solution", "agent", "file", "sb3"]


def send_when_stale(state):
    return "send" if state.side and state.ages[0] > 2 else "wait"


@pytest.fixture(scope="module")
def policies(tmp_path_factory):
    """By kind: the policy as a user passes it, and as a plain function of the state."""
    best, path = na.solve(NET), tmp_path_factory.mktemp("policies") / "agent.npz"
    agent = train(NET, "ppo", steps=8192, points=1)
    agent.save(path)
    model = PPO("MlpPolicy", na.make_env(NET), n_steps=64, seed=0, device="cpu").learn(64)
    return {
        "optimal": ("optimal", best.policy),
        "name": ("max-weight", NET.system.baseline("max-weight")),
        "function": (send_when_stale, send_when_stale),
        "solution": (best, best.policy),
        "agent": (agent, agent.policy),
        "file": (path, agent.policy),
        "sb3": (model, from_sb3(model, NET)),
    }


@pytest.mark.parametrize("kind", KINDS)
def test_each_tool_takes(kind, policies):
    policy, plain = policies[kind]
    expected, best = na.evaluate(NET, lambda state: plain(state)), policies["solution"][0]
    assert na.evaluate(NET, policy).aoi == pytest.approx(expected.aoi)
    assert na.validate(policy, best, slots=1000).aoi == pytest.approx(expected.aoi)
    assert na.simulate(NET, policy, 200).aoi == na.simulate(NET, plain, 200).aoi
    assert np.array_equal(na.trace(NET, policy, 50), na.trace(NET, plain, 50))
    assert na.age_statistics(NET, policy, 5).distribution == pytest.approx(
        na.age_statistics(NET, plain, 5).distribution
    )
    assert na.policy_table(policy, NET).equals(na.policy_table(plain, NET))
    found, wanted = (na.structure_of(each, best, slots=1000) for each in (policy, plain))
    assert found.thresholds.equals(wanted.thresholds)


@pytest.mark.parametrize("kind", ["file", "sb3"])  # drawing is slow, and these two need the most converting
def test_each_plot_takes(kind, policies):
    def numbers(policy):
        ages = na.plots.age_trace(NET, policy), na.plots.age_distribution(NET, policy)
        return [
            na.plots.data_of(ax).select_dtypes("number") for ax in (na.plots.policy_map(policy, NET), *ages)
        ]

    for found, wanted in zip(*map(numbers, policies[kind]), strict=True):
        assert found.size and found.to_numpy() == pytest.approx(wanted.to_numpy(), nan_ok=True)
    plt.close("all")


def test_a_sweep_takes_them_all_in_one_list(policies):
    table = na.sweep(NET, {"error": [0.2, 0.4]}, policies=[policies[kind][0] for kind in KINDS], workers=1)
    labels = ["optimal", "max-weight", "send_when_stale", "Solution", "ppo", "agent.npz", "PPO"]
    assert table.policy.tolist() == 2 * labels and not table.error.any()
    expected = [
        na.evaluate(NET.replace(error=error), policies[kind][0]).aoi for error in (0.2, 0.4) for kind in KINDS
    ]
    assert table.aoi.tolist() == pytest.approx(expected)


def test_anything_else_is_refused():
    with pytest.raises(na.InputError, match="A policy is a name"):
        na.evaluate(NET, 0.5)
