"""Loads saved solutions and agents."""

from typing import Any

from numpy.typing import NDArray

from noma_aoi.core.errors import InputError, unknown
from noma_aoi.core.observing import Observe
from noma_aoi.core.results import Solution
from noma_aoi.core.storage import read_archive
from noma_aoi.core.writing import PathLike
from noma_aoi.systems import network_in


def load(path: PathLike, *, observe: Observe | None = None) -> Any:
    """Read a saved solution or agent. Loading never runs code from the file.

    Parameters
    ----------
    path : str or path
        A file that `save` or `--out` wrote, with this release or an earlier one.
    observe : callable, optional
        For an agent that learned with your own encoding: that function, without which it cannot act.

    Returns
    -------
    Solution or Agent
        With its network as `net`. For your own `Model` that is a stand-in which holds the saved tables.

    Examples
    --------
    >>> import tempfile
    >>> import noma_aoi as na
    >>> best = na.solve(na.HarqNetwork(snr_db=10, distances=(1.5, 3)))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     best.save(f"{folder}/best.npz")
    ...     na.load(f"{folder}/best.npz") == best
    True
    """
    header, arrays = read_archive(path)
    readers = {"solution": _solution, "agent": _agent}
    try:
        if header["kind"] not in readers:
            raise unknown("kind of file", header["kind"], readers)
        if observe is not None and header["kind"] != "agent":
            raise InputError("it holds no agent, so leave observe out.")
        saved = readers[header["kind"]](header, arrays)
    except InputError as error:
        raise InputError(f"Cannot load {path}: {error}") from None
    except (KeyError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
        raise InputError(f"Cannot load {path}: a part of it is missing or damaged ({error}).") from None
    return saved if observe is None else saved.with_observe(observe)


def _solution(header: dict[str, Any], arrays: dict[str, NDArray]) -> Solution:
    net = network_in(header, arrays)
    return Solution(net=net, policy=net.system.restore(arrays), **_tuples(header["result"]))


def _agent(header: dict[str, Any], arrays: dict[str, NDArray]) -> Any:
    from noma_aoi.learning.agent import restore

    return restore(header, arrays)


def _tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tuples(item) for key, item in value.items()}
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
