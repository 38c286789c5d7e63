"""A backtest: a plain loop over days that decides with the live routines' functions, and trades a simulated account."""

import dataclasses
from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property, partial

from msgspec.structs import replace

from bot.adapters.brokers.local import STARTING_CASH
from bot.adapters.clocks import SimulatedClock
from bot.adapters.feeds.recorded import LAST_MINUTE, universe_of
from bot.adapters.files.dataset import Dataset
from bot.adapters.stores.memory import MemoryStore
from bot.core import events as e
from bot.core.briefing import Briefing
from bot.core.calendar import CLOSE_DELAY, Session
from bot.core.errors import BadInput, StrategyFailed
from bot.core.evidence import Packet, digest, encoded
from bot.core.paths import CONTROL_PATH
from bot.core.plan import Buy, Intent, Plan
from bot.core.policy import Profile
from bot.core.text import in_currency
from bot.gateway.buy_facts import planned_target, research_ages, target_of
from bot.gateway.entries import pending_buys
from bot.gateway.portfolio import rebalance
from bot.gateway.triggers import intended_sales
from bot.ledger.history import collector_paused
from bot.ledger.ledger import Ledger
from bot.research.engine import Engine
from bot.research.heuristic import Heuristic
from bot.research.lessons import Lessons
from bot.research.pipeline import plan_of
from bot.research.strategies.strategy import Strategy, load_strategy
from bot.risk.targets import Target
from bot.routines.adopt import note_setup, record_adoption, record_research
from bot.routines.brief import Briefer, Replies, Request, is_expired, record_briefing
from bot.routines.close import assert_balance, no_prices
from bot.routines.desk import Desk, Mode, Services
from bot.routines.plan_store import PlanStore
from bot.routines.propose import think
from bot.routines.rebalance import decide, note_strategy, question
from bot.simulation.account import SavedAccount, SimulatedAccount
from bot.simulation.market import DateRange, SimulatedMarket
from bot.simulation.recorder import Document, Recorder
from bot.simulation.shared_work import QuietHeuristic, Studies, with_scored_analysts

# A callback that receives the events, packets and plans that are new since its last call.
Listener = Callable[[list[e.Entry], list[Document]], object]


class _PacketNumbers(PlanStore):
    """Numbers a backtest's research packets from its book, since the packets are not in the store to be counted."""

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk.store, desk.profile.name)
        self._book = desk.ledger.book

    def next_id(self, day: date) -> str:
        return f"{day}-{len(self._book.on(day).packets) + 1}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class _TradingDesk(Desk):
    account: SimulatedAccount

    @cached_property
    def ledger(self) -> Ledger:
        return self.account.ledger

    @cached_property
    def plan_store(self) -> PlanStore:
        return _PacketNumbers(self)


