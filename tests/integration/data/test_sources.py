"""Directories, HTTP servers, S3 and OpenML, for data and for output."""

import gzip
import hashlib
import json
import os
import resource
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
import s3fs
from sklearn.datasets import _openml

from kubetune_core.errors import InputError, KubetuneError
from kubetune_core.spec import load_experiment
from kubetune_core.storage.sqlite import SqliteStorage
from kubetune_worker.data.io import downloads
from kubetune_worker.data.io.locations import redact_url
from kubetune_worker.data.loading import load_dataset
from tests.support.data_samples import (
    assert_datasets_equal,
    get_feature_names,
    load_source,
    make_customers,
    make_spec,
)
from tests.support.expanding_files import make_stream
from tests.support.file_server import ACCESS_KEY, FileServer
from tests.support.runs import run_workers

TABLE = make_customers()
CLEAN_DATASET = load_source(TABLE)
CSV = TABLE.to_csv(index=False).encode()


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Start a loopback server, and isolate the clients from other endpoints and from the developer's credentials."""
    for name in os.environ:
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(downloads, "RETRY_DELAYS_SECONDS", (0, 0))
    with FileServer() as file_server:
        settings = {
            "AWS_ENDPOINT_URL": file_server.url,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_REQUEST_CHECKSUM_CALCULATION": "when_required",
            **dict.fromkeys(
                ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "NETRC"], os.devnull
            ),
            "SCIKIT_LEARN_DATA": str(tmp_path),
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        yield file_server
        file_server.shutdown()


def test_a_part_added_after_the_listing_is_ignored(tmp_path):
    directory = tmp_path / "rows [1]"
    (directory / "_temporary").mkdir(parents=True)
    TABLE[:25].to_parquet(directory / "part-0.parquet")
    TABLE[25:].iloc[:, ::-1].astype({"age": float}).to_parquet(directory / "part-1.parquet")
    TABLE[:0].to_parquet(directory / "part-2.parquet")
    for other in ("_SUCCESS", "README.txt", ".part-0.parquet.crc", "_temporary/part-3.parquet"):
        (directory / other).write_text("no table")
    first = load_source(directory)
    assert_datasets_equal(first, CLEAN_DATASET)
    assert first.profile.parts == ["part-0.parquet", "part-1.parquet", "part-2.parquet"]

    TABLE.to_parquet(directory / "part-00.parquet")
    assert load_source(directory).profile.rows == 120
    assert load_dataset(make_spec(directory), Path(), first.profile.parts).fingerprint == first.fingerprint
    assert load_source(directory / "part-0*.parquet").profile.rows == 85
    (directory / "part-1.parquet").unlink()
    with pytest.raises(InputError, match=r"part-1\.parquet in .*no such file"):
        load_dataset(make_spec(directory), Path(), first.profile.parts)


def test_the_parts_of_a_separate_holdout_are_recorded_too(tmp_path):
    for name, rows in {"train-1": TABLE[:40], "test-1": TABLE[40:]}.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    spec = make_spec("train-*.csv", {"holdoutSource": "test-*.csv"})
    first = load_dataset(spec, tmp_path)
    TABLE.to_csv(tmp_path / "test-2.csv", index=False)
    second = load_dataset(spec, tmp_path, first.profile.parts)
    assert (second.fingerprint, second.profile) == (first.fingerprint, first.profile)


@pytest.mark.parametrize("source", ["../rows", "./../link/", "../rows/*.csv", "../link/*"])
def test_a_directory_is_found_by_a_relative_path_or_a_symlink(tmp_path, source):
    for directory in ("rows", "spec"):
        (tmp_path / directory).mkdir()
    (tmp_path / "t.csv").write_bytes(CSV)
    (tmp_path / "rows" / "t.csv").symlink_to("../t.csv")
    (tmp_path / "link").symlink_to("rows")
    dataset = load_dataset(make_spec(source), tmp_path / "spec")
    assert (dataset.profile.rows, dataset.profile.parts) == (60, ["t.csv"])


def test_partition_directories_are_columns(tmp_path):
    TABLE.fillna({"city": "Rome"}).to_parquet(tmp_path, partition_cols=["city"])
    dataset = load_source(tmp_path)
    assert get_feature_names(dataset)[-1] == "city" and "New York, NY" in dataset.schema.columns[-1].levels
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log" / "0.json").touch()
    with pytest.raises(InputError, match="also holds deleted rows"):
        load_source(tmp_path)


def test_a_missing_file_suggests_the_closest_name(tmp_path):
    (tmp_path / "bank.csv").touch()
    with pytest.raises(InputError, match=r"no such file; did you mean 'bank\.csv'"):
        load_source(tmp_path / "bnak.csv")


