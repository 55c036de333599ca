"""What the tabular solvers raise."""


class ModelError(ValueError):
    """The arrays do not describe a Markov decision process."""


class MultichainError(ValueError):
    """The least average cost depends on the start state, so there is no single gain."""


class ConvergenceError(RuntimeError):
    """The bounds could not be brought within the tolerance."""


class PrecisionWarning(RuntimeWarning):
    """Rounding keeps the bounds wider than the tolerance. They are still true, and narrow."""
