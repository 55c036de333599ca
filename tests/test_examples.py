"""The examples in public docstrings run, and print what they show."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

import aoi_solvers
import noma_aoi as na

MODULES = sorted(
    ".".join(path.relative_to(folder.parent).with_suffix("").parts)
    for folder in (Path(package.__file__).parent for package in (aoi_solvers, na))
    for path in folder.rglob("*.py")
    if ">>> " in path.read_text("utf-8")
)


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testmod(import_module(name))
    assert result.attempted and not result.failed


@pytest.mark.parametrize("network", [na.HarqNetwork, na.SgfNetwork, na.Model])
def test_help_shows_every_parameter(network):
    described = {
        name.strip()
        for line in network.__doc__.splitlines()
        if " : " in line
        for name in line.split(" : ")[0].split(",")
    }
    assert {each.name for each in network.declared()} <= described
