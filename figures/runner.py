"""Solves the figures' cases: at full size, or on small stand-ins for a quick check."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

import noma_aoi as na

T = TypeVar("T")
MEASURES = ["aoi", "lower", "upper"]
TOL = 1e-3
LOW_SNR_TOL: dict[float, float] = {
    8: 0.005
}  # ages grow long there, and narrower bounds take more than the default effort
# What the uplink paper leaves open.
READINGS: dict[str, Any] = {"target_rate": (2, 3, 4), "age": ("reset", "generation", "hold")}


@dataclass(frozen=True)
class Runner:
    cases: Path  # a sweep's folder, so that figures share their cases
    quick: bool = False

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    @property
    def harq(self) -> Any:
        return na.HarqNetwork(snr_db=14, **self.size({}, {"distances": (1.5, 2, 3), "power_levels": 8}))

    @property
    def sgf(self) -> Any:
        return na.SgfNetwork(**self.size({}, {"draws": 500}))

    def downlink(self, snrs: Sequence[float], policies: Any = "optimal", **grid: Any) -> pd.DataFrame:
        """A row for each SNR, policy and value in `grid`."""

        def tol(snr: float) -> float:
            return LOW_SNR_TOL.get(snr, TOL)

        parts = [
            self._sweep(self.harq, {"snr_db": list(group), **grid}, policies, tol=each)
            for each, group in groupby(self.size(sorted(snrs), [14, 18, 26]), tol)
        ]
        return pd.concat(parts, ignore_index=True)

    def uplink(self, policies: Any = "optimal", **grid: Any) -> pd.DataFrame:
        """A row for each reading of the paper, policy and value in `grid`."""
        grid = self.size(READINGS, {"target_rate": (3,), "age": ("reset", "hold")}) | grid
        table = self._sweep(self.sgf, grid, policies, tol=self.size(2 * TOL, 0.05), effort=0.02)
        traffic = ["sampling_error", "throughput", "served", "delivered", "levels"]
        return table[[*dict.fromkeys([*grid, "users", "period"]), "policy", *MEASURES, *traffic]]

    def _sweep(self, net: Any, grid: dict[str, Any], policies: Any, **settings: float) -> pd.DataFrame:
        table = na.sweep(net, grid, policies=policies, out=self.cases, workers=1, **settings)
        if errors := [error for error in table.error if error]:
            raise RuntimeError(f"A case failed: {errors[0]}")
        if (table.method != "exact").any():
            raise RuntimeError("A case was not computed exactly, so its figure has no bounds.")
        return table.assign(lower=table.reindex(columns=["lower"]).lower.fillna(table.aoi), upper=table.aoi)
