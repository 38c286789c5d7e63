"""All twelve roles without a model: deterministic, offline, and argued from the figures. See docs/models.md.

Its tests look for a trend. So under any strategy but the default it follows that strategy, and does not score them.
"""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from math import ceil, inf

from msgspec import Struct

from bot.core.briefing import Briefing, Dossier
from bot.core.evidence import Claim, Rating, Role, Source, SourceKind, Stance, Study, Turn
from bot.core.text import counted, currency_sign, dollars
from bot.research.engine import STANCES, Receipt, RiskRuling, Ruling, Slate, T, TradeIdea

HORIZON_DAYS = 20
HORIZON_CALENDAR_DAYS = 28
CORRECTION_PCT = 10


class Test(Struct, frozen=True):
    figures: tuple[str, ...]
    passes: Callable[..., bool]
    if_passed: str
    if_failed: str


TESTS: Mapping[SourceKind, tuple[Test, ...]] = {
    "market": (
        Test(
            ("close", "sma_50"),
            lambda close, mean: close > mean,
            "At {sign}{0:,.2f} it is above its 50-day average of {sign}{1:,.2f}.",
            "At {sign}{0:,.2f} it is below its 50-day average of {sign}{1:,.2f}.",
        ),
        Test(
            ("sma_50", "sma_200"),
            lambda short, long: short > long,
            "The long trend is up: the 50-day average is over the 200-day, at {sign}{1:,.2f}.",
            "The long trend is down: the 50-day average is under the 200-day, at {sign}{1:,.2f}.",
        ),
        Test(
            ("return_20d_pct",),
            lambda change: change > 0,
            "It has moved {0:+.1f}% in 20 days.",
            "Momentum has gone: {0:+.1f}% in 20 days.",
        ),
        Test(
            ("vs_benchmark_50d_pct",),
            lambda lead: lead > 0,
            "It leads the benchmark by {0:.1f} points over 50 days.",
            "The benchmark has done better: {0:+.1f} points against it over 50 days.",
        ),
        Test(
            ("below_year_high_pct",),
            lambda gap: gap < CORRECTION_PCT,
            "It is within {0:.1f}% of its highest close of the year.",
            "It is {0:.1f}% below its highest close of the year, which counts as a correction.",
        ),
        Test(  # This test replaces the one above for a stock with less than a year of prices.
            ("below_high_of_those_sessions_pct", "sessions_on_record"),
            lambda gap, _: gap < CORRECTION_PCT,
            "It is within {0:.1f}% of its highest close in the {1:.0f} sessions on record.",
            "It is {0:.1f}% below its highest close in the {1:.0f} sessions on record, which counts as a correction.",
        ),
        Test(
            ("rsi_14",),
            lambda rsi: rsi < 70,
            "It is not overbought, with an RSI of {0:.0f}.",
            "It is overbought, with an RSI of {0:.0f}: a buyer today is chasing.",
        ),
        Test(
            ("volatility_20d_pct", "volatility_100d_pct"),
            lambda recent, usual: recent <= usual,
            "Trading is calm: volatility is {0:.0f}% against its usual {1:.0f}%.",
            "Trading is getting rougher: volatility is {0:.0f}% against its usual {1:.0f}%.",
        ),
    ),
    "fundamentals": (
        Test(
            ("revenue_growth_pct",),
            lambda growth: growth > 0,
            "Revenue is growing, {0:+.1f}% on the year.",
            "Revenue is not growing: {0:+.1f}% on the year.",
        ),
        Test(
            ("net_margin_pct",),
            lambda margin: margin > 0,
            "It is profitable, with a net margin of {0:.1f}%.",
            "It loses money: the net margin is {0:.1f}%.",
        ),
    ),
    # Headlines and posts are reported, never scored: code cannot read them.
    "news": (),
    "social": (),
}


def score(source: Source) -> tuple[list[Claim], list[Claim]]:
    """The tests that a source passes and those that it fails, each as a claim that cites it."""
    passed: list[Claim] = []
    failed: list[Claim] = []
    if source.kind == "strategy":
        figures: dict[str, float] = {
            name: source.figures[name] for name in ("rank", "universe") if name in source.figures
        }
        (passed if "rank" in figures else failed).append(Claim(text=source.notes[0], source=source.id, figures=figures))
    for test in TESTS.get(source.kind, ()):
        try:
            figures = {name: source.figures[name] for name in test.figures}
        except KeyError:
            continue
        side, text = (passed, test.if_passed) if test.passes(*figures.values()) else (failed, test.if_failed)
        side.append(Claim(text=text.format(*figures.values(), sign=currency_sign()), source=source.id, figures=figures))
    return passed, failed


