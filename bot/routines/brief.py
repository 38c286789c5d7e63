"""Decides whether research is due, and fetches the chosen symbols' evidence into a briefing."""

from collections.abc import Sequence
from datetime import date, timedelta

from msgspec import Struct
from msgspec.structs import replace

from bot.core.briefing import Briefing, HeldPosition
from bot.core.control import Control
from bot.core.errors import StrategyFailed, Unavailable
from bot.core.events import Briefed, QueryAnswered
from bot.core.evidence import Packet
from bot.core.money import ZERO
from bot.core.plan import Intent
from bot.core.tools import McpReply
from bot.gateway.buy_facts import portfolio_of
from bot.gateway.context import Gateway
from bot.gateway.entries import pending_buys
from bot.gateway.ownership import managed_view
from bot.gateway.sync import AccountState
from bot.ledger.book import Book
from bot.ledger.history import collector_paused
from bot.reports.why import Explainer
from bot.research.strategies.strategy import StrategyAnswer
from bot.risk.caps import Portfolio
from bot.routines.choice import Choice, Chooser, StrategyRequest, due_reviews, with_strategy
from bot.routines.desk import Desk
from bot.routines.lessons import recall
from bot.routines.mcp_evidence import McpRequest, ask_mcp, mcp_evidence, mcp_request
from bot.routines.propose import open_briefing
from bot.routines.rebalance import decide, hash_of, question
from bot.routines.sharing import shared_dossiers
from bot.routines.timetable import LAST_BUY, Window

MAX_PACKETS_A_DAY = 2
MAX_TRIES_A_DAY = 4  # The higher limit on a day's packets that applies after a model provider's outage.
RETRY_AFTER = timedelta(minutes=30)
MAX_OWNER_LINES = 10

# Slow work that a briefing needs, which is done while the account's lease is free.
Request = McpRequest | StrategyRequest


class Replies(Struct, frozen=True):
    strategy: StrategyAnswer | StrategyFailed | None = None
    mcp: McpReply | None = None
    seen: str = ""  # The hash of what a portfolio's strategy was shown.

    def to(self, request: Request, desk: Desk) -> "Replies":
        """Runs the request, and returns these replies with its answer added."""
        if isinstance(request, McpRequest):
            return Replies(self.strategy, ask_mcp(desk, request))
        return Replies(request.run(desk), self.mcp, hash_of(request) if request.book else "")


