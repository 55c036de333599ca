import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import loadmat, savemat

import noma_aoi as na
from noma_aoi.cli import app
from noma_aoi.harq.bler_file import read_columns
from noma_aoi.link import block_error_rate

TABLE = ((-3.5, -2.0, -1.0, 0.5, 2.0), (1.0, 0.9, 0.25, 0.001, 0.0))
ROWS = ["-3.5,1", "-2,0.9", "-1,0.25", "0.5,1e-3", "2,0"]
CLEAN = "\n".join(["sinr_db,bler", *ROWS])


def read(tmp_path, text):
    (tmp_path / "table.csv").write_text(text, "utf-8", newline="")
    return na.HarqNetwork(snr_db=10, bler_table=tmp_path / "table.csv").bler_table


def saved_by_numpy(header, **options):
    text = io.StringIO()
    np.savetxt(text, np.c_[TABLE[0], np.array(TABLE[1]) / 9, TABLE[1]], header=header, **options)
    return text.getvalue()


def aff3ct(table=TABLE, names="Es/N0 | Eb/N0", axis="(SNR)", channel="AWGN"):
    """A trace in the layout of the AFF3CT simulator. Its last row was cut short, and is marked with x."""
    both = "|" in names
    rule = "# " + "-------|" * (1 + both) + "|----------|----------|----------|----------||---------|--------"
    lines = [
        "[metadata]",
        'command=aff3ct -C "POLAR" -K 160 -N 200 -m 0 -M 4 -R "0.2:0.05:0.4,0.02"',
        "title=Polar (200,160,8)",
        "",
        "[trace]",
        "#    ** Noise type (E) = EBN0",
        f"#    ** Type           = {channel}",
        f"#  Signal Noise Ratio {axis} ||  Bit Error Rate (BER) and Frame Error Rate (FER)  ||  Throughput",
        rule,
        f"#  {names} ||  FRA |  FE |  BER |  FER ||  SIM_THR |  ET/RT ",
        f"#  {'(dB) | ' * both}(dB) ||      |     |      |      ||   (Mb/s) | (hhmmss) ",
        rule,
    ]
    for decibels, rate in zip(*table, strict=True):
        noise = f"{decibels:7.2f} | {decibels + 0.97:7.2f}" if both else f"{decibels:7.2f}"
        lines.append(f"  {noise} || 1.2e+05 |  100 | {rate / 9:.2e} | {rate:.2e} ||  12.500 | 00h00'07")
    return "\n".join(lines) + "  x\n# End of the simulation.\n"


def normal(decibels):
    return block_error_rate(10 ** (decibels / 10), 160, 200)


@pytest.mark.parametrize("snr_db", [6, 12])
@pytest.mark.parametrize(
    "table", [normal, (grid := np.arange(-10, 5, 0.1), normal(grid))], ids=["function", "arrays"]
)
def test_a_fine_table_gives_the_built_in_result(snr_db, table):
    net = na.HarqNetwork(snr_db=snr_db, distances=(1.5, 3))
    own = net.replace(bler_table=table, bits=1)  # bits no longer matter
    assert na.solve(own, 1e-4).aoi == pytest.approx(na.solve(net, 1e-4).aoi, rel=1e-3)


def test_a_hard_threshold_gives_the_outage_probability():
    net = na.HarqNetwork(snr_db=5, distances=(1,), bler_table=lambda decibels: float(decibels < 0))
    assert net.error_rate(1, [(20, 0)]) == pytest.approx(1 - np.exp(-(10**-0.5)), rel=2e-3)


