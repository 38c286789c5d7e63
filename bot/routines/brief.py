"""Decides whether research is due, chooses its symbols and fetches their evidence into a briefing."""

from datetime import date, timedelta

from bot.core.briefing import Briefing, Holding
from bot.core.control import Control
from bot.core.events import Briefed, IdeasHeldBack
from bot.core.evidence import Packet
from bot.core.plan import Plan
from bot.core.tools import McpReply
from bot.gateway.breakers import BREAKERS
from bot.gateway.buy_facts import portfolio_of
from bot.gateway.context import Gateway
from bot.gateway.entries import pending_buys
from bot.gateway.sync import AccountState
from bot.research.dossiers import EvidenceFetcher
from bot.research.sizing import SMALLEST_BUY, ordinary_position
from bot.risk.caps import Portfolio
from bot.risk.earnings import UNKNOWN, earnings_violation
from bot.routines.desk import Desk
from bot.routines.earnings import gathered, revisions
from bot.routines.lessons import recall
from bot.routines.mcp_evidence import McpRequest, mcp_evidence, mcp_request
from bot.routines.propose import open_briefing
from bot.routines.sharing import shared_dossiers
from bot.routines.timetable import LAST_BUY, Window

MAX_PACKETS_A_DAY = 2
MAX_TRIES_A_DAY = 4  # After a provider's outage.
RETRY_AFTER = timedelta(minutes=30)
MAX_OWNER_LINES = 10


def first_briefing(
    desk: Desk, gateway: Gateway, control: Control, found: AccountState, premarket: Window, reply: McpReply | None
) -> Briefing | McpRequest | None:
    """For a day that has no packet yet. With nothing to research, `premarket` is done."""
    if desk.ledger.book.alert("PLAN_INVALID") or (desk.profile.agents.provider == "outside" and open_briefing(desk)):
        return None
    briefing = None if control.switch == "PAUSED" else brief(desk, gateway, control, found, None, reply)
    if briefing is None:
        desk.mark_done(premarket)
    return briefing


def renewed_briefing(
    desk: Desk,
    gateway: Gateway,
    control: Control,
    found: AccountState,
    plan: Plan,
    packet: Packet,
    reply: McpReply | None,
) -> Briefing | McpRequest | None:
    """The buys that still wait on an expired packet are researched again, once a day."""
    if control.switch != "ACTIVE" or not _worth_renewing(desk, packet):
        return None
    symbols = [intent.symbol for intent in pending_buys(plan, desk.ledger.book.on(desk.today()))]
    return brief(desk, gateway, control, found, symbols, reply) if symbols else None


def retried_briefing(
    desk: Desk, gateway: Gateway, control: Control, found: AccountState, packet: Packet, reply: McpReply | None
) -> Briefing | McpRequest | None:
    """For research that a provider's outage left without a plan, while a plan could still be traded."""
    now = desk.clock.now()
    session = desk.calendar.open_session(now)
    if not session or now > session.closes - LAST_BUY or now - packet.decided_at < RETRY_AFTER:
        return None
    tries = len(desk.ledger.book.on(session.day).packets)
    if tries >= MAX_TRIES_A_DAY or control.switch == "PAUSED" or desk.profile.agents.provider == "outside":
        return None
    return brief(desk, gateway, control, found, [study.symbol for study in packet.studies], reply)


def _worth_renewing(desk: Desk, packet: Packet) -> bool:
    """A plan that a person approved, or an outside agent wrote, is never swapped for another."""
    now = desk.clock.now()
    session = desk.calendar.open_session(now)
    if not session or now > session.closes - LAST_BUY or desk.profile.file.mode == "review":
        return False
    if desk.profile.agents.provider == "outside" or packet.engine.startswith("outside"):
        return False
    life = timedelta(minutes=desk.profile.limits.packet_age_min)
    expired = now - packet.decided_at > life or desk.calendar.day_of(packet.decided_at) < session.day
    return expired and len(desk.ledger.book.on(session.day).packets) < MAX_PACKETS_A_DAY


