"""Runnable evidence for what the documentation claims. Not installed."""
