import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from validation import claims
from validation.claims import FAILS, HOLDS, OPEN, Range

AOI = ["aoi", "lower", "upper"]


def verdicts(data):
    on_link = {f"link {name}": claim for name, claim in claims.downlink_on_link(data).items()}
    judged = claims.downlink(data) | on_link | claims.uplink(data)
    return {name: claim.verdict for name, claim in judged.items()}


def test_the_page_is_what_the_data_generates():
    assert claims.PAGE.read_text("utf-8") == claims.page(claims.load()), "run python -m validation.claims"


# A claim; the table, rows and columns to scale, and the factor; the verdict that follows.
CHANGES = [
    ("at-will", "schemes", "series == 'after-nack'", AOI, 0.9, FAILS),
    ("at-will", "schemes", "series == 'after-nack'", ["lower"], 0.9, OPEN),
    ("at-will alike", "schemes", "series == 'after-nack' and snr_db == 28", AOI, 1.02, FAILS),
    ("at-will alike", "schemes", "series == 'at-will' and snr_db == 28", ["lower"], 0.98, OPEN),
    ("fixed", "schemes", "series == 'fixed-power'", AOI, 1e-3, FAILS),
    ("rounds", "rounds", "series == 'T = 3'", AOI, 3, FAILS),
    ("rounds alike", "rounds", "series == 'T = 3'", AOI, 0.9, FAILS),
    ("fading", "rounds", "snr_db == 26", ["round_shares_1"], 0.9, FAILS),
    ("limit", "limit", "snr_db > 0", ["most"], 1e9, OPEN),
    ("threshold", "thresholds", "snr_db > 0", ["share", "violations"], 0, HOLDS),
    ("threshold", "thresholds", "snr_db > 0", ["share"], 0.01, OPEN),
    ("pairing", "pairing", "series == 'paired' and snr_db == 26", AOI, 0.5, FAILS),
    ("pairing", "pairing", "series == 'paired' and snr_db == 14", AOI, 1.5, FAILS),
    ("pairing", "pairing", "series == 'serve all' and snr_db == 14", ["lower"], 0.5, OPEN),
    ("link at-will", "downlink_on_link", "series == 'after-nack'", AOI, 0.97, FAILS),
    ("link at-will alike", "downlink_on_link", "series == 'after-nack'", AOI, 1.02, FAILS),
    ("link fixed", "downlink_on_link", "series == 'fixed-power'", AOI, 0.4, FAILS),
    ("link fading", "downlink_on_link", "snr_db == 26", ["round_shares_1"], 0.9, FAILS),
    ("link limit", "downlink_on_link", "series == 'no retransmission'", AOI, 1.02, FAILS),
    ("link pairing", "downlink_on_link", "series == 'paired'", AOI, 1.1, FAILS),
    ("under 3", "access", "series == 'optimal'", AOI, 1.3, FAILS),
    ("under 3", "access", "series == 'optimal'", ["upper"], 1.3, OPEN),
    ("under 3", "access", "series == 'optimal'", ["sampling_error"], 1000, OPEN),
    ("state-dependent", "access", "series == 'state-dependent'", AOI, 0.8, FAILS),
    ("adaptive", "access", "series == 'adaptive'", AOI, 3, HOLDS),
    ("throughput", "access", "series == 'adaptive'", ["throughput"], 1.01, FAILS),
    ("zf NOMA", "beams", "series == 'zf NOMA'", ["throughput"], 0.75, HOLDS),
    ("zf OMA", "beams", "series == 'zf OMA'", ["throughput"], 0.88, OPEN),
    ("both OMA", "beams", "series == 'zf OMA'", ["throughput"], 0.7, HOLDS),
    ("beams AoI", "beams", "series == 'zf NOMA'", AOI, 0.9, FAILS),
    ("near 1.5", "access", "series == 'optimal'", AOI, 0.6, HOLDS),
    ("crowd 3", "crowds", "users == 15", ["throughput"], 1.2, HOLDS),
    ("crowd 5", "crowds", "users == 25", ["throughput"], 2.1, HOLDS),
]


@pytest.mark.parametrize(("claim", "name", "rows", "columns", "factor", "verdict"), CHANGES)
def test_a_verdict_follows_the_data(claim, name, rows, columns, factor, verdict):
    data = claims.load()
    assert verdicts(data)[claim] != verdict
    data[name].loc[data[name].eval(rows), columns] *= factor
    assert verdicts(data)[claim] == verdict


def test_every_claim_is_tried_on_changed_data():
    assert {change[0] for change in CHANGES} == set(verdicts(claims.load()))


def test_a_cost_at_the_highest_snr_refutes_the_limit():
    data = claims.load()
    data["limit"].loc[data["limit"].snr_db.idxmax(), ["least", "most"]] = 0.01
    assert verdicts(data)["limit"] == FAILS


triples = st.lists(st.integers(1, 50), min_size=3, max_size=3).map(sorted)


@settings(derandomize=True, deadline=None)
@given(triples, triples, st.integers(-60, 60))
def test_a_verdict_is_right_for_any_values_within_the_bounds(first, second, least):
    (low, value, high), (other_low, other, other_high) = first, second
    one, two = Range(low, high), Range(other_low, other_high)
    for found, truth in (one.minus(two), value - other), (one.percent_over(two), 100 * (value / other - 1)):
        assert found.within(least) in (OPEN, HOLDS if truth >= least else FAILS)


def test_the_uplinks_verdicts_on_the_link_follow_the_data():
    data = claims.load()
    before = {name: claim.verdict for name, claim in claims.uplink_on_link(data).items()}
    table = data["uplink_link"]
    table.loc[table.series.isin(["optimal", "max-budget"]), AOI] /= 10
    after = {name: claim.verdict for name, claim in claims.uplink_on_link(data).items()}
    assert [(before[name], after[name]) for name in ("under 3", "beams AoI")] == [(FAILS, HOLDS)] * 2
