"""The object that runs a policy in a user's own simulator. Imports nothing heavy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

from noma_aoi.core.errors import InputError


class PolicyController(ABC):
    """Runs a policy in your own simulator. `policy.create_controller(seed)` returns one, for one run.

    In every slot, call `select_action` and then `update`.

    Examples
    --------
    >>> import noma_aoi as na
    >>> best = na.solve(na.SgfNetwork(users=2, period=1, ladders=(1,)))
    >>> controller = best.policy.create_controller(seed=1)
    >>> round(controller.select_action(na.SgfState(ages=(1, 1), phase=0, waiting=2, ladders=(1,))), 3)
    0.5
    >>> controller.update([True, False])
    """

    def __init__(self, user_count: int) -> None:
        self._user_count, self._awaits_update = user_count, False

    def select_action(self, state: Any) -> Any:
        """The action for the next slot, given the state before it, with the true ages."""
        if self._awaits_update:
            raise InputError("select_action was called twice in one slot: call update(delivered) in between.")
        action = self._compute_action(state)
        self._awaits_update = True
        return action

    def update(self, delivered: Iterable[bool]) -> None:
        """End the slot. `delivered` has one bool for each user: whether its update was received in it."""
        if not self._awaits_update:
            raise InputError("update must follow select_action(state), once in each slot.")
        flags = list(delivered) if isinstance(delivered, Iterable) else []
        if len(flags) != self._user_count or any(flag not in (False, True) for flag in flags):
            raise InputError(
                f"delivered must hold one bool for each user, {self._user_count} in all, not {delivered!r}."
            )
        self._record_deliveries(list(map(bool, flags)))
        self._awaits_update = False

    @abstractmethod
    def _compute_action(self, state: Any) -> Any: ...

    @abstractmethod
    def _record_deliveries(self, delivered: list[bool]) -> None: ...


class StatelessController(PolicyController):
    """The controller of a policy that is a function of the state."""

    def __init__(self, user_count: int, policy: Callable[[Any], Any]) -> None:
        super().__init__(user_count)
        self._policy = policy

    def _compute_action(self, state: Any) -> Any:
        return self._policy(state)

    def _record_deliveries(self, delivered: list[bool]) -> None:
        """The next state holds all that the policy needs."""
