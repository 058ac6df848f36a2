"""Excel, Stata, JSON arrays, and the corners of Parquet and Arrow."""

import csv
import datetime as dt
import gzip
import json
import uuid
import zipfile
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamols as so
from streamols.sources.files import passes, sheets, stata
from streamols.sources.locate import find_sources, resume
from streamols.sources.selection import ColumnContent, WantedColumns
from streamols.sources.settings import Settings
from streamols.sources.source_columns import feature_columns
from tests.sources.support import SALES, assert_fits_sales, read, write

TABLE = [list(SALES), *SALES.to_numpy().tolist()]


def save_workbook(**tables):
    book = openpyxl.Workbook()
    for name, rows in tables.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")


def test_a_sheet_as_people_save_it_is_read_as_its_csv(cli):
    rows = [["Sales by day"], [], ["note", "day", "x", "y"]]
    for at, (_, x, y) in enumerate(TABLE[1:]):
        day = dt.date(2024, 1, 1) + dt.timedelta(at)
        rows.append(["a, b", day, str(x) if at % 3 else x, y])
    rows[10] = []
    rows[11][2] = "#N/A"
    rows[12][3] = "#DIV/0!"
    rows.append(["Total", dt.date(2024, 6, 1), 1e3, 1e4])
    save_workbook(sales=rows)
    with Path("a.csv").open("w", newline="") as file:
        csv.writer(file).writerows(row + [""] * (4 - len(row)) for row in rows)

    assert "a.xlsx, row 13, column 'y': '#DIV/0!'" in cli.error("fit a.xlsx -y y -x x,day")
    fit = cli.json("fit a.xlsx -y y -x x,day --skip-bad")
    assert fit["nobs"] == 57
    assert fit == cli.json("fit a.csv -y y -x x,day --skip-bad")


def test_a_decimal_comma_is_for_text_and_leaves_true_numbers_alone(cli):
    save_workbook(a=[["x", "y"], ["1,5", 1.234], ["1.000,5", 2.5]])
    assert read("a.xlsx", decimal=",").rows() == [(1.5, 1.234), (1000.5, 2.5)]


def test_the_sheet_is_the_only_one_with_the_columns_or_is_named(cli):
    save_workbook(notes=[["Made by", "me"]], sales=TABLE)
    assert_fits_sales(cli.json("fit a.xlsx -y y"), ["store", "x"])
    assert "none of the sheets 'notes', 'sales'" in cli.error("fit a.xlsx -y z")

    save_workbook(early=TABLE[:21], late=[TABLE[0], *TABLE[21:]])
    assert "'early', 'late' all have the columns; name one with --sheet" in cli.error(
        "fit a.xlsx -y y"
    )
    assert "did you mean 'late'" in cli.error("fit a.xlsx -y y --sheet lat")
    for _ in range(2):
        assert cli.json("fit a.xlsx -y y --sheet Early --state early")["nobs"] == 20
    assert "another sheet" in cli.error("fit a.xlsx -y y --sheet late --state early")
    cli.ok("fit a.xlsx -y y --sheet late --state late")
    assert (so.load("early") + so.load("late")).nobs == 60


def test_what_is_no_workbook_or_too_large_is_refused(cli, monkeypatch):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.csv", "x,y\n1,2\n")
    assert "zip archive" in cli.error("fit a.zip -y y")
    Path("a.xls").write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")
    assert "save it as .xlsx" in cli.error("fit a.xls -y y")
    save_workbook(a=TABLE)
    monkeypatch.setattr(sheets, "_MOST_SHARED_TEXT", 10)
    assert "over the limit" in cli.error("fit a.xlsx -y y")


@pytest.mark.parametrize("extension", ["xlsx", "dta", "json"])
def test_reading_resumes_from_every_mark(cli, monkeypatch, extension):
    monkeypatch.setattr(passes, "BLOCK", 300)
    monkeypatch.setattr(passes, "_FIRST_BLOCK", 300)
    monkeypatch.setattr("streamols.sources.files.columnar._CELLS_AT_ONCE", 20)
    monkeypatch.setattr("streamols.sources.files.columnar._FEWEST_ROWS_AT_ONCE", 1)
    write(f"a.{extension}", SALES)

    def batches_after(marks):
        (source,) = find_sources([f"a.{extension}"], Settings(), print)
        resume([source], marks, {})
        return [one for one in source.batches(WantedColumns(["y"], {})) if len(one.frame)]

    batches = batches_after({})
    assert len(batches) > 2
    for at, batch in enumerate(batches, 1):
        both = [*batches[:at], *batches_after({batch.mark.key: batch.mark})]
        assert [y for one in both for y in one.frame["y"]] == SALES["y"].tolist()


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata_labels_missing_codes_and_dates(cli, monkeypatch, version):
    monkeypatch.setattr(stata, "_CELLS_AT_ONCE", 8)
    days = pd.to_datetime(["1970-01-02", None, "1970-01-04", "1970-01-05"])
    frame = pd.DataFrame({"size": [2, 1, 2, 3], "age": [30, 90, 41, 77], "day": days})
    frame = frame.astype({"size": "int8", "age": "int8"}).assign(name=["a", "é", "", "b"])
    labels = {"size": {1: "small", 2: "large", 3: "large"}, "age": {90: "90 or over"}}
    options = {"value_labels": labels, "convert_dates": {"day": "td"}, "write_index": False}
    frame.to_stata("a.dta", version=version, **options)
    data = Path("a.dta").read_bytes()
    assert data.count(bytes([3, 77])) == 1
    Path("a.dta").write_bytes(data.replace(bytes([3, 77]), bytes([3, 102])))  # the code .a

    assert read("a.dta").to_dict(as_series=False) == {
        "size": ["large", "small", "large", "large"],
        "age": [30, 90, 41, None],
        "day": [86400, None, 3 * 86400, 4 * 86400],
        "name": ["a", "é", None, "b"],
    }
    assert read("a.dta", [], {"size": ColumnContent.MEASURE})["size"].to_list() == [2, 1, 2, 3]
    ages = read("a.dta", [], {"age": ColumnContent.LABEL})["age"]
    assert ages.to_list() == ["30", "90 or over", "41", None]


