import dataclasses

import numpy as np
import pytest

import noma_aoi as na


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"snr_db": float("nan")}, "snr_db must be a finite number"),
        ({"snr_db": None}, "snr_db must be a finite number"),
        ({"distances": (1, -2)}, "distances must be above 0"),
        ({"distances": ()}, "at least one value"),
        ({"distances": range(1, 7)}, "at least 21"),
        ({"weights": (1, 2)}, "2 values, but the number of users is 4"),
        ({"weights": (0, 0, 0, 0)}, "all 0"),
        ({"scheme": "after-nak"}, "Did you mean 'after-nack'"),
        ({"max_rounds": 1.5}, "whole number"),
        ({"age_cap": 2}, "at least max_rounds"),
        ({"age_cap": 9, "deadline": 4}, "only one"),
        ({"penalty": (1, 2)}, "penalty_slope"),
        ({"penalty": (1, 3, 2), "penalty_slope": 1}, "at age 3"),
    ],
    ids=str,
)
def test_bad_parameters_are_named(changes, cause):
    with pytest.raises(na.InputError, match=cause):
        na.HarqNetwork(**{"snr_db": 10} | changes)


@pytest.mark.parametrize(
    "options", [{"tol": 0}, {"tol": float("nan")}, {"discount": 1}, {"effort": -1}], ids=str
)
def test_bad_options_are_named(options):
    with pytest.raises(na.InputError, match=next(iter(options))):
        na.solve(na.HarqNetwork(snr_db=10), **options)


def test_networks_are_frozen_and_equal_however_they_were_typed():
    net = na.HarqNetwork(snr_db=np.int64(10), distances=np.array([1, 2]), scheme="After_NACK")
    assert {net} == {
        na.HarqNetwork.from_parameters({"snr_db": "10", "distances": "1, 2", "scheme": "after-nack"})
    }
    with pytest.raises(dataclasses.FrozenInstanceError):
        net.snr_db = 12
