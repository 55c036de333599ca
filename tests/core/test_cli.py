import json
import os
import subprocess
import sys
from importlib.metadata import version

import pytest

import noma_aoi as na

SMALL = "harq --snr-db 9 --distances 1.5,3 --power-levels 8"
NET = na.HarqNetwork(snr_db=9, distances=(1.5, 3), power_levels=8)


def test_the_table_and_the_progress(run):
    status, out, err = run(f"solve {SMALL}")
    places = [
        out.index(word)
        for word in ("Proven", "fixed-power", "max-weight", "Other schemes", "paired", "round-robin")
    ]
    assert status == 0 and places == sorted(places)
    assert "<= optimum <=" in err


def test_json_saving_and_reuse(run):
    best = json.loads(run(f"solve {SMALL} --json --out best.npz")[1])
    assert best["lower"] <= best["aoi"] == best["upper"] == na.solve(NET).aoi and best["converged"]
    assert json.loads(run(f"evaluate {SMALL} --policy best.npz --json")[1])["aoi"] == best["aoi"]
    simulated = json.loads(run(f"simulate {SMALL} --policy best.npz --slots 1e4 --seed 5 --json")[1])
    assert simulated["aoi"] == na.simulate(NET, na.load("best.npz"), 10_000, 5).aoi
    assert json.loads(run(f"ages {SMALL} --policy best.npz --json")[1])["mean"] == pytest.approx(
        best["per_user"]
    )


def test_an_ended_budget_is_no_failure(run):
    status, out, _ = run(f"solve {SMALL} --tol 1e-9 --effort 1e-6 --no-baselines")
    assert status == 0 and "higher effort" in out


@pytest.mark.parametrize(
    "command, cause",
    [
        ("solve harq", "snr_db is required"),
        ("solve harq --snr-db nan", "finite"),
        ("solve harq --snr-db 9 --snr 9", "--snr-db"),
        ("solve harq --snr-db 9 --max-rounds 7", "Reduce"),
        (f"solve {SMALL} --out nowhere/best.npz", "does not exist"),
        (f"evaluate {SMALL} --policy max-wait", "Did you mean 'max-weight'"),
        (f"evaluate {SMALL} --policy lost.npz", "no file"),
        (f"export {SMALL} --age-cap 4 --out model.txt", ".npz or .mat"),
        ("solve harq --scenario lost.toml", "lost.toml"),
        (f"solve {SMALL} --snr-db 12", "--snr-db is given 2 times"),
        (f"solve {SMALL} --distances 1,2", "Only `sweep`"),
        (f"evaluate {SMALL} --policy optimal --policy paired", "--policy is given 2 times"),
    ],
)
def test_a_mistake_gets_one_message(run, command, cause):
    status, out, err = run(command)
    assert (status, out) == (2, "") and cause in err and "Traceback" not in err


def test_flags_override_a_scenario(run, tmp_path):
    (tmp_path / "s.toml").write_text(
        "snr-db = 20\nDistances = [1.5, 3]\npower_levels = 8\ntol = 0.5\nslots = 500\n", "utf-8"
    )
    found = json.loads(run("solve harq --scenario s.toml --snr-db 9 --json")[1])
    assert na.HarqNetwork(**found["parameters"]) == NET and found["tol"] == 0.5


@pytest.mark.parametrize(
    "text, cause",
    [
        ("snr_bd = 3", "Did you mean 'snr_db'"),
        ("snr_db = 3,5", "not valid TOML"),
        ("distances = [[1], [2]]", "several values"),
    ],
)
def test_a_faulty_scenario_is_explained(run, tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text, "utf-8")
    status, _, err = run("solve harq --scenario s.toml")
    assert status == 2 and cause in err


def test_a_repeated_flag_builds_a_list(run):
    found = json.loads(run("solve harq --snr-db 9 --distances 1.5 --distances 3 --power-levels 8 --json")[1])
    assert na.HarqNetwork(**found["parameters"]) == NET


