"""Reinforcement learners for any network. Importing this also registers the Gymnasium environments."""

from noma_aoi.core.extras import require

require(
    "torch",
    "gymnasium",
    message='Learning needs PyTorch and Gymnasium. Install them from a clone: pip install ".[learning]"',
)

from noma_aoi.learning.agent import Agent  # noqa: E402
from noma_aoi.learning.sb3 import from_sb3  # noqa: E402
from noma_aoi.learning.training import train  # noqa: E402

__all__ = ["Agent", "from_sb3", "train"]
