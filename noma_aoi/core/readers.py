"""How the core gets at policies that only the layers above it can read. The package sets both at import."""

from collections.abc import Callable
from typing import Any

load: Callable[[Any], Any]  # from a file to the solution or agent in it
from_sb3: Callable[[Any, Any], Any]  # from a Stable-Baselines3 model and a network to a policy
