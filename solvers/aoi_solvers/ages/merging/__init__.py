"""Solves large tables through small ones, in which the side states that do not matter are merged."""
