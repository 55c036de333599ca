"""The downlink's words in figures and tables. Imports nothing heavy."""

from noma_aoi.core.vocabulary import Shares, Vocabulary

OTHER_SCHEMES = ("paired", "round-robin")

VOCABULARY = Vocabulary(
    labels={
        "bits": "Packet size (bits)",
        "symbols": "Blocklength (channel uses)",
        "path_loss_exponent": "Path-loss exponent",
        "power_levels": "Number of power levels",
        "max_rounds": "Maximum number of rounds",
        "serve": "Users served in a slot",
        "max_served": "Maximum number of users served in a slot",
        "sic_residual": "Residual interference after SIC (share)",
        "nakagami_m": "Nakagami parameter m",
        "powers_{}": "Power level of user {}",
        "costs_power": "Mean share of the full power",
        "at_most_power": "Budget for the mean share of the full power",
        "round_shares": "Share of transmissions in each round",
        "round_shares_{}": "Share of transmissions in round {}",
        "bler_sensitivity": "Sensitivity to the ends of the BLER table",
    },
    settings={
        "scheme=at-will": "at will",
        "scheme=after-nack": "after NACK",
        "serve=all": "all users served",
        "serve=any": "any users served",
        "max_served": "at most {} served",
        "max_rounds": "at most {} rounds",
        "max_rounds=1": "no retransmission",
        "power_levels": "{} power levels",
        "bits": "{} bits",
        "symbols": "{} channel uses",
        "decoding": "{} decoding",
        "combining=chase": "Chase combining",
        "combining=ir": "incremental redundancy",
        "sic_residual": "SIC residual {}",
        "nakagami_m": "Nakagami m = {}",
        "rician_factor": "Rician factor {}",
    },
    policies=(*Vocabulary().policies, "fixed-power", *OTHER_SCHEMES),
    other_schemes=OTHER_SCHEMES,
    shares=Shares("round_shares", "Round {}", "Share of transmissions", "rounds"),
    searches={"snr_limit": "Also find the SNR above which retransmission gains under 0.1% (downlink only)."},
)
