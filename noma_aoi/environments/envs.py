"""The Gymnasium environments, single and vectorised. Each takes `net`, or the network's parameters."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import CloudpickleWrapper, batch_space
from numpy.typing import NDArray

from aoi_solvers.jit import jit
from noma_aoi.core.api import system_of
from noma_aoi.core.batch import FEATURE_LIMIT, Batch
from noma_aoi.core.errors import InputError
from noma_aoi.core.observing import LARGEST
from noma_aoi.core.parameters import optional, truth, whole
from noma_aoi.core.random_streams import create_generator
from noma_aoi.core.system import Network
from noma_aoi.environments.info import NamedStates, VectorInfo
from noma_aoi.harq.network import HarqNetwork
from noma_aoi.sgf.beam_batch import JointBatch
from noma_aoi.sgf.network import SgfNetwork

EPISODE = 1000  # slots before a truncation; no episode ever terminates
MAX_COPIES = 2**20
SEED_COUNT = 2**53  # from which a seeded reset draws the seed of the network's own stream


def _own_batch(net: Network, count: int, rng: np.random.Generator) -> Batch:
    return system_of(net).batch(count, rng)


ANY_NETWORK = "Network"  # the task that takes any network, as `net`
TASKS: dict[str, tuple[type[Network], Callable[..., Batch]]] = {
    "Harq": (HarqNetwork, _own_batch),
    "Access": (SgfNetwork, _own_batch),
    "Joint": (SgfNetwork, JointBatch),
}


class _OnBatch:
    """What both forms share. `lanes` is the batch of environments that they step."""

    def __init__(self, task: str, net: Network | None, parameters: dict[str, Any], count: int) -> None:
        parameters.pop("render_mode", None)  # Stable-Baselines3 always asks for one; nothing is rendered
        self._gives_state = truth("state_in_info", parameters.pop("state_in_info", True))
        self.observe = parameters.pop("observe", None)
        if task == ANY_NETWORK:
            if net is None or parameters:
                raise InputError(f"The {task} environment takes a network as net=..., and no parameters.")
            make_batch: Callable[..., Batch] = _own_batch
        else:
            kind, make_batch = TASKS[task]
            if net is None:
                net = kind.from_parameters(parameters)
            elif parameters or not isinstance(net, kind):
                raise InputError(
                    f"The {task} environment takes either net={kind.__name__}(...) or its parameters."
                )
        self.net, self.lanes = net, make_batch(net, count, np.random.default_rng())
        self._seed_source: np.random.Generator | None = None
        if self.observe is not None:
            states = make_batch(net, 1, np.random.default_rng(0)).example_states()
            self.lanes.observe_with(self.lanes.observer_for(self.observe, states))
        limit = FEATURE_LIMIT if self.observe is None else LARGEST
        self._observations = gym.spaces.Box(-limit, limit, (self.lanes.feature_count,), np.float32)
        self._actions: gym.Space = (
            gym.spaces.Box(-1, 1, (self.lanes.action_size,), np.float32)
            if self.lanes.action_count is None
            else gym.spaces.Discrete(self.lanes.action_count)
        )

    @cached_property
    def actions(self) -> list[Any] | None:
        """What each action's number stands for. None if actions are real."""
        return self.lanes.actions()

    @property
    def wrapped_observe(self) -> CloudpickleWrapper:
        """`observe`, in a form that can be sent to another process even if it is a lambda."""
        return CloudpickleWrapper(self.observe)

    def _seed_lanes(self, np_random: np.random.Generator) -> None:
        """Gymnasium's `np_random` is `default_rng(seed)`, which the user's policy may draw from too."""
        if np_random is not self._seed_source:
            self._seed_source = np_random
            self.lanes.rng = create_generator(int(np_random.integers(SEED_COUNT)))

    def _masks(self) -> NDArray:
        masks = self.lanes.masks(self.lanes.view())
        if masks is None:
            raise InputError("Only numbered actions have masks: this network allows every action.")
        return masks

    def _observations_and_info(self) -> tuple[NDArray, dict[str, NDArray]]:
        view, info = self.lanes.view(), self.lanes.measures()
        if (masks := self.lanes.masks(view)) is not None:
            info["action_mask"] = masks.view(np.int8)
        return view["features"], info

    def _checked(self, actions: Any) -> NDArray:
        """Compiled code does not check its indices, so this does."""
        actions, count, size = np.asarray(actions), self.lanes.count, self.lanes.action_size
        if (limit := self.lanes.action_count) is not None:
            whole_numbers = actions.dtype.kind in "iu" and actions.size == count
            if whole_numbers and _all_below(numbers := actions.astype(np.int64).reshape(count), limit):
                return numbers
        elif actions.dtype.kind in "iuf" and actions.size == count * size:
            if np.count_nonzero(np.isfinite(actions)) == actions.size:
                return actions.reshape(count, size)
        raise InputError(f"Each of {count} actions must lie in {self._actions}, not {actions!r}.")


