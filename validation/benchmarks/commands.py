"""Times whole commands on a small and a large input: `python -m validation.benchmarks.commands`.

Where the large input is ten times the small one, neither time nor memory should grow by more than that.
About three minutes. Needs Linux, and compiled code from an earlier run.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from noma_aoi.link import block_error_rate

PAIR = "harq --snr-db 10 --distances 1.5,3"
COMMANDS = [  # a command, and what {} stands for in its small and its large form
    ("{}", "--help", "solve harq --help"),
    ("solve harq {} --out harq#.npz", "--snr-db 10 --distances 1.5,3", "--snr-db 14"),
    ("solve sgf --users {} --out sgf#.npz", 5, 25),
    ("evaluate {} --policy max-weight", PAIR, "harq --snr-db 14"),
    ("evaluate sgf --policy greedy --users {}", 50, 500),
    ("simulate harq --snr-db 14 --policy harq1.npz --slots {}", "1e6", "1e7"),
    ("simulate harq --snr-db 14 --policy harq1.npz --link-level --slots {}", "1e6", "1e7"),
    ("simulate sgf --policy greedy --slots {}", "1e6", "1e7"),
    ("simulate sgf --policy greedy --link-level --slots {}", "1e5", "1e6"),
    ("ages {} --policy harq#.npz", PAIR, "harq --snr-db 14"),
    (f"solve {PAIR} --json --bler-table {{}}", "1000-rows.csv", "10000-rows.csv"),
    (f"export {PAIR} --out model.mat --age-cap {{}}", 12, 38),
    ("sweep harq --distances 1.5,3 --out sweep# --snr-db {}", "10:19.9:0.1", "10:19.99:0.01"),
    ("plot {} --out plot.pdf", "sweep0", "sweep1"),
    ("plot {} --out map.png", "harq0.npz", "harq1.npz"),
    ("structure {}", "harq0.npz", "harq1.npz"),
    ("validate {0} --best {0}", "harq0.npz", "harq1.npz"),
    ("table {} --out policy.csv", "harq0.npz", "harq1.npz"),
]


def measure(command: str, folder: str) -> str:
    began = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(
        [sys.executable, "-m", "noma_aoi", *command.split()], cwd=folder, stdout=quiet, stderr=quiet
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"noma-aoi {command} failed")
    return f"{time.perf_counter() - began:.1f} s, {usage.ru_maxrss / 1e3:.0f} MB"


def main() -> None:
    print("| Command | Small | | Large | |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for rows in (1000, 10_000):
            decibels = np.linspace(-8, 4, rows)
            rates = block_error_rate(10 ** (decibels / 10), 160, 200)
            np.savetxt(Path(folder, f"{rows}-rows.csv"), np.c_[decibels, rates], delimiter=",")
        for command, *sizes in COMMANDS:
            cells = [
                f"`{size}` | {measure(command.format(size).replace('#', str(place)), folder)}"
                for place, size in enumerate(sizes)
            ]
            print(f"| `{command.format('…').replace('#', '')}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