@pytest.mark.parametrize("version", [114, 118])
def test_a_stata_file_that_is_cut_short_is_refused(cli, version):
    SALES.to_stata("a.dta", version=version, write_index=False)
    data = Path("a.dta").read_bytes()
    for size in (20, len(data) // 2, len(data) - 200, len(data) - 201):
        Path("a.dta").write_bytes(data[:size])
        assert "Stata" in cli.error("fit a.dta -y y")


def test_a_json_array_may_be_compressed_and_grow(cli):
    events = SALES.to_dict("records")
    for n_events in (30, 60):
        text = "\ufeff " + json.dumps(events[:n_events])
        Path("a").write_bytes(gzip.compress(text.encode()))
        fit = cli.json("fit a -y y --state s")
    assert_fits_sales(fit, ["store", "x"])


def test_a_json_array_keeps_long_keys_and_names_a_bad_object(cli):
    Path("a").write_text(json.dumps([{"k": 2**70 + 1, "y": 0.1}], indent=1))
    assert read("a", ["y"], {"k": ColumnContent.LABEL}).rows() == [(str(2**70 + 1), 0.1)]
    Path("a").write_text('[{"y": 1}, {"y": 2}, {"y": "two"}]')
    assert "a, object 3, column 'y'" in cli.error("fit a -y y")
    Path("a").write_bytes(b'[{"y": 1, "k": "\xe9"}]')
    assert cli.error("fit a -y y").endswith("invalid bytes in UTF8 string.\n")
    assert read("a", ["k"], encoding="cp1252").item() == "é"


@pytest.mark.parametrize("extension", ["parquet", "feather"])
@pytest.mark.parametrize("name", [None, "id"])
def test_a_pandas_index_is_a_feature_only_by_name(cli, extension, name):
    index = pd.Index([at * at for at in range(60)], name=name)
    write(f"k=1/a.{extension}", SALES.set_index(index))
    assert_fits_sales(cli.json("fit k=1 -y y"), ["store", "x"])
    assert read(".").columns == ["store", "x", "y", "k"]
    stored_as = name or "__index_level_0__"
    assert read(".", ["*", stored_as])[stored_as].to_list() == index.tolist()


KEY = uuid.UUID("12345678-9abc-def0-1234-56789abcdef0")
SPLIT = {"use_dictionary": False, "column_encoding": {"a": "BYTE_STREAM_SPLIT"}}


@pytest.mark.parametrize(
    ("column", "options", "expected"),
    [
        ([dt.datetime(9999, 12, 31)], {"use_deprecated_int96_timestamps": True}, 253402214400),
        (["é".encode()], {}, "é"),
        (pa.array([b"ab"]).dictionary_encode(), {}, "ab"),
        (pa.array([KEY.bytes], pa.uuid()), {}, str(KEY)),
        (pa.array([b"\x00\x17"], pa.binary(2)), {}, "0x0017"),
        ([Decimal("1.25")], SPLIT, 1.25),
        ([Decimal("1.25")], SPLIT | {"store_decimal_as_integer": True}, 1.25),
    ],
)
def test_parquet_as_other_programs_write_it(cli, column, options, expected):
    pq.write_table(pa.table({"a": column}), "a", **options)
    assert read("a").item() == expected


def test_bytes_that_are_not_text_are_refused_only_if_they_are_wanted(cli):
    pq.write_table(pa.table({"a": [b"\xff"], "y": [1]}), "a")
    assert "column 'a' holds bytes that are not UTF-8" in cli.error("fit a -y y")
    assert read("a", ["y"]).item() == 1


def test_an_arrow_file_whose_dictionary_grows(cli):
    schema = pa.schema({"x": pa.dictionary(pa.int32(), pa.string(), ordered=True)})
    options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)
    with pa.ipc.new_file("a", schema, options=options) as writer:
        for levels in ("c", "cb", "cba"):
            codes = pa.array([0, len(levels) - 1], pa.int32())
            column = pa.DictionaryArray.from_arrays(codes, list(levels), ordered=True)
            writer.write(pa.record_batch([column], schema))
    assert "".join(read("a")["x"]) == "cccbca"


@pytest.mark.parametrize("extension", ["parquet", "feather", "dta"])
def test_an_ordered_category_reaches_the_model_in_its_order(cli, extension):
    levels = ["small", "medium", "large"]
    size = pd.Categorical.from_codes([2, 0, 1] * 20, levels, ordered=True)
    write(f"a.{extension}", SALES.assign(size=size))
    columns = WantedColumns(["size"], {})
    (source,) = find_sources([f"a.{extension}"], Settings(), print)
    frame = next(source.batches(columns)).frame
    assert feature_columns(frame, columns)["size"].dtype == pl.Enum(levels)
    groups = cli.lines(f"fit a.{extension} -y y -x x,size --by size")
    assert [group["nobs"] for group in groups] == [20] * 3
