import multiprocessing

import pytest


@pytest.fixture(autouse=True)
def run_sweeps_in_process(monkeypatch):
    """A daemonic process runs a sweep's cases itself, which saves the start-up time of the workers."""
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
