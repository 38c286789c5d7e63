"""The account's owner, who trades by hand, moves money, edits the switch and mishandles the repository."""

from contextlib import suppress
from decimal import Decimal

from bot.core.control import Switch, parse_control
from bot.core.errors import Rejected
from bot.core.money import ZERO, cents
from bot.core.orders import CashFlow, OrderRequest, OrderType, Side
from bot.core.paths import CONTROL_PATH, profile_path
from bot.simulation.drill.exchange import BY_HAND, Exchange
from bot.simulation.drill.faults import Faults
from bot.simulation.drill.remote import SimulatedRemote
from bot.simulation.drill.venue_spec import NAME, SECTORS

LEDGER = profile_path(NAME, "ledger")


class Owner:
    def __init__(self, exchange: Exchange, faults: Faults, remote: SimulatedRemote) -> None:
        self._exchange, self._faults, self._remote = exchange, faults, remote
        self.status = "ACTIVE"
        self.acks: list[str] = []
        self._ledgers: list[dict[str, bytes]] = []  # The ledger's files after each earlier wake-up.
        self.sound_ledger: dict[str, bytes] | None = None  # The undamaged ledger, kept while the stored one is damaged.
        self.write_control()

    def write_control(self, status: Switch | str | None = None) -> None:
        self.status = status or self.status
        lines = [f"STATUS: {self.status}", *(f"ACK: {NAME} {alert}" for alert in self.acks)]
        lines += [f"MANAGE: {NAME} {symbol}" for symbol in sorted(self._exchange.truth.handed_over)]
        lines += [f"SELL: {sale.id}" for sale in parse_control(self._remote.files.get(CONTROL_PATH)).sales]
        self._remote.files = self._remote.files | {CONTROL_PATH: "\n".join(lines).encode()}

    def hand_over(self) -> None:
        truth = self._exchange.truth
        if owned := [symbol for symbol, stake in truth.stakes.items() if stake.owners]:
            truth.hand_over(symbol := self._faults.random.choice(owned))
            self._faults.note(f"the owner hands over {symbol}")
            self.write_control()

    def move_money(self) -> None:
        exchange, random = self._exchange, self._faults.random
        amount = Decimal(random.choice((-1, 1)) * random.randint(2000, 12_000))
        self._faults.note(f"the owner pays in {amount}")
        exchange.book(amount, {})
        exchange.activities.append(CashFlow(*exchange.next_line(), "transfer", amount))
        exchange.mark(ZERO)

    def buy(self) -> None:
        symbol = self._faults.random.choice(list(SECTORS))
        self._order(symbol, "buy", "market", 3000 // self._exchange.prices[symbol])

    def leave_buy(self) -> None:
        symbol = self._faults.random.choice(list(SECTORS))
        price = cents(self._exchange.prices[symbol] * Decimal("0.96"))
        self._order(symbol, "buy", "limit", self._faults.random.randint(5000, 12_000) // price, limit_price=price)

    def sell(self, symbol: str = "") -> None:
        """Sells half of the owner's shares, or else cancels the symbol's orders and sells the whole position."""
        exchange, held = self._exchange, self._exchange.balances[-1].held
        symbol = symbol or self._faults.random.choice(list(held or SECTORS))
        if symbol not in held or not exchange.is_open():
            return
        if (qty := exchange.truth.stakes[symbol].owners // 2) and self._faults.chance(0.7):
            self._order(symbol, "sell", "market", qty)
        elif not exchange.refusal(symbol) and symbol not in exchange.halted:
            for ticket in exchange.live_in(symbol):
                exchange.end(ticket)
            self._order(symbol, "sell", "market", held[symbol][0])

    def leave_stop(self) -> None:
        if owned := [(symbol, stake.owners) for symbol, stake in self._exchange.truth.stakes.items() if stake.owners]:
            symbol, qty = self._faults.random.choice(owned)
            if not any(ticket.by_owner for ticket in self._exchange.live_in(symbol)):
                self._order(symbol, "sell", "trailing_stop", qty, trail_pct=Decimal(15))

    def _order(self, symbol: str, side: Side, kind: OrderType, qty: Decimal, **prices: Decimal) -> None:
        exchange = self._exchange
        request = OrderRequest(f"{BY_HAND}{len(exchange.tickets)}", symbol, side, kind, qty, **prices)
        with suppress(Rejected), self._faults.suspended():
            if qty > 0:
                exchange.check(request)
                self._faults.note(f"the owner sends {request.client_id}: {side} {qty} {symbol} {kind}")
                exchange.accept(request)

    def remember_ledger(self) -> None:
        if not self.sound_ledger and len(ledger := self.stored_ledger()) > 1:
            self._ledgers.append(ledger)

    def has_history(self) -> bool:
        return bool(self._ledgers)

    def rewind_ledger(self) -> None:
        """Restores an earlier ledger, usually that of the previous wake-up, as a git revert would."""
        if not self.sound_ledger and (last := len(self._ledgers) - 1):
            del self._ledgers[last if self._faults.chance(0.6) else self._faults.random.randint(1, last) :]
            self._push_ledger(self._ledgers[-1])

    def damage_ledger(self) -> None:
        """Truncates one line of the ledger, often the first."""
        if self.sound_ledger:
            return
        self.sound_ledger = ledger = self.stored_ledger()
        path = max(path for path in ledger if path.endswith(".jsonl"))
        lines = ledger[path].split(b"\n")
        number = 0 if self._faults.chance(0.3) else self._faults.random.randrange(len(lines) - 1)
        lines[number] = lines[number][:20]
        self._faults.note(f"line {number + 1} of {path} is damaged")
        self._push_ledger(ledger | {path: b"\n".join(lines)})

    def restore_ledger(self) -> None:
        if self.sound_ledger:
            self._faults.note("the ledger is restored")
            self._push_ledger(self.sound_ledger)
            self.sound_ledger = None

    def stored_ledger(self) -> dict[str, bytes]:
        return {path: content for path, content in self._remote.files.items() if path.startswith(LEDGER)}

    def _push_ledger(self, ledger: dict[str, bytes]) -> None:
        others = {path: content for path, content in self._remote.files.items() if not path.startswith(LEDGER)}
        self._remote.files = others | ledger
