"""Text files as people save them give the same rows whole, in blocks, resumed and in pieces."""

import datetime as dt
import re

import polars as pl
import pytest

from streamols.sources.files import passes, pieces
from streamols.sources.locate import find_sources, resume
from streamols.sources.selection import ColumnContent, WantedColumns
from streamols.sources.settings import Settings

B = [(1, 2), (2, 4), (3, 5), (4, 4), (5, 5)]


def lines(form, rows=B):
    return "".join(form.format(x=x, y=y) + "\n" for x, y in rows)


def wanted():
    return WantedColumns(["x"], {"y": ColumnContent.MEASURE})


def rows_and_faults(batches):
    rows = [row for one in batches if len(one.frame) for row in one.frame.select("x", "y").rows()]
    return rows, sorted(fault for batch in batches for fault in batch.faults)


@pytest.fixture
def source(tmp_path):
    def write(text, **notation):
        (tmp_path / "a").write_bytes(text.encode())
        return find_sources([str(tmp_path / "a")], Settings(**notation), print)[0]

    return write


@pytest.fixture
def read(source):
    return lambda text, **notation: rows_and_faults(
        list(source(text, **notation).batches(wanted()))
    )


def in_pieces(file, piece_bytes):
    access = file.access
    parts = pieces.split(access.file_system.status(file.path), wanted(), access, piece_bytes)
    parts = pieces.numbered([(part, pieces.count_lines(part, access)) for part in parts])
    return rows_and_faults([b for part in parts for b in pieces.read_piece(part, wanted(), access)])


IDS = "id,x,y\n" + lines("a{x},{x},{y}")
DOUBTFUL = IDS.replace("a3", "#c,3,900\na3")
NAMES = {"names": ["x", "y"]}
FILES = {
    "comment above": ("# made by hand\n" + DOUBTFUL, {}),
    "comment below the header": (DOUBTFUL.replace("y\n", "y\n# in metres\n"), {}),
    "comment among rows": (IDS.replace("a3", "# a gap\na3") + "# the end\n", {}),
    "comment that names the columns": ("# id, x, y\n" + IDS, {}),
    "many comments": ('# a,"note\n' * 150 + IDS, {}),
    "named comments": (DOUBTFUL, {"comment": "#"}),
    "other comments": (DOUBTFUL.replace("#", "%"), {"comment": "%"}),
    "no comments": (IDS.replace("a3", "#3"), {"comment": ""}),
    "hashes in every row": ("# colours\n" + IDS.replace("a", "#"), {}),
    "a spreadsheet's error": ("# made by hand\n" + IDS.replace("a3", "#N/A"), {}),
    "numpy": ("# x,y\n" + lines("{x},{y}"), {}),
    "numpy with spaces": ("# run 7\n# x y\n" + lines("{x:.3e} {y:.3e}"), {}),
    "tight header": ("#x,y\n" + lines("{x},{y}"), {}),
    "json": ("\ufeff" + "# exported\n" * 9 + lines('{{"x": {x}, "y": {y}}}\n// next'), {}),
    "R": ('"x" "y"\n' + lines('"{x}" {x} {y}'), {}),
    "R with tabs": ('"x"\t"y"\n' + lines('"row {x}"\t{x}\t{y}'), {}),
    "aligned": ("Some title\n  id     x   y\r\n" + lines(' "a  {x}" {x:4} {y:3} \r'), {}),
    "no header": (lines("{x},{y}"), NAMES),
    "no header, but a mark": ("\ufeff" + lines("{x};{y},0"), NAMES),
    "no header, aligned": ("# note\n" + lines("  {x} \t{y}"), NAMES),
    "the same header": ("Title\nX,Y\n" + lines("{x},{y}"), NAMES),
    "short header": ("x,y\n" + lines("a,{x},{y}"), {"names": ["id", "x", "y"]}),
    "double spacing": (IDS.replace("\n", "\n\n"), {}),
}


@pytest.mark.parametrize("name", FILES)
def test_whole_resumed_and_in_pieces(source, read, name):
    text, notation = FILES[name]
    assert read(text, **notation) == (B, [])
    assert in_pieces(source(text, **notation), 20) == (B, [])

    start = "".join(text.splitlines(keepends=True)[:-2])
    assert resumed(source, start, text, **notation) == (B, [])


def resumed(source, start, text, **notation):
    batches = []
    for version in (start, text):
        file = source(version, **notation)
        resume([file], {batch.mark.key: batch.mark for batch in batches if batch.mark}, {})
        batches += file.batches(wanted())
    return rows_and_faults(batches)


def test_a_line_that_could_be_a_comment_or_a_row(read):
    rows, (fault,) = read(DOUBTFUL)
    assert rows == B and fault.place == 4 and fault.ambiguous and "comment='#'" in fault.cause


def test_what_is_in_a_quoted_cell_is_no_comment_or_title(read):
    text = "# notes\nid,x,y\n" + lines('"a\n# b\n\nTitle\n",{x},{y}')
    assert read(text) == (B, [])


def test_a_hash_may_be_part_of_a_name(source):
    columns = WantedColumns(["*"], {"y": ColumnContent.MEASURE})
    list(source("# of rooms,y\n1,2\n").batches(columns))
    assert columns.features == ["# of rooms"]


def test_names_are_never_guessed(read):
    rows, faults = read("x,y\n" + lines("{x},{y},9"))
    assert not rows and "names=" in faults[0].cause
    with pytest.raises(ValueError, match="no header needs names="):
        read(lines("{x},{y}"))
    with pytest.raises(ValueError, match="has 2 names, but no row"):
        read(lines("{x},{y},9"), **NAMES)


def test_an_aligned_row_with_a_gap_is_bad(read):
    rows, (fault,) = read("x y z\n" + lines("{x} {y} 0") + "6  0\n")
    assert rows == B and "it has 2 fields" in fault.cause


