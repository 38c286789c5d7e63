"""Gathers fresh facts for one buy. It decides nothing."""

from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

from msgspec.structs import replace

from bot.core.calendar import Calendar
from bot.core.errors import Unavailable
from bot.core.evidence import Packet, Study, digest
from bot.core.facts import BuyFacts, EarningsFacts, PlanFacts
from bot.core.market import Quote
from bot.core.money import CENT, ONE, ZERO
from bot.core.plan import Buy, Plan
from bot.core.policy import Limits
from bot.core.ports import ConsolidatedQuotes, Feed
from bot.gateway.announced_actions import action_pending
from bot.gateway.breakers import high_water, last_equity
from bot.gateway.context import Gateway
from bot.gateway.reconcile import Issue, StopContext, find_issues
from bot.gateway.rewind import REWOUND, is_rewound
from bot.gateway.sync import AccountState, read_account
from bot.ledger.book import Attempts, Book
from bot.risk.buying import spread_breach
from bot.risk.caps import Portfolio
from bot.risk.earnings import earnings_facts
from bot.risk.prices import entry_limit


def portfolio_of(gateway: Gateway, found: AccountState) -> Portfolio:
    book, today = gateway.ledger.book, gateway.today()
    # The broker's equity leaves out what has no price. Left unknown, a write-off would close its sector for good.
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
            # A buy of unknown cost could take all the cash.
            portfolio.add_buy(order.symbol, order.open_qty * price if price and order.qty else found.account.cash)
    return portfolio


def gather(gateway: Gateway, symbol: str, qty: Decimal | None, plan: Plan | None, packet: Packet | None) -> BuyFacts:
    """With no `qty`, the facts are for what is left of the plan's."""
    control = gateway.control()
    found = read_account(gateway)
    asset, pending = gateway.broker.asset(symbol), action_pending(gateway, symbol)
    book, market, instrument = gateway.ledger.book, gateway.calendar.market, gateway.universe.instruments.get(symbol)
    needs_earnings = gateway.universe.needs_earnings(symbol, market)
    earnings = _earnings(gateway, symbol) if needs_earnings else None
    # The quote and the clocks come last, so that they are the freshest.
    quote = _quote(gateway, symbol)
    seconds_to_close, now, today = gateway.broker.seconds_to_close(), gateway.clock.now(), gateway.today()
    daily = book.on(today)
    attempts = daily.entries.get(symbol) or Attempts()
    intent = plan.intent(symbol) if plan and plan.day == today else None
    planned = None
    if plan and isinstance(intent, Buy):
        left = max(min(intent.qty, attempts.wanted or intent.qty) - attempts.filled, ZERO)
        planned = _plan_facts(gateway, plan, intent, packet, intent.qty if attempts.finished else left, now)
    limit_price = None
    if quote and quote.ask > 0:
        ceiling = planned.max_price if planned else quote.ask * 2
        limit_price = entry_limit(quote.ask, ceiling, asset.price_tick if asset else CENT)
    issues = find_issues(found, book, market, StopContext(gateway.limits, now, seconds_to_close is not None))
    if is_rewound(gateway):
        issues.append(Issue(REWOUND, "", ""))
    return BuyFacts(
        symbol=symbol,
        qty=qty if qty is not None else planned.qty if planned else asset.least(limit_price) if asset else ONE,
        limit_price=limit_price,
        switch=control.switch,
        account_verified=bool(book.opening and book.opening.account == gateway.broker.identity()),
        account_blocked=found.account.blocked,
        seconds_to_close=seconds_to_close,
        approved=instrument is not None and (asset is None or asset.market == market.name),
        asset=asset,
        min_price=gateway.universe.min_price(symbol, market, today),
        bid=quote.bid if quote else None,
        ask=quote.ask if quote else None,
        quote_age_s=(now - quote.at).total_seconds() if quote else None,
        exposure=portfolio_of(gateway, found).exposure(symbol),
        last_equity=last_equity(gateway, found.account),
        shock_tripped=daily.shock_tripped,
        high_water=high_water(gateway, control, found.account),
        plan=planned,
        sold_today=symbol in daily.sold or symbol in book.exits,
        entry_finished=attempts.finished,
        issues=tuple(
            issue.code
            for issue in issues
            if issue.symbol in (symbol, "") and not ((alert := book.alert(issue.code, issue.symbol)) and alert.accepted)
        ),
        needs_earnings=needs_earnings,
        earnings=earnings,
        split_pending=pending,
        owners_qty=book.owners_qty(symbol),
        real_price=quote.real_price if quote else None,
        consolidated=bool(quote and quote.consolidated),
    )


def entry_quote(feed: Feed, symbol: str, limits: Limits) -> Quote | None:
    """The quote that a buy is judged on. Orders fill on the whole market, so one venue's wide spread is no refusal."""
    quote = feed.quote(symbol)
    if quote and spread_breach(quote.bid, quote.ask, limits) and isinstance(feed, ConsolidatedQuotes):
        with suppress(Unavailable):
            return feed.consolidated_quote(symbol) or quote
    return quote


def _quote(gateway: Gateway, symbol: str) -> Quote | None:
    """A spread can be wide for a moment, and the next wake-up is an hour away."""
    quote = None
    with suppress(Unavailable):
        quote = entry_quote(gateway.feed, symbol, gateway.limits)
        for _ in range(gateway.broker.venue.requotes):
            if not quote or not spread_breach(quote.bid, quote.ask, gateway.limits) or not gateway.market_open():
                break
            gateway.clock.sleep(1)
            quote = entry_quote(gateway.feed, symbol, gateway.limits)
    return quote


def _plan_facts(
    gateway: Gateway, plan: Plan, intent: Buy, packet: Packet | None, qty: Decimal, now: datetime
) -> PlanFacts:
    study = packet.study(intent.symbol) if packet else None
    if not packet or not study:
        return PlanFacts(plan.id, qty, intent.max_price, ("symbol",), False, None, None, (), ())
    book, calendar = gateway.ledger.book, gateway.calendar
    day = calendar.day_of(now)
    if gateway.checks_research:
        facts = research_facts(packet, study, book, calendar, day, now)
        mismatches = _mismatches(gateway, plan, intent, packet, study)
    else:
        facts, mismatches = _ages(packet, study, calendar, day, now), ()
    return replace(facts, id=plan.id, qty=qty, max_price=intent.max_price, mismatches=mismatches)


def research_facts(packet: Packet, study: Study, book: Book, calendar: Calendar, day: date, now: datetime) -> PlanFacts:
    """What the research alone shows, for a buy on `day`."""
    # Its many patterns are slow to compile, and most wake-ups buy nothing.
    from bot.core.grounding import ungrounded, unknown_sources, wrong_figures

    return replace(
        _ages(packet, study, calendar, day, now),
        unknown_sources=tuple(unknown_sources(study, book.on(day).sources)),
        wrong_figures=tuple(wrong_figures(study)),
        ungrounded=tuple(ungrounded(study)),
    )


def _ages(packet: Packet, study: Study, calendar: Calendar, day: date, now: datetime) -> PlanFacts:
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
