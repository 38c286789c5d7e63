"""Asks the league's model entrants: a single model in batches of stocks, or the full debate on each stock."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import partial
from hashlib import sha256
from math import ceil
from typing import Any

from msgspec import Struct

from bot.core.briefing import Briefing, Dossier
from bot.core.errors import ProviderDown, RoleFailed
from bot.core.evidence import Study
from bot.core.models import Models, Question
from bot.core.money import ZERO
from bot.core.policy import AgentSettings
from bot.league.evidence import as_table
from bot.league.schedule import CALENDAR
from bot.research.debate import study
from bot.research.engine import STANCES, Engine
from bot.research.pipeline import WorkerResults

BATCH = 20
SIDE_BY_SIDE = 8
ANSWER_TOKENS_A_STOCK = 15
SECONDS_A_BATCH = 180
SYSTEM = "You forecast stock returns for a contest. Judge only by what you are shown, and answer with JSON alone."
DEFAULT_PROMPT = "Weigh the evidence as a careful analyst would."
TASK = (
    "These {count} stocks were drawn at random from a list of {total}. For each one, give the probability, from 0 to "
    "1, that its total return over the coming week will be above the median of the whole list. Half of the list will "
    "be, so 0.5 means no view. Use two decimals, and tell the stocks apart where the evidence allows. Figures end at "
    "the last close; a name that ends in _pct is a percentage, and an empty cell is unknown."
)
_SIGNS = {"bullish": 1, "bearish": -1}


class Answers(Struct):
    scores: dict[str, float]  # The keys are the symbols as the entrant saw them, which may be aliases.
    error: str = ""
    may_improve: bool = False  # The provider was down, so a later try could answer more.


def fingerprint(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()


def questions(dossiers: Sequence[Dossier], prompt: str) -> list[Question]:
    """Splits the stocks into even batches. Each is asked against the whole list's median, so scores are comparable."""
    count = ceil(len(dossiers) / BATCH)
    return [_question(dossiers[at::count], len(dossiers), prompt or DEFAULT_PROMPT) for at in range(count)]


def _question(batch: Sequence[Dossier], total: int, prompt: str) -> Question:
    def prompts() -> Iterator[str]:
        for headlines in (True, False):
            yield f"{as_table(batch, headlines=headlines)}\n\n{prompt}\n\n{TASK.format(count=len(batch), total=total)}"

    fields = {dossier.symbol: {"type": "number", "minimum": 0, "maximum": 1} for dossier in batch}
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}

    def omissions(answer: dict[str, Any]) -> str:
        missing = ", ".join(sorted(fields.keys() - answer.keys()))
        return missing and f"it had no probability for {missing}"

    tokens = ANSWER_TOKENS_A_STOCK * BATCH
    return Question("league", "", "deep", SYSTEM, prompts, schema, tokens, SECONDS_A_BATCH, omissions, partial=True)


def ask_model(models: Models, dossiers: Sequence[Dossier], prompt: str, side_by_side: int) -> Answers:
    """Asks the model about each batch of stocks. The stocks of a batch that fails get no score."""
    answers = Answers({})

    def ask(question: Question) -> None:
        try:
            answers.scores.update({symbol: float(chance) for symbol, chance in models.ask(question).items()})
        except RoleFailed as error:
            answers.error = answers.error or str(error)
            answers.may_improve |= isinstance(error, ProviderDown)

    with ThreadPoolExecutor(side_by_side) as pool:
        try:
            list(pool.map(ask, questions(dossiers, prompt)))
        except BaseException:  # After Ctrl-C, the other threads must not go on spending tokens.
            models.stop("the run was interrupted")
            raise
    if not answers.error and len(answers.scores) < len(dossiers):
        answers.error = "The model left stocks out of its answer."
    return answers


def ask_debate(
    engine: Engine, settings: AgentSettings, briefing: Briefing, workers: Callable[[Briefing], WorkerResults] | None
) -> Answers:
    """The score is the research manager's confidence: above zero for a candidate, below for a stock to avoid."""
    engine.start(briefing)
    delivered = workers(briefing).studies if workers else {}
    left = [dossier for dossier in briefing.dossiers if dossier.symbol not in delivered]
    made: list[Study] = engine.together([partial(study, engine, d, settings, CALENDAR, briefing.day) for d in left])
    answers = Answers({}, may_improve=engine.finish().outage)
    for each in (*delivered.values(), *made):
        if view := each.assessment:
            answers.scores[each.symbol] = _SIGNS.get(STANCES[view.rating], 0) * view.confidence
        else:
            answers.error = answers.error or next((turn.summary for turn in each.turns if turn.stance == "failed"), "")
    answers.may_improve &= len(answers.scores) < len(briefing.dossiers)
    return answers


def briefing_of(name: str, draft_day: str, dossiers: list[Dossier]) -> Briefing:
    """Wraps the evidence in the Briefing that the research roles require, with an empty account."""
    book = dict.fromkeys(("equity", "cash", "deployed_today"), ZERO) | {"open_buys": dict[str, Decimal]()}
    lists = {field: list[str]() for field in ("opened_this_week", "holdings", "notes", "queries")}
    run = {"version": 2, "profile": name, "day": draft_day, "packet_id": f"{draft_day}-1", "may_buy": False}
    evidence = {"dossiers": dossiers, "fetched_at": dossiers[0].sources[0].fetched_at}
    return Briefing.model_validate(book | lists | run | evidence)
