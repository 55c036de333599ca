"""The built-in systems by name, and the network that a file describes. Imports nothing heavy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from noma_aoi.core.errors import unknown
from noma_aoi.core.system import Network
from noma_aoi.harq.network import HarqNetwork
from noma_aoi.model.definition import OWN_MODEL
from noma_aoi.model.saved import SavedModel
from noma_aoi.sgf.network import SgfNetwork

if TYPE_CHECKING:
    from numpy.typing import NDArray

NETWORKS: dict[str, type[Network]] = {each.name: each for each in (HarqNetwork, SgfNetwork)}


def network_class(name: str) -> type[Network]:
    """The class of the built-in system called `name`."""
    if name not in NETWORKS:
        raise unknown("system", name, NETWORKS)
    return NETWORKS[name]


def network_in(header: Mapping[str, Any], arrays: Mapping[str, NDArray]) -> Network:
    """The inverse of `Network.file_header` and `Network.file_arrays`."""
    if header["system"] == OWN_MODEL:
        return SavedModel.from_file(header, arrays)
    return network_class(header["system"]).from_parameters(header["parameters"])
