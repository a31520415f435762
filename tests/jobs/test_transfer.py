"""The inspect and fetch Jobs, from a folder and from a mock of Hugging Face."""

import json
import threading

import pytest
from huggingface_hub import constants

from llm_operator.api.sources import Source
from llm_operator.api.tasks import FetchTask, InspectTask
from llm_operator.jobs.fetch import fetch
from llm_operator.jobs.inspect_model import inspect, inspect_what_is_there
from llm_operator.portable import store
from llm_operator.portable.report import Failure
from tests.support.hub import TOKEN, Hub
from tests.support.models import config

OLD, NEW = "1" * 40, "2" * 40
INDEX, SHARD = "model.safetensors.index.json", "model-1.safetensors"
CODE = {"auto_map": {"AutoModel": "modeling.Model"}}
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 99\n"


def encoded(value):
    return json.dumps(value).encode()


def shard(shape=(1000, 500)):
    header = encoded({"w": {"dtype": "BF16", "shape": shape, "data_offsets": [0, 1_000_000]}})
    return len(header).to_bytes(8, "little") + header + bytes(1_000_000)


SAFE = {
    "config.json": encoded(config("llama-3.1-8b") | CODE | {"text_config": CODE}),
    "tokenizer.json": b"{}",
    "tokenizer_config.json": encoded(CODE | {"eos_token": "</s>"}),
    INDEX: encoded({"weight_map": {"w": SHARD}}),
    SHARD: shard(),
}
FILES = SAFE | dict.fromkeys(["modeling.py", "pytorch_model.bin", "a.pkl", "consolidated.safetensors"], b"x")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with Hub() as server:
        server.commits[OLD] = FILES
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        # The library reads HF_ENDPOINT once, on import.
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", server.url)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)  # as in a pod
        monkeypatch.delenv("HF_TOKEN", raising=False)
        yield server
        server.shutdown()


def on_hub(name="open", **source):
    return InspectTask(source=Source(uri=f"hf://org/{name}", **source))


def in_folder(tmp_path, changes=None):
    (folder := tmp_path / "model").mkdir(exist_ok=True)
    for name, data in (FILES | (changes or {})).items():
        if data is not None:
            (folder / name).write_bytes(data)
    return InspectTask(source=Source(uri="pvc://claim/model"), folder=str(folder))


def fetch_into(tmp_path, task, content):
    entries = {"entry": str(tmp_path / "weights"), "engine_entry": str(tmp_path / "engine")}
    return fetch(FetchTask(source=task.source, folder=task.folder, content=content, **entries))


def refusal(task):
    with pytest.raises(Failure) as failure:
        inspect(task)
    return failure.value.report


@pytest.mark.parametrize("source", ["hub", "folder"])
def test_no_code_pickle_or_auto_map_reaches_the_store(hub, tmp_path, source):
    task = on_hub() if source == "hub" else in_folder(tmp_path)
    fetch_into(tmp_path, task, inspect(task)["content"])
    stored = {path.name: path.read_bytes() for path in store.open_entry(tmp_path / "weights").rglob("*")}
    assert stored.keys() == SAFE.keys()
    assert not any(b"auto_map" in data for data in stored.values())
    assert json.loads(stored["tokenizer_config.json"]) == {"eos_token": "</s>"}
    assert stored[SHARD] == SAFE[SHARD]


def test_inspection_reads_headers_and_not_weights(hub):
    facts = inspect(on_hub())["facts"]
    assert (facts["parameters"], facts["weightBytes"]) == (500_000, 1_000_000)
    assert hub.bytes_sent < 10_000


def test_a_mirror_that_ignores_ranges_gives_the_same_facts(hub):
    expected = inspect(on_hub())
    hub.honours_ranges = False
    assert inspect(on_hub()) == expected


def test_the_commit_that_was_inspected_is_fetched_after_main_has_moved(hub, tmp_path):
    content = inspect(on_hub())["content"]
    hub.commits[NEW] = FILES | {"tokenizer.json": b'{"new": 1}'}
    fetch_into(tmp_path, on_hub(), content)
    assert (store.open_entry(tmp_path / "weights") / "tokenizer.json").read_bytes() == b"{}"
    assert [inspect(task)["content"] for task in (on_hub(), on_hub(revision=OLD))] == [NEW, OLD]


def test_a_mirror_that_lists_only_branches_gives_the_inspected_commit_or_none(hub, tmp_path):
    hub.lists_commits = False
    content = inspect(on_hub())["content"]
    fetch_into(tmp_path, on_hub(), content)
    assert store.read_manifest(tmp_path / "weights").files.keys() == SAFE.keys()
    hub.commits[NEW] = FILES
    with pytest.raises(Failure, match="changed after they were inspected"):
        fetch_into(tmp_path / "later", on_hub(), content)


