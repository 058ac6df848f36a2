"""Every format and every way of saving a file gives the same fit, or names the cause."""

import bz2
import csv
import datetime as dt
import gzip
import io
import json
import random
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamols.sources.text.delimited import Delimited
from streamols.sources.text.record_bounds import scan

FIT = "fit data -y y -x x,z,g"
pytestmark = pytest.mark.usefixtures("small_blocks")


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def arrow_stream(rows):
    table, sink = rows.cast({"g": pl.Categorical}).to_arrow(), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=70)
    return sink.getvalue()


def written(rows, method):
    getattr(rows, method)(sink := io.BytesIO())
    return sink.getvalue()


FORMATS = {
    "gzip": lambda rows: gzip.compress(rows.write_csv().encode()),
    "bzip2": lambda rows: bz2.compress(rows.write_csv().encode()),
    "zstd": lambda rows: zstd(rows.write_csv(separator="\t").encode()),
    "zstd frames": lambda rows: b"".join(
        zstd(p.write_ndjson().encode()) for p in rows.iter_slices(900)
    ),
    "json lines": lambda rows: rows.write_ndjson().encode(),
    "parquet": lambda rows: written(rows, "write_parquet"),
    "arrow": lambda rows: written(rows, "write_ipc"),
    "arrow stream": arrow_stream,
}
SAVED_AS = {
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: "\n".join(
        ",".join(f'"{cell.replace(".", ",")}"' for cell in line.split(",")) for line in text.split()
    ),
    "semicolons": lambda text: "sep=;\n" + text.replace(",", ";"),
    "bars": lambda text: text.replace(",", "|"),
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title": lambda text: 'Report on x, y\n"Made, by hand",,,\n\n' + text,
    "empty rows": lambda text: (
        "\n" + text.replace("1\n", "1\n\n").replace("2\n", "2\n,,,\n") + " \n"
    ),
    "lines of spaces": lambda text: "Title\n" + (" " * 5000 + "\n") * 3 + text,
    "padded": lambda text: text.replace(",", " , "),
    "cased header": lambda text: text.replace("x,z,g,y", " X,Z ,G,Y"),
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "trailing separators below": lambda text: text.replace("\n", ",\n").replace("y,\n", "y\n"),
    "no last newline": str.rstrip,
    "cr": lambda text: text.replace("\n", "\r"),
    "minus signs": lambda text: text.replace("-", "\u2212"),
    "notes of several lines": lambda text: text.replace("\n", ',"a ""b"",\nc"\n'),
    "inch marks": lambda text: text.replace("\n", ',5" disk\n'),
}


@pytest.mark.parametrize("form", FORMATS)
def test_formats(cli, sample, agrees, form):
    rows = sample(1500)
    Path("data").write_bytes(FORMATS[form](rows))
    for _ in range(2):
        agrees(cli.json(f"{FIT} --state s"), rows)


@pytest.mark.parametrize("form", ["gzip", "bzip2", "zstd", "parquet", "arrow", "arrow stream"])
def test_a_file_cut_short_is_an_error(cli, sample, form):
    Path("data").write_bytes(FORMATS[form](sample(300))[:-50])
    assert "cut short" in cli.error(FIT)


@pytest.mark.parametrize("way", SAVED_AS)
def test_files_as_people_save_them(cli, sample, agrees, way):
    rows = sample(150)
    Path("data").write_bytes(SAVED_AS[way](rows.write_csv()).encode())
    printed = cli.json(FIT)
    agrees(printed, rows)
    assert printed["n_missing"] == printed["n_bad"] == 0


def test_folders_and_globs_match_columns_by_name(cli, sample, agrees):
    rows = sample(90)
    Path("d/inner").mkdir(parents=True)
    rows[:30].write_csv("d/a.csv")
    rows[30:60].select("y", "g", "z", X="x", extra=1).write_parquet("d/inner/b.parquet")
    rows[60:].select("g", "y", "x", "z").write_ndjson("d/c.jsonl")
    Path("d/_SUCCESS").touch()
    for sources in ("d", "d/**/*.*", "d/a.csv d"):
        agrees(cli.json(f"fit {sources} -y y -x x,z,g"), rows)


@pytest.mark.parametrize("word", ["", "NA", "N/A", "null", " NA ", "NaN", '""'])
def test_words_for_no_value(cli, sample, agrees, word):
    rows = sample(150)
    Path("data").write_text(rows.write_csv() + f"{word},1,a,1\n1,1,{word},1\n1,1,a,{word}\n")
    printed = cli.json(FIT)
    agrees(printed, rows)
    assert printed["missing"] == {"x": 1, "g": 1, "y": 1}


