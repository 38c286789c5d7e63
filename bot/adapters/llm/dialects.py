"""The two shapes of request and reply: chat completions, which all but one provider speak, and Anthropic's."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from bot.adapters.llm.providers import Provider
from bot.adapters.llm.wire import Completion, Request


class Dialect(Struct, frozen=True):
    resource: Callable[[Any], Any]  # The part of the SDK's client that has `create`.
    arguments: Callable[[Provider, Request], dict[str, Any]]
    reply: Callable[[bytes], Completion]  # Raises ValueError.


class _Tokens(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


class _Message(Struct):
    content: str | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(Struct):
    choices: tuple[_Choice]
    usage: _Tokens | None = None


class _Block(Struct):
    type: str
    text: str = ""


class _Turn(Struct):
    content: list[_Block]
    stop_reason: str
    usage: _Tokens


def _chat_arguments(provider: Provider, request: Request) -> dict[str, Any]:
    described = {"name": request.schema_name, "strict": True, "schema": request.schema}
    form = {"type": "json_schema", "json_schema": described} if request.schema else {"type": "json_object"}
    return {
        "model": request.model,
        "messages": [{"role": "system", "content": request.system}, {"role": "user", "content": request.prompt}],
        "response_format": form,
        "extra_body": provider.extra_body,
        provider.cap_name: request.cap,
        **({"reasoning_effort": request.effort} if request.effort else {}),
    }


def _chat_reply(body: bytes) -> Completion:
    completion = msgspec.json.decode(body, type=_Completion)
    (choice,), used = completion.choices, completion.usage or _Tokens()
    # Some providers bill reasoning in the total and leave it out of the completion's count.
    tokens_out = used.total_tokens - used.prompt_tokens if used.total_tokens and used.prompt_tokens else None
    ending = "" if choice.finish_reason in ("stop", None) else str(choice.finish_reason)
    return Completion(choice.message.content or "", ending, used.prompt_tokens, tokens_out or used.completion_tokens)


def _messages_arguments(provider: Provider, request: Request) -> dict[str, Any]:
    form = {"format": {"type": "json_schema", "schema": request.schema}} if request.schema else {}
    config = {**form, **({"effort": request.effort} if request.effort else {})}
    return {
        "model": request.model,
        "system": request.system,
        "messages": [{"role": "user", "content": request.prompt}],
        provider.cap_name: request.cap,
        **({"output_config": config} if config else {}),
    }


def _messages_reply(body: bytes) -> Completion:
    turn = msgspec.json.decode(body, type=_Turn)
    text = "".join(block.text for block in turn.content if block.type == "text")
    ending = "" if turn.stop_reason == "end_turn" else turn.stop_reason
    return Completion(text, ending, turn.usage.input_tokens, turn.usage.output_tokens)


CHAT = Dialect(lambda client: client.chat.completions, _chat_arguments, _chat_reply)
MESSAGES = Dialect(lambda client: client.messages, _messages_arguments, _messages_reply)
