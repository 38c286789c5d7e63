"""`/halt`, `/resume` and `/ack`. What loosens a limit or the switch is only proposed."""

from contextlib import suppress
from pathlib import Path

from bot.adapters.clocks import SystemClock
from bot.adapters.stores.git import open_store
from bot.app.commands.context import OWN_BRANCHES, CommandContext
from bot.core.calendar import Calendar
from bot.core.control import Switch, parse_control, with_line, with_switch
from bot.core.errors import OutcomeUnknown, Rejected, Unavailable
from bot.core.events import ACCEPTABLE_ISSUES
from bot.core.paths import CONTROL_PATH
from bot.core.ports import Store
from bot.publish.commands import Command, Reply

MEANINGS = {
    "ACTIVE": "Buys, exits and stop repairs go on.",
    "RISK_OFF": "Nothing more is bought. Exits and stop repairs go on.",
    "PAUSED": "No order is sent or cancelled. Stops that rest at the broker stay, but none is repaired.",
}


def tighten(store: Store, *, pause: bool) -> Switch:
    """A desk that is PAUSED stays so."""
    content = store.read(CONTROL_PATH)
    switch: Switch = "PAUSED" if pause or parse_control(content).switch == "PAUSED" else "RISK_OFF"
    store.write(CONTROL_PATH, with_switch(content, switch))
    return switch


def halt_desk(root: Path, *, pause: bool) -> Switch:
    store = open_store(root, SystemClock(), [CONTROL_PATH])
    store.refresh()
    switch = tighten(store, pause=pause)
    store.commit(f"Set the switch to {switch}")
    return switch


def asks_for_pause(command: Command) -> bool:
    return "pause" in (command.name, *(word.lower() for word in command.words[:1]))


def halt(context: CommandContext) -> Reply:
    if (github := context.github) and context.control().switch != "ACTIVE":
        # An `/approve` of an earlier `/resume` may still be waiting on Telegram, and must not undo this halt.
        with suppress(Unavailable, Rejected, OutcomeUnknown):
            if (pull := github.pull_from(f"{OWN_BRANCHES}resume")) and pull.open:
                github.close_pull(pull.number)
    switch = tighten(context.store, pause=asks_for_pause(context.command))
    return Reply([(f"The desk is {switch}", MEANINGS[switch]), "To go on, send `/resume`."])


def resume(context: CommandContext) -> Reply:
    control = context.control()
    switch = "RISK_OFF" if [word.lower() for word in context.words()[:1]] == ["exits"] else "ACTIVE"
    if control.switch in (switch, "ACTIVE"):
        return Reply([f"The desk is {control.switch} already. {MEANINGS[control.switch]}"])
    content = with_switch(context.store.read(CONTROL_PATH), switch).decode()
    lines = [f"This sets the switch from {control.switch} to {switch}. {MEANINGS[switch]}"]
    return context.propose("resume", CONTROL_PATH, content, f"Set the switch to {switch}", lines)


def ack(context: CommandContext) -> Reply:
    """An alert that was raised after the command was written cannot be the one that was meant."""
    context.require_plain()
    control, command = context.control(), context.command
    waiting = [
        (profile, alert)
        for profile, book in context.books()
        for alert in book.alerts.values()
        if alert.code in {*ACCEPTABLE_ISSUES, "DRAWDOWN_BREAKER"}
        and not (alert.accepted or control.accepts(profile.name, alert.id))
    ]
    numbers = {number for word in context.words() if (number := word.rpartition("-")[2]).isdecimal()}
    meant = [
        (profile, alert)
        for profile, alert in waiting
        if alert.since <= command.at and (not numbers or alert.id.rpartition("-")[2] in numbers)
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
    context.add_line(f"ACK: {profile.name} {alert.id}")
    return Reply([(f"Accepted for {profile.name}", alert.text), "Its next run takes the broker's side."])
