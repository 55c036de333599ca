"""Sweeps over many cases, which survive being killed."""
