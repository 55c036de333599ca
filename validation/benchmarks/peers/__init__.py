"""Our solvers beside the public ones: `python -m validation.benchmarks.peers`."""