def test_own_words_for_no_value(cli):
    Path("data").write_text("x,g,y\n" + "1.5,NA,2\n2,EU,3\n" * 99 + "-999,EU,1\n")
    printed = cli.json("fit data -y y --missing -999")
    assert printed["n_missing"] == 1 and "g[NA]" in printed["terms"]


def test_no_words_for_no_value(cli):
    Path("data").write_text("x,g,y\n1,NA,2\n2,EU,3\n")
    assert cli.json("fit data -y y --missing", "")["nobs"] == 2


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(("code", "dtype"), [(-999, pl.Float64), (-99.9, pl.Float32)])
def test_a_number_for_no_value_in_every_row_and_format(cli, sample, agrees, form, code, dtype):
    rows, is_gap = sample(400), pl.int_range(400) % 10 == 7
    rows = rows.with_columns((pl.col("x") * 8).round().cast(dtype))
    coded = rows.with_columns(x=pl.when(is_gap).then(pl.lit(code, dtype)).otherwise("x"))
    Path("data").write_bytes(FORMATS[form](coded))
    agrees(cli.json(f"{FIT} --missing={code}"), rows.filter(~is_gap))


def test_a_thousand_is_not_the_key_one(cli):
    Path("data").write_text("k;x;y\n1.000;1;2\n1;1;2\n1,0;1;2\n")
    assert [line["nobs"] for line in cli.lines("fit data -y y --by k --decimal ,")] == [1, 2]


def test_only_a_files_last_row_can_be_its_totals(cli):
    for at in range(95, 135):  # one of which ends a block
        Path("data").write_text("g,x,y\n" + "a,1,2\n" * at + "average,1,2\n" + "a,2,3\n" * 9)
        assert cli.json("fit data -y y")["nobs"] == at + 10
        Path("data").write_text("g,x,y\n" + "a,1,2\n" * at + "Total,1,2\n\n")
        assert f"line {at + 2}: 'Total' marks" in cli.error("fit data -y y")


def test_a_label_of_totals_is_a_level_only_as_a_whole_earlier_cell(cli):
    Path("data").write_text("g,x,y\nTotalEnergies,1,2\n" + "a,2,3\n" * 300 + "Total,9,9\n")
    assert "'Total' marks" in cli.error("fit data -y y -x x")
    for rows in (9, 10):
        Path("data").write_text("g,x,y\n" + "average,1,2\n" * rows)
        assert cli.json("fit data -y y -x x --state s")["nobs"] == rows


def test_what_only_resembles_a_number_for_no_value(cli):
    Path("data").write_text("g,b,y\n" + "00,false,1\n1,true,2\n" * 99 + "0.0,true,1\n1,true,0.0\n")
    assert cli.json("fit data -y y --categories g --missing 0")["missing"] == {"g": 1, "y": 1}


def test_odd_parquet_types(cli):
    times = pd.to_datetime(["1970-01-01T05:30:01+05:30", "1970-01-01T05:30:02+05:30"])
    keys = {"k": [Decimal("1.000")] * 2, "span": pd.Timedelta(seconds=7)}
    pd.DataFrame({"t": times, "y": [2, 4]} | keys).to_parquet("data")
    printed = json.loads(cli.start("fit data -y y --by k,span --json").communicate()[0])
    assert (printed["key"], printed["beta"]) == ({"k": 1, "span": 7}, [0, 2])
    Path("failed.parquet").touch()
    assert "cut short" in cli.error("fit failed.parquet -y y")


def test_a_resumed_column_keeps_its_kind_though_named_like_a_pattern(cli):
    Path("a").write_text("ok?,y\n1,2\n")
    Path("b").write_text("ok?,y\n2024-01-01,2\n")
    cli.ok("fit a -y y -x ok? --state s")
    assert "is not a number" in cli.error("fit b -y y -x ok? --state s")


@pytest.mark.parametrize("header", ["#id", "{id}"])
def test_braces_do_not_make_json(cli, header):
    Path("data").write_text(f"{header},x,y\n{{A1}},1,2\n{{A2}},2,5\n")
    assert cli.json("fit data -y y -x x")["beta"] == [-1, 3]


