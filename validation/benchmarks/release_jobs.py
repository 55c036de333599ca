"""The library calls that release.py times. Run as a script, it times one job and prints the result as JSON.

The jobs use public names only, so that they run on every release. Each function prepares a job, at its full
or its small size, and returns the part that is timed.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from math import nan
from typing import Any

Work = Callable[[], Any]
TWO_USERS = {"snr_db": 10, "distances": (1.5, 3)}
COPIES = 4096  # of an environment
SMALL_SLOTS = 1000


def downlink(small: bool, **parameters: Any) -> Any:
    """The paper's downlink at 14 dB. Its small form has two users."""
    import noma_aoi as na

    return na.HarqNetwork(**{"snr_db": 14} | parameters | (TWO_USERS if small else {}))


def older_first(state: Any) -> tuple:
    """A policy for two users, which repeats each packet once."""
    powers = (7, 13) if state.ages[0] > state.ages[1] else (4, 16)
    return powers, [rounds == 1 for rounds in state.rounds]


def solve_downlink(na: Any, small: bool, tol: float = 1e-3, **parameters: Any) -> Work:
    return lambda: na.solve(downlink(small, **parameters), tol)


def solve_two_users(na: Any, small: bool) -> Work:
    snrs = [9] if small else [10 + step / 10 for step in range(50)]
    return lambda: [na.solve(na.HarqNetwork(**TWO_USERS | {"snr_db": snr_db})) for snr_db in snrs]


def solve_uplink(na: Any, small: bool) -> Work:
    return lambda: na.solve(na.SgfNetwork(users=3, draws=1000) if small else na.SgfNetwork())


def simulate(na: Any, small: bool, policy: Any, slots: int, link_level: bool) -> Work:
    net = downlink(small or policy is older_first)
    rule = na.solve(net, 1e-2) if policy == "solved" else policy
    return partial(na.simulate, net, rule, SMALL_SLOTS if small else slots, link_level=link_level)


def evaluate(na: Any, small: bool) -> Work:
    return lambda: na.evaluate(downlink(small), "max-weight")


def matrices(na: Any, small: bool) -> Work:
    return lambda: na.HarqNetwork(**TWO_USERS, age_cap=4 if small else 60).mdp()


def validate(na: Any, small: bool) -> Work:
    return partial(na.validate, "max-weight", na.solve(downlink(small), 1e-2))


def steps(na: Any, small: bool, task: str) -> Work:
    import gymnasium

    import noma_aoi.learning  # noqa: F401  (registers the environments)

    net = downlink(small) if task == "Harq" else na.SgfNetwork(draws=1000)
    envs = gymnasium.make_vec(f"noma_aoi/{task}-v0", COPIES, net=net)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    actions = [envs.action_space.sample() for _ in range(2)]

    def work() -> None:
        for step in range(2 if small else 300):
            envs.step(actions[step % len(actions)])

    return work


JOBS: dict[str, Callable[[Any, bool], Work]] = {
    **{f"solve, {snr_db} dB": partial(solve_downlink, snr_db=snr_db) for snr_db in (18, 14, 12)},
    "solve, 14 dB, three rounds": partial(solve_downlink, max_rounds=3),
    "solve, 18 dB, five users, to 0.5%": partial(
        solve_downlink, tol=5e-3, snr_db=18, distances=(1.5, 2, 2.5, 3, 3.5)
    ),
    "solve, 10 dB, serve=any": partial(solve_downlink, snr_db=10, serve="any"),
    "solve, two users, 50 SNRs": solve_two_users,
    "solve, the uplink's defaults": solve_uplink,
    **{
        f"simulate {name}, {slots:,} slots, {level} level": partial(
            simulate, policy=policy, slots=slots, link_level=level == "link"
        )
        for name, policy, slots in [
            ("a solved policy", "solved", 2_000_000),
            ("max-weight", "max-weight", 500_000),
            ("a function", older_first, 100_000),
        ]
        for level in ("model", "link")
    },
    "evaluate max-weight": evaluate,
    "mdp(), two users, cap 60": matrices,
    "validate max-weight": validate,
    "vector steps, downlink": partial(steps, task="Harq"),
    "vector steps, uplink": partial(steps, task="Access"),
}


SIX_USERS = (1.5, 1.9, 2.3, 2.7, 3.1, 3.5)
HARD_JOBS: dict[str, Callable[[Any, bool], Work]] = {
    name: partial(solve_downlink, **parameters)
    for name, parameters in {
        "11 dB": {"snr_db": 11},
        "14 dB, three rounds": {"max_rounds": 3},
        "12 dB, three rounds": {"snr_db": 12, "max_rounds": 3},
        "10 dB": {"snr_db": 10},
        "10 dB, three rounds": {"snr_db": 10, "max_rounds": 3},
        "8 dB, to 0.5%": {"snr_db": 8, "tol": 5e-3},
        "6 dB, to 5%": {"snr_db": 6, "tol": 0.05},
        "six users at 30 levels, 20 dB, to 0.11%": {
            "snr_db": 20, "distances": SIX_USERS, "power_levels": 30, "tol": 1.1e-3
        },
        "four rounds, to 1%": {"max_rounds": 4, "tol": 0.01},
        "users at 1.2, 2, 2.6 and 3.4, 13.5 dB, three rounds": {
            "snr_db": 13.5, "distances": (1.2, 2, 2.6, 3.4), "max_rounds": 3
        },
        "five users from 1 to 3, 26 levels, 16 dB": {
            "snr_db": 16, "distances": (1, 1.5, 2, 2.5, 3), "power_levels": 26
        },
        "users at 1, 2.2, 2.7 and 3.3, 12.5 dB": {"snr_db": 12.5, "distances": (1, 2.2, 2.7, 3.3)},
        "users at 1.8, 2.4 and 3.2, 8.5 dB": {"snr_db": 8.5, "distances": (1.8, 2.4, 3.2)},
    }.items()
}  # fmt: skip


def time_job(name: str, small: bool) -> dict[str, Any]:
    """The job's small form comes first, to import its modules and load its machine code."""
    from numba.core.event import install_recorder

    import noma_aoi as na

    with install_recorder("numba:compile") as compilations:
        job = (JOBS | HARD_JOBS)[name]
        job(na, True)()
        work = job(na, small)
        began = time.perf_counter()
        try:
            result = work()
            seconds = time.perf_counter() - began
        except na.TooLarge:
            result, seconds = None, nan
    return {
        "seconds": seconds,
        "compiled": bool(compilations.buffer),
        "width": getattr(result, "width", None),
    }


if __name__ == "__main__":
    print(json.dumps(time_job(sys.argv[1], small="--quick" in sys.argv)))
