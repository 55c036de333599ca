"""The environments' names in Gymnasium's registry, and `make_env`."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from noma_aoi.core.api import system_of
from noma_aoi.core.observing import Observe
from noma_aoi.core.parameters import whole
from noma_aoi.core.system import Network
from noma_aoi.environments.envs import (
    ANY_NETWORK,
    EPISODE,
    MAX_COPIES,
    TASKS,
    NomaEnv,
    NomaVectorEnv,
    check_episode_length,
)


def register() -> None:
    for task in (ANY_NETWORK, *TASKS):
        gym.register(
            _id(task),
            entry_point=f"{NomaEnv.__module__}:{NomaEnv.__name__}",
            vector_entry_point=f"{NomaVectorEnv.__module__}:{NomaVectorEnv.__name__}",
            max_episode_steps=EPISODE,
            kwargs={"task": task},
        )


def _id(task: str) -> str:
    return f"noma_aoi/{task}-v0"


def make_env(
    net: Network,
    num_envs: int | None = None,
    *,
    observe: Observe | None = None,
    max_episode_steps: int = EPISODE,
    state_in_info: bool = True,
) -> gym.Env | VectorEnv:
    """A Gymnasium environment whose step is one slot, and whose reward is minus the cost of the ages.

    `info` holds "aoi", which is that cost, the named "state", and the slot's named "costs" if there are any.
    Where actions are numbered it also holds "action_mask", and `env.unwrapped.actions` lists what the numbers
    stand for. A forbidden action is replaced: in your own model, by the first that the side state lists.
    See docs/how-to/agents.md.

    Parameters
    ----------
    net : Network
        A built-in network, or your own `Model`.
    num_envs : int, optional
        If given, the result is a vector environment that steps this many copies together.
    observe : callable, optional
        Your own encoding: a function from the named state to the numbers of the observation.
    max_episode_steps : int, default 1000
        The slots after which an episode is truncated, or -1 for no limit. No episode ever terminates.
    state_in_info : bool, default True
        False leaves "state" out, for wrappers such as `NumpyToTorch` that take only numbers in `info`.

    Returns
    -------
    gymnasium.Env or gymnasium.vector.VectorEnv

    Examples
    --------
    >>> import noma_aoi as na
    >>> class Perfect(na.Model):
    ...     def actions(self, side):
    ...         return ["wait", "send"]
    ...
    ...     def outcomes(self, side, action):
    ...         yield na.Outcome(1, side, [1 if action == "send" else 0])
    >>> env = na.make_env(Perfect())
    >>> observation, info = env.reset(seed=0)
    >>> observation, reward, terminated, truncated, info = env.step(env.unwrapped.actions.index("wait"))
    >>> reward, info["state"]
    (-2.0, ModelState(ages=(2,), side=None))
    >>> na.make_env(Perfect(), num_envs=64).action_space.shape
    (64,)
    >>> na.make_env(Perfect(), observe=lambda state: [state.ages[0] / 4]).reset()[0]
    array([0.25], dtype=float32)
    """
    net, episode = system_of(net).net, check_episode_length(max_episode_steps)
    options: dict[str, Any] = {"net": net, "observe": observe, "state_in_info": state_in_info}
    if num_envs is None:
        return gym.make(_id(ANY_NETWORK), episode, **options)
    count = whole(1, MAX_COPIES)("num_envs", num_envs)
    return gym.make_vec(_id(ANY_NETWORK), count, max_episode_steps=episode, **options)
