"""The first two phases, for one symbol: analysts side by side, then bull against bear before a judge."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import lru_cache, partial

from bot.core.briefing import Dossier
from bot.core.calendar import Calendar
from bot.core.errors import RoleFailed
from bot.core.evidence import Assessment, Role, SourceKind, Study, Turn
from bot.core.policy import AgentSettings
from bot.research.engine import ANALYSTS, RESEARCHERS, Engine

Speak = Callable[[Role, int, Sequence[Turn]], Turn | None]


def failed_turn(role: Role, error: RoleFailed, round_: int = 1) -> Turn:
    return Turn(role=role, round=round_, stance="failed", summary=str(error)[:1000] or "No answer.")


def debate(engine: Engine, roles: Sequence[Role], rounds: int, speak: Speak, before: list[Turn]) -> list[Turn]:
    """Runs the debate, and returns the earlier turns with its own. Each round's speakers hear only earlier rounds."""

    def say(role: Role, round_: int, heard: list[Turn]) -> Turn | None:
        try:
            return speak(role, round_, heard)
        except RoleFailed as error:
            return failed_turn(role, error, round_)

    turns = before
    for round_ in range(1, rounds + 1):
        said = [turn for turn in engine.together([partial(say, role, round_, turns) for role in roles]) if turn]
        turns = turns + said
        if not said or any(turn.stance == "failed" for turn in said):
            break
    return turns


def study(engine: Engine, dossier: Dossier, settings: AgentSettings, calendar: Calendar, today: date) -> Study:
    """Researches one symbol. Without prices, either side's opening or a ruling, it gets no assessment, and no trade."""

    def finish(assessment: Assessment | None) -> Study:
        return Study(symbol=dossier.symbol, sources=dossier.sources, turns=turns, assessment=assessment)

    if "market" in dossier.missing:
        turns = [_analyse(engine, dossier, "market")]
        return finish(None)
    turns = engine.together([partial(_analyse, engine, dossier, kind) for kind in settings.analysts])
    turns = debate(engine, RESEARCHERS, settings.rounds, lambda r, n, heard: engine.argue(r, n, dossier, heard), turns)
    opened = {turn.role for turn in turns if turn.round == 1 and turn.stance != "failed"}
    if not opened.issuperset(RESEARCHERS):
        return finish(None)
    try:
        ruling = engine.judge(dossier, turns)
    except RoleFailed as error:
        turns.append(failed_turn("research_manager", error))
        return finish(None)
    turns.append(ruling.turn)
    return finish(
        Assessment(
            rating=ruling.rating,
            confidence=ruling.confidence,
            thesis=ruling.thesis,
            counterargument=ruling.counterargument,
            unknowns=ruling.unknowns,
            invalidation=ruling.invalidation,
            review_date=calendar.shift(today, ruling.horizon_days).day,
        )
    )


# This is cached since most analysts in a backtest have no evidence, and give this same turn thousands of times.
@lru_cache(maxsize=16)
def _unavailable(role: Role, cause: str) -> Turn:
    return Turn(role=role, stance="unavailable", summary=f"Unavailable: {cause}.")


def _analyse(engine: Engine, dossier: Dossier, kind: SourceKind) -> Turn:
    role, source = ANALYSTS[kind], dossier.source(kind)
    if source is None:
        return _unavailable(role, dossier.missing.get(kind, "not fetched"))
    try:
        return engine.analyse(role, dossier, source)
    except RoleFailed as error:
        return failed_turn(role, error)
