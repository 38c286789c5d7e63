"""Plays one seed: an account with holdings, two trading days of wake-ups under faults, and a last run with none."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal

from msgspec import Struct, field

from bot.adapters.clocks import SimulatedClock
from bot.core.calendar import Session
from bot.core.ids import counted_id, entry_id, read_id
from bot.core.money import ZERO, cents, round_down
from bot.core.orders import Execution, Order, OrderRequest
from bot.routines.propose import open_briefing
from bot.routines.timetable import Timetable
from bot.routines.wake import Step, wake
from bot.simulation.drill import planner
from bot.simulation.drill.commands import OwnersMessages
from bot.simulation.drill.connection import ACCOUNT
from bot.simulation.drill.corporate_actions import ACTIONS, announcement, successor_of, take_effect
from bot.simulation.drill.exchange import Balances, BookedOrder, Exchange
from bot.simulation.drill.faults import FAULTS, Faults
from bot.simulation.drill.portfolio import RandomWeights
from bot.simulation.drill.prices import DAYS, FIRST_DAY
from bot.simulation.drill.remote import TERM, Clone
from bot.simulation.drill.reported import wrong_books, wrong_return
from bot.simulation.drill.venue_spec import ALPACA, LIMITS, SECTORS, VenueSpec
from bot.simulation.drill.world import World, fixtures

TRADING_DAYS = 2
EQUITY = 100_000
AGE = timedelta(days=20)  # The age of the holdings that the account starts with.
SALES = {"loss_cut": "loss_cuts", "containment": "containments", "stop": "stop_fills", "requested": "requested_sales"}


class Played(Struct, frozen=True):
    seed: int
    violations: list[tuple[str, str]]
    faults: Counter[str]
    exercised: Counter[str]
    refusals: Counter[str]
    trace: list[tuple[datetime, str]]


def play(seed: int, spec: VenueSpec) -> Played:
    world = _begin(seed, spec)
    day, commands = world.calendar.day_of(world.clock.now()), OwnersMessages(world, seed)
    for count in range(1, TRADING_DAYS + 1):
        session = world.calendar.shift(day, count)
        if world.owner.has_history() and world.faults.strikes("corporate_action", str(session.day)):
            _reorganize(world, session.day)
        _trade_day(world, session, commands)
    _finish(world)
    trace = sorted(world.faults.trace, key=lambda line: line[0])
    return Played(seed, world.invariants.violations, world.faults.counts, _exercised(world), world.refusals, trace)


def _begin(seed: int, spec: VenueSpec) -> World:
    calendar = fixtures(spec.market)[0]
    clock = SimulatedClock(calendar.shift(FIRST_DAY + timedelta(days=seed % DAYS), 1).closes - timedelta(hours=1))
    faults = Faults(seed, clock, spec.never)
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
    with faults.suspended():
        for symbol in held:
            _give_past(exchange, faults, symbol, calendar.day_of(clock.now()))
        world = World(exchange, faults, clock)
        if spec.is_portfolio:
            world.invariants.portfolio = RandomWeights(seed, exchange, calendar)
            # A change of the switch during a batch of orders would otherwise be too rare.
            faults.chances["switch_flip"] *= 4
            faults.note(f"a portfolio, with these limits off: {[name for name, value in spec.limits if not value]}")
        # Most seeds start with a ledger. It is required where the broker reports no previous equity, since the shock
        # breaker then needs the ledger's last close.
        if not spec.keeps_last_equity or faults.chance(0.6):
            world.run("guard")
            world.owner.remember_ledger()
    return world


def _give_past(exchange: Exchange, faults: Faults, symbol: str, today: date) -> None:
    """Makes a starting holding either the desk's, bought under an earlier ledger, or the owner's."""
    spec, (qty, cost) = exchange.spec, exchange.balances[0].held[symbol]
    has_stop, stake = faults.chance(0.7), exchange.truth.stakes[symbol]
    if has_stop or spec.venue.hides_owners_holdings:
        stake.ours, stake.owners = qty, ZERO
        name, at = entry_id(ACCOUNT, today - AGE, symbol, 1), exchange.now - AGE
        order = Order(f"o{len(exchange.tickets) + 1}", name, symbol, "buy", "limit", qty, qty, "filled", cost)
        exchange.tickets[order.id] = BookedOrder(order, [(at, order)])
        exchange.activities.append(Execution(exchange.next_line()[0], at, order.id, symbol, "buy", qty, cost))
    elif faults.chance(0.4):
        exchange.truth.hand_over(symbol)
    faults.note(f"{qty} {symbol} are held, bought at {cost}, and are {'the owner' if stake.owners else 'the desk'}'s")
    if has_stop:
        name, trail = counted_id(ACCOUNT, symbol, "stop", 1), LIMITS.trailing_stop_pct
        life = faults.random.choice((8, 9, 60)) if spec.stop_life_days else None
        exchange.accept(OrderRequest(name, symbol, "sell", "trailing_stop", qty, trail_pct=trail), life)


def _reorganize(world: World, ex_date: date) -> None:
    """Applies a random corporate action, announced only on its day, or the desk would have sold beforehand."""
    exchange, faults = world.exchange, world.faults
    world.pass_time(world.calendar.at(ex_date, time(4)))
    held, spared = exchange.balances[-1].held, world.invariants.reorganized | exchange.delisted
    if not (symbols := [name for name in held if name not in spared and exchange.truth.stakes[name].ours >= 0]):
        return
    name, symbol = faults.random.choice(list(ACTIONS)), faults.random.choice(symbols)
    faults.count(name, symbol)
    world.invariants.reorganized |= {symbol, successor_of(symbol)}
    if (terms := ACTIONS[name]).kind != "unknown":
        world.feed.announced.append(announcement(terms, symbol, ex_date, exchange.prices[symbol]))
    if not terms.is_applied:
        world.invariants.missed[symbol] = ex_date
    take_effect(exchange, faults, terms, symbol)
    world.feed.unquoted |= exchange.gone
    world.owner.write_control()


def _between_wake_ups(world: World) -> None:
    exchange, faults, owner = world.exchange, world.faults, world.owner
    exchange.settle()
    owner.remember_ledger()
    _end_troubles(world, 0.5)
    symbol = faults.random.choice([*exchange.balances[-1].held, *SECTORS][:3])
    happenings: dict[str, Callable[[], object]] = {
        "halt": lambda: exchange.halted.add(symbol),
        "untradable": lambda: exchange.untradable.add(symbol),
        "blocked_account": lambda: setattr(exchange, "is_blocked", True),
        "shorting_turned_on": lambda: setattr(exchange, "allows_shorts", True),
        "mistyped_status": world.mistype_switch,
        "transfer": owner.move_money,
        "hand_buy": owner.buy,
        "hand_sale": owner.sell,
        "pending_buy": owner.leave_buy,
        "owners_stop": owner.leave_stop,
        "hand_over": owner.hand_over,
    }
    if owner.has_history():
        happenings |= {
            "delisting": lambda: _delist(world, symbol),
            "damaged_ledger": owner.damage_ledger,
            "rewound_ledger": lambda: _rewind(world),
        }
    for kind, happen in happenings.items():
        where = symbol if kind in ("halt", "untradable", "delisting") else "between wake-ups"
        # A rewind is most dangerous after a trim, which it could cause to be repeated, so it is made likelier then.
        if faults.strikes(kind, where, 5 if kind == "rewound_ledger" and world.invariants.has_trimmed_today() else 1):
            happen()
    world.let_reads_catch_up()


def _rewind(world: World) -> None:
    world.owner.rewind_ledger()
    world.invariants.forget_floors()


def _delist(world: World, symbol: str) -> None:
    exchange, before = world.exchange, world.exchange.equity()
    for ticket in exchange.live_in(symbol):
        exchange.end(ticket)
    exchange.delisted.add(symbol)
    world.feed.unquoted.add(symbol)
    exchange.mark(exchange.equity() - before)


def _end_troubles(world: World, share: float) -> None:
    exchange, faults = world.exchange, world.faults
    if (exchange.halted or exchange.untradable or exchange.is_blocked) and faults.chance(share):
        faults.note("trading is back to normal")
        exchange.halted.clear()
        exchange.untradable.clear()
        exchange.is_blocked = False
    if world.owner.sound_ledger and faults.chance(share):
        world.owner.restore_ledger()
    if world.owner.status != "ACTIVE" and faults.chance(share):
        world.set_switch("ACTIVE")


def _trade_day(world: World, session: Session, commands: OwnersMessages) -> None:
    faults = world.faults
    for window in Timetable(world.calendar, 0).windows(session).values():
        if faults.strikes("skipped_wake_up", window.routine):
            continue
        late = faults.random.uniform(0, 210) if faults.strikes("late_wake_up", window.routine) else 0
        world.pass_time(window.due + timedelta(minutes=late))
        _between_wake_ups(world)
        commands.before_wake_up()
        # Half of the mornings run only the guard step, as a workflow does. The rest run all steps, as a cron job does.
        step: Step | None = "guard" if window.routine == "premarket" and faults.chance(0.5) else None
        ended = world.run(step)
        if faults.strikes("repeated_wake_up", window.routine, 1 if ended else 3):
            world.clock.sleep(faults.random.choice((0, 3, TERM.seconds)))
            world.run(step)
        if window.routine in ("premarket", "open") and not world.owner.sound_ledger:
            _hand_in_plan(world)


def _hand_in_plan(world: World) -> None:
    world.faults.calm = True
    desk, exchange = world.desk(world.process("the planner"), Clone()), world.exchange
    if world.invariants.portfolio and world.faults.chance(0.1):
        world.faults.count("forged_plan", "an outside agent claims to be the strategy")
        desk.plan_store.save(*planner.forge(desk))
        desk.store.commit("a plan")
    elif briefing := open_briefing(desk):
        intents = planner.choose(briefing, exchange.prices, exchange.spec.asset.qty_step, world.faults.random)
        world.invariants.intents.update({(briefing.day, intent.symbol): intent for intent in intents})
        desk.plan_store.save(*planner.write_up(briefing, intents, world.clock.now()))
        desk.store.commit("a plan")
        told = (f"{intent.action} {getattr(intent, 'qty', 'all')} {intent.symbol}" for intent in intents)
        world.faults.note(f"plan {briefing.packet_id}: {', '.join(told)}")
    world.faults.calm = False


def _finish(world: World) -> None:
    world.faults.calm = True
    _end_troubles(world, 1)
    world.clock.sleep(TERM.seconds)
    session = world.calendar.shift(world.calendar.day_of(world.clock.now()), 1)
    world.pass_time(session.opens + timedelta(minutes=1))
    if not world.run("guard"):
        world.invariants.convict("CRASH", "the last run failed, though nothing was in its way")
        return
    ledger = world.desk(world.process("the auditor"), Clone()).ledger
    world.invariants.convict_of(wrong_books(world.exchange, ledger.book))
    world.invariants.convict_of(wrong_return(world.exchange, world.calendar, ledger))
    if unsettled := [alert.id for alert in ledger.book.alerts.values() if alert.code == "NOT_TRADABLE"]:
        world.owner.acks += unsettled
        world.owner.write_control()
        if failures := wake(world.desk(world.process("the run after an ACK"), Clone()), step="guard").failures:
            world.invariants.convict("CRASH", f"a run still fails once a delisting is accepted: {failures}")


def _exercised(world: World) -> Counter[str]:
    """Counts the kinds of order that the gateway really placed, going by the broker's books."""
    exchange, counts = world.exchange, world.counts
    for ticket in exchange.tickets.values():
        (placed, _), order, (ended, _) = ticket.versions[0], ticket.order, ticket.versions[-1]
        if ticket.by_owner or placed < exchange.balances[0].at:
            continue
        counts["orders"] += 1
        counts["fixed_stops"] += order.type == "stop"
        if order.status == "cancelled" and order.expires_at and order.expires_at - ended <= timedelta(days=7):
            counts["expiring_stops_replaced"] += 1
        if not order.filled_qty or not (parts := read_id(ACCOUNT, order.client_id)):
            continue
        if world.invariants.portfolio and parts[0] in ("entry", "planned"):
            counts[f"portfolio_{order.side}s"] += 1
        elif parts[0] == "entry":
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
        played = play(seed, spec.for_seed(seed))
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
