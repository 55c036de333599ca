"""Builds `noma-aoi COMMAND SYSTEM`, with a flag for each of the network's parameters."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, Field, dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from noma_aoi.cli.flag_names import PARAMETER, flag, option_keys, parameter_flag, warn_if_ambiguous
from noma_aoi.cli.model_file import file_and_class, model_class, names_model_file
from noma_aoi.cli.scenario import scenario_reader
from noma_aoi.core.errors import InputError
from noma_aoi.core.origin import inherited_parameters, made_for, with_learned
from noma_aoi.core.parameters import default_of, depth, real, whole
from noma_aoi.core.system import Network
from noma_aoi.core.writing import protecting
from noma_aoi.model.definition import Model
from noma_aoi.model.fields import for_json
from noma_aoi.systems import NETWORKS, network_class

KEYWORD = inspect.Parameter.KEYWORD_ONLY
TRUTH = "[true|false]"  # stands for the value of a flag that may also be given without one
OWN_MODELS = "For a model of your own, give FILE.py:Class as the system. Its fields are then flags."

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Discount = Annotated[
    float | None, typer.Option(help="Sum discounted costs from all ages at 1, not the long-run mean.")
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
AtMost = Annotated[
    list[str] | None,
    typer.Option(help="A budget for the long-run mean of a named cost. Repeatable.", metavar="NAME=VALUE"),
]


class Command(TyperCommand):
    """Refuses a repeated option that takes one value, of which the parser would keep the last in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        args = self._with_truth_values(args)
        parameters = [each.opts[0] for each in self.params if str(each.name).startswith(PARAMETER)]
        for given in dict.fromkeys(arg.partition("=")[0] for arg in args if arg.startswith("--")):
            if given not in (*parameters, "--help"):
                warn_if_ambiguous(given, parameters)
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(occurrences).items():
            if count > 1 and not option.multiple and not getattr(option, "is_flag", False):
                raise InputError(f"{option.opts[0]} is given {count} times, but this command takes it once.")
        return super().parse_args(ctx, args)

    def _with_truth_values(self, args: list[str]) -> list[str]:
        """--lossy alone is --lossy=true, and --no-lossy is --lossy=false."""
        flags = [each.opts[0] for each in self.params if each.metavar == TRUTH]
        taken = {name for each in self.params for name in each.opts}
        spelled = {name: f"{name}=true" for name in flags}
        spelled |= {no: f"{name}=false" for name in flags if (no := f"--no-{name[2:]}") not in taken}
        return [
            spelled.get(arg, arg) if following.startswith("--") else arg
            for arg, following in zip(args, [*args[1:], "--"], strict=False)
        ]


def slot_count(text: str) -> int:
    """--slots is taken as text, so that it may be 1e6."""
    return whole(0)("slots", text)


def budgets(texts: list[str] | None) -> dict[str, float]:
    """The number after each `--at-most NAME=`, by name."""
    found: dict[str, float] = {}
    for name, value in map(budget, texts or ()):
        if name in found:
            raise InputError(f"--at-most is given twice for {name}. Only `sweep` takes several values.")
        found[name] = real()(f"The budget for {name}", value)
    return found


def budget(text: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.rpartition("="))
    if not name or not value:
        raise InputError(f"--at-most takes NAME=VALUE, such as energy=0.2, not {text!r}.")
    return name, value


@dataclass(frozen=True)
class Flags:
    """The parameters that a command was given, each as the texts after its flag."""

    system: type[Network]
    texts: dict[str, list[str]]

    def network(self, saved: object = None) -> Network:
        """The network of these flags. Those left out are as for a `saved` policy, or else the defaults."""
        given = {name: _one_value(name, texts) for name, texts in self.texts.items()}
        home = made_for(saved)
        if home is None:
            return self._built(given)
        both_own = isinstance(home, Model) and issubclass(self.system, Model)
        if not (both_own or isinstance(home, self.system)):
            raise InputError(f"This policy is for a {home.name} network, not a {self.system.name} one.")
        net = self._built(given, inherited_parameters(self.system, [saved], given))
        for name, reason in net.unused_parameters().items():
            if getattr(net, name) != getattr(home, name):
                raise InputError(f"{name} differs from the saved policy's, but has no effect {reason}.")
        return with_learned(net, saved)

    def _built(self, texts: dict[str, str], inherited: dict[str, Any] | None = None) -> Network:
        try:
            return self.system.from_parameters(texts, inherited)
        except (ValueError, AssertionError) as error:  # as a user's own __post_init__ may raise
            raise InputError(str(error) or f"{self.system.name} refuses these parameters.") from None

    def files(self) -> list[str]:
        """Those that the parameters are read from."""
        names = [each.name for each in self.system.declared() if each.metadata["file"]]
        return [text for name in names for text in self.texts.get(name, ())]


