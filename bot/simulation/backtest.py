"""A backtest is the real routines, gateway and ledger, woken four times a day by a simulated clock."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import cache, cached_property, partial
from itertools import zip_longest

from msgspec.structs import replace

from bot.adapters.brokers.local import STARTING_CASH, LocalBroker
from bot.adapters.clocks import SimulatedClock
from bot.adapters.feeds.recorded import KEPT, LAST_MINUTE, RecordedFeed, universe_of
from bot.adapters.files.dataset import Dataset
from bot.adapters.stores.memory import MemoryStore
from bot.core.calendar import Calendar, Session, shared_calendar
from bot.core.errors import BadInput, BullpenError
from bot.core.market import CRYPTO, Instrument, Market
from bot.core.paths import CONTROL_PATH
from bot.core.policy import Profile, Universe
from bot.ledger.history import collector_paused
from bot.research.engine import Engine
from bot.research.heuristic import Heuristic
from bot.research.screen import Screen
from bot.research.shared import method_of
from bot.research.strategies.strategy import Strategy, load_strategy
from bot.routines.desk import Desk, Mode, Services, default_screen
from bot.routines.memo import Memo
from bot.routines.timetable import Timetable
from bot.routines.wake import wake
from bot.simulation.records import PlansAtHand, Unrecorded, UnsharedLedger, UnwrittenLedger
from bot.simulation.watch import Watch

MOST_BARS_SHARED = 100_000  # As exact decimals, these take about 50 MB.


@dataclass(frozen=True)
class DateRange:
    first: date | None = None
    last: date | None = None


class Groundwork:
    """What backtests of the same prices and days can share. They have one clock, which each sets as it wakes."""

    def __init__(self, dataset: Dataset, market: Market, span: DateRange, *, is_shared: bool = True) -> None:
        self.calendar = shared_calendar(market.name)
        self.sessions = _sessions(dataset, self.calendar, span)
        self.clock = SimulatedClock(self.calendar.at(self.sessions[0].day))
        kept = max(KEPT, MOST_BARS_SHARED // len(dataset.bars)) if is_shared else KEPT
        self.feed = RecordedFeed(dataset, self.clock, self.calendar, self.sessions[-1].day, kept)
        self.timetable = cache(Timetable)
        self._screens: dict[frozenset[str], Screen] = {}
        self._memos: dict[str, Memo] = {}

    def screen(self, desk: Desk, more: Collection[str]) -> Screen:
        if more:
            return default_screen(desk, more)
        symbols = frozenset(desk.universe.instruments)
        return self._screens.get(symbols) or self._screens.setdefault(symbols, default_screen(desk, more))

    def memo(self, profile: Profile, by_heuristic: bool) -> Memo:
        """A model's evidence depends only on who reads it, while a study depends on the whole method."""
        agents = profile.agents
        method = method_of("heuristic", agents) if by_heuristic else f"{agents.strategy} {agents.analysts}"
        return self._memos.setdefault(method, Memo())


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
        may_add_benchmark: bool = True,
        shared: Groundwork | None = None,
        unrecorded: Unrecorded | None = None,
        memo: Memo | None = None,
    ) -> None:
        """Without an `engine` the heuristic researches. Without a `strategy`, the profile's must be built in.

        With `shared` it is one variant of a comparison, and keeps no record unless a model has to read it.
        With `unrecorded`, it leaves its events and documents there, for a recorder.
        """
        strategy = strategy or load_strategy(profile.agents.strategy)
        ground = shared or Groundwork(dataset, profile.market, span, is_shared=False)
        calendar, feed, keeps_record = ground.calendar, ground.feed, not shared or engine is not None
        universe = universe_of(dataset, calendar, symbols)
        benchmark = calendar.market.benchmark
        if benchmark in (symbols or ()) or (may_add_benchmark and strategy.names(benchmark)):
            universe = with_benchmark(universe, strategy, dataset, calendar.market)
        if not universe.instruments:
            raise BadInput(
                f"The data folder has no symbol to trade; {calendar.market.benchmark} is only the benchmark."
            )
        self.dataset, self.sessions, self.clock, self.store = dataset, ground.sessions, ground.clock, MemoryStore()
        self.clock.moment = self._last_woken = calendar.at(self.sessions[0].day)
        self.store.write(CONTROL_PATH, b"STATUS: ACTIVE\n")
        self.broker, self._tape = LocalBroker(profile.name, feed, self.clock, calendar, cash=cash), feed
        writes_itself = keeps_record and not unrecorded
        services = Services(
            broker=lambda _: self.broker,
            feed=lambda _: feed,
            engine=engine or (lambda _: Heuristic(profile.agents.position_pct, has_readers=keeps_record)),
            screen=ground.screen,
            strategy=lambda _: strategy,
            ledger=UnsharedLedger if writes_itself else partial(UnwrittenLedger, unrecorded=unrecorded),
            plan_store=partial(PlansAtHand, writes=keeps_record, unrecorded=unrecorded),
            timetable=ground.timetable,
            changes=lambda: self.broker.changes(),  # Looked up late, as a shadow book swaps in its own broker.
            memo=shared.memo(profile, engine is None) if shared else memo,
        )
        parts = (_unattended(profile), universe, self.store, self.clock, calendar, services, dataset.label)
        self.desk = Desk(Mode.BACKTEST, *parts, keeps_record=keeps_record, writes_reviews=writes_itself)

    def run(self, on_day: Callable[[], object] = lambda: None) -> None:
        run_together([self], on_day)
        if self.desk.keeps_record:
            self.desk.ledger.write()
            self.broker.save_to(self.store)

    def wake_ups(self, session: Session) -> Iterator[None]:
        """Yields after each of the day's wake-ups."""
        desk, windows = self.desk, self.desk.timetable.windows(session)
        self._wake(windows["premarket"].due)
        # Midday is run late: the close is the day's only other traded price.
        for moment in (windows["open"].due, session.closes - LAST_MINUTE):
            yield
            if desk.keeps_record or not self._watch.is_quiet(moment):
                self._wake(moment)
        # Where nothing trades overnight, the next wake-up closes the day just as well. Only a record shows the hour.
        if desk.keeps_record or session is self.sessions[-1] or desk.calendar.market is CRYPTO:
            self._wake(windows["close"].due)

    def _wake(self, moment: datetime) -> None:
        desk, clock = self.desk, self.clock
        clock.moment = max(moment, self._last_woken)
        result = wake(desk)
        self._last_woken = clock.moment
        if result.problems:
            raise BadInput(replace(each, cause=f"on {desk.today()}, {each.cause}") for each in result.problems)
        if result.failures:
            raise BullpenError(f"On {desk.today()}: {result.failures[0]}")
        if not desk.keeps_record:
            self._watch.start()

    @cached_property
    def _watch(self) -> Watch:
        with self.desk.gateway("watch") as gateway:
            return Watch(gateway, self.desk.plan_store, self._tape)


