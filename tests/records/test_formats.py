"""Ordinary variations of a file give the same records, or a message that names the cause."""

import datetime
import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from nlmebma.errors import InputError
from nlmebma.records import limits
from nlmebma.records.read import read_records
from nlmebma.spec.data_settings import DataSettings

CLEAN = """\
ID,TIME,AMT,DV,WT,SEX
1,0,1500,.,79.6,male
1,0.25,.,2.84,79.6,male
1,13.5,.,1.125,79.6,male
10,0,320,.,66.7,female
10,24,.,0.001,66.7,female
"""
HEADER, BODY = CLEAN.split("\n", 1)
ORAL = DataSettings(route="oral")


def every_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


SAME = {
    "semicolons, decimal commas": re.sub(r"(\d)\.(\d)", r"\1,\2", CLEAN.replace(",", ";")),
    "semicolons, decimal points": CLEAN.replace(",", ";"),
    "decimal commas in one column": CLEAN.replace(",", ";").replace("79.6", "79,6").replace("66.7", "66,7"),
    "no-break spaces between thousands": CLEAN.replace("1500", "1\u00a0500"),
    "a row of dashes for units": HEADER + "\n,-,-,-,,\n" + BODY,
    "tabs": CLEAN.replace(",", "\t"),
    "aligned spaces": every_line(lambda line: "".join(f"{cell:>9}" for cell in line.split(","))),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "padded": CLEAN.replace(",", " ,  "),
    "quoted": every_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "empty rows": CLEAN.replace("\n10,0", "\n\n,,,,,\n  \n10,0") + "\n\n",
    "lower case": CLEAN.lower(),
    "title": "Study 7: ID and TIME checked, 2024\n\n" + CLEAN,
    "comment naming columns": "# ID,TIME,AMT,DV\n" + CLEAN,
    "hash header": "#" + CLEAN,
    "C before the header": "C " + CLEAN,
    "$INPUT before the header": "C$INPUT," + CLEAN,
    "comment rows": CLEAN.replace("\n10,0", "\n# a remark\nC vomited\n10,0"),
    "C column": "C," + HEADER + "\nC,1,0,5,.,1,x\n" + "".join(f".,{line}\n" for line in BODY.splitlines()),
    "NA": CLEAN.replace(",.,", ",NA,"),
    "blank": CLEAN.replace(",.,", ",,"),
    "trailing commas": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "Fortran exponent": CLEAN.replace("0.001", "1D-3"),
    "IDs with a point": re.sub(r"(?m)^(\d+),", r"\1.0,", CLEAN),
    "covariate on the first row": re.sub(r"(?m)^(\d+,[^,]+,\.,[^,]+),.*", r"\1,.,.", CLEAN),
    "dropped columns": HEADER + ",DROP,DROP\n" + BODY.replace("\n", ",1,x\n"),
    "R's row names": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
}


def test_the_clean_file(read):
    records = read(CLEAN)
    assert records.ids == ("1", "10")
    assert records.events["row"].tolist() == [2, 3, 4, 5, 6]
    assert records.events["EVID"].tolist() == [1, 0, 0, 1, 0]
    assert records.events["AMT"].tolist() == [1500, 0, 0, 320, 0]
    np.testing.assert_array_equal(records.events["DV"], [np.nan, 2.84, 1.125, np.nan, 0.001])
    assert records.covariate("wt").tolist() == [79.6] * 3 + [66.7] * 2


@pytest.mark.parametrize("name", SAME)
def test_variation_gives_the_same_records(read, name):
    assert read(SAME[name]).content_hash == read(CLEAN).content_hash


def test_rows_are_counted_as_a_spreadsheet_does(read):
    assert read("Title\n\n" + SAME["empty rows"]).events["row"].tolist() == [4, 5, 6, 10, 11]


def test_frames_workbooks_and_transport_files(read, tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN), na_values=".")
    with pd.ExcelWriter(tmp_path / "d.xlsx") as book:
        pd.DataFrame({"about": ["a key"]}).to_excel(book, sheet_name="key")
        frame.to_excel(book, sheet_name="data", startrow=2, index=False)
    pyreadstat.write_xport(frame, tmp_path / "d.xpt")
    original = frame.copy()
    others = [frame.convert_dtypes(), frame.astype(str), frame.set_index("ID"), frame.astype("category")]
    for source in (frame, *others, tmp_path / "d.xlsx", tmp_path / "d.xpt"):
        assert read_records(source, ORAL).content_hash == read(CLEAN).content_hash
    pd.testing.assert_frame_equal(frame, original)