class Heuristic:
    name = "heuristic"

    def __init__(self, position_pct: Decimal) -> None:
        self._position_pct = position_pct
        self._scores: dict[str, tuple[Source, tuple[list[Claim], list[Claim]]]] = {}

    def start(self, briefing: Briefing) -> None:
        """Does nothing, since the heuristic has no budget or deadline."""

    def finish(self) -> Receipt:
        return Receipt()

    def together(self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        return [job() for job in jobs]

    def _score(self, source: Source) -> tuple[list[Claim], list[Claim]]:
        known = self._scores.get(source.id)
        if not known or known[0] is not source:
            known = self._scores[source.id] = (source, score(source))
        return known[1]

    def _points(self, dossier: Dossier) -> tuple[list[Claim], list[Claim]]:
        if strategy := dossier.source("strategy"):
            return self._score(strategy)
        scores = [self._score(source) for source in dossier.sources]
        return [c for passed, _ in scores for c in passed], [c for _, failed in scores for c in failed]

    def analyse(self, role: Role, dossier: Dossier, source: Source) -> Turn:
        passed, failed = self._score(source)
        lead = len(passed) - len(failed)
        if passed or failed:
            summary = f"{dossier.symbol} passes {len(passed)} of {len(passed) + len(failed)} {source.kind} tests."
        elif source.links:
            count = source.figures.get("headlines")
            headlines = counted(count, "headline") if count else "Many headlines"
            summary = f"{headlines} this week. The latest: {source.links[0].headline}"
        else:
            summary = ", ".join(f"{n.replace('_', ' ')} {v:g}" for n, v in source.figures.items()) or "No figures."
        return Turn(role=role, stance="bullish" if lead > 0 else "bearish" if lead < 0 else "neutral", summary=summary)

    def argue(self, role: Role, round_: int, dossier: Dossier, turns: Sequence[Turn]) -> Turn | None:
        if round_ > 1:
            return None  # The heuristic makes all its points in the first round.
        passed, failed = self._points(dossier)
        if role == "bull":
            summary = f"{dossier.symbol} has {len(passed)} of {len(passed) + len(failed)} tests on its side."
            return Turn(role=role, stance="bullish" if passed else "neutral", summary=summary, claims=passed)
        basis = "a score" if dossier.source("strategy") else "a trend"
        summary = f"It fails {len(failed)} of {len(passed) + len(failed)} tests, and {basis} is only the past."
        return Turn(role=role, stance="bearish", summary=summary, claims=failed + _hazards(dossier.sources[0]))

    def judge(self, dossier: Dossier, turns: Sequence[Turn]) -> Ruling:
        passed, failed = self._points(dossier)
        figures, bear = dossier.sources[0].figures, next(turn for turn in turns if turn.role == "bear")
        follows = dossier.source("strategy") is not None
        if len(failed) > len(passed):
            rating: Rating = "avoid"
        elif figures["close"] <= figures["sma_50"] and not follows:
            rating = "watch"
        else:
            rating = "candidate" if len(passed) >= 2 * len(failed) else "hold"
        summary = f"{counted(len(passed), 'point')} to {len(failed)}: {rating}."
        return Ruling(
            turn=Turn(role="research_manager", stance=STANCES[rating], summary=summary),
            rating=rating,
            # Confidence is the share of tests passed, pulled towards a half since there are few tests (Laplace's rule).
            confidence=round((len(passed) + 1) / (len(passed) + len(failed) + 2), 2),
            thesis=" ".join([claim.text for claim in passed[:4]]) or "No test speaks for it.",
            counterargument=" ".join([claim.text for claim in bear.claims[:2]]),
            unknowns=[f"No {kind} evidence." for kind in dossier.missing],
            invalidation="The price reaches the exit level, or "
            + (
                "it has left the strategy's better half by the review." if follows else "most tests fail at the review."
            ),
            horizon_days=HORIZON_DAYS,
        )

    def trade(self, briefing: Briefing, studies: Sequence[Study]) -> tuple[Turn, list[TradeIdea]]:
        held = {holding.symbol: holding for holding in briefing.holdings}
        ideas = []
        for study in studies:
            symbol, view = study.symbol, study.assessment
            assert view
            if symbol not in held:
                if view.rating == "candidate" and briefing.may_buy:
                    ideas.append(TradeIdea(symbol, "buy", "full", view.thesis))
            elif _has_slipped(study):
                ideas.append(TradeIdea(symbol, "exit", "full", "It is no longer in the strategy's better half."))
            elif view.rating == "avoid":
                ideas.append(TradeIdea(symbol, "exit", "full", f"Most tests now fail. {view.counterargument}"))
            elif held[symbol].managed_qty * held[symbol].price * 100 > 2 * self._position_pct * briefing.equity:
                ideas.append(TradeIdea(symbol, "trim", "half", "It is more than twice an ordinary position."))
        summary = "; ".join([f"{idea.action} {idea.symbol}" for idea in ideas[:20]]).strip() or "no trade"
        stance: Stance = "bullish" if any(idea.action == "buy" for idea in ideas) else "neutral"
        return Turn(role="trader", stance=stance, summary=f"Proposed: {summary}."), ideas

    def weigh(self, role: Role, round_: int, slate: Slate, turns: Sequence[Turn]) -> Turn | None:
        if round_ > 1:
            return None
        briefing, buys = slate.briefing, [idea.symbol for idea in slate.ideas if idea.action == "buy"]
        if role == "aggressive":
            idle = f"{briefing.cash / briefing.equity:.0%} of the book is idle cash"
            return Turn(role=role, stance="bullish", summary=f"{idle}. Take every buy at full size.")
        if role == "conservative":
            exposed = ", ".join([symbol for symbol in buys if _reports_soon(slate.studies, symbol)][:20])
            summary = f"A stop cannot catch an earnings gap. Halve {exposed}." if exposed else "No objection."
            return Turn(role=role, stance="bearish" if exposed else "neutral", summary=summary)
        count = len(briefing.holdings) + len(buys) - sum(idea.action == "exit" for idea in slate.ideas)
        return Turn(
            role=role,
            stance="neutral",
            summary=f"The book would hold {counted(count, 'symbol')}, against {len(briefing.holdings)} now.",
        )

    def decide(self, slate: Slate, turns: Sequence[Turn]) -> tuple[Turn, list[RiskRuling]]:
        confidence = {study.symbol: study.assessment.confidence for study in slate.studies if study.assessment}
        calls = [
            RiskRuling(idea.symbol, "buy", _reports_soon(slate.studies, idea.symbol), confidence[idea.symbol])
            if idea.action == "buy"
            else RiskRuling(idea.symbol, "sell", False, 1 - confidence[idea.symbol])
            for idea in slate.ideas
        ]
        halved = ", ".join([call.symbol for call in calls if call.halve][:20])
        summary = f"Agreed, with {halved} at half size for earnings before the review." if halved else "Agreed."
        return Turn(role="risk_manager", stance="neutral", summary=summary), calls

    def answer(self, briefing: Briefing, studies: Sequence[Study], query: str) -> str:
        return briefing.records.get(query) or (
            "The heuristic engine cannot read a question; a model can. The book has "
            f"{counted(len(briefing.holdings), 'holding')}, {dollars(briefing.cash)} in cash "
            f"and {dollars(briefing.equity)} of equity."
        )


def _hazards(market: Source) -> list[Claim]:
    """Returns warnings that apply even to a stock that passes every test. They do not count in the score."""
    figures, hazards = market.figures, []
    days = figures.get("days_to_earnings")
    if days is not None and days <= HORIZON_CALENDAR_DAYS:
        when = f"in {counted(days, 'day')}" if days else "today"
        text = f"It reports earnings {when}, and a gap passes through any stop."
        hazards.append(Claim(text=text, source=market.id, figures={"days_to_earnings": days}))
    text = f"It moves {dollars(figures['atr_14'])} on an ordinary day, so noise alone can take back a month's gain."
    return [*hazards, Claim(text=text, source=market.id, figures={"atr_14": figures["atr_14"]})]


def _has_slipped(study: Study) -> bool:
    figures = next((source.figures for source in study.sources if source.kind == "strategy"), None)
    return figures is not None and figures.get("rank", inf) > ceil(figures["universe"] / 2)


def _reports_soon(studies: Sequence[Study], symbol: str) -> bool:
    figures = next(study for study in studies if study.symbol == symbol).sources[0].figures
    return figures.get("days_to_earnings", HORIZON_CALENDAR_DAYS + 1) <= HORIZON_CALENDAR_DAYS
