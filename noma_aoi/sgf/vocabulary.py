"""The uplink's words in figures and tables. Imports nothing heavy."""

from noma_aoi.core.vocabulary import Vocabulary

BASELINES = ("adaptive", "state-dependent", "load-matched", "greedy")
OUTAGE = "Outage probability of grant-based users"

VOCABULARY = Vocabulary(
    labels={
        "users": "Number of grant-free users",
        "grant_users": "Number of grant-based users",
        "period": "Update period (slots)",
        "antennas": "Number of antennas",
        "target_rate": "Target rate (bit/s/Hz)",
        "age": "Definition of age",
        "collisions": "Collision rule",
        "max_levels": "Maximum number of levels in a ladder",
        "power_dbm": "Transmit power (dBm)",
        "noise_dbm": "Noise power (dBm)",
        "spread_m": "Spread of the users' positions (m)",
        "path_loss_db": "Path loss at 1 m (dB)",
        "path_loss_exponent": "Path-loss exponent",
        "draws": "Number of channel draws",
        "throughput": "Throughput (bit/s/Hz)",
        "shannon_rate": "Shannon rate (bit/s/Hz)",
        "delivered": "Updates delivered per slot",
        "served": "Grant-based users served per slot",
        "levels": "Mean number of levels",
        "outage": OUTAGE,
        "costs_outage": OUTAGE,
        "at_most_outage": "Budget for the outage probability",
    },
    settings={
        "users": "{} grant-free users",
        "users=1": "1 grant-free user",
        "grant_users": "{} grant-based users",
        "grant_users=1": "1 grant-based user",
        "antennas": "{} antennas",
        "antennas=1": "1 antenna",
        "target_rate": "{} bit/s/Hz",
        "beamformer": "{} beams",
        "beamformer=zf": "zero-forcing beams",
        "beamformer=mmse": "MMSE beams",
        "max_levels": "at most {} levels",
        "max_levels=1": "OMA",
        "max_levels=none": "NOMA",
        "collisions": "{} rule",
        "collisions=sic": "SIC rule",
        "sees_levels=True": "levels seen",
        "sees_levels=False": "levels unseen",
        "spread_m": "spread = {} m",
        "rician_factor": "Rician factor {}",
    },
    policies=("optimal", *BASELINES),
    policy_families={"fixed": "fixed probability {}"},
    ageless_columns=("phase", "waiting"),
)
