"""The proof that a model has no single gain."""

import numpy as np
from scipy import sparse

from .bounds import Search
from .chains import closed_classes
from .errors import MultichainError
from .kernels import Floats, Indices


def refuse_unequal_gains(search: Search, pairs: Indices, margin: float) -> None:
    """Raise if the search's values prove that two states' optimal gains differ by more than `margin`.

    The lower bound on the gain holds within any class that no action leaves, and the upper bound within any
    class that the policy `pairs` does not leave.
    """
    mdp, rows = search.mdp, search.mdp.rows
    totals = mdp.pair_costs + rows @ search.values
    best = np.minimum.reduceat(totals, mdp.first_pair[:-1])
    any_action = sparse.csr_matrix(
        (rows.data, rows.indices, rows.indptr[mdp.first_pair]), (mdp.n_states,) * 2
    )
    cheap, at_most = _least_maximum(rows[pairs], totals[pairs] - search.values)
    dear, negated = _least_maximum(any_action, search.values - best)  # the greatest minimum, negated
    at_least = 0.0 - negated  # unlike a minus sign, this never gives -0.0
    if at_least - at_most > margin + 2 * search.rounding:
        raise MultichainError(
            "there is no single gain, because the model has several closed classes of states (it is "
            f"multichain): the least average cost is at most {at_most:.12g} from state {cheap}, but at least "
            f"{at_least:.12g} from state {dear}. Keep only the states that your start can reach, or solve "
            "with a discount"
        )


def _least_maximum(graph: sparse.csr_matrix, numbers: Floats) -> tuple[int, float]:
    """A state of the closed class whose greatest number is least, and that number."""
    classes = closed_classes(graph)
    greatest = np.where(classes == np.arange(len(classes)), -np.inf, np.inf)
    np.maximum.at(greatest, classes[classes >= 0], numbers[classes >= 0])
    return int(greatest.argmin()), greatest.min()