MONTHLY = "month,x,y\n" + lines("2023-0{x},{x},{y}")
BREAKS = [
    "\nAnnual\nyear,x,y\n",
    ",,\nAnnual,,\n,,\nyear,x,y\n",
    "\nAnnual totals\n",
    "\nmonth,x,y\n",
    "\nAnnual, 2023\nyear,x,y\n",
    "\n# year,x,y\n",
]


@pytest.mark.parametrize("heading", BREAKS)
def test_two_tables_are_never_mixed(source, read, monkeypatch, heading):
    text = MONTHLY + heading + "2023,15,20\n"
    assert "tables='first'" in read(text)[1][0].cause
    assert read(text, tables="first") == (B, [])
    assert read(text, tables="all")[0][-1] == (15, 20)

    for cut in re.finditer("\n", text[len(MONTHLY) - 1 :]):
        start = text[: len(MONTHLY) - 1 + cut.end()]
        assert any(fault.ambiguous for fault in resumed(source, start, text)[1])
        assert resumed(source, start, text, tables="first")[0][:6] in (B, [*B, (None, None)])

    for piece_bytes in (5, 12, 30):
        assert any(fault.ambiguous for fault in in_pieces(source(text), piece_bytes)[1])
    assert in_pieces(source(text, tables="first"), 12) == (B, [])

    monkeypatch.setattr(passes, "BLOCK", 7)
    monkeypatch.setattr(passes, "_FIRST_BLOCK", 7)
    assert any(fault.ambiguous for fault in read(text)[1])


def test_rows_that_were_left_out_stay_so(source):
    text = MONTHLY + BREAKS[0] + "2023,15,20\n"
    file = source(text, tables="first")
    resume([file], {}, {})
    mark = list(file.batches(wanted()))[-1].mark
    file = source(text + "2024,1,1\n")
    resume([file], {mark.key: mark}, {})
    with pytest.raises(ValueError, match="were read with tables='first'"):
        list(file.batches(wanted()))


def test_footnotes_are_only_bad_rows(read):
    text = MONTHLY + "\nSource: a survey\nAll rights reserved\n"
    rows, faults = read(text)
    assert rows == B and [fault.ambiguous for fault in faults] == [False, False]
    assert read(text, tables="first") == (B, [])


def days(read, cells, **notation):
    rows, faults = read("x;y\n" + "".join(f"{cell};1\n" for cell in cells), **notation)
    assert not faults
    return [str(dt.date(1970, 1, 1) + dt.timedelta(seconds=x)) for x, _ in rows]


PERIODS = {
    "2023-04-01": "2023-04,2023/4,04/2023,2023M04,Apr 2023,April-2023,2023 APR,2023Q2,Q2 2023",
    "2023-07-01": "2023-Q3,2023q3,2023H2,2023-S2,Jul. 2023,2023m7",
    "2023-01-30": "2023-W05,2023W5",
    "2020-12-28": "2020-W53",
}


@pytest.mark.parametrize("day", PERIODS)
def test_a_period_is_its_first_day(read, day):
    cells = PERIODS[day].split(",")
    assert days(read, cells) == [day] * len(cells)


@pytest.mark.parametrize("cell", ["2023-13", "2023M13", "2023-W53", "2023Q5"])
def test_a_period_that_does_not_exist(read, cell):
    (fault,) = read(f"x,y\n2023-01,1\n2023-02,1\n{cell},1\n")[1]
    assert fault.place == 4 and "is not a date" in fault.cause


def test_periods_that_a_state_holds_as_levels_stay_levels(source):
    columns = wanted()
    columns.contents["x"] = ColumnContent.TEXT
    batches = list(source("x,y\n2023-01,1\n").batches(columns))
    assert rows_and_faults(batches) == ([("2023-01", 1)], [])


@pytest.mark.parametrize("gap", "-/.")
def test_a_short_year_may_be_first_or_last(read, gap):
    cells = [f"23{gap}01{gap}{day:02}" for day in (1, 28)]
    rows, faults = read("x,y\n" + "".join(f"{cell},1\n" for cell in cells))
    assert not rows and all(fault.ambiguous and "ymd" in fault.cause for fault in faults)
    assert days(read, cells, date_order="ymd") == ["2023-01-01", "2023-01-28"]
    assert days(read, cells, date_order="dmy") == ["2001-01-23", "2028-01-23"]
    assert days(read, [*cells, f"99{gap}12{gap}31"])[0] == "2023-01-01"
    assert days(read, [*cells, f"31{gap}12{gap}99"])[0] == "2001-01-23"


def test_a_month_with_a_short_year(read):
    assert read("x,y\nJan-23,1\n")[1][0].ambiguous
    assert days(read, ["Jan-23"], date_order="mdy") == ["2023-01-01"]


def test_bounds_and_ranges_are_levels(read):
    levels = ["< 0 DM", "1 - 200 DM", "unknown", "> 200 DM", "< 0 DM"]
    text = pl.DataFrame({"x": levels, "y": 1}).write_csv()
    assert read(text) == ([(level, 1) for level in levels], [])


@pytest.mark.parametrize("cells", ["1 2 $5", "1 2 12_kg", "1 2 <5", "<5 <5 7"])
def test_they_do_not_mix_with_numbers(read, cells):
    text = pl.DataFrame({"x": [cell.replace("_", " ") for cell in cells.split()], "y": 1})
    assert [fault.place for fault in read(text.write_csv())[1]] == [4]


def test_padding_of_nul_bytes_makes_no_new_level(read):
    (fault,) = read("x,y\nOslo,1\nOslo\0\0,2\n")[1]
    assert "is also spelt 'Oslo'" in fault.cause
