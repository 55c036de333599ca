"""The errors that a user's input can cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A parameter, policy or file cannot be used. The message names the cause."""


class TooLarge(InputError):
    """The problem does not fit the memory budget. The message says what to reduce."""


class UnknownState(InputError):
    """A policy was asked for its action in a state that its own model lacks."""

    net: object = None  # that model


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a mistyped name, with the closest known one."""
    known = list(known)
    close = get_close_matches(str(name).lower(), known, n=1)
    hint = f"Did you mean {close[0]!r}? " if close else ""
    return InputError(f"Unknown {what} {name!r}. {hint}Choose from: {', '.join(known)}.")
