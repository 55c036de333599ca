"""How far the uplink paper's model is from a simulated link: a table of docs/results/uplink-link.md.

python -m validation.link_gap    (about half a minute)
"""

import math
from typing import Any

import noma_aoi as na

SLOTS = 400_000
UPLINKS: dict[str, dict[str, Any]] = {
    "1 grant-based user, 1 grant-free": {"grant_users": 1, "users": 1},
    "1 grant-based user": {"grant_users": 1},
    "defaults, 1 grant-free user": {"users": 1},
    "defaults": {},
    "`zf`": {"beamformer": "zf"},
    "`max_levels=1`": {"max_levels": 1},
    "5 grant-based users": {"grant_users": 5},
}


def compared(net: Any, name: str) -> tuple[Any, Any, list[str]]:
    """The policy in the model and on the link, and the cells that set their AoI side by side."""
    model = na.solve(net) if name == "optimal" else na.evaluate(net, name)
    link = na.simulate(net, model.policy, SLOTS, link_level=True)
    if link.method == "at least":
        return model, link, [name, f"{model.aoi:.3f}", f"at least {link.aoi:.0f}", ""]
    spread, ratio = link.interval[1] - link.aoi, link.aoi / model.aoi
    digits = max(-math.floor(math.log10(spread)), 0)
    gap = f"{ratio - 1:+.1%}" if ratio < 3 else f"{ratio:.0f}x"
    return model, link, [name, f"{model.aoi:.3f}", f"{link.aoi:.{digits}f} ± {spread:.{digits}f}", gap]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


def main() -> None:
    header(
        "network",
        "policy",
        "model AoI",
        "link AoI",
        "gap",
        "model throughput",
        "link throughput",
        "Shannon rate",
        "outage",
    )
    for label, parameters in UPLINKS.items():
        for name in ("optimal", "fixed:0.2") if label == "defaults" else ("optimal",):
            model, link, cells = compared(na.SgfNetwork(**parameters), name)
            rates = (f"{rate:.2f}" for rate in (model.throughput, link.throughput, link.shannon_rate))
            row(label, *cells, *rates, f"{link.outage:.1%}")


if __name__ == "__main__":
    main()
