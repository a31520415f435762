"""Records what sentence-transformers computes, into tests/fixtures/reference/, so that no test needs torch.

    python -m scripts.record_embeddings

It installs the library into an environment of its own, and runs again in that.
"""

import importlib.util
import json
import subprocess
import tempfile
from pathlib import Path

from tests.support import tiny_encoders

REQUIREMENTS = ("torch==2.13.0", "sentence-transformers==6.0.1")
FOLDER = Path(__file__).parents[1] / "tests/fixtures/reference"
EMBEDDERS = ["all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2"]
TEXTS = [
    "A cat sleeps on the warm windowsill.",
    "",
    "Die Katze schläft auf der warmen Fensterbank.",
    "  Café, NAÏVE, 猫は窓辺で寝ている 😀\n",
    "def add(a, b):\n    return a + b",
    "The night train leaves at ten, stops twice in the mountains and reaches the coast at dawn. " * 5,
]
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
QUERY = "How long should I boil an egg?"
DOCUMENTS = [
    "The night train leaves at ten and reaches the coast at dawn.",
    "Hens lay about one egg a day in summer.",
    "Boil an egg for six minutes for a soft yolk, and for ten for a hard one.",
    "Pasta should boil for about nine minutes in salted water.",
    "Lower the eggs into boiling water, and cool them afterwards so that they peel easily.",
]


def rounded(array):
    return array.astype(float).round(5).tolist()


def embeddings(model, texts):
    from sentence_transformers import SentenceTransformer

    embedder = SentenceTransformer(model, device="cpu", model_kwargs={"dtype": "float32"})
    return {"longest": embedder.max_seq_length, "texts": texts, "outputs": rounded(embedder.encode(texts))}


def scores(model, query, documents):
    from sentence_transformers import CrossEncoder

    reranker = CrossEncoder(model, device="cpu", model_kwargs={"dtype": "float32"})
    outputs = rounded(reranker.predict([(query, document) for document in documents])[:, None])
    return {"longest": reranker.max_seq_length, "query": query, "texts": documents, "outputs": outputs}


def tiny(name):
    encoder = tiny_encoders.ENCODERS[name]
    with tempfile.TemporaryDirectory() as folder:
        tiny_encoders.write_encoder(Path(folder), encoder)
        if encoder.reranks:
            record = scores(folder, tiny_encoders.QUERY, tiny_encoders.TEXTS)
        else:
            record = embeddings(folder, tiny_encoders.TEXTS)
    return {"name": name, "outputs": record["outputs"]}


def write(name, records):
    lines = ",\n".join(json.dumps(record, ensure_ascii=False) for record in records)
    (FOLDER / name).write_text(f"[\n{lines}\n]\n", encoding="utf-8")


def record():
    write("tiny-encoders.json", map(tiny, tiny_encoders.ENCODERS))
    names = [f"sentence-transformers/{name}" for name in EMBEDDERS]
    real = [{"name": name} | embeddings(name, TEXTS) for name in names]
    write("encoders.json", [*real, {"name": RERANKER} | scores(RERANKER, QUERY, DOCUMENTS)])


if __name__ == "__main__":
    if importlib.util.find_spec("sentence_transformers"):
        record()
    else:
        from tests.support.peers import environment

        python = environment("sentence-transformers", *REQUIREMENTS) / "bin/python"
        subprocess.run([python, "-m", "scripts.record_embeddings"], check=True)