class Briefer(Struct, frozen=True):
    """Builds briefings from one reading of the account. A method returns None if nothing needs research."""

    desk: Desk
    gateway: Gateway
    control: Control
    found: AccountState
    replies: Replies

    def first(self, premarket: Window) -> Briefing | Request | None:
        """Briefs for the day's first research. If there is nothing to research, it marks `premarket` as done."""
        desk = self.desk
        is_outside = desk.profile.agents.provider == "outside"
        if desk.is_portfolio:
            briefing: Briefing | Request | None = None if self.control.switch == "PAUSED" else self.weights()
        elif desk.ledger.book.alert("PLAN_INVALID") or (is_outside and open_briefing(desk)):
            return None
        else:
            briefing = None if self.control.switch == "PAUSED" else self.brief(None)
        if briefing is None:
            desk.mark_done(premarket)
        return briefing

    def weights(self) -> StrategyRequest | None:
        """Returns the request for a portfolio's strategy if a decision is due, or records its answer once there is one.

        A dry run always asks. Raises StrategyFailed.
        """
        desk, book, day = self.desk, self.desk.ledger.book, day_decided(self.desk)
        for query, record in _records(desk, _open_queries(self.control, book)).items():
            desk.ledger.record(QueryAnswered(query, record or "Nothing has been traded yet."))
        if not self.gateway.dry_run and not desk.strategy.is_due(book.decided_on, day):
            return None
        if not self.replies.strategy:
            return question(desk, self.found, day)
        decide(desk, self.found, day, self.replies.strategy, self.replies.seen)
        return None

    def again(self, packet: Packet, intents: Sequence[Intent]) -> Briefing | Request | None:
        """Briefs again if the day's research failed or has expired. `intents` are those of the latest plan."""
        return self._retried(packet) if packet.retry else self._renewed(intents, packet)

    def _renewed(self, intents: Sequence[Intent], packet: Packet) -> Briefing | Request | None:
        """The buys that still wait on an expired packet are researched again, once a day."""
        if self.control.switch != "ACTIVE" or not _worth_renewing(self.desk, packet):
            return None
        symbols = [buy.symbol for buy in pending_buys(intents, packet.id, self.desk.ledger.book.on(self.desk.today()))]
        return self.brief(symbols) if symbols else None

    def _retried(self, packet: Packet) -> Briefing | Request | None:
        """Briefs again after a model provider's outage left no plan, if there is still time to trade one."""
        desk = self.desk
        if not _may_research_again(desk, MAX_TRIES_A_DAY) or desk.clock.now() - packet.decided_at < RETRY_AFTER:
            return None
        return None if self.control.switch == "PAUSED" else self.brief([study.symbol for study in packet.studies])

    def brief(self, symbols: list[str] | None) -> Briefing | Request | None:
        """Briefs on `symbols`, or else on those that the strategy chooses. Raises StrategyFailed."""
        desk, found, dry_run = self.desk, self.found, self.gateway.dry_run
        may_buy, portfolio = self.control.switch == "ACTIVE" or dry_run, portfolio_of(self.gateway, found)
        chooser = Chooser(desk, found, portfolio, day_decided(desk), may_buy, dry_run, bool(self.replies.mcp))
        choice = chooser.choose(symbols, self.replies.strategy)
        return choice if isinstance(choice, StrategyRequest) else _assemble(self, portfolio, choice)

    def retry_strategy(self) -> StrategyRequest | None:
        """Runs a failed strategy again, even with nothing to research, so that its alert ends once it is fixed."""
        desk, answer = self.desk, self.replies.strategy
        if not desk.ledger.book.alert("STRATEGY_FAILED"):
            return None
        try:
            if not answer:
                return question(desk, self.found, day_decided(desk))
        except StrategyFailed as error:
            answer = error
        except Unavailable:  # Without prices nothing is known of the strategy, so the alert stands.
            return None
        if isinstance(answer, StrategyFailed):
            desk.ledger.alert("STRATEGY_FAILED", "", str(answer))
        else:
            desk.ledger.clear("STRATEGY_FAILED")
        return None

    def reviews_only(self) -> Briefing | Request | None:
        """Briefs only on holdings due for review, when the strategy has failed.

        They can be sold, but nothing bought.
        """
        due = [] if self.desk.is_portfolio else due_reviews(self.desk, self.found)
        return _assemble(self, portfolio_of(self.gateway, self.found), Choice(due, False)) if due else None


def _may_research_again(desk: Desk, most_packets: int) -> bool:
    """Whether research may be repeated today: there is time to buy, and no outside agent is the proposer."""
    session = desk.calendar.open_session(now := desk.clock.now())
    if not session or now > session.closes - LAST_BUY or desk.profile.agents.provider == "outside":
        return False
    return len(desk.ledger.book.on(session.day).packets) < most_packets


def _worth_renewing(desk: Desk, packet: Packet) -> bool:
    """Whether expired research may be replaced. A plan that a person approved or an outside agent wrote never is."""
    if desk.profile.file.mode == "review" or packet.engine.startswith("outside"):
        return False
    return is_expired(desk, packet) and _may_research_again(desk, MAX_PACKETS_A_DAY)


def is_expired(desk: Desk, packet: Packet) -> bool:
    life = timedelta(minutes=desk.profile.limits.packet_age_min)
    return desk.clock.now() - packet.decided_at > life or desk.calendar.day_of(packet.decided_at) < desk.today()


def day_decided(desk: Desk) -> date:
    today = desk.today()
    session = desk.calendar.session(today)
    return today if session and desk.clock.now() < session.closes else desk.calendar.shift(today, 1).day


