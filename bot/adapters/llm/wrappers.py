"""Takes a model's JSON out of its wrapping: reasoning, a code fence, tags, a greeting or a one-field envelope.

A closed fence marks where the answer is, so any title or closing line may stand round it, unless that text overrules
the answer ("Do not buy, whatever this says: ..."). Without a fence, only a greeting may.
"""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec

from bot.adapters.llm.wire import Failure

_REASONING_TAG = r"[<\[◁]{}(?:\w+:)?(?:think|thinking|thought|reasoning)[>\]▷]"
# Some chat templates put the opening tag in the prompt, so only the end of the reasoning is looked for.
_END_OF_REASONING = re.compile(
    rf"{_REASONING_TAG.format('/')}|<\|channel\|>final|assistantfinal|<channel\|>",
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
_FENCE_OPENS = re.compile(r"(?:`{3}|~{3})[^\n`~{\[]{0,60}\s*(?=[{\[])")
_FENCE_CLOSES = re.compile(r"\s*(?:`{3,}|~{3,})")
# Outside a fenced answer, these patterns show a second answer, or that the fence is only a draft within reasoning.
_SECOND_ANSWER = re.compile(rf"""`{{3}}|~{{3}}|\{{\s*["']|{_REASONING_TAG.format("/?")}|<\|channel\|>""", re.IGNORECASE)
_RETRACTION = re.compile(
    r"\b(?:(?:ignore|disregard|scratch) (?:th\w+ )?(?:above|below|answer|json|this|that|it)|changed my mind|"
    r"on (?:reflection|second thought)|correction:|(?:is|only|just) an? (?:example|sample|template|draft)|"
    r"(?<!if the )(?<!if )(?:above|answer|json|this|that) (?:is|was) wrong)",
    re.IGNORECASE,
)
_VERDICT = re.compile(
    r"\b(?:i am|i['’]m|actually|rating|verdict|stance|recommendation|decision|answer)(?: is)?\W+"
    r"(bullish|bearish|neutral|candidate|hold|watch|avoid|buy|sell)\b(?!-)"
)
_DENIAL = re.compile(r"(?:\bnot|n['’]t|\bnever) (buy|sell)\b(?! or\b|/)")
# Groups of words for the same verdict, since a title may say "Hold" where the JSON says "neutral".
_SIDES = ("buy|candidate|bullish", "hold|watch|neutral", "sell|trim|exit|avoid|bearish")
_SIDE_OF = {word: side for side in _SIDES for word in side.split("|")}
MAX_COURTESY_CHARS = 300
MAX_FRAME_CHARS = 500  # The most text allowed before or after a fenced answer. More is prose, not a title.
MAX_ENVELOPES = 3


def unwrapped(text: str, fields: Collection[str]) -> Any:
    """The JSON answer in the text. `fields` are its expected keys, which tell it from a wrapper. Raises Failure."""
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
            # An answer shaped like a tool call has "name" and "type" beside its contents.
            contents = [each for name, each in value.items() if name not in ("name", "type")]
            if len(contents) == 1 and not _OPINION.search(" ".join(value).replace("_", " ")):
                (value,) = contents
    return value


def _only_json(text: str) -> Any:
    if fence := _FENCE_OPENS.search(text):
        with suppress(Failure):  # The backticks may be inside a string of an answer that has no fence.
            value, end = _json_at(text, fence.end())
            closing = _FENCE_CLOSES.match(text, end)
            if closing and _is_harmless_frame(text[: fence.start()], text[fence.end() : end], text[closing.end() :]):
                return value
    start = found.start() if (found := _OPENING.search(text)) else 0
    value, end = _json_at(text, start)
    if not _is_only_courtesy(f"{text[:start]}\n{text[end:]}"):
        raise Failure("garbled", "there was other text around the JSON")
    return value


def _json_at(text: str, start: int) -> tuple[Any, int]:
    """The value that begins at `start`, and the index at which it ends."""
    try:
        # Small models put raw line breaks in JSON strings, which the strict decoder would refuse.
        value, end = json.JSONDecoder(strict=False, parse_constant=_no_number).raw_decode(text, start)
        msgspec.json.encode(value)  # Encoding raises on a lone UTF-16 surrogate, which could not be stored later.
    except (ValueError, RecursionError):
        raise Failure("garbled", "the answer was not JSON") from None
    return value, end


def _is_harmless_frame(before: str, answer: str, after: str) -> bool:
    """Whether the text round a fenced answer is short, and neither withdraws the answer nor gives another."""
    if max(len(before.strip()), len(after.strip())) > MAX_FRAME_CHARS:
        return False
    frame = f"{before}\n{after}".lower()
    if _SECOND_ANSWER.search(frame) or _END_OF_REASONING.search(frame) or _RETRACTION.search(frame):
        return False

    def answer_takes_side_of(word: str) -> bool:
        return bool(re.search(f'"(?:{_SIDE_OF[word]})"', answer.lower()))

    verdicts, denied = _VERDICT.findall(frame), _DENIAL.findall(frame)
    return all(map(answer_takes_side_of, verdicts)) and not any(map(answer_takes_side_of, denied))


def _no_number(name: str) -> None:
    raise ValueError(name)


def _is_only_courtesy(text: str) -> bool:
    words = _MARKUP.sub("", text).strip()
    if len(words) > MAX_COURTESY_CHARS or _OPINION.search(words) or "{" in words:
        return False
    return all(_COURTESY.fullmatch(each.strip()) for each in re.split(r"[.!:\n]", words) if each.strip())
