"""Redraw the figures from their data, or compute the data again first."""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from PIL import Image

from figures import HOME, SCRIPTS, read, table_path
from figures.runner import Runner
from noma_aoi import InputError, plots
from noma_aoi.core.writing import atomic


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m figures", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"all if left out: {', '.join(SCRIPTS)}")
    parser.add_argument("--recompute", action="store_true", help="solve and train again")
    parser.add_argument("--quick", action="store_true", help="recompute on small stand-ins; needs --out")
    parser.add_argument("--out", type=Path, default=HOME, help="the folder for images/, and for new data/")
    parser.add_argument("--cases", type=Path, help="keep solved cases here, so that a stopped run can go on")
    parser.add_argument("--format", choices=["png", "pdf", "svg"], default="png")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in SCRIPTS]:
        parser.error(f"there is no figure {unknown[0]!r}; choose from {', '.join(SCRIPTS)}")
    if options.quick and options.out.resolve() == HOME.resolve():
        parser.error("--quick would replace the real figures with stand-ins: name another folder with --out")

    scripts = {name: import_module(f"figures.{name}") for name in SCRIPTS}
    chosen, computing = options.names or SCRIPTS, options.recompute or options.quick
    tables = {scripts[name].DATA: scripts[name].compute for name in chosen}
    try:
        (options.out / "images").mkdir(parents=True, exist_ok=True)
        if computing:
            _compute(tables, options)
        for name, script in scripts.items():
            if name in chosen or (computing and script.DATA in tables):  # no image is left behind its data
                drawn = script.draw(read(script.DATA, options.out if computing else HOME))
                _save(drawn, options.out / "images" / f"{name}.{options.format}")
    except (InputError, OSError) as error:
        parser.exit(1, f"{error}\n")


def _compute(tables: dict[str, Any], options: argparse.Namespace) -> None:
    (options.out / "data").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(options.cases or Path(scratch), options.quick)
        for name, compute in tables.items():
            text = compute(runner).to_csv(index=False, float_format="%.10g", lineterminator="\n")
            with atomic(path := table_path(name, options.out)) as file:
                file.write(text.encode())
            print(path, flush=True)


def _save(drawn: Any, path: Path) -> None:
    """A PNG is cut down to a palette, which makes it small enough to keep in git."""
    path.unlink(missing_ok=True)  # in its palette, `plots.save` would not know the old image as a figure
    plots.save(drawn, path)
    plt.close("all")
    if path.suffix == ".png":
        with Image.open(path) as image, atomic(path) as file:
            image.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(
                file, "png", dpi=image.info["dpi"]
            )
    print(path)


if __name__ == "__main__":
    main()