def test_http_sources_are_read_and_errors_translated(server):
    server.files = {"/a b.csv.gz": gzip.compress(CSV), "/export": TABLE.to_parquet(), "/t.csv": CSV}
    assert_datasets_equal(load_source(f"{server.url}/a%20b.csv.gz?signature=a%2Fb"), CLEAN_DATASET)
    assert_datasets_equal(load_source(f"{server.url}/export", read={"format": "parquet"}), CLEAN_DATASET)
    with pytest.raises(InputError, match="no such file"):
        load_source(f"{server.url}/other.csv")
    with pytest.raises(InputError, match="access was refused") as error:
        load_source(server.url.replace("://", "://me:hunter2@") + "/private/t.csv?token=hunter3")
    assert "hunter" not in str(error.value) and "/private/t.csv" in str(error.value)


@pytest.mark.parametrize(
    ("name", "layer_count"), [("t.csv.gz", 1), ("t.csv.gz", 2), ("t.csv", 1), ("t.csv", 2)]
)
def test_content_encoding_is_decoded_once(server, name, layer_count):
    content = CSV
    for _ in range(layer_count):
        content = gzip.compress(content)
    server.files, server.headers = {f"/{name}": content}, {f"/{name}": {"Content-Encoding": "gzip"}}
    assert_datasets_equal(load_source(f"{server.url}/{name}"), CLEAN_DATASET)


def test_content_encoding_is_subject_to_the_expansion_limit(server):
    server.files = {"/t.csv": make_stream("gz", CSV, b"\0", 1000)}
    server.headers = {"/t.csv": {"Content-Encoding": "gzip"}}
    with pytest.raises(InputError, match="expands too much"):
        load_source(f"{server.url}/t.csv")


def test_retry_after_is_honoured_within_a_limit(server, monkeypatch):
    delays = []
    monkeypatch.setattr(downloads, "time", SimpleNamespace(sleep=delays.append))
    past_date = format_datetime(datetime.now(UTC) - timedelta(days=1), usegmt=True)
    future_date = format_datetime(datetime.now(UTC) + timedelta(days=1), usegmt=True)
    server.files = {"/t.csv": CSV}
    server.throttled_responses = [(429, "7"), (503, "30"), (429, past_date), (429, "soon"), (429, "1")]
    assert_datasets_equal(load_source(f"{server.url}/t.csv"), CLEAN_DATASET)
    assert delays == [7, 30, 0, 0, 1]
    for retry_after_values, expected_delays in [
        ([future_date], []),
        (["200"] * 2, [200]),
        (["1"] * 11, [1] * 10),
    ]:
        delays.clear()
        server.throttled_responses = [(429, value) for value in retry_after_values]
        with pytest.raises(
            KubetuneError, match=r"HTTP 429 .*Retry-After .* the limit is 10 retries and 300 s"
        ):
            load_source(f"{server.url}/t.csv")
        assert delays == expected_delays


@contextmanager
def limit_file_size(byte_count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_temporary_directory_is_named(server, tmp_path):
    server.files = {"/t.csv": CSV * 1000, "/bucket/t.csv": CSV * 1000}
    (tmp_path / "t.parquet.gz").write_bytes(gzip.compress(CSV * 1000))
    for source in (f"{server.url}/t.csv", "s3://bucket/t.csv", tmp_path / "t.parquet.gz"):
        with (
            pytest.raises(KubetuneError, match=r"temporary directory .* is full.*TMPDIR"),
            limit_file_size(10**6),
        ):
            load_source(source)


@pytest.mark.parametrize("query", ["sig=hunter3&x=a.parquet", "name='a b'&sig=hunter3", "sig=*%2Fhunter3"])
def test_the_profile_and_messages_omit_the_password_and_query(server, query):
    def make_url(name):
        return f"{server.url.replace('://', '://me:hunter2@')}/{name}?{query}"

    server.files = {"/t.csv.gz": gzip.compress(CSV + b"Total,,,,,\n"), "/bad.csv": CSV + b"1,2\n"}
    profile = load_source(make_url("t.csv.gz")).profile
    assert f"{server.url}/t.csv.gz holds totals" in profile.warnings[0]
    assert "hunter" not in profile.model_dump_json()
    server.throttled_responses = [(500, "")] * 3
    for name in ("throttled.csv", "bad.csv", "absent.csv", "private/t.csv"):
        with pytest.raises(KubetuneError, match=name) as error:
            load_source(make_url(name))
        assert "hunter" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://me:a/b@host/t.csv?sig=1", "https://host/t.csv"),
        ("https://me:a@b@host/t.csv", "https://host/t.csv"),
        ("HTTP://host:80/a@b.csv?to=c@d", "HTTP://host:80/a@b.csv"),
        ("abfs://container/t.csv?sig=1", "abfs://container/t.csv"),
        ("url='https://host/t.csv?a='b&sig=1', status=500", "url='https://host/t.csv', status=500"),
        ("why?.csv", "why?.csv"),
    ],
)
def test_urls_are_redacted(text, expected):
    assert redact_url(text) == expected


