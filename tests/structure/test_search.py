"""The search of reachable states behind verdicts, thresholds and maps."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, product

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import noma_aoi as na
from aoi_solvers.ages import reachable_set
from aoi_solvers.ages.controller import Controller
from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.iteration import ValueIteration
from aoi_solvers.ages.problem import Problem
from aoi_solvers.ages.refinement import Resources
from noma_aoi import plots
from noma_aoi.cli import app
from noma_aoi.model import lines
from noma_aoi.model.policies import TablePolicy
from noma_aoi.structure.views import view_of
from tests.model.models import Broadcast, Harvester

SLOTS = 2000
DOWNLINK = na.HarqNetwork(snr_db=8, distances=(1.5, 3))
SLOW_HARVESTER = Harvester(battery=10, harvest=0.05)
SLOW_HARVESTER_THRESHOLDS = [42, 36, 32, 30, 28, 26, 24, 22, 20, 12]  # from policy iteration


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@dataclass(frozen=True, kw_only=True)
class Acknowledged(na.Model):
    """The side state is "ok" exactly when the age is 1."""

    def start(self):
        return "ok"

    def actions(self, side):
        return ["wait", "send"]

    def outcomes(self, side, action):
        success = 0.5 * (action == "send")
        return [na.Outcome(success, "ok", [1]), na.Outcome(1 - success, "late", [0])]


@dataclass(frozen=True, kw_only=True)
class Alternating(na.Model):
    """The side state is the parity of the age."""

    def start(self):
        return 1

    def actions(self, parity):
        return ["wait", "send"]

    def outcomes(self, parity, action):
        success = 0.5 * (action == "send")
        return [na.Outcome(success, 1, [1], fresh=3), na.Outcome(1 - success, 1 - parity, [0])]


@dataclass(frozen=True, kw_only=True)
class RandomModel(na.Model):
    """Two actions with two outcomes each, drawn from `seed`."""

    seed: int = 0
    user_count: int = 1
    users = property(lambda self: self.user_count)

    def start(self):
        return 0

    def actions(self, side):
        return range(2)

    def outcomes(self, side, action):
        rng = np.random.default_rng([self.seed, side, action])
        for _ in range(2):
            success = rng.choice([0, 0, 0.5, 1, 1], self.users).tolist()
            yield na.Outcome(0.5, int(rng.integers(3)), success, rng.integers(1, 4, self.users).tolist())


def enumerate_reachable_states(model, max_age):
    """A search on the model's own methods, which does not use its tables."""
    queue = [(model.start(), (1,) * model.users)]
    reached = set(queue)
    list_outcomes = cache(
        lambda side: [item for action in model.actions(side) for item in model.outcomes(side, action)]
    )
    for side, ages in queue:
        for outcome in list_outcomes(side):
            options = [
                [min(fresh, max_age)] * (success > 0) + [min(age + 1, max_age)] * (success < 1)
                for age, success, fresh in zip(ages, outcome.success, outcome.fresh, strict=True)
            ]
            successors = {(outcome.side, next_ages) for next_ages in product(*options)} - reached
            reached |= successors
            queue += successors
    return reached


def make_table_policy(model, actions):
    """`actions` has an offset into each side state's actions, by side state and each user's age - 1."""
    compiled = model.system.model
    decisions = compiled.tables.choices.set_start[:-1, None] + actions.reshape(len(actions), -1)
    return TablePolicy(compiled, Controller(AgeGrid.full(actions.shape[1:]), decisions.astype(np.int32)))


@cache
def solve_placeholder():
    return na.solve(Broadcast(reliability=(0.5,)))


def solve_without_values(model):
    """A solution that recognises no ties."""
    shape = (model.system.model.tables.sides,) + (1,) * model.users
    return replace(solve_placeholder(), net=model, policy=make_table_policy(model, np.zeros(shape, int)))


