"""What users may write in a model, the errors that mistakes get, and saved files."""

import pickle
import subprocess
import sys
from collections import namedtuple
from dataclasses import dataclass
from itertools import count

import numpy as np
import pytest

import noma_aoi as na
from tests.model.models import Buffers, Harvester


def model_with(users=1, **methods):
    usual = {
        "start": lambda self: 0,
        "actions": lambda self, side: ["go"],
        "outcomes": lambda self, side, action: [na.Outcome(1, side, [0.5] * users)],
    }
    return type("Mine", (na.Model,), usual | methods | {"users": users})()


def leading_to(*outcomes, users=1):
    return model_with(users, outcomes=lambda self, side, action: [na.Outcome(*each) for each in outcomes])


@pytest.mark.parametrize(
    "model, cause",
    [
        (
            leading_to((0.5, 0, [1]), (0.4, 0, [0])),
            "side state 0, with action 'go': the chances .* sum to 0.9",
        ),
        (leading_to(), "action 'go': the chances .* sum to 0"),
        (leading_to((1.5, 0, [1]), (-0.5, 0, [1])), "'go': a chance must lie from 0 to 1, not 1.5"),
        (leading_to((1, 0, [1.2])), r"'go': each success must lie from 0 to 1, not \(1.2,\)"),
        (leading_to((1, 0, ["x"])), "each success"),
        (leading_to((1, 0, [float("nan")])), "each success"),
        (leading_to((1, 0, [1, 1])), "'go': success has the wrong length"),
        (leading_to((1, 0, 0.5), users=2), "success has the wrong length"),
        (leading_to((1, 0, [1], [1, 2])), "fresh has the wrong length"),
        (leading_to((1, 0, [1], 0)), "'go': fresh must be a whole age"),
        (leading_to((1, 0, [1], 1.5)), "fresh must be a whole age"),
        (leading_to((1, [0], [1])), r"'go': the side state \[0\] is unhashable"),
        (leading_to((1, frozenset(), [1])), "holds a frozenset"),
        (leading_to((1, 0, [1, 0]), users=2), "User 2 is never delivered"),
        (model_with(actions=lambda self, side: []), "In side state 0: there is no action"),
        (model_with(actions=lambda self, side: [[1]]), r"the action \[1\] holds a list"),
        (model_with(actions=lambda self, side: "go"), "a list of actions"),
        (model_with(start=lambda self: [0]), r"In start\(\): the side state \[0\] holds a list"),
        (model_with(outcomes=lambda self, side, action: [(1, 0, [1])]), "must yield Outcome"),
        (model_with(outcomes=lambda self, side, action: 1 / side), "'go': .* ZeroDivisionError"),
        (model_with(costs=lambda self, side, action: 1.0), "must return named costs"),
        (
            model_with(costs=lambda self, side, action: {"energy": None}),
            "'go': the cost 'energy' must be a finite",
        ),
        (model_with(1001), "at most 1000 users"),
    ],
)
def test_mistakes_are_named(model, cause):
    with pytest.raises(na.InputError, match=cause):
        na.solve(model)


@pytest.mark.parametrize(
    "methods",
    [
        {"outcomes": lambda self, side, action: [na.Outcome(1, side + 1, [1])]},
        {"outcomes": lambda self, side, action: [na.Outcome(1, (side, 0), [1])]},
        {"start": lambda self: (), "outcomes": lambda self, side, action: [na.Outcome(1, (*side, 0), [1])]},
        {"start": lambda self: 2, "outcomes": lambda self, side, action: [na.Outcome(1, side**2, [1])]},
        {"outcomes": lambda self, side, action: (na.Outcome(0, 0, [1]) for _ in count())},
        {"actions": lambda self, side: count()},
    ],
)
def test_growth_without_end_is_refused(methods):
    with pytest.raises(na.InputError, match="without end"):
        na.solve(model_with(**methods))


def test_outcomes_of_chance_zero_are_passed_over():
    assert na.solve(leading_to((1, 0, [0.5]), (0, ["never"], [7]))).aoi == pytest.approx(2)


