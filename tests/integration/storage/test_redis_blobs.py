"""Redis writes a large blob in several calls, so an upload can be interrupted."""

import uuid

import pytest

from kubetune_core.storage import redis as redis_storage
from kubetune_core.storage.base import CHUNK_BYTES, LeaseLostError
from kubetune_core.storage.redis import connect_redis
from tests.support.storage import claim_trial, open_running_storage

CONTENT = bytes(2 * CHUNK_BYTES)


def call_after_first_chunk(monkeypatch, callback):
    split_blob = redis_storage._split_blob

    def split_and_interrupt(content):
        fields = split_blob(content)
        yield next(fields)
        monkeypatch.undo()
        callback()
        yield from fields

    monkeypatch.setattr(redis_storage, "_split_blob", split_and_interrupt)


def test_an_incomplete_upload_is_invisible_and_can_be_replaced(redis_url, monkeypatch):
    with open_running_storage(redis_url, uuid.uuid4().hex) as storage:

        def upload_other_content():
            assert (storage.read_blob("model"), storage.list_blobs()) == (None, [])
            assert storage.create_blob("model", b"other")

        call_after_first_chunk(monkeypatch, upload_other_content)
        assert not storage.create_blob("model", CONTENT)
        assert storage.read_blob("model") == b"other"


def test_losing_the_lease_during_an_upload_frees_its_chunks(redis_url, monkeypatch):
    name = uuid.uuid4().hex
    with open_running_storage(redis_url, name) as storage, connect_redis(redis_url) as client:
        lease, _ = claim_trial(storage, "a")
        call_after_first_chunk(monkeypatch, lambda: storage.deregister_worker("a", lost=True))
        with pytest.raises(LeaseLostError):
            storage.create_blob("files", CONTENT, lease)
        assert client.keys(f"*{name}*blob*") == []
