"""Finds the SINR and the BLER among the columns of a text table."""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from noma_aoi.core.errors import InputError

SEPARATORS = "|;\t, "  # the first of those that fit equally well is taken
NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)\s*(%|db)?")
COMMENT = re.compile(r"#(?!n/a|name\?|[a-z/0]+!)")  # and not a spreadsheet's error, such as #DIV/0!
UNIT = re.compile(r"[(\[]?(db|lin|linear|%|percent)[)\]]?")

LATEX_MARKUP = re.compile(r"\\(math[a-z]+|text[a-z]*|rm)(?![a-z])|[${}\\]")

# The accepted names. That of the SINR must match as a whole, since one further word can make it Eb/N0.
SINR_NAME = r"si?nrs?|esn[0o]|signal(to)?(interference(plus|and)?)?noiseratio|gamma|γ"
SINR_QUALIFIER = (
    r"sim(ulated)?|measured|eff(ective)?|rx|received|input|channel|awgn|avg|average|mean"
    r"|values?|points?|range|list|vec(tor)?|persymbol|(in)?dbs?"
)
SINR = re.compile(rf"({SINR_QUALIFIER})*(({SINR_NAME})({SINR_QUALIFIER})*)+|dbs?")
BLER = re.compile(
    r"bler|(?<![a-z])[fpw]ers?(?! ?[a-z])|(block|frame|packet|word).?err(or)?.?(rat|prob)"
    r"|(block|frame|packet|word).?error(?!s|.?count)|^error.?rate"
)
PLACEHOLDER = re.compile(r"|x|y|(var|col|column) ?\d")  # names that say as little as no header does

# These names are never accepted. They only select the advice in an error.
EB_N0 = re.compile(r"(?<![a-z])e_?b\W{0,3}_?n_?[0o]|snr.per.bit")
LINEAR = re.compile(r"(?:(?<![a-z])|nr)lin(ear)?(?![a-z]| block| code)")
BIT_ERRORS = re.compile(r"(?<![a-z])([bs]ers?|p_?b)(?![a-z])|(bit|symbol).?error")
ERROR_COUNT = re.compile(r"err(or)?s|err(or)?.?count|failures|^(n|num).?err|^fe$")
CODE = re.compile(r"^(mcs|cqi|modulation|code.?rate)")
FADING = re.compile(r"type\s*=\s*rayleigh")  # as AFF3CT describes its channel

FROM_EB_N0 = "SINR in dB = Eb/N0 in dB + 10 log10(information bits per symbol)"
FROM_COUNTS = "Divide the number of block errors by the number of trials, and give that as the BLER."


def read_columns(text: str) -> NDArray:
    """The SINRs and the BLERs, as two rows."""
    text = LATEX_MARKUP.sub("", unicodedata.normalize("NFKC", text))  # N₀ and N_{0} become N0 and N_0
    text = re.sub("(?<=[a-z]{2})(?=[A-Z])", "_", text).lower()  # simBER becomes sim_ber
    lines = [line.strip(" ") for line in text.replace("\N{MINUS SIGN}", "-").splitlines()]
    separator, numeric = _layout(lines)
    rows = [[] if COMMENT.match(line) else _cells(line, separator) for line in lines]
    first = next(line for line, row in enumerate(rows) if _numeric_columns(row) == numeric)
    names, start = _header(lines[:first], separator, len(rows[first]))
    sinr, bler = _select_columns(names, numeric, "\n".join(lines[:first]))
    filled = [line for line in range(start, len(rows)) if {sinr, bler} & set(_numeric_columns(rows[line]))]
    if not any(names):  # a title with numbers in it begins with text, and has a width of its own
        while not NUMBER.fullmatch(rows[filled[0]][0]) and len(rows[filled[0]]) != len(rows[first]):
            del filled[0]
    data = {line + 1: rows[line] for line in range(filled[0], filled[-1] + 1) if rows[line]}
    for column, name in enumerate(names):
        if CODE.search(name) and len({"".join(row[column : column + 1]) for row in data.values()} - {""}) > 1:
            raise InputError(f"its column {name!r} varies, so it holds several curves. Keep one code's rows.")
    percent = bool(re.search("%|percent", names[bler]))
    return np.array(
        [(_number(line, row, sinr), _number(line, row, bler, percent)) for line, row in data.items()]
    ).T


