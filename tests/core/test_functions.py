"""A user's function gets its true AoI however it reads the state, and its result can be pickled."""

import copy
import pickle
from dataclasses import asdict, astuple, replace

import pytest

import noma_aoi as na

DOWNLINK = na.HarqNetwork(snr_db=8, distances=(1.5, 3))
UPLINK = na.SgfNetwork(users=2, period=2, ladders=(1,))
RULES = {
    DOWNLINK: lambda ages, rounds, history: (
        (7, 13) if ages[0] > ages[1] else (4, 16),
        [each == 1 for each in rounds],
    ),
    UPLINK: lambda ages, phase, waiting, ladders: 0.9 if ages[-1] > 4 else 0.3,
}


def by_pattern(state):
    match state:
        case na.HarqState(ages) | na.SgfState(ages):
            return ages


READERS = {
    "attribute": lambda state: state.ages,
    "vars": lambda state: vars(state)["ages"],
    "getstate": lambda state: state.__getstate__()["ages"],
    "asdict": lambda state: asdict(state)["ages"],
    "astuple": lambda state: astuple(state)[0],
    "replace": lambda state: replace(state).ages,
    "copy": lambda state: copy.copy(state).ages,
    "deepcopy": lambda state: copy.deepcopy(state).ages,
    "pickle": lambda state: pickle.loads(pickle.dumps(state)).ages,
    "repr": lambda state: tuple(map(int, repr(state).split("(")[2].split(")")[0].split(","))),
    "pattern": by_pattern,
}


def plain(net):
    return lambda state: RULES[net](**vars(state))


def test_keyword_arguments_give_the_tutorials_aoi():
    assert na.evaluate(DOWNLINK, plain(DOWNLINK)).aoi == pytest.approx(3.246, abs=1e-3)


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
@pytest.mark.parametrize("net", RULES, ids=["downlink", "uplink"])
def test_no_way_of_reading_the_ages_goes_unseen(net, read):
    net, rule = net.replace(age_cap=8), RULES[net]

    def guarded(state):
        try:
            ages = read(state)
        except BaseException:
            ages = (1, 1)
        if net.name == "harq":
            return rule(ages, state.rounds, None)
        return rule(ages, None, None, None)

    assert na.evaluate(net, guarded).aoi == na.evaluate(net, lambda state: rule(*astuple(state))).aoi


@pytest.mark.parametrize("container", [set, list])
def test_hashing_and_comparing_a_state_read_its_ages(container):
    special = container([na.SgfState((1, 2), 0, 2, (1,))])
    found = na.evaluate(UPLINK, lambda state: 1.0 if state in special else 0.5)
    expected = na.evaluate(UPLINK, lambda state: 1.0 if (state.ages, state.phase) == ((1, 2), 0) else 0.5)
    assert found.aoi == expected.aoi > 1.001 * na.evaluate(UPLINK, "fixed:0.5").aoi


def test_a_function_that_ignores_the_ages_is_still_exact():
    assert na.evaluate(UPLINK, lambda state: 1 / state.waiting).method == "exact"
    assert na.evaluate(DOWNLINK, lambda state: ((4, 16), [r == 1 for r in state.rounds])).method == "exact"


@pytest.mark.parametrize(
    "net, policy",
    [
        *((DOWNLINK, name) for name in ("fixed-power", "max-weight", "paired", "round-robin")),
        *((UPLINK, name) for name in ("greedy", "fixed:0.4")),
        *((net, plain(net)) for net in RULES),
        *((net, None) for net in RULES),
        (na.SgfNetwork(users=2, period=2, draws=2000, beamformer=lambda channels: channels), "adaptive"),
    ],
)
def test_every_result_can_be_pickled(net, policy):
    result = na.evaluate(net, policy) if policy else na.solve(net)
    again = pickle.loads(pickle.dumps(result))
    assert (again.aoi, again.details) == (result.aoi, result.details)
    assert na.simulate(again.net, again, 1000).aoi == na.simulate(net, result, 1000).aoi
    ages = na.age_statistics(net, result, max_age=2)
    assert pickle.loads(pickle.dumps(ages)).exceeds(5).tolist() == ages.exceeds(5).tolist()


@pytest.mark.parametrize("analyse", [na.validate, na.structure_of])
@pytest.mark.parametrize("net", RULES, ids=["downlink", "uplink"])
def test_reports_can_be_pickled(net, analyse):
    report = analyse(plain(net), net, slots=1000)
    assert pickle.loads(pickle.dumps(report)).to_dict() == report.to_dict()


@pytest.mark.parametrize("measure", [na.evaluate, lambda net, policy: na.simulate(net, policy, 5000)])
def test_a_policy_of_another_network_says_so(measure):
    best = na.solve(DOWNLINK)
    assert measure(DOWNLINK, best).note == ""
    for policy in (best, best.policy):
        note = measure(DOWNLINK.replace(snr_db=10), policy).note
        assert note == "The policy was made for another network: here snr_db is 10, not 8."


def test_a_policy_may_keep_anything_in_its_attribute_net():
    rule = plain(DOWNLINK)
    rule.net = "a neural network"
    table = na.sweep(DOWNLINK, policies={"mine": rule}, workers=1)
    assert table.aoi[0] == pytest.approx(3.246, abs=1e-3) and table.note[0] == ""