@pytest.mark.parametrize("spelling", ["État", "état "])
def test_a_key_is_found_in_any_spelling_of_a_header(cli, spelling):
    events = [{"état" if at < 200 else spelling: at, "y": 1} for at in range(300)]
    Path("data").write_text("\n".join(map(json.dumps, events)))
    assert cli.json("fit data -y y -x état")["nobs"] == 300


def test_a_key_that_changes_case_within_a_file(cli, sample, agrees):
    rows = sample(200)
    Path("data").write_text(rows[:99].write_ndjson() + rows[99:].rename(str.upper).write_ndjson())
    agrees(cli.json(FIT), rows)
    lone = '{"X": 1, "z": 1, "g": "a", "y": 1}\n'
    Path("data").write_text(rows.with_columns(X=7).write_ndjson() + lone)
    agrees(cli.json(FIT), rows)


@pytest.mark.parametrize("line", ["exported", '2,"y":3}'])
def test_a_stray_line_above_json_lines(cli, sample, agrees, line):
    Path("data").write_text(f"{line}\n" + sample(50).write_ndjson())
    assert "line 1: not one JSON object" in cli.error(FIT)
    agrees(cli.json(f"{FIT} --skip-bad"), sample(50))


def test_too_many_columns_are_refused_but_may_be_chosen_from(cli):
    header = ",".join(f"C{at}" for at in range(20_000))
    Path("data").write_text(f"{header}\n" + "".join(f"{f'{v},' * 19_999}{2 * v}\n" for v in (1, 2)))
    assert "19,999 features are over the limit of 4,096" in cli.error("fit data -y c19999")
    assert cli.json("fit data -y c19999 -x c7")["beta"] == [0, 2]


@pytest.mark.parametrize("content", ["", "x,sales\n"])
def test_a_fit_of_no_rows_still_names_its_target(cli, content):
    Path("data").write_text(content)
    assert cli.json("fit data -y sales -x x")["target"] == "sales"


def slope_of(cli, cells, values, flags="", sep=","):
    with Path("data").open("w", newline="") as file:
        csv.writer(file, delimiter=sep).writerows(
            [("x", "y"), *zip(cells, (f"{round(y * 1000)}e-3" for y in values), strict=True)]
        )
    printed = cli.json(f"fit data -y y -x x {flags}")
    assert printed["nobs"] == len(cells)
    return printed["beta"]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%b-%Y"),
        *("%d %B %Y", "%b %d, %Y", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M", "%m/%d/%Y %I:%M %p"),
        *("%Y-%m-%dT%H:%M:%S.%f+00:00", "%a, %d %b %Y %H:%M:%S GMT", "%Y%m%dT%H%M%S"),
    ],
)
def test_date_spellings(cli, form):
    has_clock = "%M" in form
    start = dt.datetime(2024, 1, 2, 15 * has_clock, tzinfo=dt.UTC)
    days = [start + dt.timedelta(days=9 * n) for n in range(9)]
    found = slope_of(cli, [day.strftime(form) for day in days], [day.timestamp() for day in days])
    assert found == pytest.approx([0, 1], abs=1e-6)


def test_zones_and_mixed_spellings(cli):
    cells = ["1970-01-02", "1970-01-01T02:00:00+01:00", "3 Jan 1970"]
    assert slope_of(cli, cells, [86_400, 3600, 172_800]) == pytest.approx([0, 1])


@pytest.mark.parametrize(
    ("cells", "values", "sep"),
    [
        (["1,234", "5", "1,234,567.5"], [1234, 5, 1234567.5], ","),
        (["1.234", "5", "2.000,5"], [1234, 5, 2000.5], ";"),
        (["1,234", "5", "0,125"], [1.234, 5, 0.125], ";"),
        (["1 234", "5", "1'000.5"], [1234, 5, 1000.5], ","),
        (["TRUE", "false", "True"], [1, 0, 1], ","),
    ],
)
def test_number_spellings(cli, cells, values, sep):
    assert slope_of(cli, cells, values, sep=sep) == pytest.approx([0, 1], abs=1e-9)


