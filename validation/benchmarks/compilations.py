"""Counts the kernels that new models need after a warm-up on other models. There should be none.

The backup is compiled once in each of two precisions. A wide interval takes single, and a narrow one double.
"""

import gc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from numba.core.dispatcher import Dispatcher

import noma_aoi as na
from tests.model.models import Arrivals, Broadcast, Buffers, Bursty, Harvester, SharedFade

TOL = 0.02  # wide, to keep the grids small
# The solver picks some kernels by the size of a chain and by how slowly it mixes. So the warm-up has a tiny
# model, a large one and two slow ones, and a narrow interval that takes it to finer grids.
WARM_UP_TOL = 1e-4
WARM_UP = [
    (Arrivals(age_cap=2), None),
    (Arrivals(rates=(0.1, 0.1)), None),
    (Broadcast(reliability=(0.3, 0.2, 0.4)), None),
    (Harvester(battery=20, harvest=0.05), None),
    (SharedFade(), {"energy": 1.2}),
]
RELIABILITY = (0.9, 0.8, 0.95, 0.85)
NEW_MODELS = [
    (Harvester(), None),
    (Harvester(), {"energy": 0.2}),
    (Buffers(lifetime=2), None),
    (Bursty(flips=(0.1, 0.3, 0.2)), None),
    *(
        (Broadcast(reliability=RELIABILITY[:users]), at_most)
        for users in (1, 2, 3, 4)
        for at_most in (None, {"energy": 0.9})
    ),
]


def kernels() -> set[str]:
    """Each kernel in this process with its argument types, whether compiled here or read from the cache."""
    return {
        f"{each.py_func.__module__}.{each.py_func.__qualname__}{signature}"
        for each in gc.get_objects()
        if issubclass(type(each), Dispatcher) and not each.py_func.__module__.startswith("numba")
        for signature in each.signatures
    }


def _kernels_by_stage() -> tuple[set[str], set[str]]:
    for model, at_most in WARM_UP:
        na.solve(model, TOL, at_most=at_most)
        na.solve(model, WARM_UP_TOL, at_most=at_most)
    warm = kernels()
    for model, at_most in NEW_MODELS:
        na.solve(model, TOL, at_most=at_most)
    return warm, kernels() - warm


def kernels_by_stage() -> tuple[set[str], set[str]]:
    """In a fresh process, the kernels of the warm-up, and those that the new models add."""
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(_kernels_by_stage).result()
