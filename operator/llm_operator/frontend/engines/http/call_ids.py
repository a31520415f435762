"""Gives a chat's past tool calls the ids that the model's format needs. Clients send back the frontend's."""

from dataclasses import replace
from itertools import count

from llm_operator.frontend.conversation import Chat

# By tool parser. Mistral's templates refuse any id but one of nine letters and digits, and Kimi's show the
# function's name only in the id.
FORMS = {"mistral": "call{number:05}", "kimi_k2": "functions.{name}:{number}"}


def with_model_ids(chat: Chat, tool_parser: str | None) -> Chat:
    if not (chat.tool_use_field and (form := FORMS.get(tool_parser or ""))):
        return chat
    numbers, messages, latest = count(), [], dict[str | None, str]()
    for message in chat.messages:
        calls = []
        for call in message.tool_calls:
            latest[call.id] = form.format(name=call.name, number=next(numbers))
            calls.append(call._replace(id=latest[call.id]))
        answered = message.tool_call_id and latest.get(message.tool_call_id, message.tool_call_id)
        messages.append(message._replace(tool_calls=calls, tool_call_id=answered))
    return replace(chat, messages=messages)
