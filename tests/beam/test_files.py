import bz2
import datetime as dt
import gzip
import json
import time
from decimal import Decimal

import apache_beam as beam
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamols as so
from streamols.beam import FitGlobally, FitPerKey, ReadBlocks, ReadEvents, Rejected
from streamols.beam.reader import FileReader, NotationOptions
from streamols.sources.files.pieces import numbered
from streamols.sources.settings import Notation
from tests.beam.support import B_FIT, B, assert_same_fit, one_accumulator, random_rows, run

CSV = "x,y\n1,2\n2,4\n3,5\n4,4\n5,5\n"
JSONL = "".join(json.dumps(row) + "\n" for row in B)


def fit_file(path, content=None, **reading):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return run(lambda p: p | ReadBlocks(path, ["x", "y"], **reading) | FitGlobally("y", ["x"]))


def pieces_of(path, step):
    reader = FileReader(["x", "y"])
    (file,) = reader.find([str(path)])
    counted = [(piece, reader.count_lines(piece)) for piece in reader.split(file, step)]
    return [item for piece in numbered(counted) for item in reader.blocks(piece)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", CSV),
        ("windows.CSV", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("semicolons.csv", CSV.replace(",", ";")),
        ("tabs.tsv", CSV.replace(",", "\t").strip()),
        ("typed.csv", "Sales, by week\n\n" + CSV.upper().replace(",", " , ").replace("\n", "\n\n")),
        ("signs.csv", CSV.replace("1,2", '+1,"2.0"').replace("3,5", "3E+00,5")),
        ("german.csv", CSV.replace(",", ";").replace("1;2", "1,0;2,00")),
        ("mac.csv", CSV.replace("\n", "\r")),
        ("packed.csv.gz", gzip.compress(CSV.encode())),
        ("packed.csv", bz2.compress(CSV.encode())),
        ("copy[1].dat", CSV),
        ("events.txt", JSONL),
        ("plain.jsonl", JSONL),
        ("windows.jsonl", "\ufeff" + JSONL.replace("\n", "\r\n\r\n")),
        ("packed.ndjson.gz", gzip.compress(JSONL.encode())),
    ],
    ids=lambda value: value if "." in str(value)[-7:] else "",
)
def test_files_as_people_save_them(tmp_path, name, content):
    output = fit_file(tmp_path / name, content)
    assert output.values[0].solve().coef == pytest.approx(B_FIT)
    assert output.counts == {"used": 5, "missing": 0, "rejected": 0}


@pytest.mark.parametrize("name", ["b.csv", "b.jsonl", "b.parquet"])
def test_pieces_of_any_size_hold_each_row_once_and_as_tables(tmp_path, name):
    path = tmp_path / name
    if name == "b.parquet":
        pd.DataFrame(B).to_parquet(path, row_group_size=2)
    else:
        path.write_text("title\n" + CSV.strip() if name == "b.csv" else JSONL)
    for step in [*range(1, 40), 2000, None]:
        assert pa.concat_tables(pieces_of(path, step)).to_pylist() == B


def test_no_type_is_guessed_from_the_first_block(tmp_path):
    output = fit_file(tmp_path / "a.csv", "x,y\n" + "1,3\n2,5\n" * 1_100_000 + "2.5,6\n1E+02,201\n")
    assert output.values[0].solve().coef == pytest.approx({"Intercept": 1, "x": 2}, rel=1e-13)
    assert output.values[0].nobs == 2_200_002


def test_bad_csv_lines(tmp_path):
    output = fit_file(tmp_path / "a.csv", CSV + "NA,1\n2,\nten,3\n1,2,3\n4,inf\n")
    assert output.values[0].solve().coef == pytest.approx(B_FIT)
    assert output.counts == {"used": 5, "missing": 2, "rejected": 3}
    assert sorted(letter.reason for letter in output.rejected) == [
        "column 'x': 'ten' is not a number "
        "(a category needs text=, a word for no value needs missing=)",
        "column 'y': the value is infinite (inf)",
        "it has 3 fields, but the header has 2",
    ]


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl", "a.parquet", "a.arrow"])
def test_dead_letters_name_the_file_and_line(tmp_path, name):
    path = tmp_path / name
    frame = pd.DataFrame({"x": 1.0, "y": range(60)}, dtype=float)
    frame.loc[[0, 31, 59], "x"] = 1e300
    first_line = 1
    if name == "a.parquet":
        frame.to_parquet(path, row_group_size=7)
    elif name == "a.arrow":
        frame.to_feather(path, chunksize=7)
    elif name == "a.jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        text = ("title\n\n" + frame.to_csv(index=False)).replace("1e+300,31", "ten,31").encode()
        path.write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
        first_line = 4
    output = fit_file(path, piece_bytes=100)
    assert output.values[0].nobs == 57
    letters = [json.loads(letter.to_json()) for letter in output.rejected]
    places = sorted((letter["file"], letter["line"]) for letter in letters)
    assert places == [(str(path.resolve()), first_line + row) for row in (0, 31, 59)]


