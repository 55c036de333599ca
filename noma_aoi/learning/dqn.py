"""Double dueling DQN for any table model."""

from copy import deepcopy

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from noma_aoi.learning.dueling import Dueling
from noma_aoi.learning.learner import Learner, Live, Optimiser, mean_error, named
from noma_aoi.learning.networks import draw
from noma_aoi.learning.settings import DqnSettings
from noma_aoi.model.batch import ModelBatch

UNIFORM = 1e9  # a temperature at which every allowed action is as likely


class Dqn(Learner):
    """The online network picks the next action, and the target network values it.

    With `by_user`, a value is a sum with a part for each user, and each part learns from that user's cost.
    """

    envs: ModelBatch
    settings: DqnSettings
    round_slots = 1

    def __init__(self, envs: ModelBatch, settings: DqnSettings, online: Dueling) -> None:
        super().__init__(envs, settings, online)
        self.online, self.target = online, deepcopy(online)
        self.optimiser = Optimiser(online, settings.learning_rate, settings.anneal)
        size, users = max(min(settings.replay, settings.steps), envs.count), len(envs.weights)
        self.replay: dict[str, NDArray] = {  # the first three are from before and after the slot
            "sides": np.zeros((2, size), np.int64),
            "histories": np.zeros((2, size), np.int64),
            "ages": np.ones((2, size, users), np.int64),
            "actions": np.zeros(size, np.int64),
            "variates": np.zeros((size, users), np.float32),
        }

    def learn(self) -> None:
        envs, replay, settings = self.envs, self.replay, self.settings
        size = len(replay["actions"])
        places = np.arange(self.steps, self.steps + envs.count) % size
        self._remember_states(0, places)
        replay["actions"][places] = actions = self._explore()
        envs.play(actions)
        self._remember_states(1, places)
        if not settings.model_free:
            replay["variates"][places] = envs.control_variates()

        if self.steps >= settings.warm_up:
            drawn = envs.rng.integers(min(self.steps + envs.count, size), size=settings.batch)
            self.optimiser.descend(self._loss(drawn), self.done)
        if self.steps // envs.count % settings.target_period == 0:
            self.target.load_state_dict(self.online.state_dict())

    def _remember_states(self, when: int, places: NDArray) -> None:
        for name, rows in self.envs.state_arrays().items():
            self.replay[name][when, places] = rows

    def _explore(self) -> NDArray:
        envs, settings = self.envs, self.settings
        epsilon = max(settings.epsilon * settings.epsilon_decay**self.steps, settings.final_epsilon)
        random = envs.rng.random(envs.count) < epsilon
        if settings.temperature:
            return self._boltzmann_actions(random)
        actions = self.online.act(envs.view())
        return np.where(random, envs.random_actions(), actions) if random.any() else actions

    @torch.no_grad()
    def _boltzmann_actions(self, random: NDArray) -> NDArray:
        """Near-best actions are tried often, which it takes to tell them apart through the noise."""
        settings = self.settings
        temperature = settings.temperature * settings.cooling**self.done
        temperatures = np.where(random, UNIFORM, temperature).astype(np.float32)[:, None]
        view = self.online.tensors(self.envs.view() | {"temperatures": temperatures})
        scores = self.online.explored_scores(view, settings.repeat_bonus_at(self.done))
        actions, _ = draw(scores / view["temperatures"], self.envs.rng)
        return actions.cpu().numpy()

    def _loss(self, drawn: NDArray) -> Tensor:
        envs, replay, settings = self.envs, self.replay, self.settings
        sides, histories, ages = (replay[name].take(drawn, 1) for name in ("sides", "histories", "ages"))
        before, after = (
            self.online.tensors(
                envs.coding.observed(envs.observer, sides[when], histories[when], ages[when])
                | {"scales": self.value_scales(ages[when])[:, None]}
            )
            for when in range(2)
        )
        costs = envs.user_costs(ages[1]) if settings.by_user else envs.cost_of_ages(ages[1])[:, None]
        slot = self.online.tensors(
            {
                "actions": replay["actions"][drawn],
                "variates": replay["variates"].take(drawn, 0),
                "rewards": -costs.astype(np.float32),
            }
        )
        with torch.no_grad():
            later = after["scales"] * self.target.value(after, self.online.best(after))
            targets = slot["rewards"] + settings.discount * later
        values, scales = self.online.value(before, slot["actions"], slot["variates"]), before["scales"]
        if settings.centred:
            targets -= mean_error(targets - scales * values.detach(), scales)
        return torch.nn.functional.mse_loss(values, targets / scales, reduction="sum") / len(values)

    def state(self) -> Live:
        return named(
            {
                "envs": self.envs.arrays(),
                "replay": self.replay,
                "online": self.optimiser.state(),
                "target": self.target.state_dict(),
            }
        )
