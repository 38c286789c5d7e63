"""Interprets `/sell`. The command only adds a SELL line to control.md, which the gateway carries out once."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

from msgspec import Struct

from bot.core.calendar import Calendar
from bot.core.control import REQUEST_LIFE, SaleRequest, manage_line, parse_control, read_sale, with_line
from bot.core.errors import BadInput
from bot.core.market import canonical_symbol
from bot.core.money import plain
from bot.core.policy import Profile
from bot.ledger.book import Book
from bot.ledger.history import History
from bot.ledger.requests import held_since
from bot.publish.commands import Command

_AMOUNT = re.compile(r"\d{1,9}(\.\d{1,9})?", re.ASCII)
_FILLERS = ("of", "my", "the", "share", "shares", "now", "all")
_FORM = "Send `/sell {0}` for all of it, or `/sell {0} 10` for ten shares. A sale takes no price, time or condition."


class ProfileBooks(Struct, frozen=True):
    profile: Profile
    book: Book
    history: History


class AcceptedSale(Struct, frozen=True):
    control: bytes  # The new content of control.md, with the SELL line added.
    profile: str
    is_open: bool  # Whether the profile's market is open now.
    reply: str


def accept_sale(
    command: Command, accounts: Sequence[ProfileBooks], content: bytes | None, now: datetime
) -> AcceptedSale:
    """Checks a `/sell` against the named profiles' `accounts`, or all. Raises BadInput with the reply if refused."""
    control = parse_control(content)
    held = {symbol for account in accounts for symbol in account.book.holdings}
    symbol, qty = _symbol_and_qty(command, held, [account.profile.name for account in accounts])
    account = _seller(accounts, symbol)
    name, book, calendar = account.profile.name, account.book, Calendar(account.profile.market)
    if control.switch == "PAUSED":
        raise BadInput(
            "Nothing was sold: the desk is PAUSED, so it sends no order. "
            "Send `/resume exits` to allow sales without buys, and then ask again."
        )
    at = command.at.astimezone(calendar.zone)
    request = SaleRequest(name, symbol, qty, at.date(), f"{at:%H:%M:%S}")
    ours = [each for each in control.sales if each.profile == name]
    _require_latest(request, [*ours, *filter(None, map(read_sale, book.requests))], book)
    managed = book.managed_qty(symbol)
    meant = held_since(book, account.history.since(command.at), request, request.asked_by(calendar))
    if not meant:
        raise BadInput(f"Nothing was sold: those {symbol} were bought after you wrote. Send it again if you mean them.")
    if qty is not None and not (0 < qty <= managed and (qty == managed or not qty % account.profile.market.qty_step)):
        raise BadInput(
            f"Nothing was sold: the desk manages {plain(managed)} {symbol}. Ask for all, or for whole shares."
        )
    # Expired SELL lines are removed, and so is a waiting one for the same symbol, so that asking twice sells once.
    replaced = [each for each in ours if each.symbol == symbol and each.id not in (request.id, *book.requests)]
    spent = [each for each in ours if each.id == request.id or each.day + REQUEST_LIFE < at.date()]
    is_open, selling = calendar.open_session(now) is not None, min(qty or meant, meant)
    when = "at its next run" if is_open else "at its first run after the market opens"
    lines = [f"{name} will sell {plain(selling)} {symbol} at the market price, {when}."]
    if selling < managed:
        lines.append(f"The other {plain(managed - selling)} stay under a stop.")
    if selling < (qty or managed):
        lines.append("They were bought after you wrote.")
    if owners := book.owners_qty(symbol):
        lines.append(f"Your own {plain(owners)} are left alone.")
    if replaced:
        lines.append("This replaces your earlier request, unless a run has begun on that.")
    content = with_line(content, f"SELL: {request.id}", [each.line for each in (*replaced, *spent)])
    return AcceptedSale(content, name, is_open, " ".join(lines))


def _require_latest(request: SaleRequest, others: Sequence[SaleRequest], book: Book) -> None:
    """Refuses a sale that is done or superseded. A Telegram message can be read after a later GitHub comment."""
    if request.id in book.requests:
        raise BadInput("That sale is done already.")
    for other in others:
        if other.symbol == request.symbol and other.written > request.written:
            amount = plain(other.qty) if other.qty else "all"
            raise BadInput(f"Nothing was changed: your later request, to sell {amount} {other.symbol}, stands.")


def _symbol_and_qty(command: Command, held: Collection[str], profiles: Sequence[str]) -> tuple[str, Decimal | None]:
    """Parses `/sell`. Besides filler words, it may have one symbol, one amount and one profile, and nothing else."""
    words = command.exact_words
    if len(profiles) == 1:
        words = [word for word in words if word.lower() != profiles[0]]
    # "now" and "all" are filler words, unless written in capitals while the stock NOW or ALL is held.
    fillers = [word for word in words if word.lower() in _FILLERS and word not in held]
    amounts = [word for word in words if _AMOUNT.fullmatch(word)]
    rest = [word for word in words if word not in (*fillers, *amounts)]
    if not rest:
        raise BadInput(f"Name what to sell. {_FORM.format('XOM')} Write a symbol such as ALL or NOW in capitals.")
    symbols = {word: _symbol(word, held) for word in rest}
    named = next((word for word in rest if symbols[word] in held), rest[0])
    rest.remove(named)
    symbol, is_all = symbols[named], "all" in map(str.lower, fillers)
    unclear = [*rest, *amounts[0 if is_all else 1 :]]
    if unclear or not symbol:
        example = next((word for word in map(str.upper, (named, *command.words)) if word in held), "XOM")
        raise command.not_understood(unclear or [named], _FORM.format(example))
    return symbol, Decimal(amounts[0]) if amounts else None


def _symbol(word: str, held: Collection[str]) -> str | None:
    """The word as a ticker, or None. A held symbol may be written without its dot, so BRKB means BRK.B."""
    spellings = {symbol.replace(".", ""): symbol for symbol in held}
    with suppress(ValueError):
        symbol = canonical_symbol(word)
        return symbol if symbol in held else spellings.get(symbol, symbol)
    return None


def _seller(accounts: Sequence[ProfileBooks], symbol: str) -> ProfileBooks:
    holders = [account for account in accounts if account.book.managed_qty(symbol) > 0]
    if len(holders) == 1:
        return holders[0]
    if holders:
        choices = " or ".join(f"`/sell {symbol} {account.profile.name}`" for account in holders)
        raise BadInput(f"Nothing was sold: more than one profile holds {symbol}. Send {choices}.")
    if owner := next((account.profile for account in accounts if account.book.owners_qty(symbol)), None):
        raise BadInput(
            f"Nothing was sold: those {symbol} are your own, and the desk leaves them alone. "
            f"Sell them at the broker, or hand them over with `{manage_line(owner.name, symbol)}` in control.md."
        )
    held = ", ".join(sorted({each for account in accounts for each in account.book.holdings})) or "nothing"
    raise BadInput(f"Nothing was sold: {symbol} is not held. The desk holds {held}.")