def run_together(tests: Sequence[Backtest], on_day: Callable[[], object]) -> None:
    """Wakes backtests of one groundwork in step, so that what the first works out is still at hand for the rest."""
    with collector_paused():
        for session in tests[0].sessions:
            for _ in zip_longest(*[test.wake_ups(session) for test in tests]):
                pass
            on_day()


def with_benchmark(universe: Universe, strategy: Strategy, dataset: Dataset, market: Market) -> Universe:
    """Adds the benchmark, as a fund. The default strategy is for stocks, and never gets it."""
    symbol = market.benchmark
    if strategy.is_default or market.trades_benchmark or symbol not in dataset.bars:
        return universe
    sector = None if dataset.instruments is None else "Broad market"
    listed = (dataset.instruments or {}).get(symbol, Instrument(symbol, symbol, sector, "fund"))
    return replace(universe, instruments=universe.instruments | {symbol: replace(listed, kind="fund")})


def _unattended(profile: Profile) -> Profile:
    """Nobody is there to review a backtest's plans."""
    return replace(profile, file=profile.file.model_copy(update={"mode": "auto"}))


def _sessions(dataset: Dataset, calendar: Calendar, span: DateRange) -> list[Session]:
    starts = date.fromordinal(min(int(bars.days[0]) for bars in dataset.bars.values()))
    ends = date.fromordinal(max(int(bars.days[-1]) for bars in dataset.bars.values()))
    first, last = span.first or starts, span.last or ends
    if span.first and span.last and first > last:
        raise BadInput(f"The first day, {first}, is after the last, {last}.")
    if sessions := list(calendar.sessions(max(first, starts), min(last, ends))):
        return sessions
    raise BadInput(f"There is no trading day from {first} to {last} in the prices, which run from {starts} to {ends}.")
