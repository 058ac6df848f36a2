"""Object stores, on a folder that stands in for one, and on a real S3 server if there is one."""

import os
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyarrow import fs

from streamols.beam.reader import FileReader
from streamols.sources.files import object_store
from tests.services.run import S3_KEYS
from tests.sources.support import SALES, WRITERS, assert_fits_sales, read, write, write_partitions


class Bucket:
    def __init__(self):
        self.url = f"s3://{uuid.uuid4().hex}"
        self._store, self._root = object_store.connect(self.url)

    def upload(self, folder):
        for path in Path(folder).rglob("*"):
            if path.is_file():
                key = f"{self._root}/{path.as_posix()}"
                self._store.create_dir(key.rpartition("/")[0])
                with self._store.open_output_stream(key, compression=None) as stored:
                    stored.write(path.read_bytes())


@pytest.fixture
def server(monkeypatch):
    if "STREAMOLS_S3" not in os.environ:
        pytest.skip("there is no S3 server")
    endpoint = f"http://{os.environ['STREAMOLS_S3']}"
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", S3_KEYS["accessKey"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", S3_KEYS["secretKey"])
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    bucket = Bucket()
    owner = fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True)
    owner.create_dir(bucket.url.removeprefix("s3://"))
    return bucket


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    store = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    monkeypatch.setattr(object_store, "connect", lambda bucket: (store, "bucket"))
    return Bucket()


@pytest.fixture(params=["stand_in", pytest.param("server", marks=pytest.mark.services)])
def bucket(request, cli):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("extension", WRITERS)
def test_a_folder_of_partitions_is_read_and_resumed(cli, bucket, extension):
    write_partitions("a", extension)
    Path("a/store=10").rename("later")
    bucket.upload("a")
    assert cli.json(f"fit {bucket.url}/a/ -y y --state s")["nobs"] == 40
    Path("later").rename("a/store=10")
    bucket.upload("a/store=10")
    for _ in range(2):
        assert_fits_sales(cli.json(f"fit {bucket.url}/a -y y --state s"))
    assert S3_KEYS["secretKey"].encode() not in Path("s").read_bytes()


def test_files_and_globs(cli, bucket):
    write_partitions("a", "csv")
    Path("a/_SUCCESS").touch()
    bucket.upload("a")
    for pattern in ("", "a/*", "a/*/*.csv", "**/part.cs?", "a/store=[12]*/*"):
        assert_fits_sales(cli.json(f"fit {bucket.url}/{pattern} -y y"))
    assert read(f"{bucket.url}/a/store=2/part.csv").shape == (20, 2)
    for absent in ("b", "a/*.csv", "a/store=2/part.csv/b"):
        assert "No such file" in cli.error(f"fit {bucket.url}/{absent} -y y")
    assert "only local files" in cli.error(f"fit {bucket.url}/a -y y --follow")


def test_an_object_that_was_rewritten_is_refused(cli, bucket):
    write("a/a.csv", SALES)
    bucket.upload("a")
    cli.ok(f"fit {bucket.url}/a -y y --state s")
    write("a/a.csv", SALES[1:])
    bucket.upload("a")
    assert "was rewritten" in cli.error(f"fit {bucket.url}/a -y y --state s")


def test_only_the_wanted_columns_of_parquet_are_fetched(bucket, monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(0).random((20_000, 20))).add_prefix("x")
    Path("a").mkdir()
    frame.to_parquet("a/a.parquet")
    bucket.upload("a")
    sizes = []
    fetch = object_store._Ranges.readinto

    def counted(self, buffer):
        sizes.append(fetch(self, buffer))
        return sizes[-1]

    monkeypatch.setattr(object_store._Ranges, "readinto", counted)
    assert read(f"{bucket.url}/a", ["x7"])["x7"].to_list() == frame["x7"].tolist()
    assert 0 < sum(sizes) < Path("a/a.parquet").stat().st_size / 5


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hunter2@bucket/a.csv",
        "s3://key:hun/ter2@bucket/a.csv",
        "s3://bucket/a.csv?X-Amz-Signature=hunter2",
        "abfs://box:hunter2@account/a.csv",
        "abfs://box@account/a.csv?sv=1&sig=hunter2",
    ],
)
def test_an_address_with_a_secret_is_refused_unprinted(cli, stand_in, monkeypatch, url):
    message = cli.error(f"fit {url} -y y")
    assert "in the environment" in message and "ter2" not in message
    monkeypatch.setattr("streamols.beam.stores.FileSystems.match", None)
    with pytest.raises(ValueError, match="in the environment"):
        FileReader(["x"]).find([url])


@pytest.mark.services
def test_a_wrong_key_gets_the_refusal_of_the_store(cli, server, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    object_store.connect.cache_clear()
    message = cli.error(f"fit {server.url}/a.csv -y y")
    assert server.url in message and "ACCESS_DENIED" in message and "hunter2" not in message
