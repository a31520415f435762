"""How many rate-limited requests a transfer makes to Hugging Face, and how it backs off after a 429."""

import time
from email.utils import formatdate

import pytest

from llm_operator.jobs.inspect_model import inspect
from llm_operator.portable import store
from llm_operator.portable.report import Failure
from llm_operator.transfer import blobs
from tests.jobs.test_transfer import FILES, OLD, SAFE, SHARD, fetch_into, on_hub, refusal
from tests.support.hub import TOKEN


@pytest.fixture(autouse=True)
def twenty_ranges(monkeypatch):
    monkeypatch.setattr(blobs, "RANGE_BYTES", 50_000)


def stored(tmp_path, name=SHARD):
    return (store.open_entry(tmp_path / "weights") / name).read_bytes()


@pytest.mark.parametrize("large", [(".safetensors",), (".safetensors", "tokenizer.json")])
def test_a_fetch_spends_one_request_a_file(hub, tmp_path, large):
    hub.large = large
    fetch_into(tmp_path, on_hub(), OLD)
    assert hub.resolved == dict.fromkeys(SAFE, 1)
    assert [stored(tmp_path, name) for name in (SHARD, "tokenizer.json")] == [SAFE[SHARD], b"{}"]


def test_an_inspection_spends_one_request_a_file(hub):
    inspect(on_hub())
    assert (hub.resolved[SHARD], max(hub.resolved.values())) == (1, 1)


def test_an_expired_address_is_renewed_once_for_all_ranges(hub, tmp_path):
    def expire(data):
        hub.signature = "second" if data == SAFE[SHARD] else hub.signature
        return data

    hub.tamper = expire
    fetch_into(tmp_path, on_hub(), OLD)
    assert (hub.resolved[SHARD], stored(tmp_path)) == (2, SAFE[SHARD])


def test_a_tokenizer_too_large_to_keep_is_copied_by_ranges(hub, tmp_path, monkeypatch):
    monkeypatch.setattr("llm_operator.transfer.hugging_face.MAX_CACHED_BYTES", 100_000)
    hub.commits[OLD] = FILES | {"tokenizer.json": (tokenizer := b"{%s}" % (b" " * 400_000))}
    hub.large += ("tokenizer.json",)
    fetch_into(tmp_path, on_hub(), OLD)
    assert (hub.resolved["tokenizer.json"], stored(tmp_path, "tokenizer.json")) == (2, tokenizer)


def test_a_small_file_is_checked_against_the_hubs_checksum(hub, tmp_path, monkeypatch):
    monkeypatch.setattr("llm_operator.transfer.hugging_face.BACKOFF_SECONDS", ())
    hub.large += ("tokenizer.json",)
    hub.tamper = lambda data: b"[]" if data == b"{}" else data
    with pytest.raises(Failure, match=r"tokenizer\.json arrived with the wrong checksum"):
        fetch_into(tmp_path, on_hub(), OLD)


@pytest.mark.parametrize(("route", "after"), [("api", 0), ("resolve", 0), ("resolve", 4)])
def test_a_429_is_waited_out_without_asking_again(hub, tmp_path, capsys, route, after):
    hub.limit(route, after=after, seconds=1)
    fetch_into(tmp_path, on_hub(), OLD)
    assert (hub.refusals, stored(tmp_path)) == (1, SAFE[SHARD])
    assert "waiting 1 s. Without a token" in capsys.readouterr().err


@pytest.mark.parametrize(
    "header", [str, lambda seconds: formatdate(time.time() + seconds + 1, usegmt=True)], ids=["delay", "date"]
)
def test_all_threads_wait_for_one_retry_after(hub, tmp_path, capsys, monkeypatch, header):
    monkeypatch.setattr("llm_operator.transfer.downloads.PARALLEL_RANGES", 4)
    hub.limit_headers = lambda seconds: {"Retry-After": header(seconds)}
    hub.limit("blobs", after=3, seconds=2)
    fetch_into(tmp_path, on_hub(), OLD)
    assert 1 <= hub.refusals <= 4
    assert capsys.readouterr().err.count("waiting") == 1
    assert (hub.resolved[SHARD], stored(tmp_path)) == (1, SAFE[SHARD])


@pytest.mark.parametrize(("token", "advice"), [("", "spec.model.secretName"), (TOKEN, "its own token")])
def test_a_wait_that_is_too_long_ends_the_attempt_with_advice(hub, monkeypatch, token, advice):
    monkeypatch.setenv("HF_TOKEN", token)
    hub.limit("resolve", after=0, seconds=3600)
    told = refusal(on_hub())
    assert (told.reason, told.retry, hub.refusals) == ("HubRateLimited", True, 1)
    assert all(words in told.message for words in ("3600 s", advice))


def test_a_limit_that_never_lifts_ends_the_attempt(hub, monkeypatch):
    monkeypatch.setattr("llm_operator.transfer.rate_limits.MARGIN_SECONDS", 0.125)
    monkeypatch.setattr("llm_operator.transfer.rate_limits.MAX_WAIT_SECONDS", 0.25)
    hub.limit_headers = lambda _: {"Retry-After": 0}
    hub.limit("api", after=0, seconds=3600)
    assert (refusal(on_hub()).reason, hub.refusals) == ("HubRateLimited", 3)
