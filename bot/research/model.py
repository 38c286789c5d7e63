"""The twelve roles, played by language models. A model chooses among words, and code does the rest.

A symbol's prompts hold nothing of any profile, so that its answers can be shared.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context
from functools import partial
from typing import Any, get_args

from msgspec.structs import replace

from bot.core.briefing import Briefing, Dossier
from bot.core.errors import ProviderDown, RoleFailed
from bot.core.evidence import Role, Source, SourceKind, Stance, Study, Turn
from bot.core.grounding import labelled_turn
from bot.core.labels import Evidence
from bot.core.lessons import Lesson
from bot.core.models import Models, Question, Schema
from bot.core.policy import ENGLISH, AgentSettings
from bot.core.text import counted
from bot.research import model_schemas as schemas
from bot.research.book_evidence import book_evidence
from bot.research.debate import failed_turn
from bot.research.dossiers import READ_BY
from bot.research.engine import (
    ANALYSTS,
    RESEARCHERS,
    RISK_VOICES,
    STANCES,
    Receipt,
    RiskRuling,
    Ruling,
    Slate,
    T,
    TradeIdea,
)
from bot.research.model_prompts import ROWS, Detail, Instructions, Task, answer_scale, layouts, length_rule
from bot.research.model_schemas import claims_in, objection

Shown = Callable[[Detail], list[str]]
Listener = Callable[[str, Turn], None]  # Hears each turn as it is made, with its symbol if it has one.

SIDE_BY_SIDE = 16
MOST_TOKENS_SCALE = 4
OTHER_LANGUAGES_SCALE = 2  # The same answer takes more tokens in most languages than in English.
_REPLY = "This is round {}. Answer the others' best point. If you would only repeat yourself, set is_new to false."


class ModelEngine:
    def __init__(self, models: Models, settings: AgentSettings, notes: Sequence[str] = ()) -> None:
        self.name = models.name
        self.listener: Listener = lambda symbol, turn: None
        self.models, self._settings, self._notes = models, settings, list(notes)
        self._instructions = Instructions(settings.prompts, settings.language)
        self._outage = False

    def start(self, briefing: Briefing) -> None:
        self._outage = False
        self.models.start(briefing.day, f"{briefing.profile} {briefing.packet_id}")

    def finish(self) -> Receipt:
        usage = self.models.usage()
        used = f"{counted(usage.calls, 'model call')}, {counted(usage.tokens, 'token')}"
        spent = f"{used}, ${usage.cost_usd:.4f} at list prices."
        return Receipt([*self._notes, spent], self._instructions.sha256, usage, self._outage)

    def together(self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
            try:
                # Each thread gets a copy of the context, which holds the currency that prices are written in.
                contexts = [copy_context() for _ in jobs]
                return list(pool.map(Context.run, contexts, jobs))
            except BaseException:  # After Ctrl-C, for example, the other threads must stop calling the model.
                self.models.stop("the run was interrupted")
                raise

    def analyse(self, role: Role, dossier: Dossier, source: Source) -> Turn:
        sources = [each for each in dossier.sources if each.kind in READ_BY[source.kind]]

        def shown(layout: Detail) -> list[str]:
            return layout.evidence(dossier, sources)

        answer = self._ask(role, dossier, shown, schemas.turn(sources))
        return self._turn(role, dossier, answer, answer["stance"])

    def argue(self, role: Role, round_: int, dossier: Dossier, turns: Sequence[Turn]) -> Turn | None:
        if round_ > self._settings.rounds:
            return None
        kinds = [kind for kind in get_args(SourceKind) if round_ > 1 or kind not in ROWS[role].withheld]
        sources = [source for source in dossier.sources if source.kind in kinds]
        speakers = {*RESEARCHERS, *(ANALYSTS[kind] for kind in kinds if kind in ANALYSTS)}
        heard = [turn for turn in turns if turn.role in speakers]

        def shown(layout: Detail) -> list[str]:
            return layout.evidence(dossier, sources) + layout.turns(heard, role, round_)

        answer = self._ask(role, dossier, shown, schemas.turn(sources, round_), round_)
        return self._turn(role, dossier, answer, answer["stance"], round_) if answer.get("is_new", True) else None

    def judge(self, dossier: Dossier, turns: Sequence[Turn]) -> Ruling:
        def shown(layout: Detail) -> list[str]:
            return layout.evidence(dossier, dossier.sources) + layout.turns(turns)

        answer = self._ask("research_manager", dossier, shown, schemas.RULING)
        evidence = Evidence(dossier.sources)
        return Ruling(
            turn=self._turn("research_manager", dossier, answer, STANCES[answer["rating"]]),
            rating=answer["rating"],
            confidence=float(answer["confidence"]),
            thesis=evidence.labelled(answer["thesis"]),
            counterargument=evidence.labelled(answer["counterargument"]),
            unknowns=[evidence.labelled(unknown) for unknown in answer["unknowns"]],
            invalidation=evidence.labelled(answer["invalidation"], is_condition=True),
            horizon_days=int(answer["horizon_days"]),
        )

    def trade(self, briefing: Briefing, studies: Sequence[Study]) -> tuple[Turn, list[TradeIdea]]:
        def shown(layout: Detail) -> list[str]:
            return layout.book(briefing, studies) + layout.findings(briefing, studies) + layout.memory(briefing)

        schema = schemas.ideas([study.symbol for study in studies])
        answer = self._ask("trader", None, shown, schema)
        evidence = book_evidence(briefing, studies, self._settings)
        ideas = [TradeIdea(**idea | {"reason": evidence.labelled(idea["reason"])}) for idea in answer["ideas"]]
        stance: Stance = "bullish" if any(idea.action == "buy" for idea in ideas) else "neutral"
        return self._book_turn("trader", evidence, answer, stance), ideas

    def weigh(self, role: Role, round_: int, slate: Slate, turns: Sequence[Turn]) -> Turn | None:
        if round_ > self._settings.rounds:
            return None

        def shown(layout: Detail) -> list[str]:
            return _proposal(layout, slate) + layout.turns(turns, role, round_)

        answer = self._ask(role, None, shown, schemas.turn([], round_), round_)
        evidence = book_evidence(slate.briefing, slate.studies, self._settings)
        return self._book_turn(role, evidence, answer, answer["stance"], round_) if answer.get("is_new", True) else None

    def decide(self, slate: Slate, turns: Sequence[Turn]) -> tuple[Turn, list[RiskRuling]]:
        def shown(layout: Detail) -> list[str]:
            said = layout.turns(turns)
            return _proposal(layout, slate) + said + layout.memory(slate.briefing)

        answer = self._ask("risk_manager", None, shown, schemas.calls([idea.symbol for idea in slate.ideas]))
        calls = [RiskRuling(c["symbol"], c["action"], c["halve"], float(c["confidence"])) for c in answer["calls"]]
        symbols = [call.symbol for call in calls]
        evidence = book_evidence(slate.briefing, slate.studies, self._settings)
        turn = self._book_turn("risk_manager", evidence, answer, "neutral")
        # If the risk manager rules twice on one symbol, neither ruling counts.
        return turn, [call for call in calls if symbols.count(call.symbol) == 1]

    def answer(self, briefing: Briefing, studies: Sequence[Study], query: str) -> str:
        def shown(layout: Detail) -> list[str]:
            asked = layout.record(briefing.records.get(query, "")) + layout.text("Question", query)
            return layout.book(briefing, studies) + layout.findings(briefing, studies) + asked

        text = self._ask("answer", None, shown, schemas.ANSWER)["text"]
        return book_evidence(briefing, studies, self._settings, query).labelled(text)

    def reflect(self, lesson: Lesson) -> str:
        def shown(layout: Detail) -> list[str]:
            reasoning = layout.text("The thesis", lesson.thesis) + layout.text("Against it", lesson.counterargument)
            return layout.text("The outcome", lesson.outcome()) + reasoning

        evidence = Evidence([], texts={"The outcome": lesson.outcome(), "The thesis": lesson.thesis})
        return evidence.labelled(self._ask("lesson", None, shown, schemas.LESSON)["text"])

    def _ask(
        self, task: Task, dossier: Dossier | None, shown: Shown, schema: Schema, round_: int = 1
    ) -> dict[str, Any]:
        """Asks the model to play one role. `dossier` is None for a question about the whole portfolio."""
        row, settings, symbol = ROWS[task], self._settings, dossier.symbol if dossier else ""
        closing = [
            "",
            *self._units(task),
            self._instructions[task],
            *([_REPLY.format(round_)] if round_ > 1 else []),
            length_rule(task, settings),
        ]

        def prompts() -> Iterator[str]:
            return ("\n".join(shown(layout) + closing).strip() for layout in layouts(settings))

        seconds = settings.analysis_deadline_s if row.is_analysis else settings.round_deadline_s
        scale = answer_scale(task, settings)
        tokens_scale = scale * (1 if settings.language.title() == ENGLISH else OTHER_LANGUAGES_SCALE)
        # The token limit grows less than the text's, since more would not fit in a minute of a free tier's quota.
        schema, tokens = schemas.longer(schema, scale), row.answer_tokens * min(tokens_scale, MOST_TOKENS_SCALE)
        question = Question(task, symbol, row.tier, self._instructions.system, prompts, schema, tokens, seconds)
        if task == "answer" or task == "lesson":
            return self.models.ask(question)
        if dossier:
            question = replace(question, objection=partial(objection, task, dossier))
        try:
            return self.models.ask(question)
        except RoleFailed as error:
            if isinstance(error, ProviderDown):
                self._outage = True
            self.listener(symbol, failed_turn(task, error, round_))
            raise

    def _units(self, task: Task) -> list[str]:
        """Explains the units, since a model may take a "full" buy for the whole account, or miscount the days."""
        if task == "research_manager":
            return ["Figures named days_ count calendar days."]
        sizes = task in ("trader", "risk_manager", *RISK_VOICES)
        return [f"A full position is {self._settings.position_pct}% of equity."] if sizes else []

    def _turn(self, role: Role, dossier: Dossier, answer: dict[str, Any], stance: Stance, round_: int = 1) -> Turn:
        claims = claims_in(answer, dossier.sources)
        said = Turn(role=role, round=round_, stance=stance, summary=answer["summary"], claims=claims)
        self.listener(dossier.symbol, turn := labelled_turn(said, Evidence(dossier.sources)))
        return turn

    def _book_turn(
        self, role: Role, evidence: Evidence, answer: dict[str, Any], stance: Stance, round_: int = 1
    ) -> Turn:
        turn = Turn(role=role, round=round_, stance=stance, summary=evidence.labelled(answer["summary"]))
        self.listener("", turn)
        return turn


def _proposal(layout: Detail, slate: Slate) -> list[str]:
    """Builds the risk debate's prompt, which has the research only on the symbols that the trader wants to trade."""
    traded = [study for study in slate.studies if any(idea.symbol == study.symbol for idea in slate.ideas)]
    return layout.book(slate.briefing, traded) + layout.findings(slate.briefing, traded) + layout.ideas(slate.ideas)
