"""`/status`, `/why` and `/ask`, which change nothing."""

from bot.adapters.files.policy import load_universe
from bot.app.commands.context import CommandContext
from bot.app.commands.switch import MEANINGS
from bot.app.records import ProfileStatus, open_desk
from bot.core.calendar import Calendar
from bot.core.control import Control
from bot.core.errors import BullpenError
from bot.core.money import plain
from bot.core.switch import control_in_force
from bot.core.text import dollars
from bot.publish.commands import Reply
from bot.reports.rebalances import strategy_held, strategy_words
from bot.reports.timeline import STOPS_OFF
from bot.reports.why import Explainer, holding_words

ASK_WORKFLOW = "ask.yml"
Lines = list[str | tuple[str, str]]


def status(context: CommandContext) -> Reply:
    profiles = context.profiles()
    control = control_in_force(context.store, *(profile.name for profile in profiles))
    lines: Lines = [(f"The desk is {control.switch}", MEANINGS[control.switch]), *map(str, control.problems)]
    for name in (profile.name for profile in profiles if profile.file.enabled or context.history(profile).months()):
        try:
            lines += ["", *_profile_lines(open_desk(context.root).status(name).profiles[name], control)]
        except BullpenError as error:
            lines += ["", (name, str(error))]
    return Reply(lines)


def _profile_lines(found: ProfileStatus, control: Control) -> Lines:
    name, book, trades = found.profile.name, found.book, found.trade_book
    failure = f"The last run failed: {found.outage.causes[0]}" if found.outage else ""
    if not book.opening:
        return [(name, failure or "It has not run yet.")]
    when = f" {trades.when_priced()}" if trades else ""
    waiting = [each for each in control.sales if each.profile == name and each.id not in book.requests]
    return [
        (name, f"Equity {dollars(found.equity)}{when}. Cash {dollars(book.cash)}."),
        *filter(None, [strategy_words(book), "" if book.has_stops else STOPS_OFF]),
        *((symbol, holding_words(trades, symbol)) for symbol in sorted(book.holdings) if trades),
        *(f"Waiting to sell {plain(each.qty) if each.qty else 'all'} {each.symbol}." for each in waiting),
        *(f"⚠️ {alert.text}" for alert in book.alerts.values() if not alert.accepted),
        *([f"⚠️ {failure}"] if failure else []),
    ]


def why(context: CommandContext) -> Reply:
    books = [(profile, context.history(profile).recent().book) for profile in context.profiles()]
    known = {symbol for _, book in books for symbol in (*book.holdings, *book.researched_on, *book.weights)}
    symbol, lines = context.symbol(known), Lines()
    for profile, book in books:
        if found := Explainer(context.history(profile), book, Calendar(profile.market), profile).on_symbol(symbol):
            lines += ["", (f"{symbol} in {profile.name}", ""), *found]
    if lines:
        return Reply(lines[1:])
    if symbol in load_universe(context.root).instruments:
        only_portfolios = all(strategy_held(book) for _, book in books if book.opening) and known
        never = "has no weight, and was never traded" if only_portfolios else "has never made the day's shortlist"
        return Reply([f"{symbol} {never}. To hear the debate on it, send `/ask {symbol}`."])
    return Reply([f"{symbol} is not an approved symbol. Send `/ask {symbol}` for a view, or `/add {symbol}`."])


def ask(context: CommandContext) -> Reply:
    """Starts the research in a separate workflow, so that a slow debate cannot delay the wake-up's exit orders."""
    symbol = context.symbol(load_universe(context.root).instruments)
    context.require_github()
    inputs = {"symbol": symbol, "issue": str(context.number or "")}
    return Reply([f"Researching {symbol}. The answer comes here in some minutes."], starts=(ASK_WORKFLOW, inputs))
