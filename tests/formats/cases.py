"""The networks and runs behind the format 2 files, and the results that are recorded for each.

Release 0.2.0 imports this module too, to write those files, so it uses only public names.
"""

import json
from dataclasses import astuple, dataclass, is_dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import noma_aoi as na

TESTS_DIRECTORY = Path(__file__).parents[1]
ARCHIVE_DIRECTORY = TESTS_DIRECTORY / "core" / "saved"
SWEEP_DIRECTORY = TESTS_DIRECTORY / "study" / "saved" / "format-2"
RESULTS_PATH = ARCHIVE_DIRECTORY / "format-2-results.json"
RESULT_FIELDS = ("aoi", "per_user", "true_aoi", "discount", "costs", "details")
SOLUTION_FIELDS = (
    *RESULT_FIELDS, "note", "lower", "upper", "converged", "tol", "upper_proven", "at_most", "prices",
)  # fmt: skip


class SensorState(NamedTuple):
    charge: int
    channel: str


@dataclass(frozen=True, kw_only=True)
class Sensor(na.Model):
    """Two users, named-tuple side states, tuple actions, and parameters of several types."""

    battery: int = 2
    harvest: float = 0.5
    reliability: tuple[float, ...] = (0.9, 0.6)
    initial_channel: str = "good"
    has_fading: bool = True
    users = 2

    def start(self):
        return SensorState(0, self.initial_channel)

    def actions(self, side):
        return [("wait", None), ("send", 0), ("send", 1)] if side.charge else [("wait", None)]

    def outcomes(self, side, action):
        gain = 0.5 if self.has_fading and side.channel == "bad" else 1
        success = [gain * value * (user == action[1]) for user, value in enumerate(self.reliability)]
        for harvested, channel in product((0, 1), ("good", "bad")):
            probability = (self.harvest if harvested else 1 - self.harvest) / 2
            charge = min(side.charge - (action[0] == "send") + harvested, self.battery)
            yield na.Outcome(probability, SensorState(charge, channel), success)

    def costs(self, side, action):
        return {"energy": int(action[0] == "send")}


@dataclass(frozen=True, kw_only=True)
class Channel(na.Model):
    """One user on a Markov channel, with plain tuples as side states."""

    def start(self):
        return ("good", 0)

    def actions(self, side):
        return ["wait", "send"]

    def outcomes(self, side, action):
        success = [(0.9, 0.25)[side[1]] * (action == "send")]
        yield na.Outcome(0.75, side, success)
        yield na.Outcome(0.25, ("good", 0) if side[1] else ("bad", 1), success)

    def costs(self, side, action):
        return {"energy": int(action == "send")}


@dataclass(frozen=True, kw_only=True)
class Scheduler(na.Model):
    """Too many users for a grid of ages. Each slot serves one."""

    reliability: tuple[float, ...] = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.1, 0.05)
    users = 12

    def actions(self, side):
        return range(self.users)

    def outcomes(self, side, action):
        yield na.Outcome(1, side, [value * (user == action) for user, value in enumerate(self.reliability)])


def observe_sensor(state):
    return [*np.log(state.ages), state.side.charge, state.side.channel == "good"]


DOWNLINK = na.HarqNetwork(snr_db=6, distances=(1.5, 3), power_levels=5)
MANY_USER_DOWNLINK = na.HarqNetwork(
    snr_db=25, distances=np.arange(10, 22) / 10, max_rounds=1, serve="any", max_served=1, power_levels=1
)
UPLINK = na.SgfNetwork(users=3, period=2, ladders=(2,))
BEAM_UPLINK = na.SgfNetwork(users=2, period=2, grant_users=2, antennas=2, draws=500)

# By name: the network, and the arguments of `solve`.
SOLUTIONS = {
    "model": (Sensor(age_cap=8), {}),
    "model-discounted": (Sensor(weights=(1, 2), deadline=(3, 4)), {"discount": 0.9}),
    "model-budget": (Channel(), {"at_most": {"energy": 0.3}, "tol": 0.01}),
    "harq-counters": (DOWNLINK.replace(snr_db=3), {"tol": 0.02}),
    "harq-shared-rows": (DOWNLINK.replace(snr_db=14, power_levels=36, max_rounds=3, age_cap=4), {}),
    "index": (Scheduler(), {"effort": 0.01}),
    "max-weight": (MANY_USER_DOWNLINK, {"effort": 0.01}),
    "sgf": (UPLINK.replace(age="generation"), {"tol": 0.02}),
    "sgf-start-ages": (UPLINK.replace(period=4, ladders=(1,), age_cap=12), {}),
    "sgf-budget": (BEAM_UPLINK.replace(collisions="link"), {"at_most": {"outage": 0.02}, "tol": 0.05}),
}

