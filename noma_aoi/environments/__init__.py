"""Gymnasium environments for any network. Importing this registers them. It needs no PyTorch."""

from noma_aoi.core.extras import require

require(
    "gymnasium",
    message='Environments need Gymnasium. Install it from a clone: pip install ".[environments]"',
)

from noma_aoi.environments.making import make_env, register  # noqa: E402

__all__ = ["make_env"]
register()
