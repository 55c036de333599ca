"""Bounds and times for downlinks of many users.

python -m validation.benchmarks.many_users    (under three minutes)

Each time is for a whole `solve`, with the tables, after the compiled code is loaded.
"""

import time
from typing import Any

import numpy as np

import noma_aoi as na

NEAREST, FARTHEST = 1.5, 3.0
EVEN = [(8, 1), (8, 2), (20, 1), (20, 2), (40, 1), (40, 2), (100, 1)]  # users, and the most served in a slot
DRAWN = [(12, 2, 10), (30, 2, 18), (70, 1, 11)]  # and the SNR in dB; no constant was chosen on these
DRAWN_RANGE, SEED = (1.0, 4.0), 2027  # of their distances
TWO_ROUNDS = [(8, 2), (20, 1)]
COLUMNS = (
    "Users",
    "Served",
    "Rounds",
    "Distances",
    "dB",
    "lower",
    "aoi",
    "upper",
    "Width",
    "Policy",
    "s",
    "CPU s",
)


def network(distances: Any, max_served: int, snr_db: float = 14, max_rounds: int = 1) -> na.HarqNetwork:
    return na.HarqNetwork(
        snr_db=snr_db, distances=distances, serve="any", max_served=max_served, max_rounds=max_rounds
    )


def cases() -> list[tuple[str, na.HarqNetwork]]:
    rng = np.random.default_rng(SEED)
    return [
        *(("even", network(np.linspace(NEAREST, FARTHEST, users), most)) for users, most in EVEN),
        *(("drawn", network(rng.uniform(*DRAWN_RANGE, users), most, snr)) for users, most, snr in DRAWN),
        *(
            ("even", network(np.linspace(NEAREST, FARTHEST, users), most, 14, 2))
            for users, most in TWO_ROUNDS
        ),
    ]


def main() -> None:
    na.solve(network(np.linspace(NEAREST, FARTHEST, 8), 1), effort=1e-6)  # loads the compiled code
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    for kind, net in cases():
        began, cpu_began = time.perf_counter(), time.process_time()
        best = na.solve(net)
        seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu_began
        policy = "`max-weight`" if "max-weight" in best.note else "`index`"
        print(
            f"| {net.users} | {net.max_served} | {net.max_rounds} | {kind} | {net.snr_db:g} "
            f"| {best.lower:.4f} | {best.aoi:.4f} | {best.upper:.4f} | {best.width:.2%} | {policy} "
            f"| {seconds:.1f} | {cpu_seconds:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
