"""Judges both papers' claims on the figures' data, and writes docs/results/claims.md.

python -m validation.claims
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import figures
from figures.drawing import DEFAULT_READING, ratio
from figures.harq_limit import LOSS
from figures.harq_link import JOINT
from figures.uplink_table2 import PAPER, gains
from noma_aoi.core.writing import atomic

PAGE = Path(__file__).parents[1] / "docs" / "results" / "claims.md"
TABLES = (
    "schemes",
    "rounds",
    "pairing",
    "limit",
    "thresholds",
    "downlink_on_link",
    "access",
    "beams",
    "crowds",
    "uplink_link",
)
HOLDS, FAILS, OPEN = "holds", "fails", "cannot be judged"
LOW_DB, HIGH_DB = 16, 24
ALIKE = 1.0  # percent
LEEWAY = 0.2  # around a figure that the paper gives
RARE = 1e-3  # share of time
SIGMAS = 2
BEAM_GAIN = 31.82  # percent

Data = Mapping[str, pd.DataFrame]


class Claim(NamedTuple):
    text: str
    figure: str
    verdict: str
    rule: str


class Range(NamedTuple):
    """Where a true value lies."""

    low: float
    high: float

    def minus(self, other: "Range") -> "Range":
        return Range(self.low - other.high, self.high - other.low)

    def percent_over(self, other: "Range") -> "Range":
        return Range(100 * (self.low / other.high - 1), 100 * (self.high / other.low - 1))

    def within(self, least: float = -float("inf"), most: float = float("inf")) -> str:
        return decide(least <= self.low and self.high <= most, self.high < least or self.low > most)

    def text(self, digits: int = 2) -> str:
        return " to ".join(dict.fromkeys(f"{end:z,.{digits}f}" for end in self))


def decide(proven: bool, refuted: bool) -> str:
    return HOLDS if proven else FAILS if refuted else OPEN


def load(folder: Path = figures.HOME) -> dict[str, pd.DataFrame]:
    return {name: figures.read(name, folder) for name in TABLES}


# The downlink


def downlink(data: Data) -> dict[str, Claim]:
    nack, fixed = (ratio(data["schemes"], name, "at-will") for name in ("after-nack", "fixed-power"))
    two = ratio(data["rounds"], "T = 2", "T = 3")
    return {
        "at-will": _worse_at_low("At-will beats after-nack at low SNR", "After-nack", nack),
        "at-will alike": _alike_at_high("At-will equals after-nack at high SNR", nack),
        "fixed": _worse_at_low("At-will beats fixed power at low SNR", "Fixed power", fixed),
        "rounds": _worse_at_low("Three rounds beat two at low SNR", "A limit of two", two),
        "rounds alike": _alike_at_high("Three rounds equal two at high SNR", two),
        "fading": _fading(data["rounds"].query(f"series == 'T = 3' and snr_db >= {LOW_DB}"), "three"),
        "limit": _limit(data["limit"]),
        "threshold": _threshold(data["thresholds"]),
        "pairing": _pairing(ratio(data["pairing"], "paired", "serve all")),
    }


def downlink_on_link(data: Data) -> dict[str, Claim]:
    """The claims that two rounds can test, for the policies of joint decoding as simulated on the link."""
    table = data["downlink_on_link"]
    nack, fixed, once, paired = (
        ratio(table, name, JOINT) for name in ("after-nack", "fixed-power", "no retransmission", "paired")
    )
    texts = {name: claim.text for name, claim in downlink(data).items()}
    return {
        "at-will": _worse_at_low(texts["at-will"], "After-nack", nack),
        "at-will alike": _alike_at_high(texts["at-will alike"], nack),
        "fixed": _worse_at_low(texts["fixed"], "Fixed power", fixed),
        "fading": _fading(table[(table.series == JOINT) & (table.snr_db >= LOW_DB)], "two"),
        "limit": _alike_at_high(f"{texts['limit']}, read as: sending only new ones is as good", once),
        "pairing": _pairing(paired),
    }


def _decibels(snrs: Iterable[float]) -> str:
    return ", ".join(f"{snr:g}" for snr in snrs) + " dB"


def _last_run(snrs: pd.Series, passes: pd.Series) -> pd.Series:
    """The SNRs above every one that does not pass."""
    return snrs[snrs > snrs[~passes].max()] if not passes.all() else snrs


def _worse_at_low(text: str, rival: str, extra: pd.DataFrame) -> Claim:
    low = extra[extra.snr_db <= LOW_DB]
    worst, unproven = low.loc[low.lower.idxmax()], low.snr_db[low.lower <= 0]
    size = Range(worst.lower, worst.upper).text(1 if worst.lower < 100 else 0)
    figure = f"{rival} costs the most at {worst.snr_db:g} dB: {size}% more AoI"
    if len(unproven):
        figure += f". No loss is proven at {_decibels(unproven)}"
    rule = f"The rival loses over {ALIKE:g}% at some low SNR"
    return Claim(text, figure, decide((low.lower > ALIKE).any(), (low.upper <= ALIKE).all()), rule)


def _alike_at_high(text: str, extra: pd.DataFrame) -> Claim:
    high, alike = extra[extra.snr_db >= HIGH_DB], _last_run(extra.snr_db, extra.upper <= ALIKE)
    figure = f"They differ by at most {high.upper.max():.2f}% at high SNR"
    if len(alike):
        figure += f", and by at most {ALIKE:g}% from {alike.min():g} dB"
    verdict = Range(high.lower.max(), high.upper.max()).within(most=ALIKE)
    return Claim(text, figure, verdict, f"Within {ALIKE:g}% at every high SNR")


def _fading(rows: pd.DataFrame, rounds: str) -> Claim:
    shares = 1 - rows.set_index("snr_db").round_shares_1
    fades = (shares.diff().dropna() <= RARE).all() and shares.iloc[-1] < shares.iloc[0] / 2
    listed = ", ".join(f"{share:.1%} at {snr:g} dB" for snr, share in shares.iloc[:5:2].items())
    return Claim(
        f"Retransmissions fade above {LOW_DB} dB",
        f"With {rounds} rounds, their share is {listed}",
        decide(fades, not fades),
        f"The solved policy's share at least halves, and never rises by over {RARE:.1%}",
    )


def _limit(checks: pd.DataFrame) -> Claim:
    free, costly = _last_run(checks.snr_db, checks.most <= LOSS), checks.snr_db[checks.least > LOSS]
    parts = [f"over {LOSS:.1%} at {costly.max():.2f} dB"] * (not costly.empty)
    parts += [f"at most {LOSS:.1%} from {free.min():.2f} to {free.max():g} dB"] * (not free.empty)
    return Claim(
        "Past some SNR only new packets are sent",
        f"Forbidding retransmission costs {', and '.join(parts) or 'an unknown amount'}",
        decide(not free.empty, costly.max() == checks.snr_db.max()),
        f"Forbidding it costs at most {LOSS:.1%} at every SNR tried from some point on. "
        "A rare retransmission may still be optimal there",
    )


def _threshold(rows: pd.DataFrame) -> Claim:
    broken, clean = rows[rows.violations > 0], rows.snr_db[rows.violations == 0]
    most = f"{rows.share.max():.1%} of the time ({rows.snr_db[rows.share.idxmax()]:g} dB)"
    parts = [f"Broken at {_decibels(broken.snr_db)}, for up to {most}"] * (not broken.empty)
    parts += [f"No violation in a run at {_decibels(clean)}"] * (not clean.empty)
    return Claim(
        "Retransmission has a threshold structure, read as a threshold in each user's age",
        ". ".join(parts),
        decide(broken.empty, (broken.share > RARE).any()),
        f"No violation is found; it fails if they take over {RARE:.1%} of the time at some SNR. "
        "These are [estimates](../how-to/structure.md#how-states-are-judged). "
        "A threshold in SNR is the claim above",
    )


def _pairing(extra: pd.DataFrame) -> Claim:
    low, high = extra[extra.snr_db <= LOW_DB], extra[extra.snr_db >= HIGH_DB]
    ahead, behind = extra.snr_db[extra.upper < 0], extra.snr_db[extra.lower > 0]
    parts = [f"ahead up to {ahead.max():g} dB"] * (not ahead.empty)
    parts += [f"behind from {behind.min():g} dB"] * (not behind.empty)
    return Claim(
        "Pairing helps at low SNR only",
        f"Pairing is {', and '.join(parts) or 'within the bounds of the optimum'}",
        decide(
            (low.upper < 0).all() and (high.lower > 0).all(), (low.lower > 0).any() or (high.upper < 0).any()
        ),
        "Ahead of the optimum that serves everyone at every low SNR, and behind it at every high one",
    )


# The uplink


def uplink(data: Data, reading: str = DEFAULT_READING) -> dict[str, Claim]:
    """The claims under one `reading`: a query that picks an age definition and a target rate."""
    access, beams = (data[name].query(reading).set_index("series") for name in ("access", "beams"))
    optimum, near = _aoi(access.loc["optimal"]), 1.5 * (1 + LEEWAY)
    crowds = gains(data["crowds"]).query(reading)
    saved = _aoi(beams.loc["zf NOMA"]).minus(optimum)
    return {
        **_access_claims(access),
        "zf NOMA": _beam_gain(beams, "NOMA", "NOMA", "both with NOMA"),
        "zf OMA": _beam_gain(beams, "NOMA", "OMA", "which alone has `max_levels=1`"),
        "both OMA": _beam_gain(beams, "OMA", "OMA", "both with `max_levels=1`"),
        "beams AoI": Claim(
            "Better beams lower the AoI",
            f"{saved.text()} slots",
            saved.within(least=0),
            "The optimum is lower with `max-budget` beams than with zero-forcing",
        ),
        "near 1.5": Claim(
            "With learned beams the AoI is near 1.5",
            optimum.text(),
            optimum.within(most=near),
            f"The optimum with `max-budget` beams is at most {near:g}. "
            "Under `reset` and `generation`, no beams can take it below 2",
        ),
        **{f"crowd {k}": _crowd(crowds[crowds.grant_users == k], k) for k in PAPER},
    }


def _access_claims(access: pd.DataFrame) -> dict[str, Claim]:
    optimum = _aoi(access.loc["optimal"])
    return {
        "under 3": Claim(
            "The learner's AoI is under 3", optimum.text(), optimum.within(most=3), "The optimum is at most 3"
        ),
        "state-dependent": _lead(access, "state-dependent", 3),
        "adaptive": _lead(access, "adaptive", 5),
        "throughput": _more_throughput(access),
    }


def uplink_on_link(data: Data) -> dict[str, Claim]:
    """The claims that the link's optimum can judge, under the names that `uplink` gives them."""
    parts = {part: rows.set_index("series") for part, rows in data["uplink_link"].groupby("part")}
    saved = _aoi(parts["beams"].loc["zf"]).minus(_aoi(parts["beams"].loc["max-budget"]))
    beams = uplink(data)["beams AoI"]._replace(figure=f"{saved.text()} slots", verdict=saved.within(least=0))
    crowds = {f"crowd {k}": _crowd(rows, k) for k, rows in parts["crowds"].groupby("grant_users")}
    return {**_access_claims(parts["access"]), "beams AoI": beams, **crowds}


