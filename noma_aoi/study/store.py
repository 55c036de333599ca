"""A sweep's folder: one JSON file for each finished case, and the tables made from them."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noma_aoi.core.errors import InputError
from noma_aoi.core.matlab import mat_kind, write_mat
from noma_aoi.core.writing import FileKind, PathLike, atomic, check_writable, column_names, inert
from noma_aoi.study.choices import parameter_choice
from noma_aoi.study.table import (
    DIGEST,
    DIGEST_DIGITS,
    MEASURES,
    Row,
    case_columns,
    key_of,
    network_key,
    network_labels,
    tidy,
)
from noma_aoi.systems import network_class

# In version 1 a file was named after its inputs too, so a folder could hold one case several times.
CASE_VERSION = 2
CASE_NAME = re.compile(rf"[0-9a-f]{{{DIGEST_DIGITS}}}\.json")


def _is_results_table(path: Path) -> bool:
    """A table to which the user has added a first or a last column is theirs."""
    names = column_names(path)
    return names[:1] == ["system"] and names[-2:] == ["note", "error"] and set(MEASURES) <= set(names)


RESULTS_CSV = FileKind("a sweep's table", _is_results_table)
RESULTS_MAT = mat_kind("a sweep's table", {"system", "policy", "error", *MEASURES})


class Record(NamedTuple):
    """A finished case."""

    key: str
    row: Row
    inputs: str | None  # see `Case.inputs`
    policy: str  # a digest of the policy behind the row's label; the label itself if none is known
    policy_file: str | None = None


class Store:
    """Each case has one file, named after its labels, so sweeps can share a folder or be killed."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self._cases = self.folder / "cases"
        self._older = self._cases / "older-models.json"
        self._csv, self._mat = self.folder / "results.csv", self.folder / "results.mat"

    def prepare(self) -> None:
        """Make the folder, and fail before any case runs if the tables must not be written there."""
        for folder in (self.folder, self._cases):
            if folder.is_file():
                raise InputError(f"A sweep writes the folder {folder}, but that is a file.")
        for path, kind in ((self._csv, RESULTS_CSV), (self._mat, RESULTS_MAT)):
            if not path.exists():
                continue
            if not self.has_cases():
                raise InputError(f"{path} was not made from this folder's cases: choose another folder.")
            check_writable(path, kind)
        self._cases.mkdir(parents=True, exist_ok=True)

    def has_cases(self) -> bool:
        return any(self._files())

    def policy_files(self) -> dict[str, Path]:
        """The saved file that each label last stood for."""
        oldest_first = reversed(self._records())
        return {each.row["policy"]: Path(each.policy_file) for each in oldest_first if each.policy_file}

    def get(self, key: str, inputs: str | None) -> Row | None:
        """The stored row, if it was computed from these inputs and did not fail."""
        stored = _read(self._cases / f"{key}.json")
        if stored and inputs and stored.get("inputs") == inputs and not stored["row"]["error"]:
            return stored["row"]
        return None

    def put(self, record: Record) -> None:
        stored = {
            "format_version": CASE_VERSION,
            "key": record.key,
            "row": record.row,
            "inputs": record.inputs,
            "policy": record.policy,
            "policy_file": record.policy_file,
        }
        with atomic(self._cases / f"{record.key}.json") as file:
            file.write(json.dumps(stored).encode())

    def set_apart(self, model: str, still_gives: Callable[[Row], bool]) -> None:
        """Note which stored networks of a user's model are from before an edit, and how many edits ago.

        `still_gives` tells from a network's labels whether the model compiles to the same tables today.
        """
        rows = (each.row for each in self._records() if DIGEST in each.row and each.row["system"] == model)
        stored = {network_key(labels): labels for labels in map(network_labels, rows)}
        older = [key for key, labels in stored.items() if not still_gives(labels)]
        before = self._edits_since()
        edits = 0 if all(key in before for key in older) else 1
        after = {key: count for key, count in before.items() if key not in stored}
        after |= {key: before.get(key, 0) + edits for key in older}
        if after != before:
            with atomic(self._older) as file:
                file.write(json.dumps(after).encode())

    def _edits_since(self) -> dict[str, int]:
        try:
            return json.loads(self._older.read_bytes())
        except (FileNotFoundError, ValueError):  # the next sweep writes it again
            return {}

    def table(self, policies: Mapping[str, str] | None = None) -> pd.DataFrame:
        """All the folder's cases, sorted, with one row for each.

        `policies` gives the digest that each label stands for now; by default it is the one stored last.
        Rows of a policy that has since been replaced are kept apart, as "LABEL (older 1)" and so on. So are
        those of a model that has since been edited.
        """
        versions = defaultdict(list, {label: [digest] for label, digest in (policies or {}).items()})
        rows, edits_since = [], self._edits_since()
        for record in self._records():
            label = record.row["policy"]
            if record.policy not in versions[label]:
                versions[label].append(record.policy)
            age = versions[label].index(record.policy)
            edits = edits_since.get(network_key(network_labels(record.row)), 0) if edits_since else 0
            if not (edits and record.row["error"]):
                marked = {"system": _marked(record.row["system"], edits), "policy": _marked(label, age)}
                rows.append(record.row | marked)
        table = tidy(sorted(rows, key=json.dumps))
        return table.sort_values(case_columns(table), key=_sortable, kind="stable", ignore_index=True)

    def write_tables(self, policies: Mapping[str, str]) -> None:
        """Write results.csv and results.mat; again if another sweep has added cases meanwhile."""
        written = pd.DataFrame()
        while not (table := self.table(policies)).empty and not table.equals(written):
            columns = {name: _for_matlab(table[name]) for name in table}
            text = table.map(lambda cell: inert(cell) if isinstance(cell, str) else cell)
            try:
                write_mat(self._mat, RESULTS_MAT, columns, vectors="column")
                with atomic(self._csv, RESULTS_CSV) as file:
                    text.astype({"seed": "Int64"}).to_csv(file, index=False)
            except InputError as error:
                raise InputError(
                    f"{error} No case is lost: run the sweep again to bring the tables up to date."
                ) from None
            written = table

    def _files(self) -> Iterator[Path]:
        return (path for path in self._cases.glob("*.json") if CASE_NAME.fullmatch(path.name))

    def _records(self) -> list[Record]:
        """The latest first."""
        paths = sorted(self._files(), key=lambda path: (path.stat().st_mtime_ns, path), reverse=True)
        files = [stored for path in paths if (stored := _read(path))]
        records = [
            Record(stored["key"], stored["row"], stored["inputs"], stored["policy"], stored["policy_file"])
            for stored in files
            if stored["format_version"] == CASE_VERSION
        ]
        first_rows = [stored["row"] for stored in files if stored["format_version"] == 1]
        return [*records, *_from_version_1(first_rows, records)]


