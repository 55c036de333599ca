"""A Stable-Baselines3 model as a policy, with the wrappers and the memory that it learned with."""

from __future__ import annotations

import re
from inspect import signature
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from noma_aoi.core.api import system_of
from noma_aoi.core.batch import View, in_pieces
from noma_aoi.core.errors import InputError
from noma_aoi.core.observing import LARGEST, Observe
from noma_aoi.core.policy_checks import FunctionWithMemory
from noma_aoi.core.system import Network, Policy
from noma_aoi.environments.envs import EPISODE, NO_TIME_LIMIT, NomaEnv
from noma_aoi.learning.torch_state import isolate_inference
from noma_aoi.learning.wrappers import ADVICE, PASSIVE, Observations, WrapperReplay, active_wrappers
from noma_aoi.model.definition import Model

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.vec_env import VecEnv, VecFrameStack
    from stable_baselines3.common.vec_env.stacked_observations import StackedObservations

SLOTS_WITH_MEMORY = 100_000  # that `evaluate` simulates; each takes a pass through the model of its own
AGE_ERROR = 1e-5  # relative, of an age read back from its logarithm in single precision
PASS_ENV = "Pass its environment with all its wrappers, as in from_sb3(model, net, env)."
RESTORE_WRAPPERS = f"{PASS_ENV} VecNormalize.load restores saved statistics."

NEEDS_OBSERVE = (
    "The model learned with observe=, which its file does not hold. Pass the same function again, as in "
    "from_sb3(model, net, observe=function)."
)


def from_sb3(
    model: BaseAlgorithm, net: Network, env: VecEnv | gym.Env | None = None, *, observe: Observe | None = None
) -> Policy:
    """The deterministic policy of a model from Stable-Baselines3 or sb3-contrib.

    The model sees observations through the wrappers that it learned with, whose statistics are not updated.
    A recurrent model, or one whose wrappers have a state, keeps its memory from slot to slot, so it can only
    be simulated. The memory is cleared wherever an episode of its environment would end. Action masks are
    passed to a model that takes them. Otherwise a forbidden action is replaced, as in the environment.

    Parameters
    ----------
    model : BaseAlgorithm
        One that learned on an environment from `make_env`, or on `noma_aoi/Harq-v0` or `noma_aoi/Access-v0`.
    net : Network
        The network on which it is to act.
    env : VecEnv or gymnasium.Env, optional
        The wrapped environment that it learned on, by default the model's own. A model loaded from a file
        has none, and needs it if there were wrappers, or if it learned on your own `Model` with other
        parameters than `net` has. It is only read, never stepped.
    observe : callable, optional
        The encoding that the model learned with, by default that of `env`.

    Returns
    -------
    Policy
        Every tool also takes the model itself, and then calls this with the defaults.

    Raises
    ------
    InputError
        If the model does not fit the network, or its wrappers are missing or cannot be replayed.

    Examples
    --------
    >>> from stable_baselines3 import PPO
    >>> import noma_aoi as na
    >>> net = na.SgfNetwork(users=2, period=2, ladders=(1,))
    >>> model = PPO("MlpPolicy", na.make_env(net), seed=0, device="cpu")
    >>> policy = from_sb3(model, net)  # untrained, it tries about half the time
    >>> round(policy(na.SgfState(ages=(2, 4), phase=0, waiting=2, ladders=(1,))), 1)
    0.5
    """
    system = system_of(net)
    is_env_explicit = env is not None
    if env is None:
        if not hasattr(model, "get_env"):
            raise InputError(f"This is not a whole Stable-Baselines3 model. {PASS_ENV}")
        env = model.get_env()
    if observe is None and (wrapped := _attribute(env, "wrapped_observe")):
        observe = wrapped.fn
    bare = NomaEnv(net=_learned_on(env, net), observe=observe)
    rule = _ModelRule(model, env, bare, is_env_explicit)
    policy = system.policy(bare.net.system.learned_policy(rule, bare.lanes.observer))
    if rule.has_memory:
        policy = system.policy(_SlotBySlot(policy, rule))
        policy.simulated_slots = SLOTS_WITH_MEMORY
    return policy


def _learned_on(env: Any, net: Network) -> Network:
    """The network whose observations the model reads. Those of a `Model` depend on its parameters."""
    home = _attribute(env, "net") if isinstance(net, Model) else None
    return home if isinstance(home, Model) else net