def test_a_slow_curve_is_integrated_accurately():
    net = na.HarqNetwork(
        snr_db=15, distances=(1,), bler_table=lambda decibels: 1 / (1 + 10 ** (decibels / 10))
    )
    sinrs = np.random.default_rng(0).exponential(10**1.5, (2, 10**6)).sum(0)
    assert net.error_rate(1, [(20, 0)] * 2) == pytest.approx(np.mean(1 / (1 + sinrs)), rel=5e-3)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\n".join(ROWS),
        "\ufeff" + CLEAN.upper().replace("\n", "\r\n\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        "Polar code, run 3\n,\n" + CLEAN + "\n,\n",
        "\n".join(["SINR (dB),BLER", *ROWS[::-1], ROWS[0]]),
        "\n".join(",".join(row.split(",")[::-1]) for row in CLEAN.splitlines()),
        "\n".join(["frames,SNR [dB],BER,BLER"] + ["500," + row.replace(",", ",0.01,") for row in ROWS]),
        "SINR;BLER (%)\n-3,5;100\n-2;90\n-1;25\n0,5;0,1\n2;0",
        'sinr,bler\n"-3,5",1\n-2,"0,9"\n-1,"0,25"\n"0,5","0,001"\n2,0',
        aff3ct(),
        "\n".join(["sinr,bler", "# BLER of run 2, SNR in dB", *ROWS]),
        aff3ct(names="Es/N0"),
        saved_by_numpy("snr ber bler"),
        saved_by_numpy("SNR (dB), BER, BLER", delimiter=","),
        saved_by_numpy("snr ber bler", delimiter=","),
        "SINR (dB)\tBLER\n-3.5 1\n-2\t0.9\n-1 \t 0.25\n\t0.5\t\t1e-3\n2  0",
        "SINR (dB)  BLER (%)\n-3,5 100\n-2 90\n-1 25\n0,5 0,1\n2 0",
        "5G NR LDPC,160,200\n" + CLEAN,
        "5G NR LDPC,160,200\n" + "\n".join(ROWS),
        "BLER against SNR,160,200\n" + CLEAN,
        CLEAN.replace("-3.5,1", "-3.5,1.003"),
        "SNR,BLER\ndB,%\n-3.5,100\n-2,90\n-1,25\n0.5,0.1\n2,0",
        "\n".join(["Eb/N0 (dB),SINR (linear),SINR (dB),FER"] + ["7,7," + row for row in ROWS]),
        "\n".join(["mcs,sinr,bler,block errors"] + [f"4,{row},50" for row in ROWS]),
        "\n".join(["sinr,bler,remark", ROWS[0] + ",all lost", *ROWS[1:]]),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == TABLE


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "no row has two numbers"),
        (CLEAN.replace("0.25", "n/a"), "line 4 has 'n/a'"),
        (CLEAN.replace("-3.5,1", "-3.5,"), "line 2 has ''"),
        (CLEAN.replace("-3.5", "#DIV/0!"), "line 2 has '#div/0!'"),
        ("\n".join(["n/a,1", *ROWS]), "line 1 has 'n/a'"),
        ("snr,share,bler\n0,0.9,\n2,0.1,", "line 2 has '' in column 3"),
        (CLEAN.replace(".", ","), "decimal commas"),
        (CLEAN.replace("0.9", "90"), "outside 0 to 1"),
        (CLEAN + "\n-1,0.3", "two BLERs"),
        ("0,0.1\n3,0.9", "falls as the SINR rises"),
        (CLEAN.replace("sinr_db", "Eb/N0"), r"Eb/N0 in dB \+ 10 log10"),
        ("Eb/N0 (dB),BER,FER\n0,0.1,0.9\n2,0.001,0.01", r"Eb/N0 in dB \+ 10 log10"),
        ("Eb/N0,BLER\ndB,-\n0,0.9\n2,0.01", "gives Eb/N0"),
        ("Eb/N0,BLER\n# snr, bler\n0,0.9\n2,0.01", "gives Eb/N0"),
        ("Eb/N0,BLER\n# first run\n0,0.9\n2,0.01", "gives Eb/N0"),
        ("# FER of the code against Eb/N0\n0 0.9\n2 0.01", "gives Eb/N0"),
        (aff3ct(names="SNR", axis="(SNR) Eb/N0"), "SNR is Eb/N0"),
        (aff3ct(channel="RAYLEIGH"), "with fading"),
        ("SINR (linear),BER,BLER\n0.5,0.1,0.9\n2,0.001,0.01", r"10 log10\(SINR\)"),
        ("SINR,BLER\nlinear,-\n0.5,0.9\n2,0.01", "linear scale"),
        ("snr,simBER\n0,0.1\n2,0.001", "not of blocks"),
        ("SNR,BER\n0,0.1\n2,0.001", "not of blocks"),
        ("mcs,sinr,bler\n1,-4,0.11\n2,-2,0.09\n3,0,0.1", "'mcs' varies"),
        ("index,sinr,bler\n1,-4,0.5\n2,-2,0.01\n3,0,0.4\n4,2,0.02", "rises from 0.01 to 0.4 at 0 dB"),
        ("snr,bler_a,bler_b\n0,0.5,0.6\n1,0.1,0.2", "just one"),
    ],
)
def test_faulty_files_are_explained(tmp_path, text, cause):
    with pytest.raises(na.InputError, match=cause):
        read(tmp_path, text)


