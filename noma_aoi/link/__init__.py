"""The physics of a fading link with superposed messages, for the downlink and for your own models.

SINRs, SNRs and gains are plain ratios, not dB. See docs/models/link.md. The names are listed in __init__.pyi.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