def _uplink_survivors(data: Data) -> str:
    on_link = uplink_on_link(data)
    rows = [
        (f"U{number}", claim.text, claim.verdict, on_link[name].figure, f"**{on_link[name].verdict}**")
        for number, (name, claim) in enumerate(uplink(data).items(), 1)
        if name in on_link
    ]
    return _table(["", "Claim", "In the paper's model", "Our figure on the link", "On the link"], rows)


def _sampled(low: float, high: float, row: Any) -> Range:
    return Range(low * (1 - SIGMAS * row.sampling_error), high * (1 + SIGMAS * row.sampling_error))


def _aoi(row: Any) -> Range:
    return _sampled(row.lower, row.upper, row)


def _throughput(row: Any) -> Range:
    return _sampled(row.throughput, row.throughput, row)


def _lead(access: pd.DataFrame, baseline: str, slots: float) -> Claim:
    lead, least = _aoi(access.loc[baseline]).minus(_aoi(access.loc["optimal"])), slots * (1 - LEEWAY)
    return Claim(
        f"It is {slots} slots better than {baseline}",
        f"{lead.text()} slots",
        lead.within(least=least),
        f"The optimum leads by at least {least:g}",
    )


def _more_throughput(access: pd.DataFrame) -> Claim:
    best, others = access.loc["optimal"], access.loc[["adaptive", "state-dependent"]]
    more = 100 * (best.throughput / others.throughput - 1)
    agreement = more * (others.aoi - best.aoi)
    return Claim(
        "Lower AoI brings more throughput",
        " and ".join(f"{percent:+.2g}%" for percent in more),
        decide((agreement > 0).all(), (agreement < 0).any()),
        "The solved policy has more throughput than adaptive and state-dependent, where it has less AoI. "
        "All three use the same draws",
    )