def test_a_saved_result_holds_its_table(tmp_path):
    best = na.solve(na.HarqNetwork(snr_db=10, distances=(1, 2), bler_table=TABLE))
    best.save(tmp_path / "best.npz")
    assert na.load(tmp_path / "best.npz").net == best.net


@pytest.mark.parametrize(
    "columns",
    [
        {"snr": [-2, 1], "bler": [0.9, 0.01]},
        pd.DataFrame({"snr": [-2, 1], "bler": [0.9, 0.01]}),
        pd.DataFrame({"FER": [0.9, 0.01], "BER": [0.1, 0.001], "Es/N0": [-2, 1]}),
        pd.DataFrame({"snr": [-2, 1], "ber": [0.1, 0.001], "bler": [0.9, 0.01]}).set_index("snr"),
        pd.DataFrame([[-2, 0.9], [1, 0.01]]),
    ],
)
def test_named_columns_are_read_as_columns(columns):
    assert na.HarqNetwork(snr_db=10, bler_table=columns).bler_table == ((-2, 1), (0.9, 0.01))


def test_named_columns_are_checked_as_a_file_is():
    with pytest.raises(na.InputError, match="gives Eb/N0"):
        na.HarqNetwork(snr_db=10, bler_table=pd.DataFrame({"ebno_db": [-2, 1], "bler": [0.9, 0.01]}))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    rows=st.lists(st.tuples(st.floats(-50, 50), st.floats(0, 1), st.floats(0, 1)), min_size=2, max_size=6),
    order=st.permutations(["SNR (dB)", "BLER", "BER"]),
    separator=st.sampled_from([",", ", ", ";", "\t", " ", " \t", " | "]),
    above=st.sampled_from(["", "# ", "LDPC,160,200\n", "Run 3 of 5\n\n# "]),
)
def test_columns_are_found_in_any_layout(rows, order, separator, above):
    frame = pd.DataFrame(rows, columns=["SNR (dB)", "BLER", "BER"])
    lines = [order, *frame[order].to_numpy().tolist()]
    text = above + "\n".join(separator.join(map(str, line)) for line in lines)
    assert np.array_equal(read_columns(text), frame[["SNR (dB)", "BLER"]].T)


def test_a_link_simulators_output_gives_the_optimum(tmp_path, capsys):
    decibels = np.arange(-1.5, 0.6, 0.25)
    errors = 1000  # in each row, which leaves the optimum a standard deviation of 0.2%
    rates = errors / (errors + np.random.default_rng(0).negative_binomial(errors, normal(decibels)))
    (tmp_path / "trace.txt").write_text(aff3ct((decibels, rates)), "utf-8")
    network = ["harq", "--snr-db", "8", "--distances", "1.5,3"]
    app(["solve", *network, "--json", "--bler-table", str(tmp_path / "trace.txt")], standalone_mode=False)
    optimum = na.solve(na.HarqNetwork(snr_db=8, distances=(1.5, 3))).aoi
    assert json.loads(capsys.readouterr().out)["aoi"] == pytest.approx(optimum, rel=0.01)


@pytest.mark.parametrize(
    "header",
    [
        "Eₛ/N₀ (dB),BLER",
        r"$E_\mathrm{s}/N_{0}$ [dB],FER",
        "snr_dbs,blers",
        "snrdB,simBLER",
        "Signal-to-noise ratio (SNR) in dB,Block error probability",
        "Effective SINR,BLER (polar)",
        "γ (dB),PER",
        "x,y",
        "Var1,Var2",
        ",BLER",
    ],
)
def test_known_column_names_are_accepted(tmp_path, header):
    assert read(tmp_path, "\n".join([header, *ROWS])) == TABLE