@given(st.integers(0, 10**6), st.integers(1, 2), st.integers(0, 4))
def test_reachable_set_and_verdict_equal_brute_force(seed, user_count, flip_count):
    model, rng = RandomModel(seed=seed, user_count=user_count, age_cap=12), np.random.default_rng(seed)
    sides = model.system.model.sides
    actions = (np.indices((len(sides),) + (6,) * user_count).sum(0) > rng.integers(8)).astype(int)
    actions.flat[rng.integers(actions.size, size=flip_count)] ^= 1
    policy = make_table_policy(model, actions)
    structure = na.structure_of(policy, solve_without_values(model), slots=1000)

    reachable = view_of(policy).find_reachable_set(np.full(user_count, model.age_cap))
    expected_states = enumerate_reachable_states(model, model.age_cap)
    assert expected_states == {
        (sides[reachable.sides[index[0]]], tuple(index[1:] + 1)) for index in np.argwhere(reachable.mask)
    }
    expected_counts = []
    for user in range(user_count):
        actions_by_line = {}
        for side, ages in sorted(expected_states):
            action = actions[sides.index(side), *(min(age, 6) - 1 for age in ages)]
            actions_by_line.setdefault((side, *ages[:user], *ages[user + 1 :]), []).append(action)
        runs = ([action for action, _ in groupby(line)] for line in actions_by_line.values())
        expected_counts.append(sum(len(run) > len(set(run)) for run in runs))
    assert structure.trends.violations.tolist() == expected_counts
    assert structure.is_threshold == (not any(expected_counts)) and structure.coverage.is_complete