def test_a_saved_policy_brings_its_network(run):
    best = na.solve(NET.replace(age_cap=9))
    best.save("best")
    same = json.loads(run("evaluate harq --policy best --json")[1])
    assert same["aoi"] == best.aoi and same["note"] == ""
    moved = json.loads(run("evaluate harq --policy best --snr-db 10 --deadline 4 --json")[1])
    assert moved["aoi"] == na.evaluate(NET.replace(snr_db=10, deadline=4), best).aoi
    assert "deadline is 4, not None" in moved["note"] and "snr_db is 10, not 9" in moved["note"]
    for command in ("evaluate", "simulate --slots 1000", "ages"):
        name, _, options = command.partition(" ")
        assert "snr_db is 10, not 9" in run(f"{name} harq --policy best --snr-db 10 {options}")[1]
    assert "for a harq network" in run("evaluate sgf --policy best")[2]


def test_a_run_on_the_link_says_that_it_is_over_budget(run):
    command = "simulate harq --snr-db 6 --distances 1.5,3 --power-levels 8 --total-levels 0,8 --policy paired"
    command += " --at-most power=0.5 --slots 50000 --json"
    assert json.loads(run(command)[1])["note"] == ""
    assert "over budget" in json.loads(run(f"{command} --link-level")[1])["note"]


def test_a_flag_that_the_saved_network_would_ignore_is_refused(run):
    na.solve(na.SgfNetwork(users=2, ladders=(2,))).save("best.npz")
    assert "no effect beside ladders" in run("evaluate sgf --policy best.npz --antennas 8")[2]


def test_paths_in_a_scenario_are_relative_to_it(run, tmp_path):
    (tmp_path / "a,b").mkdir()
    text = 'snr_db = 9\ndistances = [1.5, 3]\npower_levels = 8\nout = "best"\npolicy = "best"\n'
    (tmp_path / "a,b" / "s.toml").write_text(text, "utf-8")
    aoi = json.loads(run("solve harq --scenario a,b/s.toml --json")[1])["aoi"]
    assert json.loads(run("evaluate harq --scenario a,b/s.toml --json")[1])["aoi"] == aoi
    assert json.loads(run("sweep harq --scenario a,b/s.toml --out study --json")[1])["rows"][0]["aoi"] == aoi


@pytest.mark.parametrize(
    "command",
    [
        "solve harq --scenario s.toml --out s.toml",
        "solve harq --scenario s.toml --out t.csv",
        "solve harq --snr-db 9 --bler-table t.csv --out ./t.csv",
        "export harq --scenario s.toml --age-cap 4",
        "train harq --scenario s.toml",
        "table best.npz --out t.csv",
    ],
)
def test_no_command_overwrites_another_file(run, tmp_path, command):
    (tmp_path / "t.csv").write_text("-3,1\n0,0.1\n3,0\n", "utf-8")
    (tmp_path / "s.toml").write_text('snr_db = 9\nbler_table = "t.csv"\nout = "best.npz"\n', "utf-8")
    na.solve(NET).save("best.npz")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, err = run(command)
    assert status == 2 and "Refusing to overwrite" in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_ascii_terminal_shows_the_result(tmp_path):
    na.solve(NET).save(tmp_path / "é.npz")
    command = [
        sys.executable,
        "-m",
        "noma_aoi",
        *"simulate harq --slots 5000 --policy".split(),
        tmp_path / "é.npz",
    ]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0 and b" +/- " in done.stdout


def test_progress_true_shows_lines_on_stderr(capsys):
    na.solve(NET, progress=True)
    na.sweep(NET, policies="paired", progress=True)
    out, err = capsys.readouterr()
    assert out == "" and "<= optimum <=" in err and "1 of 1 cases" in err
    with pytest.raises(na.InputError, match="True, False or a function"):
        na.solve(NET, progress="yes")


def test_help_imports_nothing_heavy():
    code = (
        "import sys, noma_aoi.cli; sys.exit(bool({'numpy', 'numba', 'torch', 'pandas'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_version_is_that_of_the_installed_package(run):
    assert run("--version")[:2] == (0, f"noma-aoi {version('noma-aoi')}\n")
