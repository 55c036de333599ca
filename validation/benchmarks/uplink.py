"""The uplink's speed, beside pymdptoolbox and a plain numpy loop, and its intervals for the paper's Table II.

python -m validation.benchmarks.uplink    (about 30 seconds, once compiled)
"""

import resource
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import mdptoolbox.mdp
import numpy as np
from scipy.sparse import csr_matrix, identity

import noma_aoi as na
from noma_aoi.sgf.physical import batch_size, draw_slots

DAMPING = 0.3  # the phase makes the chain periodic; this beat 0.1 and 0.5


def timed(job: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least time, and the result."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - began)
    return min(times), result


def table_two() -> None:
    for grant_users in (3, 5):
        for users in range(grant_users, 6 * grant_users, grant_users):
            report(f"Table II, K = {grant_users}, {users} users", grant_users=grant_users, users=users)


def report(label: str, **parameters: Any) -> None:
    seconds, best = timed(lambda: na.solve(na.SgfNetwork(**parameters)))
    print(
        f"{label}: [{best.lower:.6f}, {best.upper:.6f}], width {best.width:.1e}, sampling error "
        f"{best.sampling_error:.1e}, throughput {best.throughput:.3f}, {seconds:.2f} s"
    )


def against_pymdptoolbox() -> None:
    """The peer gets its matrices for free, its best damping and no input check. We start from nothing."""
    net = na.SgfNetwork(users=5, ladders=(2, 1), age_cap=12)
    mdp = net.mdp(101)
    matrices, rewards = mdp.to_pymdptoolbox()
    stay = identity(mdp.n_states, format="csr")
    damped = [csr_matrix((1 - DAMPING) * matrix + DAMPING * stay) for matrix in matrices]
    print(f"Five users, ladders (2, 1), cap 12: {mdp}")
    for tol in (1e-3, 1e-6):
        ours, best = timed(lambda tol=tol: na.solve(net.replace(), tol), 10)
        with patch("mdptoolbox.util.check"):
            peer = mdptoolbox.mdp.RelativeValueIteration(damped, rewards, tol * best.aoi, 10_000)
        theirs, _ = timed(peer.run)
        assert abs(-peer.average_reward / best.aoi - 1) < 2 * tol + 1e-4  # its probabilities are on a grid
        print(
            f"  tol {tol:g}: {best.aoi:.7f} in {ours * 1e3:.1f} ms; pymdptoolbox {-peer.average_reward:.7f} "
            f"in {theirs:.2f} s; {theirs / ours:.0f}x"
        )


def numpy_loop(slots: int, users: int = 5, period: int = 3) -> float:
    """`load-matched` on ladders (2, 1), a slot at a time."""
    rng, ages, total = np.random.default_rng(0), np.ones(users, int), 0.0
    for slot in range(slots):
        waiting = ages > slot % period
        tries = waiting & (rng.random(users) < 3 / max(waiting.sum(), 1))
        picks = rng.integers(3, size=users)
        load = np.bincount(picks[tries], minlength=3)
        clear = load == 1
        clear[0] &= load[1] < 2
        ages = np.where(tries & clear[picks], 1, ages + 1)
        total += ages.mean()
    return total / slots


def against_numpy() -> None:
    net, slots = na.SgfNetwork(users=5, ladders=(2, 1)), 50_000
    na.simulate(net, "load-matched", 1000)
    theirs, plain = timed(lambda: numpy_loop(slots), 2)
    ours, result = timed(lambda: na.simulate(net, "load-matched", 40 * slots), 3)
    assert abs(plain / result.aoi - 1) < 0.02
    print(
        f"Access simulator: {40 * slots / ours:.3g} slots/s; numpy loop: {slots / theirs:.3g}; "
        f"{40 * theirs / ours:.0f}x"
    )


def guides() -> None:
    for policy in ("load-matched", "greedy"):
        seconds, result = timed(lambda policy=policy: na.evaluate(na.SgfNetwork(users=500), policy))
        print(f"500 users, {policy}: {result.aoi:.4f} in {seconds:.2f} s")
    net, rng = na.SgfNetwork(), np.random.default_rng(0)
    size = batch_size(net, net.users)
    seconds, _ = timed(lambda: draw_slots(net, rng, size, net.users), 10)
    print(f"Physical layer, on one core: {size / seconds:.3g} slots/s")


def link() -> None:
    """The aim for the link's tables at the defaults is at most 10 s, with all their draws."""
    small = na.SgfNetwork(collisions="link", users=2, draws=1000)
    na.solve(small, 1e-3, at_most={"outage": 0.02})  # compiles
    net = na.SgfNetwork(collisions="link", channel_seed=1)  # a seed whose draws are not remembered yet
    seconds, _ = timed(lambda: net.system.access.link)
    print(f"The link's tables, with the ladders' draws: {seconds:.2f} s (aim: at most 10 s)")
    for tol, at_most in (1e-3, None), (0.02, {"outage": 0.05}):
        seconds, best = timed(lambda tol=tol, at_most=at_most: na.solve(net, tol, at_most=at_most))
        print(
            f"  tol {tol:g}, at_most {at_most}: [{best.lower:.4f}, {best.upper:.4f}], "
            f"outage {best.outage:.4f}, {seconds:.2f} s"
        )


def main() -> None:
    na.solve(na.SgfNetwork(users=3, draws=1000), 1e-5)  # compiles
    report("Defaults, with the channel draws")
    print(f"  peak memory so far: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
    report("Eight users", users=8)
    table_two()
    against_pymdptoolbox()
    against_numpy()
    guides()
    link()


if __name__ == "__main__":
    main()
