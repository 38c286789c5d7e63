"""The table of the owner's commands. A command can make a commit, a pull request or a workflow run, but no order."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from bot.app.commands import pulls, questions, selling, switch, watching
from bot.app.commands.context import CommandContext
from bot.core.errors import BadInput, BullpenError, OutcomeUnknown, Rejected, Unavailable
from bot.core.text import close_match
from bot.publish.commands import Command, Reply
from bot.reports.telegram import WHEN_HEARD

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Action:
    run: Callable[[CommandContext], Reply]
    usage: str
    meaning: str
    goes_stale: bool = False  # If true, the command is refused when it has waited too long on Telegram.


def _help(context: CommandContext) -> Reply:
    return Reply([*(f"`{each.usage}` {each.meaning}" for each in ACTIONS.values()), "", WHEN_HEARD])


ACTIONS = {
    "status": Action(questions.status, "/status", "The switch, the holdings and any alerts."),
    "halt": Action(switch.halt, "/halt", "Stop buying. `/halt pause` stops every order, even a stop."),
    "resume": Action(switch.resume, "/resume", "Propose to buy again. `/resume exits` allows only sales and stops."),
    "sell": Action(selling.sell, "/sell XOM", "Sell it all, or ten with `/sell XOM 10`.", goes_stale=True),
    "why": Action(questions.why, "/why XOM", "Why it was bought, sold or passed over."),
    "ask": Action(questions.ask, "/ask XOM", "Have any stock debated. Nothing is traded."),
    "watch": Action(watching.watch, "/watch XOM", "Put it in the morning report."),
    "unwatch": Action(watching.unwatch, "/unwatch XOM", "Take it out."),
    "add": Action(pulls.add, "/add XOM", "Propose to approve a symbol."),
    "ack": Action(switch.ack, "/ack", "Accept what an alert reports.", goes_stale=True),
    "approve": Action(pulls.approve, "/approve", "Merge a waiting plan or proposal.", goes_stale=True),
    "reject": Action(pulls.reject, "/reject", "Close it.", goes_stale=True),
    "help": Action(_help, "/help", "This list."),
}
_OTHER_NAMES = {"stop": "halt", "pause": "halt", "start": "help"}


def name_of(command: Command) -> str:
    return _OTHER_NAMES.get(command.name, command.name)


def obey(context: CommandContext) -> Reply:
    """Every command gets a reply, even one that is unknown or cannot be done."""
    name = name_of(context.command)
    if name not in ACTIONS:
        guess = f" Did you mean `/{meant}`?" if (meant := close_match(name, ACTIONS)) else ""
        return Reply([f"Nothing was done: there is no `/{name}`.{guess} `/help` lists the commands."])
    try:
        return ACTIONS[name].run(context)
    except BadInput as error:
        return Reply(str(error).splitlines())
    except (Rejected, Unavailable, OutcomeUnknown) as error:
        return Reply([f"⚠️ `/{name}` failed. {str(error).rstrip('.')}."])
    except BullpenError:
        raise
    except Exception as error:  # A crashing command would be redelivered forever, and block any later `/halt`.
        log.exception("/%s crashed", name)
        return Reply([f"⚠️ `/{name}` failed: Bullpen crashed with {type(error).__name__}. See the run's log."])