def test_every_piece_reads_numbers_as_the_head_spells_them(tmp_path):
    (path := tmp_path / "a.csv").write_text("x;y\n0,5;1\n" + "1,234;2\n" * 50)
    assert pa.concat_tables(pieces_of(path, 40))["x"].to_pylist() == [0.5] + [1.234] * 50


@pytest.mark.parametrize(
    ("content", "notation", "message"),
    [
        (CSV.replace(",", ";").replace("1;2", "1,000;2"), {"decimal": ","}, "decimal or thousands"),
        (CSV.encode("utf-16"), {"encoding": "utf-16"}, "not UTF-8"),
        (CSV.replace(",", ":"), {"sep": ":"}, "no known separator"),
    ],
    ids=range(3),
)
def test_what_has_two_readings_stops_the_job(tmp_path, content, notation, message):
    with pytest.raises(so.DataError, match=message):
        fit_file(tmp_path / "a.csv", content)
    output = fit_file(tmp_path / "a.csv", **notation)
    assert output.values[0].solve().coef == pytest.approx(B_FIT)


@pytest.mark.parametrize("piece_bytes", [None, 12])
def test_keys_are_those_of_the_command_line(tmp_path, piece_bytes):
    (path := tmp_path / "a.csv").write_text("k,x,y\n" + "7,1,2\n" * 5 + "007,1,2\nb,1,2\n7.0,1,2\n")
    read = ReadBlocks(path, ["x", "y"], text=["k"], piece_bytes=piece_bytes)
    fits = run(lambda p: p | read | FitPerKey("y", ["x"], by="k")).values
    assert {key: acc.nobs for key, acc in fits} == {7: 6, "007": 1, "b": 1}


def test_parquet_and_csv_give_the_same_keys(tmp_path):
    frame = pd.DataFrame({"k": ["7", "a ", "NA"], "day": dt.date(2024, 1, 1), "x": 1.0, "y": 2.0})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv")
    read = ReadBlocks(tmp_path / "a.*", ["x", "y"], text=["k", "day"])
    fits = run(lambda p: p | read | FitPerKey("y", ["x"], by=["k", "day"])).values
    day = dt.date(2024, 1, 1)
    assert {key: acc.nobs for key, acc in fits} == {(7, day): 2, ("a", day): 2}


def test_parquet_types_that_polars_lacks(tmp_path):
    x = pa.array([row["x"] for row in B], pa.int64()).cast(pa.timestamp("s", "+05:30"))
    y = pa.array([Decimal(row["y"]) for row in B], pa.decimal256(50, 2))
    pq.write_table(pa.table({"x": x, "y": y}), tmp_path / "a.parquet")
    assert fit_file(tmp_path / "a.parquet").values[0].solve().coef == pytest.approx(B_FIT)


def test_only_the_last_piece_can_end_in_totals(tmp_path):
    rows = "a,1,2\n" * 12_000 + "average,1,2\n" + "a,1,2\n" * 9 + "Total,9,9\n"
    (path := tmp_path / "a.csv").write_text("g,x,y\n" + rows)
    for step in (rows.index("average") + 1, rows.index("Total"), None):
        letters = [item.row for item in pieces_of(path, step) if isinstance(item, Rejected)]
        assert letters == ["Total,9,9"]


def test_a_number_for_no_value(tmp_path):
    frame = pd.DataFrame([*B, {"x": 9, "y": -999}])
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    assert fit_file(tmp_path / "a.*", missing=[-999]).counts["missing"] == 2


def test_bad_json_lines_are_rejected_whole(tmp_path):
    output = fit_file(
        tmp_path / "a.jsonl", JSONL * 2000 + '{"x": "1", "y": 2}\n{"x": 1\nnull\n{"y": 2}\n' + JSONL
    )
    assert output.values[0].solve().coef == pytest.approx(B_FIT)
    assert output.counts == {"used": 10_005, "missing": 1, "rejected": 3}
    assert {letter.row for letter in output.rejected} == {'{"x": "1", "y": 2}', '{"x": 1', "null"}


def test_json_that_beam_could_not_encode_is_rejected(tmp_path):
    output = fit_file(tmp_path / "a.jsonl", '{"x": "\\ud800", "y": 1}\n' + JSONL)
    assert output.counts == {"used": 5, "missing": 0, "rejected": 1}


def test_line_breaks_in_quotes_are_read_or_refused(tmp_path):
    path, rows = tmp_path / "a.csv", "".join(f'{r["x"]},{r["y"]},"a\n9,9,b"\n' for r in B)
    assert fit_file(path, "x,y,note\n" + rows).values[0].solve().coef == pytest.approx(B_FIT)
    with pytest.raises(so.DataError, match="piece_bytes=None"):
        pieces_of(path, 20)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("spellings", [["{}Z"], ["{}"], ["{}Z", "{}", "{}+00:00"]], ids=str)
