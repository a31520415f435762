"""What the fetch rewrites or adds in a model's files."""

from llm_operator.api.facts import Amendments
from llm_operator.models import files
from llm_operator.portable.digests import digest
from llm_operator.transfer.repositories import Repository


def amendments_of(repository: Repository) -> Amendments | None:
    if files.QUANTIZATION not in repository.names:
        return None
    data = repository.read(files.QUANTIZATION, 0, files.MAX_JSON_BYTES + 1)
    return Amendments(quantization=digest(files.parse_json(files.QUANTIZATION, data), 16))
