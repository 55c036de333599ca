"""An editable install finds every folder, but a wheel holds only those that setup.cfg lists."""

from configparser import ConfigParser
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_every_package_is_listed_for_the_wheel():
    settings = ConfigParser()
    settings.read(ROOT / "setup.cfg", "utf-8")
    found = {
        ".".join(source.parent.relative_to(top.parent).parts)
        for top in (ROOT / "noma_aoi", ROOT / "solvers" / "aoi_solvers")
        for source in top.rglob("*.py")
    }
    assert set(settings["options"]["packages"].split()) == found