def test_s3_sources_are_read_and_errors_translated(server, monkeypatch):
    server.files = {
        "/bucket/t.csv": CSV,
        "/bucket/rows/0.parquet": TABLE[:30].to_parquet(),
        "/bucket/rows/1.parquet": TABLE[30:].to_parquet(),
    }
    assert_datasets_equal(load_source("s3://bucket/t.csv"), CLEAN_DATASET)
    assert_datasets_equal(load_source("s3://bucket/rows/"), CLEAN_DATASET)
    with pytest.raises(InputError, match=r"s3://bucket/other\.csv: there is no such file"):
        load_source("s3://bucket/other.csv")
    for change in (
        lambda: monkeypatch.setenv("AWS_ACCESS_KEY_ID", "wrong"),
        lambda: monkeypatch.delenv("AWS_ACCESS_KEY_ID"),
    ):
        change()
        s3fs.S3FileSystem.clear_instance_cache()
        with pytest.raises(InputError, match=r"access was refused.*check the credentials"):
            load_source("s3://bucket/t.csv")


@pytest.mark.parametrize("source", ["{}/t.csv", "s3://bucket/t.csv"])
def test_a_truncated_download_is_retried_and_never_parsed(server, source):
    server.files, server.truncation_count = {"/t.csv": CSV, "/bucket/t.csv": CSV}, 1
    assert_datasets_equal(load_source(source.format(server.url)), CLEAN_DATASET)
    assert server.truncation_count == 0
    if "s3" not in source:
        server.truncation_count = 3
        with pytest.raises(KubetuneError, match="the download was truncated"):
            load_source(source.format(server.url))


def test_output_is_uploaded_to_s3_and_access_is_checked_before_the_search(server, monkeypatch, tmp_path):
    def run_search(name):
        (tmp_path / name).mkdir()
        SqliteStorage(tmp_path / name / "run.db", create=True).close()
        search = {"algorithm": "random", "budget": {"max": 3}}
        spec = {"data": {"source": "sklearn://iris"}, "search": search, "stop": {"trials": 1}}
        return run_workers((tmp_path / name, None), spec | {"output": "s3://bucket/runs"})[0]

    assert run_search("allowed").state == "Succeeded"
    written_paths = [path.removeprefix("/bucket/runs/test-uid/") for path in server.files]
    assert {"run.db", "evaluations.csv", "model/model.ubj"} < set(written_paths) and written_paths[
        -1
    ] == "result.json"
    assert all(path.startswith("/bucket/runs/test-uid/") and ".probe" not in path for path in server.files)
    assert json.loads(server.files["/bucket/runs/test-uid/result.json"])["state"] == "Succeeded"
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "wrong")
    s3fs.S3FileSystem.clear_instance_cache()
    with pytest.raises(InputError, match=r"spec\.output: .* access was refused"):
        run_search("refused")
    with SqliteStorage(tmp_path / "refused" / "run.db") as storage:
        assert (storage.get_experiment().state, storage.get_statistics().trial_count) == ("Failed", 0)


def test_openml_sources_are_read(server, monkeypatch):
    arff = b"@relation r\n@attribute V1 numeric\n@attribute V2 {a,b}\n@attribute Class {1,2}\n@data\n"
    arff += b"1,a,1\n2,b,1\n?,a,2\n4,b,1\n1,b,2\n" * 6
    description = {
        "id": "1461",
        "name": "r",
        "version": "1",
        "status": "active",
        "format": "ARFF",
        "description": "",
    }
    description |= {
        "url": f"{server.url}/r.arff",
        "md5_checksum": hashlib.md5(arff).hexdigest(),
        "file_id": "1",
    }
    features = [
        {"index": str(index), "name": name, "data_type": data_type, "is_target": str(name == "Class").lower()}
        | {"is_ignore": "false", "is_row_identifier": "false", "number_of_missing_values": "0"}
        for index, (name, data_type) in enumerate(
            [("V1", "numeric"), ("V2", "nominal"), ("Class", "nominal")]
        )
    ]
    responses = {
        "_DATA_INFO": {"data_set_description": description},
        "_DATA_FEATURES": {"data_features": {"feature": features}},
        "_DATA_QUALITIES": {"data_qualities": {"quality": []}},
    }
    server.files["/r.arff"] = arff
    for name, response in responses.items():
        monkeypatch.setattr(_openml, name, f"{server.url}/{name}/{{}}")
        server.files[f"/{name}/1461"] = json.dumps(response).encode()

    example = load_experiment(Path(__file__).parents[3] / "examples" / "bank-marketing.yaml")
    profile = load_dataset(example.spec, Path()).profile
    assert (profile.rows, profile.target, profile.positive) == (30, "Class", "2")
    assert profile.columns == {"number": 1, "category": 1}
    with pytest.raises(InputError, match="expected the data set's numeric ID"):
        load_source("openml://bank")


@pytest.mark.parametrize(
    ("source", "message"), [("sklearn://irs", "did you mean 'iris'"), ("nope://x", "Protocol not known")]
)
def test_an_unknown_source_is_rejected(source, message):
    with pytest.raises(InputError, match=message):
        load_source(source)
