import numpy as np
import pytest

import noma_aoi as na

HARQ = na.HarqNetwork(snr_db=12, distances=(3, 1.5, 2), power_levels=10)


@pytest.mark.parametrize("name", ["optimal", "fixed-power", "max-weight", "paired", "round-robin"])
def test_distributions_sum_to_one_give_the_mean_and_match_simulation(name):
    policy = na.solve(HARQ).policy if name == "optimal" else name
    found, ages = na.age_statistics(HARQ, policy), na.trace(HARQ, policy, 1_000_000, seed=2)
    assert found.distribution.sum(1) == pytest.approx(1, abs=1e-8)
    assert found.distribution @ np.arange(1, found.distribution.shape[1] + 1) == pytest.approx(found.mean)
    assert found.mean == pytest.approx(na.evaluate(HARQ, policy).per_user)
    for deadline in (0, 1, 2, 3, 6, 10_000):
        assert found.exceeds(deadline) == pytest.approx((ages > deadline).mean(0), abs=0.005)
    fresher = ages[1:] <= ages[:-1]
    assert found.peak == pytest.approx((ages[:-1] * fresher).sum(0) / fresher.sum(0), rel=0.01)


def test_the_deadline_objective_is_the_chance_of_exceeding_it():
    best = na.solve(HARQ.replace(deadline=4), 1e-6)
    assert best.per_user == pytest.approx(na.age_statistics(HARQ, best.policy).exceeds(4))
    assert best.aoi < na.age_statistics(HARQ, na.solve(HARQ).policy).exceeds(4).mean()


def test_a_random_policy_has_a_simulated_distribution():
    rng, net = np.random.default_rng(0), na.HarqNetwork(snr_db=12, distances=(1, 2), power_levels=5)
    found = na.age_statistics(net, lambda state: ((1, 4) if rng.random() < 0.5 else (2, 3), (0, 0)))
    assert found.method == "simulated"
    assert found.distribution[:, 0] == pytest.approx(1 / found.mean, rel=0.02)  # the ages are geometric
    assert found.peak == pytest.approx(found.mean, rel=0.02)


@pytest.mark.parametrize("age", ["reset", "generation", "hold"])
def test_simulated_uplink_peaks_match_the_exact_ones(age):
    net, rng = na.SgfNetwork(users=2, ladders=(1,), age=age), np.random.default_rng(0)
    exact, found = (na.age_statistics(net, p) for p in ("fixed:0.4", lambda state: 0.4 + 1e-9 * rng.random()))
    assert found.method == "simulated" and found.peak == pytest.approx(exact.peak, rel=0.02)
