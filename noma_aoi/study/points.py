"""One network of a sweep, in a form that any worker can build."""

import copyreg
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING
from functools import lru_cache, partial
from typing import NamedTuple, NoReturn

import cloudpickle

from noma_aoi.core.errors import InputError
from noma_aoi.core.system import Network
from noma_aoi.model.definition import Model
from noma_aoi.model.saved import SHARED, SavedModel
from noma_aoi.study.choices import Choice
from noma_aoi.study.table import DIGEST, Row, column_of, digest
from noma_aoi.systems import network_in

FASTEST = 1  # zlib's level; the tables repeat so much that it is enough

# A model's class that travels by value takes its fields along, and these must keep the one true `MISSING`.
copyreg.pickle(type(MISSING), lambda _: "MISSING")


class Point(NamedTuple):
    """A value for each parameter."""

    labels: Row  # the system and its parameters, as the table shows them
    digests: list[str | None]  # of what lies behind the labels
    network: Callable[[], Network]
    cost_names: tuple[str, ...] | None = None  # known in advance only for a user's model


def built_in_point(system: type[Network], choices: Mapping[str, Choice]) -> Point:
    labels = {"system": system.name} | {name: choice.label for name, choice in choices.items()}
    values = {name: choice.value for name, choice in choices.items()}
    return Point(labels, [each.digest for each in choices.values()], partial(system.from_parameters, values))


def own_point(name: str, choices: Mapping[str, Choice], build: Callable[[], Network]) -> Point:
    """A user's model is compiled here and travels as its tables, so that workers need none of its code."""
    labels = {"system": name} | {column_of(field): choice.label for field, choice in choices.items()}
    try:
        model = build()
        header, arrays = model.file_header(), model.file_arrays()
    except Exception as error:  # its cases fail, and the others go on
        return Point(labels | {DIGEST: None}, [None], partial(_refuse, reason(error)))
    packed = zlib.compress(pickle.dumps((header, arrays)), FASTEST)
    labels[DIGEST] = header["digest"]
    objective = [header["parameters"][name] for name in SHARED]  # all that counts beside the tables
    return Point(
        labels, [header["digest"], digest(objective)], partial(_unpacked, packed), model.system.cost_names
    )


def reason(error: Exception) -> str:
    """Why a case failed."""
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _refuse(why: str) -> NoReturn:
    raise InputError(why)


@lru_cache(1)  # the cases of one network come one after another
def _unpacked(packed: bytes) -> Network:
    return network_in(*pickle.loads(zlib.decompress(packed)))


@contextmanager
def sent_whole(system: type[Network]) -> Iterator[None]:
    """Within this block, policies that refer to the file of a user's model take its code to the workers."""
    module = sys.modules.get(system.__module__)
    is_users = issubclass(system, Model) and system is not SavedModel
    if not is_users or module is None or module.__name__ in cloudpickle.list_registry_pickle_by_value():
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)
