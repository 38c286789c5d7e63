"""The evidence against which prose about the whole portfolio is checked, such as the trader's or an answer to /why."""

from collections.abc import Sequence

from bot.core.briefing import Briefing
from bot.core.evidence import Study
from bot.core.labels import Evidence
from bot.core.policy import AgentSettings


def book_evidence(briefing: Briefing, studies: Sequence[Study], settings: AgentSettings, query: str = "") -> Evidence:
    figures = {"equity": briefing.equity, "cash": briefing.cash, "full_position_pct": settings.position_pct}
    if briefing.equity > 0:
        figures["cash_share_pct"] = 100 * briefing.cash / briefing.equity
    for held in briefing.holdings:
        figures[f"{held.symbol}_value_usd"] = held.qty * held.price
        figures[f"{held.symbol}_cost_usd"] = held.average_cost
        figures[f"{held.symbol}_price"] = held.price
        figures[f"{held.symbol}_shares"] = held.qty
    views = {study.symbol: study.assessment for study in studies if study.assessment}
    confidences = {f"{symbol}_confidence": view.confidence for symbol, view in views.items()}
    texts = {
        "Your question": query,
        "Your notes": " ".join(briefing.notes),
        "The ledger": briefing.records.get(query, ""),
        "Closed positions": " ".join(lesson.outcome() for lesson in briefing.lessons),
        "Review dates": " ".join(str(view.review_date) for view in views.values()),
    }
    sources = [source for study in studies for source in study.sources]
    return Evidence(sources, {name: float(value) for name, value in figures.items()} | confidences, texts)
