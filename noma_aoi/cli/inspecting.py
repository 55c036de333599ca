"""`validate`, `structure`, `plot` and `table`, on saved files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import noma_aoi as na
from noma_aoi.cli.flag_names import flag
from noma_aoi.cli.options import AtMost, Command, Json, Seed, budgets, slot_count, with_switches
from noma_aoi.core.errors import InputError
from noma_aoi.core.origin import differences, with_learned
from noma_aoi.core.parameters import choice
from noma_aoi.core.system import Network
from noma_aoi.core.writing import protecting
from noma_aoi.systems import NETWORKS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from noma_aoi.core.results import Solution
    from noma_aoi.learning import Agent

    Saved = dict[Path, Solution | Agent]

VOCABULARIES = [each.vocabulary for each in NETWORKS.values()]
SEARCHES = {name: text for each in VOCABULARIES for name, text in each.searches.items()}
SWEEP_KINDS = ("aoi", *(each.shares.kind for each in VOCABULARIES if each.shares))
KINDS = ("map", "compare", "learning", "distribution", "tail", "trace", *SWEEP_KINDS)

File = Annotated[Path, typer.Argument(help="A saved solution or agent.", show_default=False)]
Best = Annotated[Path | None, typer.Option(help="The saved optimum. If left out, it is solved now.")]
Slots = Annotated[str | None, typer.Option(help="Slots to simulate for the states visited.", metavar="COUNT")]
MaxAge = Annotated[int | None, typer.Option(help="The oldest age shown.")]


def register(app: typer.Typer) -> None:
    for command in (validate, with_switches(structure, SEARCHES), plot, table):
        app.command(cls=Command)(command)


def validate(
    file: File,
    best: Best = None,
    at_most: AtMost = None,
    slots: Slots = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Score a saved policy against the optimum, and show where it loses."""
    from noma_aoi.cli import findings
    from noma_aoi.structure.views import yardstick

    policy = na.load(file)
    if at_most and best:
        raise InputError(f"{best} brings its own budgets: leave out either --best or --at-most.")
    if at_most:
        optimum = na.solve(yardstick(policy), at_most=budgets(at_most), progress=True)
    else:
        optimum = _optimum(policy, best, yardstick(policy))
    findings.print_validation(
        na.validate(policy, optimum, slots=slot_count(slots) if slots else None, seed=seed), optimum, as_json
    )


def structure(
    file: File,
    best: Best = None,
    slots: Slots = None,
    seed: Seed = 0,
    as_json: Json = False,
    **searches: bool,
) -> None:
    """Show a saved policy's thresholds and trends, and the states that break them."""
    from noma_aoi.cli import findings
    from noma_aoi.core.text import console
    from noma_aoi.structure.views import view_of

    policy, searched = na.load(file), []
    for name in (name for name, is_asked in searches.items() if is_asked):
        if name not in policy.net.vocabulary.searches:
            raise InputError(f"{policy.net.name} has no such search: leave out {flag(name)}.")
        with console(stderr=True).status("Searching"):
            searched.append(view_of(policy).search(name))
    found = na.structure_of(
        policy, _optimum(policy, best), slots=slot_count(slots) if slots else None, seed=seed
    )
    findings.print_structure(found, searched, as_json)


def table(
    file: File,
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    max_age: MaxAge = None,
    counters: Annotated[
        Path | None,
        typer.Option(help="Write the controller: its counters to this CSV file, its actions to --out."),
    ] = None,
) -> None:
    """Write a saved policy as a CSV table of state and action."""
    from noma_aoi.core.text import warn

    for option, path in (("--out", out), ("--counters", counters)):
        if path and path.suffix.lower() == ".npz":
            raise InputError(f"The table is CSV, and {path} names a saved policy: give {option} a .csv name.")
    if counters and max_age is not None:
        raise InputError("A controller is written whole: leave out either --max-age or --counters.")
    with protecting([file]):
        saved = na.load(file)
        if counters:
            action_count, counter_count = na.write_controller_tables(saved, out, counters)
            print(f"Wrote {action_count:,} rows to {out} and {counter_count:,} rows to {counters}")
            return
        row_count = na.write_policy_table(saved, out, max_age=max_age)
    print(f"Wrote {row_count:,} rows to {out}")
    if isinstance(saved, na.Solution) and not saved.tracks_true_ages:
        warn(
            "The upper bound is the cost of a controller, not of this table. --counters FILE writes that one."
        )


