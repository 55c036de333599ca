"""What each option adds to a solve of the paper's network.

python -m validation.benchmarks.downlink_options    (about two minutes)

An option changes the tables, and also the problem, which may be easier or harder to solve.
"""

import time
from typing import Any

import noma_aoi as na

SNRS_DB = (14, 18)
REPEATS = 2  # the quickest counts
OPTIONS: list[dict[str, Any]] = [
    {},
    {"decoding": "joint"},
    {"nakagami_m": 2},
    {"rician_factor": 3},
    {"combining": "ir"},
    {"bits": (240, 200, 160, 120)},
    {"decoding": "joint", "nakagami_m": 2, "combining": "ir", "bits": (240, 200, 160, 120)},
]


def seconds(snr_db: float, options: dict[str, Any]) -> tuple[float, float]:
    """For the tables, and for the whole solve with them."""
    net, began = na.HarqNetwork(snr_db=snr_db, **options), time.perf_counter()
    net.system.compiled()
    built = time.perf_counter()
    na.solve(net)
    return built - began, time.perf_counter() - began


def main() -> None:
    for options in OPTIONS:  # loads the compiled code
        seconds(22, options)
    print("| SNR, dB | Options | tables, s | solve, s | added, s |\n|---|---|---|---|---|")
    for snr_db in SNRS_DB:
        times = [min((seconds(snr_db, each) for _ in range(REPEATS)), key=max) for each in OPTIONS]
        for options, (tables, solve) in zip(OPTIONS, times, strict=True):
            case = ", ".join(f"{name}={value}" for name, value in options.items()) or "none"
            print(
                f"| {snr_db} | {case} | {tables:.2f} | {solve:.2f} | {solve - times[0][1]:+.2f} |", flush=True
            )


if __name__ == "__main__":
    main()
