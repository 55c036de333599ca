"""A policy function receives the user's own classes of side states and actions from a loaded model."""

import json
import pickle
import sys
from enum import IntEnum, StrEnum
from fractions import Fraction
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noma_aoi as na
from noma_aoi.core.storage import read_archive, write_archive
from noma_aoi.model.label_types import LabelDecoder, encode_label

Channel = IntEnum("Channel", "GOOD BAD")
Command = StrEnum("Command", "WAIT SEND")
GOOD = "good"


class Quality(NamedTuple):
    channel: Channel

    @property
    def is_good(self):
        return self.channel is Channel.GOOD


def make_model(good, bad, wait="wait", send="send"):
    """The channel alternates, and sending on the bad one blocks it for one more slot. The optimum is 1.5."""

    class Alternating(na.Model):
        def start(self):
            return good

        def actions(self, side):
            return [wait, send]

        def outcomes(self, side, action):
            next_side = bad if side == good or action == send else good
            yield na.Outcome(1, next_side, [side == good and action == send])

    return Alternating()


def save_solution(model, tmp_path, typed_labels=True):
    """Without `typed_labels`, the file has the arrays that release 0.2.0 wrote."""
    path = tmp_path / "best.npz"
    na.solve(model).save(path)
    if not typed_labels:
        header, arrays = read_archive(path)
        del arrays["model_typed_labels"]
        write_archive(path, "solution", header, arrays)
    return path


def match_quality(side):
    match side:
        case Quality(channel=Channel.GOOD):
            return True
    return False


@pytest.mark.parametrize(
    "good, bad, is_good",
    [
        (Channel.GOOD, Channel.BAD, lambda side: side is Channel.GOOD),
        (Quality(Channel.GOOD), Quality(Channel.BAD), lambda side: side.is_good),
        (Quality(Channel.GOOD), Quality(Channel.BAD), match_quality),
        (Fraction(1, 3), Fraction(2, 3), lambda side: side == Fraction(1, 3)),
        (GOOD, "bad", lambda side: side is GOOD),
    ],
)
def test_optimal_function_has_zero_gap_against_loaded_solution(good, bad, is_good, tmp_path):
    loaded = na.load(save_solution(make_model(good, bad, Command.WAIT, Command.SEND), tmp_path))
    report = na.validate(lambda state: "send" if is_good(state.side) else "wait", loaded, slots=1000)
    assert (report.aoi, report.gap) == pytest.approx((1.5, 0), abs=1e-6)
    assert pickle.loads(pickle.dumps(loaded)).policy(na.ModelState((2,), good)) is Command.SEND


def test_file_without_typed_labels_restores_named_tuples(tmp_path):
    loaded = na.load(save_solution(make_model(Quality(1), Quality(2)), tmp_path, typed_labels=False))
    assert type(loaded.net.start()) is Quality


def test_file_without_typed_labels_accepts_fractions(tmp_path):
    third, model = Fraction(1, 3), make_model(Fraction(1, 3), Fraction(2, 3), 0, Fraction(1, 7))
    loaded = na.load(save_solution(model, tmp_path, typed_labels=False))
    assert loaded.policy(na.ModelState((2,), third)) == 1 / 7
    for policy in loaded, lambda state: loaded.policy(state):
        result = na.evaluate(model, policy)
        assert result.aoi == pytest.approx(1.5) and "another" not in result.note


def rename_saved_class(path, name, new_name):
    """Simulates a process in which the class is not defined."""
    header, arrays = read_archive(path)
    for key in "model_labels", "model_typed_labels":
        arrays[key] = np.frombuffer(arrays[key].tobytes().replace(name.encode(), new_name.encode()), np.uint8)
    write_archive(path, "solution", header, arrays)


def test_undefined_enum_error_survives_saving_again(tmp_path):
    path = save_solution(make_model(Channel.GOOD, Channel.BAD), tmp_path)
    rename_saved_class(path, "Channel", "UndefinedChannel")
    na.load(path).save(path)
    loaded = na.load(path)
    assert loaded.policy(na.ModelState((2,), 1)) == "send"
    assert na.evaluate(loaded.net, "optimal").aoi == pytest.approx(1.5)
    with pytest.raises(na.InputError, match="class UndefinedChannel.* pass the model itself"):
        na.validate(lambda state: "send", loaded)


def test_undefined_named_tuple_has_fields_only(tmp_path):
    path = save_solution(make_model(Quality(1), Quality(2)), tmp_path)
    rename_saved_class(path, "Quality", "LateQuality")
    net = pickle.loads(pickle.dumps(na.load(path))).net
    result = na.evaluate(net, lambda state: "send" if state.side.channel == 1 else "wait")
    assert result.aoi == pytest.approx(1.5)
    with pytest.raises(na.InputError, match="no attribute 'is_good'.* pass the model itself"):
        na.evaluate(net, lambda state: "send" if state.side.is_good else "wait")

    class LateQuality(NamedTuple):
        channel: int

    with pytest.raises(na.InputError, match="class LateQuality.* before load"):
        na.evaluate(net, lambda state: "send" if isinstance(state.side, LateQuality) else "wait")


def test_redefined_class_resolves_to_current_definition(monkeypatch):
    module = ModuleType("notebook_cells")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    source = "import enum\nclass Level(enum.IntEnum):\n    LOW = {}"
    exec(source.format(1), vars(module))
    old_member = module.Level.LOW
    exec(source.format(1), vars(module))
    assert LabelDecoder().decode_label(encode_label(old_member)) is module.Level.LOW is not old_member
    exec(source.format(2), vars(module))
    decoder = LabelDecoder()
    assert decoder.decode_label(encode_label(old_member)) == 1
    assert decoder.list_mismatched_classes() == ["Level"]


def test_decoding_imports_no_module():
    encoded = {"type": "Color", "module": "tabnanny", "member": "RED", "value": 1}
    assert LabelDecoder().decode_label(encoded) == 1 and "tabnanny" not in sys.modules


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.recursive(
        st.sampled_from([*Channel, *Command, None, True, 1, 0.1, "fraction"]) | st.fractions(),
        lambda parts: st.tuples(parts, parts) | parts.map(Quality),
        max_leaves=6,
    )
)
def test_label_round_trip(label):
    assert repr(LabelDecoder().decode_label(json.loads(json.dumps(encode_label(label))))) == repr(label)