def _assemble(briefer: Briefer, portfolio: Portfolio, choice: Choice) -> Briefing | McpRequest | None:
    desk, gateway, control, reply = briefer.desk, briefer.gateway, briefer.control, briefer.replies.mcp
    book, symbols, queries = desk.ledger.book, choice.symbols, _open_queries(control, desk.ledger.book)
    # An outside agent has no key to fetch with, so it is given the prices of every approved symbol.
    is_outside = desk.profile.agents.provider == "outside"
    others = desk.universe.instruments if is_outside and choice.may_buy else ()
    if not symbols and not queries and not others:
        return None
    from bot.research.dossiers import EvidenceFetcher  # Imported late, as it loads numpy, which most runs never need.

    day, analysts = day_decided(desk), desk.profile.agents.analysts
    unknown = [symbol for symbol in symbols if symbol not in desk.universe.instruments]
    screen, now = desk.services.screen(desk, unknown) if unknown else desk.screen, desk.clock.now()
    dossiers, shared = [], shared_dossiers(desk, day, symbols)
    request = mcp_request(desk, [symbol for symbol in symbols if symbol not in shared])
    if request and not reply:
        return request
    from_mcp = mcp_evidence(desk, reply) if request and reply else {}
    full = desk.reads_prose
    fetcher = EvidenceFetcher(desk.feed, screen, gateway.universe, desk.calendar.market, day, now, from_mcp, full)
    for symbol in symbols:
        desk.store.keep_lease()
        dossier = shared.get(symbol) or fetcher.dossier(symbol, analysts)
        if full and (held := book.holdings.get(symbol)) and held.qty > 0:
            dossier = fetcher.with_holding(dossier, held.opened, held.managed_cost, held.thesis)
        dossiers.append(dossier)
    dossiers += [replace(fetcher, full=False).dossier(symbol, []) for symbol in others if symbol not in symbols]
    if not gateway.broker.venue.sells_odd_lots:  # On such a venue, each coin has its own quantity step.
        dossiers = [each.model_copy(update={"qty_step": gateway.asset(each.symbol).qty_step}) for each in dossiers]
    dossiers, prices_only = dossiers[: len(symbols)], dossiers[len(symbols) :]
    if choice.figures:
        dossiers = [with_strategy(desk, each, choice.figures[each.symbol]) for each in dossiers]
    lessons, method = recall(desk, symbols)
    return Briefing(
        version=2,
        profile=desk.profile.name,
        day=day,
        packet_id=desk.plan_store.next_id(day),
        fetched_at=now,
        equity=portfolio.equity,
        cash=portfolio.cash,
        deployed_today=portfolio.filled_today,
        open_buys=portfolio.open_buys,
        opened_this_week=sorted(portfolio.opened_this_week),
        holdings=_holdings(desk, briefer.found),
        may_buy=choice.may_buy,
        dossiers=dossiers,
        others=prices_only,
        notes=list(control.notes[-MAX_OWNER_LINES:]),
        queries=queries,
        records=_records(desk, queries),
        lessons=lessons,
        method=method,
    )


def record_briefing(desk: Desk, briefing: Briefing) -> None:
    """Records the hashes of the briefing's sources. The gateway refuses a buy that cites any other source."""
    sources = [source for dossier in (*briefing.dossiers, *briefing.others) for source in dossier.sources]
    symbols = tuple([dossier.symbol for dossier in briefing.dossiers])
    desk.ledger.record(Briefed(briefing.day, tuple([source.sha256() for source in sources]), symbols))


def _open_queries(control: Control, book: Book) -> list[str]:
    return [query for query in control.queries if query not in book.answered][:MAX_OWNER_LINES]


def _records(desk: Desk, queries: list[str]) -> dict[str, str]:
    if not queries:
        return {}
    desk.ledger.write()
    with collector_paused():
        record = Explainer(desk.ledger.history, desk.ledger.book, desk.calendar, desk.profile)
        return {query: record.on_question(query, desk.universe.instruments) for query in queries}


def _holdings(desk: Desk, found: AccountState) -> list[HeldPosition]:
    holdings, book, instruments = [], desk.ledger.book, desk.universe.instruments
    managed = managed_view(found.view, book)
    for symbol, position in found.view.positions.items():
        if position.is_held:
            sector = instrument.sector if (instrument := instruments.get(symbol)) else None
            review_date = ours.review_date if (ours := book.holdings.get(symbol)) else None
            qty, cost = position.qty, position.average_cost
            owners_qty = ZERO if managed is found.view else qty - max(managed.qty(symbol), ZERO)
            holdings.append(
                HeldPosition(symbol, sector, qty, round(cost, 4), position.price or cost, review_date, owners_qty)
            )
    return holdings
