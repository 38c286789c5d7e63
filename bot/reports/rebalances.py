"""A portfolio's day: what its strategy wanted, what the account reached, and what held the rest back."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal

from msgspec import Struct, field

from bot.core.events import Entry, StrategyDecided
from bot.core.money import ZERO
from bot.core.plan import WEIGHTS_ENGINE
from bot.core.text import CUT, counted, dollars
from bot.ledger.book import Book
from bot.reports.blocks import Block, Table
from bot.reports.refusals import in_words, why_held_back

MOST_LINES = 10  # A message names this many orders or symbols, and counts the rest.
# Whole shares and costs leave most holdings a little under their weight. So small a gap is not worth a line.
_ROUNDING, _ROUNDING_CODES = 0.05, ("CASH_FLOOR", "NOT_FILLED", "QUANTITY")


class Traded(Struct):
    """The day's fills in one symbol. A rebalance trades each symbol in one direction a day."""

    side: str
    qty: Decimal = ZERO
    value: Decimal = ZERO
    result: str = ""  # The position's result in words, if the sale closed it.

    @property
    def verb(self) -> str:
        return "Bought" if self.side == "buy" else "Sold"


class Rebalance(Struct):
    day: date
    strategy: str  # The strategy's name. Empty if the ledger entries that were read do not give it.
    wanted: dict[str, float]  # The strategy's weights, with 0 for a holding that it dropped.
    allowed: dict[str, float]  # The wanted weights, after the limits have cut them.
    cuts: tuple[str, ...] = ()
    reached: dict[str, float] | None = None  # The weights after trading. A ledger of version 2 lacks them.
    held_back: dict[str, str] = field(default_factory=dict)  # For each symbol, the code of the rule that blocked it.
    traded: dict[str, Traded] = field(default_factory=dict)
    is_settled: bool = False  # Whether the gateway has tried to trade these weights.

    @property
    def title(self) -> str:
        sides = []
        for side, noun in (("sell", "sale"), ("buy", "buy")):
            if values := [each.value for each in self.traded.values() if each.side == side]:
                sides.append(f"{counted(len(values), noun)} for {dollars(sum(values, ZERO))}")
        title = f"Rebalance{f' of {self.strategy}' * bool(self.strategy)}: {' and '.join(sides) or 'nothing traded'}."
        if self.reached:
            title += f" {sum(self.reached.values()):.0%} is in {counted(len(self.reached), 'holding')}."
        return title

    @property
    def symbols(self) -> list[str]:
        """The symbols in display order: sold, bought, held back and then the rest, each with the largest first."""

        def place(symbol: str) -> tuple[int, float, str]:
            if traded := self.traded.get(symbol):
                return traded.side == "buy", -float(traded.value), symbol
            return 2 if symbol in self.held_back else 3, -self.wanted.get(symbol, 0), symbol

        known = {*self.traded, *self.held_back, *(self.reached or ())}
        return sorted(known | {symbol for symbol, weight in self.wanted.items() if weight}, key=place)

    def weights_of(self, symbol: str) -> str:
        parts = [f"wanted {share(self.wanted[symbol])}"] if symbol in self.wanted else []
        parts += [f"reached {share(self.reached.get(symbol, 0))}"] if self.reached is not None else []
        return f"{', '.join(parts).capitalize()}." if parts else ""

    def forget_rounding(self) -> None:
        for symbol, code in list(self.held_back.items()):
            goal, reached = self.allowed.get(symbol, 0), (self.reached or {}).get(symbol, 0)
            if code in _ROUNDING_CODES and abs(goal - reached) < _ROUNDING * goal:
                del self.held_back[symbol]

    def held_back_lines(self) -> Iterator[tuple[str, str]]:
        by_code = defaultdict(list)
        for symbol, code in sorted(self.held_back.items()):
            by_code[code].append(symbol)
        for code, symbols in by_code.items():
            weights = f" {self.weights_of(symbols[0])}" if len(symbols) == 1 and symbols[0] not in self.traded else ""
            yield "Held back", f"{some_of(symbols)}. {why_held_back(code)}.{weights}"


def strategy_held(book: Book) -> str:
    """The name of the strategy whose weights a portfolio holds. It is empty for a profile that trades on research."""
    return book.setup.get("strategy", "").partition(" ")[0] if book.setup.get("model") == WEIGHTS_ENGINE else ""


def strategy_words(book: Book) -> str:
    """Names a portfolio's strategy, its last decision and its pending trades. Empty for any other profile."""
    if not (name := strategy_held(book)):
        return ""
    text = f"It follows {name}" + (f", which last decided on {book.decided_on}." if book.decided_on else ".")
    return text + (f" Still to bring to their weights: {some_of(sorted(book.weights))}." if book.weights else "")


def latest_weights(entries: Sequence[Entry], book: Book) -> StrategyDecided | None:
    """The latest decision that has weights, or None if an earlier strategy made it."""
    decided = (entry.event for entry in reversed(entries) if type(entry.event) is StrategyDecided)
    last = next((each for each in decided if each.weights is not None), None)
    return last if last and last.strategy == book.setup.get("strategy") else None


def weight_changes(weights: Mapping[str, float], book: Book) -> list[tuple[str, str, str]]:
    """Each symbol with its share at the last close and its new weight, the largest change first."""
    closes = book.last_close.prices if book.last_close else {}
    prices = {symbol: closes.get(symbol, holding.average_cost) for symbol, holding in book.holdings.items()}
    equity = book.cash + sum(book.qty(symbol) * price for symbol, price in prices.items())
    now = {s: float(qty * prices[s] / equity) for s in prices if (qty := book.managed_qty(s)) > 0 and equity > 0}
    changes = {
        s: abs(weights.get(s, 0) - now.get(s, 0)) for s in sorted({*now, *weights}) if weights.get(s) or s in now
    }
    ordered = sorted(changes, key=changes.__getitem__, reverse=True)
    return [(symbol, share(now.get(symbol, 0)), share(weights.get(symbol, 0))) for symbol in ordered]


def weight_blocks(weights: Mapping[str, float], book: Book, cuts: Sequence[str]) -> list[Block]:
    rows = weight_changes(weights, book)
    return [Table(("Symbol", ">Now", ">Wanted"), rows) if rows else "All in cash.", *map(cut_words, cuts)]


def share(weight: float) -> str:
    return f"{weight:.{1 if weight >= 0.02 else 2}%}" if weight else "0%"


def cut_words(cut: str) -> str:
    return in_words(cut.removeprefix(CUT))


def some_of(names: list[str]) -> str:
    return ", ".join(names[:MOST_LINES]) + (f" and {len(names) - MOST_LINES} more" if names[MOST_LINES:] else "")
