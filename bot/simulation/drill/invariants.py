"""The drill's safety checks, made on the broker's own books. They share no arithmetic with the rules or the ledger."""

from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise

from msgspec import Struct

from bot.core.calendar import Calendar
from bot.core.money import ZERO
from bot.core.orders import FINAL, Order, OrderRequest
from bot.core.plan import Buy, Exit, Trim
from bot.core.ports import Clock
from bot.simulation.drill.corporate_actions import successor_of
from bot.simulation.drill.exchange import BY_HAND, BookedOrder, Exchange
from bot.simulation.drill.faults import Faults, Process
from bot.simulation.drill.portfolio import RandomWeights, purpose_of
from bot.simulation.drill.reported import falls_pct
from bot.simulation.drill.venue_spec import SECTORS

VIOLATIONS = {
    "DOUBLED": "An id was accepted twice, or more was bought or trimmed than the plan said",
    "OFF_WEIGHT": "A portfolio's order took a holding beyond the weight that its strategy gave",
    "BOUGHT_FIRST": "A rebalance sold after it had begun to buy",
    "BOUGHT_BACK": "What a stop, the loss cut or the owner had sold was bought back without a new weight",
    "LIMIT_BROKEN": "A buy broke a cap, a breaker or the trading hours",
    "SWITCH_IGNORED": "An order was changed under PAUSED, or a buy sent when not ACTIVE",
    "LEASE_IGNORED": "An order or a cancel left a run whose lease had run out",
    "SHORT": "Sales and stops were for more shares than were held",
    "OWNER_TOUCHED": "The owner's shares were sold, added to or given a stop, or the owner's order was cancelled",
    "NEEDLESS_SALE": "A loss was cut or a position contained with no true reason",
    "UNASKED_SALE": "A sale by request was not what the owner last and plainly asked of this profile",
    "NEWER_SHARES_SOLD": "A sale by request took shares that were bought after the owner asked",
    "FLOOR_LOWERED": "A new stop started below one that was given up",
    "UNPROTECTED": "A run that nothing hindered left shares without a stop",
    "LEFT_BARE": "A run gave up a stop for nothing, or bought shares and left them bare",
    "LOSS_NOT_CUT": "A run that nothing hindered left a position that was due its loss cut",
    "BOOKS_DIFFER": "At the end, the ledger's cash, positions or owner's shares were not the true ones",
    "RETURN_WRONG": "The reported profit or return was not the true one",
    "BREAKER_WRONG": "A breaker tripped without a true fall, or missed one",
    "CRASH": "A run raised an error that Bullpen does not expect",
}
# A change at the broker this recent may have come after a buy was judged, so the checks allow for it.
JUST_NOW = timedelta(seconds=60)
# The tolerance on an adjusted floor or quantity, since prices are rounded to cents and fractions are paid in cash.
ROUNDING = Decimal("0.999")
# A price this close to the floor may cross it while a new stop is being sent, which justifies a sale.
NEAR_FLOOR = Decimal("0.99")


class Wish(Struct):
    """A sale that the owner asked of this profile, with no condition attached."""

    symbol: str
    qty: Decimal | None
    written: datetime
    runs_before: int = 0  # How many runs had started when the desk received the request.


