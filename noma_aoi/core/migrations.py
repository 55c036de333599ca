"""Brings the header of a file from an earlier release up to date, so that it means what it meant."""

from typing import Any

Header = dict[str, Any]


def _close_table_ends(header: Header) -> Header:
    """In version 1, every block failed below a BLER table's first row, and its last rate held for ever.

    Version 2 continues both ends, so the old meaning is spelled out in two more rows.
    """
    parameters = header.get("parameters", {})
    if "bler_table" not in parameters or parameters["bler_table"] is None:
        return header
    lowest_db, highest_db, step_db = -60.0, 75.0, 1e-9  # a table's limits, and the width of a jump
    decibels, rates = parameters["bler_table"]
    if rates[0] < 1 and decibels[0] - step_db >= lowest_db:
        decibels, rates = [decibels[0] - step_db, *decibels], [1.0, *rates]
    if rates[-1] > 0 and decibels[-1] < highest_db:
        decibels, rates = [*decibels, highest_db], [*rates, rates[-1]]
    return header | {"parameters": parameters | {"bler_table": [decibels, rates]}}


MIGRATIONS = {1: _close_table_ends}  # each leads from its version to the next


def migrated(header: Header, version: int) -> Header:
    """A header of format `version`, as the current version would have written it."""
    for since, migration in MIGRATIONS.items():
        if version <= since:
            header = migration(header)
    return header
