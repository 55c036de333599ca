"""Puts notes and error messages together. Imports nothing heavy."""

from collections.abc import Sequence


def sentences(*parts: str | None) -> str:
    """One note from those parts that are not empty."""
    return " ".join(filter(None, parts))


def listed(items: Sequence[object], most: int) -> str:
    """The first `most` items, and a word on the rest."""
    return ", ".join(map(str, items[:most])) + (" and others" if len(items) > most else "")


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}..."
