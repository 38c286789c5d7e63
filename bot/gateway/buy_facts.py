"""Gathers the fresh facts by which `risk/buying.py` judges a buy, and turns a target weight into a quantity."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

from msgspec.structs import replace

from bot.core.calendar import Calendar
from bot.core.control import Control
from bot.core.errors import Unavailable
from bot.core.events import Thesis
from bot.core.evidence import Packet, Study, digest
from bot.core.facts import BuyFacts, EarningsFacts, Exposure, PlanFacts
from bot.core.grounding import is_by_code, labelled_study, readable_intent, ungrounded, unknown_sources, wrong_figures
from bot.core.market import Quote
from bot.core.money import CENT, ONE, ZERO, exact
from bot.core.orders import Asset
from bot.core.plan import Buy, Plan
from bot.core.policy import Limits
from bot.core.ports import ConsolidatedQuotes, Feed
from bot.gateway.announced_actions import action_pending
from bot.gateway.breakers import high_water, last_equity
from bot.gateway.context import Gateway
from bot.gateway.reconcile import Issue, find_issues
from bot.gateway.rewind import REWOUND, is_rewound
from bot.gateway.stops import terms_now
from bot.gateway.sync import AccountState, read_account
from bot.ledger.book import Attempts, Book
from bot.risk.buying import spread_breach
from bot.risk.caps import Portfolio, headroom
from bot.risk.earnings import earnings_facts
from bot.risk.prices import entry_limit
from bot.risk.targets import Target, fit_buy, shares_to_trade

TOO_SMALL = "QUANTITY"  # The code for a holding that is below its weight by less than the smallest order.


def portfolio_of(gateway: Gateway, found: AccountState) -> Portfolio:
    book, today = gateway.ledger.book, gateway.today()
    # A written-off holding with no price counts as zero, as in the broker's equity. An unknown value would block every
    # buy in its sector for good.
    values = {
        symbol: abs(held.qty) * held.price if held.price is not None else ZERO if book.written_off(symbol) else None
        for symbol, held in found.view.positions.items()
    }
    portfolio = Portfolio(
        gateway.limits,
        gateway.universe.instruments,
        found.account.equity,
        found.account.cash,
        values,
        book.on(today).deployed,
        book.opened_this_week(today),
    )
    for order in found.view.orders:
        if order.side == "buy":
            price = order.limit_price or order.stop_price
            # A working buy with no known price is assumed to take all the cash.
            portfolio.add_buy(order.symbol, order.open_qty * price if price and order.qty else found.account.cash)
    return portfolio


def read_buyer(gateway: Gateway) -> "Buyer":
    control, found = gateway.control(), read_account(gateway)
    issues = find_issues(found, gateway.ledger.book, gateway.calendar.market, terms_now(gateway))
    return Buyer(gateway, control, found, [*issues, Issue(REWOUND, "", "")] if is_rewound(gateway) else issues)


class Buyer:
    """Builds each target's `BuyFacts` from one reading of the account. An approved buy counts against later ones."""

    def __init__(self, gateway: Gateway, control: Control, found: AccountState, issues: Sequence[Issue] = ()) -> None:
        book = gateway.ledger.book
        self.gateway, self.portfolio, self._switch, self._found = (
            gateway,
            portfolio_of(gateway, found),
            control.switch,
            found,
        )
        self._issues = [
            each for each in issues if not ((alert := book.alert(each.code, each.symbol)) and alert.accepted)
        ]
        self._is_verified = bool(book.opening and book.opening.account == gateway.broker.identity())
        self._last_equity = last_equity(gateway, found.account)
        self._high_water = high_water(gateway, control, found.account)
        self.cuts: dict[str, str] = {}  # For each buy that was cut below its weight, the code of the cap that cut it.

    def facts(self, target: Target, *, may_cut: bool = False) -> BuyFacts:
        """Sizes a target weight at the present ask. The quantity is 0 if no shares are needed or none fit the caps."""
        gateway, symbol = self.gateway, target.symbol
        book, market, limits, universe = gateway.ledger.book, gateway.calendar.market, gateway.limits, gateway.universe
        asset = gateway.broker.asset(symbol)
        pending = action_pending(gateway, symbol, is_bought_back=target.weight is not None)
        needs_earnings = universe.needs_earnings(symbol, market, limits)
        earnings = _earnings(gateway, symbol) if needs_earnings else None
        # The quote and the clocks are read last, so that they are as fresh as possible when the rules check them.
        quote = _quote(gateway, symbol)
        seconds_to_close, now, today = gateway.broker.seconds_to_close(), gateway.clock.now(), gateway.today()
        daily, exposure, planned = book.on(today), self.portfolio.exposure(symbol), target.evidence
        qty, limit_price = target.qty, None
        if quote and quote.ask > 0:
            if target.weight is not None and asset:
                qty, limit_price = self._size(target.weight, symbol, quote.ask, asset, exposure, may_cut)
            else:
                ceiling = planned.max_price if planned else quote.ask * 2
                limit_price = entry_limit(quote.ask, ceiling, asset.price_tick if asset else CENT)
        return BuyFacts(
            symbol=symbol,
            qty=qty if qty is not None else asset.least(limit_price) if asset else ONE,
            limit_price=limit_price,
            switch=self._switch,
            account_verified=self._is_verified,
            account_blocked=self._found.account.blocked,
            seconds_to_close=seconds_to_close,
            approved=symbol in universe.instruments and (asset is None or asset.market == market.name),
            asset=asset,
            min_price=universe.min_price(symbol, market, limits, today),
            bid=quote.bid if quote else None,
            ask=quote.ask if quote else None,
            quote_age_s=(now - quote.at).total_seconds() if quote else None,
            exposure=exposure,
            last_equity=self._last_equity,
            shock_tripped=daily.shock_tripped,
            high_water=self._high_water,
            plan=planned,
            sold_today=symbol in daily.sold or symbol in book.exits,
            entry_finished=symbol in daily.entries and daily.entries[symbol].finished,
            issues=tuple([issue.code for issue in self._issues if issue.symbol in (symbol, "")]),
            needs_earnings=needs_earnings,
            earnings=earnings,
            split_pending=pending,
            owners_qty=book.owners_qty(symbol),
            real_price=quote.real_price if quote else None,
            consolidated=bool(quote and quote.consolidated),
            weight=target.weight,
        )

    def _size(
        self, weight: float, symbol: str, ask: Decimal, asset: Asset, exposure: Exposure, may_cut: bool
    ) -> tuple[Decimal, Decimal]:
        limits, held = self.gateway.limits, self._found.view.qty(symbol)
        wanted = max(shares_to_trade(exact(weight) * exposure.equity, held, ask, asset.qty_step, limits), ZERO)
        room, cap = headroom(exposure, limits)
        qty, limit_price = fit_buy(wanted if wanted >= asset.least(ask) else ZERO, ask, asset, room, may_cut=may_cut)
        if qty < wanted or not qty:
            self.cuts[symbol] = cap if wanted >= asset.least(ask) else TOO_SMALL
        return qty, limit_price


