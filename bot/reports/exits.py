"""Works out at which price, and by which rule, a falling holding is sold. Every page and message uses this."""

from collections.abc import Iterable
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from bot.core.events import BuyJudged, Entry, ExitTerms
from bot.core.money import plain
from bot.core.plan import Buy, Plan
from bot.core.policy import Limits
from bot.core.text import priced
from bot.ledger.book import Book
from bot.risk.prices import below

RULE_NAMES = {"stop": "stop", "loss_cut": "loss cut", "invalidated": "exit level"}


class SaleLevel(Struct, frozen=True):
    reason: str  # A key of RULE_NAMES, which is also the reason that the sale will carry.
    price: Decimal
    may_be_higher: bool = False  # True for a trailing stop whose level is worked out from closes alone.
    qty: Decimal | None = None  # The quantity that this level sells, if it is less than the whole holding.

    @property
    def rule(self) -> str:
        return RULE_NAMES[self.reason]

    def __str__(self) -> str:
        text = f"{priced(self.price)}{' or higher' * self.may_be_higher} by the {self.rule}"
        return f"{text} for {plain(self.qty)} of them" if self.qty else text


def sale_levels(
    cost: Decimal | None, loss_cut_pct: Decimal | None, exit_level: Decimal | None, stops: Iterable[SaleLevel]
) -> list[SaleLevel]:
    """The exit levels from the highest down, so a falling price meets the first one first."""
    levels = list(stops)
    if cost and loss_cut_pct:
        levels.append(SaleLevel("loss_cut", below(cost, loss_cut_pct)))
    if exit_level:
        levels.append(SaleLevel("invalidated", exit_level))
    return sorted(levels, key=lambda level: level.price, reverse=True)


def sales_in_turn(levels: Iterable[SaleLevel], held: Decimal) -> list[SaleLevel]:
    """The sales that a falling price triggers, in order. A stop sells its own quantity, and another rule the rest."""
    sales, left = [], held
    for level in levels:
        if left > 0:
            qty = min(level.qty or left, left)
            sales.append(replace(level, qty=qty if qty < held else None))
            left -= qty
    return sales


def sale_after_buy(qty: Decimal, price: Decimal, exit_level: Decimal, terms: ExitTerms) -> SaleLevel:
    """The highest exit level after a buy. The loss cut is from the average cost, and the new stop from `price`."""
    cost = (terms.held_cost + qty * price) / (terms.held_qty + qty)
    stops = [SaleLevel("stop", below(price, terms.trail_pct))] if terms.trail_pct else []
    return sale_levels(cost, terms.loss_cut_pct, exit_level, stops)[0]


def planned_levels(plan: Plan, limits: Limits, book: Book, entries: Iterable[Entry] = ()) -> dict[str, SaleLevel]:
    """Each buy's first exit level, were it filled at its maximum price. A judged buy keeps the terms it had then."""
    judged: dict[str, ExitTerms | None] = {}
    for entry in entries:
        if type(event := entry.event) is BuyJudged:
            judged.setdefault(event.facts.symbol, event.terms)
    return {
        buy.symbol: sale_after_buy(
            buy.qty, buy.max_price, buy.exit_level, judged.get(buy.symbol) or book.exit_terms(buy.symbol, limits)
        )
        for buy in plan.intents
        if isinstance(buy, Buy)
    }


def exit_words(sale: SaleLevel | None, target: Decimal) -> str:
    """Says where a buy will be sold. `sale` is None for a buy in an old ledger, which did not record its limits."""
    fall = f"On a fall, at {sale}." if sale else "On a fall, by the stop or the loss cut."
    return f"{fall} On a rise, at the target of {priced(target)}."
