"""The reader by itself, with no command line or pipeline around it."""

import datetime as dt
import gzip
import io
import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamols.data.keys import plain_key
from streamols.sources.files.file_system import FileStatus
from streamols.sources.locate import find_sources, resume
from streamols.sources.selection import ColumnContent, WantedColumns
from streamols.sources.settings import Settings
from streamols.sources.text.labels import as_keys

FRAME = pd.DataFrame({"x": [float(at) for at in range(3000)]})
CSV = FRAME.to_csv(index=False).encode()
FILES = {
    "a.csv": CSV,
    "a.csv.gz": gzip.compress(CSV),
    "a.jsonl": FRAME.to_json(orient="records", lines=True).encode(),
    "a.parquet": FRAME.to_parquet(row_group_size=700),
}


class InMemory:
    def __init__(self, files):
        self.files = files

    def match(self, pattern, notify):
        return [self.status(pattern)]

    def status(self, name):
        return FileStatus(name, name, len(self.files[name]), str(hash(self.files[name])), name)

    def open(self, path):
        return io.BufferedReader(io.BytesIO(self.files[path]))


def read(source, content=ColumnContent.MEASURE):
    batches = list(source.batches(WantedColumns([], {"x": content})))
    frames = [batch.frame for batch in batches if len(batch.frame)]
    values = pl.concat(frames)["x"] if frames else pl.Series([])
    return values, batches[-1].mark


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_read_twice_over_in_a_worker_thread(tmp_path, capfd, name):
    (tmp_path / name).write_bytes(FILES[name])
    notices = []

    def work():
        (source,) = find_sources([str(tmp_path), str(tmp_path / name)], Settings(), notices.append)
        assert source.can_be_read_again
        return [read(source)[0].to_list() for _ in range(2)]

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() == [FRAME["x"].tolist()] * 2
    assert notices == [f"{tmp_path / name} is named more than once; it is read once"]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", FILES)
def test_another_file_system_is_read_and_resumed(name):
    store = InMemory(dict(FILES))
    marks = {}
    counts = []
    for _ in range(2):
        sources = find_sources([name], Settings(), print, store)
        marks = resume(sources, marks, {})
        values, mark = read(sources[0])
        counts.append(len(values))
        if mark:
            marks[mark.key] = mark
    assert counts == [3000, 0]


def test_an_arrow_stream_whose_dictionary_grows(tmp_path):
    schema = pa.schema({"unread": pa.int8(), "x": pa.dictionary(pa.int32(), pa.string())})
    options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)
    with pa.ipc.new_stream(tmp_path / "a", schema, options=options) as writer:
        for levels in ("a", "ab", "abc", "d"):
            codes = pa.array([0, len(levels) - 1], pa.int32())
            column = pa.DictionaryArray.from_arrays(codes, list(levels))
            writer.write(pa.record_batch([[1, 2], column], schema))
        assert writer.stats.num_dictionary_deltas == 2
    (source,) = find_sources([str(tmp_path / "a")], Settings(), print)
    assert "".join(read(source, ColumnContent.LABEL)[0]) == "aaabacdd"


@pytest.mark.parametrize(
    "keys",
    [
        [7, -3, None],
        ["007", "1e16", "b"],
        [True, False, None],
        [0.5, 2.0, 1e-05, -2.5e-07],
        [1e16, 0.5, None],
        [dt.date(2024, 1, 31), None],
        [dt.datetime(2024, 1, 31), dt.datetime(2024, 1, 31, 9, 30, 1, 500_000)],
    ],
    ids=str,
)
def test_a_key_is_what_python_would_give_in_every_format(keys):
    frame = pl.DataFrame({"x": keys, "y": 1})
    parquet = io.BytesIO()
    frame.write_parquet(parquet)
    files = {
        "polars.csv": frame.write_csv().encode(),
        "python.csv": ("x,y\n" + "".join(f"{'' if k is None else k},1\n" for k in keys)).encode(),
        "a.jsonl": "\n".join(json.dumps({"x": key}, default=str) for key in keys).encode(),
        "a.parquet": parquet.getvalue(),
    }
    expected = [repr(plain_key(key)) for key in keys]
    for source in find_sources(list(files), Settings(), print, InMemory(files)):
        found = as_keys(read(source, ColumnContent.LABEL)[0])
        assert [repr(plain_key(key)) for key in found] == expected, source.name