def _attribute(env: Any, name: str) -> Any:
    """That of the bare environment within `env`, or None if it cannot be had."""
    inner = getattr(env, "unwrapped", None)
    if inner is None or isinstance(inner, gym.Env):
        return getattr(inner, name, None)
    if getattr(inner, "closed", False) or not inner.has_attr(name):
        return None
    return inner.get_attr(name, 0)[0]


def _get_episode_length(env: Any) -> int:
    """Return the time limit of `env`, or the default of `make_env` if there is no environment to ask."""
    if isinstance(env, gym.Wrapper):
        inner_length = _get_episode_length(env.env)
        if not isinstance(env, gym.wrappers.TimeLimit):
            return inner_length
        length = env._max_episode_steps
        return length if inner_length == NO_TIME_LIMIT else min(length, inner_length)
    if isinstance(env, gym.Env):
        return NO_TIME_LIMIT
    if env is None or getattr(env.unwrapped, "closed", False):
        return EPISODE
    if local_envs := getattr(env.unwrapped, "envs", None):
        return _get_episode_length(local_envs[0])
    return _attribute(env, "_max_episode_steps") or NO_TIME_LIMIT


class _ModelRule:
    """The bare environment's action for each row of a view. With memory, a view is one row: the next slot."""

    def __init__(
        self, model: Any, env: VecEnv | gym.Env | None, bare: NomaEnv, is_env_explicit: bool
    ) -> None:
        vector_wrappers, wrappers = _wrappers_of(env)
        if bare.observe is None and _has_own_encoding(model) and env is None:
            raise InputError(NEEDS_OBSERVE)
        self._replay = WrapperReplay(wrappers, bare, _get_episode_length(env))
        self._filters, seen_space = _filters(vector_wrappers, self._replay.spaces[0])
        _check_spaces(model, seen_space, self._replay.spaces[1])
        if not self._filters:
            _check_for_missing_wrapper(model, bare, bool(wrappers), is_env_explicit)
        # The library's models only pass `predict` on to their `policy`, which unlike them can be pickled.
        is_stock = type(model).predict.__module__.startswith(("stable_baselines3.", "sb3_contrib."))
        self._predictor = getattr(model, "policy", model) if is_stock else model
        takes_masks = "action_masks" in signature(model.predict).parameters
        self._masks = bare.lanes.masks if takes_masks and bare.lanes.action_count else None
        self._stacks = [each for each in self._filters if isinstance(each, _FrameStack)]
        self._hidden: Any = None
        bare.reset(seed=0)
        self(bare.lanes.view())  # a recurrent model answers with a hidden state
        self.has_memory = self._hidden is not None or self._replay.has_memory or bool(self._stacks)
        self.forget()

    def forget(self) -> None:
        self._replay.forget()

    @isolate_inference()
    def __call__(self, view: View) -> NDArray:
        return in_pieces(self._act, view)

    def _act(self, view: View) -> NDArray:
        seen = self._replay.observations(view["features"])
        if self._replay.is_episode_start:
            self._hidden = None
            for stack in self._stacks:
                stack.forget()
        for apply in self._filters:
            seen = apply(seen)
        masks = {"action_masks": self._masks(view)} if self._masks else {}
        actions, self._hidden = self._predictor.predict(seen, self._hidden, deterministic=True, **masks)
        return self._replay.actions(actions)


class _SlotBySlot(FunctionWithMemory):
    """`policy`, whose `rule` has a memory, as a function of the state."""

    def __init__(self, policy: Policy, rule: _ModelRule) -> None:
        self._policy, self._rule = policy, rule

    def __call__(self, state: Any) -> Any:
        return self._policy(state)

    def forget(self) -> None:
        self._rule.forget()


class _FrameStack:
    """What a `VecFrameStack` does, for one run of its own."""

    def __init__(self, wrapper: VecFrameStack) -> None:
        stack: StackedObservations = wrapper.stacked_obs
        self._frames: Any = type(stack)(1, stack.n_stack, stack.observation_space, _get_channels_order(stack))
        self._is_empty = True

    def forget(self) -> None:
        self._is_empty = True

    def __call__(self, observation: Observations) -> Observations:
        if self._is_empty:
            self._is_empty = False
            return self._frames.reset(observation)
        return self._frames.update(observation, np.array([False]), [{}])[0]


def _get_channels_order(stack: StackedObservations) -> Any:
    """Return the `channels_order` argument that reproduces `stack`."""
    if isinstance(stack.observation_space, gym.spaces.Dict):
        return {
            key: _get_channels_order(substack) for key, substack in stack.sub_stacked_observations.items()
        }
    return "first" if stack.channels_first else "last"


