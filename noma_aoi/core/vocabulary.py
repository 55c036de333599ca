"""The words in which figures and tables name parameters and results. Imports nothing heavy."""

import re
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

EMPTY: Mapping[str, str] = MappingProxyType({})
NUMBERED = re.compile(r"(.+)_(\d+)")
NUMBERS = re.compile(r"[-+.\de]+(,[-+.\de]+)+")  # a list in a cell of a table
FEW_USERS = 5  # up to so many, a figure's words have room for every user
TRUTHS = {"True": "yes", "False": "no"}
# A name that ends in _{} stands for numbered columns, such as share_2.
LABELS = {
    "aoi": "AoI (slots)",
    "true_aoi": "AoI without a cap (slots)",
    "lower": "Lower bound on the optimum",
    "upper": "Upper bound on the optimum",
    "ci_low": "Lower end of the 95% interval",
    "ci_high": "Upper end of the 95% interval",
    "users": "Number of users",
    "age_cap": "Age cap (slots)",
    "deadline": "Deadline (slots)",
    "discount": "Discount factor",
    "slots": "Slots simulated",
    "tol": "Tolerance",
    "memory_gb": "Memory limit (GB)",
}
ACRONYMS = {each.lower(): each for each in ("AoI", "SNR", "SINR", "BLER", "NOMA", "OMA", "ARQ", "CSI")}
UNITS = {each.lower(): each for each in ("dB", "dBm", "Hz", "kHz", "MHz", "GHz", "ms")} | {"mbps": "Mbit/s"}


class Shares(NamedTuple):
    """A figure of results whose numbered parts sum to 1."""

    name: str  # its columns are NAME_1, NAME_2 and so on
    part: str  # the name of one, with {} for its number
    label: str
    kind: str  # of the plot that draws them, on the command line


class Vocabulary(NamedTuple):
    """A system's own words, by which the tools describe it without knowing it."""

    labels: Mapping[str, str] = EMPTY  # of parameters and figures, with their units
    # A parameter in a legend: by "name=value" for one value, or by "name" with {} for any.
    settings: Mapping[str, str] = EMPTY
    policies: tuple[str, ...] = ("optimal", "max-weight", "randomized")  # in the order of their colours
    other_schemes: tuple[str, ...] = ()  # those of the policies that lie outside the model
    policy_families: Mapping[str, str] = EMPTY  # the words for a policy "name:value", with {} for the value
    shares: Shares | None = None
    searches: Mapping[str, str] = EMPTY  # the help for each flag of `structure` that starts a view's `search`
    ageless_columns: tuple[str, ...] = ()  # that mark the table of a policy that ignores the ages

    def label(self, name: str) -> str:
        """A parameter or a figure as the label of an axis or a row."""
        known, numbered = LABELS | dict(self.labels), NUMBERED.fullmatch(name)
        if name in known:
            return known[name]
        if numbered and (pattern := known.get(numbered[1] + "_{}")):
            return pattern.format(numbered[2])
        return plain_label(name)

    def policy(self, name: str) -> str:
        """A policy as the start of a legend's entry."""
        family, _, value = name.partition(":")
        return (
            self.policy_families[family].format(value) if value and family in self.policy_families else name
        )

    def setting(self, name: str, value: str) -> str:
        """A parameter with its value, as a part of a legend's entry."""
        if own := self.settings.get(f"{name}={value}"):
            return own
        if name in self.settings and value != "none":
            return self.settings[name].format(value)
        words, unit = _words_and_unit(name)
        if value in TRUTHS:
            return f"{words}: {TRUTHS[value]}"
        if NUMBERS.fullmatch(value):
            value = bracketed(value.split(","))
        return f"{words} = {value} {unit}" if unit and value != "none" else f"{words} = {value}"


def plain_label(name: str) -> str:
    """The label for a name of which nothing is known: "Gain (dB)" for gain_db."""
    words, unit = _words_and_unit(name)
    return capitalised(words) + (f" ({unit})" if unit else "")


def _words_and_unit(name: str) -> tuple[str, str]:
    """A name such as snr_db as "SNR" and "dB"."""
    words = [word for word in name.split("_") if word] or [name]
    unit = UNITS[words.pop()] if len(words) > 1 and words[-1] in UNITS else ""
    return " ".join(ACRONYMS.get(word, word) for word in words), unit


def bracketed(values: Iterable[object]) -> str:
    """A vector such as (1, 19). A lone value needs no brackets."""
    items = list(map(str, values))
    return items[0] if len(items) == 1 else f"({', '.join(items)})"


def users_in_words(chosen: Sequence[object]) -> str:
    """Those users for whom `chosen` is true, such as "users 1, 2 and 4"."""
    numbers = [str(user) for user, is_chosen in enumerate(chosen, 1) if is_chosen]
    if len(numbers) > 1:
        return f"users {', '.join(numbers[:-1])} and {numbers[-1]}"
    return f"user {numbers[0]}" if numbers else "nobody"


def capitalised(words: str) -> str:
    """With a capital first, unless that is a symbol: p and P may be different things."""
    is_symbol = len(words.partition(" ")[0]) <= 1
    return words if is_symbol else words[0].upper() + words[1:]
