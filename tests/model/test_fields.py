"""The fields of a user's model: Python values are kept, and text is parsed by the declared type."""

import sys
from dataclasses import dataclass, field, make_dataclass
from enum import Enum
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.typing import NDArray

import noma_aoi as na
from noma_aoi.cli.options import Flags
from noma_aoi.study.choices import parameter_choices

Mode = Enum("Mode", "none fast")


class Position(NamedTuple):
    x: float
    y: float


@dataclass(frozen=True, kw_only=True)
class Link(na.Model):
    def actions(self, side):
        return ["send"]

    def outcomes(self, side, action):
        yield na.Outcome(1, side, [0.5])


@dataclass(frozen=True, kw_only=True)
class MatrixLink(Link):
    matrix: np.ndarray = field(default_factory=lambda: np.array([[0.1, 0.15]]))
    feedback: Literal["none", "full"] = "none"

    def outcomes(self, side, action):
        yield na.Outcome(1, side, [(2 * self.matrix)[0][0] * {"none": 1, "full": 2}[self.feedback]])


def make_model_class(annotation, default=None):
    namespace = {"__module__": __name__}
    model_fields = [("value", annotation, field(default_factory=lambda: default))]
    model_class = make_dataclass("Custom", model_fields, bases=(Link,), namespace=namespace, frozen=True)
    model_class.__module__ = __name__
    return model_class


@pytest.mark.parametrize(
    "annotation, value",
    [
        (Literal["none", "full"], "none"),
        (Literal["1", "2"], "1"),
        (tuple, ("none", "on")),
        (tuple[Literal["1", "2"], ...], ("1", "2")),
        (str | None, "None"),
        (int | str, "007"),
        (list[float], [0.5, 0.25]),
        (np.ndarray, np.eye(2)),
        (tuple, np.eye(2)),
        (object, np.eye(2)),
        (object, [[1], [2]]),
        (Any, range(3)),
    ],
)
def test_python_value_is_unchanged(annotation, value):
    model = make_model_class(annotation, value)()
    assert repr(model.value) == repr(model.replace(deadline=3).value) == repr(value)
    assert {model} == {type(model)(value=value)}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.recursive(
        st.sampled_from(["none", "1", "1e3", "a,b", "[1]", "1:3", " x", "nan", None, 1, 0.5]),
        lambda items: st.lists(items, max_size=3) | st.tuples(items, items),
        max_leaves=5,
    )
)
def test_untyped_value_is_unchanged_by_constructor_and_sweep(value):
    model_class = make_model_class(object)
    (parameter,) = (each for each in model_class.declared() if each.name == "value")
    (choice,) = parameter_choices(parameter, [value])
    assert repr(model_class(value=value).value) == repr(choice.value) == repr(value)


@pytest.mark.parametrize(
    "annotation, default, text, expected",
    [
        (Literal["none", "full"], "full", "none", "none"),
        (Literal["1", "2"], "1", "2", "2"),
        ("Literal['1', '2'] | None", None, "2", "2"),
        (Literal[1, 2] | None, 1, "2", 2),
        (Literal["a"] | None, "a", "none", None),
        (Literal[True, "auto"], "auto", "true", True),
        (str | None, "a", "none", None),
        (float | str, 1.0, "0.5", 0.5),
        (str | float, 1.0, "auto", "auto"),
        (tuple, ("none", "on"), "on,none", ("on", "none")),
        (tuple, (), "[[1, 2], [3]]", ((1, 2), (3,))),
        (tuple[str, ...], (), "1,1.50,007", ("1", "1.50", "007")),
        (tuple[str, ...], (), "['a,b', 'none']", ("a,b", "none")),
        (tuple[str, int], ("a", 1), "1,1", ("1", 1)),
        (tuple[bool, ...], (), "true,no", (True, False)),
        ("tuple[Undefined, ...]", (), "0.5", (0.5,)),
        (list[float], [], "0.5,1", [0.5, 1]),
        (NDArray[np.float64], None, "[[0.5, 1], [0, 1]]", np.array([[0.5, 1], [0, 1]])),
        (Mode | None, None, "none", Mode.none),
        ("Mode | None", None, "fast", Mode.fast),
        (Position, Position(0, 0), "1,2", Position(1, 2)),
        (Path | None, None, "1", Path("1")),
        (dict | None, None, "{'a': 1}", {"a": 1}),
    ],
)
def test_flag_text_is_parsed_by_declared_type(annotation, default, text, expected):
    model = Flags(make_model_class(annotation, default), {"value": [text]}).network()
    assert repr(model.value) == repr(expected)


