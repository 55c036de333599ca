import sys

import pytest

from noma_aoi.cli import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def run(command):
        monkeypatch.setattr(sys, "argv", ["noma-aoi", *command.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return run
