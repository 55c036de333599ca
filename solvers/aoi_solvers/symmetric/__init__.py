"""Alike users who get an update each period and share one access probability.

`model` states the problem, and `slot` and `bernstein` solve one slot of it. `tagged` and then `relaxation`
give lower bounds. `distribution`, `tracked` and `function_policy` evaluate policies.
`budget` keeps a named cost within a limit.
"""