def _beam_gain(beams: pd.DataFrame, ours: str, theirs: str, setting: str) -> Claim:
    best, least = beams.loc[f"max-budget {ours}"], BEAM_GAIN * (1 - LEEWAY)
    upper_bound = best.target_rate * (best.served + best.users / best.period)
    gain = _sampled(best.throughput, upper_bound, best).percent_over(_throughput(beams.loc[f"zf {theirs}"]))
    return Claim(
        f"Learned beams gain {BEAM_GAIN}% in throughput over zero-forcing, {setting}",
        f"{gain.text(1)}%",
        gain.within(least=least),
        f"The best possible gain is at least {least:.1f}%",
    )


def _crowd(rows: pd.DataFrame, grant_users: int) -> Claim:
    gain = _throughput(rows.iloc[-1]).percent_over(_throughput(rows.iloc[0]))
    claimed = PAPER[grant_users][-1]
    least, most = claimed * (1 - LEEWAY), claimed * (1 + LEEWAY)
    return Claim(
        f"Throughput rises {claimed:.0f}% from K to 5K users, at K = {grant_users}",
        f"{gain.text(0)}%",
        gain.within(least, most),
        f"The AoI-optimal policy's rises by {least:.0f} to {most:.0f}%",
    )


# The page


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def _verdicts(claims: Mapping[str, Claim], letter: str) -> str:
    rows = [
        (f"{letter}{number}", claim.text, claim.figure, f"**{claim.verdict}**", claim.rule)
        for number, claim in enumerate(claims.values(), 1)
    ]
    return _table(["", "Claim", "Our figure", "Verdict", "It holds if"], rows)


