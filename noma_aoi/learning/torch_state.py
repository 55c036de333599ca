"""Shields the learners from PyTorch's global state, and restores that state for the caller."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from aoi_solvers.threads import thread_limit


@contextmanager
def use_torch_defaults() -> Iterator[None]:
    """Create trainable float32 tensors on the CPU, whatever the caller's dtype, device and grad mode."""
    previous_dtype = torch.get_default_dtype()
    # A device context intercepts every operation, so it is entered only where it changes the device.
    device = nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")
    torch.set_default_dtype(torch.float32)
    try:
        with device, torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        torch.set_default_dtype(previous_dtype)


@contextmanager
def limit_torch_threads(max_thread_count: int) -> Iterator[None]:
    """Lower PyTorch's thread count to `max_thread_count`, if it is higher."""
    previous_count = torch.get_num_threads()
    if previous_count <= max_thread_count:
        yield
        return
    torch.set_num_threads(max_thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


@contextmanager
def isolate_inference() -> Iterator[None]:
    """Run a policy without autocast and within the solver's thread limit, which knows the CPU quota."""
    with limit_torch_threads(thread_limit()), _disable_autocast():
        yield


@contextmanager
def isolate_training(seed: int) -> Iterator[None]:
    """Use a forked generator and one thread, since these networks are too small for more."""
    with limit_torch_threads(1), _disable_autocast(), use_torch_defaults(), torch.random.fork_rng(devices=()):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def _disable_autocast() -> Iterator[None]:
    with torch.autocast("cpu", enabled=False) if torch.is_autocast_enabled("cpu") else nullcontext():
        yield