SHORT_RUN = {"steps": 256, "lanes": 4, "batch": 16, "hidden": (4,), "points": 2}
DQN_RUN = SHORT_RUN | {"algorithm": "dqn", "warm_up": 16, "replay": 64}
PPO_RUN = SHORT_RUN | {"algorithm": "ppo", "update_period": 8}
HIERARCHY_RUN = PPO_RUN | {"algorithm": "hierarchical", "beam_hidden": (4,), "beam_period": 2}
# By name: the network, and the arguments of `train`. There is a run for each class of neural network.
TRAINING_RUNS = {
    "harq-dqn": (DOWNLINK, DQN_RUN),
    "harq-dqn-by-user": (DOWNLINK, DQN_RUN | {"model_free": True}),
    "harq-dqn-paper": (DOWNLINK, DQN_RUN | {"preset": "paper"}),
    "harq-ppo-staged": (DOWNLINK, PPO_RUN | {"model_free": True}),
    "model-ppo-observe": (Sensor(), PPO_RUN | {"observe": observe_sensor}),
    "sgf-hierarchical": (BEAM_UPLINK, HIERARCHY_RUN),
    "sgf-hierarchical-paper": (BEAM_UPLINK, HIERARCHY_RUN | {"preset": "paper"}),
}
CHECKPOINT_NAMES = ("harq-dqn", "model-ppo-observe", "sgf-hierarchical")

# By name: the network, the swept parameter, its values, and the other arguments of each call of `sweep`.
SWEEPS = {
    "harq": (
        DOWNLINK.replace(age_cap=6),
        "snr_db",
        [8, 10],
        [{"policies": ["optimal", "max-weight"]}, {"policies": "fixed-power", "seeds": 0, "slots": 1000}],
    ),
    "model": (Sensor(age_cap=6), "battery", [1, 2], [{"at_most": {"energy": 0.3}}]),
    "sgf": (UPLINK.replace(age_cap=6), "users", [2, 3], [{"policies": ["optimal", "fixed:0.5"]}]),
}


def get_archive_path(kind, name):
    return ARCHIVE_DIRECTORY / f"format-2-{kind}-{name}.npz"


def convert_to_json(value):
    """`value` as it is after a round trip through JSON. A dataclass becomes a list."""
    return json.loads(
        json.dumps(value, default=lambda item: astuple(item) if is_dataclass(item) else item.tolist())
    )


def list_states(net):
    """States with ages from 1 to 40, in several side states."""
    age_rows = [
        tuple((1, 2, 3, 4, 6, 9, 17, 40)[(row + user * (row // 3 + user)) % 8] for user in range(net.users))
        for row in range(12)
    ]
    if isinstance(net, na.SgfNetwork):
        # In the last phase of a period, with every user still waiting.
        ladders, phase = net.ladders or (1, 2), net.period - 1
        return [
            na.SgfState(tuple(net.period * age + phase for age in ages), phase, net.users, ladders)
            for ages in age_rows
        ]
    if isinstance(net, na.HarqNetwork) and net.max_rounds == 1:
        return [na.HarqState(ages, (1,) + (0,) * (net.users - 1), ()) for ages in age_rows]
    if isinstance(net, na.HarqNetwork):
        histories = [((level, net.power_levels - level),) * (net.max_rounds - 1) for level in (1, 2)]
        return [
            na.HarqState(tuple(age + 1 for age in ages), rounds, history)
            for ages, rounds, history in zip(
                age_rows, [(1, 1), (2, 2), (1, 2)] * 4, histories * 6, strict=True
            )
        ]
    side_states = {
        "Sensor": [SensorState(1, "good"), SensorState(2, "bad")],
        "Channel": [("good", 0), ("bad", 1)],
        "Scheduler": [None],
    }
    return [na.ModelState(ages, side) for ages in age_rows for side in side_states[net.name]]


def describe_action(solution, state):
    """A randomised policy of a user's model draws an action in each call, so its distribution is recorded."""
    if solution.at_most and isinstance(state, na.ModelState):
        return solution.policy.chances(state)
    return solution.policy(state)


def describe_solution(solution):
    evaluation = na.evaluate(solution.net, solution)
    return convert_to_json(
        {
            "parameters": solution.net.parameters,
            "fields": {name: getattr(solution, name) for name in SOLUTION_FIELDS},
            "actions": [describe_action(solution, state) for state in list_states(solution.net)],
            "evaluation": {
                name: getattr(evaluation, name) for name in (*RESULT_FIELDS, "method", "interval")
            },
        }
    )


def describe_agent(agent):
    return convert_to_json(
        {
            "parameters": agent.trained_on.parameters,
            "fields": {name: getattr(agent, name) for name in ("algorithm", "seed", "steps", "curve")},
            "settings": vars(agent.settings),
            "actions": [agent.policy(state) for state in list_states(agent.net)],
        }
    )


def describe_plot(directory, parameter_name):
    """The curves that are drawn from a sweep's directory."""
    axes = na.plots.aoi_curves(directory, x=parameter_name)
    return convert_to_json(na.plots.data_of(axes).to_dict("list"))


def interrupt_training(agent):
    raise KeyboardInterrupt


def write_checkpoint(name, path):
    """Save the first half of a training run."""
    net, options = TRAINING_RUNS[name]
    with pytest.raises(KeyboardInterrupt):
        na.learning.train(net, checkpoint=path, progress=interrupt_training, **options)
