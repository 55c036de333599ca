"""The base of the results that hold pandas tables."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from noma_aoi.core.display import Displayed, folded, html_table
from noma_aoi.core.results import finite
from noma_aoi.core.summaries import Row, short_repr
from noma_aoi.core.table_text import TextTable, text_table


@dataclass(frozen=True, kw_only=True, eq=False)
class Report(Displayed, ABC):
    """Figures and pandas tables."""

    _headline: ClassVar[tuple[str, ...]]  # the fields that its repr gives

    @abstractmethod
    def _rows(self) -> Iterable[Row]:
        """Its figures in words."""

    @abstractmethod
    def _tables(self) -> dict[str, pd.DataFrame]:
        """Its tables by title, each with the rows that matter most first."""

    def text_tables(self) -> list[TextTable]:
        """The first rows of each table that has any, as text."""
        return [text_table(title, table) for title, table in self._tables().items() if len(table)]

    def __repr__(self) -> str:
        return short_repr(type(self).__name__, {name: getattr(self, name) for name in self._headline})

    def _repr_html_(self) -> str:
        tables = (folded(title, html_table("", rows, header)) for title, header, rows in self.text_tables())
        return html_table(type(self).__name__, self._rows()) + "".join(tables)

    def to_dict(self) -> dict[str, Any]:
        """The fields for strict JSON: a table is a list of rows, and an unbounded figure is None."""
        return finite(_plain(self))


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return _plain(value.to_dict("records"))
    if is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value)}
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
