from collections import Counter
from functools import cache, partial
from pathlib import Path
from typing import Literal, get_args

import click

from bot.app.desks import open_desk
from bot.app.publishing import noting_failure, publish_step, remember_failure
from bot.app.venues import reach_broker, why_quiet
from bot.cli import options
from bot.cli.output import EXIT_CODES, Result
from bot.cli.screens import run_result
from bot.core.events import Routine, RoutineDone, RoutineMissed
from bot.publish.context import Publisher
from bot.routines.desk import Desk
from bot.routines.propose import open_briefing
from bot.routines.timetable import ROUTINES, next_routine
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
        return _published(publish_step(root, profile, opener))
    with noting_failure(root, profile, step, opener):
        result = _wake(opener(), routine, step)
    remember_failure(root, profile, result.errors if result.status in EXIT_CODES else ())
    if step is None:
        published = _published(publish_step(root, profile, opener))
        result.data["publish"] = published.data
        result.blocks, result.errors = [*result.blocks, *published.blocks], [*result.errors, *published.errors]
        if result.status not in EXIT_CODES and published.status in EXIT_CODES:
            result.status = published.status
    return result


def _published(publisher: Publisher) -> Result:
    data = {
        "profile": publisher.profile,
        "published": publisher.said,
        "warnings": publisher.warnings,
        "failures": publisher.failures,
    }
    return Result(
        data, publisher.said, "failed" if publisher.failures else "ok", [*publisher.warnings, *publisher.failures]
    )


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
