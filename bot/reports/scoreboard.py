"""The scoreboard's view model: all that a page or a command shows of one profile's results. It only reads.

Text in it is plain, and some came from a model or a pull request, so a renderer must escape it.
"""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from bot.analytics.attribution import Attribution, attribution_of
from bot.analytics.audit import read_published
from bot.analytics.backtest_facts import read_backtest_facts
from bot.analytics.credit import Credit, credit_of
from bot.analytics.curve import Curve, curve_of
from bot.analytics.figures import Drawdown, benchmark_figures, deepest_drawdowns, figures_of, period_returns_pct
from bot.analytics.funnel import Idea, follow_ideas, held_back_days
from bot.analytics.ownership import divide
from bot.analytics.performance import UNCLASSIFIED, ModelCost, Performance, measure_desk, model_cost
from bot.analytics.proposals import read_proposals
from bot.analytics.returns import Series, drawdowns, growth_curve
from bot.analytics.shadow_record import ForwardReturn, ShadowFiles, ShadowRecord
from bot.analytics.significance import (
    NO_SHADOWS,
    Standing,
    Verdict,
    active_returns,
    correction_note,
    standings,
    verdict_of,
)
from bot.analytics.timing import timing_verdict
from bot.core import events as e
from bot.core.errors import Problem
from bot.core.market import MARKETS
from bot.core.plan import WEIGHTS_ENGINE
from bot.core.ports import Store
from bot.core.reviews import Proposal
from bot.ledger.history import Replayed
from bot.reports.blocks import Block, Heading, Table
from bot.reports.figures import side_by_side
from bot.reports.journal import LABELS
from bot.reports.notebook import Displayed, Plot

DRAWDOWNS_SHOWN = 5
NO_PICKERS = "There is no verdict, as this backtest ran no random pickers. Run it with --shadows 200 for one."
NO_TIMING_RUN = (
    "There is no verdict, as this backtest did not ask for one. Run it with --shadows 1 to judge the timing."
)
NO_TIMING_YET = "It is too early to tell skill from luck: the weekly review has not judged the strategy's timing yet."


class Year(Struct, frozen=True):
    number: int
    return_pct: float
    benchmark_return_pct: float | None
    months_pct: list[float | None]  # The twelve monthly returns. A month with no close has None.


class OwnCurves(Struct, frozen=True):
    """The account's daily series, with one value for each close. A growth curve starts from 1 at the opening."""

    days: list[date]
    equity: list[float]  # In dollars, with deposits.
    growth: list[float]  # The time-weighted growth of 1, which leaves out deposits.
    drawdown_pct: list[float]
    exposure_pct: list[float]
    benchmark: list[float] | None  # The benchmark's growth curve. None if the ledger has no prices for it.
    benchmark_at_exposure: list[float] | None  # The benchmark's growth, held at the desk's daily exposure.

    def years(self) -> list[Year]:
        """Newest first."""
        years = [day.year for day in self.days]
        months = period_returns_pct([100 * day.year + day.month for day in self.days], self.growth)
        theirs = period_returns_pct(years, self.benchmark) if self.benchmark else {}
        return [
            Year(year, own, theirs.get(year), [months.get(100 * year + month) for month in range(1, 13)])
            for year, own in reversed(period_returns_pct(years, self.growth).items())
        ]

    def deepest_drawdowns(self) -> list[Drawdown]:
        return deepest_drawdowns(self.days, self.growth, DRAWDOWNS_SHOWN)


class ShadowCurves(Struct, frozen=True):
    """The growth curves of the simulated baselines, with dividends. They may end before the account's curves do."""

    days: list[date]
    replay: list[float]  # The agents' plans, simulated on the same terms as the random pickers.
    heuristic: list[float]
    equal_weight: list[float]
    luck_low: list[float]  # The band of luck: the pickers' 5th, 50th and 95th percentiles.
    luck_median: list[float]
    luck_high: list[float]
    standings: list[Standing]  # The verdict as it stood at each close.
    picker_returns_pct: list[float]  # Each random picker's total return, for the dot plot.


class Trade(Struct, frozen=True):
    """A closed position."""

    symbol: str
    sector: str
    opened: date
    closed: date
    invested: Decimal
    profit: Decimal  # After fees, with dividends.
    return_pct: float | None
    reason: str  # A key of `timeline.SALE_REASONS`.
    plan_id: str  # The id of the plan that opened the position, and of its packet. Empty if no plan did.


