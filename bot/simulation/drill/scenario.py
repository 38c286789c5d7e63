"""One seed: an account with a past, two trading days of wake-ups under faults, and a last run in peace."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec import Struct, field

from bot.adapters.clocks import SimulatedClock
from bot.core.calendar import Session
from bot.core.ids import counted_id, read_id
from bot.core.money import cents, round_down
from bot.core.orders import OrderRequest
from bot.routines.propose import open_briefing
from bot.routines.timetable import Timetable
from bot.routines.wake import Step
from bot.simulation.drill import planner
from bot.simulation.drill.connection import ACCOUNT
from bot.simulation.drill.exchange import Balances, Exchange
from bot.simulation.drill.faults import FAULTS, Faults
from bot.simulation.drill.prices import DAYS, FIRST_DAY
from bot.simulation.drill.remote import TERM, Clone
from bot.simulation.drill.venue_spec import ALPACA, LIMITS, SECTORS, VenueSpec
from bot.simulation.drill.world import World, fixtures

TRADING_DAYS = 2
EQUITY = 100_000
SALES = {"loss_cut": "loss_cuts", "containment": "containments", "stop": "stop_fills"}


class Played(Struct, frozen=True):
    seed: int
    violations: list[tuple[str, str]]
    faults: Counter[str]
    exercised: Counter[str]
    refusals: Counter[str]
    trace: list[tuple[datetime, str]]


def play(seed: int, spec: VenueSpec) -> Played:
    world = _begin(seed, spec)
    day = world.calendar.day_of(world.clock.now())
    for count in range(1, TRADING_DAYS + 1):
        _trade_day(world, world.calendar.shift(day, count))
    _finish(world)
    trace = sorted(world.faults.trace, key=lambda line: line[0])
    return Played(seed, world.invariants.violations, world.faults.counts, _exercised(world), world.refusals, trace)


def _begin(seed: int, spec: VenueSpec) -> World:
    calendar = fixtures(spec)[0]
    clock = SimulatedClock(calendar.shift(FIRST_DAY + timedelta(days=seed % DAYS), 1).closes - timedelta(hours=1))
    faults = Faults(seed, clock)
    random, step = faults.random, spec.asset.qty_step
    prices = {symbol: cents(Decimal(random.randint(2000, 30_000)) / 100) for symbol in SECTORS}
    held = {
        symbol: (
            round_down(EQUITY * random.randint(4, 11) / prices[symbol] / 100, step),
            cents(prices[symbol] * random.randint(90, 107) / 100),
        )
        for symbol in random.sample(list(SECTORS), random.randint(1, 3))
    }
    cash = cents(EQUITY - sum((qty * prices[symbol] for symbol, (qty, _) in held.items()), Decimal(0)))
    exchange = Exchange(spec, faults, clock, calendar, prices, Balances(clock.now(), cash, held))
    if exchange.reuses_ids:
        faults.count("id_reuse", "a finished order's id is accepted again")
    faults.calm = True
    for symbol, (qty, _) in held.items():
        faults.note(f"{qty} {symbol} are held")
        if faults.chance(0.8):
            name, trail = counted_id(ACCOUNT, symbol, "stop", 1), LIMITS.trailing_stop_pct
            life = random.choice((8, 9, 60)) if spec.stop_life_days else None
            exchange.accept(OrderRequest(name, symbol, "sell", "trailing_stop", qty, trail_pct=trail), life)
    world = World(exchange, faults, clock)
    if not spec.keeps_last_equity:  # Then only a ledger that saw the last close can keep the shock breaker.
        world.run("guard")
    faults.calm = False
    return world


def _trade_day(world: World, session: Session) -> None:
    faults = world.faults
    for window in Timetable(world.calendar, 0).windows(session).values():
        if faults.strikes("skipped_wake_up", window.routine):
            continue
        late = faults.random.uniform(0, 210) if faults.strikes("late_wake_up", window.routine) else 0
        world.pass_time(window.due + timedelta(minutes=late))
        if world.invariants.switch != "ACTIVE" and faults.chance(0.6):
            world.set_switch("ACTIVE")
        # A workflow runs the steps apart, and a cron job runs them together.
        step: Step | None = "guard" if window.routine == "premarket" and faults.chance(0.5) else None
        ended = world.run(step)
        if faults.strikes("repeated_wake_up", window.routine, 1 if ended else 3):
            world.clock.sleep(faults.random.choice((0, 3, TERM.seconds)))
            world.run(step)
        if window.routine in ("premarket", "open"):
            _hand_in_plan(world)


def _hand_in_plan(world: World) -> None:
    world.faults.calm = True
    desk, exchange = world.desk(world.process("the planner"), Clone()), world.exchange
    if briefing := open_briefing(desk):
        intents = planner.choose(briefing, exchange.prices, exchange.spec.asset.qty_step, world.faults.random)
        world.invariants.intents.update({(briefing.day, intent.symbol): intent for intent in intents})
        desk.plan_store.save(*planner.write_up(briefing, intents, world.clock.now()))
        desk.store.commit("a plan")
        told = (f"{intent.action} {getattr(intent, 'qty', 'all')} {intent.symbol}" for intent in intents)
        world.faults.note(f"plan {briefing.packet_id}: {', '.join(told)}")
    world.faults.calm = False


def _finish(world: World) -> None:
    world.faults.calm = True
    world.set_switch("ACTIVE")
    world.clock.sleep(TERM.seconds)
    session = world.calendar.shift(world.calendar.day_of(world.clock.now()), 1)
    world.pass_time(session.opens + timedelta(minutes=1))
    if not world.run("guard"):
        world.invariants.convict("CRASH", "the last run failed, though nothing was in its way")
        return
    book, theirs = world.desk(world.process("the auditor"), Clone()).ledger.book, world.exchange.balances[-1]
    step = world.exchange.spec.asset.qty_step  # A fee in a coin leaves parts of one, which a client may leave out.
    ours = (book.cash, {symbol: book.qty(symbol) // step * step for symbol in SECTORS})
    if ours != (truth := (theirs.cash, {symbol: theirs.qty(symbol) // step * step for symbol in SECTORS})):
        world.invariants.convict("BOOKS_DIFFER", f"the ledger has {ours} and the broker {truth}")


def _exercised(world: World) -> Counter[str]:
    """What the gateway really did, by the broker's books."""
    exchange, counts = world.exchange, world.counts
    for ticket in exchange.tickets.values():
        (placed, _), order, (ended, _) = ticket.versions[0], ticket.order, ticket.versions[-1]
        counts["orders"] += 1
        counts["fixed_stops"] += order.type == "stop"
        if order.status == "cancelled" and order.expires_at and order.expires_at - ended <= timedelta(days=7):
            counts["expiring_stops_replaced"] += 1
        if not order.filled_qty or not (parts := read_id(ACCOUNT, order.client_id)):
            continue
        if parts[0] == "entry":
            counts["top_ups" if order.symbol in exchange.as_of(placed - timedelta.resolution).held else "entries"] += 1
        elif parts[0] == "planned":
            intent = world.invariants.intents.get((world.calendar.day_of(placed), order.symbol))
            counts[f"planned_{intent.action if intent and intent.action != 'buy' else 'exit'}s"] += 1
        else:
            counts[SALES.get(parts[0], "level_exits")] += 1
    return counts


class Campaign(Struct):
    seeds: int = 0
    faults: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(FAULTS, 0)))
    exercised: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    violations: Counter[str] = field(default_factory=Counter)
    failing_seeds: list[int] = field(default_factory=list)
    shown: Played | None = None  # The first seed that failed, or else the first.


def run_seeds(seeds: Iterable[int], spec: VenueSpec = ALPACA, on_seed: Callable[[], object] = lambda: None) -> Campaign:
    campaign = Campaign()
    for seed in seeds:
        played = play(seed, spec)
        campaign.seeds += 1
        campaign.faults.update(played.faults)
        campaign.exercised.update(played.exercised)
        campaign.refusals.update(played.refusals)
        campaign.violations.update(code for code, _ in played.violations)
        if not campaign.shown or (played.violations and not campaign.failing_seeds):
            campaign.shown = played
        if played.violations:
            campaign.failing_seeds.append(seed)
        on_seed()
    return campaign