def entry_quote(feed: Feed, symbol: str, limits: Limits) -> Quote | None:
    """Returns the quote that a buy is judged on.

    If one venue's spread is too wide, the consolidated quote is used instead, since orders fill on the whole market.
    """
    quote = feed.quote(symbol)
    if quote and spread_breach(quote.bid, quote.ask, limits) and isinstance(feed, ConsolidatedQuotes):
        with suppress(Unavailable):
            return feed.consolidated_quote(symbol) or quote
    return quote


def _quote(gateway: Gateway, symbol: str) -> Quote | None:
    """Fetches the quote, retrying a wide spread for a few seconds, since a refused buy waits for the next run."""
    quote = None
    with suppress(Unavailable):
        quote = entry_quote(gateway.feed, symbol, gateway.limits)
        for _ in range(gateway.broker.venue.requotes):
            if not quote or not spread_breach(quote.bid, quote.ask, gateway.limits) or not gateway.market_open():
                break
            gateway.clock.sleep(1)
            quote = entry_quote(gateway.feed, symbol, gateway.limits)
    return quote


def planned_target(gateway: Gateway, symbol: str, plan: Plan | None, packet: Packet | None) -> Target:
    """Returns the unfilled part of today's planned buy, with its evidence. The rules refuse an unplanned symbol."""
    intent = plan.intent(symbol) if plan and plan.day == gateway.today() else None
    if not plan or not isinstance(intent, Buy):
        return Target(symbol)
    if not packet or not (study := packet.study(symbol)):
        return target_of(gateway, intent, None, PlanFacts(plan.id, ZERO, ZERO, ("symbol",), False, None, None, (), ()))
    facts = research_facts(packet, study, gateway.ledger.book, gateway.calendar, plan.day, gateway.clock.now())
    mismatches = _mismatches(gateway, plan, intent, packet, study)
    # The thesis is stored in the ledger, so its figures are labelled first. A hand-written plan may lack labels.
    if not is_by_code(packet):
        intent, study = readable_intent(intent, packet), labelled_study(study)
    return target_of(gateway, intent, study, replace(facts, id=plan.id, mismatches=mismatches))