class Scoreboard(Displayed, Struct, frozen=True):
    profile: str
    label: str  # A key of `journal.LABELS`, to be shown on every page. Empty for live prices.
    is_portfolio: bool  # A portfolio is judged on its timing, and has neither `credit` nor `shadows`.
    days_a_year: int
    events: int
    ledger_sha256: str
    published_at: int | None  # The event up to which score.json holds the figures.
    sentence: str  # The verdict, or why there is none yet.
    verdict: Verdict | None  # None until a review or a backtest has worked it out, as is `shadows`.
    correction: str  # How the verdict differs from the rank among the pickers. Empty until there is a verdict.
    credit: Credit | None  # The strategy's part and the roles' part, each with a verdict of its own.
    profiles: int  # The number of profiles that the verdict is corrected for.
    changes: list[e.SetupChanged]  # The changes of model, prompts or policy, which the charts mark.
    caveats: list[str]  # Every view of the verdict shows these beside it.
    performance: Performance | None  # None until the first close, as is `curves`.
    curves: OwnCurves | None
    shadows: ShadowCurves | None
    accountability: Attribution
    ideas: list[tuple[Idea, ForwardReturn | None]]  # This list and the later ones have the oldest first.
    trades: list[Trade]
    sectors: dict[str, str]
    monthly_cost: dict[str, ModelCost]  # The keys are months, as YYYY-MM.
    reviews: list[e.Reviewed]  # `reviews.review_lines` turns a review into text.
    proposals: dict[str, Proposal]  # The keys are the proposals' paths.
    problems: list[Problem]  # The mistakes in proposals that could not be read.

    def beside_benchmark(self) -> Table:
        """The account's figures beside its benchmark's. A new live account shows no volatility or Sharpe ratio."""
        own = self.performance
        assert own and self.curves
        more = {"turnover_pct": own.turnover_pct, "mean_exposure_pct": own.mean_exposure_pct}
        named = [(self.profile, figures_of([1, *self.curves.growth], self.days_a_year, **more))]
        if theirs := benchmark_figures([1, *(self.curves.benchmark or ())], self.days_a_year):
            named.append((own.benchmark, theirs))
        if not (self.label or own.sharpe):
            named = [(name, replace(figures, volatility_pct=None, sharpe=None)) for name, figures in named]
        return side_by_side(named)

    def _blocks(self) -> list[Block]:
        figures = self.beside_benchmark() if self.performance else "There is no close in the ledger yet."
        return list(
            filter(None, (Heading(self.profile), LABELS.get(self.label), figures, self.sentence, *self.caveats))
        )

    def _plot(self) -> Plot:
        return Scoreboards({self.profile: self})._plot()


class Scoreboards(Displayed, dict[str, Scoreboard]):
    """Each profile's scoreboard, under the profile's name."""

    def _blocks(self) -> list[Block]:
        return [block for board in self.values() for block in board._blocks()] or ["No profile has a ledger yet."]

    def _plot(self) -> Plot:
        lines = {}
        for name, board in self.items():
            if (curves := board.curves) and board.performance:
                benchmark = f"{board.performance.benchmark} from {curves.days[0]}"
                for label, growth in ((name, curves.growth), (benchmark, curves.benchmark or ())):
                    lines[label] = [(day, each - 1) for day, each in zip(curves.days, growth, strict=False)]
        return Plot("Return", lines, "{:+z.1%}")