@pytest.mark.parametrize(
    "header, message",
    [
        ("Eb/N₀ (dB),BLER", "gives Eb/N0"),
        ("E_{b}/N_{0},BLER", "gives Eb/N0"),
        (r"$E_\mathrm{b}/N_0$ (dB),BLER", "gives Eb/N0"),
        ("snr,bers", "not of blocks"),
        ("SNR,Pb", "not of blocks"),
        ("SNR,Pe", "columns are called 'snr', 'pe'"),
        ("SNR_b (dB),BLER", "columns are called 'snr_b"),
        ("SNR per information bit,BLER", "columns are called"),
        ("Tx power (dBm),BLER", "columns are called 'tx power"),
        ("distance,loss", "columns are called 'distance', 'loss'"),
        ("# distance,loss", "columns are called 'distance', 'loss'"),
        ("x,throughput", "columns are called"),
        ("FER against Eb/N0\nx,y", "gives Eb/N0"),
        ("snr,block errors", "Divide"),
    ],
)
def test_unknown_column_name_error(tmp_path, header, message):
    with pytest.raises(na.InputError, match=message):
        read(tmp_path, "\n".join([header, *ROWS]))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    name=st.text("acdhjkmquz", min_size=1, max_size=8),
    header=st.sampled_from(["{} (dB),BLER", "SNR_{},BLER", "SNR,{}", "{0},{0}2"]),
    separator=st.sampled_from(",;\t "),
)
def test_arbitrary_column_name_is_never_accepted(name, header, separator):
    with pytest.raises(na.InputError, match="columns are called"):
        read_columns("\n".join([header.format(name), *ROWS]).replace(",", separator))


@pytest.mark.parametrize("orientation", ["row", "column"])
def test_matlab_vectors_are_read(tmp_path, orientation):
    savemat(tmp_path / "curve.mat", {"snr": TABLE[0], "bler": TABLE[1], "k": 160}, oned_as=orientation)
    variables = loadmat(tmp_path / "curve.mat")
    for source in variables, (variables["snr"], variables["bler"]), (variables["snr"], variables["bler"].T):
        assert na.HarqNetwork(snr_db=10, bler_table=source).bler_table == TABLE


@pytest.mark.parametrize("shape", [(1, -1), (-1, 1)])
def test_matlab_vectors_are_read_for_other_parameters(shape):
    vectors = {"distances": (1.5, 3), "weights": (1, 2), "deadline": (3, 4), "snr_db": 10}
    matrices = {name: np.reshape(values, shape) for name, values in vectors.items()}
    assert na.HarqNetwork(**matrices) == na.HarqNetwork(**vectors)


@pytest.mark.parametrize(
    "source",
    [
        pd.Series(TABLE[1], index=TABLE[0]),
        pd.Series(TABLE[1], index=TABLE[0], name="BLER"),
        pd.Series(TABLE[1], index=TABLE[0]).rename_axis("snr_db"),
        pd.DataFrame({"fer": TABLE[1]}, index=TABLE[0]),
        np.rec.fromarrays(TABLE[::-1], names="bler,snr"),
    ],
)
def test_series_and_structured_array_are_read(source):
    assert na.HarqNetwork(snr_db=10, bler_table=source).bler_table == TABLE


@pytest.mark.parametrize(
    "source, message",
    [
        (pd.Series(TABLE[1]), "default index"),
        (pd.Series(TABLE[1], index=TABLE[0], name="ber"), "not of blocks"),
        (pd.Series(TABLE[1], index=TABLE[0]).rename_axis("EbN0"), "gives Eb/N0"),
        ({"snr": [0, 2], "errors": [90, 10], "trials": [100, 1000]}, "Divide"),
        ({"snr": [0, 2], "frames": [100, 1000], "frame_errors": [90, 10]}, "Divide"),
        (([0, 1, 2, 3], [90, 50, 10, 1], [100] * 4), "Divide"),
        (([0, 1, 2], [90, 50, 10]), "Divide"),
    ],
)
def test_invalid_columns_error(source, message):
    with pytest.raises(na.InputError, match=message):
        na.HarqNetwork(snr_db=10, bler_table=source)
