import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noma_aoi as na
from noma_aoi.core.columns import age_rows, merged_ages
from tests.model.models import Harvester

NET = na.HarqNetwork(snr_db=9, distances=(3, 1.5), power_levels=9)


def follower(table, rounds):
    """The policy that a reader of the table would build."""
    rows = {}
    for row in table.fillna(float("inf")).to_dict("records"):
        history = tuple(
            tuple(row[f"power_{back}_back_{user}"] for user in (1, 2)) for back in range(rounds - 1, 0, -1)
        )
        rows.setdefault(((row["round_1"], row["round_2"]), history), []).append(row)

    def policy(state):
        (row,) = [
            row
            for row in rows[state.rounds, state.history]
            if all(
                row[f"age_{user}"] <= age <= row[f"age_{user}_to"] for user, age in enumerate(state.ages, 1)
            )
        ]
        return (row["power_1"], row["power_2"]), (row["retransmit_1"], row["retransmit_2"])

    return policy


@pytest.mark.parametrize("changes", [{}, {"max_rounds": 3}, {"scheme": "after-nack"}, {"serve": "any"}])
def test_following_the_csv_file_is_following_the_policy(changes, tmp_path):
    best = na.solve(NET.replace(**changes))
    rows = na.write_policy_table(best, tmp_path / "policy.csv")
    table = pd.read_csv(tmp_path / "policy.csv")
    assert len(table) == rows == len(na.policy_table(best))
    followed = na.simulate(best.net, follower(table, best.net.max_rounds), 2000)
    assert followed.aoi == na.simulate(best.net, lambda state: best.policy(state), 2000).aoi


def test_a_policy_without_a_grid_is_listed_up_to_max_age():
    table = na.policy_table("max-weight", NET, max_age=5)
    assert (table.age_1.max(), table.age_1_to.max()) == (5, 4) and table.age_1_to[
        table.age_1 == 5
    ].isna().all()


def test_too_many_rows_are_refused_and_leave_no_file(tmp_path):
    with pytest.raises(na.TooLarge, match="max_age"):
        na.write_policy_table("max-weight", tmp_path / "policy.csv", NET, max_age=100_000)
    assert not list(tmp_path.iterdir())


def test_adjacent_ages_with_one_action_share_a_row():
    table = na.policy_table(lambda state: "send" if state.side and state.ages[0] > 3 else "wait", Harvester())
    rows = table[table.side == 1].fillna(0)
    assert rows[["age_1", "age_1_to", "action"]].to_numpy().tolist() == [[1, 3, "wait"], [4, 0, "send"]]


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.sets(st.integers(1, 6), min_size=1), min_size=1, max_size=3), st.integers(0, 1000))
def test_joined_rows_cover_each_cell_once_with_its_own_action(starts, seed):
    starts, rng = [np.array(sorted(each)) for each in starts], np.random.default_rng(seed)
    cells = age_rows(starts)
    actions = rng.choice(3, len(cells), p=[0.7, 0.2, 0.1])
    listed = (actions < 2) | (np.arange(len(cells)) == 0)  # a table may leave cells out
    kept, columns = merged_ages(starts, cells[listed], actions[listed])
    ranges = pd.DataFrame(columns).fillna(99).to_numpy(int)
    for cell, action, is_listed in zip(cells, actions, listed, strict=True):
        holds = ((ranges[:, ::2] <= cell) & (cell <= ranges[:, 1::2])).all(1)
        assert actions[listed][kept][holds].tolist() == ([action] if is_listed else [])
