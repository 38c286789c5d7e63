"""`/add`, which opens a pull request, and `/approve` and `/reject`, which merge or close one."""

from contextlib import suppress
from dataclasses import replace

from bot.adapters.files.edits import with_instrument
from bot.adapters.files.league import load_stocks
from bot.adapters.files.listings import SECTORS, implied_kind, sector_named, symbol_or_none
from bot.adapters.files.policy import INSTRUMENTS, load_universe
from bot.app.commands.context import FUND_WORDS, CommandContext
from bot.app.commands.switch import RESUME_BRANCH, require_no_later_halt
from bot.core.errors import BadInput
from bot.core.market import Instrument
from bot.core.notify import GitHub, PullRequest
from bot.core.paths import CONTROL_PATH
from bot.publish import proposals
from bot.publish.commands import Command, Reply
from bot.publish.proposals import OWN_BRANCHES, is_asked_after
from bot.publish.pull_requests import submitted_file

_ADD, _RESET = f"{OWN_BRANCHES}add/", f"{OWN_BRANCHES}reset/"
_ADD_FORM = f"Send `/add {{0}} Energy` with its sector, or `/add {{0}} fund`. The sectors: {', '.join(SECTORS)}."


def add(context: CommandContext) -> Reply:
    symbol, sector, is_fund = _read_addition(context.command)
    if symbol in load_universe(context.root).instruments:
        return Reply([f"{symbol} is approved already."])
    new = _instrument(context, symbol, sector, is_fund)
    named = f"{new.name} ({symbol})" if new.name != symbol else symbol
    lines = [f"This lets the desk buy {named}, as a {new.kind} in {new.sector}."]
    if new.kind == "stock":
        lines.append("It is bought only once its next earnings date is in the calendar too.")
    content = with_instrument(context.root, new)
    return context.propose(f"add/{symbol}", INSTRUMENTS, content, f"Approve {symbol}", lines)


def _read_addition(command: Command) -> tuple[str, str | None, bool]:
    """Parses `/add` into the symbol, its sector if one is named, and whether the owner called it a fund."""
    words = command.exact_words
    if words[1:] and words[0].lower() in FUND_WORDS:
        words = [*words[1:], words[0]]
    if not words or not (symbol := symbol_or_none(words[0])):
        raise BadInput(f"Name a symbol. {_ADD_FORM.format('XOM')}")
    is_fund = any(word.lower() in FUND_WORDS for word in words[1:])
    known = ("as", "a", "an", "in", *(FUND_WORDS if is_fund else [implied_kind(symbol)]))
    rest = [word for word in words[1:] if word.lower() not in known]
    sector = sector_named(" ".join(rest)) if all(word.replace("-", "").isalpha() for word in rest) else None
    if rest and not sector:
        raise command.not_understood(rest, _ADD_FORM.format(symbol))
    return symbol, sector, is_fund


def _instrument(context: CommandContext, symbol: str, sector: str | None, is_fund: bool) -> Instrument:
    """The sector comes from the command or from league.csv. It is never guessed, since the sector limit uses it."""
    listed = None
    with suppress(BadInput):  # A desk need not have a league.
        listed = load_stocks(context.root).get(symbol)
    if implied_kind(symbol) == "crypto":
        return Instrument(symbol, symbol, "Crypto", "crypto")
    if is_fund:
        return Instrument(symbol, symbol, sector or "Funds", "fund")
    if sector := sector or (listed.sector if listed else None):
        return Instrument(symbol, listed.name if listed else symbol, sector, "stock")
    raise BadInput(f"Name its sector. {_ADD_FORM.format(symbol)}")


def approve(context: CommandContext) -> Reply:
    pull, path = _pull_to_settle(context), ""
    if pull.open and pull.branch == RESUME_BRANCH:
        require_no_later_halt(context)
    elif pull.branch.startswith(_RESET):
        path = CONTROL_PATH
    elif pull.open and pull.branch.startswith(_ADD):
        path, symbol = INSTRUMENTS, pull.branch.removeprefix(_ADD)
        if symbol in load_universe(context.root).instruments:
            return Reply([f"Not merged. {symbol} is approved already, so send `/reject {pull.number}`."])
    return proposals.approve(context.require_github(), pull, context.command.at, path)


def reject(context: CommandContext) -> Reply:
    return proposals.reject(context.require_github(), _pull_to_settle(context), context.command.author)


def _pull_to_settle(context: CommandContext) -> PullRequest:
    """The pull request to merge or close. Raises BadInput if a later command of the owner's contradicts this one."""
    pull = _pull(context)
    if is_asked_after(pull, context.command.at):
        raise BadInput(f"Nothing was done: your later request stands. {pull.title}.")
    for command in context.later:
        if {command.name, context.command.name} == {"approve", "reject"}:
            try:
                is_same = _pull(replace(context, command=command)).number == pull.number
            except BadInput:
                continue
            if is_same:
                raise BadInput(f"Nothing was done: your later `/{command.name}` stands.")
    return pull


def _pull(context: CommandContext) -> PullRequest:
    """Finds the pull request that is meant. Telegram shows no diff, so there only the bot's own can be chosen."""
    github, name = context.require_github(), context.command.name
    number, profiles = _named(context)
    if not context.number:
        # Pull requests closed since the message was sent are included, so that it cannot hit a different one.
        pulls = [pull for pull in github.own_pulls(context.command.at) if pull.branch.startswith(OWN_BRANCHES)]
    elif context.on_pull:
        pulls = [github.pull(context.number)]
    else:
        raise BadInput(f"`/{name}` works on a pull request, and this is an issue.")
    meant = [pull for pull in pulls if number in ("", str(pull.number)) and _is_plan_of(github, pull, profiles)]
    if len(meant) == 1:
        return meant[0]
    if context.number:
        raise BadInput(f"Nothing was done: you named another pull request or plan. For this one, send `/{name}`.")
    missing = f"No plan of {' or '.join(profiles)} is waiting. " if profiles and not meant else ""
    choices = " ".join(f"`/{name} {pull.number}` {pull.title}." for pull in pulls if pull.open)
    raise BadInput(f"{missing}Which one? {choices}" if choices else "No pull request of the desk's is waiting.")


def _named(context: CommandContext) -> tuple[str, list[str]]:
    """The pull request number and the profiles in the command. Only `/reject` may have more words, as its reason."""
    form = "Send `/approve` alone, or with a pull request's number or a profile's name. It takes no condition."
    try:
        return context.only_word(r"\d+", form), context.named_profiles()
    except BadInput:
        if context.command.name == "approve":
            raise
    if context.number:
        return "", []
    return next((word for word in context.words() if word.isdecimal()), ""), context.named_profiles()


def _is_plan_of(github: GitHub, pull: PullRequest, profiles: list[str]) -> bool:
    """Whether the pull request holds a plan of one of these profiles. Always true if `profiles` is empty."""
    if not profiles:
        return True
    found = {submitted_file(file.path) for file in github.pull_files(pull.number)}
    return any((profile, "plans") in found for profile in profiles)
