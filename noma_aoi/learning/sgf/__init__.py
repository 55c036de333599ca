"""The uplink's own neural networks, its hierarchy of learners, and their presets."""