@pytest.mark.parametrize(
    "annotation, text, message",
    [
        (Literal["none", "full"], "ful", "Did you mean 'full'"),
        (tuple[float, ...], "0.5,x", "Each of value must be a number, not 'x'"),
        (np.ndarray, "[[1], [1, 2]]", "value cannot be converted to ndarray"),
        (dict, "a=1", "value must be a Python dict"),
    ],
)
def test_invalid_flag_text_error(annotation, text, message):
    with pytest.raises(na.InputError, match=message):
        Flags(make_model_class(annotation), {"value": [text]}).network()


@pytest.mark.parametrize("annotation, text", [(bool, "false"), (int, "3"), (float, "0.5")])
def test_python_string_for_numeric_field_error(annotation, text):
    with pytest.raises(na.InputError, match=f"value must be of type {annotation.__name__}, not the string"):
        make_model_class(annotation)(value=text)


def test_array_field_is_copied_solved_saved_and_inherited(tmp_path):
    matrix = np.array([[0.25, 0.1]])
    model = MatrixLink(matrix=matrix)
    matrix[0, 0] = 0.125
    best = na.solve(model)
    assert best.aoi == pytest.approx(2)
    assert na.evaluate(model.replace(), best).note == ""
    assert (
        "matrix is ((0.125, 0.1),), not ((0.25, 0.1),)" in na.evaluate(MatrixLink(matrix=matrix), best).note
    )
    best.save(tmp_path / "best.npz")
    loaded = na.load(tmp_path / "best.npz")
    assert loaded == best and loaded.net.matrix == ((0.25, 0.1),)
    assert na.solve(Flags(MatrixLink, {}).network(loaded)).aoi == pytest.approx(2)


def test_saved_string_is_inherited_without_parsing():
    model_class = make_model_class(str | None)
    assert Flags(model_class, {}).network(na.solve(model_class(value="none"))).value == "none"


def test_sweep_keeps_arrays_and_strings_and_resumes(tmp_path):
    grid = {"matrix": np.array([[0.25, 0.1]]), "feedback": ["none", "full"]}
    assert na.sweep(MatrixLink(), grid, out=tmp_path, workers=1).aoi.tolist() == pytest.approx([2, 1])
    assert na.sweep(MatrixLink(), {"feedback": "none"}, out=tmp_path, workers=1).aoi[0] == pytest.approx(5)
    assert "older" not in (tmp_path / "results.csv").read_text("utf-8")


def test_colon_in_swept_string_is_not_a_range():
    table = na.sweep(make_model_class(str, "1:1"), {"value": "1:2,1:3"}, workers=1)
    assert table.value.tolist() == ["1:2", "1:3"]


def test_own_field_survives_new_default_for_shared_parameter():
    @dataclass(frozen=True, kw_only=True)
    class Weighted(Link):
        gain: float = 0.5
        weights = (2.0,)

    assert Weighted(gain=0.25).parameters.items() >= {"gain": 0.25, "weights": (2.0,)}.items()


def test_reserved_field_name_error():
    with pytest.raises(na.InputError, match="field called 'start'"):

        class Reserved(Link):
            start: int = 0


def test_missing_dataclass_decorator_error():
    class Undecorated(Link):
        gain: float = 0.5

    with pytest.raises(na.InputError, match="@dataclass.* above Undecorated"):
        Undecorated(gain=0.25)


@pytest.mark.skipif(
    sys.version_info < (3, 14), reason="Annotations are evaluated eagerly before Python 3.14."
)
def test_annotation_may_name_undefined_class():
    @dataclass(frozen=True, kw_only=True)
    class Deferred(Link):
        gains: tuple[Undefined, ...] = ()  # noqa: F821
        weights = (2.0,)

    assert Flags(Deferred, {"gains": ["0.5"]}).network().gains == (0.5,)
