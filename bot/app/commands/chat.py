"""Reads the owner's commands on Telegram. Each wake-up does so before its first order, and again after research.

Telegram redelivers a message until it is acknowledged, which is done last. A message's id is committed with its
command's effect, so after a crash the command is not repeated, and only its reply remains to be sent.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from bot.adapters.clocks import SystemClock
from bot.adapters.github import github_from
from bot.adapters.secrets import BadSecrets
from bot.adapters.stores.folder import read_file
from bot.adapters.stores.git import open_store
from bot.adapters.stores.git_objects import Repository
from bot.adapters.telegram import PAGE, Telegram, telegram_from
from bot.app.commands.chat_state import chat_state, set_chat_state
from bot.core.errors import BullpenError, OutcomeUnknown, Rejected, Unavailable
from bot.core.notify import ChatMessage, ChatState
from bot.core.paths import INBOX_PATH, SWITCH_PATHS, WATCHLIST_PATH
from bot.core.ports import Clock
from bot.core.stored import indented
from bot.publish.commands import Command, Reply, parse_command, start_workflow
from bot.publish.inbox import Inbox, read_inbox
from bot.publish.messages import send_messages
from bot.reports.telegram import render_reply

if TYPE_CHECKING:
    from bot.app.commands.context import CommandContext

MOST_PAGES = 30  # Anyone can write to a bot, so the owner's message may be many pages down the queue.
STALE = timedelta(hours=12)
LEASE_MINUTES = 2
RETRY_AFTER_S = 2.0  # Telegram is retried only once, since the run's exit orders wait for it.

Heard = Sequence[tuple[ChatMessage, Command]]


@dataclass
class ChatResult:
    obeyed: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # Why a command that was read could not be committed.


def listen(root: Path) -> ChatResult:
    """Carries out the waiting commands. With none waiting, it makes one request and does not contact git's remote."""
    clock, result = SystemClock(), ChatResult()
    try:
        if telegram := telegram_from(clock):
            try:
                _read_chat(root, telegram, clock, result)
            except (Unavailable, OutcomeUnknown):
                clock.sleep(RETRY_AFTER_S)
                _read_chat(root, telegram, clock, result)
        set_chat_state(root, ChatState.READ)
    except (Unavailable, OutcomeUnknown) as error:
        result.warnings.append(f"The run goes on without reading Telegram: {str(error).rstrip('.')}.")
        if chat_state(root) is not ChatState.HALT_UNSTORED:
            set_chat_state(root, ChatState.UNREAD)
    except (BadSecrets, Rejected) as error:  # Retrying cannot fix a bad token, so it does not block buys.
        result.warnings.append(f"Commands on Telegram are not heard. {error}")
    except BullpenError as error:
        result.failures.append(f"Commands on Telegram wait for the next wake-up: {str(error).rstrip('.')}.")
    return result


def _read_chat(root: Path, telegram: Telegram, clock: Clock, result: ChatResult) -> None:
    update_ids, messages = telegram.waiting()
    for _ in range(MOST_PAGES):
        parsed = [(each, parse_command(each.text, each.author, each.at)) for each in messages]
        heard = [(each, command) for each, command in parsed if command and telegram.is_me(command.addressee)]
        if heard or _committed_inbox(root).replies.messages:
            edited = {each.id for each in messages if each.is_edit}
            _obey_all(root, telegram, clock, heard, edited, result)
        if not update_ids:
            return
        was_full = len(update_ids) == PAGE
        try:
            update_ids, messages = telegram.waiting(after=update_ids[-1])
        except (Unavailable, OutcomeUnknown):
            if was_full:
                raise
            return  # Only the acknowledgement failed. The inbox's ids keep redelivered commands from running twice.
    raise Unavailable(f"over {MOST_PAGES * PAGE:,} messages were waiting")


def _committed_inbox(root: Path) -> Inbox:
    """Reads the inbox from git's HEAD, since a command whose push failed had no effect and must run again."""
    if not (root / ".git").exists():
        return read_inbox(read_file(root / INBOX_PATH))
    return read_inbox(Repository(root).blob("HEAD", INBOX_PATH))


def _obey_all(root: Path, telegram: Telegram, clock: Clock, heard: Heard, edited: set[int], result: ChatResult) -> None:
    from bot.app.commands.context import CommandContext
    from bot.app.commands.switch import asks_for_pause, halt_desk
    from bot.app.commands.table import name_of

    def unstored_halts() -> list[Command]:
        known = _committed_inbox(root).heard
        halts = [(each, command) for each, command in heard if name_of(command) == "halt"]
        return [command for each, command in halts if not (each.update_id in known or _why_not(each, command, clock))]

    if unstored_halts():  # Flag the halt first, so that this run buys nothing even if git hangs below.
        set_chat_state(root, ChatState.HALT_UNSTORED)
    store = open_store(root, clock, [*SWITCH_PATHS, WATCHLIST_PATH, INBOX_PATH])
    try:
        with store.lease("telegram", LEASE_MINUTES):
            inbox = _committed_inbox(root)
            for index, (message, command) in enumerate(heard):
                if message.update_id not in inbox.heard:
                    later = [word for each, word in heard[index + 1 :] if not _why_not(each, word, clock, edited)]
                    context = CommandContext(root, store, github_from(), command, later=later)
                    _obey_one(context, clock, inbox, message, _why_not(message, command, clock, edited))
                    result.obeyed.append(f"/{command.name}")
            try:
                list(send_messages(inbox.replies, telegram, "", clock))
            except (Rejected, Unavailable, OutcomeUnknown) as error:
                result.warnings.append(f"A reply waits for the next wake-up: {str(error).rstrip('.')}.")
            store.write(INBOX_PATH, indented(inbox))
            store.commit_and_release("Reply on Telegram")
    except BullpenError:
        for command in unstored_halts():  # A halt is safe to commit without the lease, so it is still tried.
            with suppress(BullpenError):
                halt_desk(root, command.at, pause=asks_for_pause(command))
                set_chat_state(root, ChatState.READ)
        raise


def _obey_one(context: "CommandContext", clock: Clock, inbox: Inbox, message: ChatMessage, why_not: str) -> None:
    from bot.app.commands.table import obey

    store, github, command = context.store, context.github, context.command
    if why_not:
        reply = Reply([f"`/{command.name}` was not done: {why_not}. Send it again if you mean it."])
    else:
        reply = obey(context)
    inbox.note(message.update_id, clock.now())
    inbox.replies.enqueue(render_reply(reply.lines, reply.url))
    store.write(INBOX_PATH, indented(inbox))
    store.commit(f"Take /{command.name} from Telegram")
    inbox.replies.enqueue(render_reply(start_workflow(github, reply)))


def _why_not(message: ChatMessage, command: Command, clock: Clock, edited: Collection[int] = ()) -> str:
    from bot.app.commands.table import ACTIONS, name_of

    if message.is_forwarded or message.is_edit:
        return f"the message was {'forwarded' if message.is_forwarded else 'edited'}"
    if (action := ACTIONS.get(name_of(command))) and action.goes_stale:
        if message.id in edited:
            return "you have edited the message since"
        if (age := clock.now() - message.at) > STALE:
            return f"it waited {age // timedelta(hours=1)} hours for a wake-up"
    return ""
