"""Scenario files: TOML whose keys are the flags' names."""

import tomllib
from collections.abc import Callable
from dataclasses import Field
from pathlib import Path
from typing import Any

import typer

from noma_aoi.cli.flag_names import PARAMETER, key, option_keys, warn_if_ambiguous
from noma_aoi.core.errors import InputError, unknown
from noma_aoi.core.parameters import default_of, depth
from noma_aoi.core.system import Network
from noma_aoi.core.writing import names_saved_file

PATH_OPTIONS = ("out", "best", "plot")  # like every path in a scenario, relative to its file


def scenario_reader(
    system: type[Network], sweeps: bool
) -> Callable[[typer.Context, Path | None], Path | None]:
    """The callback of --scenario, which makes the file's values the command's defaults."""

    def apply(context: typer.Context, path: Path | None) -> Path | None:
        if path is not None:
            context.default_map = _defaults(context, path, system, sweeps)
        return path

    return apply


def _defaults(context: typer.Context, path: Path, system: type[Network], sweeps: bool) -> dict[str, Any]:
    options, elsewhere = _options(context.command), option_keys(context) - {"scenario", "help"}
    parameters = {PARAMETER + each.name: each for each in system.declared()}
    parameter_flags = [each.opts[0] for each in options.values() if each.name in parameters]
    defaults: dict[str, Any] = {}
    for given, value in _read(path).items():
        name = given if given in options else key(given)
        if name in elsewhere:
            warn_if_ambiguous(given, parameter_flags)
        if name not in options:
            if name in elsewhere:  # so that one file serves every command
                continue
            raise unknown(f"key in {path}:", given, options)
        option = options[name]
        parameter = parameters.get(option.name)
        if parameter:
            texts = _parameter_texts(parameter, value, sweeps)
        else:
            texts = _budget_texts(value) if name == "at_most" else _texts(value)
        if option.name in defaults:
            raise InputError(f"{path} sets {name} twice.")
        if len(texts) > 1 and not (sweeps if parameter else option.multiple):
            raise InputError(f"{path} gives {name} several values, which this command does not take.")
        if name == "policy":
            texts = [policy for text in texts for policy in _policies(path.parent, text, sweeps)]
        elif name in PATH_OPTIONS or (parameter and parameter.metadata["file"]):
            texts = [text if text.lower() == "none" else _beside(path.parent, text) for text in texts]
        defaults[option.name] = texts if option.multiple else texts[0]
    return defaults


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from None


def _options(command: Any) -> dict[str, Any]:
    """A command's options by key. One scenario cannot name another."""
    flags = {flag: each for each in command.params for flag in each.opts if each.name != "scenario"}
    exact = {flag.strip("-").replace("-", "_"): each for flag, each in flags.items()}  # fields N and n differ
    return {key(flag): each for flag, each in flags.items()} | exact


def _policies(folder: Path, text: str, several: bool) -> list[str]:
    """Baselines' names as they are, and saved files in the scenario's folder."""
    names = text.split(",") if several and not (folder / text).is_file() else [text]
    names = [name.strip() for name in names]
    return [_beside(folder, name) if names_saved_file(name, folder) else name for name in names]


def _beside(folder: Path, name: str) -> str:
    return str(folder / Path(name).expanduser())


def _parameter_texts(parameter: Field, value: object, sweeps: bool) -> list[str]:
    if "field_type" in parameter.metadata and not parameter.metadata["scalar"]:
        is_deeper = depth(value) > max(depth(default_of(parameter)), 1)
        values = value if sweeps and is_deeper and isinstance(value, list) else [value]
        return [item if isinstance(item, str) else repr(item) for item in values]
    if parameter.metadata["scalar"] and isinstance(value, list) and depth(value) > 1:
        return [_text(item).replace(",", ";") for item in value]  # each inner list has a value for each user
    return _texts(value)


def _budget_texts(value: object) -> list[str]:
    """A table of budgets, or the flag's own NAME=VALUE."""
    if isinstance(value, dict):
        return [f"{name}={_text(limit)}" for name, limit in value.items()]
    return _texts(value)


def _texts(value: object) -> list[str]:
    """A value as the texts after its flag. A list of numbers is one text, and any other list is several."""
    if isinstance(value, list) and any(isinstance(item, list | str | dict) for item in value):
        return [_text(item) for item in value]
    return [_text(value)]


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ";".join(f"{name}:{_text(item)}" for name, item in value.items())
    return ",".join(map(_text, value)) if isinstance(value, list) else str(value)
