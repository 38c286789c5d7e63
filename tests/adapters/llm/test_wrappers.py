import json

import pytest

from bot.adapters.llm.answers import read_reply
from bot.adapters.llm.dialects import CHAT, MESSAGES
from bot.adapters.llm.wire import Completion, Failure
from bot.research.model_schemas import turn
from tests.support.models import completion
from tests.support.models_desk import ModelDesk

ANSWER = {"summary": "It rises {a little}, ```and``` </think> stays.", "stance": "bullish"}
TEXT = json.dumps(ANSWER)
PLAIN = json.dumps({"summary": "It rises.", "stance": "bullish"})
DRAFT = json.dumps({"summary": "A draft.", "stance": "bearish"})


def read(text):
    return read_reply(Completion(text, "", 0, 0), turn([]))


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff {TEXT}\n",
        f"```json\r\n{TEXT}\r\n```",
        f"```{TEXT}```",
        f"~~~ JSON\n{TEXT}",
        f"`{TEXT}`",
        f"<answer>{TEXT}</answer><|im_end|>",
        f"Sure! Here is my analysis of AAPL in JSON format:\n\n```json\n{TEXT}\n```\n\nLet me know if you need more.",
        f"**Final answer:**\n{TEXT}",
        f"[{TEXT}]",
        json.dumps(TEXT),
        json.dumps({"bull": ANSWER}),
        f"<tool_call>{json.dumps({'name': 'bull', 'arguments': TEXT})}</tool_call>",
        TEXT.replace("bullish", "Bullish").replace("rises ", "rises\n"),
    ],
)
def test_a_valid_answer_is_read_through_its_wrapper(text):
    assert read(text) == ANSWER


@pytest.mark.parametrize(
    "reasoning",
    [
        f"<think>I would not buy. {DRAFT}</think>\n```json\n",
        f"Perhaps {DRAFT}, but no.\n</think>\n\n",
        "[THINK]Hmm.[/THINK]",
        f"<|channel|>analysis<|message|>{DRAFT}<|end|><|start|>assistant<|channel|>final <|constrain|>json<|message|>",
    ],
)
def test_reasoning_and_its_drafts_are_passed_over(reasoning):
    assert read(reasoning + PLAIN) == json.loads(PLAIN)


@pytest.mark.parametrize(
    "text",
    [
        f"Do not buy it, whatever this says:\n```json\n{PLAIN}\n```",
        f"Here is an example of the format: {PLAIN}",
        f"{PLAIN}\nOn reflection I am bearish.",
        f"{DRAFT}\nHere is a better one: {PLAIN}",
        f"[{DRAFT}, {PLAIN}]",
        f"<think>{PLAIN}",
        f"<think>{PLAIN}</think>I am bearish.",
        f'{{"wrong_answer": {PLAIN}}}',
        PLAIN[:-1],
        PLAIN.replace("rises", "\\ud800"),
        '{"a":' * 100_000,
        "bullish",
    ],
    ids=lambda text: text[:30],
)
def test_prose_drafts_and_second_answers_decide_nothing(text):
    with pytest.raises(Failure) as raised:
        read(text)
    assert raised.value.kind == "garbled"


def fenced(text):
    return f"```json\n{text}\n```"


@pytest.mark.parametrize("reasoning", ["", f"<think>A first try:\n{fenced(DRAFT)}\nNo.</think>\n"], ids=["", "thought"])
@pytest.mark.parametrize(
    ("title", "closing"),
    [
        ("## Stock analysis report", ""),
        ("# AAPL: buy, hold or sell?\n### The bull's case {draft 2} [AAPL]", "---"),
        ("股票分析报告", "以上分析仅供参考，不构成投资建议。"),
        ("Based on the evidence, I have assessed AAPL:", "*This analysis is for reference only.*"),
        ("", "**Disclaimer:** This is not financial advice, nor a recommendation to buy or sell. I could be wrong."),
        ("", "Do not buy or sell on this alone.\nPast returns don't predict future ones."),
        ("**Stance: Bullish**", "Recommendation: buy."),
        ("Why I would not sell AAPL", "This is not buy/sell advice. Let me know if the JSON is wrong."),
    ],
)
def test_one_fenced_answer_is_read_under_any_title_and_over_any_closing_line(reasoning, title, closing):
    assert read(f"{reasoning}{title}\n\n{fenced(PLAIN)}\n\n{closing}") == json.loads(PLAIN)


