"""Solvers for any finite MDP that is given by its matrices."""
