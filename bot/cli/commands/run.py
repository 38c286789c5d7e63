"""The `bullpen run` command, and the terminal's view of what a run or a trade recorded."""

from collections import Counter
from typing import Literal, get_args

import click

from bot.analytics.ownership import with_own_trades
from bot.app.runs import RunReport, failures_of, run_profile
from bot.cli import options
from bot.cli.output import EXIT_CODES, Block, Heading, Line, Result
from bot.cli.screens import item_blocks
from bot.core.events import Routine, RoutineDone, RoutineMissed
from bot.publish.context import Publisher
from bot.reports.markdown import closing_line
from bot.reports.rebalances import strategy_held, strategy_words
from bot.reports.timeline import news, timeline
from bot.routines.desk import Desk
from bot.routines.guard import RunResult
from bot.routines.propose import open_briefing
from bot.routines.timetable import ROUTINES, next_routine
from bot.routines.wake import Step


@options.command
@click.argument("routine", type=click.Choice(ROUTINES), required=False)
@options.target
@click.option("--step", type=click.Choice([*get_args(Step), "publish"]), help="Only this step. Default: each in turn.")
def run(target: options.Target, routine: Routine | None, step: Step | Literal["publish"] | None) -> Result:
    """Do what is due, once, and report what was missed. In market hours, always run the exits.

    Naming a routine leaves out the others. It is still done only when it is due.
    """
    report = run_profile(**target._asdict(), routine=routine, step=step)
    if not report.desk:
        assert report.published
        return published_result(report.published)
    result = woken_result(report)
    if report.published:
        published = published_result(report.published)
        result.data["publish"] = published.data
        result.blocks, result.errors = [*result.blocks, *published.blocks], [*result.errors, *published.errors]
        if result.status not in EXIT_CODES and published.status in EXIT_CODES:
            result.status = published.status
    return result


def published_result(step: Publisher) -> Result:
    data = {"profile": step.profile, "published": step.said, "warnings": step.warnings, "failures": step.failures}
    return Result(data, step.said, "failed" if step.failures else "ok", [*step.warnings, *step.failures])


def woken_result(report: RunReport) -> Result:
    desk = report.desk
    assert desk
    if not report.result:
        reason = report.quiet or ""
        return Result({"profile": desk.profile.name, "done": [], "missed": [], "reason": reason}, [reason], "quiet")
    result = run_result(desk, report.result, blocking=False)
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
        *([strategy_words(desk.ledger.book)] if desk.ledger.book.weights else []),
        f"Done: {', '.join(names)}. {upcoming}" if done else f"No routine was done. {upcoming}",
    ]
    return result


def run_result(desk: Desk, result: RunResult, *, blocking: bool) -> Result:
    """Reports the events that this process recorded. With `blocking`, a refused order sets the exit code to 3."""
    recorded, name = desk.ledger.recorded, desk.profile.name
    days = timeline(with_own_trades(desk.ledger, recorded), desk.calendar, name)
    if recorded and strategy_held(desk.ledger.book):
        # An earlier run may have recorded the weights that this one traded.
        month = desk.ledger.history.since(desk.calendar.at(desk.today().replace(day=1)))
        before = [entry for entry in month if entry.seq < recorded[0].seq]
        after = with_own_trades(desk.ledger, [*before, *recorded])
        earlier = [entry for entry in after if entry.seq < recorded[0].seq]
        days = news(timeline(earlier, desk.calendar, name), timeline(after, desk.calendar, name))
    blocks: list[Block] = []
    for day in days:
        blocks += [Heading(f"{name}, {day.day}"), *(block for item in day.items for block in item_blocks(item))]
        blocks += [Line(closing_line(day), indent=2)] if day.close else []
    violations = [violation for outcome in result.outcomes for violation in outcome.violations]
    failures = failures_of(result)
    status = (
        "bad_input" if result.problems else "failed" if failures else "blocked" if blocking and violations else "ok"
    )
    data = {
        "profile": name,
        "orders": result.outcomes,
        "violations": violations,
        "issues": result.issues,
        "alerts": list(desk.ledger.book.alerts.values()),
        "failures": failures,
        "problems": result.problems,
        "report": [item for day in days for item in day.items],
    }
    return Result(data, blocks, status, [*map(str, result.problems), *failures])
