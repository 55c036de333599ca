import json
import os
from pathlib import Path

from hypothesis import settings

# Tests run in several processes at once, where threads that spin while they wait would stall the others.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

REFERENCE = json.loads((Path(__file__).parent / "reference.json").read_text("utf-8"))
