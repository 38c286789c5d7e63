"""One run of a profile: the wake-up and then the publish step, or a single step of it."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Literal

from bot.adapters import telegram
from bot.adapters.secrets import secret
from bot.app.commands.chat_state import chat_state
from bot.app.desks import open_profile
from bot.app.fallback import protecting_on_failure
from bot.app.profiles import require_desk
from bot.app.publishing import noting_failure, publish_step, remember_failure
from bot.app.venues import reach_broker, why_quiet
from bot.core.events import Routine
from bot.core.notify import ChatState
from bot.publish.context import Publisher
from bot.routines.desk import Desk
from bot.routines.guard import RunResult
from bot.routines.wake import Listen, Step, wake

log = logging.getLogger(__name__)

_KEYLESS = ("propose", "store")
# These reconciliation issues leave money at risk, so they make the run fail.
_DANGEROUS = frozenset({"UNCOVERED", "OVER_COVERED", "SHORT_POSITION"})


@dataclass
class RunReport:
    desk: Desk | None = None  # None when only the publish step ran.
    quiet: str | None = None  # Why the profile was not woken.
    result: RunResult | None = None
    published: Publisher | None = None
    reached_broker: bool = False

    @property
    def errors(self) -> list[str]:
        return [*map(str, self.result.problems), *failures_of(self.result)] if self.result else []


def run_profile(
    root: Path,
    profile: str,
    routine: Routine | None = None,
    step: Step | Literal["publish"] | None = None,
    data: Path | None = None,
    now: str | None = None,
) -> RunReport:
    opener, report = cache(partial(open_profile, root, profile, data, now, fetch=step not in _KEYLESS)), RunReport()
    if step != "publish":
        require_desk(root)
        listen = None if data or now else _listener(root, step)
        protection = nullcontext() if data or now or step in _KEYLESS else protecting_on_failure(root, profile)
        with noting_failure(root, profile, step, opener, is_live=not data), protection:
            report = wake_desk(opener(), routine, step, listen)
            remember_failure(root, profile, report.errors, reached_broker=report.reached_broker)
    if step in (None, "publish"):
        report.published = publish_step(root, profile, opener, is_live=not data)
    return report


def wake_desk(desk: Desk, routine: Routine | None, step: Step | None, listen: Listen | None) -> RunReport:
    if step not in _KEYLESS and (quiet := why_quiet(desk)):
        return RunReport(desk, quiet)
    reached = step not in _KEYLESS and reach_broker(desk, routine)
    return RunReport(desk, result=wake(desk, routine, step, listen), reached_broker=reached)


def _listener(root: Path, step: Step | None) -> Listen:
    """Returns the function that checks Telegram. In a workflow another step reads it, and leaves its outcome."""
    if step:
        return partial(chat_state, root)
    if not any(map(secret, telegram.NAMES)):
        return lambda: ChatState.READ
    from bot.app.commands.chat import listen

    warn_once = cache(partial(log.warning, "%s"))

    def listen_here() -> ChatState:
        listened = listen(root)
        for line in (*listened.warnings, *listened.failures):
            warn_once(line)
        return chat_state(root)

    # Read Telegram now, so that `/halt` works and gets a reply even if the profile then fails to open.
    first = [listen_here()]
    return lambda: first.pop() if first else listen_here()


def failures_of(result: RunResult) -> list[str]:
    return [*result.failures, *(issue.text for issue in result.issues if issue.code in _DANGEROUS)]