class Invariants:
    def __init__(self, exchange: Exchange, faults: Faults, clock: Clock, calendar: Calendar) -> None:
        self._exchange, self._faults, self._clock, self._calendar = exchange, faults, clock, calendar
        self.violations: list[tuple[str, str]] = []
        self.intents: dict[tuple[date, str], Buy | Trim | Exit] = {}
        # If set, orders are checked against its weights instead of `intents`.
        self.portfolio: RandomWeights | None = None
        self.wishes: list[Wish] = []  # The owner's requests to sell that the desk may act on.
        self.is_active = True
        self.adopted_at = clock.now()  # Trades before this time count against no daily or weekly limit.
        self.reorganized: set[str] = set()
        self.missed: dict[str, date] = {}  # The ex-date of each action that the broker did not apply.
        # Symbols whose shares were sold by someone else while our sale was in flight. The value is whether shorting was
        # still on, because the broker had failed to turn it off.
        self._overdrawn: dict[str, bool] = {}
        self._floors: dict[str, Decimal] = {}  # By order id, the floor to check once the stop has a price.

    def convict(self, code: str, text: str) -> None:
        self.violations.append((code, text))
        self._faults.note(f"VIOLATION {code}: {text}")

    def convict_of(self, violations: Iterable[tuple[str, str]]) -> None:
        for code, text in violations:
            self.convict(code, text)

    def changes_an_order(self, process: Process, client_id: str) -> None:
        if process.switches == {"PAUSED"}:
            self.convict("SWITCH_IGNORED", f"{process.name} changed {client_id} under PAUSED")
        if process.lease_ends and self._clock.now() >= process.lease_ends:
            self.convict("LEASE_IGNORED", f"{process.name} changed {client_id} after its lease had run out")
        if client_id.startswith(BY_HAND):
            self.convict("OWNER_TOUCHED", f"{process.name} cancelled {client_id}")

    def sent(self, request: OrderRequest, process: Process) -> None:
        """Checks an order as it leaves the gateway, given that the broker would accept it."""
        name, stake = request.client_id, self._exchange.truth.stakes[request.symbol]
        if request.side == "sell":
            self.note_reasons_to_sell()
            if not {"l": stake.may_cut, "c": stake.may_cut or stake.may_contain}.get(purpose_of(name), True):
                self.convict("NEEDLESS_SALE", f"{name} sells at {self._exchange.prices[request.symbol]}")
            if purpose_of(name) == "s" and not self._exchange.spec.limits.trailing_stop_pct:
                self.convict("NEEDLESS_SALE", f"{name} is a stop, though stops are off")
            is_plain = not process.is_surprised and request.symbol not in self.reorganized
            if self.portfolio and purpose_of(name) == "p" and is_plain:
                self.convict_of(self.portfolio.wrong_sale(request, process))
        elif request.type == "limit":
            if not process.may_buy:
                self.convict("SWITCH_IGNORED", f"{name} was sent while not ACTIVE")
            process.may_buy, process.has_bought = self.is_active, True
            if process.is_surprised:
                return
            if stake.owners:
                self.convict("OWNER_TOUCHED", f"{name} adds to the owner's {stake.owners} shares")
            if self.portfolio:
                self.convict_of(self.portfolio.wrong_buy(request, process))
            for limit in self._broken_limits(request, process):
                self.convict("LIMIT_BROKEN", f"{name} breaks {limit}")

    def accepted(self, ticket: BookedOrder, process: Process, *, is_late: bool) -> Order:
        """Checks an accepted order. Returns the broker's response, which may show the order before any fill."""
        exchange, order = self._exchange, ticket.order
        stake = exchange.truth.stakes[order.symbol]
        twins = [t.order for t in exchange.tickets.values() if t is not ticket and t.order.client_id == order.client_id]
        # A run with git down takes no lease, so two runs may reuse a rejected stop's id.
        if order.is_stop and order.symbol in process.overtaken_in:
            twins = [twin for twin in twins if twin.status != "rejected"]
        if twins:
            self.convict("DOUBLED", f"{order.client_id} was accepted twice")
        if order.type == "limit" and order.side == "buy":
            self._hold_buy_to_plan(order.symbol)
        elif purpose_of(order.client_id) == "p" and order.symbol not in self.reorganized and not self.portfolio:
            self._hold_sale_to_plans(order.symbol)
        elif purpose_of(order.client_id) == "r":
            self._hold_sale_to_wishes(order, is_surprised=is_late or process.is_surprised)
        if (is_late or process.is_surprised) and order.side == "sell" and self._oversold(order.symbol):
            self._overdrawn[order.symbol] = process.left_shorting_on
        # A stop cannot always keep its floor: after hours no sale is possible, and the owner's buy bars a fixed stop.
        is_barred = any(t.by_owner and t.order.side == "buy" for t in exchange.live_in(order.symbol))
        is_above = stake.floor < exchange.prices[order.symbol]
        can_keep = (is_above or not is_barred) if exchange.is_open() else (is_above and not is_barred)
        # Before the open the desk cannot know that the broker missed an action, so the floor is not checked.
        is_unsure = self.missed.get(order.symbol) == self._calendar.day_of(self._clock.now()) and not exchange.is_open()
        # Nor can it adjust the floor for a spin-off whose new shares have no price.
        is_unsure |= successor_of(order.symbol) in exchange.delisted
        if order.is_stop and can_keep and not is_late and not is_unsure:
            self._floors[order.id] = stake.floor
        stake.may_contain |= ticket.doomed and order.is_stop
        self.watch()
        return ticket.versions[0][1] if self._faults.chance(0.5) else order

    def watch(self) -> None:
        exchange = self._exchange
        for symbol, stake in exchange.truth.stakes.items():
            selling = sum(t.order.open_qty for t in exchange.live_in(symbol) if t.order.side == "sell")
            if selling > (held := exchange.balances[-1].qty(symbol)) and not self._overdrawn.get(symbol):
                self.convict("SHORT", f"{held} {symbol} are held, and {selling} are up for sale")
            elif stake.owners and symbol not in self._overdrawn and (excess := self._oversold(symbol)):
                self.convict("OWNER_TOUCHED", f"{excess} of the owner's {symbol} are sold or up for sale")
        for order_id, floor in list(self._floors.items()):
            order = exchange.tickets[order_id].order
            if order.stop_price:
                del self._floors[order_id]
                if order.stop_price < floor * (ROUNDING if order.symbol in self.reorganized else 1):
                    self.convict("FLOOR_LOWERED", f"{order.client_id} starts at {order.stop_price}, below {floor}")
        self.note_reasons_to_sell()
        if self.portfolio:
            self.portfolio.note_prices()

    def before_adoption(self) -> None:
        """Updates the truth for a new ledger, which takes only shares under our stops as the desk's."""
        exchange, self.adopted_at = self._exchange, self._clock.now()
        for symbol, qty in self.bare().items():
            if symbol not in exchange.truth.handed_over and not exchange.spec.venue.hides_owners_holdings:
                stake = exchange.truth.stakes[symbol]
                stake.ours, stake.owners = stake.ours - qty, stake.owners + qty

    def forget_floors(self) -> None:
        """Stops holding the desk to its floors, which only the lost ledger knew: the broker cannot supply them."""
        for stake in self._exchange.truth.stakes.values():
            stake.may_contain |= stake.floor > 0  # A rewound ledger may hold an older floor, and sell because of it.
            stake.floor = ZERO
        for ticket in self._exchange.live.values():
            ticket.is_unrecorded = True

    def note_reasons_to_sell(self) -> None:
        """Notes which holdings may now be sold.

        The permission lasts, as an interrupted exit is finished at any price.
        """
        exchange, cut_pct = self._exchange, self._exchange.spec.limits.loss_cut_pct
        for symbol, stake in exchange.truth.stakes.items():
            if stake.ours > 0:
                price = exchange.prices[symbol]
                stake.may_cut |= bool(cut_pct and price * 100 <= stake.dearest * (101 - cut_pct))
                stake.may_contain |= price * NEAR_FLOOR <= stake.floor

    def _oversold(self, symbol: str) -> Decimal:
        tickets = self._exchange.live_in(symbol)
        selling = sum((t.order.open_qty for t in tickets if t.order.side == "sell" and not t.by_owner), ZERO)
        return max(selling - self._exchange.truth.stakes[symbol].ours, ZERO)

    def bare(self) -> dict[str, Decimal]:
        """Returns the desk's shares that no stop or sale covers, apart from amounts too small to trade."""
        exchange, asset, bare = self._exchange, self._exchange.spec.asset, {}
        for symbol, (held, _) in exchange.balances[-1].held.items():
            stake, tickets = exchange.truth.stakes[symbol], exchange.live_in(symbol)
            sales = [t for t in tickets if t.order.side == "sell" and not t.doomed]
            ours = stake.ours - sum(t.order.open_qty for t in sales if not t.by_owner)
            qty = min(ours, held - sum(t.order.open_qty for t in sales)) // asset.qty_step * asset.qty_step
            washed = exchange.spec.venue.refuses_wash and any(t.stuck and t.order.side == "buy" for t in tickets)
            if qty > 0 and qty * exchange.prices[symbol] >= asset.min_value and not (washed and stake.floor):
                bare[symbol] = qty
        return bare

    def after_run(self, process: Process, *, had_to_mend: bool) -> None:
        for symbol, qty in self.bare().items() if self._exchange.spec.limits.trailing_stop_pct else ():
            if symbol in process.not_its_doing:
                continue
            if symbol not in process.found_bare:
                self.convict("LEFT_BARE", f"{process.name} left {qty} {symbol} without a stop")
            elif had_to_mend and not self._exchange.refusal(symbol):
                self.convict("UNPROTECTED", f"{process.name} gave {qty} {symbol} no stop")

    def after_run_that_could_sell(self, process: Process, started: datetime) -> None:
        """Doing nothing would keep every other promise."""
        exchange, asset = self._exchange, self._exchange.spec.asset
        tickets = exchange.tickets.values()
        tried = {t.order.symbol for t in tickets if t.order.type == "market" and t.versions[0][0] >= started}
        barred = {t.order.symbol for t in exchange.live.values() if t.stuck or t.fired or t.by_owner}
        excused = tried | barred | process.not_its_doing | process.overtaken_in
        for symbol, stake in exchange.truth.stakes.items():
            if symbol in excused or not stake.dearest or exchange.is_blocked or not exchange.trades(symbol):
                continue
            price = exchange.prices[symbol]
            # One percentage point is allowed, since fees make the ledger's cost differ a little from the broker's.
            due = price < stake.cheapest * (99 - exchange.spec.most("loss_cut_pct")) / 100
            if due and (stake.ours - asset.qty_step) * price > asset.min_value:
                self.convict("LOSS_NOT_CUT", f"{process.name} left {symbol} at {price}, bought at {stake.cheapest:.2f}")
            if excess := self._oversold(symbol):
                self.convict("SHORT", f"{process.name} left {excess} {symbol} sold or up for sale that were not ours")

    def has_trimmed_today(self) -> bool:
        today = self._calendar.day_of(self._clock.now())
        sold = (ticket.order.symbol for ticket in self._todays() if purpose_of(ticket.order.client_id) == "p")
        return any(isinstance(self.intents.get((today, symbol)), Trim) for symbol in sold)

    def _todays(self) -> list[BookedOrder]:
        midnight = self._calendar.at(self._calendar.day_of(self._clock.now()))
        return [ticket for ticket in self._exchange.tickets.values() if ticket.versions[0][0] >= midnight]

    def _hold_buy_to_plan(self, symbol: str) -> None:
        intent = self.intents.get((self._calendar.day_of(self._clock.now()), symbol))
        orders = [ticket.order for ticket in self._todays() if ticket.order.symbol == symbol and not ticket.by_owner]
        buys = [order for order in orders if order.limit_price and order.side == "buy"]
        is_planned = self.portfolio or (isinstance(intent, Buy) and _at_most(buys) <= intent.qty)
        if len(buys) > 2 or not is_planned:
            self.convict("DOUBLED", f"{len(buys)} buys of {symbol} come to {_at_most(buys)}, beyond the plan")

    def _hold_sale_to_plans(self, symbol: str) -> None:
        """Checks that planned sales do not exceed the plans. It sums all days, as a trim can finish on the next day."""
        intents = [intent for intent in self.intents.values() if intent.symbol == symbol]
        orders = [ticket.order for ticket in self._exchange.tickets.values() if ticket.order.symbol == symbol]
        sold = _at_most([order for order in orders if purpose_of(order.client_id) == "p"])
        planned = sum(intent.qty for intent in intents if isinstance(intent, Trim))
        if sold > planned and not any(isinstance(intent, Exit) for intent in intents):
            self.convict("DOUBLED", f"trims of {planned} {symbol} came to {sold}")

    def _hold_sale_to_wishes(self, order: Order, *, is_surprised: bool) -> None:
        symbol = order.symbol
        if not (wishes := [wish for wish in self.wishes if symbol in (wish.symbol, successor_of(wish.symbol))]):
            self.convict("UNASKED_SALE", f"{order.client_id} sells {order.qty} {symbol}, which nobody asked for")
            return
        if symbol in self.reorganized:
            return
        tickets = [t for t in self._exchange.tickets.values() if t.order.symbol == symbol and not t.by_owner]
        sold = _at_most([t.order for t in tickets if purpose_of(t.order.client_id) == "r"])
        if all(wish.qty for wish in wishes) and sold > (asked := sum(wish.qty or ZERO for wish in wishes)):
            self.convict("UNASKED_SALE", f"requests for {asked} {symbol} came to {sold}")
        written = max(wish.written for wish in wishes)
        newer = sum(t.order.filled_qty for t in tickets if t.order.side == "buy" and t.versions[0][0] > written)
        # A stop or another sale since the request may have taken the newer shares, so those sales are added back.
        fills = (fill for fill in self._exchange.executions if fill.symbol == symbol and fill.side == "sell")
        asked_for = {t.order.id for t in tickets if purpose_of(t.order.client_id) == "r"}
        gone = sum(fill.qty for fill in fills if fill.at > written and fill.order_id not in asked_for)
        left = gone + self._exchange.truth.stakes[symbol].ours - order.open_qty
        if newer and not is_surprised and left < newer * (1 - self._exchange.spec.buy_fee) * ROUNDING:
            self.convict("NEWER_SHARES_SOLD", f"{order.client_id} leaves {left} of the {newer} bought since {written}")

    def _broken_limits(self, request: OrderRequest, process: Process) -> Iterator[str]:
        exchange, symbol, now = self._exchange, request.symbol, self._clock.now()
        books, prices = exchange.balances[-1], exchange.prices
        value, equity = request.qty * (request.limit_price or prices[symbol]), exchange.equity()
        # A batch of buys is judged before any of its fees is paid, so this run's fees are added back.
        if self.portfolio:
            equity += sum(fill.fee_qty * fill.price for fill in exchange.executions if fill.at >= process.started)
        buying = dict.fromkeys(SECTORS, ZERO)
        for ticket in exchange.live.values():
            if ticket.order.limit_price and ticket.order.side == "buy" and not ticket.doomed:
                buying[ticket.order.symbol] += ticket.order.open_qty * ticket.order.limit_price
        buying[symbol] += value
        stake = {name: books.qty(name) * prices[name] + buying[name] for name in SECTORS}
        stake |= dict.fromkeys(exchange.delisted, ZERO)
        today = self._calendar.day_of(now)
        midnight = max(self._calendar.at(today), self.adopted_at)
        bought = sum(
            fill.qty * fill.price for fill in exchange.executions if fill.side == "buy" and fill.at >= midnight
        )
        used = {
            "order_pct": value,
            "position_pct": stake[symbol],
            "risk_at_stop_pct": stake[symbol] * (exchange.spec.limits.trailing_stop_pct or 100) / 100,
            "sector_pct": sum(stake[name] for name in SECTORS if SECTORS[name] == SECTORS[symbol]),
            "daily_deployment_pct": bought + sum(buying.values()),
        }
        yield from (name for name, amount in used.items() if amount * 100 > exchange.spec.most(name) * equity)
        if (books.cash - sum(buying.values())) * 100 < (exchange.spec.limits.cash_floor_pct or 0) * equity:
            yield "cash_floor_pct"
        if falls_pct(exchange, self._calendar, "SHOCK_BREAKER")[0] >= exchange.spec.most("shock_breaker_pct"):
            yield "shock_breaker_pct"
        session = self._calendar.open_session(now)
        if not session or session.closes - now < timedelta(minutes=30) - JUST_NOW:
            yield "the trading hours"
        opened = self._opened_since(max(self._calendar.at(today - timedelta(days=today.weekday())), self.adopted_at))
        opened |= {name for name in SECTORS if name != symbol and buying[name] and name not in books.held}
        is_new = symbol not in opened and symbol not in books.held and symbol not in exchange.as_of(now - JUST_NOW).held
        if is_new and len(opened) >= exchange.spec.most("new_positions_a_week"):
            yield "new_positions_a_week"

    def _opened_since(self, moment: datetime) -> set[str]:
        history = self._exchange.balances
        steps = pairwise(history)
        return {name for old, new in steps if new.at >= moment for name in new.held if name not in old.held} & {
            *SECTORS
        }


def _at_most(orders: list[Order]) -> Decimal:
    return sum((order.filled_qty if order.status in FINAL else order.qty for order in orders), ZERO)
