"""`/sell`. It only commits a SELL line, which the gateway carries out once."""

import re
from decimal import Decimal

from msgspec.structs import replace

from bot.adapters.clocks import SystemClock
from bot.adapters.files.listings import symbol_or_none
from bot.app.commands.context import CommandContext
from bot.core.calendar import Calendar
from bot.core.control import REQUEST_LIFE, SaleRequest, manage_line
from bot.core.errors import BadInput
from bot.core.money import plain
from bot.core.policy import Profile
from bot.ledger.book import Book
from bot.publish.commands import WAKE_WORKFLOW, Reply

_AMOUNT = re.compile(r"\d{1,9}(\.\d{1,9})?", re.ASCII)
_NUMBER_WORDS = re.compile(
    r"one|two|three|four|five|six|seven|eight|nine|ten|\w+(teen|ty)|hundred|third|quarter|few|part", re.I
)


def sell(context: CommandContext) -> Reply:
    context.require_plain()
    books, control = context.books(), context.control()
    held = {symbol for _, book in books for symbol in book.holdings}
    symbol, qty = _symbol_and_qty(context, held)
    profile, book = _seller(books, symbol)
    managed, calendar = book.managed_qty(symbol), Calendar(profile.market)
    if control.switch == "PAUSED":
        raise BadInput(
            "Nothing was sold: the desk is PAUSED, so it sends no order. "
            "Send `/resume exits` to allow sales without buys, and then ask again."
        )
    if qty is not None and not (0 < qty <= managed and (qty == managed or not qty % profile.market.qty_step)):
        raise BadInput(
            f"Nothing was sold: the desk manages {plain(managed)} {symbol}. Ask for all, or for whole shares."
        )
    at = context.command.at.astimezone(calendar.zone)
    request = SaleRequest(profile.name, symbol, qty, at.date(), f"{at:%H:%M:%S}")
    if request.id in book.requests:
        raise BadInput("That sale is done already.")
    # Lines that are done with go, and so does a waiting one for the same shares, so that asking twice sells once.
    ours = [each for each in control.sales if each.profile == profile.name]
    replaced = [each for each in ours if each.symbol == symbol and each.id not in (request.id, *book.requests)]
    spent = [each for each in ours if each.id in (request.id, *book.requests) or each.day + REQUEST_LIFE < at.date()]
    context.add_line(f"SELL: {request.id}", [each.line for each in (*replaced, *spent)])
    is_open = calendar.open_session(SystemClock().now()) is not None
    when = "at its next run" if is_open else "at its first run after the market opens"
    lines = [f"{profile.name} will sell {plain(qty or managed)} {symbol} at the market price, {when}."]
    if qty and qty < managed:
        lines.append(f"The other {plain(managed - qty)} stay under a stop.")
    if owners := book.owners_qty(symbol):
        lines.append(f"Your own {plain(owners)} are left alone.")
    if replaced:
        lines.append("This replaces your earlier request, unless a run has begun on that.")
    reply = Reply([" ".join(lines)])
    # A message on Telegram is heard by a wake-up, so only a comment needs to start one.
    return replace(reply, starts=(WAKE_WORKFLOW, {"profile": profile.name})) if is_open and context.number else reply


def _symbol_and_qty(context: CommandContext, held: set[str]) -> tuple[str, Decimal | None]:
    """A number counts only beside the symbol. Any other might be a price, and a second symbol might be lost."""
    words = [word for word in context.words() if word.lower() not in ("of", "my", "the", "share", "shares")]
    symbols = [word for word in words if not _AMOUNT.fullmatch(word) and (word != "all" or "ALL" in held)]
    if not symbols or not (symbol := symbol_or_none(symbols[0])):
        raise BadInput("Name what to sell, as in `/sell XOM`, or `/sell XOM 10` for ten shares.")
    at = words.index(symbols[0])
    amounts = [word for word in words[max(at - 1, 0) : at + 2] if _AMOUNT.fullmatch(word)]
    rest = [word for word in words[:at] + words[at + 1 :] if word not in amounts[:1]]
    has_price = re.search(r"[$@] ?\d", context.command.text)
    if has_price or any(
        re.search(r"\d", word) or _NUMBER_WORDS.fullmatch(word) or _is_held(word, held) for word in rest
    ):
        raise BadInput(f"Nothing was sold. Name one symbol and no price: `/sell {symbol}`, or `/sell {symbol} 10`.")
    return symbol, Decimal(amounts[0]) if amounts else None


def _is_held(word: str, held: set[str]) -> bool:
    """ServiceNow and Allstate do not make `/sell XOM now` and `/sell XOM all` unclear."""
    return word not in ("now", "all") and symbol_or_none(word) in held


def _seller(books: list[tuple[Profile, Book]], symbol: str) -> tuple[Profile, Book]:
    holders = [(profile, book) for profile, book in books if book.managed_qty(symbol) > 0]
    if len(holders) == 1:
        return holders[0]
    if holders:
        choices = " or ".join(f"`/sell {symbol} {profile.name}`" for profile, _ in holders)
        raise BadInput(f"Nothing was sold: more than one profile holds {symbol}. Send {choices}.")
    if owner := next((profile for profile, book in books if book.owners_qty(symbol)), None):
        raise BadInput(
            f"Nothing was sold: those {symbol} are your own, and the desk leaves them alone. "
            f"Sell them at the broker, or hand them over with `{manage_line(owner.name, symbol)}` in control.md."
        )
    held = ", ".join(sorted({each for _, book in books for each in book.holdings})) or "nothing"
    raise BadInput(f"Nothing was sold: {symbol} is not held. The desk holds {held}.")
