"""The downlink's own neural networks and presets."""
