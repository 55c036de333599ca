"""A lower bound and a policy for table models with many users, whose work grows with the sum of their ages.

The users need only agree on how often each state-action is taken. Each then has an MDP of its own (`users`),
and prices tie these together. A linear `programme` finds good prices, `certificate` proves the bound that
they give, and `bound.decompose` runs both. `greedy` acts on the users' values.
See docs/methods/many-users.md.
"""