class NomaEnv(_OnBatch, gym.Env):
    """One network. `make_env` describes it."""

    def __init__(self, task: str = ANY_NETWORK, net: Network | None = None, **parameters: Any) -> None:
        super().__init__(task, net, parameters, 1)
        self.observation_space, self.action_space = self._observations, self._actions

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[NDArray, dict[str, Any]]:
        super().reset(seed=seed)
        self._seed_lanes(self.np_random)
        self.lanes.reset()
        return self._observed()

    def step(self, action: Any) -> tuple[NDArray, float, bool, bool, dict[str, Any]]:
        self.lanes.play(self._checked(action))
        observation, info = self._observed()
        return observation, float(self.lanes.rewards(info)), False, False, info

    def _observed(self) -> tuple[NDArray, dict[str, Any]]:
        observations, rows = self._observations_and_info()
        info = {name: values[0] for name, values in rows.items()}
        if self._gives_state:
            info["state"] = self.lanes.named_state(self.lanes.state_arrays(), 0)
        if costs := self.lanes.named_costs():
            info["costs"] = {name: values[0] for name, values in costs.items()}
        return observations[0], info

    def action_masks(self) -> NDArray:
        """Whether each action is allowed now, as sb3-contrib's MaskablePPO asks."""
        return self._masks()[0]


class NomaVectorEnv(_OnBatch, VectorEnv):
    """`num_envs` networks in one compiled step. One that is truncated restarts on the next step."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        task: str,
        num_envs: int = 1,
        net: Network | None = None,
        max_episode_steps: int | None = EPISODE,
        **parameters: Any,
    ) -> None:
        self.num_envs = whole(1, MAX_COPIES)("num_envs", num_envs)
        super().__init__(task, net, parameters, self.num_envs)
        self._slots = np.zeros(self.num_envs, np.int64)  # of each copy's episode so far
        self._everyone = np.ones(self.num_envs, bool)
        self._episode = optional(whole(1))("max_episode_steps", max_episode_steps) or np.inf
        self.single_observation_space, self.single_action_space = self._observations, self._actions
        self.observation_space = batch_space(self._observations, self.num_envs)
        self.action_space = batch_space(self._actions, self.num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[NDArray, dict[str, Any]]:
        """Restart every copy, or those where `options["reset_mask"]` is true. All draw from one generator."""
        chosen = np.asarray((options or {}).get("reset_mask", self._everyone))
        if chosen.dtype != bool or chosen.shape != self._everyone.shape:
            raise InputError(
                f"reset_mask must hold True or False for each of {self.num_envs}, not {chosen!r}."
            )
        super().reset(seed=seed)
        self._seed_lanes(self.np_random)
        self._restart(chosen)
        return self._observed(chosen, self.lanes.named_costs())

    def step(self, actions: Any) -> tuple[NDArray, NDArray, NDArray, NDArray, dict[str, Any]]:
        ended = self._slots == self._episode
        restarts = np.count_nonzero(ended)  # several times faster than `any` or `all`
        if restarts < self.num_envs:
            self.lanes.play(self._checked(actions))
            self._slots += 1
        costs = self.lanes.named_costs()
        if restarts:
            self._restart(ended)
        observations, info = self._observed(self._everyone, costs)
        rewards = self.lanes.rewards(info)
        if restarts:
            for values in rewards, *costs.values():
                values[ended] = 0
        return observations, rewards, np.zeros(self.num_envs, bool), self._slots == self._episode, info

    def action_masks(self) -> NDArray:
        """Whether each action is allowed now, as (copies, actions)."""
        return self._masks()

    def _restart(self, chosen: NDArray) -> None:
        """Reset all copies, then put back the state of those not `chosen`."""
        kept = {name: rows[~chosen] for name, rows in self.lanes.arrays().items()}
        self.lanes.reset()
        for name, rows in self.lanes.arrays().items():
            rows[~chosen] = kept[name]
        self._slots[chosen] = 0

    def _observed(self, reported: NDArray, costs: dict[str, NDArray]) -> tuple[NDArray, dict[str, Any]]:
        observations, rows = self._observations_and_info()
        info: dict[str, Any] = dict(rows)
        if self._gives_state:
            info["state"] = NamedStates(self.lanes)
        if costs:
            info["costs"] = _marked(costs, reported)
        return observations, VectorInfo(_marked(info, reported))


@jit
def _all_below(numbers: NDArray, limit: int) -> bool:
    """Whether each lies from 0 to `limit` - 1. For one copy, numpy's min and max take as long as a slot."""
    return 0 <= numbers.min() and numbers.max() < limit


def _marked(info: dict[str, Any], reported: NDArray) -> dict[str, Any]:
    """Gymnasium marks the copies for which each entry holds, under its name with an underscore."""
    return info | {f"_{name}": reported.copy() for name in info}