def brief(
    desk: Desk,
    gateway: Gateway,
    control: Control,
    found: AccountState,
    symbols: list[str] | None,
    reply: McpReply | None,
) -> Briefing | McpRequest | None:
    """The briefing on `symbols`, or else on the holdings that are due and the shortlist. None when there is no need."""
    book, today = desk.ledger.book, desk.today()
    session = desk.calendar.session(today)
    day = today if session and desk.clock.now() < session.closes else desk.calendar.shift(today, 1).day
    portfolio = portfolio_of(gateway, found)
    may_buy = control.switch == "ACTIVE" or gateway.dry_run
    queries = [query for query in control.queries if query not in book.answered][:MAX_OWNER_LINES]
    if symbols is None:
        symbols = [
            symbol for symbol, holding in book.holdings.items() if holding.review_date and holding.review_date <= today
        ]
        symbols = [symbol for symbol in symbols if _holds(found, symbol) and symbol not in book.exits]
        symbols += (
            _shortlist(desk, portfolio, found, day, dry_run=gateway.dry_run, is_repeat=bool(reply)) if may_buy else []
        )
    if not symbols and not queries:
        return None
    unknown = [symbol for symbol in symbols if symbol not in desk.universe.instruments]
    screen, now = desk.services.screen(desk, unknown) if unknown else desk.screen, desk.clock.now()
    dossiers, shared = [], shared_dossiers(desk, day, symbols)
    request = mcp_request(desk, [symbol for symbol in symbols if symbol not in shared])
    if request and not reply:
        return request
    from_mcp = mcp_evidence(desk, reply) if request and reply else {}
    fetcher = EvidenceFetcher(desk.feed, screen, desk.universe, desk.calendar.market, day, now, from_mcp)
    for symbol in symbols:
        desk.store.keep_lease()
        dossiers.append(shared.get(symbol) or fetcher.dossier(symbol, desk.profile.agents.analysts))
    if not gateway.broker.venue.sells_odd_lots:  # Each coin has a step of its own there.
        dossiers = [each.model_copy(update={"qty_step": gateway.asset(each.symbol).qty_step}) for each in dossiers]
    lessons, method = recall(desk, symbols)
    briefing = Briefing(
        version=1,
        profile=desk.profile.name,
        day=day,
        packet_id=desk.plan_store.next_id(day),
        fetched_at=now,
        equity=portfolio.equity,
        cash=portfolio.cash,
        deployed_today=portfolio.filled_today,
        open_buys=portfolio.open_buys,
        opened_this_week=sorted(portfolio.opened_this_week),
        holdings=_holdings(desk, found),
        may_buy=may_buy,
        dossiers=dossiers,
        notes=list(control.notes[-MAX_OWNER_LINES:]),
        queries=queries,
        lessons=lessons,
        method=method,
    )
    hashes = tuple([source.sha256() for dossier in briefing.dossiers for source in dossier.sources])
    desk.ledger.record(Briefed(day, hashes, tuple(symbols)))
    return briefing


def _holds(found: AccountState, symbol: str) -> bool:
    position = found.view.positions.get(symbol)
    return position is not None and position.qty > 0 and not position.is_dust


def _holdings(desk: Desk, found: AccountState) -> list[Holding]:
    holdings = []
    for symbol, position in found.view.positions.items():
        if _holds(found, symbol):
            instrument, ours = desk.universe.instruments.get(symbol), desk.ledger.book.holdings.get(symbol)
            holdings.append(
                Holding(
                    symbol=symbol,
                    sector=instrument.sector if instrument else None,
                    qty=position.qty,
                    average_cost=round(position.average_cost, 4),
                    price=position.price or position.average_cost,
                    review_date=ours.review_date if ours else None,
                )
            )
    return holdings


def _shortlist(
    desk: Desk, portfolio: Portfolio, found: AccountState, day: date, *, dry_run: bool, is_repeat: bool
) -> list[str]:
    """The screen's best new ideas. Research that a rule is certain to refuse is not paid for."""
    book, today, settings = desk.ledger.book, desk.today(), desk.profile.agents
    blocked = [code for code in BREAKERS if book.alert(code)]
    room, code = portfolio.headroom("")
    if room <= 0 or room < ordinary_position(portfolio.equity, settings) * SMALLEST_BUY:
        blocked.append(code)
    if blocked:
        if not is_repeat:  # The call that made the MCP request has recorded it already.
            desk.ledger.record(IdeasHeldBack(today, tuple(blocked)))
        return []
    clear: list[str] = []
    undated: list[str] = []
    for symbol in desk.screen.rising(today):
        last = book.researched_on.get(symbol)
        taken = symbol in portfolio.values and not ((held := found.view.positions.get(symbol)) and held.is_dust)
        if taken or (last and (today - last).days < settings.cooldown_days):
            continue
        violation = earnings_violation(desk.universe, desk.profile.limits, desk.calendar, symbol, desk.clock.now(), day)
        if not violation:
            clear.append(symbol)
            if len(clear) == settings.shortlist:
                break
        elif violation.code == UNKNOWN:
            undated.append(symbol)
    if undated and not clear:
        # A proposed date may be merged before the open, and a dry run buys nothing anyway.
        proposed = revisions(desk, gathered(desk))
        clear = [symbol for symbol in undated if dry_run or symbol in proposed][: settings.shortlist]
        if not clear and not is_repeat:
            desk.ledger.record(IdeasHeldBack(today, (UNKNOWN,)))
    return clear
