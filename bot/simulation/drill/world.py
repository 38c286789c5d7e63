"""One account, its broker and its remote, and the runs that work on them. Each run starts as a new process would."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import NoReturn

from bot.adapters.clocks import SimulatedClock
from bot.adapters.stores.memory import ScratchStore
from bot.core.calendar import DAY, Calendar
from bot.core.control import Switch
from bot.core.errors import BadInput, BullpenError, LeaseBusy, LeaseLost, NotStored, RoleFailed
from bot.core.market import Market
from bot.core.money import CENT, ZERO, round_down
from bot.gateway.exits import ATTEMPTS
from bot.research.screen import Screen
from bot.routines.desk import Desk, Mode, Services
from bot.routines.fallback import calls_for_protection, protect_without_records
from bot.routines.wake import Step, wake
from bot.simulation.drill.connection import ERRORS, Connection
from bot.simulation.drill.corporate_actions import successor_of
from bot.simulation.drill.exchange import Exchange
from bot.simulation.drill.faults import Death, Faults, Process
from bot.simulation.drill.invariants import Invariants
from bot.simulation.drill.owner import Owner
from bot.simulation.drill.prices import FIRST_DAY, DrillFeed
from bot.simulation.drill.remote import Clone, CloneStore, SimulatedRemote
from bot.simulation.drill.reported import false_alarms, missed_alarms
from bot.simulation.drill.venue_spec import SECTORS, UNIVERSE

# A run that suffers one of these faults is excused from placing stops and cutting losses.
DISABLING = frozenset({"suspension", "stalled_order", "failed_read", "lease_refused"})
# A run with more rejections or HTTP errors than this is excused from placing stops.
REJECTIONS_BORNE = 2
HALT_HEARD_S = 5  # A batch may go on for this long after the switch has changed.


@cache
def fixtures(market: Market) -> tuple[Calendar, Screen]:
    """Returns the calendar and the price screen, which are cached because they are constant and slow to build."""
    calendar = Calendar(market)
    feed = DrillFeed({}, CENT, SimulatedClock(calendar.at(FIRST_DAY)))
    return calendar, Screen(feed, [*SECTORS, *map(successor_of, SECTORS)], calendar, FIRST_DAY)


def _no_engine(_: Desk) -> NoReturn:
    raise RoleFailed("the drill's plans come from outside")


class World:
    def __init__(self, exchange: Exchange, faults: Faults, clock: SimulatedClock) -> None:
        self.exchange, self.faults, self.clock = exchange, faults, clock
        (self.calendar, self._screen), self.profile = fixtures(exchange.spec.market), exchange.spec.profile()
        self.invariants = Invariants(exchange, faults, clock, self.calendar)
        self.remote = SimulatedRemote({})
        self.owner = Owner(exchange, faults, self.remote)
        self.feed = DrillFeed(exchange.prices, exchange.spec.asset.price_tick, clock)
        self.counts: Counter[str] = Counter()
        self.refusals: Counter[str] = Counter()
        self._running: list[Process] = []
        self._last_clone = Clone()
        self._session = self.calendar.shift(self.calendar.day_of(clock.now()) - DAY, 1)  # The next session to close.
        self._closing_equity = exchange.last_equity
        self._switches: set[Switch] = {"ACTIVE"}  # The values that a run may validly read from the switch now.
        self._since_noted: set[Switch] = {"PAUSED", "ACTIVE"}  # The switch's values since a run last recorded it.

    def desk(self, process: Process, clone: Clone) -> Desk:
        exchange, faults, clock = self.exchange, self.faults, self.clock
        services = Services(
            broker=lambda _: Connection(exchange, self.invariants, process, faults, clock, self.calendar),
            feed=lambda _: self.feed,
            engine=_no_engine,
            screen=lambda *_: self._screen,
        )
        if portfolio := self.invariants.portfolio:
            services = replace(services, strategy=lambda _: portfolio.strategy)
        store = CloneStore(self.remote, clone, process, faults, clock)
        return Desk(Mode.DRILL, self.profile, UNIVERSE, store, clock, self.calendar, services, reads_prose=False)

    def process(self, name: str) -> Process:
        return Process(name, self.faults, self._switches, self._meanwhile)

    def run(self, step: Step | None = None) -> bool:
        """Runs one wake-up and checks its effects. Returns False if it died or raised an error."""
        self.counts["runs"] += 1
        process, clone = self.process(f"run {self.counts['runs']}"), Clone()
        if not self._running:
            clone = self._last_clone = self._last_clone if self.faults.chance(0.3) else clone
        started = self.exchange.settle()
        process.found_bare, was_open = set(self.invariants.bare()), self.exchange.is_open()
        process.found_bare |= {t.order.symbol for t in self.exchange.live.values() if t.order.status == "cancelling"}
        rejections = self.faults.counts["late_rejection"]
        self.faults.note(f"{process.name} starts{' in the last clone' if clone.fetched else ''}")
        process.git_is_down = self.faults.strikes("git_down", process.name)
        if self.faults.strikes("busy_key", "another program uses up most of the minute's requests"):
            self.exchange.requests_left(self.faults.random.randint(130, 199))
        is_new = not self.owner.stored_ledger()
        if is_new and all("suspension" in other.suffered for other in self._running):
            self.invariants.before_adoption()
        if self.owner.sound_ledger:
            self.invariants.forget_floors()
        self.invariants.note_reasons_to_sell()
        desk = self.desk(process, clone)
        error = self._wake(desk, process, clone, step)
        self.faults.note(f"{process.name} ends{f': {error!r}' if error else ''}")
        self.exchange.settle()
        self.invariants.watch()
        if self.invariants.portfolio and not self._running:
            self.invariants.portfolio.run_ended(self.clock.now())
        if is_new:
            self.invariants.adopted_at = self.clock.now()
        if isinstance(error, LeaseLost):
            self.faults.counts["expired_lease"] += 1
        if not error and not self._running and process.switches == {self.owner.status}:
            self._since_noted = set(process.switches)
        rejections = self.faults.counts["late_rejection"] - rejections + sum(map(process.suffered.count, ERRORS))
        if not process.dead and DISABLING.isdisjoint(process.suffered) and rejections <= REJECTIONS_BORNE:
            in_hours = was_open and self.exchange.is_open()
            had_to_mend = "PAUSED" not in process.switches and "unadopted" not in process.suffered
            # After hours a run relies on the ledger, which lacks the orders of a run that is stalled with git down.
            if not (was_open or error or desk.ledger.recorded) and any(other.git_is_down for other in self._running):
                had_to_mend = False
            self.counts["runs_judged_for_cover"] += had_to_mend
            self.invariants.after_run(process, had_to_mend=had_to_mend)
            if had_to_mend and in_hours and rejections < ATTEMPTS:
                self.invariants.after_run_that_could_sell(process, started)
            if not error:
                self.invariants.convict_of(false_alarms(self.exchange, self.calendar, desk.ledger))
            if not error and in_hours and not process.is_surprised:
                self.invariants.convict_of(missed_alarms(self.exchange, self.calendar, desk.ledger))
        return error is None

    def _wake(self, desk: Desk, process: Process, clone: Clone, step: Step | None) -> BaseException | None:
        """Does what `bullpen run` does: a wake-up and, if that fails for want of its records, protection alone."""
        self._running.append(process)
        try:
            try:
                for outcome in wake(desk, step=step).outcomes:
                    if outcome.side == "buy":
                        self.refusals.update(violation.code for violation in outcome.violations)
            except Exception as error:
                if calls_for_protection(error):
                    self._fall_back(process, clone)
                raise
        except (Death, Exception) as error:
            if isinstance(error, LeaseLost | LeaseBusy):
                process.suffered.append("lease_refused")
            is_known = isinstance(error, Death | BullpenError)
            if not is_known or (isinstance(error, BadInput) and not self.owner.sound_ledger):
                self.invariants.convict("CRASH", f"{process.name} raised {error!r}")
            return error.with_traceback(None)
        finally:
            self._running.pop()
        return None

    def _fall_back(self, process: Process, clone: Clone) -> None:
        self.counts["runs_without_records"] += 1
        self.faults.note(f"{process.name} falls back to protection alone")
        if not self.owner.has_history():  # Until a run has adopted the account, nothing in it is the desk's.
            process.suffered.append("unadopted")
        desk = self.desk(process, clone)
        with suppress(NotStored):
            desk.store.refresh()
        try:
            for line in protect_without_records(replace(desk, store=ScratchStore(desk.store))):
                self.faults.note(f"  {line}")
        finally:
            self.invariants.forget_floors()

    def pass_time(self, until: datetime) -> None:
        """Advances the clock and, in market hours, moves the prices at random. Nothing else moves them at random."""
        exchange, random = self.exchange, self.faults.random
        self.clock.moment = until = max(until, self.clock.now())
        exchange.settle()
        self._close_sessions(until)
        if exchange.is_open():
            before = exchange.equity()
            for symbol, price in exchange.prices.items():
                move = random.randint(-120, 100) if self.faults.chance(0.12) else random.randint(-20, 25)
                if exchange.trades(symbol) and symbol not in exchange.unmoving:
                    exchange.prices[symbol] = round_down(price * (1000 + move) / 1000, exchange.spec.asset.price_tick)
            exchange.mark(exchange.equity() - before)
            self.faults.note("prices: " + ", ".join(f"{symbol} {price}" for symbol, price in exchange.prices.items()))
        exchange.work()
        self.invariants.watch()
        self.let_reads_catch_up()

    def let_reads_catch_up(self) -> None:
        """Waits out the broker's read lag, so that the next run can see what has just happened."""
        self.clock.sleep(self.exchange.spec.venue.read_lag_s)

    def _close_sessions(self, now: datetime) -> None:
        exchange = self.exchange
        while (session := self._session).closes <= now:
            self._closing_equity = exchange.equity(exchange.as_of(session.closes))
            exchange.truth.mark(session.closes, ZERO, self._closing_equity, is_close=True)
            listed = exchange.prices.keys() - self.feed.unquoted
            self.feed.closes[session.day] = {symbol: exchange.prices[symbol] for symbol in sorted(listed)}
            self._session = self.calendar.shift(session.day, 1)
        if self.calendar.day_of(now) not in self.feed.closes:
            exchange.last_equity = self._closing_equity

    def set_switch(self, switch: Switch) -> None:
        self._since_noted.add(switch)
        self._write_status(switch, {switch})

    def mistype_switch(self) -> None:
        """Writes an invalid STATUS. It counts as RISK_OFF, or as PAUSED if the last run recorded that."""
        self._write_status("ACTVE", {"PAUSED" if each == "PAUSED" else "RISK_OFF" for each in self._since_noted})

    def _write_status(self, status: str, switches: set[Switch]) -> None:
        self._switches, self.invariants.is_active = switches, status == "ACTIVE"
        self.owner.write_control(status)
        self.faults.note(f"the switch is {status}")
        for process in self._running:
            process.switches |= switches
            process.may_buy |= status == "ACTIVE"

    def _ordered_since(self, known: int) -> set[str]:
        return {ticket.order.symbol for ticket in list(self.exchange.tickets.values())[known:]}

    def _meanwhile(self, event: str) -> None:
        exchange, random, owner = self.exchange, self.faults.random, self.owner
        (kind, _, symbol), known = event.partition(" "), len(exchange.tickets)
        exchange.settle()
        if kind == "switch_flip":
            switches: list[Switch] = ["ACTIVE", "RISK_OFF", "PAUSED"]
            self.set_switch(random.choice([switch for switch in switches if switch != owner.status]))
            if self.invariants.portfolio:
                self.clock.sleep(HALT_HEARD_S)
        elif kind == "halt_mid_run":
            exchange.halted.add(random.choice(list(SECTORS)))
        elif kind == "stop_fires_mid_run" or (symbol and "hand_sale" in exchange.spec.never):
            stops = [ticket for ticket in exchange.live.values() if ticket.order.is_stop]
            if stops and exchange.is_open():
                exchange.fire(random.choice(stops))
        elif kind in ("sold_meanwhile", "owner_acts_mid_run"):
            if symbol:
                owner.sell(symbol)
            else:
                random.choice((owner.buy, owner.sell, owner.move_money))()
            for process in self._running:
                process.is_surprised = True
                process.not_its_doing |= self._ordered_since(known)
        else:
            if kind == "suspension":
                self.clock.sleep(random.uniform(301, 900))
                self.pass_time(self.clock.now())
            if len(self._running) == 1:
                bare = self.invariants.bare()
                self.run()
                self._running[0].not_its_doing |= self.invariants.bare().keys() - bare.keys()
                self._running[0].overtaken_in |= self._ordered_since(known)
