"""One user's values: for each label, a function of the age that is straight between *knots*."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from aoi_solvers.decomposition.users import UserMDP

SLOPE_ITERATIONS = 100  # stopping early leaves slopes that are too steep, which the certificate flattens
SETTLED = 1e-9  # a relative change that ends them sooner
RAREST = 1e-9  # stands for a lower chance of delivery, to keep the slopes moderate


class UserValues(NamedTuple):
    knots: NDArray[np.int64]  # rising ages, from 1
    at_knots: NDArray  # (labels, knots)
    slopes: NDArray  # by label, past the last knot

    def __call__(self, ages: NDArray) -> NDArray:
        """As (labels, ages)."""
        within = np.array([np.interp(ages, self.knots, row) for row in self.at_knots])
        return within + np.outer(self.slopes, np.maximum(ages - self.knots[-1], 0))

    def at_arrivals(self, user: UserMDP) -> NDArray:
        ages, places = np.unique(user.arrival_age, return_inverse=True)
        return self(ages)[user.arrival_label, places]


def interpolation(knots: NDArray, ages: NDArray) -> csr_array:
    """The weights, as (ages, knots), with which each age is read. An older one is read at the last knot."""
    position = np.interp(ages, knots, np.arange(len(knots)))
    below = np.minimum(position.astype(np.int64), len(knots) - 2)
    weights = np.stack([below + 1 - position, position - below], 1).ravel()
    columns = np.stack([below, below + 1], 1).ravel()
    matrix = csr_array((weights, columns, 2 * np.arange(len(ages) + 1)), (len(ages), len(knots)))
    matrix.eliminate_zeros()
    return matrix


def ends_of_pieces(user: UserMDP, knots: NDArray) -> NDArray[np.int64]:
    """Between neighbours among these ages, the values are straight both at an age and at the next one."""
    return np.unique(np.concatenate([knots, knots[1:] - 1, user.youngest]))


def least_slopes(user: UserMDP) -> NDArray:
    """By label, the cost of one more slot of age, if the user is always served as it likes best."""
    moves, labels = user.offered.nonzero()
    failure = user.failure[moves].toarray() * (1 - RAREST)
    slots = np.ones(user.labels)
    for iteration in range(SLOPE_ITERATIONS):  # policy iteration, since a label may last for 1e9 slots
        order = np.lexsort((failure @ slots, labels))
        best_rows = order[labels[order].searchsorted(np.arange(user.labels))]
        slots, previous = (
            np.linalg.solve(np.eye(user.labels) - failure[best_rows], np.ones(user.labels)),
            slots,
        )
        if iteration and (slots >= previous * (1 - SETTLED)).all():
            break
    return user.weight * user.cost.slope * slots