@pytest.mark.parametrize(
    ("cells", "sep", "flag", "values"),
    [
        (["1,234", "2,500", "7"], ",", "--decimal .", [1234, 2500, 7]),
        (["1,234", "2,500", "7"], ";", "--decimal ,", [1.234, 2.5, 7]),
        (["1.234", "2.500", "7"], ";", "--decimal ,", [1234, 2500, 7]),
        (["02/01/1970", "03/01/1970"], ",", "--date-order dmy", [86_400, 172_800]),
    ],
)
def test_two_readings_need_a_flag(cli, cells, sep, flag, values):
    assert slope_of(cli, cells, values, flag, sep) == pytest.approx([0, 1], abs=1e-9)
    message = cli.error("fit data -y y -x x --skip-bad")
    assert "line 2, column 'x'" in message and flag in message


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_a_flag(cli, sample, encoding):
    Path("data").write_bytes(sample(99).write_csv().replace("c", "é").encode(encoding))
    assert "--encoding" in cli.error(f"{FIT} --skip-bad")
    assert "g[é]" in cli.json(f"{FIT} --encoding {encoding}")["terms"]


@pytest.mark.parametrize("cells", [["$5", "$6"], ["5%", "7%"], ["5 kg", "7 kg"], ["3", "?", "-"]])
def test_numbers_never_become_a_category(cli, cells):
    Path("data").write_text("x,y\n" + "".join(f"{cell},1\n" for cell in cells))
    assert "line 2, column 'x'" in cli.error("fit data -y y")
    assert len(cli.json("fit data -y y --categories x")["terms"]) == len(cells)


def test_a_level_in_two_spellings(cli):
    Path("data").write_text("g,y\nété,1\ne\u0301te\u0301,2\nEWR,3\n", "utf-8")
    assert cli.json("fit data -y y --state s")["terms"] == ["Intercept", "g[été]"]
    Path("more").write_text("g,y\newr,1\n")
    assert "'ewr' is also spelt 'EWR'" in cli.error("fit more -y y --state s --skip-bad")
    assert len(cli.json("fit data more -y y --categories g")["terms"]) == 3


def test_a_row_of_totals_is_not_data(cli):
    Path("data").write_text("name,x,y\na,1,2\nb,2,4\n\nTotal,3,6\n,,\n")
    assert "line 5: 'Total' marks a row of totals" in cli.error("fit data -y y -x x")
    assert cli.json("fit data -y y -x x --skip-bad")["nobs"] == 2
    Path("data").write_text("name,x,y\nTotal,1,2\nShell,2,4\nTotal,3,6\n")
    assert cli.json("fit data -y y -x x")["nobs"] == 3


def test_nor_after_a_block_of_words(cli):
    Path("data").write_text("x,y\n" + "unknown,1\n" * 200 + "3.5,2\n")
    assert "line 202, column 'x': '3.5' is a number among text" in cli.error("fit data -y y")


@pytest.mark.parametrize("method", ["write_parquet", "write_ndjson"])
def test_numbers_stored_as_text_are_an_error(cli, method):
    getattr(pl.DataFrame({"x": list("12345"), "y": [2, 4, 5, 4, 5]}), method)("data")
    assert "column 'x': '1' is a number written as text" in cli.error("fit data -y y")


@pytest.mark.parametrize("extra", [False, True])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("oops,1,a,1", "column 'x': 'oops' is not a number"),
        ("1,inf,a,1", "column 'z': the value is infinite"),
        ("1,1,a,1e200", "column 'y': 1e+200 is over"),
        ("1,5,1,a,1", "fields, but the header has"),
        ("1,1,a", "fields, but the header has"),
        ('1,1,"a,1', "quote"),
    ],
)
def test_a_bad_row_stops_a_file_or_is_counted(cli, sample, agrees, line, message, extra):
    rows = sample(150)
    lines = rows.write_csv().splitlines()
    lines[100:100] = ["", line]
    Path("data").write_text("".join(f"{'n,' * (extra and bool(one))}{one}\n" for one in lines))
    error = cli.error(FIT)
    assert "data, line 102" in error and message in error
    status, out, err = cli(f"{FIT} --skip-bad --json")
    agrees(json.loads(out), rows)
    assert not status and json.loads(out)["n_bad"] == 1 and "line 102" in err


def test_a_row_that_overflows_the_sums_is_a_bad_row(cli):
    Path("data").write_text("x,y\n1,2\n2,4\n1e99,1\n3,5\n4,4\n5,5\n")
    assert "line 4" in cli.error("fit data -y y --robust --state s")
    printed = cli.json("fit data -y y --robust --state s --skip-bad")
    assert printed["beta"] == pytest.approx([2.2, 0.6]) and printed["n_bad"] == 1


def test_a_negative_weight_is_a_bad_row(cli):
    Path("data").write_text("x,y,w\n1,2,1\n2,3,-1\n")
    assert "line 3, column 'w': the weight -1 is negative" in cli.error("fit data -y y --weight w")


