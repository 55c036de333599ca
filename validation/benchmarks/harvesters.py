"""Slow harvesters, beside policy iteration with `splu`: `python -m validation.benchmarks.harvesters`.

Our time runs from the class to the proven interval. The peer builds its matrices with vectorised numpy, and
needs a cap on the age. It is timed as a user would run it, doubling the cap until the optimum changes by at
most `ACCURACY`. It is also timed for one solve at the least cap that is so accurate, in steps of a quarter,
which only our optimum reveals. Each time is the least of a few runs.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

import noma_aoi as na
from docs.examples.harvester import Harvester

CASES = [(30, 0.01), (100, 0.03), (1000, 0.1)]  # battery and harvest
ACCURACY = 1e-7  # relative: the seven digits to which the optima are published in the manual
FIRST_CAP, RUN_COUNT = 32, 2


def solve_with_splu(model: Harvester, cap: int) -> float:
    """The optimal gain when the age stops at `cap`, from the policy that sends whenever it can."""
    size = (model.battery + 1) * cap
    states = np.arange(size)
    charges, age_indices = np.divmod(states, cap)
    matrices = []
    for is_sent in 0 * charges, np.sign(charges):
        success, matrix = is_sent * (1 - model.error), sparse.csr_matrix((size, size))
        for gained, probability in (1, model.harvest), (0, 1 - model.harvest):
            first_state = np.minimum(charges - is_sent + gained, model.battery) * cap
            for next_ages, share in (0, success), (np.minimum(age_indices + 1, cap - 1), 1 - success):
                matrix += sparse.csr_matrix(
                    (probability * share, (states, first_state + next_ages)), (size, size)
                )
        matrices.append(matrix)
    transitions, sends = sparse.vstack(matrices, "csr"), np.ones(size, bool)
    gain_column = sparse.csr_matrix((np.ones(size), (states, 0 * states)), (size, size))
    while True:
        system = sparse.identity(size) - transitions[states + size * sends] + gain_column
        values = splu(system.tocsc()).solve(age_indices + 1.0)
        advantage = np.subtract(*(transitions @ values).reshape(2, size))
        improved = np.where(abs(advantage) > 1e-7, advantage > 0, sends)
        if (improved == sends).all():
            return float(values[0])
        sends = improved


def find_cap(model: Harvester, optimum: float) -> int:
    cap = int(2 * optimum)
    while abs(solve_with_splu(model, cap) / optimum - 1) > ACCURACY:
        cap += cap // 4
    return cap


def solve_by_doubling_cap(model: Harvester) -> float:
    cap, previous, gain = FIRST_CAP, np.inf, solve_with_splu(model, FIRST_CAP)
    while abs(gain - previous) > ACCURACY * gain:
        cap *= 2
        previous, gain = gain, solve_with_splu(model, cap)
    return gain


def measure_seconds(function: Callable[[], object]) -> float:
    times = []
    for _ in range(RUN_COUNT):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    print("| Battery | Harvest | Optimum | Ours, s | Doubling the cap, s | Least cap | At that cap, s |")
    print("|---" * 7 + "|")
    for battery, harvest in CASES:
        create_model = partial(Harvester, battery=battery, harvest=harvest)
        best = na.solve(create_model())
        assert best.converged
        cap = find_cap(create_model(), best.aoi)
        ours = measure_seconds(lambda create_model=create_model: na.solve(create_model()))
        doubling = measure_seconds(partial(solve_by_doubling_cap, create_model()))
        at_cap = measure_seconds(partial(solve_with_splu, create_model(), cap))
        print(
            f"| {battery:,} | {harvest} | {best.aoi:.5f} | {ours:.2f} "
            f"| {doubling:.1f} ({doubling / ours:.1f}x) | {cap:,} | {at_cap:.1f} ({at_cap / ours:.1f}x) |",
            flush=True,
        )


if __name__ == "__main__":
    main()
