"""The controller is rebuilt from its CSV files alone."""

import csv
from collections import defaultdict
from itertools import product
from math import inf, prod
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import coo_array, identity
from scipy.sparse.linalg import spsolve
from typer.testing import CliRunner

import noma_aoi as na
from noma_aoi.cli import app
from noma_aoi.core import controller_columns
from tests.controller.coarse_solutions import (
    UPLINK_PERIOD,
    UPLINK_USERS,
    create_downlink_solution,
    create_relay_solution,
    create_uplink_solution,
    list_outcomes,
)


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def compute_mean_age(start, list_transitions):
    """`list_transitions(state)` gives (probability, next state, each user's fresh age or None)."""
    indices, states, edges = {start: 0}, [start], []
    for state in states:
        for probability, target, fresh_ages in list_transitions(state):
            if probability > 0:
                if target not in indices:
                    indices[target] = len(states)
                    states.append(target)
                edges.append(
                    (indices[state], indices[target], probability, *(age or 0 for age in fresh_ages))
                )
    sources, targets, probabilities, *fresh_by_user = map(np.array, zip(*edges, strict=True))

    def build_system(weights):
        return identity(len(states)) - coo_array((weights, (targets, sources)), (len(states),) * 2)

    balance = build_system(probabilities).tolil()
    balance[0] = 1
    flows = spsolve(balance.tocsc(), np.eye(1, len(states))[0])[sources] * probabilities
    means = []
    for fresh in fresh_by_user:
        added = np.bincount(targets, flows * np.maximum(fresh, 1), len(states))
        means.append(spsolve(build_system(probabilities * (fresh == 0)).tocsc(), added).sum())
    return np.mean(means)


class CsvController:
    """For two users."""

    def __init__(self):
        self.action_rows, self.table_ages, self.moves = read_rows("actions.csv"), {}, defaultdict(list)
        for row in read_rows("counters.csv"):
            key = int(row["user"]), int(row["clock_phase"]), int(row["counter"])
            fresh_age = int(row["fresh_age"]) if row["delivered"] == "1" else None
            self.table_ages[key] = int(row["table_age"])
            self.moves[*key, fresh_age].append((int(row["next_counter"]), float(row["probability"])))
        self.phase_count = 1 + max(phase for _, phase, _ in self.table_ages)

    def find_actions(self, side_columns, phase, counters):
        ages = {user: self.table_ages[user, phase, counter] for user, counter in enumerate(counters, 1)}
        rows = [
            row
            for row in self.action_rows
            if side_columns.items() <= row.items()
            and row["clock_phase"] in ("", str(phase))
            and all(
                int(row[f"age_{u}"]) <= age <= float(row[f"age_{u}_to"] or inf) for u, age in ages.items()
            )
        ]
        assert sum(float(row["probability"]) for row in rows) == pytest.approx(1)
        return rows

    def list_moves(self, phase, counters, fresh_ages):
        by_user = [self.moves[user + 1, phase, counters[user], fresh_ages[user]] for user in range(2)]
        for moves in product(*by_user):
            next_counters, probabilities = zip(*moves, strict=True)
            yield prod(probabilities), (phase + 1) % self.phase_count, next_counters


@pytest.mark.parametrize("kind", ["counters", "lotteries"])
def test_csv_files_reproduce_upper(kind):
    best = create_relay_solution(kind)
    na.write_controller_tables(best, "actions.csv", "counters.csv")
    controller = CsvController()

    def list_transitions(state):
        channel, phase, counters = state
        side_columns = {"side_probability": {"=good": "'=good", "bad": "bad"}[channel]}
        for row in controller.find_actions(side_columns, phase, counters):
            action = {"'-first": "-first", "second": "second"}[row["action"]]
            for probability, next_channel, delivered_user, age in list_outcomes(channel, action):
                fresh_ages = [age if user == delivered_user else None for user in range(2)]
                for move_probability, *memory in controller.list_moves(phase, counters, fresh_ages):
                    total = float(row["probability"]) * probability * move_probability
                    yield total, (next_channel, *memory), fresh_ages

    assert compute_mean_age(("=good", 0, (0, 0)), list_transitions) == pytest.approx(best.upper, rel=1e-7)


