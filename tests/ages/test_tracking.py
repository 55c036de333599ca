"""Counters of ages, and the choice of finer grids."""

from collections import defaultdict

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from aoi_solvers.ages.grading import Grading, graded_ages
from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.planning import Costs, Grids, finer_grids
from aoi_solvers.ages.refinement import Resources
from aoi_solvers.ages.sensitivity import Sensitivity
from aoi_solvers.ages.tracking import counting_tracker

COSTS = Costs(1, 0, 1, value_bytes=1, scratch_bytes=0, chain_work=1, chain_bytes=0, mixing_work=1)
THRESHOLDS = st.lists(st.integers(4, 40), min_size=1, max_size=3).map(sorted)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=3).map(sorted), st.integers(0, 7))
def test_a_counter_knows_an_age_to_within_its_widest_cell(thresholds, first_phase):
    starts, widest = graded_ages(thresholds, 200, np.inf), 2 ** len(thresholds)
    tracker = counting_tracker(AgeGrid((starts,), 8), AgeGrid.full([300]), np.array([[1]]))
    cell = 0
    for age in range(1, 150):
        phase = (first_phase + age) % 8
        estimate = tracker.offsets[phase, 0, cell] + 1
        assert abs(estimate - age) <= (0 if age < thresholds[0] else widest)
        landing = tracker.landings.older[phase, 0, cell]
        assert landing in (cell, cell + 1)  # never random
        cell = int(landing)


@given(st.integers(1, 5))
def test_a_wide_first_cell_is_right_on_average(doublings):
    width = 2**doublings
    counters = AgeGrid((graded_ages([1] * doublings, 4 * width, np.inf),), width)
    tracker, errors = counting_tracker(counters, AgeGrid.full([300]), np.array([[1]])), defaultdict(list)
    for first_phase in range(width):
        cell = int(tracker.landings.fresh[first_phase - 1, 0, 0])
        for age in range(1, 2 * width + 1):
            phase = (first_phase + age - 1) % width
            errors[phase, cell].append(tracker.offsets[phase, 0, cell] + 1 - age)
            cell = int(tracker.landings.older[phase, 0, cell])
    assert all(abs(np.mean(errors[phase, cell])) <= 0.5 for phase in range(width) for cell in (0, 1))


def test_counters_merge_young_ages_only_where_those_forbid_nothing():
    starts, ages = graded_ages([4] * 5, 500, np.inf), np.arange(1, 501)
    present = Grids(AgeGrid((starts, starts), 32), AgeGrid((starts, starts), 8))
    found = [Sensitivity(ages, np.exp(-ages / 100), np.exp(-ages / 100), 0.01, 100)] * 2
    for has_needs in False, True:
        grading = Grading(np.array([3, 3]), np.full(2, np.inf), 2, has_needs)
        values, counters = finer_grids(present, grading, found, 0, 0.5, COSTS, Resources(np.inf, np.inf))
        assert values.starts[0][:4].tolist() == [1, 2, 3, 4]
        assert (counters.starts[0][:3].tolist() == [1, 2, 3]) == has_needs


@given(THRESHOLDS, st.floats(0.02, 0.5), st.floats(0.05, 0.7), st.integers(200, 20_000))
def test_finer_grids_keep_the_exact_ages_and_fit_the_memory(thresholds, decay, shrink, memory):
    starts, ages = graded_ages(thresholds, 48, np.inf), np.arange(2, 49)
    present = Grids(AgeGrid((starts, starts), 4), AgeGrid((starts, starts), 2))
    fall = np.exp(-decay * ages)
    rules = Grading(np.array([3, 3]), np.full(2, np.inf), 2, True), [Sensitivity(ages, fall, fall, decay)] * 2
    found = finer_grids(present, *rules, 0, shrink, COSTS, Resources(np.inf, np.inf))
    assert found.values is not present.values or found.counters is not present.counters
    for grid, exact in zip(found, ([1, 2, 3, 4], [1, 2, 3]), strict=True):
        assert all(own[-1] >= starts[-1] / 2 and own[: len(exact)].tolist() == exact for own in grid.starts)
    within = finer_grids(present, *rules, 0, shrink, COSTS, Resources(memory, np.inf))
    assert within is None or within.values.size <= memory
    assert within is not None or found.values.size > memory


def test_memory_limit_selects_smaller_refinement():
    starts, ages = graded_ages([8, 16], 48, np.inf), np.arange(2, 49)
    present = Grids(AgeGrid((starts, starts), 4), AgeGrid((starts, starts), 2))
    tail = np.exp(-0.05 * ages)
    rules = Grading(np.array([3, 3]), np.full(2, np.inf), 2, True), [Sensitivity(ages, tail, tail, 0.05)] * 2
    unlimited = finer_grids(present, *rules, 0, 0.05, COSTS, Resources(np.inf, np.inf))
    memory = (present.values.size + unlimited.values.size) // 2
    limited = finer_grids(present, *rules, 0, 0.05, COSTS, Resources(memory, np.inf))
    assert limited.values is not present.values or limited.counters is not present.counters
    assert limited.values.size <= memory < unlimited.values.size
    assert finer_grids(present, *rules, 0, 0.05, COSTS, Resources(1, np.inf)) is None
