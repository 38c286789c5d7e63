"""The `/sell` command, which records the owner's request to sell in control.md."""

from bot.adapters.clocks import SystemClock
from bot.app.commands.context import CommandContext
from bot.core.paths import CONTROL_PATH
from bot.publish.commands import WAKE_WORKFLOW, Reply
from bot.publish.sales import ProfileBooks, accept_sale


def sell(context: CommandContext) -> Reply:
    accounts = [ProfileBooks(profile, book, context.history(profile)) for profile, book in context.books()]
    sale = accept_sale(context.command, accounts, context.store.read(CONTROL_PATH), SystemClock().now())
    context.store.write(CONTROL_PATH, sale.control)
    # A Telegram command is read by a wake-up, which then sells. A GitHub comment has to start a wake-up.
    wakes = sale.is_open and context.number
    return Reply([sale.reply], starts=(WAKE_WORKFLOW, {"profile": sale.profile}) if wakes else None)
