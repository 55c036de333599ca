"""Replays the Gymnasium wrappers that stood between a model and its environment, outside that environment."""

from collections import deque
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from numpy.typing import NDArray

from noma_aoi.core.errors import InputError
from noma_aoi.environments.envs import NO_TIME_LIMIT, NomaEnv

Observations = NDArray | dict[str, NDArray]  # a batch, with a row for each

# These change neither observations nor actions. They are left out, since some write files or end episodes.
PASSIVE = {
    "Monitor",
    "NormalizeReward",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "TimeLimit",
}
# The replay is compared with the wrappers on a real environment for one episode, within these limits.
MIN_TRIAL_SLOTS, MAX_TRIAL_SLOTS = 200, 5000
ADVICE = "Give make_env your encoding as observe=, or write the agent as a function of the state."


def active_wrappers(env: gym.Env) -> list[gym.Wrapper]:
    """The wrappers around `env` that may change observations or actions, innermost first."""
    if not isinstance(env, gym.Wrapper):
        return []
    inner = active_wrappers(env.env)
    return inner if type(env).__name__ in PASSIVE else [*inner, env]


class WrapperReplay:
    """Copies of `wrappers` that turn a bare environment's observations into a model's, and its actions back.

    Running statistics are frozen. Wrappers that cannot be replayed faithfully are refused. The copies are
    reset every `episode_length` slots, or when one of them ends the episode, as they were in training.
    """

    def __init__(self, wrappers: Sequence[gym.Wrapper], bare: NomaEnv, episode_length: int) -> None:
        self._source = _Source(bare, episode_length)
        self._env: gym.Env = self._source
        self.has_memory = False
        self.forget()
        if not wrappers:
            return
        names = ", ".join(type(wrapper).__name__ for wrapper in wrappers)
        try:
            self._env = _wrapped_copy(wrappers, self._source)
            limited = (
                bare if episode_length == NO_TIME_LIMIT else gym.wrappers.TimeLimit(bare, episode_length)
            )
            slot_count = min(max(episode_length, MIN_TRIAL_SLOTS), MAX_TRIAL_SLOTS)
            self._run_trial(_wrapped_copy(wrappers, limited), bare, slot_count)
        except Exception as error:  # the wrappers are the user's code, which may fail in any way
            raise InputError(f"The wrappers {names} cannot be replayed: {error}. {ADVICE}") from error
        self.forget()

    @property
    def spaces(self) -> tuple[gym.Space, gym.Space]:
        """Those of the model's observations and actions."""
        return self._env.observation_space, self._env.action_space

    @property
    def is_episode_start(self) -> bool:
        """Whether the latest observation was the first of an episode."""
        return self._source.elapsed_slots == 0

    def forget(self) -> None:
        self._last_action: Any = None

    def observations(self, features: NDArray) -> Observations:
        """What the model sees of each row of bare observations."""
        if self._env is self._source:
            self._observe_slot(features[-1])  # counts the slot, for a model with a memory
            return features
        return _stack_observations([self._observe_slot(row) for row in features], self._env.observation_space)

    def actions(self, chosen: NDArray) -> NDArray:
        """The bare environment's action for each of the model's."""
        self._last_action = chosen[-1]
        env = self._env
        while isinstance(env, gym.Wrapper):
            if isinstance(env, gym.ActionWrapper):
                chosen = np.array([env.action(action) for action in chosen])
            env = env.env
        return chosen

    def _observe_slot(self, features: NDArray) -> Any:
        """Return the model's next observation, which after the end of an episode is that of a reset."""
        observation, is_done = self._advance(features)
        return self._env.reset()[0] if is_done else observation

    def _advance(self, features: NDArray) -> tuple[Any, bool]:
        """Pass `features` through the wrappers. Return the observation, and whether the episode ended."""
        self._source.observation = features
        if self._last_action is None:
            return self._env.reset()[0], False
        observation, _, terminated, truncated, _ = self._env.step(self._last_action)
        return observation, terminated or truncated

    def _run_trial(self, real: gym.Env, bare: NomaEnv, slot_count: int) -> None:
        """Check the replay against `real`, the same wrappers around `bare`, and set `has_memory`."""
        real.action_space.seed(0)
        observation, is_done, history = real.reset(seed=0)[0], False, []
        expected_actions: list[NDArray] = []  # that should reach the bare environment; none after a reset
        for _ in range(slot_count):
            features = bare.lanes.view()["features"][0]
            self._source.received.clear()
            replayed, _ = self._advance(features)
            if not np.array_equal(self._source.received, expected_actions):
                raise ValueError("they repeat actions, or change them at random or outside an ActionWrapper")
            if not data_equivalence(replayed, observation, exact=True):
                raise ValueError("their observations are random, or need more than those of the environment")
            if isinstance(bare.action_space, gym.spaces.Discrete):
                if not np.array_equal(real.get_wrapper_attr("action_masks")(), bare.action_masks()):
                    raise ValueError("they change the action masks")
            history.append((features, deepcopy(observation)))
            action = real.action_space.sample()
            expected_actions = list(self.actions(np.array([action])))
            if is_done:
                observation, is_done, expected_actions = real.reset()[0], False, []
                self.forget()
            else:
                observation, _, terminated, truncated, _ = real.step(action)
                is_done = terminated or truncated
        self.has_memory = not all(
            data_equivalence(self._observe_slot(features), observation, exact=True)
            for features, observation in reversed(history)
        )


class _Source(gym.Env):
    """Stands in for the bare environment: it shows the observation that it was given, and notes actions."""

    def __init__(self, bare: NomaEnv, episode_length: int) -> None:
        self.episode_length, self.elapsed_slots = episode_length, 0
        self.net, self.observation_space, self.action_space = (
            bare.net,
            bare.observation_space,
            bare.action_space,
        )
        self.observation: NDArray = np.empty(0)
        self.info = bare.reset(seed=0)[1]  # for wrappers that log it or shape the reward with it
        self.received: deque = deque(maxlen=2)  # enough to see that an action was repeated

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[NDArray, dict[str, Any]]:
        self.elapsed_slots = 0
        return self.observation.copy(), dict(self.info)

    def step(self, action: Any) -> tuple[NDArray, float, bool, bool, dict[str, Any]]:
        self.received.append(action)
        self.elapsed_slots += 1
        return self.observation.copy(), 0.0, False, self.elapsed_slots == self.episode_length, dict(self.info)


def _stack_observations(observations: Sequence[Any], space: gym.Space) -> Observations:
    """Batch `observations` as a Stable-Baselines3 vector environment does."""
    if isinstance(space, gym.spaces.Dict):
        return {
            key: np.array([observation[key] for observation in observations], subspace.dtype)
            for key, subspace in space.items()
        }
    return np.array(observations, space.dtype)


def _wrapped_copy(wrappers: Sequence[gym.Wrapper], env: gym.Env) -> gym.Env:
    """`env` inside copies of `wrappers`, which leaves the user's own as they are."""
    for wrapper in wrappers:
        env = deepcopy(wrapper, {id(wrapper.env): env})
        if isinstance(env, gym.wrappers.NormalizeObservation):
            env.update_running_mean = False
    return env