def target_of(gateway: Gateway, intent: Buy, study: Study | None, evidence: PlanFacts) -> Target:
    """Builds a planned buy's target. The day's first order in a symbol caps its size, even if the plan is edited."""
    attempts = gateway.ledger.book.on(gateway.today()).entries.get(intent.symbol) or Attempts()
    left = max(min(intent.qty, attempts.wanted or intent.qty) - attempts.filled, ZERO)
    qty, against = (
        intent.qty if attempts.finished else left,
        study.assessment.counterargument if study and study.assessment else "",
    )
    levels = (intent.confidence, intent.exit_level, intent.target, intent.review_date)
    terms = Thesis(evidence.id, intent.thesis, against, intent.invalidation, *levels)
    return Target(intent.symbol, qty, None, terms, replace(evidence, qty=qty, max_price=intent.max_price))


def research_facts(packet: Packet, study: Study, book: Book, calendar: Calendar, day: date, now: datetime) -> PlanFacts:
    """Returns the facts about a buy on `day` that come from its research: ages, sources and figures."""
    return replace(
        research_ages(packet, study, calendar, day, now),
        unknown_sources=tuple(unknown_sources(study, book.on(day).sources)),
        wrong_figures=tuple(wrong_figures(study)),
        ungrounded=tuple(ungrounded(study)),
    )


def research_ages(packet: Packet, study: Study, calendar: Calendar, day: date, now: datetime) -> PlanFacts:
    fetched_at = next((source.fetched_at for source in study.sources if source.kind == "market"), None)
    return PlanFacts(
        id=packet.id,
        qty=ZERO,
        max_price=ZERO,
        mismatches=(),
        packet_is_todays=calendar.day_of(packet.decided_at) == day,
        packet_age_s=(now - packet.decided_at).total_seconds(),
        market_source_age_s=(packet.decided_at - fetched_at).total_seconds() if fetched_at else None,
        unknown_sources=(),
        wrong_figures=(),
    )


def _mismatches(gateway: Gateway, plan: Plan, intent: Buy, packet: Packet, study: Study) -> tuple[str, ...]:
    assessment = study.assessment
    if not assessment:
        return ("assessment",)
    agreements = {
        "profile": plan.profile == packet.profile == gateway.profile,
        "id": plan.id == packet.id,
        "hash": plan.packet_sha256 == digest(packet),
        "rating": assessment.rating == "candidate",
        "thesis": intent.thesis == assessment.thesis,
        "invalidation": intent.invalidation == assessment.invalidation,
        "review date": intent.review_date == assessment.review_date,
    }
    return tuple(name for name, agrees in agreements.items() if not agrees)


def _earnings(gateway: Gateway, symbol: str) -> EarningsFacts | None:
    feed_date = None
    if gateway.universe.next_earnings(symbol, gateway.today()):
        with suppress(Unavailable):
            feed_date = gateway.feed.earnings_date(symbol)
    return earnings_facts(gateway.universe, gateway.calendar, symbol, gateway.clock.now(), feed_date=feed_date)
