"""The bar that `progress=True` shows, for `solve`, `simulate`, `sweep` and `train` alike."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from time import monotonic
from typing import NamedTuple, ParamSpec

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from aoi_solvers.ages.refinement import Step
from noma_aoi.core.errors import InputError
from noma_aoi.core.text import bounds, console

BAR_LENGTH = 20  # characters; short, to leave room for the words
NOTEBOOK_SECONDS = 0.2  # between updates, each of which is a message to the browser
LOG_SECONDS = 10  # between lines, so that the log of a long job stays short
STARTING = "Starting (the first run also compiles)"

Report = ParamSpec("Report")


class Line(NamedTuple):
    """Where the work stands: in words, and as the share that is `done`, from 0 to 1."""

    text: str
    done: float


Show = Callable[[Line], None]


@contextmanager
def reporting(
    progress: Callable[Report, None] | bool | None, describe: Callable[Report, Line]
) -> Iterator[Callable[Report, None]]:
    """The function to call with each report: the user's own, one that shows its line, or one that is mute."""
    if callable(progress):
        yield progress
    elif progress is True:
        with _display() as show:
            yield lambda *report, **named: show(describe(*report, **named))
    elif not progress:
        yield lambda *report, **named: None
    else:
        raise InputError(f"progress must be True, False or a function, not {progress!r}.")


def _display() -> AbstractContextManager[Show]:
    if Console().is_jupyter:
        return _in_notebook()
    stderr = console(stderr=True)
    return _in_terminal(stderr) if stderr.is_interactive else _in_log(stderr)


def _bar(out: Console) -> tuple[Progress, Show]:
    """A bar that is not yet shown, and the function that moves it."""
    text = TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold"))
    # Rich would otherwise send what the user prints to the bar's own stream.
    bar = Progress(BarColumn(BAR_LENGTH), TimeElapsedColumn(), text, console=out, redirect_stdout=False)
    task = bar.add_task(STARTING, total=1)
    return bar, lambda line: bar.update(task, description=line.text, completed=line.done)


@contextmanager
def _in_terminal(stderr: Console) -> Iterator[Show]:
    bar, move = _bar(stderr)
    with bar:
        yield move


@contextmanager
def _in_notebook() -> Iterator[Show]:
    """One output that is replaced again and again. Rich's own live display would need ipywidgets."""
    from IPython.display import display  # every notebook has it

    bar, move = _bar(Console())
    output = display(bar.make_tasks_table(bar.tasks), display_id=True)

    def show(line: Line) -> None:
        move(line)
        output.update(bar.make_tasks_table(bar.tasks))

    with _now_and_then(show, NOTEBOOK_SECONDS, first_after=0) as throttled:
        yield throttled


def _in_log(stderr: Console) -> AbstractContextManager[Show]:
    def show(line: Line) -> None:
        filled = "#" * int(BAR_LENGTH * line.done)
        stderr.print(f"[{filled:{BAR_LENGTH}}] {line.text}")

    return _now_and_then(show, LOG_SECONDS, first_after=LOG_SECONDS)


@contextmanager
def _now_and_then(show: Show, seconds: float, first_after: float) -> Iterator[Show]:
    """Pass on at most one line in so many `seconds`, and the last line once the work is done."""
    due, held = monotonic() + first_after, None

    def throttled(line: Line) -> None:
        nonlocal due, held
        held = line
        if monotonic() >= due:
            show(line)
            due, held = monotonic() + seconds, None

    yield throttled
    if held:
        show(held)


def bounds_line(tol: float, step: Step, /) -> Line:
    """A solver's interval. The bar fills with the digits gained, from a width of 100% down to `tol`."""
    gap = step.upper - step.lower
    if gap <= tol * step.lower:
        done = 1.0
    elif gap >= step.lower:
        done = 0.0
    else:
        done = math.log(gap / step.lower) / math.log(tol)
    return Line(f"{bounds(step.lower, step.upper)}, {step.states:,} states", done)


def count_line(unit: str, done: int, total: int, /) -> Line:
    """A count of cases or slots."""
    return Line(f"{done:,} of {total:,} {unit}", done / total)