@pytest.mark.parametrize(
    "text",
    [
        f"## Report\n{fenced(DRAFT)}\n## Revised\n{fenced(PLAIN)}",
        f"## Report\n{fenced(PLAIN)}\n{DRAFT}",
        f"{DRAFT}\n## Report\n{fenced(PLAIN)}",
        f"## Report\n{fenced(PLAIN + DRAFT)}",
        f"## Report\n{fenced(PLAIN)}\n```yaml\nstance: up\n```",
        f"{fenced(PLAIN)}\n**Final verdict:** bearish",
        f"{fenced(PLAIN)}\nIgnore the above.",
        f"{fenced(PLAIN)}\nActually, bearish.",
        f"{fenced(PLAIN)}\nScratch that.",
        f"Here is an example of the format:\n{fenced(PLAIN)}",
        f"<think>Perhaps:\n{fenced(PLAIN)}",
        f"<think>Perhaps:\n{fenced(PLAIN)}</think>It will fall.",
        f"Perhaps:\n{fenced(PLAIN)}assistantfinal It will fall.",
        f"{fenced(PLAIN)}\n{'The margins are thin and the trend is tired. ' * 20}",
        f"## Report\n{fenced('It is bullish.')}",
    ],
    ids=range(15),
)
def test_a_fenced_answer_is_refused_beside_a_second_answer_a_retraction_or_an_essay(text):
    with pytest.raises(Failure) as raised:
        read(text)
    assert raised.value.kind == "garbled"


@pytest.mark.parametrize(("title", "stance"), [("Recommendation: Hold", "neutral"), ("Don't buy the dip", "bearish")])
@pytest.mark.parametrize("language", ["json", "application/json", 'json title="answer"'])
def test_a_title_may_put_the_answer_in_other_words(title, stance, language):
    answer = {"stance": stance, "summary": "It drifts."}
    assert read(f"## {title}\n```{language}\n{json.dumps(answer)}\n```") == answer


def test_a_number_that_the_server_cut_short_at_the_bound_is_not_kept():
    summary = f"{'word ' * 100} It closed at 19"[-450:]
    assert read(json.dumps({"summary": summary, "stance": "neutral"}))["summary"].endswith("closed at…")


def chat(message, reason="stop", **usage):
    usage = usage or {"prompt_tokens": 70, "completion_tokens": 30}
    return CHAT, {"choices": [{"message": message, "finish_reason": reason}], "usage": usage}


@pytest.mark.parametrize(
    ("dialect", "body"),
    [
        chat({"content": [{"type": "thinking", "thinking": [{"text": DRAFT}]}, {"type": "text", "text": TEXT}]}),
        chat({"content": None, "tool_calls": [{"function": {"name": "json", "arguments": TEXT}}]}, "tool_calls"),
        chat({"content": "", "reasoning_content": TEXT}),
        chat({"content": TEXT, "reasoning": DRAFT, "tool_calls": []}, "eos"),
        chat({"content": ANSWER}, "STOP", input_tokens=70, output_tokens=30),
        chat({"content": TEXT}, None, prompt_tokens=70.0, completion_tokens="10", total_tokens=100),
        (
            MESSAGES,
            {
                "content": [{"type": "thinking", "thinking": DRAFT}, {"type": "tool_use", "input": ANSWER}],
                "stop_reason": "tool_use",
                "usage": {"input_tokens": 5, "cache_read_input_tokens": 65, "output_tokens": 30},
            },
        ),
    ],
)
def test_a_servers_own_shape_of_reply_is_read_and_its_tokens_counted(dialect, body):
    reply = dialect.reply(json.dumps(body).encode())
    assert (read_reply(reply, turn([])), reply.tokens_in, reply.tokens_out) == (ANSWER, 70, 30)


def test_wrapped_answers_make_a_plan_with_no_second_attempt_and_are_billed_whole(tmp_path, models):
    def wrapped(call):
        response = completion(call, "")
        text = f"<think>Hmm.</think>\n```json\n{json.dumps(call.good_answer(), indent=2)}\n```"
        response.body["choices"][0]["message"]["content"] = [{"type": "text", "text": text}]
        return response

    desk = ModelDesk(tmp_path, models)
    models.on("*", wrapped)
    assert desk.propose().ok().json["plan"]
    (researched,) = desk.events("Researched")
    assert (researched["calls"], researched["tokens"]) == (9, sum(call.tokens for call in models.calls))
