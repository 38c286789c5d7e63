"""One account, its broker and its remote, and the runs that work on them. Each run starts as a new process would."""

from collections import Counter
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from typing import NoReturn

from bot.adapters.clocks import SimulatedClock
from bot.core.calendar import Calendar
from bot.core.control import Switch
from bot.core.errors import BadInput, BullpenError, LeaseBusy, LeaseLost, RoleFailed
from bot.core.money import round_down
from bot.core.paths import CONTROL_PATH
from bot.core.policy import Profile
from bot.gateway.exits import ATTEMPTS
from bot.research.screen import Screen
from bot.routines.desk import Desk, Mode, Services
from bot.routines.wake import Step, wake
from bot.simulation.drill.connection import ERRORS, Connection
from bot.simulation.drill.exchange import Exchange
from bot.simulation.drill.faults import Death, Faults, Process
from bot.simulation.drill.invariants import Invariants
from bot.simulation.drill.prices import FIRST_DAY, DrillFeed
from bot.simulation.drill.remote import Clone, CloneStore, SimulatedRemote
from bot.simulation.drill.venue_spec import SECTORS, UNIVERSE, VenueSpec

# After one of these, a run may fail at anything.
DISABLING = frozenset({"suspension", "stalled_order", "failed_read"})
# These may stop a run from starting on something, but not from protecting what it has started on.
HINDERING = frozenset({"rejected_push", "lost_push_answer", "failed_fetch"})
# A broker that turns down more orders than this in one run takes no stop from anyone.
REJECTIONS_BORNE = 2


@cache
def fixtures(spec: VenueSpec) -> tuple[Calendar, Profile, Screen]:
    """What no run changes, and what is too slow to make for each."""
    calendar = Calendar(spec.market)
    feed = DrillFeed({}, spec.asset.price_tick, SimulatedClock(calendar.at(FIRST_DAY)), {})
    return calendar, spec.profile(), Screen(feed, SECTORS, calendar, FIRST_DAY)


def _no_engine(_: Desk) -> NoReturn:
    raise RoleFailed("the drill's plans come from outside")


