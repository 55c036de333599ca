"""Exact Age-of-Information-optimal policies for wireless networks, with proven bounds.

The public names are listed in __init__.pyi, where editors find them. Each is imported on first use, so that
the command line starts at once.
"""

from typing import Any

import lazy_loader

from noma_aoi.core import readers as _readers

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _load(path: Any) -> Any:
    from noma_aoi.loading import load

    return load(path)


def _from_sb3(model: Any, net: Any) -> Any:
    from noma_aoi.learning import from_sb3  # PyTorch is slow to import, and optional

    return from_sb3(model, net)


_readers.load, _readers.from_sb3 = _load, _from_sb3