def test_a_gated_model_needs_the_token(hub, tmp_path, monkeypatch):
    told = refusal(on_hub("gated"))
    assert (told.reason, "spec.model.secretName" in told.message) == ("ModelGated", True)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    fetch_into(tmp_path, on_hub("gated"), inspect(on_hub("gated"))["content"])
    assert SHARD in store.read_manifest(tmp_path / "weights").files


@pytest.mark.parametrize(
    ("task", "field"), [(on_hub("missing"), "spec.model.uri"), (on_hub(revision="v9"), "spec.model.revision")]
)
def test_a_missing_model_or_revision_names_the_field(hub, task, field):
    told = refusal(task)
    assert (told.reason, told.retry) == ("ModelNotFound", False)
    assert field in told.message


def test_a_hub_that_fails_or_is_gone_is_worth_a_retry(hub):
    hub.down = True
    failing = refusal(on_hub())
    hub.shutdown()
    hub.server_close()
    for told in (failing, refusal(on_hub())):
        assert (told.reason, told.retry) == ("HubUnreachable", True)


def test_nothing_is_fetched_when_the_weights_or_the_engine_are_stored(hub, tmp_path):
    fetch_into(tmp_path, on_hub(), OLD)
    hub.down = True
    assert fetch_into(tmp_path, on_hub(), OLD) == {}
    (tmp_path / "weights").rename(tmp_path / "engine")
    assert fetch_into(tmp_path, on_hub(), OLD) == {"sizeBytes": store.read_manifest(tmp_path / "engine").size}


def test_a_folder_that_changed_after_inspection_is_not_fetched(tmp_path):
    content = inspect(in_folder(tmp_path))["content"]
    with pytest.raises(Failure, match="changed after they were inspected"):
        fetch_into(tmp_path, in_folder(tmp_path, {"tokenizer.json": b'{"new": 1}'}), content)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({SHARD: shard()[:-1]}, "Copy it again"),
        ({SHARD: LFS_POINTER}, "git lfs pull"),
        ({SHARD: b""}, "not a safetensors file"),
        ({SHARD: shard([float("inf")])}, "malformed"),
        ({SHARD: None}, SHARD),
        ({INDEX: None}, "Pickled weights"),
        ({INDEX: encoded({"weight_map": {"w": "pytorch_model.bin"}})}, "no safetensors file"),
        ({INDEX: encoded({"weight_map": {"w": f"../model/{SHARD}"}})}, "no safetensors file"),
        ({"config.json": None}, "no config.json"),
        ({"config.json": b"{"}, "not valid JSON"),
        ({"tokenizer.json": None}, "no tokenizer.json"),
        ({"tokenizer.json": None, "tiktoken.model": b"IQ== 0"}, "convert_tiktoken_to_fast"),
    ],
)
def test_an_unusable_folder_is_refused_with_the_cause(tmp_path, changes, words):
    assert words in refusal(in_folder(tmp_path, changes)).message


def test_mbart_50_gets_the_tokenizer_file_that_it_lacks(tmp_path, monkeypatch):
    settings = encoded(config("llama-3.1-8b") | {"tokenizer_class": "MBart50Tokenizer"})
    files = {"config.json": settings, "tokenizer.json": None, "sentencepiece.bpe.model": b"pieces"}
    task = in_folder(tmp_path, files)
    content = inspect(task)["content"]
    with pytest.raises(Failure, match="no SentencePiece model"):
        fetch_into(tmp_path, task, content)
    monkeypatch.setattr("llm_operator.models.mbart_tokenizer.convert", bytes.upper)
    fetch_into(tmp_path, task, content)
    assert (store.open_entry(tmp_path / "weights") / "tokenizer.json").read_bytes() == b"PIECES"


def test_the_index_of_a_large_quantized_mixture_of_experts_is_read(hub, tmp_path):
    """Kimi K3's has about 57 MiB, which is also more than is kept of a file from the Hub."""
    hub.commits[OLD] = FILES | {INDEX: SAFE[INDEX].ljust(57 * 2**20)}
    hub.large += (INDEX,)
    assert inspect(on_hub())["content"] == OLD
    with pytest.raises(Failure, match=f"{INDEX} is larger than the limit of 80 MiB"):
        inspect(in_folder(tmp_path, {INDEX: SAFE[INDEX].ljust(80 * 2**20 + 1)}))


def test_plan_refuses_a_tiktoken_vocabulary_until_it_is_converted(tmp_path):
    in_folder(tmp_path, {"tokenizer.json": None, "tiktoken.model": b"IQ== 0"})
    with pytest.raises(Failure, match="only Python code from its repository reads tiktoken"):
        inspect_what_is_there(tmp_path / "model")
    (tmp_path / "model/tokenizer.json").write_text("{}")
    assert inspect_what_is_there(tmp_path / "model").facts.architecture == "LlamaForCausalLM"