class World:
    def __init__(self, exchange: Exchange, faults: Faults, clock: SimulatedClock) -> None:
        self.exchange, self.faults, self.clock = exchange, faults, clock
        self.calendar, self.profile, self._screen = fixtures(exchange.spec)
        self.invariants = Invariants(exchange, faults, clock, self.calendar)
        self.remote = SimulatedRemote({CONTROL_PATH: self._control("ACTIVE")})
        self.counts: Counter[str] = Counter()
        self.refusals: Counter[str] = Counter()
        self._running: list[Process] = []
        self._last_clone = Clone()
        self._closes: dict[date, dict[str, Decimal]] = {}

    def desk(self, process: Process, clone: Clone) -> Desk:
        exchange, faults, clock = self.exchange, self.faults, self.clock
        services = Services(
            broker=lambda _: Connection(exchange, self.invariants, process, faults, clock, self.calendar),
            feed=lambda _: DrillFeed(exchange.prices, exchange.spec.asset.price_tick, clock, self._closes),
            engine=_no_engine,
            screen=lambda *_: self._screen,
        )
        store = CloneStore(self.remote, clone, process, faults, clock)
        return Desk(Mode.DRILL, self.profile, UNIVERSE, store, clock, self.calendar, services)

    def process(self, name: str) -> Process:
        return Process(name, self.faults, self.invariants.switch, self._meanwhile)

    def run(self, step: Step | None = None) -> bool:
        """One wake-up, judged. False when it did not get to its end."""
        self.counts["runs"] += 1
        process, clone = self.process(f"run {self.counts['runs']}"), Clone()
        if not self._running:
            clone = self._last_clone = self._last_clone if self.faults.chance(0.3) else clone
        started = self.exchange.settle()
        process.found_bare, was_open = set(self.invariants.bare()), self.exchange.is_open()
        rejections = self.faults.counts["late_rejection"]
        self.faults.note(f"{process.name} starts{' in the last clone' if clone.fetched else ''}")
        error = self._wake(process, clone, step)
        self.faults.note(f"{process.name} ends{f': {error!r}' if error else ''}")
        self.exchange.settle()
        self.invariants.watch()
        if isinstance(error, LeaseLost):
            self.faults.counts["expired_lease"] += 1
        disabled = process.dead or isinstance(error, LeaseLost | LeaseBusy) or DISABLING.intersection(process.suffered)
        rejections = self.faults.counts["late_rejection"] - rejections + sum(map(process.suffered.count, ERRORS))
        if not disabled and rejections <= REJECTIONS_BORNE:
            if "PAUSED" in process.switches or HINDERING.intersection(process.suffered):
                self.invariants.after_hindered_run(process)
            else:
                self.counts["runs_judged_for_cover"] += 1
                self.invariants.after_unhindered_run(process)
                if was_open and self.exchange.is_open() and rejections < ATTEMPTS:
                    self.invariants.after_run_that_could_sell(process, started)
        return error is None

    def _wake(self, process: Process, clone: Clone, step: Step | None) -> BaseException | None:
        self._running.append(process)
        try:
            for outcome in wake(self.desk(process, clone), step=step).outcomes:
                if outcome.side == "buy":
                    self.refusals.update(violation.code for violation in outcome.violations)
        except (Death, Exception) as error:
            if isinstance(error, BadInput) or not isinstance(error, Death | BullpenError):
                self.invariants.convict("CRASH", f"{process.name} raised {error!r}")
            return error.with_traceback(None)
        finally:
            self._running.pop()
        return None

    def pass_time(self, until: datetime) -> None:
        """Prices move only here, and only in market hours."""
        exchange, calendar, random = self.exchange, self.calendar, self.faults.random
        before, until = self.clock.now(), max(until, self.clock.now())
        self.clock.moment = until
        exchange.settle()
        if calendar.day_of(until) != calendar.day_of(before):
            exchange.last_equity = exchange.balances[-1].equity(exchange.prices)
            self._closes[calendar.day_of(before)] = dict(exchange.prices)
        if exchange.is_open():
            for symbol, price in exchange.prices.items():
                move = random.randint(-120, 100) if self.faults.chance(0.12) else random.randint(-20, 25)
                exchange.prices[symbol] = round_down(price * (1000 + move) / 1000, exchange.spec.asset.price_tick)
            self.faults.note("prices: " + ", ".join(f"{symbol} {price}" for symbol, price in exchange.prices.items()))
        exchange.work()
        self.invariants.watch()
        self.clock.sleep(exchange.spec.venue.read_lag_s)  # No run could know sooner what has just happened.

    def set_switch(self, switch: Switch) -> None:
        self.invariants.switch = switch
        self.remote.files = self.remote.files | {CONTROL_PATH: self._control(switch)}
        self.faults.note(f"the switch is {switch}")
        for process in self._running:
            process.switches.add(switch)
            process.may_buy |= switch == "ACTIVE"

    def _control(self, switch: Switch) -> bytes:
        return f"STATUS: {switch}\nMANAGE: {self.profile.name} ALL\n".encode()

    def _meanwhile(self, kind: str) -> None:
        random, alone = self.faults.random, len(self._running) == 1
        if kind == "switch_flip":
            switches: list[Switch] = ["ACTIVE", "RISK_OFF", "PAUSED"]
            self.set_switch(random.choice([switch for switch in switches if switch != self.invariants.switch]))
        elif kind == "stop_fires_mid_run":
            self.exchange.settle()
            stops = [ticket for ticket in self.exchange.live.values() if ticket.order.is_stop]
            if stops and self.exchange.is_open():
                self.exchange.fire(random.choice(stops))
        else:
            if kind == "suspension":
                self.clock.sleep(random.uniform(301, 900))
                self.pass_time(self.clock.now())
            if alone:
                before = self.invariants.bare()
                self.run()
                self._running[0].found_bare |= self.invariants.bare().keys() - before.keys()
