"""Users' side states and actions as named columns, as the axes of a map, and in words."""

import re
from collections.abc import Collection, Sequence
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noma_aoi.core.view import SideAxis
from noma_aoi.core.vocabulary import plain_label
from noma_aoi.model.dynamics import Label
from noma_aoi.model.labels import from_json, to_json

LONGEST_NAME = 40  # characters of a label in a figure


def columns_of(labels: Sequence[Label], name: str, taken: Collection[str]) -> dict[str, NDArray]:
    """A column for each field of the labels, empty where a label lacks it.

    A label that is no tuple has the one field `name`, and a plain tuple has name_1, name_2 and so on. A named
    tuple's fields keep their names, with `name` in front of those that are `taken`.
    """
    rows = [_fields(from_json(to_json(label)), name, "") for label in labels]  # without numpy's own types
    columns: dict[str, NDArray] = {}
    for path in dict.fromkeys(path for row in rows for path in row):
        title = path[0]
        while title in taken or title in columns:
            title = f"{name}_{title}"
        values = [row.get(path) for row in rows]
        is_of_one_type = len(set(map(type, values))) == 1
        column = pd.Series(values, dtype=object)
        columns[title] = (column.infer_objects() if is_of_one_type else column).to_numpy()
    return columns


def _fields(label: Label, name: str, prefix: str, place: tuple[int, ...] = ()) -> dict[tuple, Label]:
    """The parts that are no tuples, by their name and their place, which keeps two of one name apart."""
    if not isinstance(label, tuple):
        return {(name, place): label}
    if hasattr(label, "_fields"):
        names = [f"{prefix}{field}" for field in label._fields]
    else:
        names = [f"{name}_{number}" for number in range(1, len(label) + 1)]
    found: dict[tuple, Label] = {}
    for number, (own_name, part) in enumerate(zip(names, label, strict=True)):
        found |= _fields(part, own_name, f"{own_name}_", (*place, number))
    return found


def axis_of(title: str, labels: Sequence[Label], fields: Collection[str]) -> SideAxis:
    """The axis for `labels`, one for each side state. Numbers ascend, and text keeps its first order."""
    texts: dict[Label, int] = {}

    def order(label: Label) -> tuple:
        if label is None:
            return (0,)
        if isinstance(label, tuple):
            return 3, tuple(map(order, label))
        return (2, texts.setdefault(label, len(texts))) if isinstance(label, str) else (1, float(label))

    values = sorted(dict.fromkeys(labels), key=order)
    places = {value: place for place, value in enumerate(values)}
    names = list(map(in_words, values))
    return SideAxis(title, values, names, np.array([places[label] for label in labels]), frozenset(fields))


def field_label(column: str) -> str:
    """A field of the side state as the label of an axis."""
    part = re.fullmatch(r"side_(\d+)", column)
    return f"Side state, part {part[1]}" if part else plain_label(column)


def in_words(label: Label) -> str:
    """A label as a figure shows it."""
    text = _words(to_json(label))
    return text if len(text) <= LONGEST_NAME else f"{text[:LONGEST_NAME]}..."


def _words(label: object) -> str:
    if isinstance(label, dict):
        return ", ".join(
            f"{name.replace('_', ' ')} = {_words(part)}" for name, part in label["fields"].items()
        )
    if isinstance(label, list):
        return f"({', '.join(map(_words, label))})"
    is_fraction = isinstance(label, Real) and not isinstance(label, int)
    return f"{label:g}" if is_fraction else str(label)
