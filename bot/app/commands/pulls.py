"""`/add`, which opens a pull request, and `/approve` and `/reject`, which settle one."""

from contextlib import suppress

from bot.adapters.files.edits import with_instrument
from bot.adapters.files.league import load_stocks
from bot.adapters.files.listings import SECTORS, sector_named
from bot.adapters.files.policy import INSTRUMENTS, load_universe
from bot.app.commands.context import OWN_BRANCHES, CommandContext
from bot.core.errors import BadInput
from bot.core.market import Instrument
from bot.core.notify import PullRequest
from bot.publish import commands
from bot.publish.commands import Reply


def add(context: CommandContext) -> Reply:
    symbol = context.symbol()
    if symbol in load_universe(context.root).instruments:
        return Reply([f"{symbol} is approved already."])
    new = _instrument(context, symbol)
    named = f"{new.name} ({symbol})" if new.name != symbol else symbol
    lines = [f"This lets the desk buy {named}, as a {new.kind} in {new.sector}."]
    if new.kind == "stock":
        lines.append("It is bought only once its next earnings date is in the calendar too.")
    content = with_instrument(context.root, new)
    return context.propose(f"add/{symbol}", INSTRUMENTS, content, f"Approve {symbol}", lines)


def _instrument(context: CommandContext, symbol: str) -> Instrument:
    """The sector is the owner's word, or else the league's. It is never guessed, since a limit rests on it."""
    words, listed = context.words()[1:], None
    with suppress(BadInput):  # A desk need not have a league.
        listed = load_stocks(context.root).get(symbol)
    sector = next(filter(None, (sector_named(" ".join(words[:count])) for count in (2, 1))), None)
    if symbol.endswith("-USD"):
        return Instrument(symbol, symbol, "Crypto", "crypto")
    if {"fund", "etf"} & set(map(str.lower, words)):
        return Instrument(symbol, symbol, sector or "Funds", "fund")
    if sector := sector or (listed.sector if listed else None):
        return Instrument(symbol, listed.name if listed else symbol, sector, "stock")
    raise BadInput(f"Name its sector, as in `/add {symbol} Energy`, or say `fund`. The sectors: {', '.join(SECTORS)}.")


def approve(context: CommandContext) -> Reply:
    context.require_plain()
    return commands.approve(context.require_github(), _pull(context), context.command.at)


def reject(context: CommandContext) -> Reply:
    return commands.reject(context.require_github(), _pull(context), context.command.author)


def _pull(context: CommandContext) -> PullRequest:
    """On GitHub, the one commented on. From Telegram, which shows no diff, only one that the bot itself opened."""
    github, name = context.require_github(), context.command.name
    if context.number:
        if not context.on_pull:
            raise BadInput(f"`/{name}` works on a pull request, and this is an issue.")
        return github.pull(context.number)
    waiting = [pull for pull in github.own_pulls() if pull.branch.startswith(OWN_BRANCHES)]
    numbers = [word for word in context.words() if word.isdecimal()][:1]
    if len(meant := [pull for pull in waiting if not numbers or [str(pull.number)] == numbers]) == 1:
        return meant[0]
    choices = " ".join(f"`/{name} {pull.number}` {pull.title}." for pull in waiting)
    raise BadInput(f"Which one? {choices}" if waiting else "No pull request of the desk's is waiting.")