def _one_value(name: str, texts: list[str]) -> str:
    """Outside a sweep, `--weights 1 --weights 3` is the list 1,3."""
    if len(texts) > 1 and not all(map(_is_number, texts)):
        raise InputError(f"{flag(name)} is given {len(texts)} times. Only `sweep` takes several.")
    return ",".join(texts)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def network_command(app: typer.Typer, command: Callable[..., None], *, sweeps: bool = False) -> None:
    """Add `command` for each system. It takes the `Flags`, and then its own options.

    If it `sweeps`, every parameter's flag may be repeated; otherwise only that of a list.
    """

    class Systems(TyperGroup):
        def get_command(self, ctx: Any, cmd_name: str) -> Any:
            if not names_model_file(cmd_name):
                return super().get_command(ctx, cmd_name)
            system, own = model_class(cmd_name), typer.Typer(add_completion=False, rich_markup_mode=None)
            run = _with_flags(command, system, sweeps, option_keys(ctx), [file_and_class(cmd_name)[0]])
            own.command(cmd_name, cls=Command, help=_summary(system))(run)
            return typer.main.get_command(own)

    group = typer.Typer(
        cls=Systems,
        help=command.__doc__,
        epilog=OWN_MODELS,
        no_args_is_help=True,
        subcommand_metavar="SYSTEM [FLAGS]...",
    )
    app.add_typer(group, name=command.__name__)
    for name in NETWORKS:
        system = network_class(name)
        group.command(name, cls=Command, help=_summary(system))(_with_flags(command, system, sweeps))


def _summary(system: type[Network]) -> str:
    """The first line of its docstring. `dataclass` writes a signature where there is none."""
    first = (system.__doc__ or "").strip().partition("\n")[0]
    return f"The model {system.name}." if not first or first.startswith(f"{system.__name__}(") else first


def _with_flags(
    command: Callable[..., None],
    system: type[Network],
    sweeps: bool,
    taken: Collection[str] = (),
    sources: Collection[Path] = (),
) -> Callable[..., None]:
    """A function whose signature, which Typer reads, has the parameters and the command's own options.

    No parameter's flag is one of the options that are `taken`, and no output replaces one of the `sources`.
    """

    def run(scenario: Path | None, **options: Any) -> None:
        values = {each.name: options.pop(PARAMETER + each.name) for each in system.declared()}
        texts = {name: [text] if isinstance(text, str) else text for name, text in values.items()}
        flags = Flags(system, {name: list(each) for name, each in texts.items() if each})
        with protecting([*sources, *flags.files(), *filter(None, [scenario])]):
            command(flags, **options)

    options = [
        inspect.Parameter(PARAMETER + each.name, KEYWORD, default=None, annotation=_flag(each, sweeps, taken))
        for each in system.declared()
    ]
    _, *own = inspect.signature(command).parameters.values()
    options += [each.replace(kind=KEYWORD) for each in own]
    scenario = typer.Option(
        help="A TOML file of these options; flags override it.",
        callback=scenario_reader(system, sweeps),
        is_eager=True,
    )
    options.append(
        inspect.Parameter("scenario", KEYWORD, default=None, annotation=Annotated[Path | None, scenario])
    )
    return _with_signature(run, options)


def with_switches(command: Callable[..., None], helps: Mapping[str, str]) -> Callable[..., None]:
    """`command` with a flag for each name in `helps`. It takes their truth values as its `**` argument."""
    *options, _ = inspect.signature(command).parameters.values()
    for name, text in helps.items():
        switch = Annotated[bool, typer.Option(flag(name), help=text)]
        options.append(inspect.Parameter(name, KEYWORD, default=False, annotation=switch))
    return _with_signature(wraps(command)(lambda **given: command(**given)), options)


def _with_signature(run: Callable[..., None], options: list[inspect.Parameter]) -> Callable[..., None]:
    run.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in options}
    return run


def _flag(parameter: Field, sweeps: bool, taken: Collection[str]) -> object:
    """The annotation of a parameter's flag. Its value is taken as text, for the parameter's own check."""
    default = default_of(parameter)
    option = typer.Option(
        parameter_flag(parameter.name, taken),
        help=parameter.metadata["help"] + _default_text(default),
        metavar=TRUTH if isinstance(default, bool) else "VALUE",
        show_default=False,
    )
    if sweeps or not parameter.metadata["scalar"]:
        return Annotated[list[str] | None, option]
    return Annotated[str | None, option]


def _default_text(default: object) -> str:
    if default is MISSING:
        return " [required]"
    if default is None:
        return ""
    value = for_json(default)
    items = value if depth(value) == 1 else [value]
    shown = (str(item).lower() if isinstance(item, bool) else str(item).removesuffix(".0") for item in items)
    return f" [default: {','.join(shown)}]"
