"""A solution or an agent comes with the network it was made for. This compares that one with another."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import MISSING
from enum import Enum
from pathlib import Path
from typing import Any

from noma_aoi.core.messages import shortened
from noma_aoi.core.objective import OBJECTIVES
from noma_aoi.core.parameters import default_of
from noma_aoi.core.scalars import convert_arrays, is_array
from noma_aoi.core.system import Network

LONGEST_SHOWN = 60  # characters of a parameter's value in a note


def made_for(policy: object) -> Network | None:
    """The network that a solution solves or an agent was trained on. A name or a function has none."""
    home = getattr(policy, "trained_on", None) or getattr(policy, "net", None)
    return home if isinstance(home, Network) else None  # a user's policy may keep a neural network in `net`


def inherited_parameters(
    system: type[Network], policies: Iterable[object], given: Collection[str]
) -> dict[str, Any]:
    """The values on which the policies' own networks agree, for the parameters that are not `given`.

    The objectives exclude each other, so one that is given replaces whichever the policies had.
    """
    homes = [home for home in map(made_for, policies) if home and home.name == system.name]
    if not homes:
        return {}
    left_out = {*given, *(name for home in homes for name in _differing(homes[0], home))}
    if any(name in given for name in OBJECTIVES):
        left_out |= {*OBJECTIVES, "penalty_slope"}
    values = homes[0].given_parameters()
    # A user's model comes back from a file as a stand-in, which has only the name of a function or an object.
    is_stand_in = not isinstance(homes[0], system)
    return {
        each.name: values[each.name]
        for each in system.declared()
        if each.name in values.keys() - left_out and (not is_stand_in or _is_plain(default_of(each)))
    }


def _is_plain(default: object) -> bool:
    """Whether a file holds a value like this one whole."""
    if isinstance(default, Mapping):
        return all(isinstance(key, str) and _is_plain(item) for key, item in default.items())
    if isinstance(default, tuple | list):
        return not hasattr(default, "_fields") and all(map(_is_plain, default))
    if is_array(default):
        return not hasattr(default, "index")  # a file omits the labels of a pandas object
    return default is MISSING or isinstance(default, bool | int | float | str | Enum | Path | None)


def learned_parameters(policy: object) -> dict[str, Any]:
    """The parameters that an agent has learned beside its policy, such as a beamformer."""
    trained_on, learned = getattr(policy, "trained_on", None), getattr(policy, "net", None)
    if trained_on is None or learned is None:
        return {}
    return {name: getattr(learned, name) for name in _differing(trained_on, learned)}


def with_learned(net: Network, policy: object) -> Network:
    """`net` with what the agent has learned, except where `net` asks for something other than its start."""
    home, learned = made_for(policy), learned_parameters(policy)
    if not learned or not isinstance(net, Network) or home is None or home.name != net.name:
        return net
    changed = _differing(home, net)
    kept = {name: value for name, value in learned.items() if name not in changed}
    return net.replace(**kept) if kept else net


def differences(policy: object, net: Network) -> str:
    """A sentence on how `net` differs from the network that the policy was made for, or "" if it does not."""
    home = made_for(policy)
    if home is None:
        return ""
    if home.name != net.name:
        return f"The policy was made for {home.name}, not for {net.name}."
    home = with_learned(home, policy)
    changes = [
        f"{name} is {_shown(here)}, not {_shown(there)}"
        for name, (there, here) in _differing(home, net).items()
    ]
    if changes:
        return f"The policy was made for another network: here {'; '.join(changes)}."
    return "" if same_network(home, net) else f"The policy was made for another version of {net.name}."


def same_network(one: Network, other: Network) -> bool:
    """Equal parameters are not enough for a user's model, whose code may read a variable that has changed."""
    return one is other or (one == other and _get_digest(one) == _get_digest(other))


def _get_digest(net: Network) -> str | None:
    """The hash of the tables of a user's model; None for a built-in network."""
    return net.file_header().get("digest")


def _differing(one: Network, other: Network) -> dict[str, tuple[Any, Any]]:
    """Both values of each parameter that differs. A model and a stand-in compare as files hold them."""
    ones, others = (
        net.given_parameters() if type(one) is type(other) else net.file_header()["parameters"]
        for net in (one, other)
    )
    return {
        name: (value, others[name])
        for name, value in ones.items()
        if name in others
        and value is not others[name]
        and convert_arrays(value) != convert_arrays(others[name])
    }


def _shown(value: object) -> str:
    if callable(value):
        return "its own function"
    return shortened(
        str(convert_arrays(value) if is_array(value) else value).removesuffix(".0"), LONGEST_SHOWN
    )
