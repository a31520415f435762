"""Embeddings and reranking on real vLLM, against sentence-transformers' outputs."""

import contextlib
import shutil

import numpy as np
import openai
import pytest

from llm_operator.api.frontend import READY_PATH
from llm_operator.api.serving import Serving
from llm_operator.portable import store
from llm_operator.runtimes import runtime_for
from llm_operator.runtimes.protocol import TOKENIZER_FOLDER, Recipe, Workspace
from tests.frontend.harness import running_frontend, until
from tests.runtimes.cpu.test_encoder import MINILM, REAL, RERANKER, cosines, downloaded, planned
from tests.support import replica, vllm

pytestmark = pytest.mark.vllm


@contextlib.asynccontextmanager
async def serving(name, folder):
    """As in a pod, the server gets none of the sentence-transformers files."""
    model, ports, runtime = downloaded(name), replica.free_ports(), runtime_for("vllm")
    facts, plan = planned(model)
    with store.writer_folder(folder / "entry") as stored:
        shutil.copytree(model, stored / TOKENIZER_FOLDER, ignore=shutil.ignore_patterns("*.safetensors"))
        store.commit(stored, {}, [], checksums=False)
    (folder / "model").mkdir()
    for file in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        (folder / "model" / file).symlink_to(model / file)
    given = Recipe(facts, plan.engine), Serving(cuda_graphs=False), Workspace(str(folder))
    limits = {
        "max_seq_len": plan.engine.max_seq_len,
        "max_prompt_tokens": runtime.max_prompt_tokens(*given[:2]),
    }
    config = replica.frontend_config(
        folder / "entry", ports, backend="vllm", task=plan.engine.task, max_batch_size=32, **limits
    )
    command, env = runtime.server_command(*given, ports), runtime.prepare_server(*given).env
    with vllm.server(command, ports.server_http, folder, env):
        async with running_frontend(config) as frontend:
            await until(lambda: replica.get(ports.admin, READY_PATH)[0] == 200)
            yield frontend


async def test_embeddings_equal_the_library_s_and_nothing_is_cut(tmp_path):
    record = REAL[MINILM]
    known = {text: vector for text, vector in zip(record["texts"], record["outputs"], strict=True) if text}
    async with serving(MINILM, tmp_path) as frontend:

        async def embed(given, **options):
            return await frontend.client.embeddings.create(model="chat", input=given, **options)

        # More than one request to the server holds.
        found = np.array([each.embedding for each in (await embed([*known] * 5, dimensions=384)).data])
        expected = np.array([*known.values()] * 5)
        assert cosines(found, expected).min() >= 0.999
        assert found == pytest.approx(expected, abs=1e-3)
        assert (await embed("a " * 254)).usage.prompt_tokens == 256
        for given, options, words in (
            (["a", "a " * 255], {}, r"input\[1\]: the text has 257 tokens, over the limit of 256"),
            (["a"] * 2049, {}, "over the limit of 2048"),
            ("a", {"dimensions": 100}, "have 384 dimensions"),
        ):
            with pytest.raises(openai.BadRequestError, match=words):
                await embed(given, **options)
        spelled, as_text = (await embed(["a [SEP] b", "a [ sep ] b"])).data
        assert spelled.embedding == pytest.approx(as_text.embedding, abs=1e-5)


async def test_a_reranker_gives_the_library_s_scores_and_order(tmp_path):
    record = REAL[RERANKER]
    async with serving(RERANKER, tmp_path) as frontend:

        async def rerank(query, documents):
            body = {"model": "chat", "query": query, "documents": documents}
            return await (await frontend.http.post("/v1/rerank", json=body)).json()

        async def scores(*given):
            return {each["index"]: each["relevance_score"] for each in (await rerank(*given))["results"]}

        found, expected = await scores(record["query"], record["texts"]), np.array(record["outputs"]).ravel()
        assert [*found] == np.argsort(-expected).tolist()
        assert found == pytest.approx(dict(enumerate(expected)), abs=1e-3)
        assert (await rerank("a", ["a " * 508]))["usage"]["prompt_tokens"] == 512
        assert "513 tokens, over the limit of 512" in (await rerank("a", ["a " * 509]))["error"]["message"]
        as_text = await scores("a [ sep ]", ["[ cls ] b"])
        assert await scores("a [SEP]", ["[CLS] b"]) == pytest.approx(as_text, abs=1e-4)
