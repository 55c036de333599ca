"""Solvers for Markov decision processes, with proven bounds on every answer.

The public names are listed in __init__.pyi. Each is imported on first use, since `ages` needs none of them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
