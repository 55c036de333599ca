"""Proximal policy optimisation: one implementation for numbered and for real actions."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from noma_aoi.core.batch import Batch, View
from noma_aoi.learning.learner import Learner, Live, Optimiser, joined, mean_error, named, rows
from noma_aoi.learning.networks import Actor, Exploration, mlp
from noma_aoi.learning.settings import PpoSettings

MAX_LOG_RATIO = 10  # of new to old probability; far past the clip, it only keeps the ratio finite
LEAST_SPREAD = 1e-12  # so that advantages which are all equal are scaled to zero


class Ppo:
    """Call `act` and `record` each slot, and `update` after `update_period` slots.

    The critic's first output is the state's value, in the unit of the view's "scales". Its other `users`
    outputs are what each user's delivery gains. Times the user's control variate, that is the part of the
    return that chance caused, and it is taken out of the advantage. Its mean is zero, so it adds no bias.
    """

    def __init__(
        self,
        actor: Actor,
        settings: PpoSettings,
        rng: np.random.Generator,
        inputs: int | None,
        users: int = 0,
    ) -> None:
        """With `inputs` None there is no critic: each recorded reward is already an advantage."""
        self.actor, self.settings, self.rng = actor, settings, rng
        self.optimisers = {"actor": Optimiser(actor, settings.learning_rate, settings.anneal)}
        self.critic = None
        if inputs is not None:
            self.critic = mlp(inputs, settings.hidden, 1 + users, 0.1).to(next(actor.parameters()).device)
            self.optimisers["critic"] = Optimiser(self.critic, settings.critic_rate, settings.anneal)
        self._slots: list[View] = []
        self._exploration = self._explored(0)

    def _explored(self, done: float) -> Exploration:
        settings = self.settings
        return Exploration(
            settings.noise * (settings.final_noise / settings.noise) ** done,
            settings.entropy * (1 - done),
            settings.repeat_bonus_at(done),
        )

    @torch.no_grad()
    def act(self, view: View, done: float) -> NDArray:
        """The actions to take. `done` is the share of the run that is over."""
        if not self._slots:
            self._exploration = self._explored(done)
        view = self.actor.tensors(view)
        actions, logs = self.actor.sample(view, self.rng, self._exploration.noise)
        self._slots.append(view | {"actions": actions, "logs": logs})
        return actions.cpu().numpy()

    def record(self, rewards: NDArray, variates: NDArray | None = None) -> None:
        variates = np.zeros((len(rewards), 0), np.float32) if variates is None else variates
        self._slots[-1] |= self.actor.tensors({"rewards": rewards.astype(np.float32), "variates": variates})

    def update(self, following: View, done: float) -> None:
        """Learn from the recorded slots. The task never ends, so the `following` view is bootstrapped."""
        settings, data = self.settings, joined(self._slots)
        advantages = data["rewards"]
        if self.critic:
            advantages, data["targets"] = self._estimate(self.critic, data, self.actor.tensors(following))
        data["advantages"] = (advantages - advantages.mean()) / (advantages.std(correction=0) + LEAST_SPREAD)
        self._slots = []
        for _ in range(settings.epochs):
            order = torch.as_tensor(self.rng.permutation(len(advantages)), device=advantages.device)
            for index in order.tensor_split(max(len(order) // settings.batch, 1)):
                self._descend(rows(data, index), done)

    @torch.no_grad()
    def _estimate(self, critic: torch.nn.Module, data: View, following: View) -> tuple[Tensor, Tensor]:
        """Generalised advantage estimates and the critic's targets, both over the value scales."""
        settings, count, scales = self.settings, len(following["scales"]), data["scales"]
        outputs = critic(data["features"]) * scales[:, None]
        values, by_chance = outputs[:, 0], (outputs[:, 1:] * data["variates"]).sum(1)
        later = torch.cat([values[count:], critic(following["features"])[:, 0] * following["scales"]])
        errors = data["rewards"] + settings.discount * later - values - by_chance
        if settings.centred:
            errors -= mean_error(errors, scales)
        by_slot = errors.view(-1, count)
        for slot in reversed(range(len(by_slot) - 1)):
            by_slot[slot] += settings.discount * settings.trace * by_slot[slot + 1]
        return errors / scales, (errors + values + by_chance) / scales

    def _descend(self, batch: View, done: float) -> None:
        settings = self.settings
        logs, bonus = self.actor.likelihood(batch, batch["actions"], self._exploration)
        ratios, advantages = (logs - batch["logs"]).clamp(max=MAX_LOG_RATIO).exp(), batch["advantages"]
        clipped = ratios.clamp(1 - settings.clip, 1 + settings.clip)
        gain = torch.minimum(ratios * advantages, clipped * advantages).mean()
        self.optimisers["actor"].descend(-gain - bonus, done)
        if self.critic:
            outputs = self.critic(batch["features"])
            values = outputs[:, 0] + (outputs[:, 1:] * batch["variates"]).sum(1)
            self.optimisers["critic"].descend(torch.nn.functional.mse_loss(values, batch["targets"]), done)

    def state(self) -> Live:
        return named({name: optimiser.state() for name, optimiser in self.optimisers.items()})


class PpoLearner(Learner):
    """PPO on any batch of environments."""

    settings: PpoSettings

    def __init__(self, envs: Batch, settings: PpoSettings, actor: Actor) -> None:
        super().__init__(envs, settings, actor)
        users = 0 if settings.model_free else len(envs.weights)
        self.ppo = Ppo(actor, settings, envs.rng, envs.feature_count, users)

    @property
    def round_slots(self) -> int:
        return self.settings.update_period + self.settings.jolt

    def learn(self) -> None:
        if self.settings.jolt:
            self.envs.step(self.envs.random_actions())
        for _ in range(self.settings.update_period):
            self.explore()
        self.ppo.update(self.view(), self.done)

    def explore(self) -> None:
        """Play and record one slot."""
        outputs = self.ppo.act(self.view(), self.done)
        rewards = self.envs.step(self.actor.decode(outputs))
        self.ppo.record(rewards, None if self.settings.model_free else self.envs.control_variates())

    def view(self) -> View:
        return self.envs.view() | {"scales": self.value_scales()}

    def state(self) -> Live:
        return named({"envs": self.envs.arrays(), "ppo": self.ppo.state()})
