from collections import Counter
from functools import cache, partial
from pathlib import Path
from typing import Literal, get_args

import click

from bot.cli import options
from bot.cli.output import Result
from bot.cli.publishing import publish_step, with_publishing
from bot.cli.screens import next_routine, run_result
from bot.cli.venues import reach_broker, why_quiet
from bot.cli.wiring import open_desk
from bot.core.events import Routine, RoutineDone, RoutineMissed
from bot.routines.desk import Desk
from bot.routines.propose import open_briefing
from bot.routines.timetable import ROUTINES
from bot.routines.wake import Step, wake

_KEYLESS = ("propose", "store")


@click.command()
@click.argument("routine", type=click.Choice(ROUTINES), required=False)
@options.profile
@click.option("--step", type=click.Choice([*get_args(Step), "publish"]), help="Only this step. Default: each in turn.")
@options.recorded_prices
@options.desk_command
def run(
    root: Path,
    routine: Routine | None,
    profile: str,
    step: Step | Literal["publish"] | None,
    data: Path | None,
    now: str | None,
) -> Result:
    """Do what is due, once, and report what was missed. In market hours, always run the exits.

    Naming a routine leaves out the others. It is still done only when it is due.
    """
    opener = cache(partial(open_desk, root, profile, data, now, fetch=step not in _KEYLESS))
    if step == "publish":
        return publish_step(root, profile, opener)
    return with_publishing(root, profile, step, opener, lambda: _wake(opener(), routine, step))


def _wake(desk: Desk, routine: Routine | None, step: Step | None) -> Result:
    if step not in _KEYLESS and (reason := why_quiet(desk)):
        return Result({"profile": desk.profile.name, "done": [], "missed": [], "reason": reason}, [reason], "quiet")
    if step in (None, "guard", "execute"):
        reach_broker(desk, routine)
    result = run_result(desk, wake(desk, routine, step), blocking=False)
    events = [entry.event for entry in desk.ledger.recorded]
    done = [event.routine for event in events if isinstance(event, RoutineDone)]
    result.data["done"] = done
    result.data["missed"] = [{"routine": e.routine, "day": e.day} for e in events if isinstance(e, RoutineMissed)]
    upcoming = next_routine(desk.timetable.next_due(desk.ledger.book, desk.clock.now()), desk.calendar)
    if desk.profile.agents.provider == "outside" and (waiting := open_briefing(desk)):
        upcoming = f"Briefing {waiting.packet_id} waits for the outside agent: see `bullpen briefing`."
    names = [routine if days == 1 else f"{routine} for {days} days" for routine, days in Counter(done).items()]
    result.blocks = [
        *result.blocks,
        f"Done: {', '.join(names)}. {upcoming}" if done else f"No routine was done. {upcoming}",
    ]
    return result
