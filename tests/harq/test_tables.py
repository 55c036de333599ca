"""The downlink's tables against a plain search, whose order of numbering saved policies rely on."""

import gc
import tracemalloc
import weakref
from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import noma_aoi as na
from noma_aoi.harq import independent, numbering, outline

SPREAD = tuple(np.linspace(3, 1.5, 14).tolist())


@st.composite
def networks(draw):
    users, serve = draw(st.integers(1, 3)), draw(st.sampled_from(["all", "any"]))
    levels = users * (users + 1) // 2 + draw(st.integers(0, 2))
    return na.HarqNetwork(
        snr_db=12,
        distances=draw(st.permutations([1.5, 2, 3][:users])),
        power_levels=levels,
        max_rounds=draw(st.integers(1, 4 if users < 3 or serve == "all" else 3)),
        scheme=draw(st.sampled_from(["at-will", "after-nack"])),
        serve=serve,
        max_served=draw(st.integers(1, users)) if serve == "any" else None,
        sic_residual=draw(st.sampled_from([0, 0.02])),
        total_levels=draw(st.sampled_from([None, (0, levels), (levels, levels + 1)][: 5 - users])),
    )


def plain_search(net, powers):
    """The side states with their offers, and by group its action sets and its (vector, next side state)."""
    last, felt = net.max_rounds, powers.stronger * bool(net.sic_residual)
    rounds = np.stack([powers.levels, powers.weaker, felt], -1).tolist()
    sides, queue, offers, groups = {}, [], [], {}

    def after(repeats, vector):
        sent = [
            (*old, tuple(new)) if new[0] else () for old, new in zip(repeats, rounds[vector], strict=True)
        ]
        side = tuple((len(packet), packet if len(packet) < last else ()) for packet in sent)
        if sides.setdefault(side, len(sides)) == len(queue):
            queue.append(side)
        return sides[side]

    after([()] * net.users, 0)
    for side in queue:
        offers.append(list(product(*([(), packet] if packet else [()] for _, packet in side))))
        for repeats in offers[-1]:
            key = tuple((len(packet), packet if len(packet) + 1 < last else ()) for packet in repeats)
            if key not in groups:
                serves = powers.levels[:, [user for user, packet in enumerate(repeats) if packet]].all(1)
                groups[key] = {}, [(vector, after(repeats, vector)) for vector in np.flatnonzero(serves)]
            groups[key][0][repeats] = None
    return queue, offers, list(groups.values())


@settings(max_examples=25)
@given(networks(), st.sampled_from([256, outline.OFFERED_AT_ONCE]), st.sampled_from([0, np.inf]))
@example(na.HarqNetwork(snr_db=14), 2**10, 0)
@example(
    na.HarqNetwork(snr_db=14, distances=SPREAD, power_levels=4, serve="any", max_served=2), 2**12, np.inf
)
def test_the_numbering_is_that_of_a_plain_search(net, at_once, few_rows):
    with patch.object(outline, "OFFERED_AT_ONCE", at_once), patch.object(numbering, "FEW_ROWS", few_rows):
        model = net.replace().system.model
    choices, outcomes = model.tables.choices, model.tables.outcomes
    sides, offers, groups = plain_search(net, model.powers)
    sets = {repeats: moves for members, moves in groups for repeats in members}
    numbers = {repeats: number for number, repeats in enumerate(sets)}
    assert choices.delivered_age.tolist() == [[count for count, _ in side] for side in sides]
    assert np.diff(choices.offer_start).tolist() == list(map(len, offers))
    assert choices.offer_set.tolist() == [numbers[repeats] for own in offers for repeats in own]
    assert np.diff(choices.set_start).tolist() == list(map(len, sets.values()))
    assert np.diff(model.tables.group_start).tolist() == [len(members) for members, _ in groups]
    assert model.patterns[model.set_repeats].tolist() == [list(map(bool, repeats)) for repeats in sets]
    moves = [move for own in sets.values() for move in own]
    assert np.array_equal(model.tables.best_chances, outcomes.success.max(0))
    assert list(zip(model.action_vectors, outcomes.next_side, strict=True)) == moves


def test_chances_do_not_depend_on_how_the_work_is_cut(monkeypatch):
    net = na.HarqNetwork(snr_db=12, distances=(2, 3, 1.5), bits=(80, 160, 80), power_levels=8, serve="any")
    whole = net.system.model.tables.outcomes.success
    monkeypatch.setattr(independent, "AT_ONCE", 7)
    assert np.array_equal(net.replace().system.model.tables.outcomes.success, whole)


def test_every_state_is_found_again_and_no_other():
    model = na.HarqNetwork(
        snr_db=12, distances=(3, 1.5), power_levels=5, max_rounds=3, serve="any"
    ).system.model
    states = {model.state(*each, (9, 9)): each for each in model.histories()}
    assert {side for side, _ in states.values()} == set(range(model.tables.sides))
    assert all(model.locate(state)[:2] == each for state, each in states.items())
    for rounds, history in ((2, 1), ((0, 5), (4, 1))), ((4, 1), ((4, 1),) * 2), ((1.5, 1), ((4, 1),) * 2):
        with pytest.raises(na.InputError, match="cannot follow"):
            model.locate(na.HarqState((9, 9), rounds, history))


@pytest.mark.parametrize(
    "changes",
    [
        {"max_rounds": 3},
        {"max_rounds": 4, "distances": (1.5, 3), "power_levels": 30},
        {"distances": SPREAD, "serve": "any", "max_served": 2, "power_levels": 40},
    ],
    ids=["three rounds", "many packets", "many users"],
)
def test_the_estimate_of_memory_covers_the_peak_but_not_twice(changes):
    net = na.HarqNetwork(snr_db=14, **changes)
    net.replace(max_rounds=1).system.compile(np.inf)  # loads the compiled code
    tracemalloc.start()
    try:
        net.system.compile(np.inf)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    net.system.compile(2 * peak)
    with pytest.raises(na.TooLarge, match="raise memory_gb"):
        net.system.compile(peak)


@pytest.mark.parametrize(
    "changes, memory, cause",
    [
        ({"max_rounds": 5}, 1e12, "side states of rounds and power history; the limit"),
        ({"max_rounds": 4}, 5e8, "side states need .* raise memory_gb"),  # so it passes the fixed limits
        ({"distances": range(1, 19), "power_levels": 171}, 1e12, "choice of packets to repeat; the limit"),
    ],
)
def test_a_refusal_comes_before_the_search(monkeypatch, changes, memory, cause):
    monkeypatch.delattr("noma_aoi.harq.model.search")
    with pytest.raises(na.TooLarge, match=cause):
        na.HarqNetwork(snr_db=14, **changes).system.compile(memory)


def test_users_whom_the_levels_cannot_serve_together_are_not_counted():
    net = na.HarqNetwork(snr_db=14, distances=range(1, 31), power_levels=2, serve="any")
    assert net.system.model.tables.sides == 60  # one user is served, in its first or second round


def test_dropped_tables_are_freed_before_large_ones_are_built(monkeypatch):
    monkeypatch.setattr("noma_aoi.harq.model.LARGE_TABLES", 0)
    gc.disable()
    try:
        dropped = weakref.ref(na.HarqNetwork(snr_db=14).system.model.tables)
        assert na.HarqNetwork(snr_db=15).system.model and dropped() is None
    finally:
        gc.enable()


def test_too_many_combinations_of_rounds_are_refused():
    with pytest.raises(na.TooLarge, match="83,521 combinations"):
        na.HarqNetwork(snr_db=14, power_levels=10, max_rounds=17).system.compile(4e9)
