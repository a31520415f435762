"""Takes an OpenAI request through its dialect to the generation that a backend would get."""

from llm_operator.frontend.dialects import chat, completions
from llm_operator.openai_api.requests import ChatRequest


def build(builder, request):
    dialect = chat if isinstance(request, ChatRequest) else completions
    return builder.build(dialect.to_conversation(request))
