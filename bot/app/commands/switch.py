"""`/halt`, `/resume` and `/ack`. A change that loosens a limit or the switch only opens a pull request."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

from bot.adapters.clocks import SystemClock
from bot.adapters.stores.git import open_store
from bot.app.commands.context import CommandContext
from bot.core.calendar import Calendar
from bot.core.control import Switch, parse_control, with_line, with_switch
from bot.core.errors import BadInput, OutcomeUnknown, Rejected, Unavailable
from bot.core.events import ACCEPTABLE_ISSUES
from bot.core.paths import CONTROL_PATH, SWITCH_PATHS
from bot.core.ports import Store
from bot.core.switch import is_halted_after, record_halt
from bot.publish.commands import Command, Reply
from bot.publish.proposals import OWN_BRANCHES, is_asked_after

RESUME_BRANCH = f"{OWN_BRANCHES}resume"
MEANINGS = {
    "ACTIVE": "Buys, exits and stop repairs go on.",
    "RISK_OFF": "Nothing more is bought. Exits and stop repairs go on.",
    "PAUSED": "No order is sent or cancelled. Stops that rest at the broker stay, but none is repaired.",
}


def tighten(store: Store, at: datetime, *, pause: bool) -> Switch:
    """Sets the switch to RISK_OFF, or to PAUSED on request. A desk that is already PAUSED stays PAUSED."""
    content = store.read(CONTROL_PATH)
    switch: Switch = "PAUSED" if pause or parse_control(content).switch == "PAUSED" else "RISK_OFF"
    store.write(CONTROL_PATH, with_switch(content, switch))
    record_halt(store, at)
    return switch


def halt_desk(root: Path, at: datetime | None = None, *, pause: bool) -> Switch:
    store = open_store(root, SystemClock(), SWITCH_PATHS)
    store.refresh()
    switch = tighten(store, at or SystemClock().now(), pause=pause)
    store.commit(f"Set the switch to {switch}")
    return switch


def asks_for_pause(command: Command) -> bool:
    return "pause" in (command.name, *(word.lower() for word in command.words[:1]))


def halt(context: CommandContext) -> Reply:
    if _settle_resume(context):
        switch = context.control().switch
        return Reply([f"Nothing was changed: your later `/resume` stands, and the desk is {switch}."])
    switch = tighten(context.store, context.command.at, pause=asks_for_pause(context.command))
    return Reply([(f"The desk is {switch}", MEANINGS[switch]), "To go on, send `/resume`."])


def _settle_resume(context: CommandContext) -> bool:
    """Whether the owner sent `/resume` after this halt and has merged it. If GitHub cannot say, the halt stands.

    An open pull request from an earlier `/resume` is closed, since this halt overrides it.
    """
    with suppress(Unavailable, Rejected, OutcomeUnknown):
        if (github := context.github) and (pull := github.pull_from(RESUME_BRANCH)):
            if is_asked_after(pull, context.command.at):
                return pull.merged_at is not None
            if pull.open:
                github.close_pull(pull.number)
    return False


def require_no_later_halt(context: CommandContext) -> None:
    if is_halted_after(context.store, context.command.at):
        raise BadInput(f"Nothing was done: your later halt stands, and the desk is {context.control().switch}.")


def resume(context: CommandContext) -> Reply:
    form = "The switch is the whole desk's. Send `/resume`, or `/resume exits` to allow only sales and stops."
    switch = "RISK_OFF" if context.only_word("exits", form, takes_profile=False) else "ACTIVE"
    control = context.control()
    if control.switch in (switch, "ACTIVE"):
        return Reply([f"The desk is {control.switch} already. {MEANINGS[control.switch]}"])
    require_no_later_halt(context)
    content = with_switch(context.store.read(CONTROL_PATH), switch).decode()
    lines = [f"This sets the switch from {control.switch} to {switch}. {MEANINGS[switch]}"]
    return context.propose("resume", CONTROL_PATH, content, f"Set the switch to {switch}", lines)


def ack(context: CommandContext) -> Reply:
    """Accepts one alert. Alerts raised after the command was sent are left out, as the owner had not seen them."""
    named = context.only_word(r"([\w.-]+-)?\d+", "Send `/ack`, or `/ack 41` with the alert's number.")
    control, command = context.control(), context.command
    waiting = [
        (profile, alert)
        for profile, book in context.books()
        for alert in book.alerts.values()
        if alert.code in {*ACCEPTABLE_ISSUES, "DRAWDOWN_BREAKER"}
        and not (alert.accepted or control.accepts(profile.name, alert.id))
    ]
    meant = [
        (profile, alert)
        for profile, alert in waiting
        if alert.since <= command.at and (not named or f"-{alert.id}".endswith(f"-{named.upper()}"))
    ]
    if len(meant) != 1:
        choices = [f"`/ack {each.name} {alert.id.rpartition('-')[2]}` {alert.text}" for each, alert in waiting]
        return Reply(["Which one?", *choices] if choices else ["No alert is waiting to be accepted."])
    profile, alert = meant[0]
    if alert.code == "DRAWDOWN_BREAKER":
        day = Calendar(profile.market).day_of(command.at)
        content = with_line(context.store.read(CONTROL_PATH), f"RESET_HIGH_WATER: {profile.name} {day}").decode()
        lines = [f"This measures the drawdown of {profile.name} from {day}, so that it can buy again."]
        return context.propose(f"reset/{profile.name}", CONTROL_PATH, content, f"{profile.name}: reset the high", lines)
    context.store.write(CONTROL_PATH, with_line(context.store.read(CONTROL_PATH), f"ACK: {profile.name} {alert.id}"))
    return Reply([(f"Accepted for {profile.name}", alert.text), "Its next run takes the broker's side."])
