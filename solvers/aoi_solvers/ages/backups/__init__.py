"""Bellman backups on a grid of ages, without any matrix. Start at `interface.py`."""