def test_parameters_are_read_from_text_and_made_hashable():
    typed = Buffers.from_parameters({"rates": "0.5, 0.4", "lifetime": "3", "deadline": "4;6"})
    assert {typed} == {Buffers(rates=np.array([0.5, 0.4]), lifetime=3.0, deadline=[4, 6])}
    with pytest.raises(na.InputError, match="battery must be a whole number"):
        Harvester(battery=2.5)
    with pytest.raises(na.InputError, match="weights has 2 values"):
        na.solve(Harvester(weights=(1, 2)))


def test_a_shared_parameter_may_get_another_default():
    @dataclass(frozen=True, kw_only=True)
    class Punctual(Harvester):
        deadline = 4

    assert na.solve(Punctual()).aoi == na.solve(Harvester(deadline=4)).aoi
    with pytest.raises(na.InputError, match="@dataclass"):
        type("Forgotten", (Harvester,), {"deadline": 4})()


Buffer = namedtuple("Buffer", "held mode")


def test_a_saved_result_opens_and_acts_without_the_code(tmp_path):
    def outcomes(self, side, action):
        for held in 0, np.int64(1):
            yield na.Outcome(0.5, Buffer(held, None if held else "idle"), [0.7 * side.held * action[1]])

    model = model_with(
        start=lambda self: Buffer(0, "idle"),
        actions=lambda self, side: [("=wait", False), ("send", True)],
        outcomes=outcomes,
        costs=lambda self, side, action: {"energy": action[1]},
    )
    best = na.solve(model, at_most={"energy": 0.21})
    best.save(tmp_path / "best.npz")
    loaded = na.load(tmp_path / "best.npz")
    assert loaded == best == pickle.loads(pickle.dumps(loaded)) and loaded.policy.controller.is_randomised
    assert np.array_equal(na.trace(model, best, 500), na.trace(loaded.net, loaded, 500))
    assert na.evaluate(model, loaded).aoi == pytest.approx(best.upper)
    code = (
        "import noma_aoi as na; best = na.load('best.npz');"
        "print(best.policy(na.ModelState((30,), (1, None))), best.net.start(), best.net.name)"
    )
    shown = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True).stdout
    assert shown.strip() == "('send', True) Buffer(held=0, mode='idle') Mine"


def test_a_loaded_model_has_its_parameters_and_takes_other_objectives(tmp_path):
    na.solve(Harvester(battery=2)).save(tmp_path / "best.npz")
    loaded = na.load(tmp_path / "best.npz").net
    assert loaded.battery == 2 and loaded == Harvester(battery=2) != Harvester(battery=2, error=0.1) != loaded
    assert na.solve(loaded.replace(deadline=3)).aoi == na.solve(Harvester(battery=2, deadline=3)).aoi
    with pytest.raises(na.InputError, match="battery cannot change"):
        loaded.replace(battery=5)


@pytest.mark.parametrize("asleep", [["sleep", "wake"], ["wake", "sleep"]])
def test_max_weight_takes_preparatory_action_in_any_order(asleep):
    net = model_with(
        actions=lambda self, side: ["send"] if side else asleep,
        outcomes=lambda self, side, action: [na.Outcome(1, int(action != "sleep"), [0.5 * side])],
    )
    found = na.evaluate(net, "max-weight")
    assert found.aoi == pytest.approx(2) and found.starved == ()


def test_common_mistakes_are_told_their_remedy():
    forgetful = type("Forgetful", (type(model_with()),), {"__annotations__": {"p": float}, "p": 0.5})
    costly = model_with(costs=lambda self, side, action: {"energy": 1})
    for mistake, remedy in (
        (lambda: forgetful(p=0.2), "@dataclass.* above Forgetful"),
        (lambda: na.HarqNetwork(snr_db=14, users=20), "distances="),
        (lambda: na.HarqNetwork(snr_db=14, distances=range(1, 21)), 'serve="any", max_served=2'),
        (lambda: na.sweep(costly, {"energy": [1, 2]}), "at_most={'energy'"),
        (lambda: na.solve(model_with(2)).policy(na.ModelState(3, 0)), r"ages=\(1, 1\), but it has ages=3"),
    ):
        with pytest.raises(na.InputError, match=remedy):
            mistake()
