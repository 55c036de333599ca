"""Files that release 0.2.0 wrote give the results that it recorded for them. Never write them again."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import noma_aoi as na
from noma_aoi.learning.learner import Learner
from tests.formats import cases

EXPECTED = json.loads(cases.RESULTS_PATH.read_text("utf-8"))


def flatten_json(document, path=""):
    """The scalars of a JSON document, by path."""
    if not isinstance(document, dict | list):
        return {path: document}
    items = document.items() if isinstance(document, dict) else enumerate(document)
    return {leaf: value for key, item in items for leaf, value in flatten_json(item, f"{path}/{key}").items()}


def assert_json_close(actual, expected, **tolerances):
    """`actual` may have more keys, since a later release may add a parameter or a setting."""
    actual_values = flatten_json(actual)
    for path, value in flatten_json(expected).items():
        expected_value = pytest.approx(value, nan_ok=True, **tolerances) if type(value) is float else value
        assert actual_values[path] == expected_value, path


def read_arrays(path):
    with np.load(path) as archive:
        return {key: archive[key] for key in archive if key != "header"}


def read_rows(directory):
    return {path.name: json.loads(path.read_bytes())["row"] for path in directory.glob("cases/*.json")}


@pytest.mark.parametrize("name", cases.SOLUTIONS)
def test_solution_has_the_recorded_fields_actions_and_evaluation(name):
    solution = na.load(cases.get_archive_path("solution", name))
    actual, expected = cases.describe_solution(solution), dict(EXPECTED["solution"][name])
    actual_evaluation, expected_evaluation = actual.pop("evaluation"), expected.pop("evaluation")
    assert solution.net == cases.SOLUTIONS[name][0]
    assert actual["fields"] == expected["fields"]
    assert_json_close(actual, expected, rel=1e-6)
    if expected_evaluation["method"] == "simulated":  # the random draws are not part of the format
        low, high = expected_evaluation["interval"]
        assert actual_evaluation["aoi"] == pytest.approx(expected_evaluation["aoi"], abs=2 * (high - low))
    else:
        assert_json_close(actual_evaluation, expected_evaluation, rel=1e-6)


@pytest.mark.parametrize("name", cases.SOLUTIONS)
def test_solution_is_saved_again_with_identical_arrays(name, tmp_path):
    path = cases.get_archive_path("solution", name)
    na.load(path).save(tmp_path / "copy.npz")
    np.testing.assert_equal(read_arrays(tmp_path / "copy.npz"), read_arrays(path))


@pytest.mark.parametrize("name", cases.TRAINING_RUNS)
def test_agent_has_the_recorded_settings_and_actions(name):
    observe = cases.TRAINING_RUNS[name][1].get("observe")
    agent = na.load(cases.get_archive_path("agent", name), observe=observe)
    assert_json_close(cases.describe_agent(agent), EXPECTED["agent"][name], rel=1e-5)


@pytest.mark.parametrize("name", cases.CHECKPOINT_NAMES)
def test_checkpoint_resumes_from_its_saved_state(name, tmp_path, monkeypatch):
    """Training amplifies the processor's rounding, so the state is compared before the first round."""
    path = shutil.copy(cases.get_archive_path("checkpoint", name), tmp_path)
    saved = {
        key.removeprefix("run."): array for key, array in read_arrays(path).items() if key.startswith("run.")
    }
    (net, options), reports, restored, advance = cases.TRAINING_RUNS[name], [], {}, Learner.advance

    def record_first_state(learner):
        if not restored:
            restored.update({key: np.array(value.tolist()) for key, value in learner.state().items()})
        advance(learner)

    monkeypatch.setattr(Learner, "advance", record_first_state)
    agent = na.learning.train(net, checkpoint=path, progress=reports.append, **options)
    assert len(reports) == 1  # a run from the start reports both points
    assert agent.curve["steps"].tolist() == EXPECTED["checkpoint"][name]["steps"]
    np.testing.assert_equal(restored, saved)
    # An optimiser's moments are saved by the index of a parameter, so the order must be that of the file.
    assert [key for key in restored if ".network." in f".{key}"] == [
        key for key in saved if ".network." in f".{key}"
    ]


@pytest.mark.parametrize("name", cases.SWEEPS)
def test_sweep_is_drawn_as_recorded(name):
    actual = cases.describe_plot(cases.SWEEP_DIRECTORY / name, cases.SWEEPS[name][1])
    assert_json_close(actual, EXPECTED["sweep"][name], rel=1e-12)


@pytest.mark.parametrize("name", cases.SWEEPS)
def test_sweep_is_extended_without_loss(name, tmp_path):
    directory = shutil.copytree(cases.SWEEP_DIRECTORY / name, tmp_path / name)
    net, parameter_name, values, calls = cases.SWEEPS[name]
    old_rows, old_table = read_rows(directory), pd.read_csv(directory / "results.csv")
    new_value = values[-1] + 1
    added = na.sweep(net, {parameter_name: [new_value]}, out=directory, workers=1, **calls[0])
    table = pd.read_csv(directory / "results.csv")
    is_new = table[parameter_name] == new_value
    assert is_new.sum() == len(added) and table.aoi.notna().all()
    assert old_rows.items() <= read_rows(directory).items()
    pd.testing.assert_frame_equal(table.loc[~is_new, old_table.columns].reset_index(drop=True), old_table)


@pytest.mark.parametrize("name", cases.SWEEPS)
def test_repeated_sweep_has_the_same_case_files(name, tmp_path):
    """A case's file name is a hash of its labels, so a changed label would store the case twice."""
    net, parameter_name, values, calls = cases.SWEEPS[name]
    for options in calls:
        na.sweep(net, {parameter_name: values}, out=tmp_path, workers=1, **options)
    assert read_rows(tmp_path).keys() == read_rows(cases.SWEEP_DIRECTORY / name).keys()
