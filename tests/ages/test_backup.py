import os
import subprocess
import sys
from pathlib import Path

CHECK = """
import numpy as np
from aoi_solvers.ages.grid import AgeGrid
from aoi_solvers.ages.backups import independent
from aoi_solvers.ages.backups.independent import IndependentBackup
from aoi_solvers.ages.backups.mixture import MixtureBackup
from tests.ages.random_tables import random_groups, random_tables

independent.TILE_BYTES = 0  # so that the long axes of the last two shapes are cut
for shape in *((3, 4, 5, 3, 4)[:users] for users in range(1, 6)), (7, 3, 4), (7, 7, 3, 3):
    users, grid = len(shape), AgeGrid(tuple(np.array([1, 2, 3, 4, 8, 9, 13][:cells]) for cells in shape), 2)
    grouped, mixed = random_groups(users, users, needs=True), random_tables(users, users, 9)
    for kind, tables in (IndependentBackup, grouped), (MixtureBackup, mixed):
        backup = kind(tables, grid.shape, np.ones((tables.sides, users)), np.float64)
        landings = backup.prepare(grid.landings(grid.ages(1), grid.ages(2), tables.outcomes.fresh_ages))
        values, action_costs = np.ones((tables.sides, grid.size)), np.zeros(tables.state_actions)
        backup.update(values, landings, action_costs, values[0].copy())
        backup.decide(values, landings, action_costs)
"""


def test_the_kernels_stay_within_their_arrays():
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    subprocess.run([sys.executable, "-c", CHECK], env=checked, cwd=Path(__file__).parents[2], check=True)
