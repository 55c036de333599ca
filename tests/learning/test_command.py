import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import noma_aoi as na
from noma_aoi import learning
from noma_aoi.cli import app

TRAIN = "train sgf --users 2 --ladders 2 --steps 1e4 --set points=2 --set learning-rate=0.01".split()


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_trains_several_seeds_draws_them_and_validates_one(tmp_path):
    result = run(*TRAIN, "--seed", "0,1", "--out", tmp_path / "a.npz", "--plot", tmp_path / "c.png", "--json")
    fields = json.loads(result.stdout)
    assert {path.name for path in tmp_path.iterdir()} == {"a-seed0.npz", "a-seed1.npz", "c.png", "c.csv"}
    assert fields["lower"] <= fields["aoi"] and fields["settings"]["learning_rate"] == 0.01
    assert "seed 1   step" in result.stderr
    validated = json.loads(run("validate", tmp_path / "a-seed1.npz", "--slots", 1000, "--json").stdout)
    assert validated["aoi"] == fields["runs"][1]["aoi"]


def test_the_same_command_resumes_after_a_kill(tmp_path, monkeypatch):
    def kill(agent):
        raise SystemExit(137)

    with monkeypatch.context() as patch:
        patch.setattr("noma_aoi.learning.training._curve_line", kill)
        assert run(*TRAIN, "--out", tmp_path / "a.npz").exit_code == 137
    assert run(*TRAIN, "--out", tmp_path / "a.npz").stderr.count("step") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]
    assert len(na.load(tmp_path / "a.npz").curve["aoi"]) == 2


@pytest.mark.parametrize("change, message", [("lanes", "NAME=VALUE"), ("seed=1", "Unknown setting")])
def test_a_bad_setting_is_named(change, message):
    with pytest.raises(na.InputError, match=message):
        run(*TRAIN, "--set", change)


def test_without_torch_the_message_says_how_to_install():
    code = "import sys; sys.modules['torch'] = None; from noma_aoi.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", code, *TRAIN], capture_output=True, text=True)
    assert result.returncode == 2 and result.stderr.count("\n") == 1
    assert 'pip install ".[learning]"' in result.stderr


def test_a_hierarchical_agent_keeps_its_own_beams(tmp_path):
    net, file = na.SgfNetwork(users=2, draws=500), tmp_path / "agent.npz"
    agent = learning.train(net, "hierarchical", steps=4096, points=1)
    agent.save(file)
    own, access_only = (na.simulate(each, agent.policy, 1000).aoi for each in (agent.net, net))
    assert na.simulate(net, agent, 1000).aoi == own != access_only

    def simulated(*flags):
        return json.loads(run("simulate", "sgf", "--policy", file, "--slots", 1000, "--json", *flags).stdout)

    same = simulated("--users", 2, "--draws", 500)
    assert same["aoi"] == own and "another network" not in same["note"]
    assert "beamformer is zf" in simulated("--beamformer", "zf")["note"]
    with pytest.raises(na.InputError, match="other numbers of antennas"):
        simulated("--antennas", 2)
    row = na.sweep(net, policies=file, seeds=0, slots=1000).iloc[0]
    assert (row.aoi, row.beamformer) == (pytest.approx(own), "learned")


def test_an_agent_on_another_network_is_asked_in_batches(monkeypatch):
    agent = learning.train(na.SgfNetwork(users=2, ladders=(2,)), steps=4096, points=1)
    other = agent.net.replace(affordable=(1, 0.5))
    one_by_one = na.evaluate(other, lambda state: agent.policy(state)).aoi
    monkeypatch.delattr("noma_aoi.sgf.policies.SgfPolicy.probability")
    assert na.evaluate(other, agent).aoi == pytest.approx(one_by_one, rel=1e-6)
