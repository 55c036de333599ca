"""The access layer as tables: the period, the distribution of ladders, and who gets through.

Each set of ladders that a policy can tell apart is a *side state*, numbered from the likeliest.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aoi_solvers.symmetric.model import Contention, Cycle, SlotSize
from aoi_solvers.symmetric.slot import SlotMeans, mean_slot
from noma_aoi.core.errors import InputError
from noma_aoi.sgf.collisions import Collisions, checked_entries, max_deliveries, table_memory
from noma_aoi.sgf.ladders import LadderDistribution, distinct, ladder_distribution
from noma_aoi.sgf.link_tables import LinkTables, link_tables
from noma_aoi.sgf.parameters import OUTAGE, Ladders, SgfParameters
from noma_aoi.sgf.sampling_error import CROWDED, link_sampling_errors, sampling_error


class AccessModel:
    """What solving, evaluating and simulating need of a network. Each part is built on first use."""

    def __init__(self, net: SgfParameters) -> None:
        self.net = net
        fresh = np.arange(1, net.period + 1) if net.age == "generation" else np.ones(net.period, np.int64)
        self.cycle = Cycle(net.users, fresh, growth=0 if net.age == "hold" else 1)

    def __reduce__(self) -> tuple[type, tuple[SgfParameters]]:
        return AccessModel, (self.net,)  # copies leave the tables behind

    @cached_property
    def distribution(self) -> LadderDistribution:
        return ladder_distribution(self.net)

    @cached_property
    def sets(self) -> list[Ladders]:
        """The rows of `distribution.ladders`."""
        return list(map(tuple, self.distribution.ladders.tolist()))

    @cached_property
    def _unpadded(self) -> dict[Ladders, Ladders]:
        width = self.distribution.ladders.shape[1]
        given = self.net.given_ladders if self.net.ladders else ()
        return {ladders + (0,) * (width - len(ladders)): ladders for ladders in given}

    def as_given(self, ladders: Ladders) -> Ladders:
        """One of `sets` as the user wrote it, without the zeros that pad it."""
        return self._unpadded.get(ladders, ladders)

    @property
    def is_link(self) -> bool:
        return self.net.collisions == "link"

    @cached_property
    def link(self) -> LinkTables:
        """The tables of the rule "link"."""
        return link_tables(self.net)

    @property
    def size(self) -> SlotSize:
        """That of `contention`, known before it is built."""
        side_states = len(self.sets) if self.net.sees_levels else 1
        if self.is_link:
            return SlotSize(side_states, self.link.deliveries.shape[2] - 1)
        return SlotSize(side_states, max_deliveries(self.sets, self.net.users))

    @property
    def memory(self) -> float:
        """The most bytes that building the collision tables takes, with those for the sampling error."""
        if self.is_link:
            return 8.0 * checked_entries(self.sets, self.net.users, self.size.max_deliveries)
        memory = table_memory(self.sets, self.net.users)
        if self.distribution.batches:
            memory += table_memory(self.sets, min(self.net.users, CROWDED))
        return memory

    def _collisions(self) -> Collisions:
        return Collisions(self.net.collisions, self.distribution.affordable, self.net.users)

    @cached_property
    def contention(self) -> Contention:
        """A side state for each of `sets`, or their mean if the policy cannot see them."""
        chances = self.distribution.chances
        if self.is_link:
            checked_entries(self.sets, self.net.users, self.size.max_deliveries)
            places = self.link.places(self.distribution.ladders)
            tables, outage = self.link.deliveries[places], self.link.outage[places]
        else:  # the paper's rules take every budget to be kept
            tables = self._collisions().tables(self.sets)
            outage = np.zeros(tables.shape[:2])
        if self.net.sees_levels:
            return Contention(tables, chances, outage)
        return Contention(np.tensordot(chances, tables, 1)[None], np.ones(1), (chances @ outage)[None])

    @cached_property
    def distinct_contention(self) -> Contention:
        """`contention` with one side state for all the sets that share a table, which is less to solve."""
        if not (self.is_link and self.net.sees_levels):
            return self.contention
        link = self.link
        chances = np.bincount(
            link.places(self.distribution.ladders), self.distribution.chances, len(link.ladders)
        )
        return Contention(link.deliveries, chances, link.outage)

    @cached_property
    def side_states(self) -> dict[Ladders, int]:
        """The number of each of `sets`."""
        return {ladders: side for side, ladders in enumerate(self.sets)}

    @cached_property
    def _other_collisions(self) -> Collisions:
        """Remembers the tables of ladders that are not among `sets`, as the link level draws them."""
        return self._collisions()

    def tables_for(self, ladders: NDArray | None, states: int) -> tuple[NDArray, NDArray]:
        """Collision tables, and each state's index into them. The ladders need not be among `sets`."""
        tables, _, sides = self.slots_for(ladders, states)
        return tables, sides

    def slots_for(self, ladders: NDArray | None, states: int) -> tuple[NDArray, NDArray, NDArray]:
        """As `tables_for`, with the outage in each table between the two."""
        if ladders is None or not self.net.sees_levels:
            if len(self.contention.chances) > 1:
                raise InputError("This policy reads the ladders, so it needs a network with sees_levels.")
            return self.contention.tables, self.contention.costs, np.zeros(states, np.int64)
        found, places = distinct(np.asarray(ladders, np.int64))
        if self.is_link:
            return self.link.deliveries, self.link.outage, self.link.places(np.array(found))[places]
        if all(each in self.side_states for each in found):
            sides = np.array([self.side_states[each] for each in found], np.int64)
            return self.contention.tables, self.contention.costs, sides[places]
        tables = self._other_collisions.tables(found)
        return tables, np.zeros(tables.shape[:2]), places

    def seen(self, sides: NDArray) -> NDArray | None:
        """What a policy sees in these side states."""
        return self.distribution.ladders[sides] if self.net.sees_levels else None

    def slot(self, waiting: NDArray, decide: Callable[[NDArray, NDArray | None], NDArray]) -> SlotMeans:
        """Each state's deliveries and outage, when `decide(states, ladders)` gives the probabilities."""
        return mean_slot(self.contention, waiting, lambda states, sides: decide(states, self.seen(sides)))

    def why_undelivered(self) -> str:
        """Why no policy can deliver anything, or nothing if one can."""
        longest = self.distribution.ladders.max()
        if longest == 0 and self.net.ladders:
            return "There are no levels to send on."
        if longest == 0:
            return "There are no levels to send on: no grant-based user has a budget to spare."
        if self.is_link and not self.contention.tables[:, :, 1:].any():
            return "The link's tables hold no delivery."
        return "" if self.distribution.affordable[:longest].any() else "No user can afford any level."

    def traffic(self, delivered: float, served: float, levels: float) -> dict[str, Any]:
        """Means for one slot. Throughput is in bit/s/Hz."""
        throughput = self.net.target_rate * (served + delivered)
        return {
            "throughput": throughput,
            "throughput_mbps": throughput * self.net.bandwidth_mhz,
            "delivered": delivered,
            "served": served,
            "levels": levels,
        }

    @cached_property
    def _sampling_error(self) -> float:
        return sampling_error(self.net.collisions, self.cycle, self.distribution)

    def details(self, delivered: float, outage: float) -> dict[str, Any]:
        """The figures of a result, given the updates `delivered` in a slot and the `outage`."""
        served = self.distribution.served * (1 - outage)
        details = self.traffic(delivered, served, self.distribution.mean_levels)
        if self.is_link:
            details[OUTAGE] = outage
        if self.is_link and self.link.batches:
            errors = link_sampling_errors(self.cycle, self.link.batches, outage)
            details["sampling_error"], details["outage_sampling_error"] = errors
        elif self.distribution.batches:
            details["sampling_error"] = self._sampling_error
        return details