def _marked(label: str, age: int) -> str:
    return f"{label} (older {age})" if age else label


def _sortable(column: pd.Series) -> pd.Series:
    """A column may mix numbers and text, as the deadlines 3 and "3;5" do. The numbers come first."""
    if column.dtype != object:
        return column
    values = sorted(set(column.dropna()), key=lambda cell: (isinstance(cell, str), cell))
    return column.map({value: place for place, value in enumerate(values)})


def _from_version_1(rows: list[Row], current: list[Record]) -> Iterator[Record]:
    """The cases of release 0.1.0, latest first, that have not been computed again.

    Several copies of a case come from different policies under one label. And a table from a file may be
    read differently today, so it does not share its label with today's reading.
    """
    computed_again, copies = {record.key for record in current}, Counter[str]()
    current_cells = {pair for record in current for pair in record.row.items()} if rows else set()
    for row in map(_with_later_parameters, rows):
        key = key_of(row)
        if key in computed_again:
            continue
        files = [each.name for each in network_class(row["system"]).declared() if each.metadata["file"]]
        marked = {
            name: f"{row[name]} (0.1.0)"
            for name in files
            if row.get(name) and (name, row[name]) in current_cells
        }
        policy = f"{row['policy']}, copy {copies[key]}" if copies[key] else row["policy"]
        copies[key] += 1
        yield Record(key, row | marked, None, policy)


def _with_later_parameters(row: Row) -> Row:
    """A parameter that was added since has its default, which is how the network behaved before."""
    declared = network_class(row["system"]).declared()
    later = {
        each.name: parameter_choice(each, each.default).label for each in declared if each.name not in row
    }
    cells = row | later
    return {"system": row["system"]} | {each.name: cells[each.name] for each in declared} | row


def _read(path: Path) -> Row | None:
    """A case's file. A damaged one counts as missing, and is computed again."""
    try:
        stored = json.loads(path.read_bytes())
        version, whole = int(stored["format_version"]), {"policy", "seed", "error"} <= set(stored["row"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    if version > CASE_VERSION:
        raise InputError(f"{path} has format version {version}, from a newer noma-aoi: upgrade to read it.")
    return stored if whole else None


def _for_matlab(column: pd.Series) -> NDArray:
    """Numbers, with NaN where there is none, or a cell array of text."""
    if any(isinstance(cell, str) for cell in column):
        return column.fillna("").to_numpy(object)
    return column.to_numpy(float, na_value=np.nan)