class Backtest:
    def __init__(
        self,
        dataset: Dataset,
        profile: Profile,
        span: DateRange,
        symbols: Collection[str] | None = None,
        cash: Decimal = STARTING_CASH,
        engine: Callable[[Desk], Engine] | None = None,
        strategy: Strategy | None = None,
        market: SimulatedMarket | None = None,
        saved: SavedAccount | None = None,
        studies: Studies | None = None,
    ) -> None:
        """Sets up a backtest. `engine` defaults to the heuristic, and `strategy` to the profile's built-in one.

        Backtests of the same prices and days that run one after another can share a `market` and `studies`.
        """
        code = strategy or load_strategy(profile.agents.strategy)
        calendar = market.calendar if market else dataset.calendar(profile.market)
        self.market = market = market or SimulatedMarket(dataset, calendar, span, profile.costs)
        universe = universe_of(dataset, calendar, symbols or code.declared.symbols)
        if not universe.instruments:
            benchmark = calendar.market.benchmark
            remedy = f'A strategy that trades it says so: SYMBOLS = ["{benchmark}"].'
            raise BadInput(f"The data folder has no symbol to trade; {benchmark} is only the benchmark. {remedy}")
        # A backtest has no owner to review plans.
        profile = replace(profile, file=profile.file.model_copy(update={"mode": "auto"}))
        self.dataset, self.sessions, self.store = dataset, market.sessions, MemoryStore()
        self.store.write(CONTROL_PATH, b"STATUS: ACTIVE\n")
        market.rewind()
        self.account = SimulatedAccount(profile, universe, market, cash, saved)
        services = Services(
            broker=lambda _: self.account.broker,
            feed=lambda _: market,
            engine=engine or (lambda _: Heuristic(profile.agents.position_pct)),
            screen=lambda *_: market.screen,
            strategy=lambda _: code,
        )
        before, after = (Mode.REPLAY, profile, universe, self.store), (calendar, services, dataset.label)
        self.trading = _TradingDesk(*before, market.clock, *after, reads_prose=bool(engine), account=self.account)
        self._record_clock = SimulatedClock(market.clock.now())
        # The stored desk, which `run` fills and `trade` alone leaves empty.
        self.desk = Desk(*before, self._record_clock, *after)
        self._studies = studies
        self._listener: Listener | None = None
        self._documents: list[Document] = []
        self._packet: Packet | None = None
        self._intents: Sequence[Intent] = ()
        self._plan: Plan | None = None

    def recorder(self) -> Recorder:
        return Recorder(self.desk, self._record_clock)

    def run(self, on_day: Callable[[], object] = lambda: None) -> None:
        """Trades, and writes the whole desk into `store`, day by day, so that a model can read its lessons."""
        recorder = self.recorder()
        self.trade(on_day, recorder.hear)
        recorder.finish()

    def trade(self, on_day: Callable[[], object] = lambda: None, listener: Listener | None = None) -> None:
        """Trades every day, skipping the record-keeping if there is no `listener`.

        A failed strategy raises BadInput.
        """
        self._listener, self.account.records_orders = listener, bool(listener)
        if not listener and not self.trading.reads_prose:
            self._be_quiet()
        desk, market, ledger, heard = self.trading, self.market, self.account.ledger, 0
        note_strategy(desk)
        note_setup(desk, "policy", desk.policy_sha256)
        with collector_paused(), in_currency(desk.calendar.market.currency):
            passed = 0
            for session in market.days():
                if market.index >= passed:
                    passed = self._pass_days_at_rest() or self._day(session)
                if listener:
                    listener(ledger.recorded[heard:], self._documents)
                    heard, self._documents = len(ledger.recorded), []
                on_day()
        self.account.finish()
        if listener:
            self.account.broker.save_to(self.store)

    def _be_quiet(self) -> None:
        profile = with_scored_analysts(self.trading.profile, self.dataset)
        engine = QuietHeuristic(profile.agents.position_pct)
        services = dataclasses.replace(self.trading.services, engine=lambda _: engine)
        self.trading = dataclasses.replace(self.trading, profile=profile, services=services)

    def _pass_days_at_rest(self) -> int | None:
        """Skips the days on which a portfolio has nothing to decide or trade. Returns the next day's index, if any."""
        desk, book, start = self.trading, self.account.book, self.market.index
        if self._listener or not desk.is_portfolio or book.weights or not book.holdings:
            return None
        is_due, sessions = partial(desk.strategy.is_due, book.decided_on), self.sessions
        if is_due(sessions[start].day) or (active := self.account.next_active_day()) <= start:
            return None
        end = bisect_left(sessions, True, start, active, key=lambda session: is_due(session.day))
        self.account.pass_days(end, self._offsets[1], self._delay)
        return end

    def _day(self, session: Session) -> int:
        """Trades and closes one day, and returns the index of the next."""
        self.account.sync_prices()
        try:
            self._trade_day(session)
        except StrategyFailed as error:
            problems = [replace(each, cause=f"on {session.day}, {each.cause}") for each in error.problems]
            raise BadInput(problems) from None
        self.market.move_to(session.closes + self._delay)
        self._close(session.day)
        self._done("close")
        return self.market.index + 1

    def _trade_day(self, session: Session) -> None:
        desk, account, market = self.trading, self.account, self.market
        premarket, opening = self._offsets
        market.move_to(session.opens + premarket)
        # In a market that never closes, such as crypto, the day opens before the research.
        if opens_first := premarket > timedelta():
            account.open()
        if opens_first or account.book.alerts:
            account.watch_breakers()
        self._packet, self._intents, self._plan = None, (), None
        self._decide_weights(session.day) if desk.is_portfolio else self._research(lambda briefer: briefer.brief(None))
        self._done("premarket")
        market.move_to(session.opens + opening)
        if not opens_first:
            account.open()
        if account.book.weights:
            rebalance(account.gateway, account)
        elif self._packet:
            self._follow_plan(self._packet)
        self._done("open")
        market.move_to(session.closes - LAST_MINUTE)
        account.last_minute()
        self._done("midday")

    @cached_property
    def _delay(self) -> timedelta:
        """The time from a session's close to its snapshot."""
        return CLOSE_DELAY + timedelta(minutes=self.trading.profile.file.delay_min)

    @cached_property
    def _offsets(self) -> tuple[timedelta, timedelta]:
        """The times from a session's open to its research and to its trading."""
        session = self.sessions[0]
        windows = self.trading.timetable.windows(session)
        return windows["premarket"].due - session.opens, windows["open"].due - session.opens

    def _done(self, routine: e.Routine) -> None:
        if self._listener:
            self.account.ledger.record(e.RoutineDone(routine, self.market.session.day))

    def _decide_weights(self, day: date) -> None:
        desk = self.trading
        if desk.strategy.is_due(self.account.book.decided_on, day):
            found = self.account.read()
            if request := question(desk, found, day):
                decide(desk, found, day, request.run(desk))

    def _research(self, ask: Callable[[Briefer], Briefing | Request | None]) -> None:
        desk, account, replies = self.trading, self.account, Replies()
        while isinstance(
            asked := ask(Briefer(desk, account.gateway, account.control, account.read(), replies)), Request
        ):
            replies = replies.to(asked, desk)
        if not asked or desk.profile.agents.provider == "outside":
            return
        if self._listener:
            record_briefing(desk, asked)
        packet, self._intents, lessons = think(desk, asked, self._studies.of(asked) if self._studies else None)
        if self._studies is not None:
            self._studies.keep(asked.day, packet.studies)
        self._packet = packet
        record_research(desk, packet.id, packet, digest(packet) if self._listener else "")
        for lesson in lessons:
            Lessons(self.store, desk.profile.name).replace(lesson)
        if self._listener:
            self._documents.append((desk.plan_store.path("packets", packet.id), encoded(packet)))
            self._plan = plan_of(asked.day, packet, self._intents)
        if self._plan:
            self._documents.append((desk.plan_store.path("plans", packet.id), encoded(self._plan)))
            record_adoption(desk, self._plan)

    def _follow_plan(self, packet: Packet) -> None:
        account, gateway, intents = self.account, self.account.gateway, self._intents
        account.sell(list(intended_sales(gateway, intents, packet.id)))
        if packet.retry or (intents and is_expired(self.trading, packet)):
            self._research(lambda briefer: briefer.again(packet, intents))
        if self._packet and self._packet is not packet:
            packet = self._packet
            account.sell(list(intended_sales(gateway, self._intents, packet.id)))
        for intent in pending_buys(self._intents, packet.id, account.book.on(gateway.today())):
            account.buy([self._target(intent, packet)])

    def _target(self, intent: Buy, packet: Packet) -> Target:
        """Builds a buy's target.

        Code writes the heuristic's claims, so for those only the evidence's age is checked.
        """
        desk, gateway, study = self.trading, self.account.gateway, packet.study(intent.symbol)
        if desk.reads_prose or not study:
            return planned_target(gateway, intent.symbol, self._plan, packet)
        return target_of(
            gateway, intent, study, research_ages(packet, study, desk.calendar, desk.today(), desk.clock.now())
        )

    def _close(self, day: date) -> None:
        account, market = self.account, self.market
        benchmark, symbols = market.benchmark(account.book), self.trading.universe.instruments
        if not benchmark and not any(map(market.traded_price, (*account.book.holdings, *symbols))):
            account.ledger.record(no_prices(day))
            return
        if self._listener:
            assert_balance(account.ledger, account.read(), account.broker.venue)
        account.close(benchmark)
