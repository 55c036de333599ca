"""Keeps the flags of a network's parameters apart from the commands' own options."""

import sys
from collections.abc import Collection
from typing import Any

from noma_aoi.model.fields import OWN_PREFIX, kept_apart

PARAMETER = "parameter_"  # before a parameter's name inside a command, where any name must be safe


def key(name: str) -> str:
    """A flag or a scenario's key, in one spelling."""
    return name.strip("-").lower().replace("-", "_")


def flag(name: str) -> str:
    return f"--{name.strip('_').replace('_', '-')}"


def option_keys(context: Any) -> set[str]:
    """The options of all the commands that take a system, without the systems' parameters."""
    groups = [each for each in context.find_root().command.commands.values() if hasattr(each, "commands")]
    options = [each for group in groups for command in group.commands.values() for each in command.params]
    own = [each for each in options if not each.name.startswith(PARAMETER)]
    return {"help"} | {key(name) for each in own for name in (*each.opts, *each.secondary_opts)}


def parameter_flag(name: str, options: Collection[str]) -> str:
    """A field called `seed` is --model-seed in every command, so that --seed always means one thing."""
    return flag(kept_apart(name, lambda each: key(each) in options))


def warn_if_ambiguous(given: str, parameter_flags: Collection[str]) -> None:
    """Say which is meant by an option that has the name of one of the model's fields."""
    own = flag(OWN_PREFIX + key(given))
    if own in map(str.lower, parameter_flags):
        note = f"{given} is an option of the commands. The model's field of that name is set by {own}."
        print(note, file=sys.stderr)