def build_scoreboard(
    store: Store, profile: str, replayed: Replayed, sectors: Mapping[str, str], profiles: int
) -> Scoreboard:
    """Builds the scoreboard from the whole replayed ledger. An empty ledger gives an empty scoreboard."""
    ledger, opening = divide(list(replayed.entries())), replayed.book.opening
    events = [entry.event for entry in ledger.account]
    published, files = read_published(store, profile), ShadowFiles(store, profile)
    is_portfolio, record = replayed.book.setup.get("model") == WEIGHTS_ENGINE, files.read()
    facts = read_backtest_facts(store, profile)
    sectors = facts.sectors if facts else {**sectors, **(published.sectors if published else {})}
    year = MARKETS[opening.market if opening else "stocks"].days_a_year
    ideas, outcomes = follow_ideas(events), record.outcomes if record else facts.outcomes if facts else []
    if is_portfolio:
        record, timing = None, files.timing()
        verdict, as_of = timing_verdict(events, timing, profiles, year), timing.day if timing else None
        absent = NO_TIMING_RUN if opening and opening.label else NO_TIMING_YET
    else:
        verdict, as_of = (verdict_of(record, profiles, year), record.days[-1].day) if record else (None, None)
        absent = NO_PICKERS if opening and opening.label else NO_SHADOWS
    known = {(outcome.day, outcome.symbol): outcome for outcome in outcomes}
    changes = [event for event in events if type(event) is e.SetupChanged and not event.is_first]
    performance, (proposals, problems) = measure_desk(ledger, sectors), read_proposals(store, profile)
    return Scoreboard(
        profile=profile,
        label=opening.label if opening else "",
        is_portfolio=is_portfolio,
        days_a_year=year,
        events=replayed.head.seq,
        ledger_sha256=replayed.head.hash,
        published_at=published.seq if published else None,
        sentence=verdict.sentence if verdict else absent,
        verdict=verdict,
        correction=correction_note(record, year) if record and verdict and verdict.standing != "too_early" else "",
        credit=credit_of(record, profiles, year) if record else None,
        profiles=profiles,
        changes=changes,
        caveats=_caveats(replayed, as_of, changes),
        performance=performance,
        curves=_own_curves(curve_of(opening, events, ledger.desk_events)) if opening and performance else None,
        shadows=_shadow_curves(record, profiles, year) if record else None,
        accountability=attribution_of(ideas, outcomes, held_back_days(events)),
        ideas=[(idea, known.get((idea.day, idea.symbol))) for idea in ideas],
        trades=[_trade(event, sectors) for event in events if type(event) is e.PositionClosed],
        sectors=dict(sectors),
        monthly_cost={month: model_cost(each.event for each in found) for month, found in replayed.months.items()},
        reviews=[event for event in events if type(event) is e.Reviewed],
        proposals=proposals,
        problems=problems,
    )


def _growth(returns: Series) -> list[float]:
    return growth_curve(returns)[1:]


def _own_curves(curve: Curve) -> OwnCurves:
    own, theirs = curve.returns(), curve.benchmark_returns()
    return OwnCurves(
        days=[close.day for close in curve.closes],
        equity=[close.equity for close in curve.closes],
        growth=_growth(own),
        drawdown_pct=[100 * fall for fall in drawdowns(growth_curve(own))[1:]],
        exposure_pct=[100 * close.exposure for close in curve.closes],
        benchmark=None if theirs is None else _growth(theirs),
        benchmark_at_exposure=None if theirs is None else _growth(theirs * curve.exposures_before()),
    )


def _shadow_curves(record: ShadowRecord, profiles: int, days_a_year: int) -> ShadowCurves:
    days = record.days
    return ShadowCurves(
        days=[each.day for each in days],
        replay=_growth([each.replay_return for each in days]),
        heuristic=_growth([each.heuristic_return for each in days]),
        equal_weight=_growth([each.equal_weight_return for each in days]),
        luck_low=[each.band[0] for each in days],
        luck_median=[each.band[1] for each in days],
        luck_high=[each.band[2] for each in days],
        standings=standings(active_returns(record), profiles=profiles, days_a_year=days_a_year),
        picker_returns_pct=record.picker_returns_pct,
    )


def _trade(closed: e.PositionClosed, sectors: Mapping[str, str]) -> Trade:
    held = (closed.opened, closed.closed, closed.invested, closed.result, closed.return_pct)
    return Trade(closed.symbol, sectors.get(closed.symbol, UNCLASSIFIED), *held, closed.reason, closed.plan_id)


def _caveats(replayed: Replayed, as_of: date | None, changes: list[e.SetupChanged]) -> list[str]:
    book, caveats = replayed.book, []
    if as_of and book.last_close and as_of < book.last_close.day:
        caveats.append(f"The verdict is as of {as_of}.")
    if changes:
        parts = " and ".join(sorted({change.part for change in changes}))
        scope = "the whole record"
        if book.setup.get("model") == WEIGHTS_ENGINE:
            scope = "all of its days as a portfolio"
        elif any(type(each.event) is e.StrategyDecided for each in replayed.entries()):
            scope = "all of its days with roles"
        caveats.append(f"The {parts} changed, last on {changes[-1].day}. The verdict is on {scope}.")
    by_model = book.setup.get("model") not in (None, "heuristic", WEIGHTS_ENGINE)
    if by_model and book.opening and book.opening.label == "backtest":
        caveats.append("A model may have been trained on these past prices, which would pass for skill.")
    if symbols := ", ".join(book.distorted_by()):
        caveats.append(f"The account did not apply a split of {symbols}, which distorts its own figures.")
    return caveats
