"""The two API formats for requests and replies: OpenAI's chat completions, and Anthropic's messages."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from bot.adapters.llm.providers import Provider
from bot.adapters.llm.wire import Completion, Request


class Dialect(Struct, frozen=True):
    resource: Callable[[Any], Any]  # Picks the attribute of the SDK's client that has the `create` method.
    arguments: Callable[[Provider, Request], dict[str, Any]]
    reply: Callable[[bytes], Completion]  # Parses a reply's body, and raises ValueError if it cannot.


# The finish reasons that mean the model completed its answer, rather than being cut off.
_FINISHED = {"", "stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "tool_calls", "tool_use"}


class _Tokens(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None


class _Block(Struct):
    type: str
    text: str | None = None
    input: Any = None


class _Function(Struct):
    arguments: Any


class _ToolCall(Struct):
    function: _Function


class _Message(Struct):
    content: str | list[_Block] | dict[str, Any] | None = None
    tool_calls: list[_ToolCall] | None = None
    reasoning_content: Any = None
    reasoning: Any = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(Struct):
    choices: tuple[_Choice]
    usage: _Tokens | None = None


class _Turn(Struct):
    content: list[_Block]
    stop_reason: str | None = None
    usage: _Tokens | None = None


def _text(content: Any) -> str:
    """The text of a message's content, with the input of any tool call and without blocks of reasoning."""
    if isinstance(content, list):
        calls = "".join(_text(block.input) for block in content if block.type == "tool_use")
        return "".join(block.text or "" for block in content if block.type in ("text", "output_text")) + calls
    return msgspec.json.encode(content).decode() if isinstance(content, dict) else str(content or "")


def _completion(text: str, reason: str | None, usage: _Tokens | None) -> Completion:
    used, ending = usage or _Tokens(), (reason or "").lower()
    cached = (used.cache_creation_input_tokens or 0) + (used.cache_read_input_tokens or 0)
    tokens_in = used.prompt_tokens or (used.input_tokens or 0) + cached
    # Some providers bill reasoning in the total and leave it out of the completion's count.
    rest = used.total_tokens - tokens_in if used.total_tokens and tokens_in else 0
    tokens_out = max(rest, used.completion_tokens or used.output_tokens or 0)
    return Completion(text, "" if ending in _FINISHED else ending, max(tokens_in, 0), tokens_out)


def _chat_arguments(provider: Provider, request: Request) -> dict[str, Any]:
    described = {"name": request.schema_name, "strict": True, "schema": request.schema}
    form = {"type": "json_schema", "json_schema": described} if request.schema else {"type": "json_object"}
    return {
        "model": request.model,
        "messages": [{"role": "system", "content": request.system}, {"role": "user", "content": request.prompt}],
        "response_format": form,
        "extra_body": provider.extra_body | ({} if request.effort else provider.no_thinking),
        provider.cap_name: request.cap,
        **({"reasoning_effort": request.effort} if request.effort else {}),
    }


def _chat_reply(body: bytes) -> Completion:
    completion = msgspec.json.decode(body, type=_Completion, strict=False)
    (choice,) = completion.choices
    # A proxy server may enforce a schema through a tool call, in which case the answer is the call's arguments.
    text = _text(choice.message.content) + "".join(_text(c.function.arguments) for c in choice.message.tool_calls or ())
    # A local server may put a reasoning model's whole answer in the reasoning field, and leave the content empty.
    reasoning = choice.message.reasoning_content or choice.message.reasoning
    if not text.strip() and isinstance(reasoning, str):
        text = reasoning
    return _completion(text, choice.finish_reason, completion.usage)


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
    turn = msgspec.json.decode(body, type=_Turn, strict=False)
    return _completion(_text(turn.content), turn.stop_reason, turn.usage)


CHAT = Dialect(lambda client: client.chat.completions, _chat_arguments, _chat_reply)
MESSAGES = Dialect(lambda client: client.messages, _messages_arguments, _messages_reply)
