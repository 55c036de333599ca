"""The check that an optional package is installed."""

from importlib.util import find_spec

from noma_aoi.core.errors import InputError


class MissingExtra(InputError, ImportError):
    """An optional package is not installed."""


def require(*modules: str, message: str) -> None:
    if not all(map(find_spec, modules)):
        raise MissingExtra(message)
