"""The algorithms for each network: a paper's own where it has some, or else those for any system."""

from collections.abc import Collection, Mapping
from typing import Any

from noma_aoi.core.parameters import choice, truth
from noma_aoi.core.system import Network
from noma_aoi.harq.network import HarqNetwork
from noma_aoi.learning.algorithm import Algorithm
from noma_aoi.learning.dqn import Dqn
from noma_aoi.learning.harq.algorithms import HARQ_ALGORITHMS
from noma_aoi.learning.ppo import PpoLearner
from noma_aoi.learning.settings import DqnSettings, PpoSettings, Settings
from noma_aoi.learning.sgf.algorithms import SGF_ALGORITHMS
from noma_aoi.model.system import ModelSystem
from noma_aoi.sgf.network import SgfNetwork

# A side state such as a battery's charge can pay off hundreds of slots later, so these look far ahead.
_ANY_MODEL = {
    "model_free": True, "discount": 0.998, "episode": 2000, "lanes": 256, "hidden": (64, 64),
}  # fmt: skip
# Near a threshold, actions differ by far less than the noise, so the DQN keeps exploring and forgets nothing.
_DQN = _ANY_MODEL | {
    "steps": 2_000_000, "batch": 512, "replay": 2_000_000, "target_period": 5, "epsilon_decay": 0.99999,
    "final_epsilon": 0.2, "scale_margin": 8,
}  # fmt: skip
_PPO = _ANY_MODEL | {"steps": 1_500_000, "batch": 1024, "epochs": 2, "trace": 0.8}
DQN = Algorithm(Dqn, DqnSettings, {"default": _DQN})
PPO = Algorithm(PpoLearner, PpoSettings, {"default": _PPO})
SPECIAL: dict[type[Network], Mapping[str, Algorithm]] = {
    HarqNetwork: HARQ_ALGORITHMS,
    SgfNetwork: SGF_ALGORITHMS,
}


def algorithms_for(net: Network) -> Mapping[str, Algorithm]:
    """By name, the default first."""
    for kind, algorithms in SPECIAL.items():
        if isinstance(net, kind):
            return algorithms
    return {"dqn": DQN, "ppo": PPO} if isinstance(net.system, ModelSystem) else {"ppo": PPO}


def algorithm_name(net: Network, name: str | None) -> str:
    """In its normal form. None stands for the default."""
    algorithms = algorithms_for(net)
    return choice(*algorithms)(f"algorithm for {net.name}", name or next(iter(algorithms)))


def choose(net: Network, name: str | None, preset: str, changes: Mapping[str, Any]) -> tuple[str, Settings]:
    """The algorithm's name in its normal form, and its settings."""
    name = algorithm_name(net, name)
    algorithm = algorithms_for(net)[name]
    preset = algorithm.preset_name(preset)
    values = algorithm.presets[preset]
    if preset == "default" and algorithm.model_free and truth("model_free", changes.get("model_free", False)):
        values = algorithm.model_free
    return name, algorithm.settings.from_values({**values, **changes})


def format_1_settings(
    algorithm: Algorithm, preset: str, changes: Mapping[str, Any], saved: Collection[str]
) -> Settings:
    """What these arguments meant for a run that was saved in format 1, whose settings have the names `saved`.

    Newer settings were then at their class's default, and model-free runs had no preset of their own.
    """
    preset_values = algorithm.presets[algorithm.preset_name(preset)]
    values = {name: value for name, value in preset_values.items() if name in saved}
    return algorithm.settings.from_values({**values, **changes})
