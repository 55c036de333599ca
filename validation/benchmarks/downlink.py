"""Speed and memory of the downlink's solver: `python -m validation.benchmarks.downlink`.

About half a minute, or five minutes with --large. Run it twice if nothing has been compiled yet.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from timeit import repeat

import numpy as np
from scipy.sparse import vstack

import noma_aoi as na
from aoi_solvers.ages.backups.independent import IndependentBackup
from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.threads import limited_to

STATE_ACTIONS = 7958  # at a grid point of the paper's network: each history used, with each power vector
GRID_AGES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 28)
FIVE_USERS = (1.5, 2, 2.5, 3, 3.5)
QUICK = [({"snr_db": 10, "distances": (1.5, 3)}, 1e-3)]
USUAL = [({"snr_db": snr_db}, 1e-3) for snr_db in (18, 14, 12)]
LARGE = [
    ({"snr_db": 10}, 5e-3),
    ({"snr_db": 8}, 3e-2),
    ({"snr_db": 14, "max_rounds": 3}, 1e-3),
    ({"snr_db": 10, "max_rounds": 3}, 2e-2),
    ({"snr_db": 10, "serve": "any"}, 1e-3),
    ({"snr_db": 18, "distances": FIVE_USERS}, 5e-3),
    ({"snr_db": 18, "distances": (1.5, 3), "max_rounds": 4}, 5e-3),
]


def scipy_rate(age_cap: int) -> float:
    """State-actions a second of a sparse backup, on four users at 12 power levels."""
    mdp = na.HarqNetwork(snr_db=14, power_levels=12, age_cap=age_cap).mdp()
    by_state = np.arange(mdp.allowed.size).reshape(mdp.allowed.shape[::-1]).T
    rows, costs = vstack(mdp.transitions, "csr")[by_state[mdp.allowed]], mdp.costs[:, 0]
    starts, values = np.cumsum([0, *mdp.allowed.sum(1)[:-1]]), np.random.default_rng(0).random(len(costs))
    return rows.shape[0] / min(
        repeat(lambda: costs + np.minimum.reduceat(rows @ values, starts), number=1, repeat=20)
    )


def kernel_rate(dtype: type, threads: int, ages: tuple[int, ...]) -> float:
    """State-actions a second of a full backup of the paper's network, on these ages for each user."""
    tables = na.HarqNetwork(snr_db=14).system.model.tables
    grid = AgeGrid((np.array(ages),) * tables.users)
    with limited_to(threads):
        backup = IndependentBackup(tables, grid.shape, np.ones((tables.sides, tables.users)), dtype)
    landings = backup.prepare(grid.landings(grid.ages(0), grid.ages(1), tables.outcomes.fresh_ages))
    values = np.random.default_rng(0).random((tables.sides, grid.size)).astype(dtype)
    action_costs, age_costs = np.zeros(tables.state_actions, dtype), values[0].copy()
    seconds = repeat(lambda: backup.update(values, landings, action_costs, age_costs), number=1, repeat=20)
    return STATE_ACTIONS * grid.size / min(seconds)


def solve_row(parameters: dict, tol: float) -> str:
    na.solve(na.HarqNetwork(snr_db=14, distances=(1, 2)))  # loads the compiled code
    began = time.perf_counter()
    best = na.solve(na.HarqNetwork(**parameters), tol)
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    case = ", ".join(f"{name}={value}" for name, value in parameters.items())
    return (
        f"| {case} | {100 * tol:g}% | {best.lower:.5f} | {best.upper:.5f} | {best.width:.3%} "
        f"| {seconds:.1f} | {peak:.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m validation.benchmarks.downlink", description=__doc__)
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--large", action="store_true", help="add the hard cases")
    size.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    options = parser.parse_args()
    cases = USUAL + LARGE if options.large else USUAL
    cases, age_cap, ages = (QUICK, 3, GRID_AGES[:4]) if options.quick else (cases, 6, GRID_AGES)

    print("| Case | tol | lower | upper | width | seconds | peak GB |\n|---|---|---|---|---|---|---|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for case in cases:
            print(fresh.submit(solve_row, *case).result(), flush=True)
    peer = scipy_rate(age_cap)
    print(f"\nscipy: {peer:.3g} state-actions a second")
    for dtype in (np.float64, np.float32):
        one, two = kernel_rate(dtype, 1, ages), kernel_rate(dtype, 2, ages)
        print(f"{dtype.__name__} on two cores: {two:.3g}, {two / peer:.0f}x scipy, {two / one:.2f}x one core")


if __name__ == "__main__":
    main()
