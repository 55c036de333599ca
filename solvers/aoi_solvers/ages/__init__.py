"""Solvers for MDPs whose state is a side state and an unbounded age for each user.

`tables` states the problem, and `optimum.optimise` solves it: a `relaxation` on a `grid` gives a lower
bound, the `distribution` of ages under its policy an upper one, and `refinement` narrows the two.
"""
