"""`train`."""

from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Annotated, Any

import typer

import noma_aoi as na
from noma_aoi.cli.options import Flags, Json, network_command
from noma_aoi.core.errors import InputError, TooLarge, unknown
from noma_aoi.core.parameters import several, whole
from noma_aoi.core.system import Network
from noma_aoi.core.writing import check_writable

if TYPE_CHECKING:
    from noma_aoi.core.results import Evaluation, Solution
    from noma_aoi.learning import Agent

Algorithm = Annotated[
    str | None, typer.Option(help="dqn, ppo or hierarchical. By default, the first that suits the system.")
]
Seeds = Annotated[
    list[str] | None,
    typer.Option("--seed", "--seeds", help="One seed, or several such as 0,1,2. [default: 0]"),
]
Steps = Annotated[str | None, typer.Option(help="Slots to learn from, such as 5e5.", metavar="COUNT")]
ModelFree = Annotated[bool, typer.Option("--model-free", help="Use none of the model's probabilities.")]
Changes = Annotated[
    list[str] | None, typer.Option("--set", help="Change a hyperparameter.", metavar="NAME=VALUE")
]
Out = Annotated[
    Path | None,
    typer.Option(help="Save the agent to this .npz file. The same command resumes a run that was killed."),
]
Plot = Annotated[Path | None, typer.Option(help="Draw the learning curves against the optimum to this file.")]
Best = Annotated[Path | None, typer.Option(help="The saved optimum. If left out, --plot solves it.")]


def register(app: typer.Typer) -> None:
    network_command(app, train)


def train(
    flags: Flags,
    algorithm: Algorithm = None,
    preset: Annotated[str, typer.Option(help="default, or paper for the published settings.")] = "default",
    seed: Seeds = None,
    steps: Steps = None,
    model_free: ModelFree = False,
    changes: Changes = None,
    device: Annotated[str, typer.Option(help="A PyTorch device, such as cpu or cuda.")] = "cpu",
    out: Out = None,
    plot: Plot = None,
    best: Best = None,
    as_json: Json = False,
) -> None:
    """Train a reinforcement learner, and report its AoI."""
    from noma_aoi import learning
    from noma_aoi.core.storage import archive_kind

    net = flags.network()
    seeds = list(dict.fromkeys(several(whole(0))("seed", ",".join(seed) if seed else 0)))
    settings = _settings(changes or [], steps, model_free)
    files = {each: _file(out, each, seeds) for each in seeds} if out else {}
    checkpoints = {each: Path(f"{path}.checkpoint") for each, path in files.items()}
    for path in (*files.values(), *checkpoints.values()):
        check_writable(path, archive_kind("agent"))
    if plot:
        _check_plot(plot, files)
    optimum = _saved_optimum(net, best) if best else None

    agents = []
    for each in seeds:
        agent = learning.train(
            net,
            algorithm,
            preset=preset,
            seed=each,
            device=device,
            checkpoint=checkpoints.get(each),
            progress=True,
            **settings,
        )
        if out:
            agent.save(files[each])
        agents.append(agent)
    if plot:
        optimum = optimum or _solved_optimum(net)
        _draw(agents, optimum, plot)
    _report(agents, optimum, files, as_json)
    for path in checkpoints.values():
        path.unlink(missing_ok=True)


def _settings(changes: list[str], steps: str | None, model_free: bool) -> dict[str, Any]:
    from noma_aoi.learning.settings import NAMES

    settings: dict[str, Any] = {}
    for change in changes:
        name, equals, value = change.partition("=")
        name = name.strip().lower().replace("-", "_")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, such as learning_rate=1e-3, not {change!r}.")
        if name not in NAMES:
            raise unknown("setting", name, NAMES)
        settings[name] = value
    if steps is not None:
        settings["steps"] = steps
    if model_free:
        settings["model_free"] = True
    return settings


def _file(out: Path, seed: int, seeds: list[int]) -> Path:
    if out.is_dir():
        raise InputError(f"--out names the agent's file, but {out} is a folder.")
    return out if len(seeds) == 1 else out.with_stem(f"{out.stem}-seed{seed}")


def _check_plot(plot: Path, files: dict[int, Path]) -> None:
    from noma_aoi.plots.saving import image_format

    image_format(plot)
    if plot.resolve() in (path.resolve() for path in files.values()):
        raise InputError(f"--out and --plot both name {plot}.")


def _saved_optimum(net: Network, path: Path) -> "Solution":
    optimum = na.load(path)
    if not isinstance(optimum, na.Solution) or optimum.net != net or optimum.discount:
        raise InputError(f"{path} is not the long-run optimum of this network. Solve it with the same flags.")
    if optimum.at_most:
        raise InputError(f"{path} is the optimum under a budget, which a learner does not keep to.")
    return optimum


def _solved_optimum(net: Network) -> "Solution | None":
    from noma_aoi.core.text import warn

    try:
        return na.solve(net, progress=True)
    except TooLarge as error:
        warn(f"The curves are drawn without the optimum. {error}")
        return None


def _draw(agents: list["Agent"], optimum: "Solution | None", path: Path) -> None:
    import matplotlib

    matplotlib.use("agg")
    from noma_aoi import plots

    plots.save(plots.learning_curves({agents[0].algorithm: agents}, optimum), path)


def _report(agents: list["Agent"], optimum: "Solution | None", files: dict[int, Path], as_json: bool) -> None:
    from noma_aoi.cli import report
    from noma_aoi.core.text import console, number

    runs = []
    for agent in agents:
        with console(stderr=True).status(f"Evaluating seed {agent.seed}"):
            result = na.evaluate(agent.net, agent)
        runs.append(_run_fields(agent, result, files.get(agent.seed)))
        if not as_json:
            report.print_evaluation(result, f"{agent.algorithm}, seed {agent.seed}", False)
    aoi = median(run["aoi"] for run in runs)
    if as_json:
        bounds = {name: getattr(optimum, name) for name in ("lower", "upper", "upper_proven") if optimum}
        shared = {name: value for name, value in agents[0].identity().items() if name != "seed"}
        return report.print_json({"aoi": aoi, **bounds, "runs": runs, **shared})
    if len(runs) > 1:
        print(f"Median of {len(runs)} seeds: {number(aoi)}")
    if optimum:
        print(f"The optimum: {number(optimum.lower)} to {number(optimum.upper)}")
        if not optimum.upper_proven:
            print(optimum.note)
    for path in files.values():
        print(f"Saved {path}")


def _run_fields(agent: "Agent", result: "Evaluation", file: Path | None) -> dict[str, Any]:
    """One seed's part of the JSON. The network is the same for all, so it is left out here."""
    fields = result.to_dict()
    del fields["system"], fields["parameters"]
    return fields | {
        "seed": agent.seed,
        "aoi": result.aoi,
        "steps": agent.steps,
        "curve": {name: values.tolist() for name, values in agent.curve.items()},
        "file": str(file) if file else None,
    }
