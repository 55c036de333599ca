"""The `noma-aoi` command. Each command imports what it needs when it runs, so that --help is instant."""

import gc
import io
import sys
from typing import Annotated

import typer

from noma_aoi.cli import inspecting, solving, sweeping, training
from noma_aoi.core.errors import InputError

MISTAKE = 2  # the exit status, as for a faulty flag
COLLECT_AFTER = 500_000  # new objects; importing numba and scipy makes half as many, and they all stay

app = typer.Typer(
    help="Exact Age-of-Information-optimal policies for NOMA networks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (solving, inspecting, sweeping, training):
    commands.register(app)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print(f"noma-aoi {version('noma-aoi')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """The flags that stand before any command."""


def main() -> None:
    """Run the command. A user's mistake gets one message and exit status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that its encoding lacks must not cost the result
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(COLLECT_AFTER)
    try:
        app(prog_name="noma-aoi")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(MISTAKE)
    finally:
        gc.freeze()  # or Python would search all of numba's objects for cycles as it exits