def test_iso_times_and_text_keys(tmp_path, suffix, spellings):
    rows, path = random_rows(30), tmp_path / f"a.{suffix}"
    frame = pd.DataFrame(rows)
    times = [f"1970-01-01T00:00:{at:02}" for at in range(30)]
    frame["t"] = [spellings[at % len(spellings)].format(t) for at, t in enumerate(times)]
    lines = "\n".join(map(json.dumps, frame.to_dict("records")))
    path.write_text(frame.to_csv() if suffix == "csv" else lines)
    fit = FitPerKey("y", ["x"], by="g", time="t", half_life=5)
    fits = dict(run(lambda p: p | ReadBlocks(path, ["x", "y", "t"], text=["g"]) | fit).values)
    assert_same_fit(fits["b"], one_accumulator(rows[1::3], time="t", half_life=5))


@pytest.mark.parametrize(
    ("name", "content", "error", "message"),
    [
        ("a.csv", "xx,y\n1,2\n", so.DataError, "a.csv: there is no column 'x'; did you mean"),
        ("a.csv", "x,x,y\n1,2,3\n", so.DataError, "any of the columns"),
        ("a.csv", CSV.encode("utf-16"), so.DataError, "not UTF-8"),
        ("a.parquet", b"PAR1\x15 and no more", so.DataError, "a.parquet: "),
        ("a.parquet", b"", so.DataError, "a.parquet: "),
        ("a.gz", gzip.compress(CSV.encode())[:-12], OSError, "a.gz: "),
        ("a.json", json.dumps(B, indent=1)[:-1], so.DataError, "JSON array"),
        ("a.jsonl", JSONL.replace('"x"', '"other"'), so.DataError, "there is no column 'x'"),
        ("*.csv", None, FileNotFoundError, "no file matches"),
    ],
    ids=range(9),
)
def test_unreadable_files_are_explained(tmp_path, name, content, error, message):
    with pytest.raises(error, match=message):
        fit_file(tmp_path / name, content)


@pytest.mark.parametrize("content", ["", "x,y", "x,y\n", "x,y\n\n"])
def test_files_with_no_rows(tmp_path, content):
    assert fit_file(tmp_path / "a.csv", content).values[0].nobs == 0


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_following_sets_aside_rows_with_no_usable_time(tmp_path, suffix):
    path, good = tmp_path / f"a.{suffix}", [*range(9000), 8995]
    frame = pd.DataFrame({"t": [*good, 10, None, time.time() + 1e6, 1e15], "x": 1})
    path.write_text(
        frame.to_csv() if suffix == "csv" else frame.to_json(orient="records", lines=True)
    )
    stamps = beam.Map(lambda row, t=beam.DoFn.TimestampParam: (0, (row, float(t))))
    read = ReadEvents(path, ["x"], time="t", follow="200ms", max_delay="5s")
    gather = beam.WindowInto(beam.window.FixedWindows(10_000)) | beam.GroupByKey()
    (pairs,) = run(lambda p: p | read | stamps | gather | beam.Values() | beam.Map(list)).values
    assert [(row["t"], t) for row, t in pairs if isinstance(row, dict)] == [(t, t) for t in good]
    reasons = " ".join(row.reason for row, _ in pairs if isinstance(row, Rejected))
    causes = ["older than a row before it", "is missing", "ahead of the clock", "is no date"]
    assert [reasons.count(cause) for cause in causes] == [1, 1, 1, 1]
    lines = sorted(row.line for row, _ in pairs if isinstance(row, Rejected))
    assert lines == [len(good) + at + (suffix == "csv") for at in (1, 2, 3, 4)]


@pytest.mark.parametrize("follow", [None, "100ms"])
def test_events_are_stamped_from_milliseconds(tmp_path, follow):
    path = tmp_path / "a.csv"
    path.write_text("x,t\n1,1700000000000\n2,1700000001500\n")
    read = ReadEvents(path, ["x"], time="t", time_unit="ms", follow=follow)
    stamps = beam.Map(lambda row, t=beam.DoFn.TimestampParam: (row["t"], float(t)))
    found = run(lambda p: p | read | stamps).values
    assert sorted(found) == [(1.7e12, 1.7e9), (1.7e12 + 1500, 1.7e9 + 1.5)]


def test_a_time_unit_must_be_known_and_is_not_for_dates(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("x,t\n1,2024-01-31\n")
    with pytest.raises(ValueError, match="time_unit must be one of"):
        ReadEvents(path, ["x"], time="t", time_unit="days")
    with pytest.raises(ValueError, match="holds dates"):
        beam.Pipeline("FnApiRunner") | ReadEvents(path, ["x"], time="t", time_unit="ms")


def test_the_readers_type_hints_name_every_option_of_notation():
    assert NotationOptions.__optional_keys__ == {"spell", *vars(Notation())}


def test_names_comments_and_tables(tmp_path):
    content = CSV.partition("\n")[2] + "#3,900\n\nAnnual\nx,y\n15,20\n"
    notation = {"names": ["x", "y"], "comment": "#", "tables": "first"}
    output = fit_file(tmp_path / "a.csv", content, piece_bytes=12, **notation)
    assert output.values[0].solve().coef == pytest.approx(B_FIT)
