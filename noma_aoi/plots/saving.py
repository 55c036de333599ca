"""Saves a figure with the numbers behind it, as CSV that pgfplots reads."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from numpy.typing import NDArray

from noma_aoi.core.errors import InputError
from noma_aoi.core.transliteration import transliterate
from noma_aoi.core.writing import FileKind, PathLike, atomic, check_writable, head, reason_to_keep
from noma_aoi.plots.style import styled

UNDATED: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
INDEX = "point"  # the first column, by which a figure's data is told from other CSV files
MATPLOTLIB_PDF_COMMENT = b"%\xac\xdc \xab\xba"  # the second line of every PDF that it writes

_DATA: WeakKeyDictionary[Axes, pd.DataFrame] = WeakKeyDictionary()


def record(ax: Axes, data: pd.DataFrame) -> None:
    """Keep what was drawn. A further plot on the same axes adds its columns."""
    _DATA[ax] = pd.concat([_DATA.get(ax), data.reset_index(drop=True)], axis=1)


def data_of(ax: Axes) -> pd.DataFrame:
    """Give the numbers that this package's plots drew on some axes.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        As a plot returned them.

    Returns
    -------
    pandas.DataFrame
        A column for each axis and series. It is empty if none of these plots drew there.

    Examples
    --------
    >>> from noma_aoi import plots
    >>> plots.data_of(plots.learning_curves({"steps": [100, 200], "aoi": [6, 4]}))
       steps  learned
    0    100      6.0
    1    200      4.0
    """
    return _DATA.get(ax, pd.DataFrame())


def _is_figure(path: Path) -> bool:
    """Whether Matplotlib wrote it. A PDF that merely includes such a figure, as a paper does, is none."""
    start = head(path)
    if start.startswith(b"%PDF"):
        return start.split(b"\n")[1:2] == [MATPLOTLIB_PDF_COMMENT]
    return b"Matplotlib v" in start


def _is_figure_data(path: Path) -> bool:
    """Whether it has plain names and counts its rows from 0, as `save` writes it."""
    return re.match(rf"{INDEX},[\w.,]+\r?\n(0,|\Z)".encode(), head(path)) is not None


FIGURE = FileKind("a figure drawn by Matplotlib", _is_figure)
FIGURE_DATA = FileKind("a figure's data", _is_figure_data)


def image_format(path: PathLike) -> str:
    """Fail now, and not after drawing, if a figure cannot be saved as `path`."""
    extension = Path(path).suffix[1:].lower()
    if extension not in UNDATED:
        raise InputError(f"Cannot save a figure as {path}: the name must end in .pdf, .svg or .png.")
    check_writable(path, FIGURE)
    return extension


@styled
def save(drawn: Figure | SubFigure | Axes | Sequence[Axes] | NDArray, path: PathLike) -> list[Path]:
    """Save a figure, with the numbers behind it as CSV.

    The data of NAME.pdf goes to NAME.csv, or to NAME-1.csv and so on for several panels. If that is
    read-only or some other table, such as a sweep's results, it is kept, and the data goes to NAME.plot.csv.

    Parameters
    ----------
    drawn : Figure, SubFigure, Axes or sequence of Axes
        The figure, or any part of it. The whole figure is saved.
    path : str or Path
        A name that ends in .pdf, .svg or .png. It replaces only another figure.

    Returns
    -------
    list of Path
        The files written, the image first.

    Examples
    --------
    >>> import tempfile
    >>> from noma_aoi import plots
    >>> ax = plots.learning_curves({"steps": [100, 200], "aoi": [6, 4]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [path.name for path in plots.save(ax, f"{folder}/curve.svg")]
    ['curve.svg', 'curve.csv']
    """
    extension, path = image_format(path), Path(path)
    root_figure = np.asarray(drawn, object).flat[0].figure.figure  # the first may be a SubFigure
    with atomic(path, FIGURE) as file:
        root_figure.savefig(file, format=extension, metadata=UNDATED[extension])
    all_axes = [each for ax in root_figure.axes for each in (ax, *ax.child_axes)]  # with their insets
    written, tables = [path], [_DATA[ax] for ax in all_axes if ax in _DATA]
    for number, table in enumerate(tables, 1):
        target = path.with_name(f"{path.stem}-{number}.csv" if len(tables) > 1 else f"{path.stem}.csv")
        while reason_to_keep(target, FIGURE_DATA):
            target = target.with_suffix(".plot.csv")
        with atomic(target, FIGURE_DATA) as file:
            _inert(table).to_csv(file, index_label=INDEX, na_rep="nan", lineterminator="\n")
        written.append(target)
    return written


def _inert(table: pd.DataFrame) -> pd.DataFrame:
    """Names and text cut down to characters that mean nothing to TeX or a spreadsheet."""
    table = table.set_axis(_distinct(_word(name, "_") for name in table.columns), axis=1)
    for name, column in table.items():
        if column.dtype == bool:
            table[name] = column.astype(int)
        elif not pd.api.types.is_numeric_dtype(column):
            table[name] = column.map(lambda text: _word(text, " "), na_action="ignore")
    return table


def _word(text: object, gap: str) -> str:
    signed = re.sub(
        r"(?<![A-Za-z0-9])-(?=\d)", "minus ", transliterate(str(text)).replace("\N{MINUS SIGN}", "-")
    )
    return re.sub(r"[^A-Za-z0-9.]+", gap, signed).strip(gap) or "series"


def _distinct(names: Iterable[str]) -> list[str]:
    taken = [INDEX]
    for name in names:
        options = (f"{name}_{copy}" if copy > 1 else name for copy in range(1, len(taken) + 2))
        taken.append(next(option for option in options if option not in taken))
    return taken[1:]
