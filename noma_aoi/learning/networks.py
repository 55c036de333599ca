"""What an actor is, and the actor with real actions."""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from noma_aoi.core.batch import View, in_pieces
from noma_aoi.learning.torch_state import isolate_inference


def mlp(inputs: int, hidden: tuple[int, ...], outputs: int, gain: float = 1.0) -> nn.Sequential:
    """`gain` scales the first outputs."""
    layers: list[nn.Module] = []
    for before, after in pairwise((inputs, *hidden)):
        layers += [nn.Linear(before, after), nn.SiLU()]
        nn.init.kaiming_normal_(layers[-2].weight)  # type: ignore[arg-type]
    last = nn.Linear(hidden[-1], outputs)
    nn.init.normal_(last.weight, std=gain / hidden[-1] ** 0.5)
    nn.init.zeros_(last.bias)
    return nn.Sequential(*layers, last)


def draw(logits: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """A column for each row, by the softmax of its `logits`, and the logarithm of that one's chance."""
    chances = logits.softmax(1)
    totals = chances.cumsum(1)
    draws = 1 - torch.as_tensor(rng.random((len(chances), 1), np.float32), device=chances.device)
    columns = torch.searchsorted(totals, draws * totals[:, -1:])
    return columns[:, 0], chances.gather(1, columns)[:, 0].log()


def argmax(scores: Tensor) -> Tensor:
    """The best column of each row. On the CPU, numpy finds it several times faster than PyTorch."""
    return torch.from_numpy(scores.detach().numpy().argmax(1)) if scores.is_cpu else scores.argmax(1)


class Exploration(NamedTuple):
    """PPO's settings of these names, at one point of the run."""

    noise: float
    entropy: float
    repeat_bonus: float


class Actor(nn.Module, ABC):
    """A network that chooses actions."""

    @abstractmethod
    def best(self, view: View) -> Tensor:
        """The action without exploration."""

    @abstractmethod
    def sample(self, view: View, rng: np.random.Generator, noise: float) -> tuple[Tensor, Tensor]:
        """Drawn actions, and their log-probabilities."""

    @abstractmethod
    def likelihood(self, view: View, actions: Tensor, exploration: Exploration) -> tuple[Tensor, Tensor]:
        """The log-probabilities of `actions`, and a bonus for exploring."""

    def decode(self, outputs: NDArray) -> NDArray:
        """The environment's actions for the network's."""
        return outputs

    def tensors(self, view: View) -> View:
        device = next(self.parameters()).device
        return {name: torch.as_tensor(array, device=device) for name, array in view.items()}

    @isolate_inference()
    @torch.inference_mode()
    def act(self, view: View) -> NDArray:
        """The environment's best action for each row of a view."""
        return self.decode(in_pieces(lambda piece: self.best(self.tensors(piece)).cpu().numpy(), view))


class Gaussian(Actor):
    """Real actions, explored with a standard deviation of `noise`."""

    def __init__(self, inputs: int, hidden: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        self.mean = mlp(inputs, hidden, outputs, 0.1)

    def best(self, view: View) -> Tensor:
        return self.mean(view["features"])

    def sample(self, view: View, rng: np.random.Generator, noise: float) -> tuple[Tensor, Tensor]:
        means = self.best(view)
        draws = torch.as_tensor(rng.standard_normal(tuple(means.shape), np.float32), device=means.device)
        return means + noise * draws, -0.5 * draws.square().sum(1)

    def likelihood(self, view: View, actions: Tensor, exploration: Exploration) -> tuple[Tensor, Tensor]:
        distances = (actions - self.best(view)).square().sum(1)
        return distances * (-0.5 / exploration.noise**2), actions.new_zeros(())