def _readings(data: Data) -> str:
    exact, parts = data["access"].dropna(subset="age"), []
    rates = exact.target_rate.unique()
    for age in exact.age.unique():
        columns = [uplink(data, f"age == '{age}' and target_rate == {rate}").values() for rate in rates]
        rows = [
            [f"U{number}", *(f"**{claim.verdict}**: {claim.figure}" for claim in claims)]
            for number, claims in enumerate(zip(*columns, strict=True), 1)
        ]
        parts.append(_table([f'`age="{age}"`', *(f"Target rate {rate:g}" for rate in rates)], rows))
    return "\n\n".join(parts)


def _serving(table: pd.DataFrame) -> str:
    table = table[table.snr_db % 4 == 2]
    rows = [
        [f"`{name}`".replace("serve all", 'serve="all"').replace("serve any", 'serve="any"')]
        + [Range(row.lower, row.upper).text(3) for row in table[table.series == name].itertuples()]
        for name in ("serve all", "paired", "serve any")
    ]
    return _table(["AoI", *(f"{snr:g} dB" for snr in table.snr_db.unique())], rows)


def _link_verdicts(data: Data) -> str:
    """Under the numbers that the claims have in the model."""
    numbers = {name: f"D{number}" for number, name in enumerate(downlink(data), 1)}
    rows = [
        (numbers[name], claim.text, claim.figure, f"**{claim.verdict}**", claim.rule)
        for name, claim in downlink_on_link(data).items()
    ]
    return _table(["", "Claim", "On the link", "Verdict", "It holds if"], rows)


def _learners(data: Data) -> str:
    def finals(table: pd.DataFrame) -> pd.DataFrame:
        last = table[table.steps == table.groupby("series").steps.transform("max")]
        return last.groupby("series", sort=False)[["steps", "aoi", "throughput"]].mean()

    beams = data["beams"].query(DEFAULT_READING).set_index("series")
    learned = pd.concat([finals(data["access"]), finals(data["beams"]).rename({"learned": "Hierarchical"})])
    rows = [(name, f"{row.steps:,.0f}", row) for name, row in learned.iterrows()]
    rows += [(f"Optimal access, {name}", "", row) for name, row in beams.iterrows()]
    table = _table(
        ["", "Training steps", "AoI", "Throughput (bit/s/Hz)"],
        [(name, steps, f"{row.aoi:.2f}", f"{row.throughput:.2f}") for name, steps, row in rows],
    )
    gain = learned.throughput["Hierarchical"] / beams.throughput["zf NOMA"] - 1
    side = "more" if gain > 0 else "less"
    return f"{table}\n\nOur learned beams give {abs(gain):.1%} {side} throughput than zero-forcing."