def _cells(line: str, separator: str) -> list[str]:
    """A line's cells, without the empty ones at its end."""
    if separator == " ":  # a unit stays with its name or number
        line = re.sub(r" (?=[(\[%]|db\b)", "", " ".join(line.split()))
    try:
        row = next(csv.reader([line.replace("||", "|")], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"it is not a table ({error}).") from None
    while row and not row[-1].strip():
        row.pop()
    return [cell.strip() for cell in row]


def _numeric_columns(row: list[str]) -> tuple[int, ...]:
    return tuple(column for column, cell in enumerate(row) if NUMBER.fullmatch(cell))


def _layout(lines: list[str]) -> tuple[str, tuple[int, ...]]:
    """The separator, and the columns of numbers, that account for the most text."""
    shares: dict[tuple[str, tuple[int, ...]], float] = defaultdict(float)
    for separator in SEPARATORS:
        for row in (_cells(line, separator) for line in lines if not COMMENT.match(line)):
            if len(numeric := _numeric_columns(row)) >= 2:
                shares[separator, numeric] += len(numeric) / sum(map(bool, row))
    if not shares:
        raise InputError("no row has two numbers separated by a comma, semicolon, bar, tab or space.")
    return max(shares, key=shares.__getitem__)


def _header(lines: list[str], separator: str, width: int) -> tuple[list[str], int]:
    """Each column's name with its unit, or "", and the index of the line after the names.

    The header is the last of the lines that name the most columns, and a comment only if no other line does
    as well. It may have another separator than the numbers, if it has a known name.
    """
    names, start, best = [""] * width, 0, (0, False)
    for index, line in enumerate(lines):
        text = line.lstrip("#% ")
        row = _cells(text, separator)
        has_header_shape = len(row) == width and not _numeric_columns(row)
        if len(row) < width or separator == " ":  # only a real separator allows for an empty last column
            splits = [_cells(text, each) for each in SEPARATORS]
            row = next((split for split in splits if len(split) == width), [])
        known = sum(
            _is_sinr_name(name) or any(kind.search(name) for kind in (BLER, EB_N0, BIT_ERRORS))
            for name in row
        )
        is_units = any(names) and any(map(UNIT.fullmatch, row))
        if (known or has_header_shape) and (rank := (known, text == line)) >= best and not is_units:
            names, start, best = row, index + 1, rank
    for line in lines[start:] if start else ():
        for column, cell in enumerate(_cells(line.lstrip("# "), separator)[:width]):
            if UNIT.fullmatch(cell):
                names[column] += f" {cell}"
    return names, start


def _is_sinr_name(name: str) -> bool:
    return SINR.fullmatch(re.sub(r"[\W_]", "", name)) is not None


def _select_columns(names: list[str], numeric: tuple[int, ...], preamble: str) -> tuple[int, int]:
    """The indices of the SINR and the BLER: by name, or in that order for two columns without names."""
    has_names = not all(map(PLACEHOLDER.fullmatch, names))

    def find_columns(is_match: Callable[[str], object]) -> list[int]:
        columns = [column for column, name in enumerate(names) if is_match(name)]
        return [column for column in columns if column in numeric] or columns

    def mentioned(kind: re.Pattern[str]) -> bool:
        return bool(kind.search(" ".join(names) if has_names else preamble))

    sinrs, blers = find_columns(_is_sinr_name), find_columns(BLER.search)
    if FADING.search(preamble):
        raise InputError("it was simulated with fading, which the model adds itself. Give the curve in AWGN.")
    if not sinrs and mentioned(EB_N0):
        raise InputError(f"it gives Eb/N0, not the SINR. Convert it: {FROM_EB_N0}.")
    if not sinrs and mentioned(LINEAR):
        raise InputError("its SINR is on a linear scale. Give it in dB: 10 log10(SINR).")
    if not blers and mentioned(BIT_ERRORS) and not mentioned(BLER):
        raise InputError(
            "it gives the error rate of bits or symbols, not of blocks. Give the BLER, also called FER. "
            "Only if errors are independent, as without coding, is BLER = 1 - (1 - BER)^bits."
        )
    if not blers and find_columns(ERROR_COUNT.search):
        raise InputError(f"it gives counts of errors, not their rate. {FROM_COUNTS}")
    unnamed = [column for column in numeric if PLACEHOLDER.fullmatch(names[column])]
    if len(numeric) == 2:
        sinrs, blers = sinrs or unnamed[:1], blers or unnamed[-1:]
    if set(numeric) - {*sinrs, *blers, *unnamed} and (not sinrs or not blers or sinrs == blers):
        raise InputError(
            f"its columns are called {', '.join(repr(name) for name in names if name)}. Name the one that "
            "holds the SINR in dB as SINR, SNR or Es/N0, and the block error rate as BLER, FER or PER."
        )
    if len(sinrs) != 1 or len(blers) != 1:
        raise InputError(
            f"it has {len(numeric)} columns of numbers. Name just one of them SINR and one BLER in a header "
            "row, and separate columns with semicolons if numbers have decimal commas."
        )
    if "snr" in names[sinrs[0]] and EB_N0.search(preamble) and not find_columns(EB_N0.search):
        raise InputError(
            f"the lines above it suggest that its SNR is Eb/N0. If so, convert it: {FROM_EB_N0}. "
            "Then, or if not, name the column SINR."
        )
    return sinrs[0], blers[0]


def _number(line: int, row: list[str], column: int, percent: bool = False) -> float:
    cell = row[column] if column < len(row) else ""
    match = NUMBER.fullmatch(cell)
    if not match:
        raise InputError(f"line {line} has {cell!r} in column {column + 1}, where a number belongs.")
    return float(match[1].replace(",", ".")) / (100 if percent or match[2] == "%" else 1)
