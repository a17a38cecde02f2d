"""The methods of Records, units, and the CSV writer."""

import io

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from nlmebma.cli import app
from nlmebma.csv_output import write_csv
from nlmebma.errors import InputError
from nlmebma.spec.units import Units

TEXT = "ID,TIME,AMT,DV,WT,OCC a,0,5,.,70,7 a,1,.,2,.,7 a,2,.,3,72,3 b,0,5,.,.,3 b,1,.,4,50,3 c,1,.,1,.,1"


def test_select_renumbers_and_keeps_everything_aligned(read):
    chosen = read(TEXT, occasion="OCC").select([1, 0, 1])
    assert chosen.ids == ("b", "a", "b")
    assert chosen.events["subject"].tolist() == [0, 0, 1, 1, 1, 2, 2]
    assert chosen.events["occasion"].tolist() == [0, 0, 0, 0, 1, 0, 0]
    assert chosen.occasions.tolist() == chosen.category("OCC").tolist() == list("3377333")
    assert chosen.covariate("WT / 2").tolist() == [25, 25, 35, 35, 36, 25, 25]


def test_a_covariate_never_comes_from_another_subject(read):
    with pytest.raises(InputError, match=r"data\.csv, row 7: .* needs WT, which is missing"):
        read(TEXT).covariate("WT")


@pytest.mark.parametrize("change", [(",2,.,7", ",2.001,.,7"), ("72", "73"), ("c,", "d,"), ("a,0,5", "a,0,6")])
def test_the_hash_follows_content(read, change):
    assert read(TEXT.replace(*change)).content_hash != read(TEXT).content_hash


@pytest.mark.parametrize(
    ("amount", "concentration", "factor"),
    [
        ("mg", "mg/L", 1),
        ("mg", "ng/mL", 1e3),
        ("µg", "ug/ml", 1e-3),
        ("g", "mg/dL", 100),
        ("umol", "nM", 1e3),
    ],
)
def test_unit_factors(read, amount, concentration, factor):
    assert read(TEXT, units={"amount": amount, "concentration": concentration}).unit_factor == factor


@pytest.mark.parametrize(
    "units", [{"amount": "mg"}, {"amount": "mg", "concentration": "nM"}, {"time": "moons"}]
)
def test_unusable_units(units):
    with pytest.raises(ValueError, match=r"both|molar mass|unit of time"):
        Units(**units)


def test_the_printed_records_read_back_the_same(read, write):
    text = "Subject;Time;Amt;conc;CMT;wt\n1;0;5;;2;70,5\n1;1;5;;1;\n1;2,5;;<0,1;2;\n"
    analysis = write('[data]\nroute = "oral"\n', "analysis.toml")
    printed = CliRunner().invoke(app, ["data", str(write(text)), "--analysis", str(analysis)]).stdout
    assert printed.splitlines() == [
        "ID,TIME,EVID,AMT,DV,MDV,CMT,RATE,ADDL,II,SS,CENS,LIMIT,WT",
        "1,0.0,1,5,,1,2,0,0,0,0,0,,70.5",
        "1,1.0,1,5,,1,1,0,0,0,0,0,,70.5",
        "1,2.5,0,0,0.1,0,2,0,0,0,0,1,,70.5",
    ]
    pd.testing.assert_frame_equal(read(printed).events, read(text).events)


def test_text_is_never_written_as_a_formula():
    stream = io.StringIO()
    write_csv(pd.DataFrame({"=a": ["=1+1", "@x", "-3", None], "b": [-1.5, np.nan, 0.1, 2]}), stream)
    assert stream.getvalue() == "'=a,b\n'=1+1,-1.5\n'@x,\n-3,0.1\n,2.0\n"


def test_a_file_appears_whole_or_not_at_all(tmp_path):
    def pieces():
        yield pd.DataFrame({"a": [3]})
        raise InputError("stopped")

    write_csv([pd.DataFrame({"a": [1]}), pd.DataFrame({"a": [2]})], tmp_path / "out.csv")
    with pytest.raises(InputError):
        write_csv(pieces(), tmp_path / "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a\n1\n2\n"]


def test_rows_for_a_direct_model_need_no_id_or_time_unless_they_hold_samples(read):
    keys = {"route": None, "timeless": True, "columns": {"ID": "sid", "TIME": "hour"}, "training": False}
    keys["ordinary"] = ["AUC"]
    assert read("AUC,ARM 0,1 500,1", **keys).ids == ("2", "3")
    with pytest.raises(InputError, match="no ID column"):
        read("AUC,DV 0,1 500,9", **keys)