def test_two_sheets_of_records_need_a_choice(tmp_path):
    book = openpyxl.Workbook()
    for sheet, amount in ((book.active, 1), (book.create_sheet("later"), 2)):
        sheet.append(["ID", "TIME", "AMT"])
        sheet.append([1, 0, amount])
    book.save(tmp_path / "d.xlsx")
    with pytest.raises(InputError, match="sheet ="):
        read_records(tmp_path / "d.xlsx", ORAL)
    assert read_records(tmp_path / "d.xlsx", DataSettings(sheet="later")).events["AMT"].tolist() == [2]


REFUSED = {
    "unquoted thousands": (CLEAN.replace("1500", "1,500"), "row 2: more fields"),
    "quoted thousands": (CLEAN.replace("1500", '"1,500"'), "row 2, column AMT: '1,500' may be a fraction"),
    "point among decimal commas": (
        SAME["semicolons, decimal commas"].replace("1500", "1.500"),
        "row 2, column AMT",
    ),
    "nothing shows the mark": ("ID;TIME;AMT;DV\n1;0;1.500;\n1;1;;3\n", "decimal ="),
    "short row": (CLEAN.replace("1,13.5,.,", "1,13.5,"), "row 4: 5 fields under 6"),
    "text": (CLEAN.replace("13.5", "13.5 h"), "row 4, column TIME: expected a number, found '13.5 h'"),
    "overflow": (CLEAN.replace("2.84", "1e999"), "row 3, column DV"),
    "missing code": (CLEAN.replace("2.84", "-99"), r"missing = \[-99\]"),
    "open quote": (CLEAN.replace("79.6,male", '79.6,"male', 1), "row 2: a quotation mark"),
    "no header": (BODY, "names ="),
    "header below a record": (BODY.replace("\n", "\n" + HEADER + "\n", 1), "row 1: this record is above"),
    "header twice": (CLEAN + CLEAN.replace("\n1", "\n2"), "row 7, column TIME"),
    "header only": (HEADER + "\n", "no records"),
    "empty": ("\n", "no table"),
    "repeated name": (CLEAN.replace("SEX", "WT"), "2 columns are named WT"),
    "no DV": (CLEAN.replace("DV", "DV_NG"), 'DV = "DV_NG"'),
    "two possible DVs": (CLEAN.replace("DV,WT", "CONC,Y"), "CONC, Y could each be DV"),
    "no ID": (CLEAN.replace("\n1,0.25", "\n,0.25"), "row 3: the ID is missing"),
    "total": (CLEAN + "Total,37,1820,.,1,.\n", "row 7: this looks like a summary"),
    "subject or comment": (CLEAN.replace("\n10,", "\nC10,"), 'comment = "C"'),
    "row names with no name": ("ID TIME AMT DV\n1 1 0 5 .\n2 1 1 . 3\n", "row.names"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusal_names_the_cause(read, name):
    text, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        read(text)


def test_the_keys_that_refusals_offer_settle_them(read):
    assert read(BODY, names=HEADER.split(",")).content_hash == read(CLEAN).content_hash
    assert read(REFUSED["nothing shows the mark"][0], decimal=".").events["AMT"][0] == 1.5
    assert read(REFUSED["missing code"][0], missing=[-99]).is_observation.sum() == 2
    assert read(REFUSED["subject or comment"][0], comment="C").ids == ("1",)
    assert read(REFUSED["subject or comment"][0], comment="#").ids == ("1", "C10")


def test_text_ids_stay_as_written(read):
    names = ("001", "1", "1.10", "1.1", "NA", "C", "C-7", "=1+1")
    assert read("ID,TIME,DV " + " ".join(f"{name},1,2" for name in names)).ids == names


@pytest.mark.parametrize(
    ("encoding", "word", "keys"),
    [
        ("cp1252", "mâle", {}),
        ("utf-16", "男", {}),
        ("utf-8", "Müller", {}),
        ("gbk", "男", {"encoding": "gbk"}),
    ],
)
def test_encodings(tmp_path, encoding, word, keys):
    (tmp_path / "d.csv").write_bytes(CLEAN.replace("male", word).encode(encoding))
    assert read_records(tmp_path / "d.csv", DataSettings(**keys)).category("SEX")[0] == word


@pytest.mark.parametrize(("name", "message"), [("d.xlsx", "Excel"), ("d.xpt", "SAS"), ("d.xls", "xlsx")])
def test_damaged_files(tmp_path, name, message):
    (tmp_path / name).write_bytes((b"\xd0\xcf\x11\xe0" if name == "d.xls" else b"\0") * 100)
    with pytest.raises(InputError, match=message):
        read_records(tmp_path / name, ORAL)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 4)
    with pytest.raises(InputError, match="limit"):
        read(CLEAN)


@pytest.mark.parametrize(
    ("cells", "keys"),
    [
        (["2024-02-28,20:00", "2024-03-01,08:30"], {}),
        (["28/02/2024,20:00", "01/03/2024,8:30"], {}),
        (["2/28/24,8:00 PM", "3/1/24,8:30 AM"], {"date_order": "mdy"}),
        (["28FEB2024,20:00:00", "01MAR2024,08:30:00"], {}),
        (["20240228,20:00", "20240301,08:30"], {}),
        (["1,20:00", "3,08:30"], {}),
        (["1,20", "3,8.5"], {"columns": {"DATE": "DATE"}}),
        ([".,2024-02-28T20:00", ".,2024-03-01 08:30:00"], {}),
        ([".,2024-02-28T21:00+01:00", ".,2024-03-01T08:30Z"], {}),
        ([".,0:00", ".,36:30"], {}),
    ],
)
def test_dates_and_clock_times(read, cells, keys):
    records = read(f"ID,DATE,TIME,AMT,DV\n1,{cells[0]},5,.\n1,{cells[1]},.,2\n", **keys)
    assert records.events["TIME"].tolist() == [0, 36.5]


def test_timestamps_and_durations_in_a_frame():
    steps = pd.to_timedelta([0, 36], unit="h")
    for time in (steps, datetime.datetime(2024, 1, 1) + steps):
        frame = pd.DataFrame({"ID": 1, "TIME": time, "AMT": [5, 0]})
        assert read_records(frame, DataSettings(units={"time": "day"})).events["TIME"].tolist() == [0, 1.5]


def test_ambiguous_dates_are_refused(read):
    text = "ID,DATE,TIME,AMT,DV 1,01/02/2024,08:00,5,. 1,02/02/2024,08:00,.,2"
    with pytest.raises(InputError, match=r"row 2, column DATE: .* is ambiguous"):
        read(text)
    assert read(text, date_order="dmy").events["TIME"][1] == 24
    assert read(text, date_order="mdy").events["TIME"][1] == 31 * 24
    assert read(text.replace("DATE", "DAT1")).events["TIME"][1] == 24
    with pytest.raises(InputError, match="hour of the day"):
        read("ID,DATE,TIME,AMT,DV 1,2024-01-01,8,5,. 1,2024-01-02,9,.,2")


def test_a_remark_that_begins_with_a_hash_does_not_lose_its_record(read, settle):
    rows = "NOTE,ID,TIME,AMT,DV\n,1,0,5,.\n{},1,1,.,3\n# a remark,,,,\nlate,1,2,.,2\n"
    kept, skipped = settle(rows.format("#2 tube").replace("# a remark,,,,\n", ""), "row 3, column NOTE")
    assert (kept.is_observation.sum(), skipped.is_observation.sum()) == (2, 1)
    assert read(rows.format("#N/A")).is_observation.sum() == 2
    for mark in ("#", "#late"):
        assert "2 comment rows skipped (rows 3, 4)." in read(rows.format(mark)).notes


def test_a_hash_before_an_id_comments_its_record_out(read):
    for name in ("1", "A7"):
        assert read(f"ID,TIME,DV #{name}0,1,2 {name},1,2").notes == ("1 comment row skipped (row 2).",)