def plot(
    files: Annotated[
        list[Path], typer.Argument(help="Saved solutions or agents, or a sweep's folder or results.csv.")
    ],
    out: Annotated[Path, typer.Option(help="A .pdf, .svg or .png file. The data goes beside it as CSV.")],
    kind: Annotated[
        str | None, typer.Option(help=f"{', '.join(KINDS)}. By default, what suits the files.")
    ] = None,
    users: Annotated[str | None, typer.Option(help="A map's two users, such as 1,4.")] = None,
    show: Annotated[
        str | None, typer.Option(help="In a map: action, or another that the system offers.")
    ] = None,
    fade: Annotated[bool, typer.Option(help="In a map: draw rarely visited states paler.")] = True,
    max_age: MaxAge = None,
    x: Annotated[
        str | None, typer.Option(help="The x axis: a sweep's column, or in a map age_1, side or its field.")
    ] = None,
    y: Annotated[str | None, typer.Option(help="The y axis, likewise. For a sweep, aoi by default.")] = None,
    slots: Annotated[int, typer.Option(help="The length of a trace.")] = 40,
    seed: Seed = 0,
) -> None:
    """Draw a policy map, ages, learning curves or a sweep."""
    import matplotlib

    matplotlib.use("agg")
    from noma_aoi import plots
    from noma_aoi.plots.saving import image_format

    with protecting(files):
        image_format(out)
        tables = [path for path in files if path.is_dir() or path.suffix.lower() == ".csv"]
        saved = {path: na.load(path) for path in files if path not in tables}
        kind = choice(*KINDS)("kind", kind or _usual_kind(tables, saved))
        view: dict[str, Any] = dict(users=users, x=x, y=y, show=show, max_age=max_age, fade=fade)
        drawn: Any
        if kind in SWEEP_KINDS:
            _require(len(files) == len(tables) == 1, kind, "one sweep: its folder or its results.csv")
            drawn = (
                plots.aoi_curves(tables[0], x, y or "aoi")
                if kind == "aoi"
                else plots.round_shares(tables[0], x)
            )
        elif kind in ("learning", "compare"):
            _require(not tables, kind, "saved agents and solutions, not a sweep")
            drawn = _learning_curves(saved) if kind == "learning" else _two_maps(saved, view)
        else:
            _require(len(files) == len(saved) == 1, kind, "one saved solution or agent")
            policy = saved[files[0]]
            if kind == "map":
                drawn = plots.policy_map(policy, **view)
            elif kind == "trace":
                drawn = plots.age_trace(policy.net, policy, slots, seed)
            else:
                drawn = plots.age_distribution(policy.net, policy, max_age, tail=kind == "tail")
        print("Wrote", ", ".join(map(str, plots.save(drawn, out))))


def _usual_kind(tables: list[Path], saved: "Saved") -> str:
    if tables:
        return "aoi"
    if len(saved) == 1:
        return "map"
    return "learning" if len(_agents(saved)) > 1 else "compare"


def _require(fits: bool, kind: str, files: str) -> None:
    if not fits:
        raise InputError(f"A plot of kind {kind} takes {files}.")


def _agents(saved: "Saved") -> list[Path]:
    return [path for path, each in saved.items() if not isinstance(each, na.Solution)]


def _learning_curves(saved: "Saved") -> "Axes":
    from noma_aoi import plots

    agents = _agents(saved)
    solutions = [each for each in saved.values() if isinstance(each, na.Solution)]
    _require(bool(agents) and len(solutions) <= 1, "learning", "trained agents, and at most one solution")
    stems_differ = len({path.stem for path in agents}) == len(agents)
    named = {path.stem if stems_differ else str(path): saved[path] for path in agents}
    return plots.learning_curves(named, solutions[0] if solutions else None)


def _two_maps(saved: "Saved", view: dict[str, Any]) -> Any:
    """The agent, or else the last file, beside the other file or its own optimum."""
    from noma_aoi import plots

    agents = _agents(saved)
    _require(len(saved) <= 2 and len(agents) <= 1, "compare", "a policy and at most one solution")
    judged = agents[0] if agents else list(saved)[-1]
    others = [each for path, each in saved.items() if path != judged and isinstance(each, na.Solution)]
    best = others[0] if others else _optimum(saved[judged], None)
    return plots.policy_maps(saved[judged], best, label=judged.stem, **view)


def _optimum(policy: "Solution | Agent", path: Path | None, net: Network | None = None) -> "Solution":
    """The solution at `path`, or else that of `net` or of the policy's own network."""
    from noma_aoi.core.text import warn

    best = na.load(path) if path else policy
    if isinstance(best, na.Solution):
        if note := differences(policy, with_learned(best.net, policy)):
            warn(f"{note} It is run on the network of {path}.")
        return best
    if path:
        raise InputError(f"--best takes a file saved by solve, and {path} is not one.")
    return na.solve(net or policy.net, progress=True)
