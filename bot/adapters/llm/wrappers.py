"""Takes a model's JSON out of its wrapping: reasoning, a code fence, tags, a greeting or a one-field envelope.

Any other text around the JSON could overrule it ("Do not buy, whatever this says: ..."), so it spoils the answer.
"""

import json
import re
from collections.abc import Collection
from typing import Any

import msgspec

from bot.adapters.llm.wire import Failure

# Some chat templates put the opening tag in the prompt, so only the end of the reasoning is looked for.
_END_OF_REASONING = re.compile(
    r"[<\[◁]/(?:\w+:)?(?:think|thinking|thought|reasoning)[>\]▷]|<\|channel\|>final|assistantfinal|<channel\|>",
    re.IGNORECASE,
)
_OPENING = re.compile(r'(?:\[\s*)?\{|"\{')
_MARKUP = re.compile(
    r"(?:`{3,}|~{3,})[ \t]*\w*|<\|\w+\|>(?:json)?|[`*#\ufeff\u200b]|-{3,}|"
    r"</?(?:json|answer|output|response|result|tool_call|s|end_of_turn|eos)>",
    re.IGNORECASE,
)
_COURTESY = re.compile(
    r"(?:sure|ok|okay|certainly|of course|understood|got it|(?:my |the )?(?:final |json )?"
    r"(?:answer|json|output|response|result))|"
    r".*\b(?:here(?: is| are|['’]s| you go)|below is|as follows|let me know|hope (?:this|that)|feel free)\b.*",
    re.IGNORECASE,
)
_OPINION = re.compile(
    r"n['’]t\b|\b(?:no|not|cannot|never|but|however|(?:al)?though|instead|ignore|disregard|example|sample|template|"
    r"hypothetical|wrong|would|buy|sell|hold|avoid|reject|veto)\b",
    re.IGNORECASE,
)
MAX_COURTESY_CHARS = 300
MAX_ENVELOPES = 3


def unwrapped(text: str, fields: Collection[str]) -> Any:
    """`fields` are those of the answer itself, which tell it from an envelope. Raises Failure."""
    try:
        value = _only_json(text)
    except Failure:
        *reasoning, rest = _END_OF_REASONING.split(text)
        if not reasoning:
            raise
        value = _only_json(rest)
    for _ in range(MAX_ENVELOPES):
        if isinstance(value, str):
            value = _only_json(value)
        elif isinstance(value, list) and len(value) == 1:
            (value,) = value
        elif isinstance(value, dict) and value.keys().isdisjoint(fields):
            contents = [each for name, each in value.items() if name not in ("name", "type")]  # As in a tool call.
            if len(contents) == 1 and not _OPINION.search(" ".join(value).replace("_", " ")):
                (value,) = contents
    return value


def _only_json(text: str) -> Any:
    start = found.start() if (found := _OPENING.search(text)) else 0
    try:
        # Small models leave line breaks in their strings, which `strict` would refuse.
        value, end = json.JSONDecoder(strict=False, parse_constant=_no_number).raw_decode(text, start)
        msgspec.json.encode(value)  # This refuses half of a surrogate pair, which could not be stored.
    except (ValueError, RecursionError):
        raise Failure("garbled", "the answer was not JSON") from None
    if not _says_nothing(f"{text[:start]}\n{text[end:]}"):
        raise Failure("garbled", "there was other text around the JSON")
    return value


def _no_number(name: str) -> None:
    raise ValueError(name)


def _says_nothing(text: str) -> bool:
    words = _MARKUP.sub("", text).strip()
    if len(words) > MAX_COURTESY_CHARS or _OPINION.search(words) or "{" in words:
        return False
    return all(_COURTESY.fullmatch(each.strip()) for each in re.split(r"[.!:\n]", words) if each.strip())
