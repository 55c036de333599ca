"""The downlink's DQN and PPO."""

from typing import Any

from noma_aoi.learning.algorithm import Algorithm, value_parts
from noma_aoi.learning.dqn import Dqn
from noma_aoi.learning.harq.networks import DuelingByUser, FactoredDueling, PlainHarqDueling
from noma_aoi.learning.harq.staged import StagedActor
from noma_aoi.learning.networks import Actor
from noma_aoi.learning.ppo import PpoLearner
from noma_aoi.learning.settings import PLAIN, DqnSettings, PpoSettings, Settings
from noma_aoi.learning.sgf.algorithms import PAPER_PPO  # the downlink's paper has no PPO

_DQN = {"steps": 250_000, "hidden": (64, 64)}
_PAPER_DQN = PLAIN | {
    "steps": 500_000, "lanes": 4, "learning_rate": 1e-3, "warm_up": 200, "target_period": 25,
    "epsilon": 0.1, "epsilon_decay": 0.99, "final_epsilon": 0, "batch": 64, "discount": 0.9,
}  # fmt: skip
_PPO = {
    "lanes": 128, "update_period": 8, "epochs": 2, "discount": 0.99, "trace": 0.7, "hidden": (64, 64),
    "jolt": True, "repeat_bonus": 2, "entropy": 0.04,
}  # fmt: skip
# Without the model's chances, it takes millions of slots to tell near-best powers apart.
_MODEL_FREE_DQN = {
    "model_free": True, "by_user": True, "steps": 3_000_000, "lanes": 1024, "batch": 2048, "hidden": (64, 64),
    "learning_rate": 6e-3, "replay": 1_000_000, "target_period": 5, "epsilon_decay": 0.9999954,
    "final_epsilon": 0.02, "temperature": 0.02, "repeat_bonus": 0.3,
}  # fmt: skip
_MODEL_FREE_PPO = {
    "model_free": True, "staged": True, "steps": 4_000_000, "lanes": 1024, "update_period": 8, "epochs": 1,
    "batch": 1024, "hidden": (64, 64), "learning_rate": 3e-3, "critic_rate": 3e-3, "discount": 0.99,
    "trace": 0.45, "jolt": True, "repeat_bonus": 0.6, "bonus_share": 0.6, "entropy": 0.04,
}  # fmt: skip


class HarqAlgorithm(Algorithm):
    def networks(self, net: Any, settings: Settings, inputs: int) -> dict[str, Actor]:
        return {"actor": _actor(net, settings, inputs)}


def _actor(net: Any, settings: Settings, inputs: int) -> Actor:
    coding, hidden = net.system.coding, settings.hidden
    if not settings.structured:
        return PlainHarqDueling(coding, inputs, hidden, value_parts(net, settings))
    if isinstance(settings, DqnSettings) and settings.by_user:
        return DuelingByUser(coding, inputs, hidden)
    if isinstance(settings, PpoSettings) and settings.staged:
        return StagedActor(coding, inputs, hidden)
    return FactoredDueling(coding, inputs, hidden, chances=not settings.model_free)


HARQ_ALGORITHMS = {
    "dqn": HarqAlgorithm(Dqn, DqnSettings, {"default": _DQN, "paper": _PAPER_DQN}, _MODEL_FREE_DQN),
    "ppo": HarqAlgorithm(PpoLearner, PpoSettings, {"default": _PPO, "paper": PAPER_PPO}, _MODEL_FREE_PPO),
}
