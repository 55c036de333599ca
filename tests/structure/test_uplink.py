import matplotlib.pyplot as plt
import pytest

import noma_aoi as na
from noma_aoi import plots
from noma_aoi.structure.views import view_of

NET = na.SgfNetwork(users=3, period=4, ladders={(2,): 0.7, (1,): 0.3})
SLOTS = 20_000


@pytest.fixture(scope="module")
def best():
    return na.solve(NET, 1e-5)


def directions(found):
    return dict(zip(found.trends.against, found.trends.direction, strict=True))


def test_the_trends_of_a_known_rule(best):
    found = na.structure_of("load-matched", best, slots=SLOTS)
    assert directions(found) == {
        "age": "constant",
        "phase": "constant",
        "waiting": "falls",
        "levels": "rises",
    }
    rows = found.thresholds
    assert rows.probability.tolist() == pytest.approx((rows.levels / rows.waiting).clip(upper=1).tolist())
    assert found.is_threshold is None


def test_a_planted_dip_in_the_probability_is_found(best):
    found = na.structure_of(lambda state: 0.05 if state.ages[-1] == 6 else 0.2, best, slots=SLOTS)
    rows = found.violations.query("against == 'age'")
    assert directions(found)["age"] == "mixed"
    assert all(6 in (row.state.ages[-1], row.later_state.ages[-1]) for row in rows.itertuples())


def test_a_baseline_loses_in_its_states_what_it_loses_in_aoi(best):
    found, view = na.validate("adaptive", best), view_of("adaptive", best)
    visits = view.visits()
    assert visits.shares @ view.losses(visits)[1] == pytest.approx(found.aoi - best.aoi, rel=0.03)
    assert found.agreement < 0.5 and found.worst.optimal[0] == pytest.approx(
        best.policy(found.worst.state[0])
    )


@pytest.mark.parametrize(
    "changes", [{}, {"sees_levels": False}, {"age": "hold"}, {"users": 1}, {"age_cap": 5}]
)
def test_the_optimum_agrees_with_itself_and_is_mapped(changes):
    best = na.solve(NET.replace(**changes))
    found = na.validate(best, slots=SLOTS)
    assert (found.agreement, found.threshold_agreement) == (1, 1) and found.gap < 1e-6
    data = plots.data_of(plots.policy_map(best))
    plt.close("all")
    assert data.share.sum() > 0.02 and data.probability.between(0, 1).all()


def test_a_map_through_a_given_state_holds_the_actions_of_the_policy(best):
    data = plots.data_of(plots.policy_map(best, state=na.SgfState((1, 3, 3), 2, 2, (2,))))
    plt.close("all")
    expected = [
        best.policy(na.SgfState((1, x, y), 2, 2, (2,))) for x, y in zip(data.age_2, data.age_3, strict=True)
    ]
    assert data.probability.tolist() == pytest.approx(expected)


def test_a_policy_that_ignores_the_ages_is_mapped_over_the_number_waiting():
    data = plots.data_of(plots.policy_map("load-matched", NET))
    plt.close("all")
    assert len(data) == 6 and data.probability.tolist() == pytest.approx(
        (data.levels / data.waiting).clip(upper=1).tolist()
    )


def test_the_table_holds_one_row_for_each_visited_state(best):
    table, view = na.policy_table(best), view_of(best)
    visits = view.visits(SLOTS).take(slice(None, None, 25))
    for state in map(view.state, visits.sides, visits.ages):
        rows = table[(table.phase == state.phase) & (table.ladder_1 == state.ladders[0])]
        for user, age in enumerate(state.ages, 1):
            rows = rows[(rows[f"age_{user}"] <= age) & (rows[f"age_{user}_to"].fillna(age) >= age)]
        assert rows.probability.tolist() == pytest.approx([best.policy(state)])


def test_the_table_of_a_policy_that_ignores_the_ages_leaves_them_out():
    table = na.policy_table("state-dependent", NET)
    assert list(table) == ["phase", "ladder_1", "waiting", "probability"] and len(table) == 4 * 2 * 3
    assert (table.probability == 1 / table.waiting).all()
