"""`sweep`: many cases, into one tidy table."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import pandas as pd

from noma_aoi.core.api import FEWEST_SLOTS, NO_DISCOUNTED_BUDGETS, discount_factor
from noma_aoi.core.errors import InputError
from noma_aoi.core.keywords import suggesting
from noma_aoi.core.parameters import optional, real, truth, whole
from noma_aoi.core.progress import count_line, reporting
from noma_aoi.core.system import MEMORY_GB, Network
from noma_aoi.core.writing import PathLike
from noma_aoi.study.cases import Case
from noma_aoi.study.choices import Choice, Policies, Seeds, budget_choices, policy_choices, seed_choices
from noma_aoi.study.cluster import Scheduler, run_on_dask
from noma_aoi.study.grid import Grid
from noma_aoi.study.points import sent_whole
from noma_aoi.study.resources import affordable_budget, default_workers
from noma_aoi.study.store import Record, Store
from noma_aoi.study.table import Row, tidy
from noma_aoi.study.workers import run_locally
from noma_aoi.systems import network_class


@suggesting
def sweep(
    net: Network | type[Network] | str,
    grid: Mapping[str, object] | None = None,
    *,
    policies: Policies = "optimal",
    seeds: Seeds | None = None,
    at_most: Mapping[str, object] | None = None,
    out: PathLike | None = None,
    tol: float = 1e-3,
    discount: float | None = None,
    effort: float = 1.0,
    memory_gb: float = MEMORY_GB,
    slots: int = 1_000_000,
    link_level: bool = False,
    workers: int | None = None,
    scheduler: "Scheduler | None" = None,
    worker_timeout: float = 30.0,
    progress: Callable[[int, int], None] | bool | None = None,
) -> pd.DataFrame:
    """Compute the AoI for every combination of parameter values, budgets, policies and seeds.

    Each combination is a *case*. A case that fails has its reason in the column `error`, and the others
    go on.

    Parameters
    ----------
    net : Network, a network's class, or a system's name
        A network, which may be your own `Model`, gives the parameters that do not vary. With a class or a
        name, they come from the saved files among `policies`, or else are the defaults.
    grid : dict, optional
        The values of each parameter that varies, in its own unit: a list, or text such as "8:30:2", which
        includes both ends. A parameter that has no effect on the network is refused.
    policies : policy, list or dict, default "optimal"
        Each is any policy that `evaluate` takes. A dict gives them labels.
    seeds : int, list of int or text such as "0:9", optional
        Simulate each case with these seeds. Without them, policies are evaluated.
    at_most : dict, optional
        The budgets for each named cost, as a number, a list, or text such as "0.05:0.3:0.05". A case whose
        budgets cannot be met fails.
    out : str or path, optional
        A folder that keeps each case as it finishes, so that it is not computed again; cases that involve
        a function always are. Its results.csv and results.mat hold all the folder's cases.
    tol, discount, effort, memory_gb
        As for `solve`. `memory_gb` is each worker's budget in GB, and is lowered to fit the limit of a
        container or a Slurm job.
    slots : int, default 1000000
        The length of each simulation, in slots.
    link_level : bool, default False
        Simulate on real channels, as in `simulate`, with seed 0 unless `seeds` are given.
    workers : int, optional
        The number of local processes. The default is as many as the cores and the memory allow. Inside a
        daemonic process, such as a `multiprocessing.Pool`'s, the cases run in that process.
    scheduler : str, distributed.Client or Dask cluster, optional
        A Dask scheduler, whose workers then run the cases. A client or a cluster is left open.
    worker_timeout : float, default 30
        The seconds to wait while `scheduler` has no worker. `math.inf` waits without limit.
    progress : bool or callable, optional
        True shows a bar. A function is called with the numbers of finished cases and of all.

    Returns
    -------
    pandas.DataFrame
        A row for each case, with its parameters, `policy`, `seed` and results. See docs/how-to/sweeps.md.

    Examples
    --------
    Users who always have an update share one level, and each tries in half of the slots:

    >>> import noma_aoi as na
    >>> net = na.SgfNetwork(period=1, ladders=(1,))
    >>> table = na.sweep(net, {"users": "1:3"}, policies="fixed:0.5")
    >>> table[["users", "policy", "aoi"]].round(6)
       users     policy  aoi
    0      1  fixed:0.5  2.0
    1      2  fixed:0.5  4.0
    2      3  fixed:0.5  8.0
    """
    positive = real(0, strict=True)
    memory_gb = positive("memory_gb", memory_gb)
    if not scheduler:
        memory_gb = affordable_budget(memory_gb)
    settings = {
        "tol": positive("tol", tol),
        "effort": positive("effort", effort),
        "memory_gb": memory_gb,
        "discount": None if discount is None else discount_factor(discount),
        "slots": whole(FEWEST_SLOTS)("slots", slots),
        "link_level": truth("link_level", link_level),
    }
    workers = optional(whole(1))("workers", workers)
    if worker_timeout != math.inf:
        worker_timeout = real(0)("worker_timeout", worker_timeout)
    if settings["link_level"] and seeds is None:
        seeds = 0
    if seeds is not None and discount is not None:
        raise InputError("A simulation measures the long-run mean: leave out either discount or the seeds.")
    budgets = budget_choices(at_most)
    if at_most and discount is not None:
        raise InputError(NO_DISCOUNTED_BUDGETS)
    store = Store(out) if out else None
    chosen = policy_choices(policies, store.policy_files() if store else {})
    networks = Grid(network_class(net) if isinstance(net, str) else net, grid or {}, chosen)
    cases = networks.cases(budgets, chosen, [None] if seeds is None else seed_choices(seeds), settings)

    rows = _stored_rows(store, networks, cases) if store else {}
    left = [case.for_worker() for case in cases if case.key not in rows]
    if scheduler and left:
        results = run_on_dask(left, scheduler, worker_timeout)
    else:
        results = run_locally(left, workers or default_workers(len(left), memory_gb))
    try:
        bar = reporting(progress, partial(count_line, "cases"))
        with bar as report, sent_whole(networks.system), closing(results):
            report(len(rows), len(cases))
            for case, row in results:
                rows[case.key] = row
                if store:
                    store.put(_record(case, row))
                report(len(rows), len(cases))
    finally:
        if store:
            store.write_tables({policy.label: _content(policy) for policy in chosen})
    return tidy(rows[case.key] for case in cases)


def _stored_rows(store: Store, networks: Grid, cases: Sequence[Case]) -> dict[str, Row]:
    """The rows that need not be computed again, by key."""
    store.prepare()
    store.set_apart(networks.system_name, networks.still_gives)
    return {case.key: row for case in cases if (row := store.get(case.key, case.inputs))}


def _record(case: Case, row: Row) -> Record:
    file = str(case.policy.value) if isinstance(case.policy.value, Path) else None
    return Record(case.key, row, case.inputs, _content(case.policy), file)


def _content(policy: Choice) -> str:
    """What tells a policy from an earlier one under the same label. For a function, nothing does."""
    return policy.digest or policy.label
