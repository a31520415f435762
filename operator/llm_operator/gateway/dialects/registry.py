"""The routes that reach a model. One without a dialect is not served, so none bypasses the filter or the usage."""

from llm_operator.gateway.dialects.chat import Chat
from llm_operator.gateway.dialects.completions import Completions
from llm_operator.gateway.dialects.pooling import Embeddings, Rerank
from llm_operator.gateway.dialects.protocol import Dialect

DIALECTS: dict[str, Dialect] = {
    dialect.path: dialect for dialect in (Chat(), Completions(), Embeddings(), Rerank())
}