@pytest.mark.parametrize("changes", [{}, {"scheme": "after-nack"}, {"max_rounds": 3}])
def test_downlink_reachable_set_equals_search_of_explicit_matrices(changes):
    net = DOWNLINK.replace(power_levels=7, age_cap=5, serve="any", **changes)
    mdp, view = net.mdp(), view_of(lambda state: None, net)
    transitions, _ = mdp.to_pymdptoolbox()
    adjacency = (
        sum(matrix.toarray() * mdp.allowed[:, [action]] for action, matrix in enumerate(transitions)) > 0
    )
    sides, ages = map(np.array, zip(*map(view.locate, mdp.states), strict=True))
    expected = (sides // view.histories == 0) & (ages == 1).all(1)
    while (adjacency[expected].any(0) & ~expected).any():
        expected |= adjacency[expected].any(0)
    assert view.mark_reachable(sides, ages).tolist() == expected.tolist() and not expected.all()


def test_violation_on_unvisited_line_is_found():
    model = Broadcast(reliability=(0.9, 0.9))
    first_ages, second_ages = np.indices((40, 40))
    actions = 1 + (second_ages > first_ages)[None]
    best = solve_on_full_grid(model, [50, 50])
    assert na.structure_of(make_table_policy(model, actions), best, slots=SLOTS).verdict.endswith(
        "everywhere."
    )
    actions[0, 9, 34] = 1
    policy = make_table_policy(model, actions)
    structure = na.structure_of(policy, best, slots=SLOTS)
    assert structure.is_threshold is False and structure.coverage.is_complete
    assert structure.thresholds.ages[~structure.thresholds.holds].tolist() == [(None, 35), (10, None)]
    compared = na.validate(policy, best, slots=SLOTS)
    assert compared.thresholds.ages[~compared.thresholds.matches].isin([(None, 35)]).any()
    assert compared.threshold_coverage == pytest.approx(1)


def serve_oldest(state):
    return int(state.ages[1] > state.ages[0])


def test_verdict_on_function_states_its_max_ages_and_fraction(monkeypatch):
    best = na.solve(Broadcast(reliability=(0.9, 0.9)))
    structure = na.structure_of(serve_oldest, best, slots=SLOTS)
    assert structure.coverage.state_fraction == 1 and not structure.coverage.is_complete
    assert "in all reachable states with ages up to (16, 16)" in structure.verdict

    monkeypatch.setattr(lines, "MAX_POLICY_CALLS", 4 * 16)
    structure = na.structure_of(serve_oldest, best, slots=SLOTS)
    assert structure.coverage.state_fraction == 2 / 16 and "12.5% of the" in structure.verdict
    assert 0.8 < structure.coverage.time_fraction < 0.99
    assert 0.8 < na.validate(serve_oldest, best, slots=SLOTS).threshold_coverage < 0.99


def test_function_is_searched_in_rare_side_states_and_not_beyond_its_own():
    def policy(state):
        assert state.side < 10
        if state.side == 9:
            return "send"
        return "send" if state.side and state.ages[0] > 5 and (state.side, *state.ages) != (8, 12) else "wait"

    model = Harvester(battery=10, harvest=0.05)
    view = view_of(policy, model)
    assert view.visits(SLOTS).sides.max() < 8
    structure = na.structure_of(policy, model, slots=SLOTS)
    assert structure.thresholds.side[~structure.thresholds.holds].tolist() == [8]
    assert structure.coverage.state_fraction < 1


def test_unknown_reachability_is_reported(monkeypatch):
    monkeypatch.setattr(reachable_set, "MAX_ENTRY_COUNT", 10)
    best = na.solve(Broadcast(reliability=(0.9, 0.6)))
    structure = na.structure_of(best, slots=SLOTS)
    assert structure.coverage.is_complete and "too large to compute its reachable states" in structure.note
    structure = na.structure_of(serve_oldest, best, slots=SLOTS)
    assert structure.coverage.state_fraction is None and "in a sample of the states" in structure.verdict
    assert plots.policy_map(best).get_legend().get_texts()[-1].get_text() == "may include unreachable states"
    structure = na.structure_of("fixed-power", DOWNLINK, slots=SLOTS)
    assert structure.coverage.max_ages is None and "in the states of a simulated run" in structure.verdict


def test_downlink_violation_at_unvisited_age_is_found():
    def policy(state):
        return (5, 15), (state.rounds[0] == 1 and state.ages[0] > 2 and state.ages != (15, 14), False)

    structure = na.structure_of(policy, DOWNLINK, slots=SLOTS)
    violations = structure.violations.query("quantity == 'retransmit'")
    assert structure.is_threshold is False and {state.ages for state in violations.later_state} == {(15, 14)}
    assert not violations.share.any()


def test_uplink_coverage_is_that_of_the_run():
    net = na.SgfNetwork(users=3, period=4, ladders=(1,))
    short, long = (na.structure_of("load-matched", net, slots=slots).coverage for slots in (1000, 20_000))
    assert short.time_fraction < long.time_fraction < 1 and not long.is_complete


def test_side_state_that_fixes_the_age_has_no_threshold_and_one_cell():
    def policy(state):
        return "send" if state.ages[0] >= 4 or state == na.ModelState((1,), "late") else "wait"

    structure = na.structure_of(policy, Acknowledged(), slots=SLOTS)
    rows = structure.thresholds[["side", "min_age", "thresholds"]].values.tolist()
    assert structure.is_threshold and rows == [["ok", 1, ()], ["late", 2, (4,)]]
    data = plots.data_of(plots.policy_map(policy, Acknowledged(), fade=False))
    assert len(data) > 5 and ((data.side == "ok") == (data.age_1 == 1)).all()


def test_threshold_is_first_reachable_age_with_new_action():
    structure = na.structure_of(lambda s: "send" if s.ages[0] >= 6 else "wait", Alternating(), slots=SLOTS)
    assert structure.thresholds[["side", "thresholds"]].values.tolist() == [[0, (6,)], [1, (7,)]]


def test_map_omits_ages_that_two_users_cannot_have_together():
    class AlwaysServing(Broadcast):
        def actions(self, side):
            return range(2)

    data = plots.data_of(plots.policy_map(serve_oldest, AlwaysServing(reliability=(1, 1)), max_age=6))
    expected = {(1, age) for age in range(1, 7)} | {(age, 1) for age in range(1, 7)}
    assert set(zip(data.age_1, data.age_2, strict=True)) == expected


def test_map_without_reachable_cells_is_blank():
    class TwoModes(Acknowledged):
        users = 2

        def outcomes(self, side, action):
            return [na.Outcome(0.5, "ok", [1, 1]), na.Outcome(0.5, "late", [0, 0])]

    ax = plots.policy_map(
        lambda state: "send", TwoModes(), x="age_1", y="side", max_age=3, state=na.ModelState((1, 9), "ok")
    )
    assert plots.data_of(ax).empty
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["never reached"]


def test_downlink_map_shows_the_solved_policy():
    best, state = na.solve(DOWNLINK, 1e-2), na.HarqState((1, 1), (1, 1), ((5, 15),))
    data = plots.data_of(plots.policy_map(best, state=state, users=(1, 2), max_age=30))
    expected = [best.policy(replace(state, ages=ages)) for ages in zip(data.age_1, data.age_2, strict=True)]
    powers, retransmits = (data.filter(like=name).values.tolist() for name in ("power", "retransmit"))
    assert [(tuple(p), tuple(r)) for p, r in zip(powers, retransmits, strict=True)] == expected


@pytest.mark.parametrize("tol", [1e-2, 1e-3, 1e-7])
def test_threshold_ranges_contain_the_optimal_thresholds(tol):
    rows = na.structure_of(na.solve(SLOW_HARVESTER, tol), slots=SLOTS).thresholds[1:]
    for (earliest,), (latest,), expected in zip(
        rows.earliest, rows.latest, SLOW_HARVESTER_THRESHOLDS, strict=True
    ):
        assert earliest <= expected <= latest
    assert tol > 1e-7 or rows.earliest[3:].equals(rows.latest[3:])


def solve_on_full_grid(model, max_ages):
    """A solution whose double-precision values satisfy the Bellman equation on every age up to `max_ages`."""
    best = na.solve(model)
    compiled, grid = best.policy.model, AgeGrid.full(max_ages)
    problem = Problem(compiled.tables, compiled.age_costs, 1.0, Resources(1e9, np.inf))
    iteration = ValueIteration(problem, grid, np.zeros((compiled.tables.sides, grid.size)))
    for _ in range(10_000):
        lower, residual_span = iteration.sweep()
        if residual_span < 1e-11:
            break
    policy = TablePolicy(compiled, Controller(grid, iteration.decide(), iteration.values, problem.slopes))
    return replace(best, policy=policy, lower=lower, upper=lower + 1e-9)


def test_exact_values_give_single_ages_and_the_command_prints_every_row(tmp_path):
    best = solve_on_full_grid(SLOW_HARVESTER, [500])
    structure = na.structure_of(best, slots=SLOTS)
    rows, expected = structure.thresholds[1:], [(age,) for age in SLOW_HARVESTER_THRESHOLDS]
    assert rows.thresholds.tolist() == rows.earliest.tolist() == rows.latest.tolist() == expected
    assert structure.tie < 2e-9
    best.save(tmp_path / "best.npz")
    output = CliRunner().invoke(app, ["structure", str(tmp_path / "best.npz"), "--slots", "2000"]).stdout
    printed = [line.split()[-2] for line in output.splitlines() if "wait, then send" in line]
    assert printed == list(map(str, SLOW_HARVESTER_THRESHOLDS)) and "Earliest" not in output


def test_ranges_near_the_edge_of_an_exact_grid_contain_the_optimal_thresholds():
    model = Broadcast(reliability=(0.8, 0.5), weights=(1, 0.3))
    short, long = (na.structure_of(solve_on_full_grid(model, [age, age]), slots=SLOTS) for age in (30, 90))
    rows = short.thresholds.merge(long.thresholds, on=["user", "ages"], suffixes=("", "_long"))
    rows = rows[rows.actions == rows.actions_long]
    assert short.is_threshold and (rows.thresholds != rows.thresholds_long).any()
    assert ((rows.earliest <= rows.thresholds_long) & (rows.thresholds_long <= rows.latest)).all()
    assert (rows.earliest == rows.latest).mean() > 0.7
