"""`/watch` and `/unwatch`. The watch list affects no limit and no order, so they need no pull request."""

from bot.adapters.files.listings import symbol_or_none
from bot.adapters.files.watchlist import load_watchlist, with_watched, without_watched
from bot.app.commands.context import CommandContext
from bot.core.errors import BadInput
from bot.core.paths import WATCHLIST_PATH
from bot.core.watchlist import MOST_WATCHED
from bot.publish.commands import Command, Reply


def watch(context: CommandContext) -> Reply:
    watched = load_watchlist(context.root)
    if (symbol := _only_symbol(context.command, watched)) in watched:
        return Reply([f"{symbol} is watched already."])
    if len(watched) == MOST_WATCHED:
        raise BadInput(f"Nothing was done: the list is full, at {MOST_WATCHED}. Send `/unwatch` with one of them.")
    context.store.write(WATCHLIST_PATH, with_watched(context.root, symbol).encode())
    return Reply([f"{symbol} is in the next morning report. Nothing is traded.", _listed([*watched, symbol])])


def unwatch(context: CommandContext) -> Reply:
    watched = load_watchlist(context.root)
    if (symbol := _only_symbol(context.command, watched)) not in watched:
        return Reply([f"{symbol} is not watched.", _listed(watched)])
    context.store.write(WATCHLIST_PATH, without_watched(context.root, symbol).encode())
    watched.remove(symbol)
    return Reply([f"{symbol} is no longer watched. Its calls so far stay in the score.", _listed(watched)])


def _only_symbol(command: Command, watched: list[str]) -> str:
    """The command's single symbol. Almost any word could be a ticker, so `/watch XOM if it falls` is refused."""
    form = f"Send one symbol alone, as in `/{command.name} XOM`."
    if not (words := command.exact_words):
        raise BadInput(f"{form}\n{_listed(watched)}")
    if not (symbol := symbol_or_none(words[0])):
        raise command.not_understood(words, form)
    if rest := [word for word in words[1:] if word != "now"]:
        raise command.not_understood(rest, form)
    return symbol


def _listed(symbols: list[str]) -> str:
    return f"Watching: {', '.join(symbols)}." if symbols else "The watch list is empty."
