import io

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import figures
import noma_aoi as na
from figures.__main__ import main
from figures.runner import Runner
from noma_aoi import plots
from validation import claims


def contents():
    return {path: path.read_bytes() for path in figures.HOME.glob("*/*.*") if path.suffix != ".pyc"}


def test_the_quick_form_makes_every_figure_and_leaves_the_real_ones(tmp_path):
    pytest.importorskip("noma_aoi.learning", exc_type=ImportError)
    before = contents()
    main(["--quick", "--out", str(tmp_path)])
    assert contents() == before
    assert {path.stem for path in tmp_path.glob("images/*.png")} == set(figures.SCRIPTS)
    for name, table in claims.load(tmp_path).items():
        assert list(table) == list(figures.read(name))
    assert "**holds**" in claims.page(claims.load(tmp_path))


def test_redrawing_solves_nothing_and_plots_the_committed_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(na, "sweep", None, raising=False)
    monkeypatch.setattr(na, "solve", None, raising=False)
    main(["--out", str(tmp_path), "--format", "svg"])
    committed = {path.name: data for path, data in contents().items() if path.match("images/*.csv")}
    assert {path.name for path in tmp_path.glob("images/*.csv")} == set(committed) != set()
    for name, data in committed.items():
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "images" / name), pd.read_csv(io.BytesIO(data)))


def test_the_committed_data_is_what_the_solver_gives_today():
    harq = figures.read("schemes").query("series == 'after-nack' and snr_db == 22")
    uplink = figures.read("access").query("series == 'optimal' and age == 'hold' and target_rate == 4")
    nets = na.HarqNetwork(snr_db=22, scheme="after-nack"), na.SgfNetwork(age="hold", target_rate=4)
    for net, row in zip(nets, (harq, uplink), strict=True):
        best = na.solve(net)
        assert best.lower <= row.upper.item() + 1e-8 and row.lower.item() <= best.upper + 1e-8


@pytest.mark.parametrize(("arguments", "cause"), [(["--quick"], "--out"), (["harq_fig9"], "harq_fig9")])
def test_bad_arguments_are_refused(arguments, cause, capsys):
    with pytest.raises(SystemExit):
        main(arguments)
    assert cause in capsys.readouterr().err.splitlines()[-1]


def test_a_failed_case_is_not_drawn(tmp_path):
    with pytest.raises(RuntimeError, match="power_levels"):
        Runner(tmp_path).downlink([20], power_levels=3)


def test_a_title_or_legend_added_later_is_in_the_figures_type():
    ax = plots.figure()
    ax.plot([1, 2], label="line")
    assert (ax.set_title("Title").get_fontsize(), ax.legend().get_texts()[0].get_fontsize()) == (8, 7)
    plt.close("all")