def _growth(crowds: pd.DataFrame) -> str:
    rows, ours = [], gains(crowds).query(DEFAULT_READING)
    for k, each in ours.groupby("grant_users"):
        places = each.users // k - 1
        rows += [
            [f"K = {k}", *(f"{row.throughput:.2f} ({row.gain:+z.1f}%)" for row in each.itertuples())],
            [f"K = {k}, the paper's gain", *(f"{PAPER[k][place]:+.1f}%" for place in places)],
        ]
    return _table(["Grant-free users", *(f"{place + 1}K".removeprefix("1") for place in places)], rows)


def page(data: Data) -> str:
    beams, crowds = (data[name].query(DEFAULT_READING).set_index("series") for name in ("beams", "crowds"))
    levels = beams.levels["max-budget NOMA"] / beams.levels["zf NOMA"] - 1
    served = crowds.query("grant_users == 5").served.mean() / 5
    return f"""\
# The papers' claims

This page tests what the two papers say about the Age of Information (AoI) against the exact optimum. The
pages on the [downlink](../models/downlink.md) and the [uplink](../models/uplink.md) define their terms.
`python -m validation.claims` writes it from the data of the [figures](figures.md), so do not edit it.

A claim **holds** if its rule is met over the whole of our range, **fails** if it is met nowhere in it, and
otherwise **cannot be judged**. A range spans the proven bounds on the optimum. The rules' margins are ours.
A verdict is about the model as we read it: neither paper gives all its parameters.

## HARQ downlink

The network has the paper's four users, with equal weights. A low signal-to-noise ratio (SNR) is up to
{LOW_DB} dB, the one dividing point that the paper names, and a high SNR is from {HIGH_DB} dB.

{_verdicts(downlink(data), "D")}

Pairing can beat the optimum because it leaves users unserved, which the paper's actions cannot do.
`serve="any"` adds that choice:

{_serving(data["pairing"])}

### On the link

The paper's model treats a user's decoding steps as independent, but [on a link](downlink-link.md) one fade
decides them all. Here each scheme is solved with `decoding="joint"` and then simulated on the link. A range
spans 95% intervals, so these verdicts are estimates, and they are about those policies. D4 and D5 are not
tested, since joint decoding with three rounds is too large for four users, and neither is D8.

{_link_verdicts(data)}

## Semi-grant-free uplink

The paper gives no target rate or path loss. We chose ours because several of its figures come out near them,
so **agreement here is calibration, not confirmation**.

No learner has a lower AoI than the optimum, so it stands in for the paper's learner: a claim about AoI that
fails is out of any learner's reach with `max-budget` beams, and one that holds is within reach. Ranges are
widened by {SIGMAS} standard errors for the channel draws; the AoI's relative error serves for the throughput
too. A figure of the paper's is allowed {LEEWAY:.0%} leeway. This table is for the defaults, `age="reset"` and
target rate 3.

{_verdicts(uplink(data), "U")}

The best possible gain of beams lies between what `max-budget` reaches and an upper bound for any beams and
any policy: as many grant-based users served as by `max-budget`, and every update delivered. Zero-forcing is
given optimal access, so a poorly trained baseline would show a larger gain. `max-budget` adds {levels:.0%}
to its number of levels.

### The uplink's claims on the link

With `collisions="link"` the [real receiver](uplink-link.md) decides who is delivered, and the optimum is that
of the link. The rules are those above. The claims about what learned beams can reach (U5 to U7 and U9) cannot
be judged there, since the beams with the longest ladders are not the best ones on the link.

{_uplink_survivors(data)}

### Under each reading

The paper defines age in three ways, so here is each, at three target rates.

{_readings(data)}

### Our learners

These runs are at the defaults. Their figures are simulated, so they can fall slightly below the optimum.
PPO's are means over seeds.

{_learners(data)}

### Table II

The table gives the AoI-optimal policy's throughput in bit/s/Hz, and its gain, for K grant-based users.
With K = 5 on three antennas our model serves only {served:.0%} of the grant-based users, while the paper's
throughput hardly drops, so its setting probably differs.

{_growth(data["crowds"])}

## Not tested

We compare with the numbers in the papers' text, not with their curves. That leaves out whether their learners
reach the optimum, and how many episodes they take. The uplink's absolute throughputs, such as a gain of 50 to
70 bit/s, depend on the target rate that it does not give.
"""


def main() -> None:
    text = page(load())
    with atomic(PAGE) as file:
        file.write(text.encode())


if __name__ == "__main__":
    main()
