"""Figures fit for a paper. Each function draws on the axes given, or on new ones, and returns them."""

from noma_aoi.plots.ages import age_distribution, age_trace
from noma_aoi.plots.learning import learning_curves
from noma_aoi.plots.maps import policy_map, policy_maps
from noma_aoi.plots.saving import data_of, save
from noma_aoi.plots.style import figure
from noma_aoi.plots.sweeps import aoi_curves, round_shares

__all__ = [
    "age_distribution",
    "age_trace",
    "aoi_curves",
    "data_of",
    "figure",
    "learning_curves",
    "policy_map",
    "policy_maps",
    "round_shares",
    "save",
]
