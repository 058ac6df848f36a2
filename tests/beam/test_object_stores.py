"""Files and states through the reader classes of Beam's object stores, over bytes in memory."""

import gzip
import io
from fnmatch import fnmatchcase
from types import SimpleNamespace

import pandas as pd
import pytest
from apache_beam.io import filesystemio
from apache_beam.io.filesystem import FileMetadata, MatchResult
from apache_beam.io.filesystems import FileSystems

import streamols as so
from streamols.beam import FitGlobally, ReadBlocks, ReadEvents, read_state, write_state
from tests.beam.support import assert_same_fit, one_accumulator, random_rows, run

ROWS = random_rows(400)
FRAME = pd.DataFrame(ROWS)
CSV = FRAME.to_csv(index=False).encode()
FILES = {
    "a.csv": CSV,
    "a.csv.gz": gzip.compress(CSV),
    "a.jsonl": FRAME.to_json(orient="records", lines=True, double_precision=15).encode(),
    "a.parquet": FRAME.to_parquet(row_group_size=100),
}
CHUNK = 3000  # so that each file takes several downloads


def cloud_storage_reader(data):
    errors = pytest.importorskip("google.api_core.exceptions")
    pytest.importorskip("google.cloud.storage")
    from apache_beam.io.gcp.gcsio import BeamBlobReader

    def download_as_bytes(start, end, **_):
        if start >= len(data):
            raise errors.RequestRangeNotSatisfiable("past the end")
        return data[start : None if end is None else end + 1]

    blob = SimpleNamespace(size=len(data), download_as_bytes=download_as_bytes)
    return BeamBlobReader(blob, chunk_size=CHUNK)


def bare_stream(data):
    """It cannot peek either, and it needs none of Google's packages."""
    downloader = SimpleNamespace(size=len(data), get_range=lambda start, end: data[start:end])
    return filesystemio.DownloaderStream(downloader)


def buffered_stream(data):
    """What Beam's S3, Azure and HDFS file systems return."""
    return io.BufferedReader(bare_stream(data), CHUNK)


class Bucket:
    def __init__(self, reader):
        self._reader = reader
        self.objects = {f"bucket://{name}": data for name, data in FILES.items()}

    def open(self, path, *_):
        return self._reader(self.objects[path])

    def create(self, path, *_):
        parts = []
        uploader = SimpleNamespace(
            put=lambda data: parts.append(bytes(data)),
            finish=lambda: self.objects.update({path: b"".join(parts)}),
        )
        return io.BufferedWriter(filesystemio.UploaderStream(uploader))

    def match(self, patterns, _):
        names = [name for name in self.objects if fnmatchcase(name, patterns[0])]
        found = [FileMetadata(name, len(self.objects[name])) for name in names]
        return [MatchResult(patterns[0], found)]

    def last_updated(self, _):
        return 0.0


@pytest.fixture(autouse=True, params=[cloud_storage_reader, buffered_stream, bare_stream])
def bucket(request, monkeypatch):
    request.param(b"").close()  # skips now, and not inside a pipeline
    store = Bucket(request.param)
    local = FileSystems.get_filesystem("/")
    monkeypatch.setattr(
        FileSystems, "get_filesystem", lambda path: store if "://" in path else local
    )


@pytest.mark.parametrize("piece_bytes", [None, 5000])
def test_blocks_of_every_format(piece_bytes):
    read = ReadBlocks("bucket://a.*", ["x", "y"], piece_bytes=piece_bytes)
    (acc,) = run(lambda p: p | read | FitGlobally("y", ["x"])).values
    assert_same_fit(acc, one_accumulator(ROWS * len(FILES)), digits=12)


@pytest.mark.parametrize(("name", "follow"), [("a.parquet", None), ("a.csv", 0.01)])
def test_events(name, follow):
    read = ReadEvents(f"bucket://{name}", ["x"], time="t", follow=follow)
    events = run(lambda p: p | read).values
    assert sorted((row["t"], row["x"]) for row in events) == [(r["t"], r["x"]) for r in ROWS]


def test_states():
    write_state(one_accumulator(ROWS), "bucket://fit.ols")
    assert_same_fit(read_state("bucket://fit.ols"), one_accumulator(ROWS))
    with pytest.raises(so.StateError, match=r"a\.csv: not a streamols state"):
        read_state("bucket://a.csv")
