"""Value iteration: plain, and with cheap sweeps under the greedy policy between backups."""

from collections import deque

from .bellman import PolicyOperator
from .bounds import Search
from .multichain import refuse_unequal_gains

DAMPED_STEP = 0.9  # a step below 1 acts as 0.9 P + 0.1 I: the same answer, and no chain is periodic
HALF_STEP = 0.5  # removes a period of two outright
SLOW_SHRINKING = 0.7  # two full steps that leave more than this of the span suggest such a period
MAX_PASSES = 2_000  # over the states, after which exact evaluation is the better bet
MAX_SWEEPS = MAX_PASSES // 4  # between two backups, so that the policy is still improved a few times
SWEEP_REDUCTION = 100  # of the span; a policy that is still changing is not worth evaluating more closely
SETTLED_GROWTH = 2  # a backup that widens the span by less than this found little to improve
FIRST_MULTICHAIN_CHECK = 64  # backups; the check costs several, so it is made at each doubling


def iterate_plainly(search: Search) -> None:
    """Damped backups alone, until the search is finished."""
    next_check = FIRST_MULTICHAIN_CHECK
    while True:
        search.back_up(DAMPED_STEP)
        if search.finished:
            return
        if search.discount == 1 and search.iterations == next_check:
            refuse_unequal_gains(search, search.greedy, margin=search.tol / 2)
            next_check *= 2
        search.advance()


def iterate_with_sweeps(search: Search, most_sweeps: int | None) -> None:
    """Modified policy iteration, until the search is finished or has made `MAX_PASSES`.

    The sweeps after a backup start by costing as much as it did. They double whenever the next backup finds
    little to improve, and halve whenever it undoes their accuracy.
    """
    policy, damping = PolicyOperator(search.operator), _Damping()
    sweeps = fewest_sweeps = len(search.mdp.pair_costs) // search.mdp.n_states
    policy_span = 0.0  # of the residual that the last sweep left
    while True:
        search.back_up(damping.step)
        if search.finished or search.iterations + search.sweeps >= MAX_PASSES:
            return
        damping.observe(search.span)
        search.advance()
        policy.follow(search.greedy)
        goal = max(search.tol / search.horizon, search.rounding / 2)
        if search.span < SETTLED_GROWTH * policy_span:
            sweeps = min(2 * sweeps, MAX_SWEEPS)
        else:
            sweeps = max(sweeps // 2, fewest_sweeps)
            goal = max(goal, search.span / SWEEP_REDUCTION)
        for _ in range(most_sweeps or sweeps):
            low, high = policy(search.values, search.moved, damping.step)
            policy_span = high - low
            search.sweeps += 1
            search.advance()
            damping.observe(policy_span)
            if policy_span <= goal:
                break


class _Damping:
    """Full steps, and a half step after any two that gained little."""

    def __init__(self) -> None:
        self.step = 1.0
        self._spans: deque[float] = deque(maxlen=3)  # before and after the last two steps

    def observe(self, span: float) -> None:
        self._spans.append(span)
        self.step = 1.0
        if len(self._spans) == self._spans.maxlen and span > SLOW_SHRINKING * self._spans[0]:
            self.step = HALF_STEP
            self._spans.clear()