@pytest.mark.parametrize(
    "line",
    ["{broken", "[1]", '{"x":[1]}', '{"g":{"a":1}}', '{"x":"no"}', '{"x":1e999}', "[" * 9999],
    ids=lambda line: line[:12],
)
def test_a_bad_event(cli, sample, agrees, line):
    rows = sample(80)
    Path("data").write_text(f'{rows.write_ndjson()}\n{line}\n{{"x":NaN,"y":1}}\n')
    assert "data, line 82" in cli.error(FIT)
    printed = cli.json(f"{FIT} --skip-bad")
    agrees(printed, rows)
    assert (printed["n_bad"], printed["n_missing"]) == (1, 1)


def test_a_key_may_come_late_but_not_never(cli, sample, agrees):
    rows = sample(80)
    Path("data").write_text(rows.drop("z").write_ndjson() + rows.write_ndjson())
    agrees(cli.json(FIT), rows)
    assert "no column 'wind'" in cli.error("fit data -y y -x wind")


def test_column_types_of_parquet(cli):
    x = pd.Series([1, 2, 3, 4, 5])
    columns = {
        "i": x.astype("int8"),
        "t": pd.to_datetime(x, unit="s"),
        "c": x.astype(str).astype("category"),
    }
    pd.DataFrame(columns | {"d": pd.to_timedelta(x, "s"), "y": [2, 4, 5, 4, 5]}).to_parquet("data")
    for name in "itd":
        assert cli.json(f"fit data -y y -x {name}")["beta"] == pytest.approx([2.2, 0.6])
    assert cli.json("fit data -y y -x c")["terms"][1] == "c[2]"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no header"),
        (b"x:y\n1:2\n", "--sep"),
        (b"x,x,y\n1,2,3\n", "could be any of"),
        (b"PK\x03\x04", "spreadsheet"),
        (b'[{"x": 1, "y": 2}', "JSON array"),
    ],
)
def test_what_is_not_a_table(cli, content, message):
    Path("data").write_bytes(content)
    assert message in cli.error("fit data -y y -x x*")


@pytest.mark.parametrize("unread", ["", "n,"])
def test_the_quick_and_careful_readers_agree_on_damaged_files(cli, sample, monkeypatch, unread):
    rng, junk = random.Random(3), [",", "\n", "\r\n", '"', " ", "NA", "e", "\0", "\r", '""', "\t"]
    clean = "".join(unread + line for line in sample(40).write_csv().splitlines(keepends=True))
    for _ in range(25):
        text = clean
        for at in rng.sample(range(30, len(clean)), 2):
            text = text[:at] + rng.choice(junk) + text[at + rng.randrange(2) :]
        Path("data").write_bytes(text.encode())
        command = "fit data -y y -x x,z,g --categories g --skip-bad --decimal . --json"
        quick = cli.ok(command)
        with monkeypatch.context() as patch:
            patch.setattr(Delimited, "_quickly", lambda *_: None)
            assert cli.ok(command) == quick, text


def test_the_scan_agrees_with_the_csv_module():
    rng = random.Random(0)
    for _ in range(200):
        rows = [
            ["".join(rng.choices('ab,"\n', k=rng.randrange(9))) for _ in range(rng.randint(2, 6))]
            for _ in range(rng.randint(1, 20))
        ]
        csv.writer(sink := io.StringIO()).writerows(rows)
        data = sink.getvalue().encode()
        records = scan(data, ",")
        assert records.fields.tolist() == list(map(len, rows))
        assert (records.ends[-1], records.last_lines[-1]) == (len(data) - 1, data.count(b"\n"))
        assert scan(data + b'a"b,c"\n', ",") is None


def test_the_flags_that_settle_how_a_file_is_laid_out(cli):
    rows = "a,1,2\nb,2,4\n#c,3,900\nc,3,5\nd,4,4\ne,5,5\n\nAnnual\nyear,x,y\n2023,15,20\n"
    Path("data").write_text(rows)
    command = "fit data -y y -x x --skip-bad --names id,x,y"
    for advice, flag in [
        ("pass --comment '#'", "--comment #"),
        ("line 8: a second table starts here; pass --tables first", "--tables first"),
    ]:
        assert advice in cli.error(command)
        command += f" {flag}"
    assert cli.json(command)["beta"] == pytest.approx([2.2, 0.6])
