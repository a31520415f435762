"""Ordinary chats get the ids that transformers gives them."""

import msgspec

from llm_operator.api.frontend import Ports
from llm_operator.frontend.dialects.chat import to_conversation
from llm_operator.frontend.prompting.generation import GenerationBuilder
from llm_operator.frontend.prompting.template_variables import message_variable
from llm_operator.frontend.prompting.tokenizer import load_vocabulary
from llm_operator.openai_api.requests import ChatRequest
from tests.models.downgrading.releases import call
from tests.support.chat_families import FAMILIES, write_family
from tests.support.generations import build
from tests.support.replica import frontend_config

TEXTS = ["a", " a  a\n", "if a < b[0] or a |> b: <table>    é 猫", "user", "INST", "<|im_", "\U00020000 <"]


def test_ordinary_chats_keep_their_ids(tmp_path_factory):
    ours, arguments = {}, {}
    for name in FAMILIES:
        folder = write_family(tmp_path_factory.mktemp(name), name)
        vocabulary = load_vocabulary(folder)
        prompts = GenerationBuilder(frontend_config("unused", Ports()), vocabulary, ())
        for text in TEXTS:
            messages = [{"role": role, "content": text} for role in ("user", "assistant", "user")]
            request = msgspec.convert({"model": "chat", "messages": messages}, ChatRequest)
            ours[name, text] = build(prompts, request).prompt_ids
            chat, in_parts = to_conversation(request).input, vocabulary.template.needs_parts
            arguments[name, text] = (
                folder,
                [message_variable(each, in_parts=in_parts) for each in chat.messages],
            )
    assert ours == call(5, "chat_ids", arguments)
