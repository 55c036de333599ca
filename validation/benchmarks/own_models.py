"""A user's own model, solved to 0.1% by us and by the peers: `python -m validation.benchmarks.own_models`.

Our time runs from the class to the proven interval, with default settings. A peer gets ready-made matrices
of the reachable states, at the least age cap that is within 0.1% of the optimum, and stops at bounds 0.1%
apart. Neither finding that cap, nor building the matrices, nor converting them is timed. The matrices are not
damped, since that slows every peer on these models. About five minutes on two idle cores. Needs Linux.
"""

import argparse
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np

import noma_aoi as na
from tests.model.models import Broadcast, Buffers, Bursty, Harvester
from validation.benchmarks.compilations import NEW_MODELS, kernels, kernels_by_stage
from validation.benchmarks.peers.adapters import OURS, SOLVERS, Loaded, stormpy_within
from validation.benchmarks.peers.capped import at_least_cap
from validation.benchmarks.peers.limited import MOST_RUNS, REPEAT_FOR, Timing, free_bytes, time_peer
from validation.benchmarks.peers.problem import Problem

TOL = 1e-3
READ_LISTS = ("mdpsolver", "stormpy")  # they take their matrices as Python lists
LIST_BYTES = 72  # for each non-zero: a float of 24 bytes, an int of 32, and a pointer to each


class Case(NamedTuple):
    name: str
    model: Callable[[], na.Model]
    energy: float | None = None  # the budget


CASES = [
    Case("Buffers, three users", partial(Buffers, rates=(0.5, 0.3, 0.4), reliability=(0.8, 0.6, 0.7))),
    Case("Bursty, four users", partial(Bursty, flips=(0.1, 0.3, 0.1, 0.3))),
    Case("Broadcast, two users, energy 0.45", partial(Broadcast, reliability=(0.9, 0.5)), 0.45),
    Case("Broadcast, three users, energy 0.6", partial(Broadcast, reliability=(0.9, 0.7, 0.5)), 0.6),
]
QUICK_CASES = [Case("Buffers, two users", Buffers), Case("Bursty, two users", Bursty), CASES[2]]


@dataclass(frozen=True, kw_only=True)
class TwoBatteries(na.Model):
    """Two harvesting sensors share a channel. There are `levels` squared side states."""

    levels: int = 100
    harvest: float = 0.3
    success: float = 0.8
    users = 2

    def start(self) -> tuple[int, int]:
        return (0, 0)

    def actions(self, charges: tuple[int, int]) -> list[str | int]:
        return ["wait", *(user for user in (0, 1) if charges[user])]

    def outcomes(self, charges: tuple[int, int], served: str | int) -> list[na.Outcome]:
        left = [charge - (user == served) for user, charge in enumerate(charges)]
        gains = (1, self.harvest), (0, 1 - self.harvest)
        success = [self.success if user == served else 0 for user in (0, 1)]
        full = self.levels - 1
        return [
            na.Outcome(chance * other, (min(left[0] + first, full), min(left[1] + second, full)), success)
            for first, chance in gains
            for second, other in gains
        ]


def time_ours(case: Case) -> tuple[float, na.Solution]:
    """The least time from the class to the interval. A run that compiles or loads a kernel is a warm-up."""
    at_most = None if case.energy is None else {"energy": case.energy}
    times: list[float] = []
    while len(times) < MOST_RUNS and sum(times) < REPEAT_FOR:
        known, began = kernels(), time.perf_counter()
        best = na.solve(case.model(), TOL, at_most=at_most)
        seconds = time.perf_counter() - began
        if kernels() == known:
            times.append(seconds)
    return min(times), best


def load_at_tol(peer: str, load: Callable[[], Loaded]) -> Loaded:
    if peer == "stormpy":
        from stormpy.developer import set_from_exploded_string

        set_from_exploded_string(["--lra:precision", str(TOL)])  # relative; a process can set it only once
    return load()