def _wrappers_of(env: Any) -> tuple[list[VecEnv], list[gym.Wrapper]]:
    """Stable-Baselines3's wrappers around `env` and Gymnasium's within it, each innermost first."""
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnvWrapper

    if isinstance(env, VecEnvWrapper):
        vector_wrappers, wrappers = _wrappers_of(env.venv)
        return [*vector_wrappers, env], wrappers
    if isinstance(env, DummyVecEnv):
        return [], active_wrappers(env.envs[0])
    if isinstance(env, gym.Env):
        return [], active_wrappers(env)
    if isinstance(env, SubprocVecEnv) and not env.closed:
        names = re.findall(r"<(\w+)", env.env_method("__str__", indices=0)[0].split("NomaEnv")[0])
        if unknown := sorted(set(names) - PASSIVE):
            raise InputError(
                f"The wrappers {', '.join(unknown)} live in other processes. Build the same environment on a "
                "DummyVecEnv, with the statistics that it learned, and call from_sb3(model, net, env)."
            )
    elif not isinstance(env, SubprocVecEnv | None):
        raise InputError(f"The wrappers within a {type(env).__name__} cannot be seen. {PASS_ENV}")
    return [], []


def _filters(vector_wrappers: list[VecEnv], space: gym.Space) -> tuple[list[Any], gym.Space]:
    """What these wrappers do to a batch of observations from `space`, in order, and the space after them."""
    from stable_baselines3.common.vec_env import (
        VecCheckNan,
        VecExtractDictObs,
        VecFrameStack,
        VecMonitor,
        VecNormalize,
    )

    filters: list[Any] = []
    for wrapper in vector_wrappers:
        if isinstance(wrapper, VecMonitor | VecCheckNan):
            continue
        if isinstance(wrapper, VecNormalize):
            filters.append(wrapper.normalize_obs)
        elif isinstance(wrapper, VecFrameStack):
            filters.append(_FrameStack(wrapper))
        elif isinstance(wrapper, VecExtractDictObs):
            filters.append(itemgetter(wrapper.key))
        else:
            raise InputError(f"The wrapper {type(wrapper).__name__} cannot be replayed. {ADVICE}")
        if wrapper.venv.observation_space != space:
            raise InputError(_misfit("observations", wrapper.venv.observation_space, space))
        space = wrapper.observation_space
    return filters, space


def _check_spaces(model: Any, observations: gym.Space, actions: gym.Space) -> None:
    if model.observation_space != observations:
        raise InputError(_misfit("observations", model.observation_space, observations))
    if model.action_space != actions:
        raise InputError(_misfit("actions", model.action_space, actions))


def _misfit(what: str, found: gym.Space, wanted: gym.Space) -> str:
    return (
        f"The model's {what} are {found}, but this network's are {wanted}. It must have learned on "
        f"the environment of make_env(net), with the same parameters. Did it have wrappers? {PASS_ENV}"
    )


def _has_own_encoding(model: Any) -> bool:
    return bool(np.all(getattr(model.observation_space, "high", 0) == np.float32(LARGEST)))


def _check_for_missing_wrapper(model: Any, bare: NomaEnv, has_wrappers: bool, is_env_explicit: bool) -> None:
    """A saved model leaves its wrappers behind, but keeps traces of them in its last observations."""
    last_observations = getattr(model, "_last_obs", None)
    if last_observations is None or bare.observe:  # cleared on loading, or in an unknown encoding
        # Only VecNormalize gives an on-policy model this attribute, and does so for either norm_obs.
        has_trace = getattr(model, "_last_original_obs", None) is not None
        if has_trace and not hasattr(model, "replay_buffer") and not is_env_explicit:
            raise InputError(
                f"The model learned under VecNormalize, but that wrapper is missing. {RESTORE_WRAPPERS} "
                "If it had norm_obs=False, which the model does not record, pass the environment without "
                "it: from_sb3(model, net, make_env(net))."
            )
    elif not has_wrappers:
        log_ages = last_observations[:, : bare.lanes.ages.shape[1]] + 1.0  # a bare one has log(age) - 1
        if not np.allclose(np.exp(log_ages), np.rint(np.exp(log_ages)), rtol=AGE_ERROR, atol=0):
            raise InputError(
                "The model learned on changed observations, as from VecNormalize, but that wrapper is "
                f"missing. {RESTORE_WRAPPERS}"
            )