def test_downlink_csv_files_reproduce_upper():
    best = create_downlink_solution()
    na.write_controller_tables(best, "actions.csv", "counters.csv")
    controller, model = CsvController(), best.policy.model
    outcomes = model.tables.outcomes  # only for the channel: each user's probability of success

    def list_transitions(state):
        rounds, last_powers, phase, counters = state
        side_columns = {f"round_{user + 1}": str(rounds[user]) for user in range(2)}
        side_columns |= {f"power_1_back_{user + 1}": str(last_powers[user]) for user in range(2)}
        (row,) = controller.find_actions(side_columns, phase, counters)
        powers = int(row["power_1"]), int(row["power_2"])
        repeats = row["retransmit_1"] == "1", row["retransmit_2"] == "1"
        side = model.locate(na.HarqState((9, 9), rounds, (last_powers,)))[0]
        success = outcomes.success[model.state_action(na.HarqAction(powers, repeats), side, (9, 9))]
        next_rounds = tuple(count + 1 if repeat else 1 for count, repeat in zip(rounds, repeats, strict=True))
        for delivered in product((True, False), repeat=2):
            probability = np.where(delivered, success, 1 - success).prod()
            fresh_ages = [next_rounds[user] if delivered[user] else None for user in range(2)]
            for move_probability, *memory in controller.list_moves(phase, counters, fresh_ages):
                yield probability * move_probability, (next_rounds, powers, *memory), fresh_ages

    start = model.state(0, 0, (1, 1))
    mean_age = compute_mean_age((start.rounds, start.history[0], 0, (0, 0)), list_transitions)
    assert mean_age == pytest.approx(best.upper, rel=1e-7)


def test_uplink_csv_files_reproduce_upper():
    best, users, moves = create_uplink_solution(), range(UPLINK_USERS), defaultdict(list)
    na.write_controller_tables(best, "actions.csv", "counters.csv")
    access_probabilities = {
        (int(row["phase"]), *(int(row[f"counter_{user + 1}"]) for user in users)): float(row["probability"])
        for row in read_rows("actions.csv")
    }
    for row in read_rows("counters.csv"):
        key = row["event"], int(row["phase"]), int(row["counter"])
        moves[key].append((int(row["next_counter"]), float(row["probability"])))

    def list_moves(phase, counter, is_delivered):
        for middle, first in moves["delivery", phase, counter] if is_delivered else [(counter, 1)]:
            at_end = moves["period_end", phase, middle] if phase == UPLINK_PERIOD - 1 else [(middle, 1)]
            yield from ((last, first * second) for last, second in at_end)

    def list_transitions(state):
        phase, waiting, counters = state
        p = access_probabilities[phase, *sorted(counters)] if waiting else 0
        success = p * (1 - p) ** max(len(waiting) - 1, 0)
        next_phase = (phase + 1) % UPLINK_PERIOD
        for winner, probability in [
            *((user, success) for user in waiting),
            (None, 1 - len(waiting) * success),
        ]:
            next_waiting = waiting - {winner} if next_phase else frozenset(users)
            for chosen in product(*(list_moves(phase, counters[user], user == winner) for user in users)):
                next_counters, probabilities = zip(*chosen, strict=True)
                fresh_ages = [1 if user == winner else None for user in users]
                yield probability * prod(probabilities), (next_phase, next_waiting, next_counters), fresh_ages

    start = 0, frozenset(users), (0,) * UPLINK_USERS
    assert compute_mean_age(start, list_transitions) == pytest.approx(best.upper, rel=1e-7)


def test_table_command_writes_controller_and_says_when_table_is_not_certified():
    best = create_relay_solution("lotteries")
    best.save("best.npz")
    na.write_controller_tables(best, "actions.csv", "counters.csv")
    plain = CliRunner().invoke(app, "table best.npz --out a.csv".split(), catch_exceptions=False)
    assert "--counters" in plain.stderr
    for _ in range(2):  # the second call replaces both files
        CliRunner().invoke(app, "table best.npz --out a.csv --counters c.csv".split(), catch_exceptions=False)
    assert (read_rows("a.csv"), read_rows("c.csv")) == (read_rows("actions.csv"), read_rows("counters.csv"))


def test_refused_export_leaves_files_unchanged(monkeypatch):
    best = create_relay_solution("counters")
    Path("notes.csv").write_text("mine")
    with pytest.raises(na.InputError, match="not a controller's table of counters"):
        na.write_controller_tables(best, "actions.csv", "notes.csv")
    with pytest.raises(na.InputError, match="need two files"):
        na.write_controller_tables(best, "actions.csv", "./actions.csv")
    with pytest.raises(na.InputError, match="has no counters"):
        na.write_controller_tables(best.net.system.baseline("max-weight"), "actions.csv", "counters.csv")
    monkeypatch.setattr(controller_columns, "MAX_ROWS", 30)  # enough for the actions, but not the counters
    with pytest.raises(na.TooLarge, match="over the limit of 30"):
        na.write_controller_tables(best, "actions.csv", "counters.csv")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("notes.csv", "mine")]