def run_peers(
    case: Case, problem: Problem, named_costs: dict[str, np.ndarray], time_limit: int
) -> dict[str, Timing | str]:
    if case.energy is not None:
        load = partial(stormpy_within, problem, named_costs["energy"], case.energy)
        return {"stormpy, multi-objective": time_peer(partial(load_at_tol, "stormpy", load), time_limit)}
    results: dict[str, Timing | str] = {}
    for peer in (name for name in SOLVERS if name not in OURS):
        list_bytes = LIST_BYTES * problem.rows.nnz
        if "average" not in SOLVERS[peer].criteria:
            results[peer] = "solves discounted problems only"
        elif peer in READ_LISTS and list_bytes > free_bytes():
            results[peer] = f"cannot hold it: its input alone takes {list_bytes / 1e9:.0f} GB"
        else:
            load = partial(SOLVERS[peer].load, problem)
            results[peer] = time_peer(partial(load_at_tol, peer, load), time_limit)
    return results


def compare(case: Case, memory_gb: float, time_limit: int) -> bool:
    """Print a case's table. Return whether every peer's answer agrees with our interval at the same cap."""
    seconds, best = time_ours(case)
    print(f"\n### {case.name}\n\nWe take {seconds:.3f} s for {interval(best)}. {best.note}", flush=True)
    cap, problem, named_costs, capped, accurate = at_least_cap(best, TOL, memory_gb)
    if accurate:
        print(f"Every cap below {cap} is proven to be off by over {TOL:.1%}.")
    else:
        print(
            f"No peer can be given this case: cap {cap} is off by over {TOL:.1%}, and larger matrices need "
            f"over {memory_gb:g} GB. They get cap {cap}, so their times are too low."
        )
    print(
        f"At cap {cap} there are {len(problem.allowed):,} reachable states and "
        f"{problem.rows.nnz:,} non-zeros, and the optimum is in {interval(capped)}.\n\n"
        "| Peer | Seconds | Answer | Agrees | Its time over ours |\n|---|---|---|---|---|",
        flush=True,
    )
    all_agree = True
    for peer, result in run_peers(case, problem, named_costs, time_limit).items():
        if isinstance(result, str):
            print(f"| {peer} | {result} | | | |")
            continue
        agrees = capped.lower - problem.tol <= result.answer <= capped.upper + problem.tol
        all_agree &= agrees
        print(
            f"| {peer} | {result.seconds:.3f} | {result.answer:.5f} | {'yes' if agrees else 'NO'} "
            f"| {result.seconds / seconds:.2f} |"
        )
    if not best.converged:
        print(f"\nWe stopped short of {TOL:.1%}, so these ratios flatter us.")
    return all_agree


def interval(best: na.Solution) -> str:
    return f"[{best.lower:.5f}, {best.upper:.5f}], of width {best.width:.3%}"


def many_side_states(levels: int) -> str:
    began = time.perf_counter()
    best = na.solve(TwoBatteries(levels=levels), TOL)
    seconds = time.perf_counter() - began
    with open("/proc/self/status", encoding="utf-8") as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e9
    sides = best.net.system.model.tables.sides
    return f"{sides:,} side states, two users: a peak of {peak:.2f} GB, {seconds:.1f} s, {interval(best)}."


def guides(quick: bool) -> None:
    seconds, best = time_ours(Case("Harvester", Harvester))
    print(f"### Guides\n\n- The harvester: {seconds:.3f} s for {interval(best)}.", flush=True)
    warm_up, added = kernels_by_stage()
    print(f"- A warm-up takes {len(warm_up)} kernels, and {len(NEW_MODELS)} new models add {len(added)}.")
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        print(f"- {fresh.submit(many_side_states, 5 if quick else 100).result()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m validation.benchmarks.own_models", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="only the cases whose names hold this text"
    )
    parser.add_argument("--memory-gb", type=float, default=20, help="for building the peers' matrices")
    parser.add_argument("--time-limit", type=int, default=30, metavar="SECONDS", help="for a peer's solve")
    options = parser.parse_args()
    if options.only in "Guides":
        guides(options.quick)
    cases = [case for case in (QUICK_CASES if options.quick else CASES) if options.only in case.name]
    if wrong := [case.name for case in cases if not compare(case, options.memory_gb, options.time_limit)]:
        sys.exit(f"A peer's answer disagrees with ours on: {'; '.join(wrong)}.")


if __name__ == "__main__":
    main()
