"""The keys of every kind of saved file are those in keys.json.

Some keys come from names in the code: parameters, settings, result fields and the attributes of PyTorch
modules. A rename that fails this test changes the format, and needs a new version and a migration.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import noma_aoi as na
from tests.formats import cases

EXPECTED_KEYS = json.loads(Path(__file__).with_name("keys.json").read_text("utf-8"))
EXPORTED_NETWORKS = {
    "harq": cases.DOWNLINK.replace(age_cap=3),
    "model": cases.Sensor(age_cap=3),
    "sgf": cases.UPLINK.replace(age_cap=3),
}


def list_json_keys(document, prefix=""):
    """The path of each value in nested JSON objects, such as "result/lower"."""
    if not isinstance(document, dict) or not document:
        return [prefix.removesuffix("/")]
    return [path for key, value in document.items() for path in list_json_keys(value, f"{prefix}{key}/")]


def list_archive_keys(path):
    with np.load(path) as archive:
        header = json.loads(str(archive["header"]))
        return [key for key in archive if key != "header"] + list_json_keys(header, "header/")


def save_solution(name, path):
    """A loaded model writes its arrays back as they were read, so the "model" cases are solved again.

    The others are loaded, so that their optional arrays do not depend on the solver's choices.
    """
    net, options = cases.SOLUTIONS[name]
    if name.startswith("model"):
        na.solve(net, **options).save(path)
    else:
        na.load(cases.get_archive_path("solution", name)).save(path)
    return list_archive_keys(path)


def save_checkpoint(name, path):
    cases.write_checkpoint(name, path)
    return list_archive_keys(path)


def save_agent(name, path):
    net, options = cases.TRAINING_RUNS[name]
    na.learning.train(net, **options).save(path)
    return list_archive_keys(path)


def save_matrices(name, path):
    na.export(EXPORTED_NETWORKS[name], path)
    return list_archive_keys(path)


def save_sweep(name, path):
    net, parameter_name, values, calls = cases.SWEEPS[name]
    directory = path.with_suffix("")
    for options in calls:
        na.sweep(net, {parameter_name: values[:1]}, out=directory, workers=1, **options)
    documents = [json.loads(case_path.read_bytes()) for case_path in directory.glob("cases/*.json")]
    return [key for document in documents for key in list_json_keys(document)]


WRITERS = {
    "solution": save_solution,
    "checkpoint": save_checkpoint,
    "agent": save_agent,
    "matrices": save_matrices,
    "sweep": save_sweep,
}


@pytest.mark.parametrize("case_name", EXPECTED_KEYS)
def test_saved_file_has_the_expected_keys(case_name, tmp_path):
    kind, name = case_name.split("/")
    assert set(WRITERS[kind](name, tmp_path / "saved.npz")) == set(EXPECTED_KEYS[case_name])
